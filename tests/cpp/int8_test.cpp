// int8 weights with every kernel, against the scheme as docs/int8.md defines it.
#include <array>
#include <cfloat>

#include "api/ffn.hpp"
#include "api/quantized.hpp"
#include "linear_layer.hpp"
#include "ogive/ogive.hpp"
#include "support/random.hpp"

namespace ogive::test {
namespace {

constexpr int kRun = 64;
constexpr int kGroup = 192;

// Value i is values[first + i * stride], and the count is padded with zeros to whole runs.
template <class T>
std::vector<T> rotated(const std::vector<double>& values, std::int64_t first, std::int64_t stride,
                       std::int64_t count) {
  std::vector<T> all((count + kRun - 1) / kRun * kRun);
  for (std::int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<T>(values[first + i * stride]);
    const bool negated = std::popcount(static_cast<unsigned>(i % kRun / 8 & i % 8)) % 2 != 0;
    all[i] = std::abs(value) < 0x1p-90 ? 0 : (negated ? -value : value) / kRun;
  }
  for (std::size_t distance = 1; distance < kRun; distance *= 2) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      if ((i & distance) != 0) continue;
      const T other = all[i + distance];
      all[i + distance] = all[i] - other;
      all[i] += other;
    }
  }
  return all;
}

template <class T>
std::span<const T> group_of(const std::vector<T>& all, std::size_t group) {
  const std::span<const T> rest = std::span(all).subspan(group * kGroup);
  return rest.first(std::min<std::size_t>(kGroup, rest.size()));
}

template <class T>
T peak_of(std::span<const T> values) {
  T peak = 0;
  for (const T value : values) peak = std::max(peak, std::abs(value));
  return peak;
}

struct Codes {
  explicit Codes(std::span<const float> values) {
    const float peak = peak_of(values);
    scale = peak / 127;
    const double inverse = peak == 0 ? 0 : 127 / peak;
    for (std::size_t i = 0; i < values.size(); ++i) codes[i] = std::lrint(values[i] * inverse);
  }

  std::array<std::int32_t, kGroup> codes = {};
  float scale;
};

// Calls add(sum, token's group, weights' group) for each group in turn, starting from the bias.
template <class T, class Group, class Sum, class Add>
std::vector<Sum> over_groups(const Layer& layer, Add add) {
  const auto [tokens, in, out] = std::tuple(layer.recipe.tokens, layer.recipe.in, layer.recipe.out);
  const auto groups = [in = in](const std::vector<double>& values, std::int64_t first,
                                std::int64_t stride) {
    const std::vector<T> all = rotated<T>(values, first, stride, in);
    std::vector<Group> made;
    for (std::size_t g = 0; g * kGroup < all.size(); ++g) made.emplace_back(group_of(all, g));
    return made;
  };
  const std::vector<double> x = layer.x.values();
  const std::vector<double> w = layer.weight.values();
  const std::vector<double> bias = layer.bias.values();
  std::vector<std::vector<Group>> columns(out);
  for (std::int64_t n = 0; n < out; ++n) columns[n] = groups(w, n, out);
  std::vector<Sum> sums;
  for (std::int64_t t = 0; t < tokens; ++t) {
    const std::vector<Group> row = groups(x, t * in, 1);
    for (std::int64_t n = 0; n < out; ++n) {
      Sum& sum = sums.emplace_back(layer.recipe.biased ? bias[n] : 0);
      for (std::size_t g = 0; g < row.size(); ++g) add(sum, row[g], columns[n][g]);
    }
  }
  return sums;
}

// The one right result, before the activation.
std::vector<double> exact_result(const Layer& layer) {
  std::vector<double> sums =
      over_groups<float, Codes, double>(layer, [](double& sum, const Codes& x, const Codes& w) {
        std::int32_t dot = 0;
        for (int i = 0; i < kGroup; ++i) dot += x.codes[i] * w.codes[i];
        sum =
            std::fma(static_cast<float>(dot), x.scale * (w.scale * kRun), static_cast<float>(sum));
      });
  const testing::Format format = {layer.recipe.y_type};
  for (double& sum : sums) {
    if (format.dtype != OGIVE_FLOAT32)
      sum = static_cast<double>(decode(format, encode(format, sum)));
  }
  return sums;
}

void expect_exact(Layer& layer) {
  const std::vector<double> want = exact_result(layer);
  for (const Target& target : layer.targets()) {
    EXPECT_EQ(layer.run(target), want) << target.name << ": " << layer.recipe;
  }
}

void expect_exact(LayerRecipe recipe) {
  recipe.quantized = true;
  Layer layer(recipe);
  expect_exact(layer);
}

TEST(Int8, IsExactAtEveryTokenCountAndEdge) {
  for (std::int64_t tokens = 0; tokens <= 14; ++tokens) expect_exact({tokens, 200, 83});
  for (const std::int64_t tokens : {1, 7}) {
    for (const std::int64_t size : {0, 1, 15, 16, 17, 63, 64, 65, 128, 191, 192, 193, 384, 449}) {
      expect_exact({.tokens = tokens, .in = size, .out = 17, .biased = size % 2 == 0});
      expect_exact({.tokens = tokens, .in = 5, .out = size});
    }
  }
  expect_exact({.tokens = 390, .in = 3, .out = 20});
}

TEST(Int8, IsExactInAnyLayoutAndType) {
  for (const Order order : kOrders) {
    for (int types = 0; types < 9; ++types) {
      expect_exact({5, 70, 19, true, true, order, order, kTypes[(types + types / 3) % 3],
                    kTypes[types % 3], kTypes[types / 3]});
    }
  }
}

// One value in each run of 64 makes every code 127 or -127, in each combination of signs.
TEST(Int8, NeverSaturates) {
  Layer layer({.tokens = 6, .in = 384, .out = 70, .quantized = true, .biased = false});
  const auto spike = [](std::int64_t feature, std::int64_t which) {
    return feature % kRun != which / 2 % 3 ? 0.0F : which % 2 == 0 ? 127.0F : -127.0F;
  };
  layer.x.fill([&](std::int64_t t, std::int64_t k) { return spike(k, t); });
  layer.weight.fill([&](std::int64_t k, std::int64_t n) { return spike(k, n); });
  layer.weights_changed();
  expect_exact(layer);
  EXPECT_EQ(layer.run(), layer.reference().value);
}

// A rounded value is within half a step of the true one, so the error of a product x * w is at most
// |x| step(w) / 2 + |w| step(x) / 2 + step(x) step(w) / 4. The rotation's six roundings to float32
// move a value by at most 6 * 64 * 2^-24 of the peak, or 0.003 steps, and the later ones by less.
TEST(Int8, IsWithinTheDerivedBoundOfFloat64) {
  struct Group {
    explicit Group(std::span<const double> values)
        : count(static_cast<double>(values.size())), half_step(0.505 * peak_of(values) / 127) {
      for (const double value : values) total += std::abs(value);
    }
    double count, half_step, total = 0;
  };
  Layer layer({.tokens = 9, .in = 700, .out = 40, .quantized = true, .biased = false});
  layer.x.set(3, 100, 5000);
  Estimate want = layer.reference();
  want.error =
      over_groups<double, Group, double>(layer, [](double& sum, const Group& x, const Group& w) {
        sum += kRun * (x.total * w.half_step + w.total * x.half_step +
                       x.count * x.half_step * w.half_step);
      });
  for (const Target& target : layer.targets()) {
    EXPECT_TRUE(agrees(layer.run(target), want)) << target.name;
  }
}

TEST(Int8, TakesZerosAndValuesAtTheEndsOfTheRange) {
  Layer layer({.tokens = 5, .in = 200, .out = 20, .quantized = true});
  layer.x.fill([](std::int64_t t, std::int64_t k) {
    return std::array{0.0F, FLT_TRUE_MIN, 0x1p-90F, FLT_MAX, k % 2 == 0 ? FLT_MAX : -FLT_MAX}[t];
  });
  layer.weight.fill([](std::int64_t k, std::int64_t n) { return n == 0 ? 0 : 0x1p-20F * (k % 7); });
  layer.weights_changed();
  expect_exact(layer);
  const std::vector<double> y = layer.run();
  EXPECT_EQ(std::vector(y.begin(), y.begin() + 20), layer.bias.values());
  EXPECT_TRUE(std::all_of(y.begin(), y.end(), [](double value) { return std::isfinite(value); }));
}

TEST(Int8, KeepsANonFiniteTokenFromTheOthers) {
  const LayerRecipe recipe = {.tokens = 9, .in = 200, .out = 20, .quantized = true};
  const std::vector<double> clean = Layer(recipe).run();
  Layer layer(recipe);
  layer.x.set(0, 199, NAN);
  layer.x.set(1, 0, INFINITY);
  layer.x.set(2, 70, -INFINITY);
  for (const Target& target : layer.targets()) {
    const std::vector<double> got = layer.run(target);
    for (int i = 0; i < 60; ++i) EXPECT_TRUE(std::isnan(got[i])) << target.name;
    EXPECT_TRUE(std::equal(got.begin() + 60, got.end(), clean.begin() + 60)) << target.name;
  }
}

// Floats that are the same with every compiler, and a block that is made of them.
struct QuantizedBlock {
  QuantizedBlock(std::int64_t tokens, std::int64_t in, std::int64_t hidden, std::int64_t out)
      : x(draw(tokens * in, 4)),
        up_bias(draw(hidden, 1)),
        gate(quantize_weight(view(draw(in * hidden, 1), in, hidden))),
        up(quantize_weight(view(draw(in * hidden, 0.25), in, hidden))),
        down(quantize_weight(view(draw(hidden * out, 0.25), hidden, out))),
        tokens_(view(x, tokens, in)) {}

  std::vector<float> draw(std::int64_t count, double reach) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(random.signed_unit() * reach);
    return values;
  }

  [[nodiscard]] std::vector<Target> targets() const { return targets_for(tokens_, {}, true); }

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

TEST(Int8, ABlockHasTheBitsOfItsLayersWithEveryActivation) {
  QuantizedBlock block(5, 70, 200, 19);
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

TEST(Int8, ABlockHasTheSameBitsInChunksAndOnAnyNumberOfThreads) {
  for (const auto& [tokens, in, hidden] :
       {std::tuple{1, 260, 600}, {9, 200, 450}, {190, 3, 1700}, {2, 5, 0}, {2, 0, 5}}) {
    QuantizedBlock block(tokens, in, hidden, tokens < 100 ? 150 : 17);
    const std::vector<float> want = block.by_layers(OGIVE_RELU, true);
    for (const std::int32_t threads : {1, 3, 64}) {
      Backwards backwards = {threads};
      Options options;
      options.executor = &backwards.executor;
      EXPECT_EQ(block.run(OGIVE_RELU, true, {}, options), want) << tokens << ", " << threads;
    }
  }
}

// FNV-1a
std::uint64_t hash_of(std::span<const std::byte> bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const std::byte byte : bytes) hash = (hash ^ std::to_integer<int>(byte)) * 0x100000001B3;
  return hash;
}

// ReLU is exact, so these two do not change when an activation's formula does.
constexpr std::uint64_t kWeightsHash = 0xDB3F93E7F5922A54;
constexpr std::uint64_t kResultsHash = 0x6F2B76BFA71DBA5D;

TEST(Int8, EveryTargetGivesTheCommittedHashes) {
  QuantizedBlock block(13, 300, 450, 70);
  const std::vector<float> weight = block.draw(300 * 450, 1);
  const std::int64_t shape[] = {300, 450};
  const std::int64_t strides[] = {450, 1};
  const Array array = {"weight", view(weight).data, 2, shape, strides, 4, OGIVE_FLOAT32};
  for (const Target& target : block.targets()) {
    std::vector stored(block.up.size(), std::byte{0xFF});
    Backwards backwards = {3};
    check(run_quantize(&array, false, stored.data(), stored.size(), &backwards.executor,
                       target.processor.backend));
    EXPECT_EQ(hash_of(stored), kWeightsHash) << target.name;
    const std::vector<float> y = block.run(OGIVE_RELU, true, target);
    EXPECT_EQ(hash_of(std::as_bytes(std::span(y))), kResultsHash) << target.name;
  }
}

TEST(Int8, RefusesTheOneCodeThatCouldSaturate) {
  std::vector<std::byte> stored = quantize_weight(view(std::vector<float>(64), 64, 1));
  const std::int32_t sum = -128;
  std::memcpy(&stored[64 + 64], &sum, sizeof sum);
  stored[64 + 128] = std::byte{0x80};
  EXPECT_THROW(QuantizedWeight{stored}, Error);
  EXPECT_STREQ(ogive_last_error(), "the quantised weight is damaged at output 0");
}

TEST(Int8, QuantizingRefusesBadArgumentsAndWritesNothing) {
  std::vector<float> values(6);
  const ogive_view weight = view(values, 2, 3);
  const std::vector untouched(quantize_weight(weight).size(), std::byte{7});
  std::vector<std::byte> stored = untouched;
  const auto expect_refused = [&](std::size_t bytes, const char* message) {
    EXPECT_EQ(ogive_quantize_weight(&weight, stored.data(), bytes, nullptr),
              OGIVE_INVALID_ARGUMENT);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, message, ogive_last_error());
    EXPECT_EQ(stored, untouched);
  };
  expect_refused(stored.size() - 1, "but 2 inputs by 3 outputs take 1216");
  values[5] = INFINITY;
  expect_refused(stored.size(), "weight[1, 2] is not finite");
  std::size_t bytes = 0;
  EXPECT_EQ(ogive_quantized_size(-1, 3, &bytes), OGIVE_INVALID_ARGUMENT);
  EXPECT_EQ(ogive_quantized_size(3, INT64_MAX, &bytes), OGIVE_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace ogive::test
