// Dividing a count among threads, and into pieces.
#pragma once

#include "cpu/backend.hpp"

namespace ogive::cpu {

struct Range {
  std::int64_t begin, end;
};

// The part's share of [0, total), cut at multiples of `unit`.
OGIVE_INLINE Range share(std::int64_t total, std::int64_t unit, Part part) {
  if (part.count == 1) return {0, total};
  const std::int64_t units = divide_up(total, unit);
  const auto cut = [&](std::int64_t i) OGIVE_LAMBDA {
    return lesser(total, (units / part.count * i + lesser(i, units % part.count)) * unit);
  };
  return {cut(part.index), cut(part.index + 1)};
}

// Calls visit(first, count) for pieces of at most `most`.
template <class Visit>
OGIVE_INLINE void for_each_piece(Range range, int most, Visit visit) {
  for (std::int64_t at = range.begin; at < range.end; at += most) {
    visit(at, static_cast<int>(lesser(most, range.end - at)));
  }
}

}  // namespace ogive::cpu
