// int8 weights without VNNI, by vpmaddubsw and vpmaddwd. It takes any codes, so it serves version 1
// and calls with too few tokens for int8_madd16.
//
// The first multiplies unsigned bytes by signed ones, and adds pairs of products in 16 bits with
// saturation. It is given a token's magnitudes, at most 127, so it never saturates. Where the token
// is negative, the weight's bits are inverted, which gives -w - 1. Each sum starts at the total of
// those magnitudes to make up for the ones. An XOR runs on more ports than vpsignb would.
#include "linear/kernels/int8_x86.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

using int8::Integers;

struct Madd : int8::X86Dot {
  using Token = int8::TokenGroup<2>;  // magnitudes, and masks of the signs
  struct Quad {
    Integers magnitudes, signs;
  };
  static constexpr bool kWide = sizeof(Integers) == 64;
  static constexpr int kMr = kWide ? 5 : 4;
  static constexpr int kUnroll = 2;
  static constexpr int vectors(int rows) { return kWide || rows == 2 ? 4 : rows == 1 ? 8 : 2; }

  static OGIVE_INLINE void encode(Token& token, int depth) {
    using Bytes = native::Vector<std::int8_t>;
    Sum corrections = {};
    for (int i = 0; i < depth; i += sizeof(Bytes)) {
      auto* const codes = reinterpret_cast<std::byte*>(token.codes[0] + i);
      const Bytes code = read<Bytes>(codes, 0) ^ std::int8_t{-int8::kCodeOffset};
      const Bytes signs = code < 0;
      const Bytes magnitudes = (code ^ signs) - signs;
      write(codes, 0, magnitudes);
      write(reinterpret_cast<std::byte*>(token.codes[1] + i), 0, signs);
      corrections -= dot((Integers)magnitudes, (Integers)signs);
    }
    std::int32_t total = 0;
    for (int lane = 0; lane < Floats::kCount; ++lane) total += corrections[lane];
    token.correction = total;
  }
  static OGIVE_INLINE Sum start(const Token& token, const std::byte* /*sums*/) {
    return Integers{} + token.correction;
  }
  static OGIVE_INLINE Quad broadcast(const Token& token, std::int64_t k) {
    return {int8::in_every_lane(token.quad(k, 0)), int8::in_every_lane(token.quad(k, 1))};
  }
  static OGIVE_INLINE Sum add(Sum sum, Quad token, Integers weights) {
    sum += dot(token.magnitudes, weights ^ token.signs);
    int8::keep_order(sum);
    return sum;
  }

  // The four products of an unsigned and a signed byte in each lane, added up.
  static OGIVE_INLINE Integers dot(Integers a, Integers b) {
    return int8::multiply_shorts(int8::multiply_bytes(a, b), int8::in_every_lane(0x00010001));
  }
};

}  // namespace

constinit const linear::Kernel int8_madd = int8::kernel<Madd>();

}  // namespace ogive::OGIVE_TARGET
