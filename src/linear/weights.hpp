// The operands of a matrix product, after validation. They all lie in the caller's memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/job.hpp"
#include "linear/weight_formats.hpp"

namespace ogive::cpu::linear {

// The longest side of a matrix. It keeps the size of a workspace from overflowing.
inline constexpr std::int64_t kMaxWidth = std::int64_t{1} << 31;

OGIVE_SHARED constexpr std::int64_t round_up(std::int64_t a, std::int64_t unit) {
  return divide_up(a, unit) * unit;
}

// Float32, bfloat16 or float16 elements, at any alignment.
struct Matrix {
  std::byte* data;
  std::int64_t rows, cols;
  std::int64_t row_stride, col_stride;  // in bytes
  ogive_dtype dtype;

  [[nodiscard]] OGIVE_SHARED std::byte* at(std::int64_t row, std::int64_t col) const {
    return data + row * row_stride + col * col_stride;
  }
  [[nodiscard]] OGIVE_SHARED Matrix part(std::int64_t row, std::int64_t height, std::int64_t col,
                                         std::int64_t width) const {
    return {at(row, col), height, width, row_stride, col_stride, dtype};
  }
  [[nodiscard]] OGIVE_SHARED Matrix transposed() const {
    return {data, cols, rows, col_stride, row_stride, dtype};
  }
  // Whether a column's elements lie closer together than a row's. Weights stored [out, in] do.
  [[nodiscard]] OGIVE_SHARED bool column_major() const {
    return __builtin_llabs(row_stride) <= __builtin_llabs(col_stride);
  }
};

// The tokens or the results of a call: all of a matrix's rows, or those that an index lists.
class Rows {
 public:
  Rows() = default;
  OGIVE_SHARED Rows(const Matrix& m)
      : rows(m.rows),
        cols(m.cols),
        col_stride(m.col_stride),
        dtype(m.dtype),
        data_(m.data),
        row_stride_(m.row_stride) {}

  [[nodiscard]] OGIVE_SHARED std::byte* at(std::int64_t row, std::int64_t col) const {
    return data_ + (index_ != nullptr ? index_[row] : row) * row_stride_ + col * col_stride;
  }
  [[nodiscard]] OGIVE_SHARED Rows part(std::int64_t row, std::int64_t height, std::int64_t col,
                                       std::int64_t width) const {
    Rows result = *this;
    result.rows = height;
    result.cols = width;
    result.data_ = index_ != nullptr ? data_ + col * col_stride : at(row, col);
    result.index_ = index_ != nullptr ? index_ + row : nullptr;
    return result;
  }
  // Of rows that have no index yet. The index counts from `first`.
  [[nodiscard]] Rows chosen(std::int64_t first, const std::int32_t* index,
                            std::int64_t count) const {
    Rows result = part(first, count, 0, cols);
    result.index_ = index;
    return result;
  }

  std::int64_t rows = 0, cols = 0, col_stride = 0;
  ogive_dtype dtype = OGIVE_FLOAT32;

 private:
  std::byte* data_ = nullptr;
  std::int64_t row_stride_ = 0;
  const std::int32_t* index_ = nullptr;
};

// A layer's weights have a row for each input and a column for each output. If they are quantised,
// `data` is the stored form of quantized.hpp, the type is int8 and the strides are zero.
struct Weight : Matrix {
  const WeightFormat* format = &kFloatWeights;
};

struct Layer {
  Weight weight;
  Matrix bias;  // one row, or none

  [[nodiscard]] OGIVE_SHARED std::int64_t inputs() const { return weight.rows; }
  [[nodiscard]] OGIVE_SHARED std::int64_t outputs() const { return weight.cols; }
  [[nodiscard]] OGIVE_SHARED std::int64_t size() const { return inputs() * outputs(); }
  [[nodiscard]] OGIVE_SHARED const WeightFormat& format() const { return *weight.format; }
};

// The part of a layer's weights that one call of a kernel multiplies by.
struct Slice {
  std::int64_t first_input, inputs;
  std::int64_t first_output, outputs;

  // For float weights.
  [[nodiscard]] OGIVE_SHARED Matrix of(const Matrix& weight) const {
    return weight.part(first_input, inputs, first_output, outputs);
  }
};

}  // namespace ogive::cpu::linear
