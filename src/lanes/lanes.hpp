// Lanes<T>: as many floats or doubles as one register of the target holds, with infix operators.
//
// The build names a target in OGIVE_TARGET and its primitives in OGIVE_PRIMITIVES. Everything
// written over lanes goes in that target's namespace. Each operation gives the same bits on every
// target, NaN payloads aside. A target's `native` namespace supplies:
//
//   Vector<T>            the register type: a compiler vector, or T itself
//   kRegisters           how many of them there are
//   kLargestTable        the most entries that `lookup` reads quickly: 8 or 32
//   fma(a, b, c)         a * b + c, rounded once
//   min(a, b), max(a, b) a < b ? a : b and a > b ? a : b, so a NaN or a tie gives b
//   min_abs(x, limit)    min(limit, |x|), with any result for NaN
//   lookup<N>(t, i)      t[i % N] of floats, for N = kLargestTable
//   half_as_doubles<H>   the first (0) or second (1) half of a register of floats
//   doubles_as_floats(a, b)  the reverse, rounded. One lane has only a first half
//   all(mask)            whether a comparison held in every lane
//   interleave<H>(a, b)  64-bit lane H of a and then of b, from each 128 bits; not for one lane
//   multiply_wide(a, b)  the 64-bit product of the low halves of 64-bit lanes
//   widen<N>, narrow<N>  N-byte unsigned integers in memory, to and from 32-bit lanes that fit
//
// and, where it defines the macro, a quicker way to do what otherwise has a general one:
//
//   OGIVE_NATIVE_HALF      widen_half, narrow_half: float16 in memory
//   OGIVE_NATIVE_BFLOAT    widen_bfloat, narrow_bfloat: bfloat16 in memory, with its subnormals
//   OGIVE_NATIVE_PRODUCT   product(a, b): see below
//   OGIVE_NATIVE_QUOTIENT  quotient(a, b) for floats: see below
//   OGIVE_NATIVE_SCALE     scale(x, n): x * 2^floor(n)
//   OGIVE_NATIVE_ORDERED   are_numbers(a, b): the mask of lanes in which neither is NaN
//   OGIVE_NATIVE_POSITIVE_PART  positive_part(x): max(-0, x)
//   OGIVE_NATIVE_STEP      unit_step(x): see below
//   OGIVE_NATIVE_MASKS     an operation takes a mask at no cost, so `select` beats bitwise logic;
//                          and all_less, all_numbers for floats: see below
//   OGIVE_NATIVE_DIVIDER   a division costs less than a few look-ups
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/inline.hpp"

#ifndef OGIVE_TARGET
#define OGIVE_TARGET scalar
#define OGIVE_PRIMITIVES "lanes/scalar.hpp"
#endif
#include OGIVE_PRIMITIVES

namespace ogive::OGIVE_TARGET {

template <class To, class From>
OGIVE_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
struct Lanes {
  using Scalar = T;
  using Native = native::Vector<T>;
  using Unsigned = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  using Bits = native::Vector<Unsigned>;
  using Mask = decltype(Native{} < Native{});

  // NOLINTNEXTLINE(bugprone-sizeof-expression): a scalar target has one lane
  static constexpr int kCount = sizeof(Native) / sizeof(T);
  static constexpr int kLargestTable = native::kLargestTable;
  static constexpr int kFractionBits = sizeof(T) == 4 ? 23 : 52;
  static constexpr Unsigned kSignBit = Unsigned{1} << (8 * sizeof(T) - 1);

  Native v;

  Lanes() = default;
  // Implicit, so that formulas can hold plain numbers. Subtracting +0 keeps the sign of a zero.
  OGIVE_INLINE Lanes(double c) : v(static_cast<T>(c) - Native{}) {}

  static OGIVE_INLINE Lanes wrap(Native v) {
    Lanes lanes;
    lanes.v = v;
    return lanes;
  }
  static OGIVE_INLINE Lanes from_bits(Bits b) { return wrap(bit_cast<Native>(b)); }
  static OGIVE_INLINE Lanes load(const void* from) {
    Native v;
    __builtin_memcpy(&v, from, sizeof v);
    return wrap(v);
  }
  OGIVE_INLINE void store(void* to) const { __builtin_memcpy(to, &v, sizeof v); }

  template <int N>
  static OGIVE_INLINE Lanes lookup(const T (&table)[N], Bits index) {
    return wrap(native::lookup<N>(table, index));
  }
  static OGIVE_INLINE bool all(Mask mask) { return native::all(mask); }

  friend OGIVE_INLINE Bits bits(Lanes a) { return bit_cast<Bits>(a.v); }

  friend OGIVE_INLINE Lanes operator+(Lanes a, Lanes b) { return wrap(a.v + b.v); }
  friend OGIVE_INLINE Lanes operator-(Lanes a, Lanes b) { return wrap(a.v - b.v); }
  friend OGIVE_INLINE Lanes operator*(Lanes a, Lanes b) { return wrap(a.v * b.v); }
  friend OGIVE_INLINE Lanes operator/(Lanes a, Lanes b) { return wrap(a.v / b.v); }
  friend OGIVE_INLINE Lanes operator-(Lanes a) { return wrap(-a.v); }

  friend OGIVE_INLINE Mask operator<(Lanes a, Lanes b) { return a.v < b.v; }
  friend OGIVE_INLINE Mask operator>(Lanes a, Lanes b) { return a.v > b.v; }
  friend OGIVE_INLINE Mask operator<=(Lanes a, Lanes b) { return a.v <= b.v; }
  friend OGIVE_INLINE Mask operator>=(Lanes a, Lanes b) { return a.v >= b.v; }
  friend OGIVE_INLINE Mask equal(Lanes a, Lanes b) { return a.v == b.v; }
  friend OGIVE_INLINE Mask is_number(Lanes a) { return equal(a, a); }

  friend OGIVE_INLINE Lanes fma(Lanes a, Lanes b, Lanes c) {
    return wrap(native::fma(a.v, b.v, c.v));
  }
  friend OGIVE_INLINE Lanes min(Lanes a, Lanes b) { return wrap(native::min(a.v, b.v)); }
  friend OGIVE_INLINE Lanes max(Lanes a, Lanes b) { return wrap(native::max(a.v, b.v)); }
  friend OGIVE_INLINE Lanes min_abs(Lanes x, Lanes limit) {
    return wrap(native::min_abs(x.v, limit.v));
  }
  friend OGIVE_INLINE Lanes abs(Lanes a) { return from_bits(bits(a) & ~kSignBit); }
  // a, negated where the sign bit of `sign` is set.
  friend OGIVE_INLINE Lanes flip_sign(Lanes a, Lanes sign) {
    return from_bits(bits(a) ^ (bits(sign) & kSignBit));
  }
  friend OGIVE_INLINE Lanes select(Mask m, Lanes yes, Lanes no) { return wrap(m ? yes.v : no.v); }
};

using Floats = Lanes<float>;
using Doubles = Lanes<double>;

// x * power, where power is 2^floor(exponent) or, if that is subnormal, zero. Then it may be
// either.
template <class V>
OGIVE_INLINE V times_power(V x, [[maybe_unused]] V power, [[maybe_unused]] V exponent) {
#ifdef OGIVE_NATIVE_SCALE
  return V::wrap(native::scale(x.v, exponent.v));
#else
  return x * power;
#endif
}

#ifdef OGIVE_NATIVE_DIVIDER
inline constexpr bool kPrefersDivision = true;
#else
inline constexpr bool kPrefersDivision = false;
#endif

// x if it is positive, +0 or NaN, and otherwise -0.
template <class V>
OGIVE_INLINE V positive_part(V x) {
#ifdef OGIVE_NATIVE_POSITIVE_PART
  return V::wrap(native::positive_part(x.v));
#else
  return max(-0.0, x);
#endif
}

// -0 if x is negative, NaN if it is NaN, and otherwise 1.
template <class V>
OGIVE_INLINE V unit_step(V x) {
#ifdef OGIVE_NATIVE_STEP
  return V::wrap(native::unit_step(x.v));
#else
  return select(x >= 0.0, V(1.0), positive_part(x));
#endif
}

template <class V>
OGIVE_INLINE typename V::Mask are_numbers(V a, V b) {
#ifdef OGIVE_NATIVE_ORDERED
  return native::are_numbers(a.v, b.v);
#else
  const typename V::Mask first = is_number(a);
  const typename V::Mask second = is_number(b);
  return first & second;
#endif
}

template <class V>
OGIVE_INLINE bool all_numbers(V a, V b) {
#ifdef OGIVE_NATIVE_MASKS
  if constexpr (sizeof(typename V::Scalar) == 4) return native::all_numbers(a.v, b.v);
#endif
  return V::all(are_numbers(a, b));
}

OGIVE_INLINE bool all_less(Floats a, Floats b) {
#ifdef OGIVE_NATIVE_MASKS
  return native::all_less(a.v, b.v);
#else
  return Floats::all(a < b);
#endif
}

// a * b, except that zero times infinity is zero. A factor can overflow where the inputs are
// finite, and finite inputs never give NaN. A NaN factor still does.
template <class V>
OGIVE_INLINE V product(V a, V b) {
#ifdef OGIVE_NATIVE_PRODUCT
  return V::wrap(native::product(a.v, b.v));
#else
  const V ab = a * b;
  const V fallback = select(is_number(a + b), V(0.0), ab);
  return select(is_number(ab), ab, fallback);
#endif
}

// a / b, for b from 1/2 to 2^20 and a below 2^100 in size, or NaN. A quotient below 2^-102 may be a
// little off, so the caller must scale such a one to zero.
template <class V>
OGIVE_INLINE V quotient(V a, V b) {
#ifdef OGIVE_NATIVE_QUOTIENT
  if constexpr (sizeof(typename V::Scalar) == 4) return V::wrap(native::quotient(a.v, b.v));
#endif
  return a / b;
}

// A NaN stays one.
template <class V>
OGIVE_INLINE V clamp(V x, V low, V high) {
  return min(high, max(low, x));
}

}  // namespace ogive::OGIVE_TARGET
