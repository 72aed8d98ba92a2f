// What the x86 int8 kernels share, at either width of register.
#pragma once

#include "linear/kernels/int8.hpp"

namespace ogive::OGIVE_TARGET::int8 {

using Integers = native::Vector<std::int32_t>;

struct X86Dot {
  using Sum = Integers;
  static constexpr int kQuads = 1;

  static OGIVE_INLINE Integers weights(const std::byte* at) { return read<Integers>(at, 0); }
  static OGIVE_INLINE Floats finish(Sum sum) {
    return Floats::wrap(__builtin_convertvector(sum, Floats::Native));
  }
  static OGIVE_INLINE Integers in_every_lane(std::uint32_t quad) {
    return Integers{} + static_cast<std::int32_t>(quad);
  }
};

}  // namespace ogive::OGIVE_TARGET::int8
