// gelu(x) = x * Phi(x)
#pragma once

#include "activations/activation.hpp"
#include "math/bell.hpp"
#include "math/normal_tail.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct Gelu : Activation<V> {
  static constexpr float kHardest[] = {-12.7192497F, -4.83883524F, 8.90521812F};
  static constexpr float kTailEnd = -11;
  static constexpr float kNear = kNearTailLimit;

  template <class R>
  static R definition(R x, double /*parameter*/) {
    return x * erfc(-x / sqrt(R(2))) / R(2);
  }

  static OGIVE_INLINE V value(V x) {
    const NormalTail<V> tail = normal_tail(x);
    return ramp_from_tail(x, tail.a_times_factor, tail.rest);
  }

  static OGIVE_INLINE V near_value(V x) requires std::is_same_v<V, Floats> {
    const NormalTail<V> tail = near_normal_tail(x);
    return ramp_from_tail(x, tail.a_times_factor, tail.rest);
  }

  static OGIVE_INLINE V value_without_underflow(V x) requires std::is_same_v<V, Floats> {
    const NormalTail<V> tail = normal_tail(x);
    return ramp_without_underflow(x, tail.a_times_factor, tail.rest, kGeluUnderflow<float>);
  }

  static constexpr double kEstimateError = 0x1p-38;
  static OGIVE_INLINE V estimate(V x) requires std::is_same_v<V, Doubles> {
    const V a = min_abs(x, kBellLimit<double>);
    const Scaled<V> tail = normal_tail_estimate(a);
    return ramp_from_tail(x, a * tail.scale, tail.mantissa);
  }

  // Phi(x) + x * phi(x), from a table of its own.
  static OGIVE_INLINE V first(V x) {
    if constexpr (std::is_same_v<V, Floats>) {
      return step_from_tail(x, normal_ramp_slope(min_abs(x, kBellLimit<float>)));
    } else {
      const Normal<V> normal(min_abs(x, Normal<V>::limit()));
      const V slope = horner(kGeluSlope<double>, normal.piece, normal.a);
      return step_from_tail(x, Scaled<V>{normal.bell.scale, normal.bell.mantissa * slope});
    }
  }

  // (2 - x^2) * phi(x)
  static OGIVE_INLINE V second(V x) {
    const V a = magnitude(x, Normal<V>::limit());
    const Scaled<V> density = Normal<V>(a).density();
    return density.scale * (density.mantissa * fma(-a, a, 2.0));
  }

  static OGIVE_INLINE V fast_value(V x) requires HasFastTables<V> {
    if constexpr (kPrefersDivision) return fast_ramp(x, kRationalGelu<float>);
    return fast_ramp(x, kFastGelu<V::kLargestTable>);
  }
  static OGIVE_INLINE V fast_first(V x) requires HasFastTables<V> {
    return fast_step(x, kFastGeluSlope<V::kLargestTable>);
  }
};

}  // namespace ogive::OGIVE_TARGET
