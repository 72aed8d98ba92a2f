// Functions of the form x * F(x), where F rises from 0 to 1, built from the tail of F.
//
// With a = |x|, the tail t is F(-a) on the left and 1 - F(a) on the right. Then
// x * F(x) = max(x, -0) - a * t, which cancels nowhere, unlike 1 + erf or 1 + tanh.
#pragma once

#include "math/decay.hpp"
#include "math/generated/fast.hpp"
#include "math/generated/fast_rational.hpp"
#include "math/underflow.hpp"

namespace ogive::OGIVE_TARGET {

// |x|, at most `limit`; a NaN stays one. Where x itself reaches the result, min_abs is quicker.
template <class V>
OGIVE_INLINE V magnitude(V x, V limit) {
  return min(limit, abs(x));
}

// x * F(x), given a * t as two normal factors, so that a subnormal result is rounded once.
template <class V>
OGIVE_INLINE Unrounded<V> ramp_from_tail(V x, V factor, V other) {
  return {positive_part(x), factor, other};
}

// The tail on the left and 1 - tail on the right: F itself, or the derivative of x * F(x).
template <class V>
OGIVE_INLINE Unrounded<V> step_from_tail(V x, Scaled<V> tail) {
  const V step = unit_step(x);
  return {step, flip_sign(tail.scale, step), tail.mantissa};
}

// The fast mode's versions, where the tail is approximated by a function that ends in zero.
template <class V>
concept HasFastTables = std::is_same_v<typename V::Scalar, float>;
template <class V>
concept HasLargeFastTables = HasFastTables<V> &&(V::kLargestTable == 32);

template <class V, class Table>
OGIVE_INLINE V fast_ramp(V x, const Table& tail) {
  const V a = min_abs(x, tail.limit);
  return ramp_from_tail(x, a, horner(tail, a));
}

// Where look-ups cost more than a division.
template <class V, int kAbove, int kBelow>
OGIVE_INLINE V fast_ramp(V x, const SquaredRational<kAbove, kBelow>& tail) {
  const V a = min_abs(x, tail.limit);
  const V root = (tail.limit - a) * horner(tail.root, a);
  return ramp_from_tail(x, a * root, root);
}

template <class V, class Table>
OGIVE_INLINE V fast_step(V x, const Table& tail) {
  const V t = horner(tail, magnitude(x, V(tail.limit)));
  return select(x > 0.0, 1.0 - t, t);
}

}  // namespace ogive::OGIVE_TARGET
