// Times every matrix kernel that the processor can run, on one thread. Names are
// linear/target/kernel/type/layout/tokens. The weights stay in the last cache if they fit.
#include "api/linear.hpp"

#include <benchmark/benchmark.h>

#include <random>
#include <string>
#include <vector>

#include "ogive/ogive.hpp"

namespace {

using ogive::cpu::linear::ListedKernel;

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

void time_kernel(benchmark::State& state, const ListedKernel& row, ogive_dtype dtype, bool out_in,
                 std::int64_t tokens) {
  const bool quantized = dtype == OGIVE_INT8;
  const ogive_dtype floats = quantized ? OGIVE_FLOAT32 : dtype;
  const Matrix x(floats, tokens, kInputs);
  const Matrix y(floats, tokens, kOutputs);
  const Matrix matrix(floats, out_in ? kOutputs : kInputs, out_in ? kInputs : kOutputs);
  const ogive_view weight = out_in ? ogive_transposed(matrix.view) : matrix.view;
  std::size_t bytes = 0;
  ogive::check(ogive_quantized_size(kInputs, kOutputs, &bytes));
  const Matrix stored(OGIVE_UINT8, 1, quantized ? static_cast<std::int64_t>(bytes) : 0);
  ogive_linear_weights weights = OGIVE_LINEAR_WEIGHTS_INIT;
  if (quantized) {
    ogive::check(ogive_quantize_weight(&weight, stored.view.data, bytes, nullptr));
    ogive::check(ogive_quantized_open(stored.view.data, bytes, &weights.quantized));
  } else {
    weights.weight = &weight;
  }
  ogive::check(ogive_linear_workspace(&weights, tokens, &bytes, nullptr));
  std::vector<std::byte> workspace(bytes);
  for ([[maybe_unused]] auto turn : state) {
    ogive::check(ogive::run_linear(OGIVE_IDENTITY, &x.view, &weights, &y.view, workspace, nullptr,
                                   {&ogive::cpu::available_backends()[row.target], row.kernel}));
  }
  state.counters["operations"] = {2.0 * static_cast<double>(tokens) * kInputs * kOutputs,
                                  benchmark::Counter::kIsIterationInvariantRate};
}

const bool kRegistered = [] {
  for (const ListedKernel& row : ogive::cpu::linear::listed_kernels()) {
    if (!is_available(row)) continue;
    for (const ogive_dtype dtype : {OGIVE_FLOAT32, OGIVE_BFLOAT16, OGIVE_FLOAT16, OGIVE_INT8}) {
      for (const bool out_in : {true, false}) {
        for (const std::int64_t tokens : {1, 16, 128}) {
          const bool quantized = dtype == OGIVE_INT8;
          if (quantized && !out_in) continue;
          if (!row.kernel->takes({tokens, quantized, dtype == OGIVE_BFLOAT16, out_in})) continue;
          const std::string name = std::string("linear/") + row.name + "/" + ogive::name_of(dtype) +
                                   (out_in ? "/out_in/" : "/in_out/") + std::to_string(tokens);
          benchmark::RegisterBenchmark(name.c_str(), time_kernel, row, dtype, out_in, tokens)
              ->Unit(benchmark::kMicrosecond);
        }
      }
    }
  }
  return true;
}();

}  // namespace
