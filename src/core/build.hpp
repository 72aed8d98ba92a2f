// What this build leaves out. cmake/parts.cmake sets the macros.
#pragma once

#include <cstdint>

#include "core/inline.hpp"
#include "ogive/ogive.h"

// A bit for each activation's number.
#ifndef OGIVE_BUILT_ACTIVATIONS
#define OGIVE_BUILT_ACTIVATIONS UINT64_MAX
#endif

namespace ogive {

// A small build has vector kernels only for float32. Other calls take the general loops, and those
// that compute in float64 the scalar target. The bits are the same.
#ifdef OGIVE_SMALL
inline constexpr bool kSmallBuild = true;
#else
inline constexpr bool kSmallBuild = false;
#endif

OGIVE_SHARED constexpr bool is_built(ogive_activation activation) {
  return (std::uint64_t{OGIVE_BUILT_ACTIVATIONS} >> activation & 1U) != 0;
}

}  // namespace ogive
