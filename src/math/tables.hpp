// The shapes of the generated constants. Coefficients run from the constant term up.
#pragma once

#include "core/inline.hpp"

namespace ogive {

// A number with about twice the precision of T.
template <class T>
struct Split {
  T high, low;
};

template <class T, int kTerms>
struct Polynomial {
  T c[kTerms];
};

template <class T, int kCount>
struct alignas(64) Entries {
  T c[kCount];
};

// One polynomial over another.
template <class T, int kAbove, int kBelow>
struct Rational {
  Polynomial<T, kAbove> numerator;
  Polynomial<T, kBelow> denominator;
};

// The square of (limit - a) * root(a), which falls to zero at the limit.
template <int kAbove, int kBelow>
struct SquaredRational {
  float limit;
  Rational<float, kAbove, kBelow> root;
};

// Polynomials of which number i = round(a * rate) applies; `limit` lies in the last. With 32 pieces
// they are in a itself. Eight need so many terms that those would cancel, and are in a * rate - i.
template <int kTerms, int kPieces>
struct EvenPieces {
  float rate, limit;
  alignas(64) float c[kTerms][kPieces];
};

}  // namespace ogive
