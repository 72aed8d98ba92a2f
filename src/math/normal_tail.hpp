// Phi(-|x|), the tail of the standard normal distribution, with a small relative error throughout.
#pragma once

#include "math/generated/log_tail.hpp"
#include "math/normal.hpp"

namespace ogive::OGIVE_TARGET {

// The tail is factor * rest, and both are normal numbers or zero.
template <class V>
struct NormalTail {
  V factor, a_times_factor, rest;
};

// Where the first eight pieces end.
inline constexpr float kNearTailLimit = 7.5;

// In float32, a = |x| is an integer plus d. The tail is its height at that integer times two to the
// power of a quintic in d. The linear term reaches 10, so it is reduced in one FMA and never
// rounded. a must round to less than kPieces.
template <int kPieces>
OGIVE_INLINE NormalTail<Floats> normal_tail_by_pieces(Floats a) {
  const Floats piece = a + kRounder<Floats>;
  const Floats d = past_integer(a, piece - kRounder<Floats>);
  Floats row[6];
  lookup_row<kPieces>(kLogTail<float>, bits(piece), row);
  auto& [linear, square, cube, fourth, fifth, height] = row;
  if constexpr (kPieces > Floats::kLargestTable && !kLoadsRows<kPieces>) {
    // The second half of the table has quartics, which saves a look-up.
    const Floats first_half =
        Floats::wrap(native::lookup<8>(kLogTail<float>.columns[4], bits(piece)));
    fifth = select(a < kNearTailLimit, first_half, Floats(0.0));
  }
  const Floats rounded = fma(d, linear, kRounder<Floats>);
  const Floats n = rounded - kRounder<Floats>;
  const Floats curve = fma(fma(fma(fifth, d, fourth), d, cube), d, square);
  const Floats drop = fma(-(curve * d), d, fma(-d, linear, n));  // n less the exponent
  const Floats factor = add_exponent(height, n, bits(rounded));
  return {factor, a * factor, horner(kLogTailDecay<float>, drop)};
}

OGIVE_INLINE NormalTail<Floats> normal_tail(Floats x) {
  return normal_tail_by_pieces<16>(min_abs(x, kLogTailLimit<float>));
}

// The same bits for |x| < kNearTailLimit, from the half of the table that fits an AVX2 register.
OGIVE_INLINE NormalTail<Floats> near_normal_tail(Floats x) {
  return normal_tail_by_pieces<8>(abs(x));
}

// In float64 it is the bell over a function that is nearly linear, and so needs few terms.
OGIVE_INLINE NormalTail<Doubles> normal_tail(Doubles x) {
  const Normal<Doubles> normal(min_abs(x, Normal<Doubles>::limit()));
  return {normal.bell.scale, normal.scaled_a,
          normal.bell.mantissa / horner(kNormalTail<double>, normal.piece, normal.a)};
}

// Phi(x)
template <class V>
OGIVE_INLINE V normal_cdf(V x) {
  const NormalTail<V> tail = normal_tail(x);
  return step_from_tail(x, Scaled<V>{tail.factor, tail.rest});
}

}  // namespace ogive::OGIVE_TARGET
