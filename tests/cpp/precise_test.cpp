// The correctly rounded mode on every target. mpfr_test checks the hard cases themselves.
#include <gmock/gmock.h>

#include <bit>

#include "cpu/backend.hpp"
#include "ogive/ogive.hpp"
#include "patterns/generated/hard_cases.hpp"
#include "sweep/apply.hpp"

namespace ogive::oracle {
namespace {

std::vector<float> values(const Call& call, std::vector<float> x, Function f = kPreciseValue) {
  apply(call, f, OGIVE_FLOAT32, x.data(), x.data(), x.size());
  return x;
}

class Precise : public ::testing::TestWithParam<ogive_activation> {};

INSTANTIATE_TEST_SUITE_P(Activations, Precise, ::testing::Range(0, +OGIVE_ACTIVATION_COUNT),
                         [](const auto& info) { return ogive_activation_name(info.param); });

TEST_P(Precise, GivesTheNearestFloatOnEveryTarget) {
  std::vector<float> x = {0.F, -0.F, INFINITY, -INFINITY, NAN};
  for (std::uint64_t word = 1; word <= UINT32_MAX; word += 999'983) {
    x.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(word)));
  }
  for (int i = -1500; i < 1500; ++i) x.push_back(static_cast<float>(i) / 99);
  const std::vector<float> y = values(call_of(GetParam()), x);
  const std::vector<float> usual = values(call_of(GetParam()), x, kValue);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto exact = truth<double>(GetParam(), x[i], parameter_of(GetParam()).fallback)[0];
    ASSERT_LE(error_of(kValue, x[i], y[i], exact), 0.5 + 0x1p24 * kDoubleTruthError) << x[i];
    ASSERT_TRUE(y[i] != 0 || std::signbit(y[i]) == std::signbit(usual[i])) << x[i];
  }
  for (const cpu::Backend& backend : cpu::available_backends()) {
    const std::vector<float> other = values(call_of(GetParam(), {}, &backend), x);
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_TRUE(std::isnan(x[i]) ? std::isnan(other[i])
                                   : std::bit_cast<int>(other[i]) == std::bit_cast<int>(y[i]))
          << backend.name << " at " << x[i];
    }
  }
}

TEST_P(Precise, SettlesEachHardCaseInAnyLane) {
  for (const cpu::Backend& backend : cpu::available_backends()) {
    for (int i = kFirstHardCase[GetParam()]; i < kFirstHardCase[GetParam() + 1]; ++i) {
      std::vector<float> x(67, 1.5);
      std::vector<float> wanted = values(call_of(GetParam()), x);
      x[i % x.size()] = kHardCases[i].x;
      wanted[i % x.size()] = kHardCases[i].y;
      ASSERT_EQ(values(call_of(GetParam(), {}, &backend), x), wanted) << backend.name;
    }
  }
}

TEST(Precise, BreaksSubnormalTiesAsTheTrueValueDoes) {
  constexpr float kLeast = 0x1p-149F;
  for (const cpu::Backend& backend : cpu::available_backends()) {
    // These are all just above x / 2.
    for (const ogive_activation ramp : {OGIVE_GELU, OGIVE_GELU_TANH, OGIVE_SILU}) {
      EXPECT_EQ(values(call_of(ramp, {}, &backend), {kLeast, 5 * kLeast, -3 * kLeast}),
                (std::vector{kLeast, 3 * kLeast, -kLeast}));
    }
    // The float64 nearest to 0.01 is above it, and that nearest to 0.3 below.
    EXPECT_EQ(values(call_of(OGIVE_LEAKY_RELU, {}, &backend), {-50 * kLeast})[0], -kLeast);
    EXPECT_EQ(values(call_of(OGIVE_LEAKY_RELU, 0.3, &backend), {-5 * kLeast})[0], -kLeast);
    EXPECT_EQ(values(call_of(OGIVE_LEAKY_RELU, 0.5, &backend), {-3 * kLeast})[0], -2 * kLeast);
  }
}

TEST(Precise, IsRefusedWhereItCannotBeKept) {
  std::vector<float> x(4, 1);
  std::vector<double> wide(4);
  const ogive_view row = view(x);
  const auto expect_refused = [](const char* message, auto call) {
    Options options;
    options.precise = 1;
    EXPECT_THAT([&] { call(options); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(message)));
  };
  expect_refused("precise and fast", [&](Options& o) { o.fast = 1, gelu(x, x, o); });
  expect_refused("precise and flush", [&](Options& o) { o.flush = 1, gelu(x, x, o); });
  expect_refused("plain value", [&](Options& o) { o.bias = &row, gelu(x, x, o); });
  expect_refused("plain value", [&](Options& o) { o.dropout = 0.5, gelu(x, x, o); });
  expect_refused("plain value", [&](Options& o) { geglu(x, x, x, o); });
  expect_refused("plain value", [&](Options& o) { derivative(OGIVE_GELU, x, x, o); });
  expect_refused("from float32 to float64", [&](Options& o) { gelu(x, wide, o); });
  expect_refused("from float64 to float32", [&](Options& o) { gelu(wide, x, o); });
  expect_refused("beta to be 1",
                 [&](Options& o) { o.has_parameter = 1, o.parameter = 2, swish(x, x, o); });
  EXPECT_EQ(x, std::vector<float>(4, 1));
}

}  // namespace
}  // namespace ogive::oracle
