// The linear operator with every float kernel, and what its C interface refuses. ffn_test.cpp walks
// the edges of the kernels' tiles.
#include <set>

#include "linear_layer.hpp"

namespace ogive::test {
namespace {

void expect_right(const LayerRecipe& recipe) {
  Layer layer(recipe);
  const Estimate want = layer.reference();
  for (const Target& target : layer.targets()) {
    EXPECT_TRUE(agrees(layer.run(target), want)) << target.name << ": " << recipe;
  }
}

TEST(Linear, TheTestsReachEveryKernel) {
  std::set<std::string> reached;
  for (const std::int64_t tokens : {1, 20}) {
    for (const Order order : kDenseOrders) {
      for (const WeightFormat* format : cpu::linear::kWeightFormats) {
        const Layer layer(
            {tokens, 5, 4, format, true, order, Order::kRows, OGIVE_BFLOAT16, OGIVE_BFLOAT16});
        for (const Target& target : layer.targets()) reached.insert(target.name);
      }
    }
  }
  EXPECT_EQ(std::ssize(reached),
            std::ranges::count_if(cpu::linear::listed_kernels(), cpu::linear::is_available));
  for (const std::string& name : reached) std::cout << name << '\n';
}

#ifdef __x86_64__
TEST(Linear, LeavesTheCallersAmxTilesConfigured) {
  Layer layer({64, 192, 32, &kNewestInt8});
  const std::vector<Target> targets = layer.targets();
  const auto amx = std::ranges::find_if(targets, [](const Target& target) {
    return std::string_view(target.name).ends_with("int8_amx");
  });
  if (amx == targets.end()) GTEST_SKIP() << "this processor has no AMX";
  std::array<std::uint8_t, 64> one_tile = {1};
  one_tile[16] = 32;  // bytes in a row
  one_tile[48] = 2;   // rows
  for (const std::array<std::uint8_t, 64>& before : {one_tile, std::array<std::uint8_t, 64>{}}) {
    asm volatile("ldtilecfg %0" : : "m"(before));
    layer.run(*amx);
    std::array<std::uint8_t, 64> after = {};
    asm volatile("sttilecfg %0" : "=m"(after));
    EXPECT_EQ(after, before);
  }
}
#endif

TEST(Linear, MatchesFloat64InEveryLayoutAndType) {
  for (const std::int64_t tokens : {0, 1, 4, 5, 33}) {
    for (const Order order : kOrders) {
      for (const ogive_dtype type : kTypes) {
        for (const auto& [in, out] : {std::pair{0, 3}, {3, 0}, {1, 1}, {101, 50}}) {
          expect_right({tokens, in, out, &kFloatWeights, in != 1, order, order, type, type, type});
        }
      }
    }
  }
}

TEST(Linear, MatchesFloat64OverSeveralBatchesAndTiles) {
  for (const Order order : kDenseOrders) {
    expect_right({.tokens = 390, .in = 5, .out = 1101, .weight_order = order});
    expect_right({.tokens = 4, .in = 3, .out = 24601, .weight_order = order});
  }
}

TEST(Linear, AppliesTheActivationToItsOwnSums) {
  for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
    for (const std::int64_t tokens : {2, 20}) {
      Layer layer({.tokens = tokens, .out = 21});
      const std::vector<double> sums = layer.run();
      std::vector<float> want(sums.begin(), sums.end());
      const ogive_view all = view(want);
      check(ogive_forward(activation, &all, &all, nullptr));
      layer.recipe.activation = activation;
      EXPECT_EQ(layer.run(), std::vector<double>(want.begin(), want.end())) << layer.recipe;
    }
  }
}

TEST(Linear, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const std::int64_t tokens : {1, 16, 200}) {
    for (const Order order : kDenseOrders) {
      Layer layer(
          {.tokens = tokens, .in = tokens == 200 ? 40 : 259, .out = 531, .weight_order = order});
      const std::vector<double> alone = layer.run();
      for (const std::int32_t threads : {2, 3, 64}) {
        Backwards backwards = {threads};
        layer.options.executor = &backwards.executor;
        EXPECT_EQ(layer.run(), alone) << threads << " threads: " << layer.recipe;
        EXPECT_GE(backwards.most_tasks, 2) << threads << " threads: " << layer.recipe;
      }
    }
  }
}

struct LinearApi : ::testing::Test {
  void expect_refused(ogive_status status, const std::string& message) {
    const std::vector<double> before = layer.y.values();
    EXPECT_EQ(ogive_linear(OGIVE_GELU, &layer.x.view(), &layer.weights, &y, workspace.data(),
                           workspace.size(), &layer.options),
              status);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, message, ogive_last_error());
    EXPECT_EQ(layer.y.values(), before);
  }

  Layer layer{{.format = &kNewestInt8}};
  ogive_view y = layer.y.view();
  std::vector<std::byte> workspace = std::vector<std::byte>(1 << 16);
};

TEST_F(LinearApi, WorkspaceServesFewerTokensAndIsBounded) {
  const QuantizedWeight quantized(layer.stored);
  for (const LinearWeights& weights :
       {LinearWeights{.weight = layer.weight.view()}, LinearWeights{.quantized = quantized}}) {
    for (std::int64_t tokens = 0; tokens < 400; ++tokens) {
      EXPECT_LE(linear_workspace(weights, tokens), linear_workspace(weights, tokens + 1));
    }
    EXPECT_EQ(linear_workspace(weights, INT64_MAX), linear_workspace(weights, 192));
  }
}

TEST_F(LinearApi, RefusesAShortWorkspace) {
  workspace.resize(100);
  expect_refused(OGIVE_INVALID_ARGUMENT, "ask ogive_linear_workspace");
}

TEST_F(LinearApi, RefusesAResultInsideTheQuantizedWeights) {
  y.data = layer.stored.data() + 128;
  expect_refused(OGIVE_INVALID_ARGUMENT, "y overlaps weight");
}

TEST_F(LinearApi, NeedsExactlyOneKindOfWeights) {
  layer.weights.weight = &layer.weight.view();
  expect_refused(OGIVE_INVALID_ARGUMENT, "weight is given twice");
  layer.weights = OGIVE_LINEAR_WEIGHTS_INIT;
  expect_refused(OGIVE_INVALID_ARGUMENT, "weight is null");
}

TEST_F(LinearApi, ChecksItsOptions) {
  layer.options.has_parameter = 1;
  expect_refused(OGIVE_UNSUPPORTED, "gelu takes no parameter");
  layer.options.size = 0;
  expect_refused(OGIVE_INVALID_ARGUMENT, "start from OGIVE_LINEAR_OPTIONS_INIT");
}

}  // namespace
}  // namespace ogive::test
