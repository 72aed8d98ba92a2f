// AVX-512 F, DQ, BW and VL. See lanes.hpp for what the primitives do.
#pragma once

// GCC 12 warns about the undefined registers that its own intrinsics pass.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstdint>

#include "core/inline.hpp"

#define OGIVE_NATIVE_HALF
#define OGIVE_NATIVE_BFLOAT
#define OGIVE_NATIVE_PRODUCT
#define OGIVE_NATIVE_SCALE
#define OGIVE_NATIVE_STEP
#define OGIVE_NATIVE_MASKS

namespace ogive::avx512::native {

template <class T>
struct Register {
  using Type [[gnu::vector_size(64)]] = T;
};
template <class T>
using Vector = typename Register<T>::Type;

using F32 = Vector<float>;
using F64 = Vector<double>;
using U32 = Vector<std::uint32_t>;
using U64 = Vector<std::uint64_t>;

inline constexpr int kRegisters = 32;
inline constexpr int kLargestTable = 32;

OGIVE_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
OGIVE_INLINE F64 fma(F64 a, F64 b, F64 c) { return _mm512_fmadd_pd(a, b, c); }
OGIVE_INLINE F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }
OGIVE_INLINE F64 min(F64 a, F64 b) { return _mm512_min_pd(a, b); }
OGIVE_INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
OGIVE_INLINE F64 max(F64 a, F64 b) { return _mm512_max_pd(a, b); }

OGIVE_INLINE F32 scale(F32 x, F32 n) { return _mm512_scalef_ps(x, n); }
OGIVE_INLINE F64 scale(F64 x, F64 n) { return _mm512_scalef_pd(x, n); }

// A fix-up for each kind of number, from the right: two NaNs, zero, one, -inf, +inf, negative and
// positive. 2 gives the NaN, 7 gives -0, and A gives 1.
inline constexpr std::uint32_t kToStep = 0xA7A7AA22;
OGIVE_INLINE F32 unit_step(F32 x) {
  return _mm512_fixupimm_ps(x, x, (__m512i)(U32{} + kToStep), 0);
}
OGIVE_INLINE F64 unit_step(F64 x) {
  return _mm512_fixupimm_pd(x, x, (__m512i)(U64{} + kToStep), 0);
}

template <class Mask>
OGIVE_INLINE bool all(Mask mask) {
  return _mm512_movepi32_mask((__m512i)mask) == 0xFFFF;
}

// With `all`, GCC would move the mask to a vector and back.
OGIVE_INLINE bool all_less(F32 a, F32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ) == 0; }
OGIVE_INLINE bool all_numbers(F32 a, F32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q) == 0; }

inline constexpr int kNanToZero = 8;  // the fix-up for a quiet NaN; 0 keeps each other kind
OGIVE_INLINE F32 product(F32 a, F32 b) {
  return _mm512_mask_fixupimm_ps(a * b, _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), a * b,
                                 _mm512_set1_epi32(kNanToZero), 0);
}
OGIVE_INLINE F64 product(F64 a, F64 b) {
  return _mm512_mask_fixupimm_pd(a * b, _mm512_cmp_pd_mask(a, b, _CMP_ORD_Q), a * b,
                                 _mm512_set1_epi64(kNanToZero), 0);
}

inline constexpr int kSmallerMagnitudeUnsigned = 0b1010;
OGIVE_INLINE F32 min_abs(F32 x, F32 limit) {
  return _mm512_range_ps(x, limit, kSmallerMagnitudeUnsigned);
}
OGIVE_INLINE F64 min_abs(F64 x, F64 limit) {
  return _mm512_range_pd(x, limit, kSmallerMagnitudeUnsigned);
}

template <int N>
OGIVE_INLINE F32 lookup(const float* table, U32 index) {
  static_assert(N == kLargestTable);
  return _mm512_permutex2var_ps(_mm512_loadu_ps(table), (__m512i)index,
                                _mm512_loadu_ps(table + 16));
}

template <int kHalf>
OGIVE_INLINE F64 half_as_doubles(F32 x) {
  return _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, kHalf));
}

OGIVE_INLINE F32 doubles_as_floats(F64 first, F64 second) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(first)), _mm512_cvtpd_ps(second),
                            1);
}

template <int kHalf>
OGIVE_INLINE U64 interleave(U64 a, U64 b) {
  return (U64)(kHalf == 0 ? _mm512_unpacklo_epi64((__m512i)a, (__m512i)b)
                          : _mm512_unpackhi_epi64((__m512i)a, (__m512i)b));
}

OGIVE_INLINE U64 multiply_wide(U64 a, std::uint32_t b) {
  return (U64)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(b));
}

template <int N>
OGIVE_INLINE U32 widen(const void* from) {
  if constexpr (N == 1) {
    return (U32)_mm512_cvtepu8_epi32(_mm_loadu_si128(static_cast<const __m128i_u*>(from)));
  } else {
    return (U32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(static_cast<const __m256i_u*>(from)));
  }
}

template <int N>
OGIVE_INLINE void narrow(void* to, U32 wide) {
  if constexpr (N == 1) {
    _mm_storeu_si128(static_cast<__m128i_u*>(to), _mm512_cvtepi32_epi8((__m512i)wide));
  } else {
    _mm256_storeu_si256(static_cast<__m256i_u*>(to), _mm512_cvtepi32_epi16((__m512i)wide));
  }
}

OGIVE_INLINE F32 widen_half(const void* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i_u*>(from)));
}

OGIVE_INLINE void narrow_half(void* to, F32 x) {
  _mm256_storeu_si256(static_cast<__m256i_u*>(to), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

inline constexpr U32 kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

OGIVE_INLINE F32 widen_bfloat(const void* from) {
  const __m512i words =
      _mm512_castsi256_si512(_mm256_loadu_si256(static_cast<const __m256i_u*>(from)));
  return (F32)_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, (__m512i)(kLaneNumbers << 16), words);
}

// Not vcvtneps2bf16, which flushes subnormals.
OGIVE_INLINE void narrow_bfloat(void* to, F32 x) {
  const __mmask16 odd = _mm512_test_epi32_mask((__m512i)x, _mm512_set1_epi32(0x10000));
  const __m512i half =
      _mm512_mask_blend_epi32(odd, _mm512_set1_epi32(0x7FFF), _mm512_set1_epi32(0x8000));
  const __m512i rounded = _mm512_mask_add_epi32(
      _mm512_set1_epi32(0x7FC00000), _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), half, (__m512i)x);
  const __m512i tops =
      _mm512_permutexvar_epi16((__m512i)(kLaneNumbers * 0x40004 + 0x30001), rounded);
  _mm256_storeu_si256(static_cast<__m256i_u*>(to), _mm512_castsi512_si256(tops));
}

}  // namespace ogive::avx512::native
