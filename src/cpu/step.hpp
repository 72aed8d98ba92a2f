// The loop that runs a pattern in registers. Optional operands are branches in it.
#pragma once

#include "activations/activation.hpp"
#include "cpu/fp_state.hpp"
#include "cpu/kernel.hpp"
#include "patterns/registers.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct Unconverted {
  static constexpr int kSize = sizeof(typename V::Scalar);
  static OGIVE_INLINE V load(const void* from) { return V::load(from); }
  static OGIVE_INLINE void store(void* to, V x) { x.store(to); }
};

template <int kCount>
OGIVE_INLINE Registers<Floats, kCount> load_registers(const std::byte* from) {
  Registers<Floats, kCount> x;
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) x.v[i] = Floats::load(from + i * sizeof(Floats));
  return x;
}

template <int kCount>
OGIVE_INLINE void store_registers(std::byte* to, const Registers<Floats, kCount>& x) {
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) x.v[i].store(to + i * sizeof(Floats));
}

template <class A, class V>
concept GainsNearZero = V::kLargestTable == 8 && requires(const A& activation, V x) {
  activation.near_value(x);
};

// A step's registers, with no knowledge of where they come from.
template <class V>
struct StepMachine : RegisterMachine<V, kStepRegisters> {
  using Block = Registers<V, kStepRegisters>;

#ifndef OGIVE_NATIVE_PRODUCT
  // `product` differs from a multiplication only where that gives NaN, so one test serves a step.
  static OGIVE_INLINE Block multiply(const Block& a, const Block& b) requires(V::kCount > 1) {
    const Block ab = StepMachine::map([](V p, V q) OGIVE_LAMBDA { return p * q; }, a, b);
    const auto numbers = are_numbers(ab.v[0], ab.v[1]) & are_numbers(ab.v[2], ab.v[3]);
    if (__builtin_expect(V::all(numbers), 1)) return ab;
    return StepMachine::map([](V p, V q) OGIVE_LAMBDA { return product(p, q); }, a, b);
  }
#endif

  // Whether every |x| is under the limit. Magnitudes are ordered as their bits are, with NaN last.
  static OGIVE_INLINE bool all_within(const Block& x, V limit) {
    auto top = bits(abs(x.v[0]));
    OGIVE_UNROLL
    for (int i = 1; i < kStepRegisters; ++i) {
      const auto size = bits(abs(x.v[i]));
      top = size > top ? size : top;
    }
    return V::all(V::from_bits(top) < limit);
  }

  template <Function kFunction, class A>
  static OGIVE_INLINE Block apply(const A& activation, const Block& x, Underflow underflow) {
    if constexpr (kFunction == kValue && GainsNearZero<A, V>) {
      if (__builtin_expect(all_within(x, A::kNear), 1)) {
        return StepMachine::map([&](V v) OGIVE_LAMBDA { return activation.near_value(v); }, x);
      }
    }
    return apply_anywhere<kFunction>(activation, x, underflow);
  }

  // No branch here changes a bit of the result, other than that for kPastTailEnd.
  template <Function kFunction, class A, int kCount>
  static OGIVE_INLINE Registers<V, kCount> apply_anywhere(const A& activation,
                                                          Registers<V, kCount> x,
                                                          Underflow underflow) {
    using Machine = RegisterMachine<V, kCount>;
    if constexpr (kFunction == kValue && cpu::kSubnormalsAreSlow && V::kCount > 1 &&
                  requires { activation.value_without_underflow(x.v[0]); }) {
      if (underflow == Underflow::kWithoutStall) {
        return Machine::map([&](V v) OGIVE_LAMBDA { return activation.value_without_underflow(v); },
                            x);
      }
    }
    if constexpr ((kFunction == kValue || kFunction == kFirst) && std::is_same_v<V, Floats> &&
                  requires { A::kTailEnd; }) {
      if (underflow == Underflow::kPastTailEnd) {
        const V far = -__builtin_inf();
        x = Machine::map([&](V v) OGIVE_LAMBDA { return select(v < A::kTailEnd, far, v); }, x);
      }
    }
    return Machine::map([&](V v) OGIVE_LAMBDA { return evaluate<kFunction>(activation, v); }, x);
  }
};

// One step of a loop.
template <class A, class V, class Storage, Function kFunction>
struct Step : StepMachine<V> {
  using Block = Registers<V, kStepRegisters>;

  const A& activation;
  const Streams& streams;
  std::int64_t at;

  // Calls use(format, address, register number).
  template <class Use>
  OGIVE_INLINE void each_register(Slot slot, Use use) const {
    const auto each = [&](auto format) OGIVE_LAMBDA {
      constexpr int kSize = decltype(format)::kSize;
      OGIVE_UNROLL
      for (int i = 0; i < kStepRegisters; ++i) {
        std::byte* const address = streams.data[slot] + (at + i * V::kCount) * kSize;
        if (V::kCount > 1 && i * V::kCount * kSize % kLineBytes == 0 &&
            (kShapedSlots >> slot & 1U) != 0) {
          prefetch(address, streams.ahead);
        }
        use(format, address, i);
      }
    };
    if (Storage::kSize == Unconverted<V>::kSize || (kEitherTypeSlots >> slot & 1U) == 0 ||
        (streams.stored >> slot & 1U) != 0) {
      each(Storage{});
    } else {
      each(Unconverted<V>{});
    }
  }

  [[nodiscard]] OGIVE_INLINE Block load(Slot slot) const {
    Block block;
    each_register(slot, [&](auto format, const std::byte* from, int i)
                            OGIVE_LAMBDA { block.v[i] = format.load(from); });
    return block;
  }

  OGIVE_INLINE void store(Slot slot, const Block& block) const {
    each_register(slot, [&](auto format, std::byte* to, int i)
                            OGIVE_LAMBDA { format.store(to, block.v[i]); });
  }

  OGIVE_INLINE void add(Slot sum, const Block& terms) const {
    OGIVE_UNROLL
    for (int i = 0; i < kStepRegisters; ++i) {
      accumulate(streams.data[sum] + (at + i * V::kCount) * sizeof(double), terms.v[i]);
    }
  }

  template <bool kDerivative>
  [[nodiscard]] OGIVE_INLINE Block activate(const Block& x, const Factor<Block>& by) const {
    constexpr Function kWanted = kDerivative ? kFunction : value_beside(kFunction);
    return times(*this, Step::template apply<kWanted>(activation, x, streams.underflow), by);
  }

  static Block uniform() { __builtin_unreachable(); }
};

template <class A, class V, class Storage, Function kFunction, Shape kShape>
void loop(const Streams& given, std::int64_t count, double parameter) {
  const Streams streams = given;  // which no store can now alias
  const PlainFormula<kShape> f = {streams.slots};
  const auto activation = make_activation<A>(parameter);
  for (std::int64_t at = 0; at < count; at += kStepRegisters * V::kCount) {
    Step<A, V, Storage, kFunction> step = {{}, activation, streams, at};
    const auto results = Pattern(step, f).results();
    if (f.has(kY)) step.store(kY, results.y);
    if (f.has(kXGrad)) step.store(kXGrad, results.x_grad);
    if (f.has(kUpGrad)) step.store(kUpGrad, results.up_grad);
    if (f.has(kBiasGrad)) step.add(kBiasGrad, results.x_grad);
    if (f.has(kUpBiasGrad)) step.add(kUpBiasGrad, results.up_grad);
  }
}

// The plain float32 value of an activation that GainsNearZero. In some layers of a model the branch
// cannot be predicted, so each step's is decided a step early: the processor then recovers from a
// wrong guess while it still has arithmetic to do.
template <class A, Underflow kUnderflow>
void branching_loop(const Streams& streams, std::int64_t count, double parameter) {
  constexpr int kAtOnce = native::kRegisters / 8;  // more would spill
  using Group = RegisterMachine<Floats, kAtOnce>;
  const auto activation = make_activation<A>(parameter);
  const std::byte* const x = streams.data[kX];
  std::byte* const y = streams.data[kY];
  const auto is_near = [&](std::int64_t at) OGIVE_LAMBDA {
    return StepMachine<Floats>::all_within(load_registers<kStepRegisters>(x + at), A::kNear);
  };
  const auto near_value = [&](Floats v) OGIVE_LAMBDA { return activation.near_value(v); };
  const auto run_step = [&](std::int64_t step, auto f) OGIVE_LAMBDA {
    OGIVE_UNROLL
    for (int first = 0; first < kStepRegisters; first += kAtOnce) {
      const std::int64_t at = step + first * std::int64_t{sizeof(Floats)};
      prefetch(x, at + kPrefetchBytes);
      prefetch(y, at + kPrefetchBytes);
      store_registers(y + at, f(load_registers<kAtOnce>(x + at)));
    }
  };
  const std::int64_t last = count * std::int64_t{sizeof(float)} - kStepBytes;
  bool next_is_near = last >= 0 && is_near(0);
  for (std::int64_t at = 0; at <= last; at += kStepBytes) {
    const bool near = next_is_near;
    if (__builtin_expect(at < last, 1)) next_is_near = is_near(at + kStepBytes);
    if (near) {
      run_step(at, [&](const auto& v) OGIVE_LAMBDA { return Group::map(near_value, v); });
    } else {
      run_step(at, [&](const auto& v) OGIVE_LAMBDA {
        return StepMachine<Floats>::apply_anywhere<kValue>(activation, v, kUnderflow);
      });
    }
  }
}

template <class A>
void branching_loop(const Streams& streams, std::int64_t count, double parameter) {
  switch (streams.underflow) {
    case Underflow::kByProcessor:
      return branching_loop<A, Underflow::kByProcessor>(streams, count, parameter);
    case Underflow::kWithoutStall:
      return branching_loop<A, Underflow::kWithoutStall>(streams, count, parameter);
    case Underflow::kPastTailEnd:
      return branching_loop<A, Underflow::kPastTailEnd>(streams, count, parameter);
  }
}

}  // namespace ogive::OGIVE_TARGET
