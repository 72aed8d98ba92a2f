// Which elements make up one thread's part of a job.
#pragma once

#include "cpu/share.hpp"

namespace ogive::OGIVE_TARGET {

using cpu::for_each_piece;
using cpu::Range;
using cpu::share;

// Calls visit(row, columns) for the part's share of the elements. Rows are cut only between the
// blocks that share a scale.
template <class Visit>
OGIVE_INLINE void for_each_row(const Job& job, cpu::Part part, Visit visit) {
  if (part.count == 1) {
    for (std::int64_t row = 0; row < job.rows; ++row) visit(row, Range{0, job.cols()});
    return;
  }
  const std::int64_t strips = divide_up(job.cols(), kScaleBlock);
  const Range mine = share(job.rows * strips, 1, part);
  for (std::int64_t row = mine.begin / strips; row * strips < mine.end; ++row) {
    const std::int64_t first = mine.begin - lesser(mine.begin, row * strips);
    const std::int64_t last = lesser(strips, mine.end - row * strips);
    visit(row, Range{first * kScaleBlock, lesser(job.cols(), last * kScaleBlock)});
  }
}

// Looks the part's results up in a table of every narrow input's, if that is the quicker way.
bool run_by_table(const Job& job, cpu::Part part);

// Computes them.
void run_by_formula(const Job& job, cpu::Part part);

}  // namespace ogive::OGIVE_TARGET
