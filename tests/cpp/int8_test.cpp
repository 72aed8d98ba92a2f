// int8 products in every format with every kernel, against the method as docs/int8.md defines it.
#include <array>
#include <cfloat>
#include <set>

#include "api/ffn.hpp"
#include "linear/quantized.hpp"
#include "linear_layer.hpp"
#include "ogive/ogive.hpp"
#include "support/random.hpp"

namespace ogive::test {
namespace {

using testing::int8::kGroup;
using testing::int8::kRun;
using testing::int8::Weights;

// The one right result, before the activation.
std::vector<double> exact_result(const Layer& layer) {
  const Weights weights(layer.stored);
  const std::vector<double> x = layer.x.values();
  const std::vector<double> biases = layer.bias.values();
  std::vector<float> bias(biases.size());
  if (layer.recipe.biased) std::ranges::copy(biases, bias.begin());
  const testing::Format format = {layer.recipe.y_type};
  std::vector<double> sums;
  for (std::int64_t t = 0; t < layer.recipe.tokens; ++t) {
    const auto value = [&](std::int64_t k) { return x[t * layer.recipe.in + k]; };
    for (const float sum : weights.multiply(value, bias)) {
      sums.push_back(format.dtype == OGIVE_FLOAT32
                         ? sum
                         : static_cast<double>(decode(format, encode(format, sum))));
    }
  }
  return sums;
}

void expect_exact(Layer& layer) {
  const std::vector<double> want = exact_result(layer);
  for (const Target& target : layer.targets()) {
    EXPECT_EQ(layer.run(target), want) << target.name << ": " << layer.recipe;
  }
}

class Int8Format : public ::testing::TestWithParam<const WeightFormat*> {
 protected:
  static LayerRecipe in_format(LayerRecipe recipe) {
    recipe.format = GetParam();
    return recipe;
  }

  static void expect_exact_on(const LayerRecipe& recipe) {
    Layer layer(in_format(recipe));
    expect_exact(layer);
  }
};

INSTANTIATE_TEST_SUITE_P(Every, Int8Format,
                         ::testing::ValuesIn(kInt8Formats.begin(), kInt8Formats.end()),
                         [](const auto& test) { return test.param->name; });

TEST_P(Int8Format, IsExactAtEveryTokenCountAndEdge) {
  for (std::int64_t tokens = 0; tokens <= 14; ++tokens) expect_exact_on({tokens, 200, 83});
  for (const std::int64_t tokens : {1, 7, 20}) {
    for (const std::int64_t size : {0, 1, 15, 16, 17, 63, 64, 65, 128, 191, 192, 193, 384, 449}) {
      expect_exact_on({.tokens = tokens, .in = size, .out = 17, .biased = size % 2 == 0});
      expect_exact_on({.tokens = tokens, .in = 5, .out = size});
    }
  }
  for (const std::int64_t tokens : {32, 33, 48, 49, 64, 65, 97, 192, 390})
    expect_exact_on({tokens, 3, 40});
}

TEST_P(Int8Format, IsExactInAnyLayoutAndType) {
  for (const Order order : kOrders) {
    for (int types = 0; types < 9; ++types) {
      expect_exact_on({20, 70, 19, GetParam(), true, order, order, kTypes[(types + types / 3) % 3],
                       kTypes[types % 3], kTypes[types / 3]});
    }
  }
}

TEST_P(Int8Format, TakesZerosAndValuesAtTheEndsOfTheRange) {
  Layer layer(in_format({.tokens = 8, .in = 200, .out = 20}));
  layer.x.fill([](std::int64_t t, std::int64_t k) {
    const float sign = k % 2 == 0 ? 1 : -1;
    return std::array{0.0F,    FLT_TRUE_MIN, 0x1p-90F,       0x1p-40F,
                      0x1p66F, FLT_MAX,      sign * FLT_MAX, k == 9 ? FLT_MAX : 0x1p-89F}[t];
  });
  layer.weight.fill([](std::int64_t k, std::int64_t n) { return 0x1p-20F * (k * n % 7); });
  layer.weights_changed();
  expect_exact(layer);
  const std::vector<double> y = layer.run();
  EXPECT_EQ(std::vector(y.begin(), y.begin() + 20), layer.bias.values());
  EXPECT_TRUE(std::all_of(y.begin(), y.end(), [](double value) { return std::isfinite(value); }));
}

TEST_P(Int8Format, KeepsANonFiniteTokenFromTheOthers) {
  const LayerRecipe recipe = in_format({.tokens = 21, .in = 200, .out = 20});
  Layer layer(recipe);
  for (int n = 0; n < 20; ++n) layer.weight.set(70, n, 0);  // even where no weight meets it
  layer.weights_changed();
  const std::vector<double> clean = layer.run();
  layer.x.set(0, 199, NAN);
  layer.x.set(1, 0, INFINITY);
  layer.x.set(2, 70, -INFINITY);
  for (const Target& target : layer.targets()) {
    const std::vector<double> got = layer.run(target);
    for (int i = 0; i < 60; ++i) EXPECT_TRUE(std::isnan(got[i])) << target.name;
    EXPECT_TRUE(std::equal(got.begin() + 60, got.end(), clean.begin() + 60)) << target.name;
  }
}

// One value in each run of 64 makes every code 127 or -127, in each combination of signs.
TEST(Int8, Version1NeverSaturates) {
  Layer layer({6, 384, 70, &cpu::linear::kInt8Version1, /*biased=*/false});
  const auto spike = [](std::int64_t feature, std::int64_t which) {
    return feature % kRun != which / 2 % 3 ? 0.0F : which % 2 == 0 ? 127.0F : -127.0F;
  };
  layer.x.fill([&](std::int64_t t, std::int64_t k) { return spike(k, t); });
  layer.weight.fill([&](std::int64_t k, std::int64_t n) { return spike(k, n); });
  layer.weights_changed();
  expect_exact(layer);
  EXPECT_EQ(layer.run(), layer.reference().value);
}

// Weights with these codes in every octet, and tokens that are parallel or opposite to them. The
// first octets have a norm of exactly 204. The last put a token's pairs around 128 and at its most.
TEST(Int8, Version2NeverSaturatesOrOverflows) {
  constexpr int kOctets[][8] = {{102, 102, 102, 102},
                                {102, -102, -102, 102},
                                {102, 0, 0, 102, 102, 0, 0, -102},
                                {127, 127, 96, 11, 4, 2, 1},
                                {-127, 1, 127, 2, 4, 96, 0, 11},
                                {72, 72, 72, 72, 72, 72, 72, 72},
                                {81, 81, 81, 82, 82, 82, 25},
                                {83, 83, -83, -83, 83, 83},
                                {127, 0, 127},
                                {127, 19, 127, 20},
                                {127, 127}};
  constexpr std::int64_t kCases = 2 * std::size(kOctets);
  Layer layer({kCases, kGroup + kRun, kCases, &cpu::linear::kInt8Version2, /*biased=*/false});
  Weights weights(2, layer.recipe.in, kCases);
  for (int k = 0; k < layer.recipe.in; ++k) weights.factors[k] = 1;
  for (int n = 0; n < kCases; ++n) {
    for (int group = 0; group < 2; ++group) {
      testing::int8::Codes& w = weights.at(n, group);
      w.scale = 1;
      std::vector<float> token(weights.depth(group));
      for (int i = 0; i < weights.depth(group); ++i) {
        w.codes[i] =
            kOctets[n / 2][i * 4 / weights.depth(group) * 2 + i % 2] * (n % 2 == 0 ? 1 : -1);
        token[i] = static_cast<float>(w.codes[i]);
      }
      testing::int8::reflect(token);
      testing::int8::hadamard(token);
      for (int i = 0; i < weights.depth(group); ++i) layer.x.set(n, group * kGroup + i, token[i]);
    }
  }
  layer.load(weights.stored());
  expect_exact(layer);

  const std::vector<double> x = layer.x.values();
  int largest_octet = 0;
  std::set<int> pairs;
  for (int n = 0; n < kCases; ++n) {
    const auto token = weights.token(0, [&](std::int64_t k) { return x[n * layer.recipe.in + k]; });
    const auto product = [&](int i) { return token.codes[i] * weights.at(n, 0).codes[i]; };
    largest_octet = std::max(largest_octet, testing::int8::octet_sum(0, kGroup, product));
    for (int i = 0; i < kGroup; i += kGroup / 4) pairs.insert(token.codes[i] + token.codes[i + 1]);
  }
  EXPECT_GT(largest_octet, 32300);
  for (const int pair : {128, -128, 129, -129, 224, -224})
    EXPECT_TRUE(pairs.contains(pair)) << pair;
}

// The norm of the error of each output over the tokens, relative to that of its true values.
double worst_output_error(Layer& layer) {
  const std::vector<double> got = layer.run();
  const std::vector<double> want = layer.reference().value;
  double worst = 0;
  for (std::int64_t n = 0; n < layer.recipe.out; ++n) {
    double error = 0;
    double size = 0;
    for (std::size_t i = n; i < want.size(); i += layer.recipe.out) {
      error = std::hypot(error, got[i] - want[i]);
      size = std::hypot(size, want[i]);
    }
    if (error != 0 && !(error / size <= worst)) worst = std::isnan(error) ? INFINITY : error / size;
  }
  return worst;
}

// Rounding to steps of a fortieth of the deviation leaves an error of 0.7 %, and a product has that
// from its weights and from its tokens. No output may have three times that 1 %.
TEST(Int8, EveryOutputIsAccurateOnAwkwardWeights) {
  using Size = float (*)(std::int64_t);
  constexpr Size kOne = [](std::int64_t) { return 1.0F; };
  constexpr Size kUnits = [](std::int64_t i) {
    return std::pow(10.0F, static_cast<float>(i * 37 % 61 - 30) / 10);
  };
  using Change = float (*)(float, std::int64_t, std::int64_t);
  struct Case {
    const char* name;
    Change weight;
    Size token;
  };
  const Case cases[] = {
      {"ordinary", [](float w, std::int64_t, std::int64_t) { return w; }, kOne},
      {"inputs in different units",
       [](float w, std::int64_t k, std::int64_t) { return w / kUnits(k); }, kUnits},
      {"outputs in different units",
       [](float w, std::int64_t, std::int64_t n) { return (w + 0.1F) * kUnits(n); }, kOne},
      {"one huge output",
       [](float w, std::int64_t, std::int64_t n) { return n == 0 ? w * 1e9F : w; }, kOne},
      {"outputs of zeros",
       [](float w, std::int64_t, std::int64_t n) { return n % 3 == 0 ? 0 : w + 1; }, kOne},
      {"unused inputs with huge values",
       [](float w, std::int64_t k, std::int64_t) { return k % 3 == 0 ? w : 0; },
       [](std::int64_t k) { return k % 3 == 0 ? 1 : 1e20F; }},
      {"constant inputs",
       [](float w, std::int64_t k, std::int64_t) { return k % 9 == 0 ? 0.5F : w; }, kOne},
      {"inputs that one output uses",
       [](float w, std::int64_t k, std::int64_t n) { return k % 2 == 0 || k % 64 == n ? w : 0; },
       kOne},
      {"a permutation", [](float, std::int64_t k, std::int64_t n) { return k == 3 * n ? 1.0F : 0; },
       kOne},
      {"huge weights", [](float w, std::int64_t, std::int64_t) { return w * 5 * FLT_MAX; },
       [](std::int64_t) { return 1e-20F; }},
      {"tiny weights", [](float w, std::int64_t, std::int64_t) { return w * 1e-22F; },
       [](std::int64_t) { return 1e37F; }},
  };
  for (const Case& c : cases) {
    for (const std::int64_t outputs : {1, 2, 70}) {
      Layer layer({40, 300, outputs, &kNewestInt8, /*biased=*/false});
      const std::vector<double> x = layer.x.values();
      const std::vector<double> w = layer.weight.values();
      layer.x.fill([&](std::int64_t t, std::int64_t k) { return x[t * 300 + k] * c.token(k); });
      layer.weight.fill(
          [&](std::int64_t k, std::int64_t n) { return c.weight(w[k * outputs + n], k, n); });
      layer.weights_changed();
      expect_exact(layer);
      // One output is its own mean, which is applied in float32.
      EXPECT_LE(worst_output_error(layer), outputs == 1 ? 1e-6 : 0.03) << c.name << ", " << outputs;
    }
  }
}

TEST(Int8, AMeanFarLargerThanTheRestCostsNoAccuracy) {
  Layer layer({.tokens = 8, .in = 200, .out = 40, .format = &kNewestInt8});
  const std::vector<double> w = layer.weight.values();
  const auto error = [&] {
    const std::vector<double> got = layer.run();
    const std::vector<double> want = layer.reference().value;
    double norm = 0;
    for (std::size_t i = 0; i < got.size(); ++i) norm = std::hypot(norm, got[i] - want[i]);
    return norm;
  };
  const double without = error();
  layer.weight.fill([&](std::int64_t k, std::int64_t n) { return w[k * 40 + n] + k % 5 - 2; });
  layer.weights_changed();
  EXPECT_LT(error(), 1.25 * without);
}

// Floats that are the same with every compiler, and a block that is made of them.
struct QuantizedBlock {
  QuantizedBlock(std::int64_t tokens, std::int64_t in, std::int64_t hidden, std::int64_t out,
                 std::array<const WeightFormat*, 3> formats)
      : x(draw(tokens * in, 4)),
        up_bias(draw(hidden, 1)),
        gate(stored_as(*formats[0], view(draw(in * hidden, 1), in, hidden))),
        up(stored_as(*formats[1], view(draw(in * hidden, 0.25), in, hidden))),
        down(stored_as(*formats[2], view(draw(hidden * out, 0.25), hidden, out))),
        tokens_(view(x, tokens, in)) {}

  std::vector<float> draw(std::int64_t count, double reach) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(random.signed_unit() * reach);
    return values;
  }

  [[nodiscard]] std::vector<Target> targets() const {
    return targets_for(tokens_, {}, kNewestInt8);
  }

  std::vector<float> run(ogive_activation activation, bool gated, const Target& target = {},
                         const Options& options = {}) {
    QuantizedFfnWeights weights = {
        .up = QuantizedWeight(up), .down = QuantizedWeight(down), .up_bias = up_bias};
    if (gated) weights.gate = QuantizedWeight(gate);
    std::vector<float> y(tokens_.rows * weights.down.outputs());
    const ogive_view result = view(y, tokens_.rows, weights.down.outputs());
    std::vector workspace(ffn_workspace(weights, tokens_.rows, options), std::byte{0xFF});
    const ogive_ffn_weights c = detail::c_weights(weights);
    check(run_ffn(activation, &tokens_, &c, &result, workspace, &options, target.processor));
    return y;
  }

  // The same, as separate calls.
  std::vector<float> by_layers(ogive_activation activation, bool is_gated) {
    const auto apply = [&](std::vector<float>& input, LinearWeights weights) {
      const QuantizedWeight& w = *weights.quantized;
      std::vector<float> sums(tokens_.rows * w.outputs());
      linear(OGIVE_IDENTITY, view(input, tokens_.rows, w.inputs()), weights,
             view(sums, tokens_.rows, w.outputs()));
      return sums;
    };
    std::vector<float> hidden = apply(x, {.quantized = QuantizedWeight(up), .bias = up_bias});
    if (is_gated) {
      gated(activation, apply(x, {.quantized = QuantizedWeight(gate)}), hidden, hidden);
    } else {
      forward(activation, hidden, hidden);
    }
    return apply(hidden, {.quantized = QuantizedWeight(down)});
  }

  testing::Random random{1};
  std::vector<float> x, up_bias;
  std::vector<std::byte> gate, up, down;

 private:
  ogive_view tokens_;
};

TEST(Int8, ABlockTakesAnyMixOfFormats) {
  for (const WeightFormat* gate : kInt8Formats) {
    for (const WeightFormat* up : kInt8Formats) {
      for (const WeightFormat* down : kInt8Formats) {
        QuantizedBlock block(21, 200, 400, 19, {gate, up, down});
        const std::vector<float> want = block.by_layers(OGIVE_RELU, true);
        for (const Target& target : block.targets()) {
          EXPECT_EQ(block.run(OGIVE_RELU, true, target), want)
              << target.name << ": " << gate->name << ", " << up->name << ", " << down->name;
        }
      }
    }
  }
}

TEST(Int8, ABlockHasTheBitsOfItsLayersWithEveryActivation) {
  QuantizedBlock block(6, 70, 200, 19, {&kNewestInt8, &kNewestInt8, &kNewestInt8});
  for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
    for (const bool gated : {false, true}) {
      const std::vector<float> want = block.by_layers(activation, gated);
      for (const Target& target : block.targets()) {
        EXPECT_EQ(block.run(activation, gated, target), want)
            << target.name << ": " << ogive_activation_name(activation);
      }
    }
  }
}

TEST_P(Int8Format, ABlockHasTheSameBitsInChunksAndOnAnyNumberOfThreads) {
  for (const auto& [tokens, in, hidden] : {std::tuple{1, 260, 600},
                                           {9, 200, 450},
                                           {35, 200, 450},
                                           {190, 3, 1700},
                                           {2, 5, 0},
                                           {2, 0, 5}}) {
    QuantizedBlock block(tokens, in, hidden, tokens < 100 ? 150 : 17,
                         {GetParam(), GetParam(), GetParam()});
    const std::vector<float> want = block.by_layers(OGIVE_RELU, true);
    for (const std::int32_t threads : {1, 3, 64}) {
      Backwards backwards = {threads};
      Options options;
      options.executor = &backwards.executor;
      for (const Target& target : block.targets()) {
        EXPECT_EQ(block.run(OGIVE_RELU, true, target, options), want)
            << target.name << ": " << tokens << ", " << threads;
      }
    }
  }
}

// FNV-1a
std::uint64_t hash_of(std::span<const std::byte> bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const std::byte byte : bytes) hash = (hash ^ std::to_integer<int>(byte)) * 0x100000001B3;
  return hash;
}

// By version. ReLU is exact, so these do not change when an activation's formula does. Those of
// version 1 are release 0.2's, and no result's hash may change while its weights' does not.
constexpr std::uint64_t kWeightsHashes[] = {0, 0xDB3F93E7F5922A54, 0x8D297B25CE019F73};
constexpr std::uint64_t kResultsHashes[] = {0, 0x6F2B76BFA71DBA5D, 0x0F728781F506347D};

TEST_P(Int8Format, EveryKernelGivesTheCommittedHashes) {
  const WeightFormat& format = *GetParam();
  QuantizedBlock block(13, 300, 450, 70, {&format, &format, &format});
  const std::vector<float> weight = block.draw(300 * 450, 1);
  EXPECT_EQ(hash_of(stored_as(format, view(weight, 300, 450))), kWeightsHashes[format.version]);
  for (const Target& target : block.targets()) {
    const std::vector<float> y = block.run(OGIVE_RELU, true, target);
    EXPECT_EQ(hash_of(std::as_bytes(std::span(y))), kResultsHashes[format.version]) << target.name;
  }
}

}  // namespace
}  // namespace ogive::test
