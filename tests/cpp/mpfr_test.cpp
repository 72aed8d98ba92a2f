// What needs more digits than double has: float64, and the rounding of narrow values.
#include <gtest/gtest.h>
#include <mpreal.h>

#include <bit>
#include <cfloat>
#include <cstdlib>

#include "patterns/generated/hard_cases.hpp"
#include "support/placement.hpp"
#include "support/random.hpp"
#include "sweep/apply.hpp"
#include "sweep/rounding.hpp"

namespace ogive::testing {
namespace {

using mpfr::mpreal;

class Exact : public ::testing::TestWithParam<ogive_activation> {
 protected:
  static double parameter() { return parameter_of(GetParam()).fallback; }

  // The code nearest to the true value.
  static Code rounded(const Format& to, double x) {
    if (std::isnan(x)) return encode(to, x);
    const double y = oracle::truth<double>(GetParam(), x, parameter())[0];
    if (std::isinf(x)) return encode(to, std::fabs(y) > 1e60 ? y * HUGE_VAL : y);
    const Code below = encode(to, y * (1 - oracle::kDoubleTruthError));
    if (below == encode(to, y * (1 + oracle::kDoubleTruthError))) return below;
    // A slope is a float64, and so is its product.
    if (GetParam() == OGIVE_LEAKY_RELU) return encode(to, x > 0 ? x : parameter() * x);
    mpreal::set_default_prec(1000);
    const mpreal steps = oracle::truth<mpreal>(GetParam(), x, parameter())[0] / to.scale;
    // Rounding to odd keeps the value on its side of the tie.
    const double cut = steps.toDouble(MPFR_RNDZ);
    const Code odd = std::bit_cast<Code>(cut) | static_cast<Code>(steps != cut);
    return encode({to.dtype, to.zero_point}, std::bit_cast<double>(odd));
  }

  static void expect_rounded(const Format& from, const Format& to, std::size_t repeats = 1) {
    Values x = {from};
    const Codes codes = all_codes(from.dtype);
    while (repeats-- > 0) x.codes.insert(x.codes.end(), codes.begin(), codes.end());
    const Codes y = outcome_of(plain_scenario(GetParam(), kValue, x, to))[kY];
    for (const Code code : codes) {
      const auto input = decode(from, code);
      const double expected = decode(to, rounded(to, input));
      const double got = decode(to, y[code]);
      ASSERT_TRUE(got == expected || (std::isnan(got) && std::isnan(expected)))
          << name_of(from.dtype) << ' ' << input << " gives " << name_of(to.dtype) << ' ' << got
          << ", not " << expected;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Activations, Exact, ::testing::Range(0, +OGIVE_ACTIVATION_COUNT),
                         [](const auto& info) { return ogive_activation_name(info.param); });

TEST_P(Exact, EverySixteenBitValueIsCorrectlyRounded) {
  for (const ogive_dtype from : {OGIVE_FLOAT16, OGIVE_BFLOAT16}) expect_rounded({from}, {from});
}

TEST_P(Exact, EveryEightBitValueIsCorrectlyRounded) {
  for (ogive_dtype dtype = OGIVE_FLOAT8_E4M3; dtype <= OGIVE_UINT8; ++dtype) {
    const int zero_point = dtype == OGIVE_UINT8 ? 120 : dtype == OGIVE_INT8 ? -9 : 0;
    for (const std::size_t repeats : {1, 4}) {  // computed, and through a table
      expect_rounded({dtype}, {dtype}, repeats);
      expect_rounded({dtype, zero_point, 0.047F}, {dtype, zero_point / 2, 0.031F}, repeats);
      expect_rounded({dtype, zero_point, 0.047F}, {OGIVE_BFLOAT16}, repeats);
    }
  }
}

TEST_P(Exact, EachHardCaseIsNearATieAndRoundedRightly) {
  const oracle::Rounder rounder(GetParam(), parameter());
  for (int i = kFirstHardCase[GetParam()]; i < kFirstHardCase[GetParam() + 1]; ++i) {
    const auto verdict = rounder(kHardCases[i].x);
    EXPECT_TRUE(verdict.hard && verdict.y == kHardCases[i].y) << kHardCases[i].x;
  }
}

// 17 lies halfway between two steps of 2, and gelu(17) is short of it by 1e-64.
TEST(Exact, ATieThatFloat64CannotSeeIsSettled) {
  const Values x = {{OGIVE_INT8}, {17, 19}};
  const Scenario s = plain_scenario(OGIVE_GELU, kValue, x, {OGIVE_INT8, 0, 2});
  EXPECT_EQ(outcome_of(s)[kY], (Codes{8, 9}));
}

// OGIVE_SAMPLES asks for more than the everyday number.
TEST_P(Exact, Float64KeepsItsBounds) {
  const char* const wanted = std::getenv("OGIVE_SAMPLES");
  const std::size_t count = wanted != nullptr ? std::stoul(wanted) : 4000;
  std::vector<double> x = {0,    DBL_TRUE_MIN, -DBL_TRUE_MIN, -30,      -38.5,
                           -740, 1e300,        -1e300,        INFINITY, -INFINITY};
  x.push_back(7.0973546069305353);  // hard for gelu_tanh's second derivative
  for (Random r(GetParam()); x.size() < count;) {
    const double tiny = std::ldexp(1, -r.below(r.pick({60, 1075})));
    x.push_back(r.signed_unit() * r.pick<double>({1, 4, 4, 10, 40, 40, 800, tiny}));
  }
  std::array<std::vector<double>, 3> y;
  for (const Function f : {kValue, kFirst, kSecond}) {
    y[f].resize(count);
    oracle::apply(oracle::call_of(GetParam()), f, OGIVE_FLOAT64, x.data(), y[f].data(), count);
  }
  mpreal::set_default_prec(96);
  std::array<double, 3> worst = {};
  for (std::size_t i = 0; i < count; ++i) {
    const auto exact = oracle::truth<mpreal>(GetParam(), x[i], parameter());
    for (const Function f : {kValue, kFirst, kSecond}) {
      const double error = oracle::error_of(f, x[i], y[f][i], exact[f]);
      ASSERT_LE(error, oracle::error_bound<double>(f)) << "order " << f << " at " << x[i];
      worst[f] = std::max(worst[f], error);
    }
  }
  if (wanted == nullptr) return;
  std::printf("| `%s` | %.2f | %.2f | %.2f |\n", ogive_activation_name(GetParam()), worst[0],
              worst[1], worst[2]);
}

}  // namespace
}  // namespace ogive::testing
