// Tokens and sums as plain rows of floats, for the kernels that put outputs or inputs in the lanes.
#pragma once

#include "cpu/part.hpp"
#include "cpu/tile.hpp"
#include "formats/formats.hpp"
#include "linear/kernel.hpp"

namespace ogive::OGIVE_TARGET {

namespace linear = cpu::linear;

using linear::kLine;
using linear::Matrix;
using linear::Packed;
using linear::round_up;
using linear::Rows;

OGIVE_INLINE float* row_of(const Packed& rows, std::int64_t token) {
  return rows.data + token * rows.features + rows.offset;
}

// Calls use(format) for the type of a Matrix.
template <class Use>
OGIVE_INLINE void with_float_format(ogive_dtype dtype, Use use) {
  if (dtype == OGIVE_FLOAT32) return use(Float32{});
  if (dtype == OGIVE_BFLOAT16) return use(BFloat16{});
  use(Float16{});
}

OGIVE_INLINE Run run_in(const Rows& matrix, std::int64_t row, std::int64_t col, int count) {
  return {{matrix.at(row, col), matrix.dtype, 0, 1}, matrix.col_stride, count};
}

// Copies a matrix as floats, in rows `pitch` apart, and pads each with zeros to a whole kLine.
void widen_rows(const Rows& from, float* to, std::int64_t pitch);

// The functions of a Packing.
void pack_rows(const Rows& x, const linear::Weight& weight, std::int64_t first_input,
               const Packed& tokens);
void fill_rows(const Matrix& bias, std::int64_t count, const Packed& sums);
void activate_rows(const Formula& formula, const Packed& x, const Packed& sums, std::int64_t count);
void store_rows(const Packed& sums, const Rows& y);

// What is prefetched may lie outside any array, so it is named by a number and not a pointer.
OGIVE_INLINE std::uintptr_t address(const void* at) { return reinterpret_cast<std::uintptr_t>(at); }
OGIVE_INLINE void prefetch_to_l2(std::uintptr_t at) {
  __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace ogive::OGIVE_TARGET
