// A feed-forward block with random parameters, and its float64 reference.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <random>
#include <vector>

#include "api/ffn.hpp"
#include "cpu/backend.hpp"
#include "ogive/ffn.hpp"
#include "sweep/oracle.hpp"

namespace ogive::test {

enum class Order { kRows, kColumns, kSpacedRows, kSpacedColumns, kReversed };

// A matrix that owns exactly the bytes it spans, at an odd address. Gaps hold NaN.
class Stored {
 public:
  Stored(std::int64_t rows, std::int64_t cols, ogive_dtype dtype, Order order, float deviation,
         std::mt19937& random)
      : view_(ogive_dense(nullptr, dtype, rows, cols)) {
    const std::int64_t gap = order == Order::kSpacedRows || order == Order::kSpacedColumns ? 2 : 1;
    if (order == Order::kColumns || order == Order::kSpacedColumns) {
      view_.row_stride = gap;
      view_.col_stride = gap * rows;
    } else {
      view_.row_stride = gap * cols;
      view_.col_stride = gap;
    }
    bytes_.assign(1 + rows * cols * gap * size_of(dtype), std::byte{0xFF});
    view_.data = bytes_.data() + 1;
    if (order == Order::kReversed && rows * cols != 0) {
      view_.data = at(rows - 1, cols - 1);
      view_.row_stride = -cols;
      view_.col_stride = -1;
    }
    std::uniform_real_distribution<float> draw(-1.75F * deviation, 1.75F * deviation);
    for (std::int64_t i = 0; i < rows * cols; ++i) set(i / cols, i % cols, draw(random));
  }
  Stored(const Stored&) = delete;
  Stored& operator=(const Stored&) = delete;

  [[nodiscard]] const ogive_view& view() const { return view_; }

  // A bfloat16 is the upper half of a float.
  void set(std::int64_t row, std::int64_t col, float value) {
    const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) >> shift();
    std::memcpy(at(row, col), &bits, 4 - shift() / 8);
  }

  // In row-major order.
  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all(view_.rows * view_.cols);
    for (std::int64_t i = 0; i < view_.rows * view_.cols; ++i) {
      std::uint32_t bits = 0;
      std::memcpy(&bits, at(i / view_.cols, i % view_.cols), 4 - shift() / 8);
      all[i] = std::bit_cast<float>(bits << shift());
    }
    return all;
  }

 private:
  [[nodiscard]] int shift() const { return view_.dtype == OGIVE_BFLOAT16 ? 16 : 0; }
  [[nodiscard]] std::byte* at(std::int64_t row, std::int64_t col) const {
    return static_cast<std::byte*>(view_.data) +
           (row * view_.row_stride + col * view_.col_stride) * size_of(view_.dtype);
  }

  ogive_view view_;
  std::vector<std::byte> bytes_;
};

struct Recipe {
  std::int64_t tokens = 3, in = 5, hidden = 7, out = 4;
  bool gated = false;
  bool biased = true;
  Order weight_order = Order::kColumns;
  Order token_order = Order::kRows;
  ogive_dtype weight_type = OGIVE_FLOAT32;
  ogive_dtype x_type = OGIVE_FLOAT32;
  ogive_dtype y_type = OGIVE_FLOAT32;
  ogive_activation activation = OGIVE_GELU;

  friend std::ostream& operator<<(std::ostream& to, const Recipe& r) {
    return to << r.tokens << " tokens, " << r.in << " -> " << r.hidden << " -> " << r.out
              << (r.gated ? ", gated" : "") << (r.biased ? ", biased" : "") << ", orders "
              << static_cast<int>(r.weight_order) << " and " << static_cast<int>(r.token_order)
              << ", " << name_of(r.weight_type) << " weights, " << name_of(r.x_type) << " to "
              << name_of(r.y_type) << ", " << ogive_activation_name(r.activation);
  }
};

// True values, and how far from each a correct float32 computation may be.
struct Estimate {
  std::vector<double> value, error;
};

inline constexpr double kFloatRounding = 0x1p-24;
inline constexpr double kBFloatRounding = 0x1p-8;

struct Block {
  explicit Block(const Recipe& r) : recipe(r) {
    weights.up = &up.view();
    weights.down = &down.view();
    if (r.gated) weights.gate = &gate.view();
    if (r.gated && r.biased) weights.gate_bias = &gate_bias.view();
    if (r.biased) weights.up_bias = &up_bias.view();
    if (r.biased) weights.down_bias = &down_bias.view();
  }

  // Runs in a workspace of exactly the size asked for, which starts as NaN at an odd address.
  std::vector<double> run(const cpu::Backend& backend, const ogive_options* sized_for = nullptr) {
    std::size_t bytes = 0;
    check(ogive_ffn_workspace(&weights, recipe.tokens, &bytes,
                              sized_for != nullptr ? sized_for : &options));
    std::vector workspace(bytes + 1, std::byte{0xFF});
    for (std::int64_t i = 0; i < recipe.tokens * recipe.out; ++i) {
      y.set(i / recipe.out, i % recipe.out, NAN);
    }
    check(run_ffn(recipe.activation, &x.view(), &weights, &y.view(),
                  std::span(workspace).subspan(1), &options, {&backend}));
    return y.values();
  }

  [[nodiscard]] Estimate reference() const {
    const Estimate input = {x.values(), std::vector<double>(recipe.tokens * recipe.in)};
    Estimate hidden = project(input, up, up_bias);
    const Estimate first = recipe.gated ? project(input, gate, gate_bias) : hidden;
    const double limit = options.limit != 0 ? options.limit : INFINITY;
    const double parameter =
        options.has_parameter != 0 ? options.parameter : parameter_of(recipe.activation).fallback;
    const bool narrow = recipe.weight_type == OGIVE_BFLOAT16 && recipe.x_type == OGIVE_BFLOAT16;
    for (std::size_t i = 0; i < hidden.value.size(); ++i) {
      const double z = std::min(first.value[i], limit);
      const auto [value, slope, bend] = oracle::truth<double>(recipe.activation, z, parameter);
      // Within its error of a kink, the slope may be that of the other side.
      double error = first.error[i] * (std::abs(z) < first.error[i] ? 2 : std::abs(slope));
      if (options.fast != 0) error += 2e-7 * std::max(1.0, std::abs(z));
      double factor = 1;
      if (recipe.gated) {
        factor = std::clamp(hidden.value[i], -limit, limit) + options.up_offset;
        error = error * std::abs(factor) + hidden.error[i] * std::abs(value);
      }
      hidden.value[i] = value * factor;
      hidden.error[i] =
          error + std::abs(value * factor) * (9 * kFloatRounding + (narrow ? kBFloatRounding : 0));
    }
    Estimate result = project(hidden, down, down_bias);
    for (std::size_t i = 0; recipe.y_type == OGIVE_BFLOAT16 && i < result.value.size(); ++i) {
      result.error[i] += (std::abs(result.value[i]) + result.error[i]) * kBFloatRounding;
    }
    return result;
  }

  Recipe recipe;
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): tests must repeat
  Stored x{recipe.tokens, recipe.in, recipe.x_type, recipe.token_order, 1.5, random};
  Stored y{recipe.tokens, recipe.out, recipe.y_type, recipe.token_order, 1, random};
  Stored gate = matrix(recipe.in, recipe.hidden);
  Stored up = matrix(recipe.in, recipe.hidden);
  Stored down = matrix(recipe.hidden, recipe.out);
  Stored gate_bias = matrix(1, recipe.hidden);
  Stored up_bias = matrix(1, recipe.hidden);
  Stored down_bias = matrix(1, recipe.out);
  ogive_ffn_weights weights = OGIVE_FFN_WEIGHTS_INIT;
  Options options;

 private:
  Stored matrix(std::int64_t rows, std::int64_t cols) {
    const float deviation = 1 / std::sqrt(static_cast<float>(rows + 1));
    return {rows, cols, recipe.weight_type, recipe.weight_order, deviation, random};
  }

  // The roundings of a sum of n terms add up like a random walk, to sqrt(n) of them.
  [[nodiscard]] Estimate project(const Estimate& input, const Stored& weight,
                                 const Stored& bias) const {
    const std::int64_t depth = weight.view().rows;
    const std::int64_t width = weight.view().cols;
    const std::vector<double> w = weight.values();
    const std::vector<double> b = recipe.biased ? bias.values() : std::vector<double>(width);
    const double rounding = (2 + std::sqrt(depth)) * kFloatRounding;
    Estimate sums = {std::vector<double>(recipe.tokens * width),
                     std::vector<double>(recipe.tokens * width)};
    for (std::int64_t t = 0; t < recipe.tokens; ++t) {
      double* const value = sums.value.data() + t * width;
      double* const error = sums.error.data() + t * width;
      for (std::int64_t n = 0; n < width; ++n) {
        value[n] = b[n];
        error[n] = std::abs(b[n]) * rounding;
      }
      for (std::int64_t k = 0; k < depth; ++k) {
        const double term = input.value[t * depth + k];
        const double doubt = input.error[t * depth + k] + std::abs(term) * rounding;
        for (std::int64_t n = 0; n < width; ++n) {
          value[n] += term * w[k * width + n];
          error[n] += doubt * std::abs(w[k * width + n]);
        }
      }
    }
    return sums;
  }
};

inline testing::AssertionResult agrees(const std::vector<double>& got, const Estimate& want) {
  for (std::size_t i = 0; i < want.value.size(); ++i) {
    if (std::abs(got.at(i) - want.value[i]) <= want.error[i]) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not "
                                       << want.value[i] << " within " << want.error[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace ogive::test
