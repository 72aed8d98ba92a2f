// One thread of an NVIDIA GPU: the scalar target, and the hardware's 16-bit conversions.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "lanes/scalar.hpp"

#define OGIVE_NATIVE_HALF
#define OGIVE_NATIVE_BFLOAT
#define OGIVE_NATIVE_PAIRS
#define OGIVE_NATIVE_ORDERED
#define OGIVE_NATIVE_QUOTIENT

namespace ogive::OGIVE_TARGET::native {

// With -0 on the left, the hardware's maximum agrees with the lanes' on zeros and on NaN. The test
// costs nothing where `a` is a constant.
OGIVE_INLINE float max(float a, float b) {
  if (__float_as_uint(a) != 0x80000000U) return a > b ? a : b;
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

// The steps of nvcc's own correctly rounded division, without its test for extreme operands, which
// branches for each element and is slow on zero. The remainder is negated, to keep a zero's sign.
OGIVE_INLINE float quotient(float a, float b) {
  float estimate;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(b));
  const float reciprocal = fma(estimate, fma(-b, estimate, 1.0F), estimate);
  const float rough = a * reciprocal;
  return fma(-reciprocal, fma(b, rough, -a), rough);
}

OGIVE_INLINE bool are_numbers(float a, float b) {
  std::uint32_t ordered;
  asm("set.num.u32.f32 %0, %1, %2;" : "=r"(ordered) : "f"(a), "f"(b));
  return ordered != 0;
}

OGIVE_INLINE float widen_half(const void* from) {
  return __half2float(__ushort_as_half(widen<2>(from)));
}

OGIVE_INLINE void narrow_half(void* to, float x) {
  narrow<2>(to, __half_as_ushort(__float2half_rn(x)));
}

OGIVE_INLINE float widen_bfloat(const void* from) { return __uint_as_float(widen<2>(from) << 16); }

OGIVE_INLINE void narrow_bfloat(void* to, float x) {
  narrow<2>(to, __bfloat16_as_ushort(__float2bfloat16_rn(x)));
}

// Two codes in one word, with the first in its low half.
OGIVE_INLINE std::uint32_t narrow_halves(float first, float second) {
  std::uint32_t codes;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(second), "f"(first));
  return codes;
}

OGIVE_INLINE std::uint32_t narrow_bfloats(float first, float second) {
  std::uint32_t codes;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(second), "f"(first));
  return codes;
}

#if __CUDA_ARCH__ >= 900
#define OGIVE_NATIVE_E4M3
// It saturates infinities too, and makes any NaN 0x7F, as Float8E4M3 does.
OGIVE_INLINE std::uint16_t narrow_e4m3s(float first, float second) {
  std::uint16_t codes;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
  return codes;
}
#endif

}  // namespace ogive::OGIVE_TARGET::native
