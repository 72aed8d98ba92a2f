// The normal tail of a float32, to enough digits to round it correctly almost always.
#pragma once

#include "math/generated/normal_estimate.hpp"
#include "math/tail.hpp"

namespace ogive::OGIVE_TARGET {

// Phi(-a) to about 2^-39 of its size, as exp(-a^2 / 2) times Mills' ratio, which is a rational
// function. 0 <= a <= kEstimateLimit has no more digits than a float32, so its square is exact.
OGIVE_INLINE Scaled<Doubles> normal_tail_estimate(Doubles a) {
  const Doubles square = a * a;
  const Power<Doubles> power(square, -1 / kEstimateStep<double>);
  const auto bell = horner(kEstimateBell<double>, fma(power.n, kEstimateStep<double>, square));
  return {power.scale, bell * horner(kMills<double>, a)};
}

}  // namespace ogive::OGIVE_TARGET
