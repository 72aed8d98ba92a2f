// gelu(x) = x * Phi(x)
#pragma once

#include "activations/activation.hpp"
#include "math/normal.hpp"
#include "math/normal_estimate.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct Gelu : Activation<V> {
  static constexpr float kHardest[] = {-2.77459621F, -4.00982237F, 8.90521812F};
  static constexpr float kTailEnd = -11;
  static constexpr float kUnderflow = kGeluUnderflow<float>;

  template <class R>
  static R definition(R x, double /*parameter*/) {
    return x * erfc(-x / sqrt(R(2))) / R(2);
  }

  static OGIVE_INLINE V far_left() { return kTailEnd; }

  static OGIVE_INLINE Normal<V> start(V x) { return Normal<V>(min_abs(x, Normal<V>::limit())); }
  static OGIVE_INLINE Unrounded<V> finish(V x, const Normal<V>& normal) {
    const Scaled<V> tail = normal.ramp_tail();
    return ramp_from_tail(x, tail.scale, tail.mantissa);
  }
  static OGIVE_INLINE Unrounded<V> value(V x) { return finish(x, start(x)); }

  // Phi(x) + x * phi(x)
  static OGIVE_INLINE Unrounded<V> first(V x) { return step_from_tail(x, start(x).ramp_slope()); }

  // (2 - x^2) * phi(x)
  static OGIVE_INLINE V second(V x) {
    constexpr double kTwicePeak = 0.797884560802865355879892;  // 2 * phi(0)
    const V a = magnitude(x, Normal<V>::limit());
    const Scaled<V> y = Normal<V>(a).half_bell_times(fma(-a, a, 2.0) * kTwicePeak);
    return y.scale * y.mantissa;
  }

  static constexpr double kEstimateError = 0x1p-38;
  static OGIVE_INLINE V estimate(V x) requires std::is_same_v<V, Doubles> {
    const V a = min_abs(x, kEstimateLimit<double>);
    const Scaled<V> tail = normal_tail_estimate(a);
    return ramp_from_tail(x, a * tail.scale, tail.mantissa);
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
