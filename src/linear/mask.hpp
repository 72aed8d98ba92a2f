// Calls with a token mask. The kept tokens are multiplied as if they were the only ones.
#pragma once

#include <cstring>
#include <limits>

#include "linear/weights.hpp"

namespace ogive::cpu::linear {

inline void zero_row(const Rows& y, std::int64_t row) {
  const std::int64_t size = size_of(y.dtype);
  if (y.col_stride == size) {
    std::memset(y.at(row, 0), 0, y.cols * size);
    return;
  }
  for (std::int64_t col = 0; col < y.cols; ++col) std::memset(y.at(row, col), 0, size);
}

// Zeroes the rows of y whose byte of the mask is zero, and calls run(problem) for the others. It
// is not inlined, so that only calls with a mask take the stack for its list of rows.
template <class Problem, class Run>
[[gnu::noinline]] void run_kept(Problem problem, const std::uint8_t* mask, Run run) {
  constexpr std::int64_t kMostKept = 16 * kMaxBatch;
  constexpr std::int64_t kLongest = std::numeric_limits<std::int32_t>::max();
  const Rows x = problem.x;
  const Rows y = problem.y;
  std::int32_t index[kMostKept];
  for (std::int64_t row = 0; row < y.rows && y.cols != 0;) {
    const std::int64_t first = row;
    std::int64_t kept = 0;
    for (; row < y.rows && kept < kMostKept && row - first < kLongest; ++row) {
      if (mask[row] == 0) {
        zero_row(y, row);
      } else {
        index[kept++] = static_cast<std::int32_t>(row - first);
      }
    }
    problem.x = x.chosen(first, index, kept);
    problem.y = y.chosen(first, index, kept);
    run(problem);
  }
}

}  // namespace ogive::cpu::linear
