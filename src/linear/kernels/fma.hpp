// The float32 multiply-add of the float kernels.
#pragma once

#include "cpu/tile.hpp"

namespace ogive::OGIVE_TARGET {

// A processor that runs the scalar target may have to emulate a fused one, a hundred times slower.
OGIVE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return Floats::kCount == 1 ? a * b + c : fma(a, b, c);
}

// An Arithmetic for gemm.hpp.
struct Fma {
  static constexpr int kKr = 1;

  template <class Feature>
  static OGIVE_INLINE Floats join(Feature feature) {
    return feature(0);
  }

  template <int kVectors>
  static OGIVE_INLINE Floats add_product(Floats tokens, const std::byte* weight, Floats sum) {
    return multiply_add(tokens, read<float>(weight, 0), sum);
  }
};

}  // namespace ogive::OGIVE_TARGET
