// The feed-forward block's results, with every float kernel.
#include <cfenv>

#include "ffn_block.hpp"

namespace ogive::test {
namespace {

void expect_right(Block& block) {
  const Estimate want = block.reference();
  for (const Target& target : block.targets()) {
    EXPECT_TRUE(agrees(block.run(target), want)) << target.name << ": " << block.recipe;
  }
}

void expect_right(const Recipe& recipe) {
  Block block(recipe);
  expect_right(block);
}

// Calls check(recipe) in both layouts and every type.
template <class Check>
void for_each_storage(Recipe recipe, Check check) {
  for (const Order order : kDenseOrders) {
    for (const ogive_dtype type : kTypes) {
      recipe.weight_order = order;
      recipe.weight_type = recipe.x_type = type;
      check(recipe);
    }
  }
}

void expect_right_in_each_storage(const Recipe& recipe) {
  for_each_storage(recipe, [](const Recipe& stored) { expect_right(stored); });
}

TEST(Ffn, MatchesFloat64AtEveryTokenCountUpToSeveralPanels) {
  for (std::int64_t tokens = 0; tokens <= 66; ++tokens) {
    expect_right_in_each_storage(
        {.tokens = tokens, .in = 19, .hidden = 35, .out = 17, .gated = tokens % 2 == 0});
  }
}

TEST(Ffn, MatchesFloat64AroundEveryEdgeOfATile) {
  for (const std::int64_t tokens : {1, 4, 9, 50}) {
    for (const std::int64_t size :
         {0,  1,   2,   3,   4,   7,   8,   9,   15,  16,  17,   31,   32,   33,   63,  64,
          65, 127, 128, 129, 256, 257, 512, 513, 768, 769, 1024, 1025, 1536, 1537, 2051}) {
      expect_right_in_each_storage({.tokens = tokens, .in = size, .hidden = 16, .out = 3});
      expect_right_in_each_storage({.tokens = tokens, .in = 3, .hidden = size, .out = 8});
      expect_right_in_each_storage({.tokens = tokens, .in = 2, .hidden = 4, .out = size});
    }
  }
}

TEST(Ffn, MatchesFloat64OverSeveralBatchesAndChunks) {
  expect_right_in_each_storage({.tokens = 601, .in = 9, .hidden = 21, .out = 10, .gated = true});
  expect_right_in_each_storage({.tokens = 190, .in = 3, .hidden = 1101, .out = 5, .gated = true});
  expect_right_in_each_storage({.tokens = 4, .in = 2, .hidden = 24601, .out = 3});
}

// Nothing here needs rounding, so one product lost or repeated shows, however deep the sum.
TEST(Ffn, IsExactOnSmallIntegers) {
  for (const std::int64_t tokens : {1, 4, 16, 50}) {
    for (const auto& [in, hidden] : {std::pair{1539, 34}, {1538, 49}, {33, 2050}, {34, 1541}}) {
      for_each_storage({tokens, in, hidden, 35, false, false}, [](Recipe r) {
        r.activation = OGIVE_IDENTITY;
        Block block(r);
        for (Stored* stored : {&block.x, &block.up, &block.down}) {
          const std::int64_t cols = stored->view().cols;
          for (std::int64_t i = 0; i < stored->view().rows * cols; ++i) {
            stored->set(i / cols, i % cols, block.random() % 2 == 0 ? 1 : -1);
          }
        }
        const std::vector<double> want = block.reference().value;
        for (const Target& target : block.targets()) {
          EXPECT_EQ(block.run(target), want) << target.name << ": " << r;
        }
      });
    }
  }
}

TEST(Ffn, TakesAnyStridesAndMixedTypes) {
  for (const std::int64_t tokens : {2, 21}) {
    for (const Order weight_order : kOrders) {
      for (const Order token_order : kOrders) {
        for (int types = 0; types < 27; ++types) {
          expect_right({tokens, 34, 24, 33, types % 4 == 0, types % 5 != 1, weight_order,
                        token_order, kTypes[types % 3], kTypes[types / 3 % 3], kTypes[types / 9]});
        }
      }
    }
  }
}

TEST(Ffn, AppliesEveryActivationPlainAndGated) {
  for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
    for (int form = 0; form < 8; ++form) {
      Block block(
          {.tokens = form % 2 == 0 ? 3 : 20, .gated = form / 2 % 2 == 0, .activation = activation});
      block.options.fast = form / 4;
      expect_right(block);
    }
  }
}

TEST(Ffn, ToleranceTellsTheFormsOfGeluApart) {
  Block block({.tokens = 20, .in = 19, .hidden = 35, .out = 17});
  const Estimate exact = block.reference();
  block.recipe.activation = OGIVE_GELU_TANH;
  EXPECT_FALSE(agrees(block.run(), exact));
}

TEST(Ffn, AppliesParameterLimitAndOffset) {
  for (const std::int64_t tokens : {2, 40}) {
    Block block({.tokens = tokens, .hidden = 50, .gated = true, .activation = OGIVE_SWISH});
    block.options.has_parameter = 1;
    block.options.parameter = 1.702;
    block.options.limit = 0.75;
    block.options.up_offset = 1;
    expect_right(block);
  }
}

TEST(Ffn, ReadsPackedGateAndUp) {
  for (const ogive_layout layout : {OGIVE_GATE_FIRST, OGIVE_GATE_SECOND, OGIVE_INTERLEAVED}) {
    for (const std::int64_t tokens : {1, 18}) {
      for_each_storage({.tokens = tokens, .in = 18, .hidden = 40, .gated = true}, [&](Recipe r) {
        Block block(r);
        const Estimate want = block.reference();
        Stored packed(r.in, 2 * r.hidden, r.weight_type, r.weight_order, 1, block.random);
        const std::vector<double> halves[] = {block.gate.values(), block.up.values()};
        for (std::int64_t i = 0; i < r.in * 2 * r.hidden; ++i) {
          const std::int64_t row = i / (2 * r.hidden);
          const std::int64_t col = i % (2 * r.hidden);
          const bool mixed = layout == OGIVE_INTERLEAVED;
          const std::int64_t half =
              mixed ? col % 2 : col / r.hidden ^ std::int64_t{layout == OGIVE_GATE_SECOND};
          const std::int64_t unit = mixed ? col / 2 : col % r.hidden;
          packed.set(row, col, static_cast<float>(halves[half][row * r.hidden + unit]));
        }
        ogive_view gate;
        ogive_view up;
        check(ogive_split(&packed.view(), layout, &gate, &up));
        block.weights.gate = &gate;
        block.weights.up = &up;
        for (const Target& target : block.targets()) {
          EXPECT_TRUE(agrees(block.run(target), want)) << target.name << ": " << r;
        }
      });
    }
  }
}

TEST(Ffn, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Target target;
  const auto check_threads = [&](const Recipe& recipe) {
    Block block(recipe);
    const std::vector<double> alone = block.run(target);
    EXPECT_TRUE(agrees(alone, block.reference())) << recipe;
    for (const std::int32_t threads : {2, 3, 8}) {
      Backwards backwards = {threads};
      block.options.executor = &backwards.executor;
      EXPECT_EQ(block.run(target), alone) << threads << " threads: " << recipe;
      EXPECT_GE(backwards.most_tasks, 2) << threads << " threads: " << recipe;
    }
    block.options.executor = ogive_thread_pool();
    EXPECT_EQ(block.run(target), alone) << recipe;
    const Options one_thread;
    EXPECT_EQ(block.run(target, &one_thread), alone) << "in the least workspace: " << recipe;
  };
  for_each_storage({.tokens = 1, .in = 261, .hidden = 523, .out = 259}, check_threads);
  for_each_storage({.tokens = 16, .in = 262, .hidden = 300, .out = 259}, check_threads);
  for_each_storage({.tokens = 33, .in = 131, .hidden = 203, .out = 121}, check_threads);
  for_each_storage({.tokens = 401, .in = 40, .hidden = 250, .out = 41, .gated = true},
                   check_threads);
  // The thread count decides the size of a batch, and with it that of a chunk.
  for_each_storage({.tokens = 192, .in = 15, .hidden = 1201, .out = 5}, check_threads);
}

TEST(Ffn, KeepsANonFiniteTokenFromTheOthers) {
  for (const std::int64_t tokens : {3, 20}) {
    for_each_storage({.tokens = tokens, .in = 19, .hidden = 21, .out = 5}, [](const Recipe& r) {
      for (const Target& target : Block(r).targets()) {
        Block block(r);
        const std::vector<double> clean = block.run(target);
        block.x.set(0, r.in - 1, NAN);
        block.x.set(1, 0, INFINITY);
        const std::vector<double> got = block.run(target);
        for (std::int64_t i = 0; i < r.out; ++i) EXPECT_TRUE(std::isnan(got[i])) << r;
        EXPECT_TRUE(std::equal(got.begin() + 2 * r.out, got.end(), clean.begin() + 2 * r.out)) << r;
      }
    });
  }
}

// Padding meets infinity here, and zero times infinity is NaN.
TEST(Ffn, LetsNoPaddingIntoTheSums) {
  for (const std::int64_t tokens : {1, 9}) {
    for_each_storage({.tokens = tokens, .in = 1, .hidden = 3, .out = 1}, [](Recipe r) {
      r.activation = OGIVE_SIGMOID;
      Block block(r);
      block.x.set(0, 0, INFINITY);
      for (const Target& target : block.targets()) {
        EXPECT_TRUE(std::isfinite(block.run(target)[0])) << target.name << ": " << r;
      }
    });
  }
}

TEST(Ffn, WorksInPlace) {
  for (const std::int64_t tokens : {2, 500}) {
    Block block({.tokens = tokens, .in = 24, .hidden = 600, .out = 24});
    Backwards backwards = {4};
    block.options.executor = &backwards.executor;
    const std::vector<double> apart = block.run();
    const FfnWeights weights = {.up = block.up.view(),
                                .down = block.down.view(),
                                .up_bias = block.up_bias.view(),
                                .down_bias = block.down_bias.view()};
    ffn(OGIVE_GELU, block.x.view(), weights, block.x.view(), block.options);
    EXPECT_EQ(block.x.values(), apart);
  }
}

TEST(Ffn, IgnoresAndKeepsTheCallersRoundingMode) {
  Block block({.tokens = 20});
  const std::vector<double> nearest = block.run();
  std::fesetround(FE_UPWARD);
  const std::vector<double> upward = block.run();
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_UPWARD);
  EXPECT_EQ(upward, nearest);
}

}  // namespace
}  // namespace ogive::test
