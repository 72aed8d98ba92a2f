// Times every matrix kernel that the processor can run, with every format that it takes, on one
// thread. The weights stay in the last cache if they fit. Names are
//
//   linear/target/kernel/format/type/layout/tokens    a layer of 768 inputs and 3072 outputs
//   block/target/kernel/format/tokens                 that layer, GELU and one back to 768, in int8
#include "api/linear.hpp"

#include <benchmark/benchmark.h>

#include <cstring>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "api/ffn.hpp"
#include "ogive/ogive.hpp"
#include "support/int8_reference.hpp"

namespace {

using ogive::cpu::linear::ListedKernel;
using ogive::cpu::linear::WeightFormat;

constexpr std::int64_t kInputs = 768;
constexpr std::int64_t kOutputs = 3072;

// Normal numbers, and a view of them that starts on a cache line.
struct Matrix {
  Matrix(ogive_dtype dtype, std::int64_t rows, std::int64_t cols)
      : lines(ogive::divide_up(rows * cols * ogive::size_of(dtype), sizeof(Line))),
        view(ogive_dense(lines.data(), dtype, rows, cols)) {
    static std::mt19937 generator(1);
    std::normal_distribution<float> normal;
    std::vector<float> values(rows * cols);
    for (float& value : values) value = normal(generator);
    if (!ogive::is_scaled(dtype)) ogive::identity(ogive::view(values, rows, cols), view);
  }

  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::vector<Line> lines;
  ogive_view view;
};

// Normal numbers in an int8 format.
struct Quantized {
  Quantized(const WeightFormat& format, std::int64_t inputs, std::int64_t outputs) {
    const Matrix floats(OGIVE_FLOAT32, inputs, outputs);
    const auto value = [&](std::int64_t k, std::int64_t n) {
      return static_cast<const float*>(floats.view.data)[k * outputs + n];
    };
    const std::vector<std::byte> stored =
        format.version == 1 ? ogive::testing::int8::version_1_of(inputs, outputs, value)
                            : ogive::quantize_weight(floats.view);
    lines.resize(stored.size() / sizeof(Matrix::Line));
    std::memcpy(lines.data(), stored.data(), stored.size());
    weight = ogive::QuantizedWeight(std::as_bytes(std::span(lines))).get();
  }

  std::vector<Matrix::Line> lines;
  const ogive_quantized* weight;
};

struct Case {
  const ListedKernel* row;
  const WeightFormat* format;
  ogive_dtype dtype;  // of the tokens, and of float weights
  bool out_in;
  std::int64_t tokens;

  [[nodiscard]] ogive::cpu::linear::Processor processor() const {
    return {&ogive::cpu::available_backends()[row->target], row->kernel};
  }

  void count_operations(benchmark::State& state, int layers) const {
    state.counters["operations"] = {2.0 * layers * static_cast<double>(tokens) * kInputs * kOutputs,
                                    benchmark::Counter::kIsIterationInvariantRate};
  }
};

void time_layer(benchmark::State& state, const Case& c) {
  const Matrix x(c.dtype, c.tokens, kInputs);
  const Matrix y(c.dtype, c.tokens, kOutputs);
  const Matrix matrix(c.dtype, c.out_in ? kOutputs : kInputs, c.out_in ? kInputs : kOutputs);
  const ogive_view weight = c.out_in ? ogive_transposed(matrix.view) : matrix.view;
  ogive_linear_weights weights = OGIVE_LINEAR_WEIGHTS_INIT;
  std::optional<Quantized> quantized;
  if (c.format->quantized) {
    weights.quantized = quantized.emplace(*c.format, kInputs, kOutputs).weight;
  } else {
    weights.weight = &weight;
  }
  std::size_t bytes = 0;
  ogive::check(ogive_linear_workspace(&weights, c.tokens, &bytes, nullptr));
  std::vector<std::byte> workspace(bytes);
  for ([[maybe_unused]] auto turn : state) {
    ogive::check(ogive::run_linear(OGIVE_IDENTITY, &x.view, &weights, &y.view, workspace, nullptr,
                                   c.processor()));
  }
  c.count_operations(state, 1);
}

void time_block(benchmark::State& state, const Case& c) {
  const Matrix x(c.dtype, c.tokens, kInputs);
  const Matrix y(c.dtype, c.tokens, kInputs);
  const Quantized up(*c.format, kInputs, kOutputs);
  const Quantized down(*c.format, kOutputs, kInputs);
  for (float& value : std::span(static_cast<float*>(x.view.data), c.tokens * kInputs)) {
    value /= 28;  // so that the pre-activations have a deviation of 1
  }
  ogive_ffn_weights weights = OGIVE_FFN_WEIGHTS_INIT;
  weights.quantized_up = up.weight;
  weights.quantized_down = down.weight;
  std::size_t bytes = 0;
  ogive::check(ogive_ffn_workspace(&weights, c.tokens, &bytes, nullptr));
  std::vector<std::byte> workspace(bytes);
  for ([[maybe_unused]] auto turn : state) {
    ogive::check(
        ogive::run_ffn(OGIVE_GELU, &x.view, &weights, &y.view, workspace, nullptr, c.processor()));
  }
  c.count_operations(state, 2);
}

void add(const Case& c) {
  const bool quantized = c.format->quantized;
  if (quantized && (c.dtype != OGIVE_FLOAT32 || !c.out_in)) return;
  if (!c.row->kernel->takes({c.tokens, c.format, c.dtype == OGIVE_BFLOAT16, c.out_in})) return;
  const std::string kernel = std::string(c.row->name) + "/" + c.format->name + "/";
  const std::string tokens = std::to_string(c.tokens);
  const std::string layer =
      "linear/" + kernel + ogive::name_of(c.dtype) + (c.out_in ? "/out_in/" : "/in_out/") + tokens;
  benchmark::RegisterBenchmark(layer.c_str(), time_layer, c)->Unit(benchmark::kMicrosecond);
  if (!quantized) return;
  benchmark::RegisterBenchmark(("block/" + kernel + tokens).c_str(), time_block, c)
      ->Unit(benchmark::kMicrosecond);
}

const bool kRegistered = [] {
  for (const ListedKernel& row : ogive::cpu::linear::listed_kernels()) {
    if (!is_available(row)) continue;
    for (const WeightFormat* format : ogive::cpu::linear::kWeightFormats) {
      for (const ogive_dtype dtype : {OGIVE_FLOAT32, OGIVE_BFLOAT16, OGIVE_FLOAT16}) {
        for (const bool out_in : {true, false}) {
          for (const std::int64_t tokens : {1, 16, 128}) add({&row, format, dtype, out_in, tokens});
        }
      }
    }
  }
  return true;
}();

}  // namespace
