// int8 weights without the dot-product instructions. Codes are within 127 of zero, so two products
// fit in 16 bits, and a step takes two quads before it widens them.
#include "linear/kernels/int8.hpp"

namespace ogive::neon {
namespace {

struct Mull {
  using Token = int8::TokenGroup<>;
  using Sum = int32x4x2_t;  // two lanes for each output
  static constexpr int kMr = 4;
  static constexpr int kQuads = 2;
  static constexpr int kUnroll = 1;
  static constexpr int vectors(int rows) { return rows <= 2 ? 4 : 2; }

  static OGIVE_INLINE void encode(Token& token, int depth) { int8::remove_offset(token, depth); }
  static OGIVE_INLINE Sum start(const Token& /*token*/, const std::byte* /*sums*/) { return Sum{}; }
  static OGIVE_INLINE int8x16x2_t weights(const std::byte* at) {
    return {{read<int8x16_t>(at, 0), read<int8x16_t>(at + int8::kQuadBytes, 0)}};
  }
  static OGIVE_INLINE int8x16x2_t broadcast(const Token& token, std::int64_t k) {
    return {{(int8x16_t)vdupq_n_u32(token.quad(k)),
             (int8x16_t)vdupq_n_u32(token.quad(k + linear::kQuad))}};
  }
  static OGIVE_INLINE Sum add(Sum sum, int8x16x2_t token, int8x16x2_t weights) {
    const auto& [a, b] = token.val;
    const auto& [u, v] = weights.val;
    const int16x8_t low =
        vmlal_s8(vmull_s8(vget_low_s8(a), vget_low_s8(u)), vget_low_s8(b), vget_low_s8(v));
    const int16x8_t high = vmlal_high_s8(vmull_high_s8(a, u), b, v);
    return {{vpadalq_s16(sum.val[0], low), vpadalq_s16(sum.val[1], high)}};
  }
  static OGIVE_INLINE Floats finish(Sum sum) {
    return Floats::wrap(vcvtq_f32_s32(vpaddq_s32(sum.val[0], sum.val[1])));
  }
};

}  // namespace

constinit const linear::Kernel int8_mull = int8::kernel<Mull>();

}  // namespace ogive::neon
