// Horner's rule, for one polynomial, a ratio of two, and tables of them.
#pragma once

#include "lanes/lanes.hpp"
#include "math/tables.hpp"

namespace ogive::OGIVE_TARGET {

// Adding this rounds a small number to an integer, which is left in the low bits of the sum.
template <class V>
inline constexpr double kRounder = 1.5 * static_cast<double>(1ULL << V::kFractionBits);

template <class V, class T, int kTerms>
OGIVE_INLINE V horner(const Polynomial<T, kTerms>& p, V x) {
  V sum = p.c[kTerms - 1];
  OGIVE_UNROLL
  for (int i = kTerms - 2; i >= 0; --i) sum = fma(sum, x, p.c[i]);
  return sum;
}

template <class V, class T, int kAbove, int kBelow>
OGIVE_INLINE V horner(const Rational<T, kAbove, kBelow>& p, V x) {
  return quotient(horner(p.numerator, x), horner(p.denominator, x));
}

template <class V, class T, int kTerms, int kPieces>
OGIVE_INLINE V horner(const T (&c)[kTerms][kPieces], typename V::Bits piece, V x) {
  V sum = V::lookup(c[kTerms - 1], piece);
  OGIVE_UNROLL
  for (int i = kTerms - 2; i >= 0; --i) sum = fma(sum, x, V::lookup(c[i], piece));
  return sum;
}

template <class V, class T, int kTerms>
OGIVE_INLINE V horner(const Pieces<T, kTerms>& p, typename V::Bits piece, V x) {
  return horner(p.c, piece, x);
}

template <class V, class T, int kTerms>
OGIVE_INLINE V horner(const CentredPieces<T, kTerms>& p, typename V::Bits piece, V x) {
  return horner(p.c, piece, x - V::lookup(p.centre, piece));
}

// For 0 <= a <= p.limit.
template <class V, int kTerms, int kPieces>
OGIVE_INLINE V horner(const EvenPieces<kTerms, kPieces>& p, V a) {
  const V sum = fma(a, p.rate, kRounder<V>);
  return horner(p.c, bits(sum), kPieces == 8 ? fma(a, p.rate, kRounder<V> - sum) : a);
}

}  // namespace ogive::OGIVE_TARGET
