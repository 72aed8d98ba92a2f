// The arithmetic of a step, which is the few registers that a loop keeps in flight.
#pragma once

#include "activations/activation.hpp"
#include "cpu/fp_state.hpp"
#include "cpu/kernel.hpp"
#include "math/underflow.hpp"
#include "patterns/registers.hpp"

namespace ogive::OGIVE_TARGET {

template <int kCount, class V = Floats>
OGIVE_INLINE Registers<V, kCount> load_registers(const std::byte* from) {
  Registers<V, kCount> x;
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) x.v[i] = V::load(from + i * sizeof(V));
  return x;
}

template <int kCount>
OGIVE_INLINE void store_registers(std::byte* to, const Registers<Floats, kCount>& x) {
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) x.v[i].store(to + i * sizeof(Floats));
}

// GCC moves no instruction across this. It would put a step's divisions off until they are needed.
OGIVE_INLINE void keep_order() { asm volatile(""); }

// Whether it is a function whose results reach down to float32's subnormal numbers.
template <Function kFunction, class V>
inline constexpr bool kHasTail =
    (kFunction == kValue || kFunction == kFirst) && std::is_same_v<V, Floats>;

// No branch here changes a bit of a result.
template <class V>
class StepMachine : public RegisterMachine<V, kStepRegisters> {
 public:
  using Block = Registers<V, kStepRegisters>;

  // `product` differs from a multiplication only where that gives NaN, so one test serves a step.
  [[nodiscard]] OGIVE_INLINE Block multiply(const Block& a, const Block& b) const
      requires(V::kCount > 1) {
    const Block ab = plain_products(a, b);
    const bool numbers = all_numbers(ab.v[0], ab.v[1]) && all_numbers(ab.v[2], ab.v[3]);
    if (__builtin_expect(numbers, 1)) return ab;
    return StepMachine::map([](V p, V q) OGIVE_LAMBDA { return product(p, q); }, a, b);
  }

  // Rounds each last_step(i), which is the activation's function of register i of x.
  template <Function kFunction, class A, class F>
  OGIVE_INLINE Block round(const A& activation, const Block& x, Underflow underflow, F last_step) {
    constexpr bool kCareful = kAvoidsStalls && kHasTail<kFunction, V> && HasFarTail<A>;
    if constexpr (kCareful) {
      far_ = underflow == Underflow::kWithoutStall && reaches_far<kFunction>(activation, x);
    }
    decltype(last_step(0)) y[kStepRegisters];
    OGIVE_UNROLL
    for (int i = 0; i < kStepRegisters; ++i) y[i] = last_step(i);
    if constexpr (kCareful) {
      if (__builtin_expect(far_, 0)) {
        return each([&](int i) OGIVE_LAMBDA {
          if constexpr (kFunction == kValue && requires { A::kUnderflow; }) {
            return round_lifted(y[i], x.v[i] < A::kUnderflow);
          } else {
            return round_without_underflow(y[i]);
          }
        });
      }
    }
    return each([&](int i) OGIVE_LAMBDA { return y[i]; });
  }

 private:
  static constexpr bool kAvoidsStalls =
      cpu::kMayStallOnSubnormals && std::is_same_v<V, Floats> && V::kCount > 1;

  template <class F>
  static OGIVE_INLINE Block each(F f) {
    Block block;
    OGIVE_UNROLL
    for (int i = 0; i < kStepRegisters; ++i) block.v[i] = f(i);
    return block;
  }

  [[nodiscard]] OGIVE_INLINE Block plain_products(const Block& a, const Block& b) const {
    if constexpr (kAvoidsStalls) {
      const auto wide = [](V p, V q) OGIVE_LAMBDA { return multiply_without_underflow(p, q); };
      if (__builtin_expect(far_, 0)) return StepMachine::map(wide, a, b);
    }
    return StepMachine::map([](V p, V q) OGIVE_LAMBDA { return p * q; }, a, b);
  }

  // A NaN may give either answer.
  template <Function kFunction, class A>
  static OGIVE_INLINE bool reaches_far(const A& activation, const Block& x) {
    V lowest = x.v[0];
    V highest = x.v[0];
    OGIVE_UNROLL
    for (int i = 1; i < kStepRegisters; ++i) {
      lowest = min(lowest, x.v[i]);
      highest = max(highest, x.v[i]);
    }
    if constexpr (kFunction == kFirst && requires { activation.far_right(); }) {
      if (!all_less(highest, activation.far_right())) return true;
    }
    return !all_less(activation.far_left(), lowest);
  }

  // Whether the activation's results, and so their products, may be subnormal. Most layers of a
  // model are either never or always that far out, so the branches are well predicted.
  bool far_ = false;
};

}  // namespace ogive::OGIVE_TARGET
