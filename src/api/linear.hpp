// A linear call on arrays as the user holds them. The C ABI and the Python module make one.
#pragma once

#include "api/layers.hpp"
#include "ogive/linear.h"

namespace ogive {

// Of the options, only those that ogive_linear_options has may be set.
struct LinearCall : MatrixCall {
  LayerArrays layer;
};

// Validates the weights and options, and does not read x or y.
ogive_status size_workspace(const LinearCall& call, std::int64_t tokens, MatrixSizes& sizes);

// Validates the call and runs it.
ogive_status run(const LinearCall& call, std::span<std::byte> workspace);

// ogive_linear on a given backend or kernel.
ogive_status run_linear(ogive_activation activation, const ogive_view* x,
                        const ogive_linear_weights* weights, const ogive_view* y,
                        std::span<std::byte> workspace, const ogive_linear_options* options,
                        cpu::linear::Processor processor);

}  // namespace ogive
