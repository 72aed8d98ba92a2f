// The far tails: the branches that lead there, subnormal results, and flushing them.
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cfenv>

#include "api/plan.hpp"
#include "cpu/backend.hpp"
#include "math/generated/normal.hpp"
#include "sweep/apply.hpp"

namespace ogive::oracle {
namespace {

using Words = std::vector<std::uint32_t>;

Words results(const Call& call, Function function, const std::vector<float>& x) {
  Words y(x.size());
  apply(call, function, OGIVE_FLOAT32, x.data(), y.data(), x.size());
  return y;
}

// A grid through every activation's tails, and every float near where GELU's kernels change course.
std::vector<float> inputs() {
  std::vector<float> x;
  for (int i = -20'000; i < 20'000; ++i) x.push_back(static_cast<float>(i) / 1000);
  for (int i = -13'000; i < 13'000; ++i) x.push_back(static_cast<float>(i) / 100);
  for (const float edge : {-11.F, -15.F, kGeluUnderflow<float>}) {
    for (int i = -128; i < 128; ++i)
      x.push_back(std::bit_cast<float>(std::bit_cast<int>(edge) + i));
  }
  x.insert(x.end(), {-1e30F, -INFINITY});
  return x;
}

constexpr ogive_activation kWithTails[] = {OGIVE_GELU, OGIVE_GELU_TANH, OGIVE_GELU_SIGMOID,
                                           OGIVE_SILU, OGIVE_SWISH,     OGIVE_MISH,
                                           OGIVE_ELU,  OGIVE_SIGMOID,   OGIVE_TANH};
constexpr unsigned kForms[] = {slot_bits(kX, kY), slot_bits(kX, kUp, kY), slot_bits(kX, kXGrad),
                               slot_bits(kX, kGrad, kXGrad),
                               slot_bits(kX, kUp, kGrad, kY, kXGrad, kUpGrad)};

// The outputs end to end, computed as for a processor that stalls, whichever this one is. Unlike a
// whole call, this leaves the exception flags raised.
Words without_stalls(const cpu::Backend& backend, ogive_activation activation, unsigned slots,
                     std::vector<float> x) {
  x.resize((x.size() + 63) / 64 * 64);
  const std::int64_t count = std::ssize(x);
  const std::int64_t step = 1;
  std::vector<float> factors(count);
  for (std::int64_t i = 0; i < count; ++i)
    factors[i] = std::array{-3.F, 1e-4F, .7F, 0.F, 1e9F}[i % 5];
  // Rows this short are not first aligned, which would take the ends through the tile machine.
  constexpr std::int64_t kRow = 64;
  Words out(3 * count);
  for (std::int64_t at = 0; at < count; at += kRow) {
    Array arrays[kSlotCount];
    Call call = call_of(activation);
    for (int slot = 0; slot < kSlotCount; ++slot) {
      if ((slots >> slot & 1U) == 0) continue;
      void* const data = slot >= kY   ? static_cast<void*>(&out[(slot - kY) * count + at])
                         : slot == kX ? &x[at]
                                      : &factors[at];
      arrays[slot] = {"operand", data, 1, &kRow, &step, 4, OGIVE_FLOAT32};
      call.operand[slot] = &arrays[slot];
    }
    Job job;
    EXPECT_EQ(plan(call, job), OGIVE_OK);
    job.formula.avoid_stalls = true;
    backend.run(job, {0, 1});
  }
  return out;
}

TEST(Tail, NeitherNeighboursNorAvoidingStallsChangeABit) {
  const auto backends = cpu::available_backends();
  std::vector<float> x = inputs();
  for (const float neighbour : {1.F, -100.F, INFINITY}) {
    for (std::size_t i = 0; i < x.size(); i += 61) x[i] = neighbour;
    for (const ogive_activation activation : kWithTails) {
      for (const unsigned slots : kForms) {
        const Words wanted = without_stalls(backends[0], activation, slots, x);
        for (const cpu::Backend& backend : backends.subspan(1)) {
          EXPECT_TRUE(without_stalls(backend, activation, slots, x) == wanted)
              << backend.name << ' ' << ogive_activation_name(activation) << ' ' << slots
              << " beside " << neighbour;
        }
      }
    }
  }
}

#ifdef __x86_64__
// Intel's processors stall just where arithmetic raises one of these flags. Conversions raise them
// too, and do not stall, so the forms with a product are left to the benchmarks.
TEST(Tail, NoVectorOperationMeetsASubnormalNumber) {
  constexpr unsigned kFlags = FE_UNDERFLOW | 2;  // and a denormal operand
  const auto is_subnormal = [](std::uint32_t word) { return (word << 1) - 1 < 0xFFFFFFU; };
  for (const ogive_activation activation : {OGIVE_GELU, OGIVE_GELU_TANH, OGIVE_SILU}) {
    std::vector<float> x = inputs();
    if (activation == OGIVE_GELU) x.insert(x.end(), {1e-30F, -1e-30F});
    for (const unsigned slots : {slot_bits(kX, kY), slot_bits(kX, kXGrad)}) {
      for (const cpu::Backend& backend : cpu::available_backends().subspan(1)) {
        __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() & ~kFlags);
        const Words y = without_stalls(backend, activation, slots, x);
        EXPECT_EQ(__builtin_ia32_stmxcsr() & kFlags, 0)
            << backend.name << ' ' << ogive_activation_name(activation) << ' ' << slots;
        EXPECT_GT(std::ranges::count_if(y, is_subnormal), 500);
      }
    }
  }
}
#endif

TEST(Tail, FlushTailZeroesItAndNothingElse) {
  const std::vector<float> x = inputs();
  for (const auto& [activation, end] : {std::pair{OGIVE_GELU, -11.F}, {OGIVE_GELU_TANH, -9.F}}) {
    for (const cpu::Backend& backend : cpu::available_backends()) {
      for (const Function function : {kValue, kFirst}) {
        Call call = call_of(activation, {}, &backend);
        Words wanted = results(call, function, x);
        for (std::size_t i = 0; i < x.size(); ++i) {
          if (x[i] >= end) continue;
          ASSERT_LT(std::fabs(std::bit_cast<float>(wanted[i])), 1e-25);
          wanted[i] &= 0x80000000U;
        }
        call.options.flush_tail = 1;
        EXPECT_TRUE(results(call, function, x) == wanted) << backend.name << ' ' << function;
      }
    }
  }
}

}  // namespace
}  // namespace ogive::oracle
