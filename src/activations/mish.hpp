// mish(x) = x * tanh(ln(1 + exp(x)))
//
// With e = exp(-|x|), the tail of the second factor is rational in e:
//   left    e * (1 + e/2) / d,   d = 1 + e + e^2/2
//   right   e^2 / d,             d = 1/2 + e + e^2
#pragma once

#include "activations/activation.hpp"
#include "math/tail.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct Mish : Activation<V> {
  static constexpr float kHardest[] = {-0.236142546F, -4.80370808F, -80.0607681F};

  template <class R>
  static R definition(R x, double /*parameter*/) {
    return x * tanh(softplus(x));
  }

  Exponential<V> exponential;

  struct Terms {
    typename V::Mask left;
    Scaled<V> decay;
    V e;
    V top;  // e/2 on the left, e on the right
    V d;

    OGIVE_INLINE Terms(V x, Scaled<V> decay) : left(x < 0.0), decay(decay) {
      // Beside 1, a tiny e only has to stay tiny; the floor keeps it and its square normal.
      e = max(decay.scale, sizeof(typename V::Scalar) == 4 ? 0x1p8 : 0x1p-8) * decay.mantissa;
      top = select(left, e * 0.5, e);
      d = fma(e, top, e) + select(left, V(1.0), V(0.5));
    }
  };

  [[nodiscard]] OGIVE_INLINE V far_left() const { return exponential.far_left(); }

  [[nodiscard]] OGIVE_INLINE Unrounded<V> value(V x) const {
    const V a = min_abs(x, exponential.limit);
    const Terms t(x, exponential(a));
    const V m = t.decay.mantissa;
    // On the left the tail is e less a share of e, whose own errors fade as e does.
    const V share = select(t.left, -fma(t.e, t.top, t.top), t.e) / t.d;
    return ramp_from_tail(x, a * t.decay.scale, fma(m, share, select(t.left, m, V(0.0))));
  }

  [[nodiscard]] OGIVE_INLINE Unrounded<V> first(V x) const {
    const V a = magnitude(x, exponential.limit);
    const Terms t(x, exponential(a));
    const V k = fma(a, t.e, a);
    const V numerator = select(t.left, fma(t.top, t.d, t.d - k), t.e * (t.d - k));
    const V tail = t.decay.mantissa * numerator / (t.d * t.d);
    const V scale = select(t.left, -t.decay.scale, t.decay.scale);
    return {select(t.left, V(0.0), V(1.0)), scale, tail};
  }

  [[nodiscard]] OGIVE_INLINE V second(V x) const {
    const V a = magnitude(x, exponential.limit);
    const Terms t(x, exponential(a));
    const V e = t.e;
    const V left = fma(fma(fma(1.0 + a, e, fma(a, 1.5, 3.0)), e, 4.0 - a), e, 2.0 - a);
    const V right = fma(fma(fma(2.0 + a, e, 4.0 + a), e, fma(a, -1.5, 3.0)), e, 1.0 - a);
    // The right side falls as e^2, which is a decay of its own.
    const Scaled<V> fall = exponential(select(t.left, a, min(exponential.limit, a + a)));
    return fall.scale * (fall.mantissa * select(t.left, left, right) / (t.d * t.d * t.d));
  }
};

}  // namespace ogive::OGIVE_TARGET
