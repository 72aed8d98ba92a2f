// Widening and narrowing on each target, against the formats' definitions.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "cpu/backend.hpp"
#include "support/placement.hpp"

namespace ogive::testing {
namespace {

void expect_conversion(const Values& x, const Format& to) {
  Outcome expected;
  for (const Code code : x.codes) {
    expected[kY].push_back(canonical(to.dtype, encode(to, decode(x.format, code))));
  }
  const Scenario s = plain_scenario(OGIVE_IDENTITY, kValue, x, to);
  for (const cpu::Backend& backend : cpu::available_backends()) {
    EXPECT_EQ(difference(outcome_of(s, on_cpu(&backend)), expected), std::nullopt)
        << backend.name << ": " << s.describe();
  }
}

class Formats : public ::testing::TestWithParam<ogive_dtype> {
 protected:
  static Format format() { return {GetParam(), GetParam() == OGIVE_UINT8 ? 101 : 0}; }
};

INSTANTIATE_TEST_SUITE_P(Narrow, Formats, ::testing::Range(+OGIVE_FLOAT16, kDtypeCount),
                         [](const auto& info) { return name_of(info.param); });

TEST_P(Formats, WidenEveryCodeExactly) {
  for (const ogive_dtype wide : {OGIVE_FLOAT32, OGIVE_FLOAT64}) {
    expect_conversion({format(), all_codes(GetParam())}, {wide});
  }
}

TEST_P(Formats, RoundOnceAtAndBesideEveryTie) {
  for (const ogive_dtype wide : {OGIVE_FLOAT32, OGIVE_FLOAT64}) {
    Values x = {{wide}};
    const auto add = [&](double value) {
      const Code code = encode(x.format, value);
      x.codes.insert(x.codes.end(), {code, code + 1, std::max<Code>(code, 1) - 1});
    };
    double previous = 0;
    for (const Code code : all_codes(GetParam())) {
      const double value = decode(format(), code);
      if (!std::isfinite(value)) continue;
      add((previous + value) / 2);
      add(value + (value - previous) / 2);  // past the largest, this is where overflow begins
      previous = value;
    }
    for (const double size : {1e30, 1e300, 1e-300, HUGE_VAL}) {
      add(size);
      add(-size);
    }
    expect_conversion(x, format());
  }
}

// The vector targets multiply by the reciprocal instead, and correct the result.
TEST(Integers, AreTheRoundedFloatQuotientBesideEveryTie) {
  for (const float scale : {0.07F, 3.F, 0x1.fffffep-9F, 1.1e-17F, 9e17F, 1e-30F, 1e30F}) {
    Values x = {{OGIVE_FLOAT32}};
    for (int halves = -300; halves <= 300; ++halves) {
      const Code middle = encode(x.format, 0.5 * halves * scale);
      for (Code code = std::max<Code>(middle, 4) - 4; code <= middle + 4; ++code) {
        x.codes.push_back(code);
      }
    }
    for (const double odd : {HUGE_VAL, -HUGE_VAL, double{NAN}}) {
      x.codes.push_back(encode(x.format, odd));
    }
    Outcome expected;
    for (const Code code : x.codes) {
      const float quotient = static_cast<float>(decode(x.format, code)) / scale;
      expected[kY].push_back(encode({OGIVE_INT8, -5}, quotient));
    }
    const Scenario s = plain_scenario(OGIVE_IDENTITY, kValue, x, {OGIVE_INT8, -5, scale});
    for (const cpu::Backend& backend : cpu::available_backends()) {
      EXPECT_EQ(difference(outcome_of(s, on_cpu(&backend)), expected), std::nullopt)
          << backend.name << ", scale " << scale;
    }
  }
}

}  // namespace
}  // namespace ogive::testing
