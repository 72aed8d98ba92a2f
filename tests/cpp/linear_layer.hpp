// A linear layer with random parameters, in floats or quantised.
#pragma once

#include "api/linear.hpp"
#include "matrices.hpp"
#include "ogive/ogive.hpp"
#include "support/int8_reference.hpp"

namespace ogive::test {

// The stored form of a matrix, in any int8 format.
inline std::vector<std::byte> stored_as(const WeightFormat& format, const ogive_view& weight) {
  if (&format == &kNewestInt8) return quantize_weight(weight);
  std::vector<float> values(weight.rows * weight.cols);
  identity(weight, view(values, weight.rows, weight.cols));
  return testing::int8::version_1_of(weight.rows, weight.cols, [&](std::int64_t k, std::int64_t n) {
    return values[k * weight.cols + n];
  });
}

struct LayerRecipe {
  std::int64_t tokens = 3, in = 5, out = 4;
  const WeightFormat* format = &kFloatWeights;
  bool biased = true;
  Order weight_order = Order::kColumns;
  Order token_order = Order::kRows;
  ogive_dtype weight_type = OGIVE_FLOAT32;
  ogive_dtype x_type = OGIVE_FLOAT32;
  ogive_dtype y_type = OGIVE_FLOAT32;
  ogive_activation activation = OGIVE_IDENTITY;

  friend std::ostream& operator<<(std::ostream& to, const LayerRecipe& r) {
    return to << r.format->name << ", " << r.tokens << " tokens, " << r.in << " -> " << r.out
              << ", orders " << static_cast<int>(r.weight_order) << " and "
              << static_cast<int>(r.token_order) << ", " << name_of(r.weight_type) << " weights, "
              << name_of(r.x_type) << " to " << name_of(r.y_type) << ", "
              << ogive_activation_name(r.activation);
  }
};

struct Layer {
  explicit Layer(const LayerRecipe& r) : recipe(r) {
    if (r.biased) weights.bias = &bias.view();
    weights_changed();
  }

  void weights_changed() {
    if (!recipe.format->quantized) {
      weights.weight = &weight.view();
      return;
    }
    load(stored_as(*recipe.format, weight.view()));
  }

  void load(std::vector<std::byte> bytes) {
    stored = std::move(bytes);
    weights.quantized = QuantizedWeight(stored).get();
  }

  [[nodiscard]] std::vector<Target> targets() const {
    return targets_for(x.view(), weight.view(), *recipe.format);
  }

  // Runs in a workspace of exactly the size asked for, which starts as NaN at an odd address.
  std::vector<double> run(const Target& target = {}) {
    std::size_t bytes = 0;
    check(ogive_linear_workspace(&weights, recipe.tokens, &bytes, &options));
    std::vector workspace(bytes + 1, std::byte{0xFF});
    y.fill([](std::int64_t /*row*/, std::int64_t /*col*/) { return NAN; });
    check(run_linear(recipe.activation, &x.view(), &weights, &y.view(),
                     std::span(workspace).subspan(1), &options, target.processor));
    return y.values();
  }

  // Before the activation, with the error of a float kernel.
  [[nodiscard]] Estimate reference() const {
    const Estimate input = {x.values(), std::vector<double>(recipe.tokens * recipe.in)};
    return rounded(project(input, recipe.tokens, weight, recipe.biased ? &bias : nullptr),
                   recipe.y_type);
  }

  LayerRecipe recipe;
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): tests must repeat
  Stored x{recipe.tokens, recipe.in, recipe.x_type, recipe.token_order, 1.5, random};
  Stored y{recipe.tokens, recipe.out, recipe.y_type, recipe.token_order, 1, random};
  Stored weight{recipe.in, recipe.out, recipe.weight_type, recipe.weight_order, 0.1F, random};
  Stored bias{1, recipe.out, recipe.weight_type, recipe.weight_order, 1, random};
  std::vector<std::byte> stored;
  ogive_linear_weights weights = OGIVE_LINEAR_WEIGHTS_INIT;
  LinearOptions options;
};

}  // namespace ogive::test
