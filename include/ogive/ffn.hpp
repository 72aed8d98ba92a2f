// The feed-forward block in C++20: ogive_ffn on spans and views, throwing ogive::Error.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "ogive/linear.hpp"

namespace ogive {

// A matrix has a row for each input and a column for each output: pass one that is stored
// [out, in] through ogive_transposed. Nothing is copied, so the elements must outlive the calls.
struct FfnWeights {
  std::optional<Input> gate = {};  // absent in a plain block
  Input up;
  Input down;
  std::optional<Input> gate_bias = {};
  std::optional<Input> up_bias = {};
  std::optional<Input> down_bias = {};
};

// The same with int8 matrices.
struct QuantizedFfnWeights {
  std::optional<QuantizedWeight> gate = {};
  QuantizedWeight up;
  QuantizedWeight down;
  std::optional<Input> gate_bias = {};
  std::optional<Input> up_bias = {};
  std::optional<Input> down_bias = {};
};

namespace detail {

template <class Weights>
ogive_ffn_weights c_biases(const Weights& w) {
  ogive_ffn_weights weights = OGIVE_FFN_WEIGHTS_INIT;
  weights.gate_bias = address(w.gate_bias);
  weights.up_bias = address(w.up_bias);
  weights.down_bias = address(w.down_bias);
  return weights;
}

inline ogive_ffn_weights c_weights(const FfnWeights& w) {
  ogive_ffn_weights weights = c_biases(w);
  weights.gate = address(w.gate);
  weights.up = &w.up;
  weights.down = &w.down;
  return weights;
}

inline ogive_ffn_weights c_weights(const QuantizedFfnWeights& w) {
  ogive_ffn_weights weights = c_biases(w);
  weights.quantized_gate = address(w.gate);
  weights.quantized_up = w.up.get();
  weights.quantized_down = w.down.get();
  return weights;
}

inline std::size_t ffn_workspace(const ogive_ffn_weights& weights, std::int64_t tokens,
                                 const Options& options) {
  std::size_t bytes = 0;
  check(ogive_ffn_workspace(&weights, tokens, &bytes, &options));
  return bytes;
}

inline void ffn(ogive_activation activation, Input x, const ogive_ffn_weights& weights, Output y,
                std::span<std::byte> workspace, const Options& options) {
  check(ogive_ffn(activation, &x, &weights, &y, workspace.data(), workspace.size(), &options));
}

}  // namespace detail

// The bytes of workspace for up to `tokens` tokens.
inline std::size_t ffn_workspace(const FfnWeights& weights, std::int64_t tokens,
                                 const Options& options = {}) {
  return detail::ffn_workspace(detail::c_weights(weights), tokens, options);
}

inline std::size_t ffn_workspace(const QuantizedFfnWeights& weights, std::int64_t tokens,
                                 const Options& options = {}) {
  return detail::ffn_workspace(detail::c_weights(weights), tokens, options);
}

// plain:  y = act(x @ up + up_bias) @ down + down_bias
// gated:  y = (act(x @ gate + gate_bias) * (x @ up + up_bias)) @ down + down_bias
inline void ffn(ogive_activation activation, Input x, const FfnWeights& weights, Output y,
                std::span<std::byte> workspace, const Options& options = {}) {
  detail::ffn(activation, x, detail::c_weights(weights), y, workspace, options);
}

inline void ffn(ogive_activation activation, Input x, const QuantizedFfnWeights& weights, Output y,
                std::span<std::byte> workspace, const Options& options = {}) {
  detail::ffn(activation, x, detail::c_weights(weights), y, workspace, options);
}

// The same, with a workspace allocated for this one call.
inline void ffn(ogive_activation activation, Input x, const FfnWeights& weights, Output y,
                const Options& options = {}) {
  std::vector<std::byte> workspace(ffn_workspace(weights, x.rows, options));
  ffn(activation, x, weights, y, workspace, options);
}

inline void ffn(ogive_activation activation, Input x, const QuantizedFfnWeights& weights, Output y,
                const Options& options = {}) {
  std::vector<std::byte> workspace(ffn_workspace(weights, x.rows, options));
  ffn(activation, x, weights, y, workspace, options);
}

}  // namespace ogive
