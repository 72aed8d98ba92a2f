// leaky_relu(x) = x for x > 0, and slope * x otherwise. With a slope per column it is PReLU.
#pragma once

#include "activations/activation.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct LeakyRelu : PiecewiseActivation<V> {
  static constexpr ParameterSpec kParameter = {"slope", 0.01, -0x1p10, 0x1p10};
  static constexpr bool kExactInFloat = false;
  static constexpr float kHardest[] = {-2.1393999e-36F, -4.00000048F, 0};

  template <class R>
  static R definition(R x, double slope) {
    return positive(x) ? x : R(slope) * x;
  }

  V slope;

  OGIVE_INLINE explicit LeakyRelu(V slope) : slope(slope) {}

  [[nodiscard]] OGIVE_INLINE V value(V x) const { return select(x > 0.0, x, product(slope, x)); }
  [[nodiscard]] OGIVE_INLINE V first(V x) const { return LeakyRelu::sides(x, slope, 1.0); }
  // What rounding took from the value.
  [[nodiscard]] OGIVE_INLINE V residue(V x) const {
    return select(x > 0.0, V(0.0), fma(slope, x, -value(x)));
  }
  static OGIVE_INLINE V second(V x) { return LeakyRelu::sides(x, 0.0, 0.0); }
};

}  // namespace ogive::OGIVE_TARGET
