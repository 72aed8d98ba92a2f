// Exponentials that fall towards zero, without ever passing through a subnormal number.
#pragma once

#include "math/generated/exponential.hpp"
#include "math/polynomial.hpp"

namespace ogive::OGIVE_TARGET {

// The number scale * mantissa, where scale holds the power of two, or is zero, and the mantissa
// carries a factor 2^-kHeadroom. Both stay normal far below the least subnormal product, so a
// result is rounded once, by the last multiplication, and meets no slow operand before that.
template <class V>
struct Scaled {
  V scale, mantissa;
};

// 2^-kLastPower is where scale becomes zero. Callers clamp their argument so as to stop there.
template <class V>
inline constexpr int kLastPower =
    (sizeof(typename V::Scalar) == 4 ? 127 : 1023) + kHeadroom<typename V::Scalar>;

// The factor that a mantissa carries.
template <class V>
inline constexpr double kUnderHeadroom = sizeof(typename V::Scalar) == 4 ? 0x1p-48 : 0x1p-96;
static_assert(kHeadroom<float> == 48 && kHeadroom<double> == 96);

// The integer n nearest to x * y. `scale` is 2^exponent, where that is n + shift + kHeadroom.
template <class V>
struct Power {
  V n, exponent, scale;

  OGIVE_INLINE Power(V x, V y, int shift = 0) {
    constexpr double kOrigin = kRounder<V> + kLastPower<V>;
    const V rounder = kOrigin + shift;
    const V sum = fma(x, y, rounder);
    n = sum - rounder;
    exponent = sum - (kOrigin - kHeadroom<typename V::Scalar>);
    scale = V::from_bits(bits(sum) << V::kFractionBits);
  }
};

// a * rate as n + rest, with the scale that stands for 2^-n, for 0 <= a * rate <= kLastPower. The
// product is never rounded.
template <class V>
struct Reduction {
  V scale, rest;

  OGIVE_INLINE Reduction(V a, Split<V> rate) {
    const Power<V> power(a, -rate.high);
    scale = power.scale;
    rest = fma(a, rate.low, fma(a, rate.high, power.n));
  }
};

template <class V, class T>
OGIVE_INLINE Split<V> spread(const Split<T>& c) {
  return {c.high, c.low};
}

template <class V>
OGIVE_INLINE Split<V> operator*(Split<V> a, Split<V> b) {
  const V high = a.high * b.high;
  return {high, fma(a.low, b.high, fma(a.high, b.low, fma(a.high, b.high, -high)))};
}

// exp(-beta * a) for one beta > 0.
template <class V>
struct Exponential {
  Split<V> rate;
  V limit;  // clamp a to this

  OGIVE_INLINE explicit Exponential(Split<V> beta)
      : rate(beta * spread<V>(kLog2E<typename V::Scalar>)), limit(V(kLastPower<V>) / rate.high) {}
  OGIVE_INLINE explicit Exponential(double beta = 1)
      : Exponential(Split<V>{beta, beta - static_cast<typename V::Scalar>(beta)}) {}

  // In float32, exp(beta * x) is about 1e-26 here.
  [[nodiscard]] OGIVE_INLINE V far_left() const { return limit * -0.5; }

  OGIVE_INLINE Scaled<V> operator()(V a) const {
    const Reduction<V> reduced(a, rate);
    return {reduced.scale, horner(kDecay<typename V::Scalar>, reduced.rest)};
  }
};

// exp(x) - 1 for x <= 0.
template <class V>
OGIVE_INLINE V expm1_negative(V x) {
  using T = typename V::Scalar;
  x = max(-45.0, x);  // from here on the result is -1
  const Power<V> power(x, kLog2E<T>.high, -kHeadroom<T>);
  const V r = fma(power.n, -kLn2<T>.low, fma(power.n, -kLn2<T>.high, x));
  return fma(power.scale, fma(r * horner(kExpm1<T>, r), r, r), power.scale - 1.0);
}

}  // namespace ogive::OGIVE_TARGET
