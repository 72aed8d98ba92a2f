#include "peak.hpp"

#include "linear/features.hpp"
#include "linear/kernels/fma.hpp"

#ifdef __AVX512F__
#include "linear/kernels/bf16_dot.hpp"
#endif

namespace ogive::OGIVE_TARGET {
namespace {

// Makes the compiler compute a value, and forget what it is.
OGIVE_INLINE void hide(Floats& x) { asm volatile("" : "+m"(x.v)); }

// step(sum, factor) adds `products` products to each lane.
template <class Step>
std::int64_t multiply_in_registers(int products, Step step) {
  constexpr int kChains = native::kRegisters * 3 / 4;
  constexpr std::int64_t kRounds = 1 << 19;
  Floats factor = 0x1.234568p-10;
  hide(factor);
  Floats sums[kChains];
  OGIVE_UNROLL
  for (int i = 0; i < kChains; ++i) sums[i] = factor + i;
  for (std::int64_t round = 0; round < kRounds; ++round) {
    OGIVE_UNROLL
    for (Floats& sum : sums) sum = step(sum, factor);
  }
  OGIVE_UNROLL
  for (Floats sum : sums) hide(sum);
  return kRounds * 2 * products * kChains * Floats::kCount;
}

std::int64_t only_multiply([[maybe_unused]] bool bfloat16) {
#ifdef __AVX512F__
  if (bfloat16 && cpu::linear::has_fast_avx512_bf16()) {
    return multiply_in_registers(
        Bf16Dot::kKr, [](Floats sum, Floats factor) { return Bf16Dot::dot(factor, factor, sum); });
  }
#endif
  return multiply_in_registers(
      Fma::kKr, [](Floats sum, Floats factor) { return multiply_add(sum, factor, factor); });
}

void only_read(const std::byte* bytes, std::size_t count) {
  constexpr std::size_t kStreams = 4;
  const std::size_t length = count / kStreams / sizeof(Floats) * sizeof(Floats);
  Floats::Bits seen[kStreams] = {};
  for (std::size_t at = 0; at < length; at += sizeof(Floats)) {
    OGIVE_UNROLL
    for (std::size_t i = 0; i < kStreams; ++i)
      seen[i] |= bits(Floats::load(bytes + i * length + at));
  }
  OGIVE_UNROLL
  for (const Floats::Bits each : seen) {
    Floats result = Floats::from_bits(each);
    hide(result);
  }
}

}  // namespace

constinit const loops::Peak kPeak = {only_multiply, only_read};

}  // namespace ogive::OGIVE_TARGET
