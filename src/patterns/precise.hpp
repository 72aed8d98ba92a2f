// Correctly rounded float32 values, from float64 arithmetic.
//
// If both ends of an estimate's error interval round to one float, the true value does too. For the
// few other inputs, the float64 value is rounded instead, and a table overrules it in the hard
// cases.
#pragma once

#include "activations/activation.hpp"
#include "patterns/generated/hard_cases.hpp"
#include "patterns/registers.hpp"

namespace ogive::OGIVE_TARGET {

// A register of floats as doubles: its two halves, or the one lane twice.
struct Widened {
  Doubles first, second;

  static OGIVE_INLINE Widened from(Floats x) {
    return {Doubles::wrap(native::half_as_doubles<0>(x.v)),
            Doubles::wrap(native::half_as_doubles<1>(x.v))};
  }
  template <class F>
  [[nodiscard]] OGIVE_INLINE Widened map(F f) const {
    const Doubles y = f(first);
    return {y, Floats::kCount > 1 ? f(second) : y};
  }
  [[nodiscard]] OGIVE_INLINE Floats rounded() const {
    return Floats::wrap(native::doubles_as_floats(first.v, second.v));
  }
};

// A float64 value that rounds to float32 as the true one does, the hard cases aside.
template <class A>
OGIVE_INLINE Doubles decided_value(const A& activation, Doubles x) {
  const Doubles y = activation.value(x);
  if constexpr (requires { activation.residue(x); }) {
    // An inexact value is made odd, so that it never looks like a tie.
    const Doubles side = activation.residue(x) * y;
    const Doubles::Bits truncated = side < 0.0 ? bits(y) - 1 : bits(y);
    return select(abs(side) > 0.0, Doubles::from_bits(truncated | 1), y);
  } else {
    const Doubles lean = select(abs(x) < kTinyInput, activation.lean(x), Doubles(0.0));
    return y * fma(lean, 4 * kWideError, 1.0);
  }
}

// A is the class of activation `number`, over Doubles.
template <class A>
OGIVE_OUTLINED Floats decide_rounding(ogive_activation number, double parameter, Floats x) {
  const auto activation = make_activation<A>(parameter);
  const auto value = [&](Doubles v) OGIVE_LAMBDA { return decided_value(activation, v); };
  Floats y = Widened::from(x).map(value).rounded();
  for (int i = kFirstHardCase[number]; i < kFirstHardCase[number + 1]; ++i) {
    y = select(equal(x, Floats(kHardCases[i].x)), Floats(kHardCases[i].y), y);
  }
  return y;
}

// The parameter must be the default, unless the activation has a `residue`.
template <class A, int kCount>
OGIVE_INLINE Registers<Floats, kCount> precise_values(ogive_activation number, double parameter,
                                                      const Registers<Floats, kCount>& x) {
  const auto activation = make_activation<A>(parameter);
  Registers<Floats, kCount> y;
  Floats::Bits doubts = {};
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    double error = 2 * kWideError;
    const Widened estimate = Widened::from(x.v[i]).map([&](Doubles v) OGIVE_LAMBDA {
      if constexpr (requires { activation.estimate(v); }) {
        error = A::kEstimateError;
        return activation.estimate(v);
      } else {
        return activation.value(v);
      }
    });
    const auto times = [&](double factor) OGIVE_LAMBDA {
      return estimate.map([=](Doubles v) OGIVE_LAMBDA { return v * factor; }).rounded();
    };
    y.v[i] = times(1 - error);
    doubts |= bits(y.v[i]) ^ bits(times(1 + error));
  }
  if (__builtin_expect(Floats::all(doubts == 0), 1)) return y;
  return RegisterMachine<Floats, kCount>::map(
      [&](Floats v) OGIVE_LAMBDA { return decide_rounding<A>(number, parameter, v); }, x);
}

}  // namespace ogive::OGIVE_TARGET
