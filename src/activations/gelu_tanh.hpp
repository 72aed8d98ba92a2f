// gelu_tanh(x) = x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))
//
// That is x * sigma(u), where u is twice the argument of tanh.
#pragma once

#include "activations/activation.hpp"
#include "math/logistic.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct GeluTanh : Activation<V> {
  using T = typename V::Scalar;
  static constexpr float kHardest[] = {-4.99479532F, -4.96808195F, 10.626564F};
  static constexpr float kTailEnd = -9;

  template <class R>
  static R definition(R x, double /*parameter*/) {
    return x * logistic(sqrt(R(8) / R::pi()) * (x + R(44715) / R(1000000) * x * x * x));
  }

  // linear + cubic * a^2, with its rounding errors.
  static OGIVE_INLINE Split<V> bracket(V a, Split<V> cubic) {
    const Split<V> linear = spread<V>(kTanhFormLinear<T>);
    const V b = cubic.high * a;
    const V b_low = fma(cubic.low, a, fma(cubic.high, a, -b));
    const V high = fma(b, a, linear.high);
    const V low = fma(b_low, a, fma(b, a, linear.high - high) + linear.low);
    return {high, low};
  }

  // u / ln 2 = a * bracket passes 100, so one rounding of the bracket would be many of the result.
  static OGIVE_INLINE Logistic<V> at(V a) { return {a, bracket(a, spread<V>(kTanhFormCubic<T>))}; }

  static OGIVE_INLINE V far_left() { return kTailEnd; }

  static OGIVE_INLINE Unrounded<V> value(V x) {
    const V a = min_abs(x, kTanhFormLimit<T>);
    return at(a).ramp(x, a);
  }
  static OGIVE_INLINE Unrounded<V> first(V x) {
    const V a = min_abs(x, kTanhFormLimit<T>);
    return at(a).ramp_first(x, a * horner(kTanhFormSlope<T>, a * a));
  }
  static OGIVE_INLINE V second(V x) {
    const V a = magnitude<V>(x, kTanhFormLimit<T>);
    // u' is squared here, so it is rounded only once.
    const Split<V> du =
        bracket(a, spread<V>(kTanhFormCubic<T>) * Split<V>{3.0, 0.0}) * spread<V>(kLn2<T>);
    return at(a).ramp_second(a, du.high + du.low, a * (2 * kTanhFormSlope<T>.c[1]));
  }

  static OGIVE_INLINE V fast_value(V x) requires HasFastTables<V> {
    if constexpr (kPrefersDivision) return fast_ramp(x, kRationalGeluTanh<float>);
    return fast_ramp(x, kFastGeluTanh<V::kLargestTable>);
  }
  static OGIVE_INLINE V fast_first(V x) requires HasFastTables<V> {
    return fast_step(x, kFastGeluTanhSlope<V::kLargestTable>);
  }
};

}  // namespace ogive::OGIVE_TARGET
