// Horner's rule, for one polynomial, a ratio of two, and tables of them.
#pragma once

#include "lanes/lanes.hpp"
#include "math/tables.hpp"

namespace ogive::OGIVE_TARGET {

// Adding this rounds a small number to an integer, which is left in the low bits of the sum.
template <class V>
inline constexpr double kRounder = 1.5 * static_cast<double>(1ULL << V::kFractionBits);

// sum * x^kPower, plus the polynomial's lower terms.
template <int kPower, class V, class T, int kTerms>
OGIVE_INLINE V horner_from(const Polynomial<T, kTerms>& p, V sum, V x) {
  OGIVE_UNROLL
  for (int i = kPower - 1; i >= 0; --i) sum = fma(sum, x, p.c[i]);
  return sum;
}

template <class V, class T, int kTerms>
OGIVE_INLINE V horner(const Polynomial<T, kTerms>& p, V x) {
  return horner_from<kTerms - 1>(p, V(p.c[kTerms - 1]), x);
}

// The even and the odd powers side by side, which halves a long polynomial's latency.
template <class V, class T, int kTerms>
OGIVE_INLINE V horner_by_pairs(const Polynomial<T, kTerms>& p, V x) {
  static_assert(kTerms % 2 == 0);
  const V square = x * x;
  V even = p.c[kTerms - 2];
  V odd = p.c[kTerms - 1];
  OGIVE_UNROLL
  for (int i = kTerms - 4; i >= 0; i -= 2) {
    even = fma(even, square, p.c[i]);
    odd = fma(odd, square, p.c[i + 1]);
  }
  return fma(odd, x, even);
}

template <class V, class T, int kAbove, int kBelow>
OGIVE_INLINE V horner(const Rational<T, kAbove, kBelow>& p, V x) {
  return quotient(horner(p.numerator, x), horner(p.denominator, x));
}

// For 0 <= a <= p.limit.
template <class V, int kTerms, int kPieces>
OGIVE_INLINE V horner(const EvenPieces<kTerms, kPieces>& p, V a) {
  const V piece = fma(a, p.rate, kRounder<V>);
  const V x = kPieces == 8 ? fma(a, p.rate, kRounder<V> - piece) : a;
  V sum = V::lookup(p.c[kTerms - 1], bits(piece));
  OGIVE_UNROLL
  for (int i = kTerms - 2; i >= 0; --i) sum = fma(sum, x, V::lookup(p.c[i], bits(piece)));
  return sum;
}

}  // namespace ogive::OGIVE_TARGET
