// An activation on adjacent floats, for code that holds a tile of them.
#pragma once

#include "cpu/backend.hpp"
#include "cpu/fp_state.hpp"
#include "lanes/lanes.hpp"

namespace ogive::OGIVE_TARGET {

// out = act(x), or act(x) * up if the formula is gated. `out` may be either input.
inline void activate(const Formula& formula, float* x, float* up, float* out, std::int64_t count) {
  Job job;
  job.formula = formula;
  job.rows = 1;
  job.scale_block = 0;
  job.outer_count = 0;
  job.inner = {count, {}};
  for (int slot = 0; slot < kSlotCount; ++slot) {
    job.operand[slot] = {};
    if (!formula.has(slot)) continue;
    float* const data = slot == kX ? x : slot == kUp ? up : out;
    job.operand[slot] = {reinterpret_cast<std::byte*>(data), OGIVE_FLOAT32, 0, 1};
    job.inner.stride[slot] = sizeof(float);
  }
  const cpu::DefaultFpState state(formula.flush);
  run_part(job, {0, 1});
}

}  // namespace ogive::OGIVE_TARGET
