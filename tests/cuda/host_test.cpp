// Every thread of the CUDA launches, run on the host with each access watched.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cmath>
#include <cstring>
#include <set>

#include "api/plan.hpp"
#include "cpu/backend.hpp"
#include "host_grid.hpp"
#include "patterns/generated/hard_cases.hpp"
#include "support/fingerprint.hpp"
#include "support/random.hpp"

namespace ogive::testing {
namespace {

Job job_of(const Call& call) {
  Job job;
  if (plan(call, job) != OGIVE_OK) throw std::runtime_error(ogive_last_error());
  return job;
}

// Throws unless only inputs are read, none after it is overwritten, and each output is written
// once.
class Ledger {
 public:
  Ledger(Placement& placement, const Job& job)
      : base_(placement.memory().data()), bytes_(placement.memory().size()) {
    for (int slot = 0; slot < kSlotCount; ++slot) {
      for (const std::int64_t offset : placement.offsets(slot)) {
        for (int i = 0; i < size_of(job.operand[slot].dtype); ++i) {
          (slot < kY ? bytes_[offset + i].readable : bytes_[offset + i].owed) = true;
        }
      }
    }
  }

  void note(const Access& access) {
    for (int i = 0; i < access.size; ++i) {
      Byte& byte = bytes_.at(access.address - base_ + i);
      if (!(access.writes ? byte.owed : byte.readable)) {
        throw std::runtime_error(access.writes ? "a stray or second write"
                                               : "a stray or late read");
      }
      if (access.writes) byte = {};
    }
  }

  void close() const {
    if (std::ranges::any_of(bytes_, &Byte::owed))
      throw std::runtime_error("an output is unwritten");
  }

 private:
  struct Byte {
    bool readable = false, owed = false;
  };
  const std::byte* base_;
  std::vector<Byte> bytes_;
};

constexpr cuda::Device kH100 = {132, 227 << 10, true};
constexpr cuda::Device kA100 = {108, 163 << 10, false};
constexpr cuda::Device kL4 = {58, 99 << 10, false};
// On this one, a few thousand elements take the paths that millions do on the others.
constexpr cuda::Device kTiny = {2, 227 << 10, true};
constexpr cuda::Device kDevices[] = {kH100, kL4, kTiny, {1, 99 << 10, false}};

void run_job(const Job& job, const cuda::Device& device, const Watcher& watcher) {
  for (const cuda::Launch& launch : cuda::plan_launches(job, device)) {
    if (launch.teams < 1 || launch.teams > std::min(launch.tasks, device.most_teams)) {
      throw std::runtime_error("a bad grid");
    }
    for (std::int64_t team = launch.teams; team-- > 0;) {
      run_team_on_host(job, device, launch, team, watcher);
    }
  }
}

Runner on_host_grid(
    const cuda::Device& device = kTiny, const Watcher& also = [](const Access&) {}) {
  return [=](Placement& placement) {
    const Job job = job_of(placement.call());
    Ledger ledger(placement, job);
    run_job(job, device, [&](const Access& access) { ledger.note(access), also(access); });
    ledger.close();
  };
}

cuda::Plan plan_of(const Scenario& scenario, const cuda::Device& device) {
  return cuda::plan_launches(job_of(Placement(scenario).call()), device);
}

Runner on_scalar() { return on_cpu(cpu::available_backends().data()); }

constexpr ogive_dtype kVectorTypes[] = {OGIVE_FLOAT32, OGIVE_BFLOAT16, OGIVE_FLOAT16};

// Operands of ones, all of one type.
Scenario scenario_of(const Shape& shape, ogive_dtype dtype, const std::vector<Slot>& slots) {
  Scenario s;
  s.shape = shape;
  for (const Slot slot : slots) {
    s.operand[slot] = Values{{dtype}, Codes(slot < kY ? s.count_of(slot) : 0, encode({dtype}, 1))};
  }
  return s;
}

TEST(Grid, MatchesTheCommittedHashes) {
  EXPECT_EQ(fingerprints(on_host_grid()), committed_fingerprints());
}

// The same with any numbers, and for any activation.
Scenario filled(Scenario s, ogive_activation activation, std::uint64_t seed) {
  Random r(seed);
  s.activation = activation;
  for (int slot = 0; slot < kY; ++slot) {
    if (!s.has(slot)) continue;
    for (Code& code : s.operand[slot]->codes) {
      const auto rare = r.pick<double>({0, -0.0, 3e38, -200, INFINITY, -INFINITY, NAN});
      code = encode(s.operand[slot]->format, r.one_in(400) ? rare : 5 * r.signed_unit());
    }
  }
  return s;
}

TEST(Grid, MatchesTheScalarTargetInAnyLayoutAndEitherMode) {
  std::set<std::tuple<cuda::Walk, cuda::Path, bool>> seen;
  for (int seed = 3000; seed < 4500; ++seed) {
    Scenario s = random_scenario(seed, Inputs::kAny, 1500);
    s.options.fast = static_cast<int>(seed % 5 == 0);
    const cuda::Device& device = kDevices[seed % 4];
    Placement placement(s, Layout(seed % 3), seed);
    const Job job = job_of(placement.call());
    for (const cuda::Launch& launch : cuda::plan_launches(job, device))
      seen.emplace(launch.walk, launch.path, job.formula.wide);
    on_host_grid(device)(placement);
    ASSERT_EQ(difference(outcome_of(s, on_scalar()), placement.outcome()), std::nullopt)
        << seed << ": " << s.describe();
  }
  EXPECT_EQ(seen.size(), 13) << "each walk on each path";
}

TEST(Grid, MatchesTheScalarTargetInEachDenseKernel) {
  const std::vector<Slot> forms[] = {{kX, kBias, kY},
                                     {kX, kUp, kY},
                                     {kX, kUp, kBias, kUpBias, kY},
                                     {kX, kGrad, kXGrad},
                                     {kX, kGrad, kXGrad, kBiasGrad},
                                     {kX, kGrad, kY, kXGrad},
                                     {kX, kGrad, kBias, kY, kXGrad, kBiasGrad},
                                     {kX, kUp, kGrad, kXGrad, kUpGrad},
                                     {kX, kUp, kGrad, kUpBias, kY, kXGrad, kUpGrad}};
  int seed = 0;
  for (const ogive_dtype dtype : kVectorTypes) {
    for (const ogive_activation activation : cuda::kInlined) {
      for (const std::vector<Slot>& slots : forms) {
        const Scenario s = filled(scenario_of({37, 72}, dtype, slots), activation, ++seed);
        ASSERT_EQ(plan_of(s, kTiny).launches[0].path, cuda::Path::kDense) << s.describe();
        ASSERT_EQ(difference(outcome_of(s), outcome_of(s, on_host_grid())), std::nullopt)
            << s.describe();
      }
    }
  }
}

TEST(Grid, WrapsAroundWhenTasksOutnumberTeams) {
  for (int seed = 5000; seed < 5120; ++seed) {
    const Scenario s = random_scenario(seed, Inputs::kAny, 30'000);
    cuda::Device device = kDevices[seed % 4];
    device.most_teams = 1 + seed % 3;
    ASSERT_EQ(difference(outcome_of(s, on_scalar()),
                         outcome_of(s, on_host_grid(device), Layout(seed / 4 % 2), seed)),
              std::nullopt)
        << seed << ": " << s.describe();
  }
}

// Float64 sums of terms of very different sizes show any change in the order of additions.
TEST(Grid, AddsInTheSameOrderWhateverTheStrips) {
  std::set<std::pair<int, int>> splits;
  for (const Shape& shape : {Shape{100, 24}, {129, 24}, {300, 24}, {700, 40}, {2500, 16}}) {
    Scenario s = scenario_of(shape, OGIVE_BFLOAT16, {kX, kGrad, kXGrad, kBiasGrad});
    s.operand[kBiasGrad]->format = {OGIVE_FLOAT64};
    Random r(shape[0]);
    for (Code& code : s.operand[kGrad]->codes) {
      code = encode({OGIVE_BFLOAT16}, std::ldexp(r.signed_unit(), r.below(80)));
    }
    const Outcome expected = outcome_of(s);
    for (const cuda::Device& device : kDevices) {
      const cuda::Launch launch = plan_of(s, device).launches[0];
      splits.emplace(launch.cluster, launch.across_log2);
      EXPECT_EQ(difference(expected, outcome_of(s, on_host_grid(device))), std::nullopt)
          << s.describe();
    }
  }
  EXPECT_EQ(splits.size(), 7) << "five widths in a cluster, and two in a block";
}

TEST(Grid, SpreadsABiasGradientOf768ColumnsOverTheGpu) {
  for (const ogive_dtype dtype : kVectorTypes) {
    const Scenario s = scenario_of({8, 768}, dtype, {kX, kGrad, kXGrad, kBiasGrad});
    Placement placement(s);
    Job job = job_of(placement.call());
    job.rows = job.outer[0].extent = 16384;
    const cuda::Launch on_h100 = cuda::plan_launches(job, kH100).launches[0];
    EXPECT_EQ(on_h100.teams * on_h100.cluster, 384);
    EXPECT_EQ(cuda::plan_launches(job, kA100).launches[0].teams, size_of(dtype) == 2 ? 96 : 192);
  }
}

TEST(Grid, RoundsEachSixteenBitValueAsTheCpuDoesWithoutATable) {
  const auto compare = [](const Scenario& s, const cuda::Device& device) {
    EXPECT_EQ(plan_of(s, device).launches[0].walk, cuda::Walk::kElements);
    EXPECT_EQ(difference(outcome_of(s), outcome_of(s, on_host_grid(device))), std::nullopt)
        << s.describe();
  };
  for (const ogive_dtype dtype : {OGIVE_BFLOAT16, OGIVE_FLOAT16}) {
    for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
      Scenario s = plain_scenario(activation, kValue, {{dtype}, all_codes(dtype)}, {dtype});
      compare(s, kDevices[3]);  // which has no room for one
      if (parameter_of(activation).name == nullptr) continue;
      s.options.has_parameter = 1;
      for (const double parameter : {0x1p-10, 0.3, 1.5, 1000.0}) {
        s.options.parameter = parameter;
        compare(s, kTiny);
      }
    }
  }
}

TEST(Grid, GivesTheCpusPreciseValues) {
  for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
    for (const ogive_dtype dtype : kVectorTypes) {
      Scenario s = filled(scenario_of({1001}, dtype, {kX, kY}), activation, activation);
      s.operand[kY]->format = {OGIVE_FLOAT32};
      s.options.precise = 1;
      for (int i = kFirstHardCase[activation]; i < kFirstHardCase[activation + 1]; ++i) {
        s.operand[kX]->codes[i % 1001] = encode({dtype}, kHardCases[i].x);
      }
      EXPECT_EQ(difference(outcome_of(s), outcome_of(s, on_host_grid())), std::nullopt)
          << s.describe();
    }
  }
}

// Another launch may have written any part of the table.
TEST(Grid, FillsWhatACachedTableLacksAndReadsTheRest) {
  const Scenario s = plain_scenario(
      OGIVE_GELU, kValue, {{OGIVE_BFLOAT16}, all_codes(OGIVE_BFLOAT16)}, {OGIVE_BFLOAT16});
  const Outcome expected = outcome_of(s);
  const std::span<std::uint32_t> table = table_cache().first(cuda::kTableBytes / 4);
  for (const std::size_t step : {1, 7, 5001}) {
    for (std::size_t i = 0; i < table.size(); i += step) table[i] = 0;
    EXPECT_EQ(difference(expected, outcome_of(s, on_host_grid())), std::nullopt);
    EXPECT_EQ(std::ranges::count(table, 0), 0);
  }
  table[100] ^= 1;
  EXPECT_EQ(outcome_of(s, on_host_grid())[kY][200], expected[kY][200] ^ 1);
  table[100] = 0;
}

// Runs a dense placement with x and up interleaved, and so their gradients and biases.
Runner interleaved(const Watcher& watcher) {
  return [=](Placement& placement) {
    Job job = job_of(placement.call());
    struct alignas(16) Vector {
      std::byte bytes[16];
    };
    std::vector<Vector> packed[kBiasGrad];
    const auto copy = [&](int slot, bool packs) {
      const int size = size_of(job.operand[slot].dtype);
      std::byte* element = job.operand[slot].data;
      for (const std::int64_t offset : placement.offsets(slot)) {
        std::byte* const own = &placement.memory()[offset];
        std::memcpy(packs ? element : own, packs ? own : element, size);
        element += 2 * size;
      }
    };
    for (const int first : {kX, kBias, kXGrad}) {
      if (!job.formula.has(first)) continue;
      const int size = size_of(job.operand[first].dtype);
      packed[first].resize(placement.offsets(first).size() * size / 8);
      for (const int slot : {first, first + 1}) {
        job.operand[slot].data = packed[first].front().bytes + (slot - first) * size;
        job.inner.stride[slot] *= 2;
        job.outer[0].stride[slot] *= 2;
        copy(slot, true);
      }
    }
    run_job(job, kTiny, watcher);
    if (job.formula.backward()) copy(kXGrad, false), copy(kUpGrad, false);
  };
}

TEST(Grid, TakesInterleavedRowsInVectors) {
  const std::vector<Slot> forms[] = {{kX, kUp, kY},
                                     {kX, kUp, kBias, kUpBias, kY},
                                     {kX, kUp, kGrad, kXGrad, kUpGrad},
                                     {kX, kUp, kGrad, kBias, kUpBias, kY, kXGrad, kUpGrad}};
  int seed = 0;
  for (const ogive_dtype dtype : kVectorTypes) {
    for (const std::vector<Slot>& slots : forms) {
      for (const ogive_dtype bias : {dtype, ogive_dtype{OGIVE_FLOAT32}}) {
        Scenario s = scenario_of({9, 40}, dtype, slots);
        if (s.has(kBias)) s.operand[kBias]->format = s.operand[kUpBias]->format = {bias};
        s = filled(s, OGIVE_SILU, ++seed);
        s.options.limit = seed % 3;
        const Runner runner = interleaved([](const Access& access) { ASSERT_EQ(access.size, 16); });
        ASSERT_EQ(difference(outcome_of(s), outcome_of(s, runner)), std::nullopt) << s.describe();
      }
    }
  }
}

TEST(Grid, MovesSixteenBytesAtATimeWhereItCan) {
  std::vector<Scenario> scenarios = {scenario_of({4, 64}, OGIVE_INT8, {kX, kY})};
  for (const ogive_dtype dtype : {OGIVE_FLOAT32, OGIVE_FLOAT64, OGIVE_BFLOAT16, OGIVE_FLOAT16}) {
    scenarios.push_back(scenario_of({4, 64}, dtype, {kX, kY}));
    scenarios.push_back(scenario_of({4, 64}, dtype, {kX, kUp, kGrad, kBias, kXGrad, kUpGrad}));
    scenarios.push_back(scenarios.back());
    scenarios.back().options.limit = 7;
    scenarios.back().options.up_offset = 1;
    scenarios.push_back(scenario_of({4, 64}, dtype, {kX, kY}));
    scenarios.back().options.dropout = 0.5;
  }
  for (const Scenario& s : scenarios) {
    std::set<int> sizes;
    outcome_of(s, on_host_grid(kTiny, [&](const Access& access) { sizes.insert(access.size); }));
    EXPECT_EQ(sizes, std::set{16}) << s.describe();
  }
}

TEST(Grid, WritesEightBitResultsOnTheVectorPath) {
  for (const ogive_dtype dtype : kVectorTypes) {
    for (const ogive_dtype narrow : {OGIVE_FLOAT8_E4M3, OGIVE_FLOAT8_E5M2, OGIVE_INT8}) {
      for (const int block : {-1, 0, kScaleBlock}) {
        // A row is longer than its threads can keep in shared memory.
        Scenario s = filled(scenario_of({2, 8456}, dtype, {kX, kUp, kY}), OGIVE_SILU, narrow);
        s.operand[kY]->format = {narrow, 0, block < 0 ? 0.047F : 1};
        if (block >= 0) s.operand[kScales] = Values{{OGIVE_FLOAT32}};
        s.options.scale_block = std::max(block, 0);
        EXPECT_EQ(plan_of(s, kH100).launches[0].path, cuda::Path::kVector);
        EXPECT_EQ(difference(outcome_of(s), outcome_of(s, on_host_grid())), std::nullopt)
            << s.describe();
      }
    }
  }
}

TEST(Grid, FindsEachChunksRowWithoutDividing) {
  const Scenario s = scenario_of({2, 8}, OGIVE_FLOAT32, {kX, kBias, kY});
  Placement placement(s);
  Job job = job_of(placement.call());
  constexpr std::int64_t kLast = (std::int64_t{1} << 31) - 1;
  job.rows = 1;
  for (const std::int64_t chunks : {1, 2, 3, 7, 192, 65537, (1 << 30) + 1, int{kLast}}) {
    job.inner.extent = 4 * chunks;
    const cuda::Divisor by_row = cuda::plan_launches(job, kH100).launches[0].by_row;
    const std::int64_t top = kLast / chunks * chunks;
    for (const std::int64_t number : {std::int64_t{0}, chunks - 1, chunks, top - 1, top, kLast}) {
      EXPECT_EQ(by_row.quotient(number), number / chunks) << number << " / " << chunks;
    }
  }
  job.inner.extent += 4;
  EXPECT_EQ(cuda::plan_launches(job, kH100).launches[0].path, cuda::Path::kGeneral);
}

TEST(Grid, LaunchesNothingForAnEmptyTensorButItsSumsAndScales) {
  for (const Shape& shape : {Shape{0}, Shape{0, 8}, Shape{3, 0}}) {
    const Scenario plain = scenario_of(shape, OGIVE_FLOAT32, {kX, kY});
    EXPECT_EQ(plan_of(plain, kH100).count, 0);
    const Scenario summed = scenario_of(shape, OGIVE_FLOAT32, {kX, kXGrad, kBiasGrad});
    EXPECT_EQ(outcome_of(summed, on_host_grid())[kBiasGrad], Codes(shape.back(), 0));
    Scenario scaled = scenario_of(shape, OGIVE_FLOAT32, {kX, kY, kScales});
    scaled.operand[kY]->format = {OGIVE_INT8};
    EXPECT_EQ(outcome_of(scaled, on_host_grid()), outcome_of(scaled));
  }
}

// Only the last task runs, so only the last pages of the mapping are ever touched.
TEST(Grid, ReachesElementsPastTwoToThe32) {
  constexpr std::int64_t kCount = (std::int64_t{1} << 32) + (1 << 20);
  constexpr std::size_t kBytes = 2 * kCount + 4096;
  void* const mapping = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  const struct {
    std::int64_t rows, cols, gap, skipped;
    ogive_dtype dtype;
    cuda::Device device;
  } cases[] = {{1, kCount, 0, 0, OGIVE_BFLOAT16, kH100},
               {1, kCount, 0, 0, OGIVE_BFLOAT16, kL4},
               {1, kCount, 0, 1, OGIVE_BFLOAT16, kH100},
               {kCount / 2048, 2040, 8, 0, OGIVE_BFLOAT16, kH100},
               {kCount / 2048, 2040, 8, 0, OGIVE_BFLOAT16, kL4},
               {1, kCount, 0, 0, OGIVE_FLOAT8_E4M3, kH100}};
  for (const auto& c : cases) {
    const int size = size_of(c.dtype);
    const std::int64_t shape[] = {c.rows, c.cols};
    const std::int64_t strides[] = {c.cols + c.gap, 1};
    std::byte* const first = static_cast<std::byte*>(mapping) + c.skipped * size;
    std::byte* const last = first + (kCount - c.gap - 1) * size;
    const Array x = {"x", first, 2, shape, strides, size, c.dtype};
    Call call;
    call.operand[kX] = call.operand[kY] = &x;
    const Job job = job_of(call);
    const cuda::Plan plan = cuda::plan_launches(job, c.device);
    ASSERT_EQ(plan.count, 1);
    Code code = encode({c.dtype}, -1);
    std::memcpy(last, &code, size);
    run_team_on_host(job, c.device, plan.launches[0], plan.launches[0].tasks - 1,
                     [&](const Access& access) {
                       ASSERT_GT(access.address - first, (std::int64_t{1} << 32) * size);
                       ASSERT_LE(access.address + access.size, last + size);
                     });
    std::memcpy(&code, last, size);
    EXPECT_EQ(code, encode({c.dtype}, -0.15865525393145705));
  }
  munmap(mapping, kBytes);
}

}  // namespace
}  // namespace ogive::testing
