// The operations that can have a subnormal result, done so that none of their steps has one.
// Intel's processors stall for over a hundred cycles where arithmetic reads or makes such a number.
#pragma once

#include "lanes/lanes.hpp"

namespace ogive::OGIVE_TARGET {

// A formula's last step, base - factor * other, which converts to its result.
template <class V>
struct Unrounded {
  V base, factor, other;

  OGIVE_INLINE operator V() const { return fma(-factor, other, base); }
};

inline constexpr std::uint32_t kLeastNormalBits = 1U << Floats::kFractionBits;

// The bits of that result, given the lanes in which it is subnormal or zero and the base is a zero
// of its sign. There the base becomes the least normal number, which leaves the rounding as it is,
// and is taken off again as an integer.
OGIVE_INLINE Floats round_lifted(const Unrounded<Floats>& y, Floats::Mask lifted) {
#ifdef OGIVE_NATIVE_MASKS
  const Floats::Bits base = lifted ? bits(y.base) | kLeastNormalBits : bits(y.base);
  const Floats::Bits sum = bits(fma(-y.factor, y.other, Floats::from_bits(base)));
  return Floats::from_bits(lifted ? sum - kLeastNormalBits : sum);
#else
  const Floats::Bits lift = lifted ? Floats::Bits{} + kLeastNormalBits : Floats::Bits{};
  const Floats sum = fma(-y.factor, y.other, Floats::from_bits(bits(y.base) | lift));
  return Floats::from_bits(bits(sum) - lift);
#endif
}

// The same for any last step. A copy of the product, raised far enough, shows which lanes to lift.
OGIVE_INLINE Floats round_without_underflow(const Unrounded<Floats>& y) {
  const Floats raised = y.factor * (y.other * -0x1p64);
  const Floats size = select(equal(y.base, 0.0), abs(raised), Floats(0.0));
  const Floats::Mask nonzero = size > 0.0;
  const Floats::Mask tiny = size < 0x1p-62;
  const Floats::Mask lifted = nonzero & tiny;
  return round_lifted({select(lifted, flip_sign(Floats(0.0), raised), y.base), y.factor, y.other},
                      lifted);
}

template <class V>
OGIVE_INLINE V round_without_underflow(V rounded) {
  return rounded;
}

// The bits of a * b. In float64 it is exact, and conversions do not stall.
OGIVE_INLINE Floats multiply_without_underflow(Floats a, Floats b) {
  using native::half_as_doubles;
  return Floats::wrap(native::doubles_as_floats(half_as_doubles<0>(a.v) * half_as_doubles<0>(b.v),
                                                half_as_doubles<1>(a.v) * half_as_doubles<1>(b.v)));
}

}  // namespace ogive::OGIVE_TARGET
