// The loop for the plain float32 value of an activation that has a `start`, which is GELU.
#pragma once

#include "cpu/step_machine.hpp"

namespace ogive::OGIVE_TARGET {

// Each step is started a step early, so that the rest of its formula does not queue up behind its
// divisions. There is no branch, so the speed is the same on any data.
template <class A, Underflow kUnderflow>
void value_loop(const Streams& streams, std::int64_t count) {
  const std::byte* const from = streams.data[kX];
  std::byte* const to = streams.data[kY];
  const auto load = [&](std::int64_t at, int i)
                        OGIVE_LAMBDA { return Floats::load(from + at + i * sizeof(Floats)); };
  const std::int64_t last = count * std::int64_t{sizeof(float)} - kStepBytes;
  if (last < 0) return;
  decltype(A::start(load(0, 0))) started[kStepRegisters];
  OGIVE_UNROLL
  for (int i = 0; i < kStepRegisters; ++i) started[i] = A::start(load(0, i));
  for (std::int64_t at = 0; at <= last; at += kStepBytes) {
    OGIVE_UNROLL
    for (int line = 0; line < kStepBytes; line += kLineBytes) {
      prefetch(from, at + line + kPrefetchBytes);
      prefetch(to, at + line + kPrefetchBytes);
    }
    decltype(A::start(load(0, 0))) now[kStepRegisters];
    OGIVE_UNROLL
    for (int i = 0; i < kStepRegisters; ++i) {
      now[i] = started[i];
      started[i] = A::start(load(lesser(at + kStepBytes, last), i));
    }
    keep_order();
    Registers<Floats, kStepRegisters> y;
    OGIVE_UNROLL
    for (int i = 0; i < kStepRegisters; ++i) {
      const Floats x = load(at, i);
      const Unrounded<Floats> value = A::finish(x, now[i]);
      if constexpr (kUnderflow == Underflow::kPastTailEnd) {
        y.v[i] = select(x < A::kTailEnd, Floats(-0.0), Floats(value));
      } else if constexpr (kUnderflow == Underflow::kWithoutStall) {
        y.v[i] = round_lifted(value, x < A::kUnderflow);
      } else {
        y.v[i] = value;
      }
    }
    store_registers(to + at, y);
  }
}

template <class A>
void value_loop(const Streams& streams, std::int64_t count, double /*parameter*/) {
  if constexpr (cpu::kMayStallOnSubnormals) {
    if (streams.underflow == Underflow::kWithoutStall) {
      return value_loop<A, Underflow::kWithoutStall>(streams, count);
    }
  }
  if (streams.underflow == Underflow::kPastTailEnd) {
    return value_loop<A, Underflow::kPastTailEnd>(streams, count);
  }
  value_loop<A, Underflow::kByProcessor>(streams, count);
}

}  // namespace ogive::OGIVE_TARGET
