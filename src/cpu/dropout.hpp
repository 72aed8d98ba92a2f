// The random numbers of up to a tile of elements.
#pragma once

#include "cpu/tile.hpp"

namespace ogive::OGIVE_TARGET {

// Writes numbers of V's type between 0 and 1. `first` numbers the first element in the whole array,
// and `count` is a multiple of kStepCount. Element i takes word i % 4 of counter i / 4.
template <class V>
void draw_uniform(const Formula& f, std::uint64_t first, int count, std::byte* to);

}  // namespace ogive::OGIVE_TARGET
