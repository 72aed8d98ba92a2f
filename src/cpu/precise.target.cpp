// A loop for each activation's correctly rounded float32 value.
#include "patterns/precise.hpp"

#include "activations/all.hpp"
#include "cpu/step_machine.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

// Each register of floats is two of doubles.
constexpr int kRegisters = (kStepRegisters + 1) / 2;

template <ogive_activation kNumber, class A>
void precise_loop(const Streams& streams, std::int64_t count, double parameter) {
  const std::byte* const from = streams.data[kX];
  std::byte* const to = streams.data[kY];
  constexpr std::int64_t kWidth = sizeof(Floats);
  for (std::int64_t at = 0; at < count / Floats::kCount * kWidth; at += kRegisters * kWidth) {
    prefetch(from, at + kPrefetchBytes);
    prefetch(to, at + kPrefetchBytes);
    const auto x = load_registers<kRegisters>(from + at);
    store_registers(to + at, precise_values<A>(kNumber, parameter, x));
  }
}

template <ogive_activation kNumber, class A>
constexpr Kernel loop_if_built() {
  if constexpr (is_built(kNumber) && kHasWideKernels) return precise_loop<kNumber, A>;
  return nullptr;
}

}  // namespace

Kernel precise_kernel_for(ogive_activation activation) {
#define OGIVE_LOOP(number, NAME, name, Class) loop_if_built<number, Class<Doubles>>(),
  static constexpr Kernel kLoops[] = {OGIVE_ACTIVATIONS(OGIVE_LOOP)};
  return kLoops[activation];
}

}  // namespace ogive::OGIVE_TARGET
