// elu(x) = x for x > 0, and alpha * (exp(x) - 1) otherwise
#pragma once

#include "activations/activation.hpp"
#include "math/decay.hpp"
#include "math/underflow.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct Elu : Activation<V> {
  static constexpr ParameterSpec kParameter = {"alpha", 1, -0x1p10, 0x1p10};
  static constexpr float kHardest[] = {-0.393245995F, -62.7033463F, -74.3441925F};

  template <class R>
  static R definition(R x, double alpha) {
    return positive(x) ? x : R(alpha) * expm1(x);
  }

  V alpha;
  Exponential<V> exponential;

  OGIVE_INLINE explicit Elu(double alpha) : alpha(alpha) {}

  [[nodiscard]] OGIVE_INLINE V value(V x) const {
    return select(x < 0.0, alpha * expm1_negative(min(0.0, x)), x);
  }
  // On the left, both derivatives are alpha * exp(x). Rebuilding that from the value would cancel.
  [[nodiscard]] OGIVE_INLINE Unrounded<V> first(V x) const { return left_slope_or(x, 1.0); }
  [[nodiscard]] OGIVE_INLINE V second(V x) const { return left_slope_or(x, 0.0); }

  [[nodiscard]] OGIVE_INLINE Unrounded<V> left_slope_or(V x, V right) const {
    const Scaled<V> e = exponential(clamp(-x, V(0.0), exponential.limit));
    return {select(x > 0.0, right, V(-0.0)), select(x > 0.0, V(0.0), e.scale * -alpha), e.mantissa};
  }

  [[nodiscard]] OGIVE_INLINE V far_left() const { return exponential.far_left(); }

  static OGIVE_INLINE V lean(V x) { return select(x < 0.0, V(-1.0), V(0.0)); }
};

}  // namespace ogive::OGIVE_TARGET
