// AArch64 Advanced SIMD. See lanes.hpp for what the primitives do.
#pragma once

#include <arm_neon.h>

#include <cstdint>

#include "core/inline.hpp"

#define OGIVE_NATIVE_HALF
#define OGIVE_NATIVE_POSITIVE_PART

namespace ogive::neon::native {

template <class T>
struct Register {
  using Type [[gnu::vector_size(16)]] = T;
};
template <class T>
using Vector = typename Register<T>::Type;

using F32 = Vector<float>;
using F64 = Vector<double>;
using U32 = Vector<std::uint32_t>;
using U64 = Vector<std::uint64_t>;

inline constexpr int kRegisters = 32;
inline constexpr int kLargestTable = 8;

OGIVE_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
OGIVE_INLINE F64 fma(F64 a, F64 b, F64 c) { return vfmaq_f64(c, a, b); }

// Not fmin and fmax, which order the zeros and treat NaN in their own way.
template <class V>
OGIVE_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
OGIVE_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

OGIVE_INLINE F32 positive_part(F32 x) { return vmaxq_f32(vdupq_n_f32(-0.0F), x); }
OGIVE_INLINE F64 positive_part(F64 x) { return vmaxq_f64(vdupq_n_f64(-0.0), x); }

OGIVE_INLINE F32 min_abs(F32 x, F32 limit) { return vminq_f32(vabsq_f32(x), limit); }
OGIVE_INLINE F64 min_abs(F64 x, F64 limit) { return vminq_f64(vabsq_f64(x), limit); }

template <class Mask>
OGIVE_INLINE bool all(Mask mask) {
  return vminvq_u32((uint32x4_t)mask) != 0;
}

template <int N>
OGIVE_INLINE F32 lookup(const float* table, U32 index) {
  static_assert(N == 8);
  const auto* const entries = reinterpret_cast<const std::uint8_t*>(table);
  const auto bytes = (uint8x16_t)((index & (N - 1)) * 0x04040404 + 0x03020100);
  return (F32)vqtbl2q_u8(vld1q_u8_x2(entries), bytes);
}

template <int kHalf>
OGIVE_INLINE F64 half_as_doubles(F32 x) {
  return kHalf == 0 ? vcvt_f64_f32(vget_low_f32(x)) : vcvt_high_f64_f32(x);
}

OGIVE_INLINE F32 doubles_as_floats(F64 first, F64 second) {
  return vcvt_high_f32_f64(vcvt_f32_f64(first), second);
}

template <int kHalf>
OGIVE_INLINE U64 interleave(U64 a, U64 b) {
  return U64{a[kHalf], b[kHalf]};
}

OGIVE_INLINE U64 multiply_wide(U64 a, std::uint32_t b) {
  return (U64)vmull_n_u32(vmovn_u64((uint64x2_t)a), b);
}

template <class T>
OGIVE_INLINE T read(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <int N>
OGIVE_INLINE U32 widen(const void* from) {
  if constexpr (N == 1) {
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(read<std::uint32_t>(from)))));
  } else {
    return vmovl_u16(read<uint16x4_t>(from));
  }
}

template <int N>
OGIVE_INLINE void narrow(void* to, U32 wide) {
  const uint16x4_t words = vmovn_u32(wide);
  if constexpr (N == 1) {
    const uint8x8_t bytes = vmovn_u16(vcombine_u16(words, words));
    __builtin_memcpy(to, &bytes, 4);
  } else {
    __builtin_memcpy(to, &words, 8);
  }
}

OGIVE_INLINE F32 widen_half(const void* from) { return vcvt_f32_f16(read<float16x4_t>(from)); }

OGIVE_INLINE void narrow_half(void* to, F32 x) {
  const float16x4_t halves = vcvt_f16_f32(x);
  __builtin_memcpy(to, &halves, sizeof halves);
}

}  // namespace ogive::neon::native
