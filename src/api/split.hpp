// Where the gate and up lie in an axis that packs both.
#pragma once

#include <cstdint>

#include "ogive/ogive.h"

namespace ogive {

// Both halves have the same extent and stride. Offsets are in the stride's unit.
struct Halves {
  std::int64_t extent, stride;
  std::int64_t gate_offset, up_offset;
};

// For an even extent.
constexpr Halves split_axis(ogive_layout layout, std::int64_t extent, std::int64_t stride) {
  if (layout == OGIVE_INTERLEAVED) return {extent / 2, 2 * stride, 0, stride};
  const std::int64_t second = extent / 2 * stride;
  if (layout == OGIVE_GATE_SECOND) return {extent / 2, stride, second, 0};
  return {extent / 2, stride, 0, second};
}

}  // namespace ogive
