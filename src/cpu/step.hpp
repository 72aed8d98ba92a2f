// The loop that runs a pattern in registers. Optional operands are branches in it.
#pragma once

#include "cpu/step_machine.hpp"

namespace ogive::OGIVE_TARGET {

template <class V>
struct Unconverted {
  static constexpr int kSize = sizeof(typename V::Scalar);
  static OGIVE_INLINE V load(const void* from) { return V::load(from); }
  static OGIVE_INLINE void store(void* to, V x) { x.store(to); }
};

// The operands of one step, in memory.
template <class V, class Storage>
struct StepMemory {
  using Block = Registers<V, kStepRegisters>;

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
};

// What the activation takes in one step: x with its bias and, if kStarted, the `start` on that.
template <class A, class V, bool kStarted>
struct StepInputs {
  Registers<V, kStepRegisters> x;

  template <Function kFunction, class Memory>
  OGIVE_INLINE void read(const Memory& memory, bool biased) {
    using Machine = StepMachine<V>;
    x = memory.load(kX);
    if (biased)
      x = Machine::map([](V a, V b) OGIVE_LAMBDA { return a + b; }, x, memory.load(kBias));
    if constexpr (kHasTail<kFunction, V> && requires { A::kTailEnd; }) {
      if (memory.streams.underflow == Underflow::kPastTailEnd) {
        const V end = -__builtin_inf();
        x = Machine::map([&](V v) OGIVE_LAMBDA { return select(v < A::kTailEnd, end, v); }, x);
      }
    }
  }

  template <Function kFunction>
  [[nodiscard]] OGIVE_INLINE auto last_step(const A& activation, int i) const {
    return evaluate_unrounded<kFunction>(activation, x.v[i]);
  }
};

template <class A, class V>
struct StepInputs<A, V, true> : StepInputs<A, V, false> {
  decltype(A::start(V{})) started[kStepRegisters];

  template <Function kFunction, class Memory>
  OGIVE_INLINE void read(const Memory& memory, bool biased) {
    StepInputs<A, V, false>::template read<kFunction>(memory, biased);
    OGIVE_UNROLL
    for (int i = 0; i < kStepRegisters; ++i) started[i] = A::start(this->x.v[i]);
  }

  // GCC would copy the whole struct in memory.
  OGIVE_INLINE void take(const StepInputs& other) {
    this->x = other.x;
    OGIVE_UNROLL
    for (int i = 0; i < kStepRegisters; ++i) started[i] = other.started[i];
  }

  template <Function kFunction>
  [[nodiscard]] OGIVE_INLINE auto last_step(const A& /*activation*/, int i) const {
    return A::finish(this->x.v[i], started[i]);
  }
};

// The machine for one step of a loop.
template <class A, class V, class Storage, Function kFunction, class Inputs>
struct Step : StepMachine<V> {
  using Block = Registers<V, kStepRegisters>;

  const A& activation;
  const StepMemory<V, Storage>& memory;
  const Inputs& inputs;

  [[nodiscard]] OGIVE_INLINE Block load(Slot slot) const {
    return slot == kX ? inputs.x : memory.load(slot);
  }

  // With no limit in the formula, x is that of the inputs.
  template <bool kDerivative>
  [[nodiscard]] OGIVE_INLINE Block activate(const Block& x, const Factor<Block>& by) {
    constexpr Function kWanted = kDerivative ? kFunction : value_beside(kFunction);
    const auto last_step = [&](int i) OGIVE_LAMBDA {
      return inputs.template last_step<kWanted>(activation, i);
    };
    const Underflow underflow = memory.streams.underflow;
    return times(*this, this->template round<kWanted>(activation, x, underflow, last_step), by);
  }

  [[nodiscard]] OGIVE_INLINE Block uniform() const {
    return load_registers<kStepRegisters, V>(memory.streams.uniforms +
                                             memory.at * sizeof(typename V::Scalar));
  }
};

// A shape less x's bias, which the inputs already have; and perhaps dropout.
template <Shape kShape>
struct StepFormula : PlainFormula<kShape> {
  bool drops;
  double dropout, keep_scale;

  [[nodiscard]] OGIVE_INLINE bool has(int slot) const {
    return slot != kBias && PlainFormula<kShape>::has(slot);
  }
  [[nodiscard]] OGIVE_INLINE bool biased() const { return PlainFormula<kShape>::has(kBias); }
  [[nodiscard]] OGIVE_INLINE bool random() const {
    return kHasAllShapes && kShape.optional != 0 && __builtin_expect(drops, 0);
  }
};

template <class A, class V, class Storage, Function kFunction, Shape kShape>
void loop(const Streams& given, std::int64_t count, double parameter) {
  // As in value_loop. With narrower registers, holding two steps' inputs costs more than it gains.
  constexpr bool kEarly = kFunction == kValue && V::kCount == 16 && HasStart<A, V>;
  constexpr std::int64_t kStride = std::int64_t{kStepRegisters} * V::kCount;
  using Memory = StepMemory<V, Storage>;
  using Inputs = StepInputs<A, V, kEarly>;

  const Streams streams = given;  // which no store can now alias
  const StepFormula<kShape> f = {
      {streams.slots}, streams.uniforms != nullptr, streams.dropout, streams.keep_scale};
  const auto activation = make_activation<A>(parameter);
  Inputs next;
  if (kEarly && count != 0) next.template read<kFunction>(Memory{streams, 0}, f.biased());
  for (std::int64_t at = 0; at < count; at += kStride) {
    const Memory memory = {streams, at};
    Inputs inputs;
    if constexpr (kEarly) {
      inputs.take(next);
      next.template read<kFunction>(Memory{streams, lesser(at + kStride, count - kStride)},
                                    f.biased());
      keep_order();
    } else {
      inputs.template read<kFunction>(memory, f.biased());
    }
    Step<A, V, Storage, kFunction, Inputs> step = {{}, activation, memory, inputs};
    const auto results = Pattern(step, f).results();
    if (f.has(kY)) memory.store(kY, results.y);
    if (f.has(kXGrad)) memory.store(kXGrad, results.x_grad);
    if (f.has(kUpGrad)) memory.store(kUpGrad, results.up_grad);
    if (f.has(kBiasGrad)) memory.add(kBiasGrad, results.x_grad);
    if (f.has(kUpBiasGrad)) memory.add(kUpBiasGrad, results.up_grad);
  }
}

}  // namespace ogive::OGIVE_TARGET
