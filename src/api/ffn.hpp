// A feed-forward call on arrays as the user holds them. The C ABI and the Python module make one.
#pragma once

#include "api/layers.hpp"

namespace ogive {

struct FfnCall : MatrixCall {
  LayerArrays gate, up, down;
  ogive_layout layout = 0;  // if set, `up` and its bias hold the gate's outputs too
};

// Validates the weights and options, and does not read x or y.
ogive_status size_workspace(const FfnCall& call, std::int64_t tokens, MatrixSizes& sizes);

// Validates the call and runs it.
ogive_status run(const FfnCall& call, std::span<std::byte> workspace);

// ogive_ffn on a given backend or kernel.
ogive_status run_ffn(ogive_activation activation, const ogive_view* x,
                     const ogive_ffn_weights* weights, const ogive_view* y,
                     std::span<std::byte> workspace, const ogive_options* options,
                     cpu::linear::Processor processor);

}  // namespace ogive
