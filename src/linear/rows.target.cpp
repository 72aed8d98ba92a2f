#include "linear/rows.hpp"

#include <cstring>

#include "cpu/activate.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

constexpr int kCount = Floats::kCount;
constexpr int kPiece = kTileCount<Floats>;

// How many of a row's elements can be moved in whole registers.
std::int64_t in_registers(const Rows& matrix) {
  return matrix.col_stride == size_of(matrix.dtype) ? matrix.cols - matrix.cols % kCount : 0;
}

}  // namespace

void widen_rows(const Rows& from, float* to, std::int64_t pitch) {
  const std::int64_t body = in_registers(from);
  const std::int64_t end = round_up(from.cols, kLine);
  for (std::int64_t row = 0; row < from.rows; ++row, to += pitch) {
    const std::byte* const elements = from.at(row, 0);
    with_float_format(from.dtype, [&](auto format) OGIVE_LAMBDA {
      for (std::int64_t col = 0; col < body; col += kCount) {
        format.load(elements + col * format.kSize).store(to + col);
      }
    });
    for_each_piece({body, from.cols}, kPiece, [&](std::int64_t col, int count) OGIVE_LAMBDA {
      Tile spare;
      std::memcpy(to + col, load_tile<Floats>(run_in(from, row, col, count), spare),
                  count * sizeof(float));
    });
    for (std::int64_t col = from.cols; col < end; ++col) to[col] = 0;
  }
}

void pack_rows(const Rows& x, const linear::Weight& /*weight*/, std::int64_t /*first_input*/,
               const Packed& tokens) {
  widen_rows(x, row_of(tokens, 0), tokens.features);
}

void fill_rows(const Matrix& bias, std::int64_t count, const Packed& sums) {
  const std::size_t bytes = round_up(count, kLine) * sizeof(float);
  float* const first = row_of(sums, 0);
  if (bias.rows == 0) std::memset(first, 0, bytes);
  widen_rows(bias, first, 0);
  for (std::int64_t t = 1; t < sums.tokens; ++t) std::memcpy(row_of(sums, t), first, bytes);
}

void activate_rows(const Formula& formula, const Packed& x, const Packed& sums,
                   std::int64_t count) {
  const bool adjacent = count == sums.features;
  for (std::int64_t t = 0; t < (adjacent ? 1 : sums.tokens); ++t) {
    float* const row = row_of(sums, t);
    activate(formula, row_of(x, t), row, row, adjacent ? count * sums.tokens : count);
    // The padding meets weights of zero, so it must not be left infinite.
    for (std::int64_t i = count; i % kLine != 0; ++i) row[i] = 0;
  }
}

void store_rows(const Packed& sums, const Rows& y) {
  const std::int64_t body = in_registers(y);
  for (std::int64_t t = 0; t < y.rows; ++t) {
    const float* const row = row_of(sums, t);
    std::byte* const elements = y.at(t, 0);
    with_float_format(y.dtype, [&](auto format) OGIVE_LAMBDA {
      for (std::int64_t col = 0; col < body; col += kCount) {
        format.store(elements + col * format.kSize, Floats::load(row + col));
      }
    });
    for_each_piece({body, y.cols}, kPiece, [&](std::int64_t col, int count) OGIVE_LAMBDA {
      Tile tile = {};
      std::memcpy(tile.bytes, row + col, count * sizeof(float));
      store_tile<Floats>(run_in(y, t, col, count), tile.bytes);
    });
  }
}

}  // namespace ogive::OGIVE_TARGET
