// What the x86 int8 kernels share, at either width of register.
#pragma once

#include "linear/kernels/int8.hpp"

namespace ogive::OGIVE_TARGET::int8 {

using Integers = native::Vector<std::int32_t>;

OGIVE_INLINE Integers in_every_lane(std::uint32_t quad) {
  return Integers{} + static_cast<std::int32_t>(quad);
}

// vpmaddubsw: in each 16-bit lane, two products of an unsigned and a signed byte. Their sum
// saturates.
OGIVE_INLINE Integers multiply_bytes(Integers unsigned_bytes, Integers signed_bytes) {
#ifdef __AVX512F__
  return (Integers)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
#else
  return (Integers)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
#endif
}

// vpmaddwd: in each 32-bit lane, the sum of two products of signed 16-bit numbers.
OGIVE_INLINE Integers multiply_shorts(Integers a, Integers b) {
#ifdef __AVX512F__
  return (Integers)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#else
  return (Integers)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#endif
}

// What makes up for the tokens' offset, given the address of the outputs' sums of codes.
OGIVE_INLINE Integers minus_offset_times(const std::byte* sums) {
  constexpr auto kLowHalfOnly = static_cast<std::uint16_t>(-kCodeOffset);
  return multiply_shorts(read<Integers>(sums, 0), in_every_lane(kLowHalfOnly));
}

// Keeps the compiler from computing products ahead of this sum, for which it has no registers.
template <class Sum>
OGIVE_INLINE void keep_order(Sum& sum) {
  asm volatile("" : "+v"(sum));
}

struct X86Dot {
  using Sum = Integers;
  static constexpr int kQuads = 1;

  static OGIVE_INLINE Integers weights(const std::byte* at) { return read<Integers>(at, 0); }
  static OGIVE_INLINE Floats finish(Sum sum) {
    return Floats::wrap(__builtin_convertvector(sum, Floats::Native));
  }
};

}  // namespace ogive::OGIVE_TARGET::int8
