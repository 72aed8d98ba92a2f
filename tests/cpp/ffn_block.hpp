// A feed-forward block with random parameters, and its float64 reference.
#pragma once

#include "api/ffn.hpp"
#include "matrices.hpp"
#include "ogive/ffn.hpp"
#include "sweep/oracle.hpp"

namespace ogive::test {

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

struct Block {
  explicit Block(const Recipe& r) : recipe(r) {
    weights.up = &up.view();
    weights.down = &down.view();
    if (r.gated) weights.gate = &gate.view();
    if (r.gated && r.biased) weights.gate_bias = &gate_bias.view();
    if (r.biased) weights.up_bias = &up_bias.view();
    if (r.biased) weights.down_bias = &down_bias.view();
  }

  [[nodiscard]] std::vector<Target> targets() const {
    return targets_for(x.view(), up.view(), kFloatWeights);
  }

  // Runs in a workspace of exactly the size asked for, which starts as NaN at an odd address.
  std::vector<double> run(const Target& target = {}, const ogive_options* sized_for = nullptr) {
    std::size_t bytes = 0;
    check(ogive_ffn_workspace(&weights, recipe.tokens, &bytes,
                              sized_for != nullptr ? sized_for : &options));
    std::vector workspace(bytes + 1, std::byte{0xFF});
    y.fill([](std::int64_t /*row*/, std::int64_t /*col*/) { return NAN; });
    check(run_ffn(recipe.activation, &x.view(), &weights, &y.view(),
                  std::span(workspace).subspan(1), &options, target.processor));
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
    return rounded(project(hidden, down, down_bias), recipe.y_type);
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

  [[nodiscard]] Estimate project(const Estimate& input, const Stored& weight,
                                 const Stored& bias) const {
    return test::project(input, recipe.tokens, weight, recipe.biased ? &bias : nullptr);
  }
};

}  // namespace ogive::test
