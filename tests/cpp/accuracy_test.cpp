// The float32 contract on a sample of all inputs, and on those that the full sweep found hardest.
#include <gtest/gtest.h>

#include <cfloat>

#include "cpu/backend.hpp"
#include "sweep/apply.hpp"
#include "sweep/sweep.hpp"

namespace ogive::oracle {
namespace {

constexpr Function kFunctions[] = {kValue, kFirst, kSecond, kFastValue, kFastFirst};

template <class T>
T at(ogive_activation activation, Function function, T x, const cpu::Backend* backend = nullptr) {
  T y = 0;
  apply(call_of(activation, {}, backend), function, sizeof(T) == 4 ? OGIVE_FLOAT32 : OGIVE_FLOAT64,
        &x, &y, 1);
  return y;
}

void expect_contract(const Call& call, double parameter, std::uint32_t stride) {
  const Sweep result = sweep(call.activation, parameter, stride,
                             [&](Function f, std::span<const float> x, std::span<float> y) {
                               apply(call, f, OGIVE_FLOAT32, x.data(), y.data(), x.size());
                             });
  EXPECT_EQ(result.visited, UINT32_MAX / stride + 1);
  for (const Function f : kFunctions) {
    EXPECT_LE(result.worst[f].error, error_bound<float>(f))
        << "function " << f << " at " << result.worst[f].input << ", parameter " << parameter;
  }
}

class Accuracy : public ::testing::TestWithParam<ogive_activation> {};

INSTANTIATE_TEST_SUITE_P(Activations, Accuracy, ::testing::Range(0, +OGIVE_ACTIVATION_COUNT),
                         [](const auto& info) { return ogive_activation_name(info.param); });

TEST_P(Accuracy, HoldsOnAStridedSweep) {
  // Only the fast mode differs between targets.
  for (const cpu::Backend& backend : cpu::available_backends().last(
           has_fast_mode(GetParam()) ? cpu::available_backends().size() : 1)) {
    SCOPED_TRACE(backend.name);
    expect_contract(call_of(GetParam(), {}, &backend), parameter_of(GetParam()).fallback, 65'521);
  }
}

TEST(Accuracy, HoldsAcrossEachParametersRange) {
  for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
    const ParameterSpec spec = parameter_of(activation);
    if (spec.name == nullptr) continue;
    SCOPED_TRACE(ogive_activation_name(activation));
    for (const double parameter : {spec.lowest, 0.1, 1.702, 37.3, spec.highest}) {
      expect_contract(call_of(activation, parameter), parameter, 65'521);
    }
  }
}

TEST_P(Accuracy, HoldsAtTheHardestAndMostExtremeInputs) {
  std::vector<float> inputs = {NAN};
  for (const float size : {0.F, FLT_TRUE_MIN, FLT_MIN, 256.F, 1e20F, FLT_MAX, INFINITY}) {
    inputs.insert(inputs.end(), {size, -size});
  }
  std::ranges::copy(hardest_inputs(GetParam()), std::back_inserter(inputs));
  for (const float x : inputs) {
    const auto exact = truth<double>(GetParam(), x, parameter_of(GetParam()).fallback);
    for (const cpu::Backend& backend : cpu::available_backends()) {
      for (const Function f : kFunctions) {
        const Function judged = has_fast_mode(GetParam()) ? f : Function(order_of(f));
        EXPECT_LE(error_of(judged, x, at(GetParam(), f, x, &backend), exact[order_of(f)]),
                  error_bound<float>(judged))
            << backend.name << ", function " << f << " at " << x;
      }
    }
  }
}

TEST(Zeros, KeepTheirSign) {
  for (const ogive_activation ramp :
       {OGIVE_GELU, OGIVE_GELU_TANH, OGIVE_GELU_SIGMOID, OGIVE_SILU, OGIVE_SWISH, OGIVE_MISH}) {
    for (const float x : {-0.F, 0.F, -1000.F, -FLT_MAX, -INFINITY}) {
      const float y = at(ramp, kValue, x);
      const auto wide = at<double>(ramp, kValue, x);
      EXPECT_TRUE(y == 0 && std::signbit(y) == std::signbit(x)) << ramp << " at " << x;
      EXPECT_TRUE(wide == 0 && std::signbit(wide) == std::signbit(x)) << ramp << " at " << x;
    }
  }
  for (const ogive_activation odd : {OGIVE_ELU, OGIVE_LEAKY_RELU, OGIVE_TANH, OGIVE_IDENTITY}) {
    EXPECT_TRUE(std::signbit(at(odd, kValue, -0.F))) << odd;
    EXPECT_FALSE(std::signbit(at(odd, kValue, 0.F))) << odd;
  }
}

// Values from mpmath at 60 digits, which check the oracle's definitions as well as the kernels.
TEST(KnownValues, AgreeWithTheKernelsAndTheOracle) {
  const struct {
    ogive_activation activation;
    Function function;
    float x;
    double y;
  } cases[] = {{OGIVE_GELU, kValue, -5, -1.433257859e-6},
               {OGIVE_GELU, kValue, -13, -7.952313719e-38},
               {OGIVE_GELU, kValue, -2.75, -0.008194348896},
               {OGIVE_GELU_TANH, kValue, -2.75, -0.007723144074},
               {OGIVE_GELU_SIGMOID, kValue, -2.75, -0.02527016771},
               {OGIVE_GELU_TANH, kValue, -6, -8.439646701e-11},
               {OGIVE_GELU_TANH, kValue, 1 + 0x1p-12, 0.8414563934},
               {OGIVE_SILU, kValue, -90, -7.374611362e-38},
               {OGIVE_SILU, kFirst, -100, -3.682875216e-42},
               {OGIVE_SILU, kSecond, 40, -1.614374617e-16},
               {OGIVE_MISH, kValue, 100, 100},
               {OGIVE_ELU, kFirst, -20, 2.061153622e-9}};
  for (const auto& c : cases) {
    SCOPED_TRACE(c.y);
    const auto exact = truth<double>(c.activation, c.x, parameter_of(c.activation).fallback);
    EXPECT_NEAR(exact[c.function] / c.y, 1, 1e-9);
    EXPECT_NEAR(at<double>(c.activation, c.function, c.x) / c.y, 1, 1e-9);
    EXPECT_LE(error_of(c.function, c.x, at(c.activation, c.function, c.x), c.y),
              error_bound<float>(c.function));
  }
}

}  // namespace
}  // namespace ogive::oracle
