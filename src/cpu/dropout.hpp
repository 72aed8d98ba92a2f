// The random numbers of up to a tile of elements, and dropout by them.
#pragma once

#include "cpu/tile.hpp"

namespace ogive::OGIVE_TARGET {

// In both, `first` numbers the first element in the whole array, and `count` is a multiple of
// kStepCount. Element i takes word i % 4 of counter i / 4.

// Writes numbers of V's type between 0 and 1.
template <class V>
void draw_uniform(const Formula& f, std::uint64_t first, int count, std::byte* to);

// Multiplies floats by dropout's factors. `to` may be `from`.
void apply_dropout(const Formula& f, std::uint64_t first, int count, const std::byte* from,
                   std::byte* to);

}  // namespace ogive::OGIVE_TARGET
