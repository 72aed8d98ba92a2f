// The bell exp(-a^2 / 2) of a float32, with no table, and two functions that are multiples of it.
#pragma once

#include "math/generated/bell.hpp"
#include "math/tail.hpp"

namespace ogive::OGIVE_TARGET {

// 2^(shift - a^2 / step), for 0 <= a <= kBellLimit with no more digits than a float32. a^2 is never
// rounded. In float32 the step is 2 ln 2 cut short, so that its multiples are exact, and the table
// below makes up for that. The shift brings the scale to zero at the limit.
template <class V>
OGIVE_INLINE Scaled<V> bell(V a) {
  using T = typename V::Scalar;
  const V square = a * a;
  const Power<V> power(square, -1 / double{kBellStep<T>}, kBellShift<T>);
  const V rest =
      sizeof(T) == 4 ? fma(a, a, power.n * kBellStep<T>) : fma(power.n, kBellStep<T>, square);
  return {power.scale, horner(kBellExp<T>, rest)};
}

// Phi(-a) - a * phi(a), as the bell times a quintic on each half of a binade of a + 1.
OGIVE_INLINE Scaled<Floats> normal_ramp_slope(Floats a) {
  Floats c[6];
  lookup_row<8>(kRampSlope<float>, bits(a + 1.0) >> (Floats::kFractionBits - 1), c);
  const Floats slope = fma(fma(fma(fma(fma(c[5], a, c[4]), a, c[3]), a, c[2]), a, c[1]), a, c[0]);
  const Scaled<Floats> e = bell(a);
  return {e.scale, e.mantissa * slope};
}

// Phi(-a) to about 2^-39 of its size, as the bell times Mills' ratio, which is a rational function.
OGIVE_INLINE Scaled<Doubles> normal_tail_estimate(Doubles a) {
  const Scaled<Doubles> e = bell(a);
  return {e.scale, e.mantissa * horner(kMills<double>, a)};
}

}  // namespace ogive::OGIVE_TARGET
