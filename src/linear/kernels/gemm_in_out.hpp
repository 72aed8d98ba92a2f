// The product for many tokens where each input's weights lie together, as in [in, out]. A block of
// inputs is walked in panels of kLine outputs.
#pragma once

#include <cstring>
#include <utility>

#include "linear/kernels/gemm.hpp"

namespace ogive::OGIVE_TARGET::in_out {

inline constexpr int kCount = Floats::kCount;
inline constexpr int kMr = kPanelVectors * kCount;
inline constexpr int kNr = tile_outputs(kLine, kPanelVectors);

// A deep block moves the sums less often, but a panel of tokens has to stay in L1. A shallow one
// reads fewer streams from memory at once, which matters more when there is only one panel.
inline constexpr std::int64_t kDeepKc = 96;
inline constexpr std::int64_t kShallowKc = 64;
static_assert(linear::kRunInputs % (2 * kDeepKc) == 0 &&
              linear::kRunInputs % (2 * kShallowKc) == 0);  // a step may be two inputs

// Walks down a later panel of weights, evenly over all the tiles of this one.
class Prefetcher {
 public:
  static constexpr std::int64_t kOneRow = 1 << 16;

  // Prefetches every `every`th row from row `first`, at output `later`, advancing by `pace` /
  // kOneRow of them at each call. It asks for the last byte of a row's cache line's worth: if the
  // row does not start on a line, its first bytes were loaded with the panel before.
  OGIVE_INLINE Prefetcher(const Matrix& block, std::int64_t later, std::int64_t first,
                          std::int64_t every, std::int64_t pace)
      : stride_(every * block.row_stride), pace_(pace) {
    const bool wraps = later >= block.cols;  // into the next block
    top_ = address(block.data) + (first + (wraps ? block.rows : 0)) * block.row_stride +
           (later - (wraps ? block.cols : 0)) * block.col_stride + (kLineBytes - 1);
  }

  OGIVE_INLINE void prefetch() {
    prefetch_to_l2(top_ + row_ / kOneRow * stride_);
    row_ += pace_;
  }
  OGIVE_INLINE void resume(const Prefetcher& copy) { row_ = copy.row_; }

 private:
  std::uintptr_t top_;
  std::int64_t stride_, pace_;
  std::uint64_t row_ = 0;
};

// A panel of floats, where it lies.
struct UnpackedWeights : Prefetcher {
  static constexpr int kOutputs = kLine;
  const std::byte* data;
  std::int64_t stride;

  [[nodiscard]] OGIVE_INLINE const std::byte* at(std::int64_t step, int output) const {
    return data + step * stride + output * kLaneBytes;
  }
};

// A packed panel. The first panel of tokens packs the next one, so that its arithmetic hides the
// wait.
template <class Arithmetic, class Format>
struct PackedWeights {
  static constexpr int kOutputs = kLine;
  Prefetcher prefetcher;
  const float* packed;
  const std::byte* next;
  std::int64_t stride, rows_left;
  float* next_packed;

  [[nodiscard]] OGIVE_INLINE const std::byte* at(std::int64_t step, int output) const {
    return reinterpret_cast<const std::byte*>(packed + step * kLine + output);
  }
  OGIVE_INLINE void prefetch() {
    prefetcher.prefetch();
    if (rows_left == 0) return;
    OGIVE_UNROLL
    for (std::int64_t n = 0; n < kLine; n += kCount) {
      Arithmetic::join([&](int k) OGIVE_LAMBDA {
        return Format::load(next + k * stride + n * Format::kSize);
      }).store(next_packed + n);
    }
    rows_left -= Arithmetic::kKr;
    next += Arithmetic::kKr * stride;
    next_packed += kLine;
  }
  OGIVE_INLINE void resume(const PackedWeights& copy) {
    prefetcher.resume(copy.prefetcher);
    rows_left = 0;  // a panel of tokens makes a call for each step
  }
};

// Every other element. The two loads overlap, so that neither passes the last one wanted.
template <class Format, class V, int... kLanes>
OGIVE_INLINE V load_alternate(const std::byte* from,
                              std::integer_sequence<int, kLanes...> /*all*/) {
  const V low = Format::load(from);
  if constexpr (V::kCount == 1) {
    return low;
  } else {
    const V high = Format::load(from + std::int64_t{kCount - 1} * Format::kSize);
    return V::wrap(__builtin_shufflevector(low.v, high.v, (2 * kLanes + 2 * kLanes / kCount)...));
  }
}

// load(row, n) gives a register of a row's weights, from output n on.
template <class Arithmetic, class Load>
OGIVE_INLINE void copy_rows(const Matrix panel, float* to, Load load) {
  for (std::int64_t row = 0; row < panel.rows; row += Arithmetic::kKr, to += kLine) {
    OGIVE_UNROLL
    for (int n = 0; n < kLine; n += kCount) {
      Arithmetic::join([&](int k) OGIVE_LAMBDA {
        return row + k < panel.rows ? load(panel.at(row + k, 0), n) : Floats(0.0);
      }).store(to + n);
    }
  }
}

// Copies a panel in the Arithmetic's type, padded with zeros.
template <class Arithmetic, class Format>
[[gnu::noinline]] void pack(const Matrix& panel, float* to) {
  constexpr std::int64_t kSize = Format::kSize;
  if (panel.cols == kLine && panel.col_stride == kSize) {
    copy_rows<Arithmetic>(panel, to, [&](const std::byte* row, int n) OGIVE_LAMBDA {
      return Format::load(row + n * kSize);
    });
  } else if (panel.cols == kLine && panel.col_stride == 2 * kSize) {  // interleaved gate and up
    copy_rows<Arithmetic>(panel, to, [&](const std::byte* row, int n) OGIVE_LAMBDA {
      return load_alternate<Format, Floats>(row + 2 * kSize * n,
                                            std::make_integer_sequence<int, kCount>());
    });
  } else {
    copy_rows<Arithmetic>(panel, to, [&](const std::byte* row, int n) {
      std::byte gathered[kCount * kSize] = {};
      for (int i = 0; i < kCount && n + i < panel.cols; ++i) {
        std::memcpy(gathered + i * kSize, row + (n + i) * panel.col_stride, kSize);
      }
      return Format::load(gathered);
    });
  }
}

// Far enough for the weights to arrive, and no further, since rows push each other out of L2.
OGIVE_INLINE std::int64_t outputs_ahead(const Panels<>& sums, const Matrix& block) {
  return (sums.count() == 1 ? 3 : 1) * kLineBytes / size_of(block.dtype);
}

template <class Arithmetic>
void multiply_unpacked(const Panels<>& x, const Matrix& block, const Panels<>& sums) {
  const std::int64_t pace = Prefetcher::kOneRow / sums.count();
  const std::int64_t ahead = outputs_ahead(sums, block);
  alignas(kLineBytes) float packed[kLine * kShallowKc];
  for_each_piece({0, block.cols}, kLine, [&](std::int64_t n, int count) OGIVE_LAMBDA {
    UnpackedWeights weights = {{block, n + ahead, 0, 1, pace}, block.at(0, n), block.row_stride};
    if (count != kLine) {
      pack<Arithmetic, Float32>(block.part(0, block.rows, n, count), packed);
      weights.data = reinterpret_cast<const std::byte*>(packed);
      weights.stride = kLine * kLaneBytes;
    }
    multiply_tiles<Arithmetic>(x, weights, block.rows, sums.from(n));
  });
}

template <class Arithmetic, class Format>
void multiply_packed(const Panels<Arithmetic::kKr>& x, const Matrix& block, const Panels<>& sums) {
  constexpr int kKr = Arithmetic::kKr;
  // Rows that the micro-kernel's unrolled loop leaves over would not be packed.
  const bool regular = block.col_stride == Format::kSize && block.rows % (kLine / kNr * kKr) == 0;
  const std::int64_t pace = Prefetcher::kOneRow / sums.count();
  const std::int64_t ahead = outputs_ahead(sums, block);
  alignas(kLineBytes) float packed[2][kLine * kDeepKc];
  bool ready = false;
  for_each_piece({0, block.cols}, kLine, [&](std::int64_t n, int count) OGIVE_LAMBDA {
    const std::int64_t turn = n / kLine % 2;
    if (!ready) pack<Arithmetic, Format>(block.part(0, block.rows, n, count), packed[turn]);
    const std::int64_t next = n + kLine;
    ready = regular && next + kLine <= block.cols;
    // A step of bfloat16 pairs takes two rows of half a cache line, so two panels in turn share the
    // prefetching of the rows.
    PackedWeights<Arithmetic, Format> weights = {{block, next + ahead, turn % kKr, kKr, pace},
                                                 packed[turn],
                                                 block.at(0, ready ? next : n),
                                                 block.row_stride,
                                                 ready ? block.rows : 0,
                                                 packed[1 - turn]};
    multiply_tiles<Arithmetic>(x, weights, divide_up(block.rows, kKr), sums.from(n));
  });
}

// Calls multiply(x, block, sums) for each block of inputs.
template <int kKr, class Multiply>
OGIVE_INLINE void multiply_blocks(const Packed& tokens, const Matrix& weight, const Packed& sums,
                                  Multiply multiply) {
  const Panels<kKr> all(tokens);
  for_each_k_block(all, weight, all.count() == 1 ? kShallowKc : kDeepKc,
                   [&](const auto& x, const Matrix& block) { multiply(x, block, Panels(sums)); });
}

}  // namespace ogive::OGIVE_TARGET::in_out
