// int8 weights with vpdpbusd, of AVX-VNNI or AVX-512 VNNI. It multiplies unsigned bytes by signed
// ones, so the tokens keep their offset, and each sum starts at minus what that will add.
#include "linear/features.hpp"
#include "linear/kernels/int8_x86.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

using int8::Integers;

constexpr bool kWide = sizeof(Integers) == 64;

struct Vnni : int8::X86Dot {
  using Token = int8::TokenGroup<>;
  static constexpr int kMr = 6;
  static constexpr int kUnroll = 2;
  static constexpr int vectors(int rows) { return kWide || rows == 2 ? 4 : rows == 1 ? 8 : 2; }

  static OGIVE_INLINE void encode(Token& /*token*/, int /*depth*/) {}
  static OGIVE_INLINE Sum start(const Token& /*token*/, const std::byte* sums) {
    return int8::minus_offset_times(sums);
  }
  static OGIVE_INLINE Integers broadcast(const Token& token, std::int64_t k) {
    return int8::in_every_lane(token.quad(k));
  }
  // The intrinsic would need compiler flags of its own, and GCC copies registers around it.
  static OGIVE_INLINE Sum add(Sum sum, Integers token, Integers weights) {
#ifdef __AVX512F__
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(token), "v"(weights));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(token), "x"(weights));
#endif
    return sum;
  }
};

}  // namespace

constinit const linear::Kernel int8_vnni =
    int8::kernel<Vnni>(kWide ? linear::has_avx512_vnni : linear::has_avx_vnni);

}  // namespace ogive::OGIVE_TARGET
