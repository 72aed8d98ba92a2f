// AVX2 with FMA and F16C. See lanes.hpp for what the primitives do.
#pragma once

#include <immintrin.h>

#include <cstdint>

#include "core/inline.hpp"

#define OGIVE_NATIVE_HALF
#define OGIVE_NATIVE_ORDERED
#define OGIVE_NATIVE_DIVIDER

namespace ogive::avx2::native {

template <class T>
struct Register {
  using Type [[gnu::vector_size(32)]] = T;
};
template <class T>
using Vector = typename Register<T>::Type;

using F32 = Vector<float>;
using F64 = Vector<double>;
using U32 = Vector<std::uint32_t>;
using U64 = Vector<std::uint64_t>;

inline constexpr int kRegisters = 16;
inline constexpr int kLargestTable = 8;

OGIVE_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
OGIVE_INLINE F64 fma(F64 a, F64 b, F64 c) { return _mm256_fmadd_pd(a, b, c); }
OGIVE_INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }
OGIVE_INLINE F64 min(F64 a, F64 b) { return _mm256_min_pd(a, b); }
OGIVE_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
OGIVE_INLINE F64 max(F64 a, F64 b) { return _mm256_max_pd(a, b); }

OGIVE_INLINE F32 min_abs(F32 x, F32 limit) { return min(limit, (F32)((U32)x & (~0U >> 1))); }
OGIVE_INLINE F64 min_abs(F64 x, F64 limit) { return min(limit, (F64)((U64)x & (~0ULL >> 1))); }

OGIVE_INLINE auto are_numbers(F32 a, F32 b) {
  return (Vector<std::int32_t>)_mm256_cmp_ps(a, b, _CMP_ORD_Q);
}
OGIVE_INLINE auto are_numbers(F64 a, F64 b) {
  return (decltype(a < b))_mm256_cmp_pd(a, b, _CMP_ORD_Q);
}

template <class Mask>
OGIVE_INLINE bool all(Mask mask) {
  return _mm256_movemask_ps((F32)mask) == 0xFF;
}

template <int N>
OGIVE_INLINE F32 lookup(const float* table, U32 index) {
  static_assert(N == kLargestTable);
  // Not the intrinsic, for which compilers take the table from memory. That is slower on Zen 3.
  F32 entries;
  asm("vpermps %2, %1, %0" : "=x"(entries) : "x"(index), "x"(_mm256_loadu_ps(table)));
  return entries;
}

template <int kHalf>
OGIVE_INLINE F64 half_as_doubles(F32 x) {
  return _mm256_cvtps_pd(_mm256_extractf128_ps(x, kHalf));
}

OGIVE_INLINE F32 doubles_as_floats(F64 first, F64 second) {
  return _mm256_set_m128(_mm256_cvtpd_ps(second), _mm256_cvtpd_ps(first));
}

template <int kHalf>
OGIVE_INLINE U64 interleave(U64 a, U64 b) {
  return (U64)(kHalf == 0 ? _mm256_unpacklo_epi64((__m256i)a, (__m256i)b)
                          : _mm256_unpackhi_epi64((__m256i)a, (__m256i)b));
}

OGIVE_INLINE U64 multiply_wide(U64 a, std::uint32_t b) {
  return (U64)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(b));
}

template <int N>
OGIVE_INLINE U32 widen(const void* from) {
  if constexpr (N == 1) {
    return (U32)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
  } else {
    return (U32)_mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i_u*>(from)));
  }
}

template <int N>
OGIVE_INLINE void narrow(void* to, U32 wide) {
  const __m128i words = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)wide),
                                         _mm256_extracti128_si256((__m256i)wide, 1));
  if constexpr (N == 1) {
    _mm_storeu_si64(to, _mm_packus_epi16(words, words));
  } else {
    _mm_storeu_si128(static_cast<__m128i_u*>(to), words);
  }
}

OGIVE_INLINE F32 widen_half(const void* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i_u*>(from)));
}

OGIVE_INLINE void narrow_half(void* to, F32 x) {
  _mm_storeu_si128(static_cast<__m128i_u*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

}  // namespace ogive::avx2::native
