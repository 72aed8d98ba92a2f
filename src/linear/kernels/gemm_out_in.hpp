// The product for many tokens where each output's weights lie together, as in [out, in].
#pragma once

#include <cstring>

#include "linear/kernels/gemm.hpp"

namespace ogive::OGIVE_TARGET::out_in {

// A register of tokens this deep fills L1, and a batch of them half of L2.
inline constexpr std::int64_t kKc = 768;
static_assert(kKc % linear::kRunInputs == 0);

// The weights of eight outputs. It prefetches the next eight's evenly over all its tiles, taking
// the outputs in turn: a core reads eight streams from memory a fifth faster than it reads one.
struct Weights {
  static constexpr int kOutputs = 8;
  const std::byte* data;
  std::int64_t stride;
  std::uintptr_t next, next_end;
  std::int64_t next_stride;  // from one output to the next
  std::int64_t advance;      // along the outputs' weights, after each has had its turn

  [[nodiscard]] OGIVE_INLINE const std::byte* at(std::int64_t step, int output) const {
    return data + output * stride + step * kLaneBytes;
  }
  OGIVE_INLINE void prefetch() {
    prefetch_to_l2(next);
    next += next_stride;
    if (next == next_end) {
      next_end += advance;
      next = next_end - kOutputs * next_stride;
    }
  }
  OGIVE_INLINE void resume(const Weights& copy) {
    next = copy.next;
    next_end = copy.next_end;
  }
};

// Copies each output's weights in the Arithmetic's type, `pitch` floats apart, padded with zeros.
template <class Arithmetic>
void pack(const Matrix& block, float* to, std::int64_t pitch) {
  const std::int64_t widened = Arithmetic::kKr == 1 ? block.cols : 0;
  std::memset(to + widened * pitch, 0, (Weights::kOutputs - widened) * pitch * kLaneBytes);
  if (Arithmetic::kKr == 1) return widen_rows(block.transposed(), to, pitch);
  constexpr int kSize = kLaneBytes / Arithmetic::kKr;
  for (std::int64_t n = 0; n < block.cols; ++n) {
    auto* const row = reinterpret_cast<std::byte*>(to + n * pitch);
    if (block.row_stride == kSize) {
      std::memcpy(row, block.at(0, n), block.rows * kSize);
      continue;
    }
    for (std::int64_t k = 0; k < block.rows; ++k) {
      std::memcpy(row + k * kSize, block.at(k, n), kSize);
    }
  }
}

template <class Arithmetic>
void multiply_block(const Panels<Arithmetic::kKr>& x, const Matrix& block, const Panels<>& sums) {
  const std::int64_t steps = divide_up(block.rows, Arithmetic::kKr);
  const std::int64_t length = block.rows * block.row_stride;
  const bool in_place = block.row_stride == size_of(block.dtype) &&
                        block.row_stride * Arithmetic::kKr == kLaneBytes &&
                        length == steps * kLaneBytes;
  const std::int64_t prefetches = divide_up(steps * Weights::kOutputs, kLine) * sums.count();
  const std::int64_t advance =
      lesser(kLineBytes, divide_up(__builtin_llabs(length) * Weights::kOutputs, prefetches));
  alignas(kLineBytes) float packed[Weights::kOutputs * kKc];
  for_each_piece({0, block.cols}, Weights::kOutputs, [&](std::int64_t n, int count) OGIVE_LAMBDA {
    // The last outputs prefetch the first of the next block. Prefetching starts at the end of the
    // first cache line: if that line begins earlier, it was loaded with the weights before it.
    const std::uintptr_t next =
        (n + count < block.cols ? address(block.at(0, n + count)) : address(block.data) + length) +
        kLineBytes - 1;
    const std::uintptr_t next_end = next + Weights::kOutputs * block.col_stride;
    Weights weights = {block.at(0, n), block.col_stride, next, next_end, block.col_stride, advance};
    if (!in_place || count != Weights::kOutputs) {
      const std::int64_t pitch = round_up(steps, kLine);
      pack<Arithmetic>(block.part(0, block.rows, n, count), packed, pitch);
      weights.data = reinterpret_cast<const std::byte*>(packed);
      weights.stride = pitch * kLaneBytes;
    }
    constexpr int kRunSteps = linear::kRunInputs / Arithmetic::kKr;
    for_each_piece({0, steps}, kRunSteps, [&](std::int64_t step, int run) OGIVE_LAMBDA {
      multiply_tiles<Arithmetic>(x.from(step * Arithmetic::kKr), weights, run, sums.from(n));
      weights.data += run * kLaneBytes;
    });
  });
}

template <class Arithmetic>
void multiply(const Packed& tokens, const linear::Weight& weight, const linear::Slice& slice,
              const Packed& sums) {
  for_each_k_block(Panels<Arithmetic::kKr>(tokens), slice.of(weight), kKc,
                   [&](const auto& x, const Matrix& block) {
                     multiply_block<Arithmetic>(x, block, Panels(sums));
                   });
}

inline constexpr int kMr = kPanelVectors * Floats::kCount;
inline constexpr int kNr = tile_outputs(Weights::kOutputs, kPanelVectors);

}  // namespace ogive::OGIVE_TARGET::out_in
