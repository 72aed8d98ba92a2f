// What the tests of matrix products share: random matrices, float64 references, and the kernels.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "linear/kernel.hpp"
#include "support/numbers.hpp"

namespace ogive::test {

using cpu::linear::kFloatWeights;
using cpu::linear::kNewestInt8;
using cpu::linear::WeightFormat;

inline constexpr auto kInt8Formats = std::span(cpu::linear::kWeightFormats).subspan<1>();

enum class Order { kRows, kColumns, kSpacedRows, kSpacedColumns, kReversed };

inline constexpr Order kOrders[] = {Order::kRows, Order::kColumns, Order::kSpacedRows,
                                    Order::kSpacedColumns, Order::kReversed};
inline constexpr Order kDenseOrders[] = {Order::kRows, Order::kColumns};
inline constexpr ogive_dtype kTypes[] = {OGIVE_FLOAT32, OGIVE_BFLOAT16, OGIVE_FLOAT16};

// By their codes. Converting each element from the definition would take most of a test's time.
inline const std::vector<float>& float16_values() {
  static const std::vector<float> values = [] {
    std::vector<float> all(1 << 16);
    for (testing::Code code = 0; code < all.size(); ++code) {
      all[code] = static_cast<float>(testing::decode({OGIVE_FLOAT16}, code));
    }
    return all;
  }();
  return values;
}

// A matrix that owns exactly the bytes it spans, at an odd address. Gaps hold NaN.
class Stored {
 public:
  Stored(std::int64_t rows, std::int64_t cols, ogive_dtype dtype, Order order, float deviation,
         std::mt19937& random)
      : view_(ogive_dense(nullptr, dtype, rows, cols)) {
    const std::int64_t gap = order == Order::kSpacedRows || order == Order::kSpacedColumns ? 2 : 1;
    if (order == Order::kColumns || order == Order::kSpacedColumns) {
      view_.row_stride = gap;
      view_.col_stride = gap * rows;
    } else {
      view_.row_stride = gap * cols;
      view_.col_stride = gap;
    }
    bytes_.assign(1 + rows * cols * gap * size_of(dtype), std::byte{0xFF});
    view_.data = bytes_.data() + 1;
    if (order == Order::kReversed && rows * cols != 0) {
      view_.data = at(rows - 1, cols - 1);
      view_.row_stride = -cols;
      view_.col_stride = -1;
    }
    std::uniform_real_distribution<float> draw(-1.75F * deviation, 1.75F * deviation);
    fill([&](std::int64_t /*row*/, std::int64_t /*col*/) { return draw(random); });
  }
  Stored(const Stored&) = delete;
  Stored& operator=(const Stored&) = delete;

  [[nodiscard]] const ogive_view& view() const { return view_; }

  // Rounds towards zero. A bfloat16 is the upper half of a float.
  void set(std::int64_t row, std::int64_t col, float value) {
    std::uint32_t bits = std::bit_cast<std::uint32_t>(value) >> shift();
    if (view_.dtype == OGIVE_FLOAT16) {
      const std::span<const float> ordered = std::span(float16_values()).first(0x7C01);
      const auto below = std::ranges::upper_bound(ordered, std::abs(value)) - ordered.begin() - 1;
      bits = std::isnan(value) ? 0x7E00 : (bits >> 31 << 15) | below;
    }
    std::memcpy(at(row, col), &bits, size());
  }

  // Sets each element to value(row, col), in row-major order.
  template <class Value>
  void fill(Value value) {
    for (std::int64_t row = 0; row < view_.rows; ++row) {
      for (std::int64_t col = 0; col < view_.cols; ++col) set(row, col, value(row, col));
    }
  }

  // In row-major order.
  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all(view_.rows * view_.cols);
    for (std::int64_t i = 0; i < view_.rows * view_.cols; ++i) {
      std::uint32_t bits = 0;
      std::memcpy(&bits, at(i / view_.cols, i % view_.cols), size());
      all[i] = view_.dtype == OGIVE_FLOAT16 ? float16_values()[bits]
                                            : std::bit_cast<float>(bits << shift());
    }
    return all;
  }

 private:
  [[nodiscard]] int size() const { return view_.dtype == OGIVE_FLOAT32 ? 4 : 2; }
  [[nodiscard]] int shift() const { return view_.dtype == OGIVE_BFLOAT16 ? 16 : 0; }
  [[nodiscard]] std::byte* at(std::int64_t row, std::int64_t col) const {
    return static_cast<std::byte*>(view_.data) +
           (row * view_.row_stride + col * view_.col_stride) * size_of(view_.dtype);
  }

  ogive_view view_;
  std::vector<std::byte> bytes_;
};

// A kernel to force, or by default the one that the library chooses.
struct Target {
  const char* name = "chosen";
  cpu::linear::Processor processor;
};

// Every kernel that this processor can run on such tokens and weights.
inline std::vector<Target> targets_for(const ogive_view& x, const ogive_view& weight,
                                       const WeightFormat& format) {
  // An axis of one element has no stride.
  const bool column_major =
      weight.rows <= 1 || weight.cols == 0 ||
      (weight.cols > 1 && std::abs(weight.row_stride) <= std::abs(weight.col_stride));
  const bool all_bfloat16 = x.dtype == OGIVE_BFLOAT16 && weight.dtype == OGIVE_BFLOAT16;
  std::vector<Target> targets;
  for (const cpu::linear::ListedKernel& row : cpu::linear::listed_kernels()) {
    if (!is_available(row)) continue;
    if (!row.kernel->takes({x.rows, &format, all_bfloat16, column_major})) continue;
    targets.push_back({row.name, {&cpu::available_backends()[row.target], row.kernel}});
  }
  EXPECT_GE(targets.size(), cpu::available_backends().size());
  return targets;
}

// Claims any number of threads, and runs the tasks itself, last first.
struct Backwards {
  std::int32_t threads;
  std::int64_t most_tasks = 0;
  ogive_executor executor = {
      [](void* self, std::int64_t count, void (*task)(void*, std::int64_t), void* argument) {
        std::int64_t& most = static_cast<Backwards*>(self)->most_tasks;
        most = std::max(most, count);
        while (count > 0) task(argument, --count);
      },
      [](void* self) { return static_cast<Backwards*>(self)->threads; }, this};
};

// True values, and how far from each a correct float32 computation may be.
struct Estimate {
  std::vector<double> value, error;
};

inline constexpr double kFloatRounding = 0x1p-24;
inline constexpr double kBFloatRounding = 0x1p-8;

// The roundings of a sum of n terms add up like a random walk, to sqrt(n) of them.
inline Estimate project(const Estimate& input, std::int64_t tokens, const Stored& weight,
                        const Stored* bias) {
  const std::int64_t depth = weight.view().rows;
  const std::int64_t width = weight.view().cols;
  const std::vector<double> w = weight.values();
  const std::vector<double> b = bias != nullptr ? bias->values() : std::vector<double>(width);
  const double rounding = (2 + std::sqrt(depth)) * kFloatRounding;
  Estimate sums = {std::vector<double>(tokens * width), std::vector<double>(tokens * width)};
  for (std::int64_t t = 0; t < tokens; ++t) {
    double* const value = sums.value.data() + t * width;
    double* const error = sums.error.data() + t * width;
    for (std::int64_t n = 0; n < width; ++n) {
      value[n] = b[n];
      error[n] = std::abs(b[n]) * rounding;
    }
    for (std::int64_t k = 0; k < depth; ++k) {
      const double term = input.value[t * depth + k];
      const double doubt = input.error[t * depth + k] + std::abs(term) * rounding;
      for (std::int64_t n = 0; n < width; ++n) {
        value[n] += term * w[k * width + n];
        error[n] += doubt * std::abs(w[k * width + n]);
      }
    }
  }
  return sums;
}

// Adds the error of storing the values in a type.
inline Estimate rounded(Estimate sums, ogive_dtype dtype) {
  for (std::size_t i = 0; dtype != OGIVE_FLOAT32 && i < sums.value.size(); ++i) {
    const double size = std::abs(sums.value[i]) + sums.error[i];
    sums.error[i] +=
        dtype == OGIVE_BFLOAT16 ? size * kBFloatRounding : std::max(size * 0x1p-11, 0x1p-25);
  }
  return sums;
}

inline ::testing::AssertionResult agrees(const std::vector<double>& got, const Estimate& want) {
  for (std::size_t i = 0; i < want.value.size(); ++i) {
    if (std::abs(got.at(i) - want.value[i]) <= want.error[i]) continue;
    return ::testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not "
                                         << want.value[i] << " within " << want.error[i];
  }
  return ::testing::AssertionSuccess();
}

}  // namespace ogive::test
