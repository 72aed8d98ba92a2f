// The storage types from their definitions, sharing nothing with the library's conversions.
#pragma once

#include <cstdint>
#include <vector>

#include "core/dtype.hpp"

namespace ogive::testing {

struct Format {
  ogive_dtype dtype = OGIVE_FLOAT32;
  std::int32_t zero_point = 0;
  float scale = 1;
};

// The bits of an element, in the low bytes.
using Code = std::uint64_t;
using Codes = std::vector<Code>;

double decode(const Format& format, Code code);

// To nearest with ties to even. The 8-bit types saturate.
Code encode(const Format& format, double value);

// One code for all NaNs, whose signs and payloads are no part of the contract.
Code canonical(ogive_dtype dtype, Code code);

}  // namespace ogive::testing
