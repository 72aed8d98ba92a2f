// What an activation's file provides, with the defaults.
//
// An activation is a class template over the lane type V, with `value`, `first` and `second`, and
// optionally `fast_value` and `fast_first`. `second` is only ever run on Doubles. For the tests it
// adds `definition`, the textbook formula over a high-precision number that differentiates itself,
// and `kHardest`, the float32 inputs at which the three functions are furthest off.
//
// These are optional too:
//
//   far_left(), far_right()   beyond them, the float32 value or derivative is below about 1e-25, so
//                             that it or a product with it may be subnormal. `value` and `first`
//                             then return an Unrounded, which a CPU can finish without a stall
//   kUnderflow                exactly left of it, the float32 value is subnormal or zero
//   start, finish             `value` in two parts, where the first is slow to come
//   estimate, kEstimateError  on Doubles, a quicker value of a float32, and its relative error
//   kTailEnd                  left of it, `flush_tail` makes the value and the derivative zero
#pragma once

#include "core/job.hpp"
#include "core/parameter.hpp"
#include "lanes/lanes.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct Activation {
  // If this is named, the constructor takes its value.
  static constexpr ParameterSpec kParameter = {};
  // Whether float32 arithmetic gives the exact value for every 16-bit input.
  static constexpr bool kExactInFloat = false;

  // Near zero and far out, a function is a line to more digits than float64 has, and the line can
  // pass through a rounding tie of a narrow format. This says whether the true magnitude is above
  // (1), on (0) or below (-1) the line there. The default suits sigmoids and x times a sigmoid.
  static OGIVE_INLINE V lean(V x) {
    return select(x > 0.0, select(x < 0x1p-10, V(1.0), V(-1.0)), select(x < 0.0, V(-1.0), V(0.0)));
  }
};

// For activations made of polynomial pieces, which float64 computes directly.
template <class V>
struct PiecewiseActivation : Activation<V> {
  static constexpr bool kExactInFloat = true;
  static OGIVE_INLINE V lean(V /*x*/) { return 0.0; }

  // `left` up to and at zero, `right` beyond it, and NaN at NaN.
  static OGIVE_INLINE V sides(V x, V left, V right) {
    return select(x > 0.0, right, select(x <= 0.0, left, x));
  }
};

template <class A>
OGIVE_INLINE A make_activation([[maybe_unused]] double parameter) {
  if constexpr (A::kParameter.name != nullptr) {
    return A(parameter);
  } else {
    return A();
  }
}

template <class A, class V>
concept HasFastMode = requires(const A& activation, V x) {
  activation.fast_value(x);
};

template <class A, class V>
concept HasStart = requires(V x) {
  A::start(x);
};

template <class A>
concept HasFarTail = requires(const A& activation) {
  activation.far_left();
};

template <Function kFunction, class A, class V>
OGIVE_INLINE auto evaluate_unrounded(const A& activation, V x) {
  if constexpr (kFunction == kFastValue && HasFastMode<A, V>) {
    return activation.fast_value(x);
  } else if constexpr (kFunction == kFastFirst && HasFastMode<A, V>) {
    return activation.fast_first(x);
  } else if constexpr (kFunction == kValue || kFunction == kFastValue) {
    return activation.value(x);
  } else if constexpr (kFunction == kFirst || kFunction == kFastFirst) {
    return activation.first(x);
  } else if constexpr (kFunction == kSecond) {
    return activation.second(x);
  } else {
    // A push of several times the float64 error settles ties and moves no other narrow result.
    // At the infinities the limit is exact.
    const V lean = select(abs(x) < __builtin_inf(), activation.lean(x), V(0.0));
    return activation.value(x) * fma(lean, 0x1p-48, 1.0);
  }
}

template <Function kFunction, class A, class V>
OGIVE_INLINE V evaluate(const A& activation, V x) {
  return evaluate_unrounded<kFunction>(activation, x);
}

}  // namespace ogive::OGIVE_TARGET
