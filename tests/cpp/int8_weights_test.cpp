// Making int8 weights, and verifying stored ones.
#include <array>

#include "api/quantized.hpp"
#include "linear/quantized.hpp"
#include "linear_layer.hpp"
#include "ogive/ogive.hpp"

namespace ogive::test {
namespace {

using testing::int8::kGroup;
using testing::int8::kRun;
using testing::int8::Weights;

class StoredFormat : public ::testing::TestWithParam<const WeightFormat*> {};

INSTANTIATE_TEST_SUITE_P(Every, StoredFormat,
                         ::testing::ValuesIn(kInt8Formats.begin(), kInt8Formats.end()),
                         [](const auto& test) { return test.param->name; });

TEST(Int8, EveryTargetWritesTheSameBytesFromEitherLayout) {
  Layer layer({.in = 300, .out = 170, .format = &kNewestInt8, .weight_order = Order::kRows});
  for (int k = 0; k < 300; ++k) layer.weight.set(k, 21, 0);
  layer.weights_changed();
  EXPECT_EQ(Weights(layer.stored).stored(), layer.stored);
  const std::vector<double> values = layer.weight.values();
  for (const bool out_in : {false, true}) {
    std::vector<float> weight(values.size());
    for (int i = 0; i < 300 * 170; ++i) weight[out_in ? i % 170 * 300 + i / 170 : i] = values[i];
    const std::int64_t shape[] = {out_in ? 170 : 300, out_in ? 300 : 170};
    const std::int64_t strides[] = {shape[1], 1};
    const Array array = {"weight", weight.data(), 2, shape, strides, 4, OGIVE_FLOAT32};
    for (const cpu::Backend& backend : cpu::available_backends()) {
      std::vector stored(layer.stored.size(), std::byte{0xFF});
      Backwards backwards = {3};
      check(run_quantize(&array, out_in, stored.data(), stored.size(), &backwards.executor,
                         &backend));
      EXPECT_EQ(stored, layer.stored) << backend.name << ", " << out_in;
    }
  }
}

// Why every target refuses the weights, which have the right sums and checksum.
std::string refusal_of(const Weights& weights) {
  std::vector<std::byte> stored = weights.stored();
  const ogive_quantized* opened = nullptr;
  check(ogive_quantized_open(stored.data(), stored.size(), &opened));
  cpu::linear::Weight weight = {};
  check(read_quantized(opened, "weight", weight));
  for (const cpu::Backend& backend : cpu::available_backends()) {
    EXPECT_EQ(find_damaged_output(backend, weight),
              find_damaged_output(cpu::available_backends()[0], weight));
  }
  return ogive_quantized_verify(opened) == OGIVE_OK ? "none" : ogive_last_error();
}

TEST_P(StoredFormat, VerifyingChecksEveryBound) {
  const auto refusal = [](int first, std::array<int, 8> octet) {
    Weights weights(GetParam()->version, kGroup + kRun, 20);
    const int group = first / kGroup;
    for (int i = 0; i < 8; ++i) {
      const int at = first % kGroup + i / 2 * weights.depth(group) / 4 + i % 2;
      weights.at(first % 20, group).codes[at] = octet[i];
    }
    return refusal_of(weights);
  };
  for (int first = 0; first < kGroup + kRun / 4; first += 2) {
    if (first % kGroup >= kGroup / 4) continue;
    const std::string damaged =
        "the quantised weight is damaged at output " + std::to_string(first % 20);
    const std::string if_bounded = GetParam()->weight_norm != 0 ? damaged : "none";
    EXPECT_EQ(refusal(first, {102, 0, 0, -102, 102, 0, 0, 102}), "none");
    EXPECT_EQ(refusal(first, {102, 0, 0, -102, 102, 1, 0, 102}), if_bounded);
    EXPECT_EQ(refusal(first, {127, 127, 127, 127, 127, 127, 127, 127}), if_bounded);
    EXPECT_EQ(refusal(first, {-128}), damaged);
    EXPECT_EQ(refusal(first, {0, -128, 0, -128, 0, -128, 0, -128}), damaged);
  }
}

TEST(Int8, VerifyingRefusesNumbersThatAreNotFinite) {
  const auto refusal = [](auto damage) {
    Weights weights(kNewestInt8.version, 70, 5);
    damage(weights);
    return refusal_of(weights);
  };
  const std::string at = "the quantised weight is damaged at ";
  EXPECT_EQ(refusal([](Weights& w) { w.factors[127] = NAN; }), at + "input 127");
  EXPECT_EQ(refusal([](Weights& w) { w.means[3] = INFINITY; }), at + "input 3");
  EXPECT_EQ(refusal([](Weights& w) { w.at(2, 0).mean = INFINITY; }), at + "output 2");
  EXPECT_EQ(refusal([](Weights& w) { w.at(4, 0).scale = -1; }), at + "output 4");
}

TEST(Int8, EveryFlippedBitIsRefused) {
  std::vector<std::byte> stored = Layer({.in = 60, .out = 9, .format = &kNewestInt8}).stored;
  for (std::size_t bit = 0; bit < 8 * stored.size(); ++bit) {
    stored[bit / 8] ^= std::byte{1} << bit % 8;
    const ogive_quantized* opened = nullptr;
    EXPECT_TRUE(ogive_quantized_open(stored.data(), stored.size(), &opened) != OGIVE_OK ||
                ogive_quantized_verify(opened) != OGIVE_OK)
        << bit;
    stored[bit / 8] ^= std::byte{1} << bit % 8;
  }
}

TEST(Int8, QuantizingRefusesBadArgumentsAndWritesNothing) {
  std::vector<float> values(6);
  const ogive_view weight = view(values, 2, 3);
  const std::vector untouched(quantize_weight(weight).size(), std::byte{7});
  std::vector<std::byte> stored = untouched;
  const auto expect_refused = [&](std::size_t bytes, const char* message) {
    EXPECT_EQ(ogive_quantize_weight(&weight, stored.data(), bytes, nullptr),
              OGIVE_INVALID_ARGUMENT);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, message, ogive_last_error());
    EXPECT_EQ(stored, untouched);
  };
  expect_refused(stored.size() - 1, "but 2 inputs by 3 outputs take 1728");
  values[5] = INFINITY;
  expect_refused(stored.size(), "weight[1, 2] is not finite");
  std::size_t bytes = 0;
  EXPECT_EQ(ogive_quantized_size(-1, 3, &bytes), OGIVE_INVALID_ARGUMENT);
  EXPECT_EQ(ogive_quantized_size(3, INT64_MAX, &bytes), OGIVE_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace ogive::test
