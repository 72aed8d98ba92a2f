// The standard normal distribution, with a small relative error far into its tail, and no table.
//
// With a = |x|, everything is a multiple of the bell exp(-a^2 / 2). What is left over changes
// quickly near zero and slowly far out, and so is a short polynomial in t = a / (1 + bend * a).
#pragma once

#include "math/generated/normal.hpp"
#include "math/tail.hpp"

namespace ogive::OGIVE_TARGET {

// exp(-a^2 / 2) as 2^n * exp(-rest / 2), where n is chosen to make rest + lead small.
//
// a^2 reaches the hundreds, so one FMA takes n steps of 2 ln 2 from it, and it is never rounded.
// The step is cut short, so that its multiples are exact. In float32 the fits make up for that, and
// `rest` carries an offset, which keeps a tiny a^2 from underflowing. In float64 `rest` includes
// the lead, and so is small by the time that the step's low part is added.
template <class V>
struct Bell {
  using T = typename V::Scalar;
  static constexpr Split<T> kStep = kBellStep<T>;

  Power<V> power;
  V rest;

  OGIVE_INLINE Bell(V a, V lead) : power(fma(a, a, lead), -1 / double{kStep.high}) {
    constexpr double kOrigin = kBellOffset<T> - kHeadroom<T> * double{kStep.high};
    rest = fma(a, a, fma(power.exponent, kStep.high, kOrigin));
    if constexpr (sizeof(T) == 8) rest = fma(power.n, kStep.low, rest + lead);
  }

  // factor * 2^n * exp(-r / 2) / 2
  [[nodiscard]] OGIVE_INLINE Scaled<V> half_times(V factor, V r) const {
    return {times_power(factor, power.scale, power.exponent), horner(kHalfBell<T>, r)};
  }
};

// Functions of 0 <= a <= limit().
template <class V>
struct Normal {
  using T = typename V::Scalar;

  V a, below, t;

  static OGIVE_INLINE V limit() { return kNormalLimit<T>; }

  Normal() = default;
  OGIVE_INLINE explicit Normal(V a)
      : a(a), below(fma(a, kNormalBend<T>, 1.0)), t(quotient(a, below)) {}

  // a * Phi(-a)
  [[nodiscard]] OGIVE_INLINE Scaled<V> ramp_tail() const { return tail_times(t); }

  // Phi(-a)
  [[nodiscard]] OGIVE_INLINE Scaled<V> tail() const { return tail_times(quotient<V>(1.0, below)); }

  // Phi(-a) - a * phi(a), the derivative of a * Phi(-a)
  [[nodiscard]] OGIVE_INLINE Scaled<V> ramp_slope() const {
    return half_bell_times(fma(fitted(kNormalSlope<T>), a, 1.0));
  }

  // factor * exp(-a^2 / 2) / 2
  [[nodiscard]] OGIVE_INLINE Scaled<V> half_bell_times(V factor) const {
    const Bell<V> bell(a, kBellOffset<T>);
    return bell.half_times(factor, bell.rest);
  }

 private:
  // a * Phi(-a) = t * exp(-(a^2 + t * g) / 2) / 2, where g stays near 1. In the exponent, the
  // polynomial's rounding errors are halved, and it needs no multiplication of its own. The
  // reduction takes g to be 1, and so does not wait for it. Float64 fits g - 1.
  [[nodiscard]] OGIVE_INLINE Scaled<V> tail_times(V factor) const {
    const Bell<V> bell(a, t);
    return bell.half_times(factor, fma(fitted(kNormalDecline<T>), t, bell.rest));
  }

  // In float32 the highest power has a for one of its t's, which follows the short step's drift.
  template <int kTerms>
  [[nodiscard]] OGIVE_INLINE V fitted(const Polynomial<T, kTerms>& p) const {
    if constexpr (sizeof(T) == 4) {
      return horner_from<kTerms - 2>(p, fma(a, p.c[kTerms - 1], p.c[kTerms - 2]), t);
    } else {
      return horner_by_pairs(p, t - kNormalCentre<T>);
    }
  }
};

// Phi(x)
template <class V>
OGIVE_INLINE V normal_cdf(V x) {
  return step_from_tail(x, Normal<V>(min_abs(x, Normal<V>::limit())).tail());
}

}  // namespace ogive::OGIVE_TARGET
