// One lane: any processor, and each thread of a GPU. See lanes.hpp for what the primitives do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/inline.hpp"

namespace ogive::OGIVE_TARGET::native {

template <class T>
using Vector = T;

inline constexpr int kRegisters = 16;
inline constexpr int kLargestTable = 32;

OGIVE_INLINE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

#if defined(__MINGW64__) && defined(__x86_64__)
// The C libraries there misround some of these. Here the product is exact and the sum is rounded to
// odd, so that narrowing it rounds only once.
[[gnu::noinline]] inline double fma(double a, double b, double c) {
  const __float128 product = __float128{a} * b;
  const __float128 sum = product + c;
  const __float128 added = sum - product;
  const __float128 error = (product - (sum - added)) + (c - added);
  auto bits = __builtin_bit_cast(__uint128_t, sum);
  if (bits % 2 == 0 && (error < 0 || error > 0)) bits += (error > 0) == (sum > 0) ? 1 : -1;
  return static_cast<double>(__builtin_bit_cast(__float128, bits));
}
#else
OGIVE_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
#endif

template <class T>
OGIVE_INLINE T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
OGIVE_INLINE T max(T a, T b) {
  return a > b ? a : b;
}

OGIVE_INLINE float min_abs(float x, float limit) { return min(limit, __builtin_fabsf(x)); }
OGIVE_INLINE double min_abs(double x, double limit) { return min(limit, __builtin_fabs(x)); }

OGIVE_INLINE bool all(bool mask) { return mask; }

template <int N, class T, class Index>
OGIVE_INLINE T lookup(const T* table, Index index) {
  return table[index % N];
}

template <int kHalf>
OGIVE_INLINE double half_as_doubles(float x) {
  return x;
}

OGIVE_INLINE float doubles_as_floats(double first, double /*second*/) {
  return static_cast<float>(first);
}

template <int kHalf, class T>
T interleave(T a, T b);

OGIVE_INLINE std::uint64_t multiply_wide(std::uint64_t a, std::uint32_t b) {
  return std::uint64_t{static_cast<std::uint32_t>(a)} * b;
}

template <int N>
using Narrow = std::conditional_t<N == 1, std::uint8_t, std::uint16_t>;

template <int N>
OGIVE_INLINE std::uint32_t widen(const void* from) {
  Narrow<N> code;
  __builtin_memcpy(&code, from, N);
  return code;
}

template <int N>
OGIVE_INLINE void narrow(void* to, std::uint32_t wide) {
  const auto code = static_cast<Narrow<N>>(wide);
  __builtin_memcpy(to, &code, N);
}

}  // namespace ogive::OGIVE_TARGET::native
