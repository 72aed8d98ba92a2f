// The standard normal density, far into its tail.
#pragma once

#include "math/generated/normal.hpp"
#include "math/tail.hpp"

namespace ogive::OGIVE_TARGET {

// What float64 functions of a = |x| share: the bell, a multiple of 2^(-a^2 / step), and which of
// eight pieces a is in.
//
// The step is 2 ln 2 cut short, so that reducing a^2 by eighths of it takes one FMA and a^2 is
// never rounded. The bell therefore drifts slightly from exp(-a^2 / 2), which the tables make up
// for. Looking the eighths up halves the degree of the exponential.
template <class V>
struct Normal {
  using T = typename V::Scalar;

  V a, scaled_a;  // the second is a * bell.scale
  Scaled<V> bell;
  typename V::Bits piece;

  static OGIVE_INLINE V limit() { return kNormalLimit<T>; }

  // For 0 <= a <= limit().
  OGIVE_INLINE explicit Normal(V a) : a(a) {
    constexpr double kStep = kNormalStep<T>;
    constexpr int kOffset = kNormalOffsetSteps<T>;
    const V shifted = fma(a, a, kOffset * kStep);  // spans eight binades, a piece each
    piece = bits(shifted) >> V::kFractionBits;
    const Power<V, 3> power(shifted, -1 / kStep, kOffset);
    const V r = fma(a, a, fma(power.exponent, kStep, -kHeadroom<T> * kStep));
    scaled_a = times_power(a, power.scale, power.exponent);
    const V eighth = V::lookup(kNormalEighths<T>.c[0], power.fraction);
    bell = {power.scale, fma(eighth, r * horner(kNormalExp<T>, r), eighth)};
  }

  // phi(a)
  [[nodiscard]] OGIVE_INLINE Scaled<V> density() const {
    constexpr double kHeight = kNormalEighths<T>.c[0][0] / kUnderHeadroom<V>;
    constexpr double kPeak = 0.398942280401432677939946 / kHeight;  // 1 / sqrt(2 pi)
    return {bell.scale, bell.mantissa * fma(a * a, kPeak * kNormalDrift<T>, kPeak)};
  }
};

}  // namespace ogive::OGIVE_TARGET
