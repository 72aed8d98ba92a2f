#include "api/operands.hpp"

#include <cinttypes>

#include "api/arguments.hpp"
#include "api/error.hpp"
#include "api/overlap.hpp"

namespace ogive {
namespace {

constexpr bool is_output(int slot) { return slot >= kY; }

constexpr bool is_per_column(int slot) {
  return (slot >= kBias && slot <= kSlope) || (slot >= kBiasGrad && slot <= kSlopeGrad);
}

ogive_status check_presence(const Call& call) {
  const auto has = [&](Slot slot) { return call.operand[slot] != nullptr; };
  if (!has(kX) || !(has(kY) || has(kXGrad)) || (has(kUp) && has(kXGrad) && !has(kUpGrad))) {
    return fail(OGIVE_INVALID_ARGUMENT, "an input or an output is missing");
  }
  struct Need {
    Slot slot, other;
    const char* purpose;
  };
  constexpr Need kNeeds[] = {{kUpBias, kUp, "gated forms"},
                             {kUpGrad, kUp, "gated forms"},
                             {kUpBiasGrad, kUp, "gated forms"},
                             {kGrad, kXGrad, "backward calls"},
                             {kUpGrad, kXGrad, "backward calls"},
                             {kBiasGrad, kXGrad, "backward calls"},
                             {kUpBiasGrad, kXGrad, "backward calls"},
                             {kSlopeGrad, kXGrad, "backward calls"},
                             {kSlopeGrad, kSlope, "calls with a slope per column"}};
  for (const Need& need : kNeeds) {
    if (has(need.slot) && !has(need.other)) {
      return fail(OGIVE_UNSUPPORTED, "%s is for %s", call.operand[need.slot]->name, need.purpose);
    }
  }
  return OGIVE_OK;
}

// Whether the axes before the last are the same.
bool same_rows(const Array& a, const Array& b) {
  return std::max(a.rank, 1) == std::max(b.rank, 1) &&
         std::equal(a.shape, a.shape + std::max(a.rank - 1, 0), b.shape);
}

ogive_status check_shape(int slot, const Array& a, const Array& x) {
  const bool same_cols = a.extent_from_end(1) == x.extent_from_end(1);
  if (!is_per_column(slot)) {
    if (same_cols && same_rows(a, x)) return OGIVE_OK;
    return fail(OGIVE_INVALID_ARGUMENT, "%s has shape %s but %s has shape %s", a.name,
                ShapeText(a.shape, a.rank).text, x.name, ShapeText(x.shape, x.rank).text);
  }
  const auto is_one = [](std::int64_t extent) { return extent == 1; };
  if (same_cols && std::all_of(a.shape, a.shape + std::max(a.rank - 1, 0), is_one)) return OGIVE_OK;
  return fail(OGIVE_INVALID_ARGUMENT,
              "%s has shape %s but needs one value for each column of %s, which has shape %s",
              a.name, ShapeText(a.shape, a.rank).text, x.name, ShapeText(x.shape, x.rank).text);
}

ogive_status check_scales(const Call& call) {
  const int block = call.options.scale_block;
  if (call.operand[kScales] == nullptr) {
    if (block == 0) return OGIVE_OK;
    return fail(OGIVE_UNSUPPORTED, "scale_block needs scales to write to");
  }
  const Array& scales = *call.operand[kScales];
  if (call.operand[kXGrad] != nullptr) {
    return fail(OGIVE_UNSUPPORTED, "only forward calls compute %s", scales.name);
  }
  const Array& y = *call.operand[kY];
  if (!is_scaled(y.dtype) || y.dtype == OGIVE_UINT8) {
    return fail(OGIVE_UNSUPPORTED, "scales are computed for fp8 and int8, but %s is %s", y.name,
                name_of(y.dtype));
  }
  if (y.scale != 1 || y.zero_point != 0) {
    return fail(OGIVE_UNSUPPORTED, "%s takes no scale or zero point when its scales are computed",
                y.name);
  }
  if (block != 0 && block != kScaleBlock) {
    return fail(OGIVE_UNSUPPORTED, "scale_block must be %d, or 0 for a scale per row, not %d",
                kScaleBlock, block);
  }
  if (scales.dtype != OGIVE_FLOAT32) {
    return fail(OGIVE_UNSUPPORTED, "%s must be float32, not %s", scales.name,
                name_of(scales.dtype));
  }
  const std::int64_t cols = y.extent_from_end(1);
  const std::int64_t blocks = block != 0 ? divide_up(cols, block) : 1;
  if (same_rows(scales, y) && scales.extent_from_end(1) == blocks) return OGIVE_OK;
  return fail(OGIVE_INVALID_ARGUMENT,
              "%s has shape %s but needs %" PRId64 " for each row of %s, which has shape %s",
              scales.name, ShapeText(scales.shape, scales.rank).text, blocks, y.name,
              ShapeText(y.shape, y.rank).text);
}

ogive_status check_overlap(const Call& call, int slot) {
  const Array& output = *call.operand[slot];
  if (overlaps_itself(output)) {
    return fail(OGIVE_INVALID_ARGUMENT, "the elements of %s overlap one another", output.name);
  }
  for (int earlier = 0; earlier < slot; ++earlier) {
    const Array* other = call.operand[earlier];
    if (other == nullptr) continue;
    const bool may_share = !is_output(earlier) && slot != kScales;
    if ((may_share && coincides(output, *other)) || !overlaps(output, *other)) continue;
    return fail(OGIVE_INVALID_ARGUMENT,
                may_share ? "%s partly overlaps %s; it must be exactly that array or apart from it"
                          : "%s overlaps %s",
                output.name, other->name);
  }
  return OGIVE_OK;
}

}  // namespace

ogive_status check_operands(const Call& call) {
  OGIVE_TRY(check_presence(call));
  for (int slot = 0; slot < kSlotCount; ++slot) {
    const Array* array = call.operand[slot];
    if (array == nullptr) continue;
    OGIVE_TRY(check_array(*array));
    if (slot != kScales) OGIVE_TRY(check_shape(slot, *array, *call.operand[kX]));
  }
  OGIVE_TRY(check_scales(call));
  for (int slot = kY; slot < kSlotCount; ++slot) {
    if (call.operand[slot] != nullptr) OGIVE_TRY(check_overlap(call, slot));
  }
  return OGIVE_OK;
}

}  // namespace ogive
