// Making and reading int8 weights, on arrays as the user holds them.
#pragma once

#include "api/layers.hpp"
#include "ogive/linear.h"

namespace ogive {

// Checks the header, and gives the weights as a Layer holds them.
ogive_status read_quantized(const ogive_quantized* weight, const char* name,
                            cpu::linear::Weight& matrix);

// The length of the stored form that quantising this matrix writes.
std::int64_t stored_bytes(const cpu::linear::Matrix& matrix);

// ogive_quantize_weight and ogive_dequantize_weight. A null backend stands for the chosen one.
ogive_status run_quantize(const Array* weight, bool out_in, void* stored, std::size_t bytes,
                          const ogive_executor* executor, const cpu::Backend* backend = nullptr);
ogive_status run_dequantize(const ogive_quantized* weight, const Array* matrix, bool out_in);

// ogive_quantized_rows. `rows` may have any rank, with its rows evenly spaced.
ogive_status run_look_up(const ogive_quantized* weight, const std::int64_t* indices,
                         const Array* rows);

}  // namespace ogive
