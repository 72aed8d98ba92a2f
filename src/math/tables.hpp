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

template <class T, int kTerms>
struct alignas(64) Pieces {
  T c[kTerms][8];
};

// Eight polynomials, each in the distance from its own centre.
template <class T, int kTerms>
struct alignas(64) CentredPieces {
  T centre[8];
  T c[kTerms][8];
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

// Up to 16 rows of six numbers, and then zeros. They are kept twice, since a CPU permutes each
// column and a GPU thread loads its row.
struct alignas(64) Rows {
  float columns[6][16] = {};
  float rows[16][8] = {};

  template <int kCount>
  constexpr explicit Rows(const float (&given)[kCount][6]) {
    for (int i = 0; i < kCount; ++i) {
      for (int j = 0; j < 6; ++j) rows[i][j] = columns[j][i] = given[i][j];
    }
  }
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
