// Runs a pattern's steps one after another, each as a loop over a tile.
#pragma once

#include "cpu/dropout.hpp"
#include "cpu/kernel.hpp"
#include "patterns/pattern.hpp"

namespace ogive::OGIVE_TARGET {

// The operand's run. The steps of a tile take turns at memory and at arithmetic, so the next run is
// sent for now.
OGIVE_INLINE Run fetch_ahead(const Job& job, int slot, std::int64_t row, std::int64_t col,
                             int count) {
  const Run run = run_of(job, slot, row, col, count);
  if ((kShapedSlots >> slot & 1U) != 0 && count >= kStepCount && job.contiguous(slot)) {
    const std::int64_t bytes = run.stride * count;
    for (std::int64_t at = 0; at < bytes; at += kLineBytes) prefetch(run.operand.data, bytes + at);
  }
  return run;
}

// Computes nothing, and counts the blocks that a TileMachine would fill.
template <class Lane>
struct BlockCounter {
  using V = Lane;
  using Block = int;

  int count = 0;

  Block load(Slot /*slot*/) { return ++count; }
  template <class F, class... Blocks>
  Block map(F /*f*/, Blocks... /*blocks*/) {
    return ++count;
  }
  template <bool kDerivative>
  Block activate(Block /*x*/, const Factor<Block>& /*by*/) {
    return ++count;
  }
  Block uniform() { return ++count; }
};

template <class Lane>
class TileMachine {
 public:
  using V = Lane;
  using T = typename V::Scalar;
  using Block = const std::byte*;

  explicit TileMachine(const Job& job) : job_(job) {}

  // The most elements that it computes at once: a tile, or less for a form of many steps.
  int capacity() {
    if (capacity_ != 0) return capacity_;
    BlockCounter<V> counter;
    Pattern(counter, job_.formula).results();
    capacity_ = kTileCount<V>;
    while (sizeof(T) * capacity_ * counter.count > sizeof tiles_) capacity_ /= 2;
    return capacity_;
  }

  // Its memory, for other uses between calls.
  Tile& spare(int index) { return tiles_[index]; }

  // The results for part of one row. They last until the next call.
  [[gnu::noinline]] Results<Block> compute(std::int64_t row, std::int64_t col, int count) {
    row_ = row;
    col_ = col;
    count_ = count;
    bytes_ = padded_bytes<V>(count);
    used_ = 0;
    return Pattern(*this, job_.formula).results();
  }

  void store(Slot slot, Block block) const {
    if (job_.formula.has(slot)) store_tile<V>(visit(slot), block);
  }

  Block load(Slot slot) { return load_tile<V>(visit(slot), fresh()); }

  template <class F, class... Blocks>
  Block map(F f, Blocks... blocks) {
    std::byte* const to = fresh();
    fill_steps<V>(to, bytes_,
                  [=](std::int64_t at) OGIVE_LAMBDA { return f(V::load(blocks + at)...); });
    return to;
  }

  template <bool kDerivative>
  Block activate(Block x, const Factor<Block>& by) {
    constexpr Slot kFactor = kDerivative ? kGrad : kUp;
    constexpr Slot kOut = kDerivative ? kXGrad : kY;
    const Formula& f = job_.formula;
    Streams streams;
    streams.slots = slot_bits(kX, kOut) | (by.present ? slot_bits(kFactor) : 0);
    streams.data[kX] = const_cast<std::byte*>(x);
    streams.data[kFactor] = const_cast<std::byte*>(by.block);
    streams.data[kOut] = fresh();
    streams.underflow = underflow_of(f);
    const Function function = kDerivative ? f.derivative : f.value;
    kernel_for({f.activation, function, streams.slots, kComputeType<V>})(
        streams, bytes_ / sizeof(T), f.parameter);
    return streams.data[kOut];
  }

  Block uniform() {
    std::byte* const to = fresh();
    draw_uniform<V>(job_.formula, row_ * job_.cols() + col_, bytes_ / sizeof(T), to);
    return to;
  }

 private:
  // Few enough for a small stack, and enough for a step of the longest form.
  static constexpr int kTiles = 8;
  static_assert(kTiles * kTileBytes >= sizeof(double) * kMaxBlocks * kStepCount);

  [[nodiscard]] Run visit(Slot slot) const { return fetch_ahead(job_, slot, row_, col_, count_); }

  std::byte* fresh() {
    std::byte* const block = reinterpret_cast<std::byte*>(tiles_) + used_;
    used_ += bytes_;
    return block;
  }

  Tile tiles_[kTiles];
  const Job& job_;
  std::int64_t row_ = 0, col_ = 0;
  int count_ = 0, bytes_ = 0, used_ = 0, capacity_ = 0;
};

}  // namespace ogive::OGIVE_TARGET
