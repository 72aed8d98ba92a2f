#include "api/plan.hpp"

#include <cstdlib>
#include <numeric>

#include "api/arguments.hpp"
#include "api/catalogue.hpp"
#include "api/error.hpp"
#include "api/operands.hpp"

namespace ogive {
namespace {

// A plain value from a narrow type to one as wide is correctly rounded. Any other is a fused form.
bool needs_exact_value(const Job& job) {
  const Formula& f = job.formula;
  if (f.slots != (1U << kX | 1U << kY) || f.adjusted()) return false;
  const int from = size_of(job.operand[kX].dtype);
  const int to = size_of(job.operand[kY].dtype);
  return from <= to && to <= 2 && !(from == 2 && kCatalogue[f.activation].exact_in_float);
}

// Keeps kPreciseValue for a float32 result. Narrower ones are correctly rounded in any mode.
ogive_status check_precise(Job& job) {
  if (job.formula.value != kPreciseValue) return OGIVE_OK;
  const ogive_dtype from = job.operand[kX].dtype;
  const ogive_dtype to = job.operand[kY].dtype;
  if (to == OGIVE_FLOAT64 || size_of(from) > size_of(to) ||
      (to == OGIVE_FLOAT32 && is_scaled(from))) {
    return fail(OGIVE_UNSUPPORTED, "precise is not offered from %s to %s", name_of(from),
                name_of(to));
  }
  if (to != OGIVE_FLOAT32) job.formula.value = kValue;
  return OGIVE_OK;
}

void choose_precision(Job& job) {
  Formula& f = job.formula;
  for (int slot = 0; slot < kBiasGrad; ++slot) {
    f.wide |= f.has(slot) && job.operand[slot].dtype == OGIVE_FLOAT64;
  }
  if (f.wide) {
    f.value = kValue;
    if (f.derivative == kFastFirst) f.derivative = kFirst;
  } else if (needs_exact_value(job)) {
    f.wide = true;
    f.value = kLeaningValue;
  }
}

// Axes count from the last, which is 1.
Axis axis_of(const Call& call, int back) {
  Axis axis = {call.operand[kX]->extent_from_end(back), {}};
  for (int slot = 0; slot < kSlotCount; ++slot) {
    const Array* array = call.operand[slot];
    if (array != nullptr && !array->empty()) axis.stride[slot] = array->stride_from_end(back);
  }
  return axis;
}

// Whether `next` goes on where `axis` ends, in every operand.
bool continues(const Axis& axis, const Axis& next) {
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if (next.stride[slot] != axis.stride[slot] * axis.extent) return false;
  }
  return true;
}

ogive_status arrange_axes(const Call& call, Job& job) {
  const Formula& f = job.formula;
  const Array& x = *call.operand[kX];
  const bool keeps_rows = f.sums() || f.has(kScales);
  const bool keeps_order = keeps_rows || f.random();
  job.inner = axis_of(call, 1);
  job.outer_count = 0;
  job.outer[0] = {1, {}};
  // Rows without columns still get their scales.
  const bool idle = (f.has(kScales) ? *call.operand[kScales] : x).empty();
  job.rows = idle ? 0 : 1;
  if (idle) return OGIVE_OK;

  int order[kMaxRank];
  std::iota(order, order + x.rank, 1);
  if (!keeps_order) {
    const Array& output = *call.operand[f.backward() ? kXGrad : kY];
    std::sort(order, order + x.rank, [&](int a, int b) {
      return std::abs(output.stride_from_end(a)) < std::abs(output.stride_from_end(b));
    });
  }
  Axis* last = nullptr;
  for (int i = keeps_rows ? 1 : 0; i < x.rank; ++i) {
    if (x.extent_from_end(order[i]) == 1) continue;
    const Axis axis = axis_of(call, order[i]);
    if (last != nullptr && continues(*last, axis)) {
      last->extent *= axis.extent;
    } else if (last == nullptr && !keeps_rows) {
      *(last = &job.inner) = axis;
    } else if (job.outer_count < kMaxOuterAxes) {
      *(last = &job.outer[job.outer_count++]) = axis;
    } else {
      return fail(OGIVE_UNSUPPORTED, "more than %d axes of %s remain after merging adjacent ones",
                  kMaxOuterAxes + 1, x.name);
    }
  }
  // Each row has a fixed cost, so strided long ones beat adjacent tiny ones.
  constexpr std::int64_t kTinyRow = 16;
  if (!keeps_order && job.outer_count > 0 && job.cols() < kTinyRow &&
      job.outer[0].extent > job.cols()) {
    std::swap(job.inner, job.outer[0]);
  }
  for (int i = 0; i < job.outer_count; ++i) job.rows *= job.outer[i].extent;
  return OGIVE_OK;
}

}  // namespace

ogive_status plan(const Call& call, Job& job) {
  OGIVE_TRY(check_operands(call));
  job.formula.slots = 0;
  for (int slot = 0; slot < kSlotCount; ++slot) {
    const Array* a = call.operand[slot];
    job.operand[slot] = {};
    if (a == nullptr) continue;
    job.formula.slots |= 1U << slot;
    job.operand[slot] = {static_cast<std::byte*>(a->data), a->dtype, a->zero_point,
                         is_scaled(a->dtype) ? a->scale : 1};
  }
  OGIVE_TRY(read_formula(call.activation, call.options, job.formula));
  job.scale_block = call.options.scale_block;
  OGIVE_TRY(check_precise(job));
  choose_precision(job);
  return arrange_axes(call, job);
}

}  // namespace ogive
