// GELU's far tail: the branches that lead there, subnormal results, and flushing them.
#include <gtest/gtest.h>

#include <bit>
#include <cfenv>

#include "api/plan.hpp"
#include "cpu/backend.hpp"
#include "math/generated/log_tail.hpp"
#include "sweep/apply.hpp"

namespace ogive::oracle {
namespace {

using Words = std::vector<std::uint32_t>;

Words results(const Call& call, Function function, const std::vector<float>& x) {
  Words y(x.size());
  apply(call, function, OGIVE_FLOAT32, x.data(), y.data(), x.size());
  return y;
}

// A grid from -20 to 20, and every float near the places where a kernel changes course.
std::vector<float> inputs() {
  std::vector<float> x;
  for (int i = -20'000; i < 20'000; ++i) x.push_back(static_cast<float>(i) / 1000);
  for (const float edge : {7.5F, -7.5F, -14.5F, kGeluUnderflow<float>}) {
    for (int i = -128; i < 128; ++i)
      x.push_back(std::bit_cast<float>(std::bit_cast<int>(edge) + i));
  }
  return x;
}

TEST(Tail, NeighboursDoNotChangeABit) {
  const Call scalar = call_of(OGIVE_GELU, {}, cpu::available_backends().data());
  std::vector<float> x = inputs();
  for (const float neighbour : {1.F, -10.F, INFINITY}) {
    for (std::size_t i = 0; i < x.size(); i += 61) x[i] = neighbour;
    for (const cpu::Backend& backend : cpu::available_backends()) {
      EXPECT_TRUE(results(call_of(OGIVE_GELU, {}, &backend), kValue, x) ==
                  results(scalar, kValue, x))
          << backend.name << " beside " << neighbour;
    }
  }
}

#ifdef __x86_64__
// Intel's processors stall just where one of these two flags would be raised.
TEST(Tail, NoVectorOperationMeetsASubnormalNumber) {
  constexpr unsigned kDenormalOperand = 2;
  std::vector<float> x = inputs();
  x.insert(x.end(), {1e-30F, -1e-30F, -100, -1e30F, -INFINITY});
  std::vector<float> y(x.size());
  const std::int64_t count = std::ssize(x);
  const std::int64_t step = 1;
  const Array input = {"x", x.data(), 1, &count, &step, 4, OGIVE_FLOAT32};
  const Array output = {"y", y.data(), 1, &count, &step, 4, OGIVE_FLOAT32};
  Call call;
  call.operand[kX] = &input;
  call.operand[kY] = &output;
  Job job;
  ASSERT_EQ(plan(call, job), OGIVE_OK);
  for (const cpu::Backend& backend : cpu::available_backends().subspan(1)) {
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() & ~(FE_UNDERFLOW | kDenormalOperand));
    backend.run(job, {0, 1});  // unlike a whole call, this leaves the flags raised
    EXPECT_EQ(__builtin_ia32_stmxcsr() & (FE_UNDERFLOW | kDenormalOperand), 0) << backend.name;
    EXPECT_GT(std::ranges::count_if(y, [](float v) { return std::fpclassify(v) == FP_SUBNORMAL; }),
              1000);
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
