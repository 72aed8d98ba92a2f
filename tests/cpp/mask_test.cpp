// The token mask with every kernel, and the embedding look-up.
#include <limits>

#include "ffn_block.hpp"
#include "linear_layer.hpp"

namespace ogive::test {
namespace {

// Runs of kept and skipped tokens, as padded sentences have.
std::vector<std::uint8_t> mask_of(std::int64_t tokens, int period, int kept) {
  std::vector<std::uint8_t> mask(tokens);
  for (std::int64_t i = 0; i < tokens; ++i) mask[i] = i % period < kept ? 1 + i % 255 : 0;
  return mask;
}

// The skipped tokens are NaN, and the results must be those of a call on the others alone.
template <class Operator, class Recipe>
void expect_masked(Recipe recipe, const std::vector<std::uint8_t>& mask) {
  Operator whole(recipe);
  recipe.tokens -= std::ranges::count(mask, 0);
  Operator alone(recipe);
  alone.weights = whole.weights;
  whole.options.mask = mask.data();
  const std::vector<double> x = whole.x.values();
  for (std::int64_t token = 0, row = 0; token < std::ssize(mask); ++token) {
    for (std::int64_t i = 0; i < recipe.in; ++i) {
      if (mask[token] == 0) {
        whole.x.set(token, i, std::numeric_limits<float>::quiet_NaN());
      } else {
        alone.x.set(row, i, static_cast<float>(x[token * recipe.in + i]));
      }
    }
    if (mask[token] != 0) ++row;
  }
  for (const Target& target : alone.targets()) {
    const std::vector<double> kept = alone.run(target);
    std::vector<double> want;
    auto next = kept.begin();
    for (const std::uint8_t byte : mask) {
      for (std::int64_t i = 0; i < recipe.out; ++i) want.push_back(byte != 0 ? *next++ : 0);
    }
    EXPECT_EQ(whole.run(target), want) << target.name << ": " << recipe;
  }
}

TEST(Mask, KeptTokensGiveWhatTheyWouldAloneAndTheOthersZeros) {
  for (const WeightFormat* format : cpu::linear::kWeightFormats) {
    for (const auto& [tokens, period, kept] :
         {std::array{9, 1, 0}, {9, 1, 1}, {9, 4, 1}, {70, 9, 5}, {450, 30, 17}}) {
      const std::vector<std::uint8_t> mask = mask_of(tokens, period, kept);
      for (const Order order : kDenseOrders) {
        const ogive_dtype type = order == Order::kRows ? OGIVE_FLOAT32 : OGIVE_BFLOAT16;
        expect_masked<Layer>(
            LayerRecipe{tokens, 70, 21, format, true, order, order, type, type, type, OGIVE_GELU},
            mask);
      }
    }
  }
}

TEST(Mask, WithMoreTokensThanAreListedAtOnce) {
  expect_masked<Layer>(LayerRecipe{7000, 3, 2, &kNewestInt8}, mask_of(7000, 10, 9));
}

TEST(Mask, InABlock) {
  Recipe recipe;
  recipe.tokens = 70;
  recipe.gated = true;
  expect_masked<Block>(recipe, mask_of(70, 9, 5));
}

TEST(Mask, IsRefusedWhereItCannotApply) {
  std::vector<float> x(4);
  const std::vector<std::uint8_t> mask(4);
  const ogive_view row = view(x, 1, 4);
  Options options;
  options.mask = mask.data();
  EXPECT_EQ(ogive_forward(OGIVE_GELU, &row, &row, &options), OGIVE_UNSUPPORTED);

  Layer layer({});
  layer.options.mask = static_cast<const std::uint8_t*>(layer.y.view().data);
  std::vector<std::byte> workspace(1 << 20);
  EXPECT_EQ(ogive_linear(OGIVE_GELU, &layer.x.view(), &layer.weights, &layer.y.view(),
                         workspace.data(), workspace.size(), &layer.options),
            OGIVE_INVALID_ARGUMENT);
  EXPECT_STREQ(ogive_last_error(), "y overlaps the mask");
}

TEST(LookUp, GivesTheDequantisedRowsOrWritesNothing) {
  constexpr std::int64_t kInputs = 200;
  constexpr std::int64_t kOutputs = 37;
  for (const WeightFormat* format : cpu::linear::kWeightFormats) {
    if (!format->quantized) continue;
    const Layer layer({0, kInputs, kOutputs, format});
    const QuantizedWeight table(layer.stored);
    std::vector<float> all(kOutputs * kInputs);
    table.dequantize(ogive_transposed(view(all, kOutputs, kInputs)));
    std::vector<float> want;
    for (const int index : {36, 0, 17, 0}) {
      want.insert(want.end(), all.begin() + index * kInputs, all.begin() + (index + 1) * kInputs);
    }
    std::vector<float> rows(want.size());
    table.rows(std::array<std::int64_t, 4>{36, 0, 17, 0}, view(rows, 4, kInputs));
    EXPECT_EQ(rows, want);
    for (const std::int64_t bad : {std::int64_t{-1}, kOutputs}) {
      EXPECT_THROW(table.rows(std::array<std::int64_t, 4>{1, 2, 3, bad}, view(rows, 4, kInputs)),
                   Error);
      EXPECT_EQ(rows, want);
    }
  }
}

}  // namespace
}  // namespace ogive::test
