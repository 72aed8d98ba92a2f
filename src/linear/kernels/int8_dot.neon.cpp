// int8 weights with Arm's sdot. The build compiles this file alone for that instruction.
#include "linear/features.hpp"
#include "linear/kernels/int8.hpp"

namespace ogive::neon {
namespace {

struct Sdot {
  using Token = int8::TokenGroup<>;
  using Sum = int32x4_t;
  static constexpr int kMr = 6;
  static constexpr int kQuads = 1;
  static constexpr int kUnroll = 1;
  static constexpr int vectors(int rows) { return rows == 1 ? 16 : rows == 2 ? 8 : 4; }

  static OGIVE_INLINE void encode(Token& token, int depth) { int8::remove_offset(token, depth); }
  static OGIVE_INLINE Sum start(const Token& /*token*/, const std::byte* /*sums*/) { return Sum{}; }
  static OGIVE_INLINE int8x16_t weights(const std::byte* at) { return read<int8x16_t>(at, 0); }
  // A plain load, of which only the first quad is used. After the last quad lies the scale.
  static OGIVE_INLINE int8x8_t broadcast(const Token& token, std::int64_t k) {
    return read<int8x8_t>(reinterpret_cast<const std::byte*>(&token) + k, 0);
  }
  static OGIVE_INLINE Sum add(Sum sum, int8x8_t token, int8x16_t weights) {
    return vdotq_lane_s32(sum, weights, token, 0);
  }
  static OGIVE_INLINE Floats finish(Sum sum) { return Floats::wrap(vcvtq_f32_s32(sum)); }
};

}  // namespace

constinit const linear::Kernel int8_dot = int8::kernel<Sdot>(linear::has_neon_dot_product);

}  // namespace ogive::neon
