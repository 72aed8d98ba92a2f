// The logistic function sigma(u) = 1 / (1 + exp(-u)), and ramps x * sigma(u(x)) for odd u.
#pragma once

#include "math/tail.hpp"

namespace ogive::OGIVE_TARGET {

// Functions of u >= 0, from exp(u) = up / (down * kUnit). `down` is a power of two, so multiplying
// by it is exact. kUnit comes in last, so that the divider, which is slow at it, never underflows.
template <class V>
struct Logistic {
  static constexpr double kUnit = kUnderHeadroom<V>;

  V up, down, sum;

  // At u = a * rate * ln 2.
  OGIVE_INLINE Logistic(V a, Split<V> rate) {
    const Reduction<V> reduced(a, rate);
    up = horner(kGrowth<typename V::Scalar>, reduced.rest);
    down = reduced.scale;
    sum = fma(down, kUnit, up);
  }

  // sigma(u) for x > 0, and sigma(-u) otherwise.
  [[nodiscard]] OGIVE_INLINE Unrounded<V> value(V x) const {
    return {-0.0, quotient(select(x > 0.0, up * (1 / kUnit), down), sum), -kUnit};
  }

  // factor * sigma'(u)
  [[nodiscard]] OGIVE_INLINE Unrounded<V> density_times(V factor) const {
    return {-0.0, quotient(down * (up * factor), sum * sum), -kUnit};
  }

  // The same for second derivatives, which have no room for the sum's rounding error twice over.
  [[nodiscard]] OGIVE_INLINE V careful_density_times(V factor) const {
    const V lost = fma(down, kUnit, up - sum);
    return down * (up * factor) / fma(sum, sum, 2.0 * sum * lost) * kUnit;
  }

  // tanh(u / 2), which is -sigma''(u) / sigma'(u)
  [[nodiscard]] OGIVE_INLINE V bend() const { return fma(down, -kUnit, up) / sum; }

  // x * sigma(u(x)), given a = |x|.
  [[nodiscard]] OGIVE_INLINE Unrounded<V> ramp(V x, V a) const {
    return ramp_from_tail<V>(x, quotient(a * down, sum), kUnit);
  }

  // Its derivative, given a * u'.
  [[nodiscard]] OGIVE_INLINE Unrounded<V> ramp_first(V x, V a_du) const {
    const V tail = quotient(down * fma(-a_du, up, sum), sum * sum);
    return step_from_tail(x, Scaled<V>{kUnit, tail});
  }

  // Its second derivative, given u' and u'' at a.
  [[nodiscard]] OGIVE_INLINE V ramp_second(V a, V du, V ddu) const {
    // 2 - a * u' * bend(), without the roundings of a bend that is nearly 1.
    const V bracket = fma(a * du * (down / sum), 2 * kUnit, fma(-a, du, 2.0));
    return careful_density_times(fma(du, bracket, a * ddu));
  }
};

// x * sigma(beta * x), for one beta > 0.
template <class V>
struct LogisticRamp {
  V beta;
  Exponential<V> e;

  OGIVE_INLINE explicit LogisticRamp(Split<V> beta) : beta(beta.high), e(beta) {}
  OGIVE_INLINE explicit LogisticRamp(double beta) : beta(beta), e(beta) {}

  [[nodiscard]] OGIVE_INLINE V far_left() const { return e.far_left(); }

  [[nodiscard]] OGIVE_INLINE Unrounded<V> value(V x) const {
    const V a = min_abs(x, e.limit);
    return Logistic(a, e.rate).ramp(x, a);
  }
  [[nodiscard]] OGIVE_INLINE Unrounded<V> first(V x) const {
    const V a = min_abs(x, e.limit);
    return Logistic(a, e.rate).ramp_first(x, a * beta);
  }
  [[nodiscard]] OGIVE_INLINE V second(V x) const {
    const V a = magnitude(x, e.limit);
    return Logistic(a, e.rate).ramp_second(a, beta, 0.0);
  }
};

// The derivatives of height * sigma(beta * x).
template <class V>
struct LogisticCurve {
  double height, beta;
  Exponential<V> e;

  OGIVE_INLINE LogisticCurve(double height, double beta) : height(height), beta(beta), e(beta) {}

  [[nodiscard]] OGIVE_INLINE V far_left() const { return e.far_left(); }
  [[nodiscard]] OGIVE_INLINE V far_right() const { return -e.far_left(); }

  [[nodiscard]] OGIVE_INLINE Logistic<V> at(V x) const { return {magnitude(x, e.limit), e.rate}; }
  [[nodiscard]] OGIVE_INLINE Unrounded<V> first(V x) const {
    return at(x).density_times(height * beta);
  }
  [[nodiscard]] OGIVE_INLINE V second(V x) const {
    const Logistic<V> s = at(x);
    return s.careful_density_times(flip_sign(s.bend() * (-height * beta * beta), x));
  }
};

}  // namespace ogive::OGIVE_TARGET
