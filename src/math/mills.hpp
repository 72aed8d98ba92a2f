// The normal tail as the bell exp(-a^2 / 2) times Mills' ratio, which is a rational function.
//
// This needs no table, but its many roundings leave it several ULP off. That suits the float32
// derivative, and a float64 estimate of a float32 value.
#pragma once

#include "math/generated/mills.hpp"
#include "math/tail.hpp"

namespace ogive::OGIVE_TARGET {

// For 0 <= a <= kBellLimit, with no more digits than a float32. a^2 is never rounded.
template <class V>
OGIVE_INLINE Scaled<V> bell(V a) {
  using T = typename V::Scalar;
  const V square = a * a;
  const Power<V> power(square, -kLog2E<T>.high / 2);
  V rest;
  if constexpr (sizeof(T) == 4) {
    rest = fma(power.n, 2 * kLn2<T>.low, fma(a, a, power.n * (2 * kLn2<T>.high)));
  } else {
    rest = fma(power.n, 2 * (kLn2<T>.high + kLn2<T>.low), square);
  }
  return {power.scale, horner(kBellExp<T>, rest)};
}

// Phi(-a) / bell(a)
template <class V>
OGIVE_INLINE V mills_ratio(V a) {
  return horner(kMills<typename V::Scalar>, a);
}

}  // namespace ogive::OGIVE_TARGET
