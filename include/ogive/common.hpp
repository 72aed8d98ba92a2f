// What the C++ interface's calls share: errors, options, and views of ranges.
#pragma once

#include <cstdint>
#include <ranges>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "ogive/ogive.h"

namespace ogive {

// A refused or failed call.
class Error : public std::runtime_error {
 public:
  Error(ogive_status status, const std::string& message)
      : runtime_error(message), status_(status) {}
  [[nodiscard]] ogive_status status() const noexcept { return status_; }

 private:
  ogive_status status_;
};

inline void check(ogive_status status) {
  if (status != OGIVE_OK) throw Error(status, ogive_last_error());
}

// ogive_options with its defaults.
struct Options : ogive_options {
  Options() : ogive_options(OGIVE_OPTIONS_INIT) {}
};

// The dtype of an element type. Specialise it for your own 16-bit and fp8 types.
template <class T>
inline constexpr ogive_dtype dtype_of = -1;
template <>
inline constexpr ogive_dtype dtype_of<float> = OGIVE_FLOAT32;
template <>
inline constexpr ogive_dtype dtype_of<double> = OGIVE_FLOAT64;
template <>
inline constexpr ogive_dtype dtype_of<std::int8_t> = OGIVE_INT8;
template <>
inline constexpr ogive_dtype dtype_of<std::uint8_t> = OGIVE_UINT8;

template <class R>
concept Elements = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
    (dtype_of<std::ranges::range_value_t<R>> >= 0);

// A span, vector or array as one row.
template <Elements R>
ogive_view view(R&& range) {
  return ogive_dense(std::ranges::data(range), dtype_of<std::ranges::range_value_t<R>>, 1,
                     static_cast<std::int64_t>(std::ranges::size(range)));
}

// The same as a row-major matrix.
template <Elements R>
ogive_view view(R&& range, std::int64_t rows, std::int64_t cols) {
  const ogive_view row = view(range);
  // Dividing cannot overflow.
  if (cols == 0 ? row.cols != 0 : row.cols % cols != 0 || row.cols / cols != rows) {
    throw Error(OGIVE_INVALID_ARGUMENT, std::to_string(row.cols) + " elements are not " +
                                            std::to_string(rows) + " rows of " +
                                            std::to_string(cols));
  }
  return ogive_dense(row.data, row.dtype, rows, cols);
}

// Arguments convert to these from an ogive_view, or from a range as one row.
struct Input : ogive_view {
  Input(const ogive_view& view) : ogive_view(view) {}
  template <Elements R>
  Input(R&& range) : ogive_view(view(range)) {}
};

struct Output : ogive_view {
  Output(const ogive_view& view) : ogive_view(view) {}
  template <Elements R>
  requires std::ranges::output_range<R, std::ranges::range_value_t<R>> Output(R&& range)
      : ogive_view(view(range)) {}
};

}  // namespace ogive
