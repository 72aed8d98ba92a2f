// Living in someone else's process: threads, forks and the floating-point state.
#include <gtest/gtest.h>

#include <atomic>
#include <cfenv>
#include <cmath>
#include <numeric>
#include <thread>

#include "ogive/ffn.hpp"
#include "support/placement.hpp"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ogive::testing {
namespace {

Scenario large(int seed) { return random_scenario(seed, Inputs::kAny, 200'000); }

bool pool_agrees(const Scenario& s) {
  return outcome_of(s, on_cpu(nullptr, ogive_thread_pool())) == outcome_of(s);
}

// It comes first, so that its call is the one to fill the table.
TEST(Flushing, NeitherLastsNorReachesTheSharedTables) {
  ogive_options flush = OGIVE_OPTIONS_INIT;
  flush.flush = 1;
  for (const ogive_options* options : {&flush, static_cast<ogive_options*>(nullptr)}) {
    std::uint16_t code = 0xC2B4;  // -90, whose sigmoid is 8.92 times the least bfloat16
    const ogive_view view = ogive_dense(&code, OGIVE_BFLOAT16, 1, 1);
    ASSERT_EQ(ogive_forward(OGIVE_SIGMOID, &view, &view, options), OGIVE_OK);
    EXPECT_EQ(code, 9);
  }
  float x = -13.5F;
  const ogive_view view = ogive_dense(&x, OGIVE_FLOAT32, 1, 1);
  ASSERT_EQ(ogive_forward(OGIVE_GELU, &view, &view, &flush), OGIVE_OK);
  const volatile float least_normal = 0x1p-126F;
  EXPECT_GT(least_normal / 2, 0);
}

TEST(Pool, RunsEachTaskOnce) {
  for (const std::int32_t threads : {1, 2, 5}) {
    ASSERT_EQ(ogive_set_num_threads(threads), OGIVE_OK);
    EXPECT_EQ(ogive_get_num_threads(), threads);
    std::array<std::atomic<int>, 37> runs = {};
    for (int round = 0; round < 200; ++round) {
      ogive_thread_pool()->run(
          ogive_thread_pool()->context, runs.size(),
          [](void* counts, std::int64_t i) { ++static_cast<std::atomic<int>*>(counts)[i]; },
          runs.data());
    }
    for (const auto& count : runs) EXPECT_EQ(count, 200);
  }
}

TEST(Pool, ServesSeveralCallersAtOnce) {
  ASSERT_EQ(ogive_set_num_threads(3), OGIVE_OK);
  std::jthread callers[3];
  for (int i = 0; i < 3; ++i) {
    callers[i] = std::jthread([i] {
      for (int seed = 0; seed < 3; ++seed) EXPECT_TRUE(pool_agrees(large(10 * i + seed)));
    });
  }
}

// All the threads ask for each table at once, while the pool changes size and other calls fail.
TEST(Callers, ShareTablesButNotErrors) {
  constexpr int kCallers = 4;
  std::vector<std::uint16_t> x(1 << 16);
  std::iota(x.begin(), x.end(), 0);
  const auto sweep = [&](int caller, std::vector<std::uint16_t>& y) {
    ogive_options options = OGIVE_OPTIONS_INIT;
    options.executor = ogive_thread_pool();
    y.resize(x.size() * OGIVE_ACTIVATION_COUNT);
    for (ogive_activation a = 0; a < OGIVE_ACTIVATION_COUNT; ++a) {
      const ogive_view in = ogive_dense(x.data(), OGIVE_FLOAT16, 1, std::ssize(x));
      const ogive_view out = ogive_dense(&y[a * x.size()], OGIVE_FLOAT16, 1, std::ssize(x));
      EXPECT_EQ(ogive_set_num_threads(-caller), OGIVE_INVALID_ARGUMENT);
      EXPECT_EQ(ogive_set_num_threads(1 + (a + caller) % 4), OGIVE_OK);
      EXPECT_EQ(ogive_forward(a, &in, &out, &options), OGIVE_OK);
      EXPECT_TRUE(std::string(ogive_last_error()).ends_with(std::to_string(-caller)));
    }
  };
  std::vector<std::uint16_t> results[kCallers + 1];
  {
    std::jthread callers[kCallers];
    for (int i = 0; i < kCallers; ++i) callers[i] = std::jthread(sweep, i, std::ref(results[i]));
  }
  sweep(kCallers, results[kCallers]);
  for (int i = 0; i < kCallers; ++i) EXPECT_TRUE(results[i] == results[kCallers]);
}

TEST(Callers, ShareTheWeightsOfABlock) {
  constexpr std::int64_t kWidth = 96;
  constexpr std::int64_t kHidden = 1024;
  std::vector<float> numbers(kWidth * kHidden);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::sin(static_cast<float>(i)) / 8;
  const FfnWeights weights = {.gate = view(numbers, kWidth, kHidden),
                              .up = view(numbers, kWidth, kHidden),
                              .down = ogive_transposed(view(numbers, kWidth, kHidden))};
  ASSERT_EQ(ogive_set_num_threads(3), OGIVE_OK);
  const auto run = [&](std::int64_t tokens) {
    Options options;
    options.executor = ogive_thread_pool();
    std::vector<float> y(tokens * kWidth);
    ffn(OGIVE_SILU, ogive_dense(numbers.data(), OGIVE_FLOAT32, tokens, kWidth), weights,
        view(y, tokens, kWidth), options);
    return y;
  };
  for (const std::int64_t tokens : {1, 16, 200}) {
    const std::vector<float> alone = run(tokens);
    std::jthread callers[3];
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] { EXPECT_TRUE(run(tokens) == alone); });
    }
  }
}

TEST(Callers, QuantiseAndShareInt8Weights) {
  constexpr std::int64_t kWidth = 400;
  std::vector<float> numbers(kWidth * kWidth);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::sin(static_cast<float>(i)) / 8;
  const ogive_view matrix = view(numbers, kWidth, kWidth);
  const std::vector<std::byte> stored = quantize_weight(matrix);
  ASSERT_EQ(ogive_set_num_threads(3), OGIVE_OK);
  const auto run = [&](std::int64_t tokens, const ogive_executor* executor) {
    EXPECT_TRUE(quantize_weight(matrix, executor) == stored);
    const QuantizedWeight weight(stored);
    Options block;
    LinearOptions layer;
    block.executor = layer.executor = executor;
    std::vector<float> y(numbers.begin(), numbers.begin() + tokens * kWidth);
    const ogive_view rows = view(y, tokens, kWidth);
    ffn(OGIVE_SILU, rows, QuantizedFfnWeights{.gate = weight, .up = weight, .down = weight}, rows,
        block);
    linear(OGIVE_GELU, rows, {.quantized = weight}, rows, layer);
    return y;
  };
  for (const std::int64_t tokens : {1, 16, 200}) {
    const std::vector<float> alone = run(tokens, nullptr);
    std::jthread callers[3];
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] { EXPECT_TRUE(run(tokens, ogive_thread_pool()) == alone); });
    }
  }
}

#ifndef _WIN32
TEST(Pool, SurvivesAFork) {
  ASSERT_EQ(ogive_set_num_threads(3), OGIVE_OK);
  const Scenario s = large(1);
  ASSERT_TRUE(pool_agrees(s));
  const pid_t child = fork();
  if (child == 0) _exit(pool_agrees(s) ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}
#endif

TEST(Executor, IsLeftAloneBySmallCalls) {
  int uses = 0;
  const ogive_executor executor = {ogive_thread_pool()->run,
                                   [](void* count) { return ++*static_cast<int*>(count); }, &uses};
  outcome_of(random_scenario(1, Inputs::kAny), on_cpu(nullptr, &executor));
  EXPECT_EQ(uses, 0);
  outcome_of(large(1), on_cpu(nullptr, &executor));
  EXPECT_EQ(uses, 1);
}

TEST(FloatingPoint, TheCallersStateNeitherMattersNorChanges) {
  const Runner in_another_state = [](Placement& placement) {
    std::fesetround(FE_UPWARD);
    std::feclearexcept(FE_ALL_EXCEPT);
#ifdef __x86_64__
    const unsigned flushing = (_mm_getcsr() | 0x8040) & ~_MM_MASK_INVALID;  // FTZ, DAZ and a trap
    _mm_setcsr(flushing);
#endif
    on_cpu()(placement);
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
#ifdef __x86_64__
    EXPECT_EQ(_mm_getcsr(), flushing);
#endif
    std::fesetenv(FE_DFL_ENV);
  };
  for (int seed = 0; seed < 100; ++seed) {
    const Scenario s = random_scenario(seed, Inputs::kAny, 500);
    ASSERT_EQ(difference(outcome_of(s, in_another_state), outcome_of(s)), std::nullopt)
        << seed << ": " << s.describe();
  }
}

}  // namespace
}  // namespace ogive::testing
