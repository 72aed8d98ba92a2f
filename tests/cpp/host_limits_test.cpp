// Hosts with little to give: small stacks, few processors, and many threads at once.
#include <gtest/gtest.h>
#include <pthread.h>
#include <sched.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "cpu/backend.hpp"
#include "cpu/scratch.hpp"
#include "cpu/thread_pool.hpp"
#include "ffn_block.hpp"
#include "linear_layer.hpp"
#include "os/os.hpp"
#include "support/placement.hpp"

namespace ogive::testing {
namespace {

#if defined(__has_feature)
constexpr bool kSanitised = __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitised = true;
#else
constexpr bool kSanitised = false;
#endif

// The most stack that a thread uses for the work, its own start included.
std::size_t stack_used_by(std::function<void()> work) {
  constexpr char kPaint = 0x5A;
  std::vector<char> stack(1 << 20, kPaint);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack.data(), stack.size());
  const auto body = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread;
  EXPECT_EQ(pthread_create(&thread, &attributes, body, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return stack.end() - std::ranges::find_if(stack, [](char byte) { return byte != kPaint; });
}

TEST(Stack, EveryFormLeavesAQuarterOf64Kilobytes) {
  if (kSanitised) GTEST_SKIP() << "sanitizers enlarge stack frames";
  for (const cpu::Backend& backend : cpu::available_backends()) {
    const std::size_t used = stack_used_by([&] {
      for (int seed = 0; seed < 400; ++seed) {
        outcome_of(random_scenario(seed, Inputs::kAny, 300), on_cpu(&backend));
      }
    });
    EXPECT_LE(used, 48 << 10) << backend.name;
    RecordProperty(backend.name, static_cast<int>(used));
  }
}

TEST(Stack, EveryMatrixKernelLeavesAQuarterOf64Kilobytes) {
  if (kSanitised) GTEST_SKIP() << "sanitizers enlarge stack frames";
  const auto run_all = [](auto call) {
    for (const test::Target& target : call.targets()) {
      EXPECT_LE(stack_used_by([&] { call.run(target); }), 48 << 10) << target.name;
    }
  };
  for (const std::int64_t tokens : {2, 50}) {
    for (const test::Order order : {test::Order::kSpacedRows, test::Order::kSpacedColumns}) {
      for (const ogive_dtype type : test::kTypes) {
        run_all(test::Block({tokens, 34, 40, 33, true, true, order, order, type, type, type}));
        for (const auto* format : cpu::linear::kWeightFormats) {
          run_all(test::Layer(
              {tokens, 34, 33, format, true, order, order, type, type, type, OGIVE_GELU}));
        }
      }
    }
  }
}

TEST(Scratch, ResultsAreTheSameWhenNoneIsFree) {
  int tried = 0;
  for (int seed = 0; tried < 40; ++seed) {
    const Scenario probe = random_scenario(seed, Inputs::kAny, 8);
    if (!probe.has(kScales) && !probe.has(kBiasGrad)) continue;
    const Scenario s = random_scenario(seed, Inputs::kAny, 20'000);
    const Outcome usual = outcome_of(s);
    std::vector<cpu::Scratch> others(cpu::Scratch::kSharedCount);
    ASSERT_EQ(cpu::Scratch().bytes().size(), cpu::Scratch::kOwnBytes);
    ASSERT_EQ(difference(outcome_of(s), usual), std::nullopt) << seed << ": " << s.describe();
    tried += static_cast<int>((s.has(kScales) || s.has(kBiasGrad)) && s.shape.back() > 1000);
  }
}

// A root with only these files in it.
std::optional<std::int32_t> quota_with(
    std::initializer_list<std::pair<const char*, const char*>> files) {
  std::string root = ::testing::TempDir() + "ogive-XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text;
  }
  const auto quota = os::cpu_quota(root.c_str());
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Quota, IsTheTightestUpTheTreeRoundedUp) {
  EXPECT_EQ(
      quota_with({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "250000 100000\n"}}),
      3);
  EXPECT_EQ(quota_with({{"/proc/self/cgroup", "0::/pod/box\n"},
                        {"/sys/fs/cgroup/pod/box/cpu.max", "max 100000\n"},
                        {"/sys/fs/cgroup/pod/cpu.max", "50000 100000\n"},
                        {"/sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            1);
  EXPECT_EQ(quota_with({{"/proc/self/cgroup", "5:cpuset:/a\n4:cpu,cpuacct:/docker/1f\n0::/\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            4);
}

TEST(Quota, IsAbsentIfUnlimitedOrUnreadable) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  for (const char* text : {"max 100000\n", "", "5 0\n", "1e9 x"}) {
    EXPECT_EQ(quota_with({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/cpu.max", text}}),
              std::nullopt);
  }
  EXPECT_EQ(quota_with({{"/proc/self/cgroup", "4:cpu:/\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

int own_processor_count() {
  cpu_set_t processors;
  EXPECT_EQ(sched_getaffinity(0, sizeof processors, &processors), 0);
  return CPU_COUNT(&processors);
}

TEST(Affinity, IsTheProcessesEvenOnAPinnedThread) {
  const int processors = own_processor_count();
  const std::int32_t threads = cpu::default_thread_count();
  std::jthread([=] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(cpu::default_thread_count(), threads);
    os::spread_this_thread();
    EXPECT_EQ(own_processor_count(), processors);
  }).join();
}

}  // namespace
}  // namespace ogive::testing
