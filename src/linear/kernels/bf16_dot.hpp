// vdpbf16ps, which multiplies two pairs of bfloat16 in each lane and adds both products to a float.
// It flushes subnormals and only some processors have it, so it is no part of the bit-exact lanes.
#pragma once

#include "cpu/tile.hpp"

namespace ogive::avx512 {

// An Arithmetic for gemm.hpp. The intrinsic would need compiler flags of its own.
struct Bf16Dot {
  static constexpr int kKr = 2;

  // Both features are exactly bfloat16.
  template <class Feature>
  static OGIVE_INLINE Floats join(Feature feature) {
    return Floats::from_bits(bits(feature(0)) >> 16 | bits(feature(1)));
  }

  static OGIVE_INLINE Floats dot(Floats a, Floats b, Floats sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.v) : "v"(a.v), "v"(b.v));
    return sum;
  }

  template <int kVectors>
  static OGIVE_INLINE Floats add_product(Floats tokens, const std::byte* weight, Floats sum) {
    if constexpr (kVectors == 1) {
      asm("vdpbf16ps %2%{1to16%}, %1, %0"
          : "+v"(sum.v)
          : "v"(tokens.v), "m"(*reinterpret_cast<const std::byte(*)[4]>(weight)));
      return sum;
    } else {
      return dot(tokens, Floats::from_bits(Floats::Bits{} + read<std::uint32_t>(weight, 0)), sum);
    }
  }
};

}  // namespace ogive::avx512
