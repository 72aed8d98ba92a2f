// The float micro-kernel for many tokens: a tile of sums in registers, with tokens in the lanes and
// each weight broadcast from where it lies. A call sums one run of inputs from zero and then adds
// that to the total, which rounds less than one long sum. The runs lie at fixed places (see
// kRunInputs), so how the work is shared changes no bit.
//
// One step of the loop takes 32 bits of each token and of each output's weights. An `Arithmetic`
// says what those hold:
//
//   kKr                 how many inputs: 1 float or 2 bfloat16
//   join(feature)       feature(0) to feature(kKr - 1), as one register
//   add_product<V>(tokens, weight, sum)    for a panel of V registers
//
// The weights come from memory and are used once, and the processor does not prefetch well for
// broadcasts, so the loop does that too. A `Weights` type stands for a few outputs, and supplies:
//
//   kOutputs            how many
//   at(step, output)    the address of the 32 bits
//   prefetch()          asks for a little more of the weights that come next. It is called once
//                       for each cache line's worth of weights that a panel of tokens uses
//   resume(copy)        takes up the prefetching where a copy left off
#pragma once

#include "linear/panels.hpp"

namespace ogive::OGIVE_TARGET {

inline constexpr std::int64_t kLaneBytes = sizeof(float);

// As many outputs as leave room in the registers for a row of tokens and a weight.
OGIVE_INLINE constexpr int tile_outputs(int most, std::int64_t vectors) {
  while ((most + 1) * vectors >= native::kRegisters) most /= 2;
  return most;
}

// Otherwise GCC loads a register of tokens again for each product, and stores a tile by way of the
// stack.
OGIVE_INLINE void keep_in_register([[maybe_unused]] Floats& x) {
#ifdef __AVX2__
  asm("" : "+v"(x.v));
#endif
}

// A tile of zeros that the compiler cannot see. GCC spills sums that start from a constant.
OGIVE_INLINE const float* hidden_zeros() {
  alignas(kLineBytes) static constexpr float kZeros[native::kRegisters * Floats::kCount] = {};
  const float* zeros = kZeros;
  asm volatile("" : "+r"(zeros));
  return zeros;
}

template <class Arithmetic, int kVectors, class Weights>
[[gnu::noinline]] void multiply_panel(const float* x, Weights& weights, std::int64_t steps,
                                      float* sums) {
  constexpr std::int64_t kCount = Floats::kCount;
  constexpr int kOutputs = tile_outputs(Weights::kOutputs, kVectors);
  constexpr int kSums = kOutputs * kVectors;
  constexpr int kUnroll = kLine / kOutputs;
  // Sums too few to hide the latency of a multiply-add are each split in two. Only a call with one
  // register of tokens has such a panel, so the bits do not depend on how the work is shared.
  constexpr bool kSplit = kVectors == 1 && kUnroll == 2 && 2 * kSums < native::kRegisters;
  constexpr std::int64_t kToNextSums = Weights::kOutputs * kVectors * sizeof(Floats);
  Weights own = weights;
  for (int first = 0; first < Weights::kOutputs; first += kOutputs, sums += kSums * kCount) {
    Floats tile[kSums];
    Floats odd[kSums];
    const float* const zeros = hidden_zeros();
    OGIVE_UNROLL
    for (int i = 0; i < kSums; ++i) {
      tile[i] = Floats::load(zeros + i * kCount);
      odd[i] = -0.0;
      if (kVectors > 1) prefetch(reinterpret_cast<std::byte*>(sums + i * kCount), kToNextSums);
    }
    const auto add = [&](std::int64_t k, Floats* to) OGIVE_LAMBDA {
      Floats tokens[kVectors];
      OGIVE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        tokens[v] = Floats::load(x + (k * kVectors + v) * kCount);
        keep_in_register(tokens[v]);
      }
      OGIVE_UNROLL
      for (int i = 0; i < kSums; ++i) {
        const std::byte* const weight = own.at(k, first + i / kVectors);
        to[i] = Arithmetic::template add_product<kVectors>(tokens[i % kVectors], weight, to[i]);
      }
    };
    std::int64_t k = 0;
    for (; k + kUnroll <= steps; k += kUnroll) {
      own.prefetch();
      OGIVE_UNROLL
      for (int i = 0; i < kUnroll; ++i) add(k + i, kSplit && i == 1 ? odd : tile);
    }
#pragma GCC unroll 1
    for (; k < steps; ++k) add(k, tile);
    OGIVE_UNROLL
    for (int i = 0; i < kSums; ++i) {
      Floats sum = Floats::load(sums + i * kCount) + (kSplit ? tile[i] + odd[i] : tile[i]);
      keep_in_register(sum);
      sum.store(sums + i * kCount);
    }
  }
  weights.resume(own);
}

// Adds `steps` steps of each token, times the weights, to the first Weights::kOutputs sums.
template <class Arithmetic, class Weights>
OGIVE_INLINE void multiply_tiles(const Panels<Arithmetic::kKr>& x, Weights& weights,
                                 std::int64_t steps, const Panels<>& sums) {
  for (int panel = 0; panel < x.count(); ++panel) {
    const int vectors = x.vectors(panel);
    const auto multiply = vectors == 3   ? multiply_panel<Arithmetic, 3, Weights>
                          : vectors == 2 ? multiply_panel<Arithmetic, 2, Weights>
                                         : multiply_panel<Arithmetic, 1, Weights>;
    multiply(x.at(panel, 0), weights, steps, sums.at(panel, 0));
  }
}

// Cuts the inputs into blocks of `kc` steps, and calls visit(x, block).
template <int kKr, class Visit>
OGIVE_INLINE void for_each_k_block(const Panels<kKr>& x, const Matrix& weight, std::int64_t kc,
                                   Visit visit) {
  const auto depth = static_cast<int>(kKr * kc);
  for_each_piece({0, weight.rows}, depth, [&](std::int64_t k, int rows) OGIVE_LAMBDA {
    visit(x.from(k), weight.part(k, rows, 0, weight.cols));
  });
}

template <bool kColumnMajor>
bool takes_many_floats(const linear::Request& request) {
  return request.format == &linear::kFloatWeights && request.tokens > linear::kFewTokens &&
         request.column_major == kColumnMajor;
}

}  // namespace ogive::OGIVE_TARGET
