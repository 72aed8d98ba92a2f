// The released C ABI, written out a second time. Add to this file, and never change a line of it.
#include <gtest/gtest.h>

#include <type_traits>

#include "ogive/linear.h"
#include "ogive/ogive.h"

namespace {

using Status = std::int32_t;
using Number = std::int32_t;
using View = const ogive_view*;
using Options = const ogive_options*;
using Weights = const ogive_ffn_weights*;
using Task = void (*)(void*, std::int64_t);

#define EXPECT_FUNCTION(name, ...) \
  EXPECT_TRUE((std::is_same_v<decltype(name), __VA_ARGS__>)) << #name

#define EXPECT_FIELD(Struct, field, offset, ...) \
  EXPECT_EQ(offsetof(Struct, field), offset);    \
  EXPECT_TRUE((std::is_same_v<decltype(Struct::field), __VA_ARGS__>)) << #field

// exports_test checks that the library exports just what the header declares.
TEST(Abi, Functions) {
  EXPECT_FUNCTION(ogive_forward, Status(Number, View, View, Options));
  EXPECT_FUNCTION(ogive_backward, Status(Number, View, View, View, Options));
  EXPECT_FUNCTION(ogive_gated, Status(Number, View, View, View, Options));
  EXPECT_FUNCTION(ogive_gated_backward, Status(Number, View, View, View, View, View, Options));
  EXPECT_FUNCTION(ogive_split, Status(View, Number, ogive_view*, ogive_view*));
  EXPECT_FUNCTION(ogive_ffn, Status(Number, View, Weights, View, void*, std::size_t, Options));
  EXPECT_FUNCTION(ogive_ffn_workspace, Status(Weights, std::int64_t, std::size_t*, Options));
  EXPECT_FUNCTION(ogive_last_error, const char*());
  EXPECT_FUNCTION(ogive_activation_name, const char*(Number));
  EXPECT_FUNCTION(ogive_activation_from_name, Status(const char*, Number*));
  EXPECT_FUNCTION(ogive_thread_pool, const ogive_executor*());
  EXPECT_FUNCTION(ogive_set_num_threads, Status(std::int32_t));
  EXPECT_FUNCTION(ogive_get_num_threads, std::int32_t());
  EXPECT_FUNCTION(ogive_check_device, Status(Number));
  EXPECT_FUNCTION(ogive_isa, const char*());
  EXPECT_FUNCTION(ogive_version, const char*());
  EXPECT_FUNCTION(ogive_dense, ogive_view(const void*, Number, std::int64_t, std::int64_t));
  EXPECT_FUNCTION(ogive_transposed, ogive_view(ogive_view));
}

TEST(Abi, LinearFunctions) {
  using Layer = const ogive_linear_weights*;
  using LayerOptions = const ogive_linear_options*;
  using Quantized = const ogive_quantized*;
  EXPECT_FUNCTION(ogive_linear,
                  Status(Number, View, Layer, View, void*, std::size_t, LayerOptions));
  EXPECT_FUNCTION(ogive_linear_workspace, Status(Layer, std::int64_t, std::size_t*, LayerOptions));
  EXPECT_FUNCTION(ogive_quantized_size, Status(std::int64_t, std::int64_t, std::size_t*));
  EXPECT_FUNCTION(ogive_quantize_weight, Status(View, void*, std::size_t, const ogive_executor*));
  EXPECT_FUNCTION(ogive_quantized_open, Status(const void*, std::size_t, Quantized*));
  EXPECT_FUNCTION(ogive_quantized_verify, Status(Quantized));
  EXPECT_FUNCTION(ogive_quantized_shape, Status(Quantized, std::int64_t*, std::int64_t*));
  EXPECT_FUNCTION(ogive_dequantize_weight, Status(Quantized, View));
  EXPECT_FUNCTION(ogive_quantized_rows, Status(Quantized, const std::int64_t*, View));
}

void expect_numbered_from(int first, std::initializer_list<int> constants) {
  for (const int constant : constants) EXPECT_EQ(constant, first++);
}

TEST(Abi, Constants) {
  expect_numbered_from(0,
                       {OGIVE_OK, OGIVE_INVALID_ARGUMENT, OGIVE_UNSUPPORTED, OGIVE_DEVICE_ERROR});
  expect_numbered_from(0, {OGIVE_GELU, OGIVE_GELU_TANH, OGIVE_GELU_SIGMOID, OGIVE_SILU, OGIVE_SWISH,
                           OGIVE_MISH, OGIVE_ELU, OGIVE_RELU, OGIVE_RELU2, OGIVE_LEAKY_RELU,
                           OGIVE_SIGMOID, OGIVE_TANH, OGIVE_IDENTITY});
  expect_numbered_from(0, {OGIVE_FLOAT32, OGIVE_FLOAT64, OGIVE_FLOAT16, OGIVE_BFLOAT16,
                           OGIVE_FLOAT8_E4M3, OGIVE_FLOAT8_E5M2, OGIVE_INT8, OGIVE_UINT8});
  expect_numbered_from(0, {OGIVE_DEVICE_CPU, OGIVE_DEVICE_CUDA});
  expect_numbered_from(1, {OGIVE_GATE_FIRST, OGIVE_GATE_SECOND, OGIVE_INTERLEAVED});
}

// These two have no size field, so they cannot grow.
TEST(Abi, FixedStructs) {
  EXPECT_EQ(sizeof(ogive_view), 56);
  EXPECT_FIELD(ogive_view, data, 0, void*);
  EXPECT_FIELD(ogive_view, rows, 8, std::int64_t);
  EXPECT_FIELD(ogive_view, cols, 16, std::int64_t);
  EXPECT_FIELD(ogive_view, row_stride, 24, std::int64_t);
  EXPECT_FIELD(ogive_view, col_stride, 32, std::int64_t);
  EXPECT_FIELD(ogive_view, dtype, 40, Number);
  EXPECT_FIELD(ogive_view, zero_point, 44, std::int32_t);
  EXPECT_FIELD(ogive_view, scale, 48, float);

  EXPECT_EQ(sizeof(ogive_executor), 24);
  EXPECT_FIELD(ogive_executor, run, 0, void (*)(void*, std::int64_t, Task, void*));
  EXPECT_FIELD(ogive_executor, threads, 8, std::int32_t(*)(void*));
  EXPECT_FIELD(ogive_executor, context, 16, void*);
}

TEST(Abi, GrowingStructs) {
  EXPECT_FIELD(ogive_options, size, 0, std::size_t);
  EXPECT_FIELD(ogive_options, executor, 8, const ogive_executor*);
  EXPECT_FIELD(ogive_options, stream, 16, void*);
  EXPECT_FIELD(ogive_options, device, 24, Number);
  EXPECT_FIELD(ogive_options, fast, 28, std::int32_t);
  EXPECT_FIELD(ogive_options, order, 32, std::int32_t);
  EXPECT_FIELD(ogive_options, has_parameter, 36, std::int32_t);
  EXPECT_FIELD(ogive_options, parameter, 40, double);
  EXPECT_FIELD(ogive_options, bias, 48, View);
  EXPECT_FIELD(ogive_options, up_bias, 56, View);
  EXPECT_FIELD(ogive_options, slope, 64, View);
  EXPECT_FIELD(ogive_options, bias_grad, 72, View);
  EXPECT_FIELD(ogive_options, up_bias_grad, 80, View);
  EXPECT_FIELD(ogive_options, slope_grad, 88, View);
  EXPECT_FIELD(ogive_options, output, 96, View);
  EXPECT_FIELD(ogive_options, limit, 104, double);
  EXPECT_FIELD(ogive_options, up_offset, 112, double);
  EXPECT_FIELD(ogive_options, dropout, 120, double);
  EXPECT_FIELD(ogive_options, seed, 128, std::uint64_t);
  EXPECT_FIELD(ogive_options, offset, 136, std::uint64_t);
  EXPECT_FIELD(ogive_options, stochastic, 144, std::int32_t);
  EXPECT_FIELD(ogive_options, scale_block, 148, std::int32_t);
  EXPECT_FIELD(ogive_options, scales, 152, View);
  EXPECT_FIELD(ogive_options, flush, 160, std::int64_t);
  EXPECT_FIELD(ogive_options, precise, 168, std::int32_t);
  EXPECT_FIELD(ogive_options, flush_tail, 172, std::int32_t);
  EXPECT_FIELD(ogive_options, mask, 176, const std::uint8_t*);

  EXPECT_FIELD(ogive_ffn_weights, size, 0, std::size_t);
  EXPECT_FIELD(ogive_ffn_weights, gate, 8, View);
  EXPECT_FIELD(ogive_ffn_weights, up, 16, View);
  EXPECT_FIELD(ogive_ffn_weights, down, 24, View);
  EXPECT_FIELD(ogive_ffn_weights, gate_bias, 32, View);
  EXPECT_FIELD(ogive_ffn_weights, up_bias, 40, View);
  EXPECT_FIELD(ogive_ffn_weights, down_bias, 48, View);
  EXPECT_FIELD(ogive_ffn_weights, quantized_gate, 56, const ogive_quantized*);
  EXPECT_FIELD(ogive_ffn_weights, quantized_up, 64, const ogive_quantized*);
  EXPECT_FIELD(ogive_ffn_weights, quantized_down, 72, const ogive_quantized*);

  EXPECT_FIELD(ogive_linear_weights, size, 0, std::size_t);
  EXPECT_FIELD(ogive_linear_weights, weight, 8, View);
  EXPECT_FIELD(ogive_linear_weights, quantized, 16, const ogive_quantized*);
  EXPECT_FIELD(ogive_linear_weights, bias, 24, View);

  EXPECT_FIELD(ogive_linear_options, size, 0, std::size_t);
  EXPECT_FIELD(ogive_linear_options, executor, 8, const ogive_executor*);
  EXPECT_FIELD(ogive_linear_options, fast, 16, std::int32_t);
  EXPECT_FIELD(ogive_linear_options, has_parameter, 20, std::int32_t);
  EXPECT_FIELD(ogive_linear_options, parameter, 24, double);
  EXPECT_FIELD(ogive_linear_options, mask, 32, const std::uint8_t*);
}

}  // namespace
