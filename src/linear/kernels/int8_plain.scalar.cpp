// int8 weights in plain C++.
#include "linear/kernels/int8.hpp"

namespace ogive::scalar {
namespace {

struct Plain {
  using Token = int8::TokenGroup<>;
  using Sum = std::int32_t;
  static constexpr int kMr = 2;
  static constexpr int kQuads = 1;
  static constexpr int kUnroll = 1;
  static constexpr int vectors(int /*rows*/) { return 4; }

  static void encode(Token& token, int depth) { int8::remove_offset(token, depth); }
  static Sum start(const Token& /*token*/, const std::byte* /*sums*/) { return 0; }
  static const std::int8_t* weights(const void* at) { return static_cast<const std::int8_t*>(at); }
  static const std::int8_t* broadcast(const Token& token, std::int64_t k) {
    return weights(token.codes[0] + k);
  }
  static Sum add(Sum sum, const std::int8_t* token, const std::int8_t* weights) {
    for (int i = 0; i < linear::kQuad; ++i) sum += token[i] * weights[i];
    return sum;
  }
  static Floats finish(Sum sum) { return sum; }
};

}  // namespace

constinit const linear::Kernel int8_plain = int8::kernel<Plain>();

}  // namespace ogive::scalar
