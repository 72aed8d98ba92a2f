// The inputs whose float32 rounding float64 arithmetic cannot decide.
#pragma once

#include "core/inline.hpp"
#include "ogive/ogive.h"

namespace ogive {

// The relative error of a float64 value, 4 ULP.
inline constexpr double kWideError = 0x1p-50;

// Below this size, an input of x / 2 + c * x^2 can make a tie that the sign of c decides.
inline constexpr double kTinyInput = 0x1p-100;

// An x, not tiny, whose true value is within kWideError of a tie; and that value correctly rounded.
struct HardCase {
  float x, y;
};

}  // namespace ogive
