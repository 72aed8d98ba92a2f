// The feed-forward block: linear, activation, linear.
#pragma once

#include "linear/linear.hpp"

namespace ogive::cpu::ffn {

// Either all of the layers are quantised, or none is. Their versions may differ.
struct Block {
  linear::Layer gate, up, down;
  bool gated;
};

// A call after validation.
struct Problem {
  Formula formula;  // from the pre-activations, in kX and kUp, to kY
  linear::Rows x, y;
  Block block;
};

// The floats of workspace that one batch needs.
std::int64_t batch_floats(const Block& block, std::int64_t tokens);

void run(const linear::Processor& processor, const Problem& problem, std::span<std::byte> workspace,
         const ogive_executor* executor);

}  // namespace ogive::cpu::ffn
