// The linear layer and int8 weights in C++20: linear.h on spans and views, throwing ogive::Error.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "ogive/common.hpp"
#include "ogive/linear.h"

namespace ogive {

// int8 weights in bytes that must outlive this object.
class QuantizedWeight {
 public:
  // Reads all of the bytes, and throws if they are truncated, damaged or from a later release.
  explicit QuantizedWeight(std::span<const std::byte> stored) {
    check(ogive_quantized_open(stored.data(), stored.size(), &weight_));
    check(ogive_quantized_verify(weight_));
    check(ogive_quantized_shape(weight_, &inputs_, &outputs_));
  }
  explicit QuantizedWeight(std::vector<std::byte>&& temporary) = delete;

  [[nodiscard]] const ogive_quantized* get() const { return weight_; }
  [[nodiscard]] std::int64_t inputs() const { return inputs_; }
  [[nodiscard]] std::int64_t outputs() const { return outputs_; }
  void dequantize(Output matrix) const { check(ogive_dequantize_weight(weight_, &matrix)); }
  // An embedding look-up: the weights of those outputs, a row for each.
  void rows(std::span<const std::int64_t> indices, Output rows) const {
    if (std::ssize(indices) != rows.rows) {
      throw Error(OGIVE_INVALID_ARGUMENT, "rows needs a row for each index");
    }
    check(ogive_quantized_rows(weight_, indices.data(), &rows));
  }

 private:
  const ogive_quantized* weight_ = nullptr;
  std::int64_t inputs_ = 0, outputs_ = 0;
};

// The stored form of a matrix with a row for each input.
inline std::vector<std::byte> quantize_weight(Input weight,
                                              const ogive_executor* executor = nullptr) {
  std::size_t bytes = 0;
  check(ogive_quantized_size(weight.rows, weight.cols, &bytes));
  std::vector<std::byte> stored(bytes);
  check(ogive_quantize_weight(&weight, stored.data(), bytes, executor));
  return stored;
}

// Either `weight`, with a row for each input, or `quantized`. Nothing is copied.
struct LinearWeights {
  std::optional<Input> weight = {};
  std::optional<QuantizedWeight> quantized = {};
  std::optional<Input> bias = {};
};

// ogive_linear_options with its defaults.
struct LinearOptions : ogive_linear_options {
  LinearOptions() : ogive_linear_options(OGIVE_LINEAR_OPTIONS_INIT) {}
};

namespace detail {

inline const ogive_view* address(const std::optional<Input>& view) {
  return view ? &*view : nullptr;
}

inline const ogive_quantized* address(const std::optional<QuantizedWeight>& weight) {
  return weight ? weight->get() : nullptr;
}

inline ogive_linear_weights c_weights(const LinearWeights& w) {
  return {sizeof(ogive_linear_weights), address(w.weight), address(w.quantized), address(w.bias)};
}

}  // namespace detail

// The bytes of workspace for up to `tokens` tokens.
inline std::size_t linear_workspace(const LinearWeights& weights, std::int64_t tokens,
                                    const LinearOptions& options = {}) {
  const ogive_linear_weights c = detail::c_weights(weights);
  std::size_t bytes = 0;
  check(ogive_linear_workspace(&c, tokens, &bytes, &options));
  return bytes;
}

// y = act(x @ weight + bias)
inline void linear(ogive_activation activation, Input x, const LinearWeights& weights, Output y,
                   std::span<std::byte> workspace, const LinearOptions& options = {}) {
  const ogive_linear_weights c = detail::c_weights(weights);
  check(ogive_linear(activation, &x, &c, &y, workspace.data(), workspace.size(), &options));
}

// The same, with a workspace allocated for this one call.
inline void linear(ogive_activation activation, Input x, const LinearWeights& weights, Output y,
                   const LinearOptions& options = {}) {
  std::vector<std::byte> workspace(linear_workspace(weights, x.rows, options));
  linear(activation, x, weights, y, workspace, options);
}

}  // namespace ogive
