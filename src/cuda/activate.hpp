// Activations on a thread's registers. A machine takes one of the kinds at the end, each with
// apply<derivative>(formula, block).
#pragma once

#include "activations/all.hpp"
#include "cuda/chunk.hpp"
#include "patterns/precise.hpp"

namespace ogive::OGIVE_TARGET::grid {

// The choice of an activation is a branch that all threads take alike. It is a call, so that a
// kernel holds each formula once.
template <Function kFunction, class V, int kCount>
OGIVE_OUTLINED Registers<V, kCount> apply_any(ogive_activation activation, double parameter,
                                              Registers<V, kCount> x) {
  const auto each = [&](const auto& a) OGIVE_LAMBDA {
    return RegisterMachine<V, kCount>::map(
        [&](V v) OGIVE_LAMBDA { return evaluate<kFunction>(a, v); }, x);
  };
  switch (activation) {
#define OGIVE_CASE(number, NAME, name, Class) \
  case number:                                \
    return each(make_activation<Class<V>>(parameter));
    OGIVE_ACTIVATIONS(OGIVE_CASE)
#undef OGIVE_CASE
    default:
      return x;
  }
}

// Doubles go one at a time, since their formulas take many registers.
template <Function kFunction>
OGIVE_INLINE Doubles apply_wide(const Formula& f, Doubles x) {
  return apply_any<kFunction>(f.activation, f.parameter, Registers<Doubles, 1>{{x}}).v[0];
}

// Floats go four at a time.
template <Function kFunction, int kCount>
OGIVE_INLINE Registers<Floats, kCount> apply_narrow(const Formula& f, Registers<Floats, kCount> x) {
  OGIVE_UNROLL
  for (int first = 0; first < kCount; first += 4) {
    Floats* const v = x.v + first;
    const auto y = apply_any<kFunction>(f.activation, f.parameter,
                                        Registers<Floats, 4>{{v[0], v[1], v[2], v[3]}});
    OGIVE_UNROLL
    for (int i = 0; i < 4; ++i) v[i] = y.v[i];
  }
  return x;
}

// One activation, in the default mode.
template <class A>
struct Inlined {
  template <bool kDerivative, int kCount>
  static OGIVE_INLINE Registers<Floats, kCount> apply(const Formula& /*f*/,
                                                      const Registers<Floats, kCount>& x) {
    return RegisterMachine<Floats, kCount>::map(
        [](Floats v) OGIVE_LAMBDA { return evaluate<(kDerivative ? kFirst : kValue)>(A(), v); }, x);
  }
};

// Whichever activation and function the formula names.
struct Switched {
  template <bool kDerivative, int kCount>
  static OGIVE_INLINE Registers<Floats, kCount> apply(const Formula& f,
                                                      const Registers<Floats, kCount>& x) {
    if (f.value == kFastValue) return apply_narrow<(kDerivative ? kFastFirst : kFastValue)>(f, x);
    return apply_narrow<(kDerivative ? kFirst : kValue)>(f, x);
  }

  template <bool kDerivative, int kCount>
  static OGIVE_INLINE Registers<Doubles, kCount> apply(const Formula& f,
                                                       const Registers<Doubles, kCount>& x) {
    const auto one = [&](Doubles v) OGIVE_LAMBDA {
      if constexpr (kDerivative) {
        return f.derivative == kSecond ? apply_wide<kSecond>(f, v) : apply_wide<kFirst>(f, v);
      } else {
        return f.value == kValue ? apply_wide<kValue>(f, v) : apply_wide<kLeaningValue>(f, v);
      }
    };
    return RegisterMachine<Doubles, kCount>::map(one, x);
  }
};

inline OGIVE_OUTLINED Floats precise_value(ogive_activation activation, double parameter,
                                           Floats x) {
  switch (activation) {
#define OGIVE_CASE(number, NAME, name, Class) \
  case number:                                \
    return precise_values<Class<Doubles>>(number, parameter, Registers<Floats, 1>{{x}}).v[0];
    OGIVE_ACTIVATIONS(OGIVE_CASE)
#undef OGIVE_CASE
    default:
      return x;
  }
}

// Correctly rounded float32 values.
struct Precise {
  template <bool kDerivative, int kCount>
  static OGIVE_INLINE Registers<Floats, kCount> apply(const Formula& f,
                                                      const Registers<Floats, kCount>& x) {
    return RegisterMachine<Floats, kCount>::map(
        [&](Floats v) OGIVE_LAMBDA { return precise_value(f.activation, f.parameter, v); }, x);
  }
};

// Floats that round correctly to a 16-bit format. The float32 value is within 3.5 ULP, so it does
// unless a rounding boundary is within 4; those few are computed again in float64.
template <class Format>
struct Exact {
  template <bool kDerivative, int kCount>
  static OGIVE_INLINE Registers<Floats, kCount> apply(const Formula& f,
                                                      const Registers<Floats, kCount>& x) {
    const auto codes = encode(Format{}, x);  // waits for the calls in half the registers
    Registers<Floats, kCount> y = apply_narrow<kValue>(f, x);
    const auto rounded = [&](double ratio, double step) OGIVE_LAMBDA {
      const auto move = [=](Floats v) OGIVE_LAMBDA { return abs(fma(abs(v), ratio, step)); };
      return encode(Format{}, RegisterMachine<Floats, kCount>::map(move, y));
    };
    const auto above = rounded(1 + 0x1p-21, 0x1p-147);
    const auto below = rounded(1 - 0x1p-21, -0x1p-147);
    if (above.equals(below)) return y;
    unsigned doubts = 0;  // one register, where the codes would take eight across the calls
    OGIVE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      doubts |= unsigned{above.code[i].part[0] != below.code[i].part[0]} << i;
    }
    OGIVE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if ((doubts >> i & 1U) == 0) continue;
      const float input = decode<Floats>(Format{}, codes, 1).v[i].v;
      y.v[i].v = round_to_odd(apply_wide<kLeaningValue>(f, Doubles::wrap(input)).v);
    }
    return y;
  }
};

}  // namespace ogive::OGIVE_TARGET::grid
