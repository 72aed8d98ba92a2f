// Runs pieces of a job's rows: through a kernel where it can, and otherwise by the tile machine.
// Both follow one pattern with the same operations, so the bits do not depend on layout or length.
#pragma once

#include <cstring>

#include "cpu/machine.hpp"
#include "cpu/part.hpp"

namespace ogive::OGIVE_TARGET {

template <class T>
void add(double* __restrict sums, const std::byte* __restrict terms, int count) {
  for (int i = 0; i < count; ++i) sums[i] += read<T>(terms, i);
}

// A kernel reads and writes its operands where they lie if it can. The others are staged in tiles:
// biases of a third type, a result that is yet to be scaled or converted, and dropout's random
// numbers.
template <class V>
class Runner {
 public:
  explicit Runner(const Job& job) : machine_(job), job_(job) {
    const Formula& f = job.formula;
    const ogive_dtype storage = job.operand[kX].dtype;
    if (f.limit != 0 || f.up_offset != 0 || f.stochastic || f.wide != (storage == OGIVE_FLOAT64)) {
      return;
    }
    unsigned stored = 0;
    unsigned computed = 0;
    for_each_slot(f.slots & (kShapedSlots | kColumnSlots), [&](int slot) {
      if (!job.contiguous(slot)) return;
      if (job.operand[slot].dtype == storage) stored |= 1U << slot;
      if (job.operand[slot].dtype == kComputeType<V>) computed |= 1U << slot;
    });
    staged_ = f.slots & (kShapedSlots | kColumnSlots) & ~stored & ~(computed & kEitherTypeSlots);
    if ((staged_ & ~kEitherTypeSlots) != 0) return;
    kernel_ = kernel_for({f.activation, f.backward() ? f.derivative : f.value,
                          f.slots & ~slot_bits(kScales), storage, f.dropout != 0});
    streams_.slots = f.slots & ~slot_bits(kScales);
    streams_.stored = stored & ~staged_;
    streams_.underflow = underflow_of(f);
    streams_.dropout = f.dropout;
    streams_.keep_scale = f.keep_scale;
  }

  // Writes up to a tile of a forward call's results to `to`, as padded numbers of V's type. Their
  // own place must have a type that no kernel writes.
  void compute(std::int64_t row, std::int64_t col, int count, std::byte* to) {
    const int body = kernel_ != nullptr ? count - count % kStepCount : 0;
    if (body != 0) stream(row, col, body, to);
    if (body == count) return;
    for_each_piece({body, count}, machine_.capacity(), [&](std::int64_t at, int n) {
      std::memcpy(to + at * sizeof(T), machine_.compute(row, col + at, n).y, padded_bytes<V>(n));
    });
  }

  // Says where one of the sums is kept, for the columns from `col` on.
  void sum_into(int sum, double* sums, std::int64_t col) {
    sums_[sum - kBiasGrad] = sums;
    first_summed_ = col;
  }

  // For a strip of columns. What follows its row is another thread's, so prefetch the next row.
  void prefetch_below(std::int64_t row_bytes) { streams_.ahead = row_bytes; }

  // Computes and writes any part of a row, and adds it to the sums.
  void run_row(std::int64_t row, Range cols) {
    if (kernel_ != nullptr) {
      const bool by_tiles = staged_ != 0 || job_.formula.dropout != 0;
      if (!by_tiles && cols.end - cols.begin > 16 * kTileCount<V>) {
        cols.begin += align_stores(row, cols.begin);
      }
      const Range body = {cols.begin, cols.end - (cols.end - cols.begin) % kStepCount};
      for_each_piece(body, by_tiles ? kTileCount<V> : 1 << 30, [&](std::int64_t col, int count) {
        std::byte* const y = machine_.spare(kStagedResult).bytes;
        stream(row, col, count, y);
        if (is_staged(kY)) store_tile<V>(fetch_ahead(job_, kY, row, col, count), y);
      });
      cols.begin = body.end;
    }
    if (cols.begin == cols.end) return;
    for_each_piece(cols, machine_.capacity(),
                   [&](std::int64_t col, int count) { run_machine(row, col, count); });
  }

 private:
  using T = typename V::Scalar;

  // Which of the machine's spare tiles stages what.
  enum Stage : int { kStagedResult, kStagedGrad, kStagedBias, kStagedUpBias, kUniforms };
  static_assert(kBias == kGrad + 1 && kUpBias == kGrad + 2);

  template <class Visit>
  static OGIVE_INLINE void for_each_slot(unsigned slots, Visit visit) {
    for (; slots != 0; slots &= slots - 1) visit(__builtin_ctz(slots));
  }

  [[nodiscard]] bool is_staged(int slot) const { return (staged_ >> slot & 1U) != 0; }

  double* sums_at(int sum, std::int64_t col) {
    return sums_[sum - kBiasGrad] + (col - first_summed_);
  }

  const std::byte* stage_input(int slot, std::int64_t row, std::int64_t col, int count) {
    Tile& tile = machine_.spare(kStagedGrad + slot - kGrad);
    return load_tile<V>(fetch_ahead(job_, slot, row, col, count), tile);
  }

  // A staged result goes to `y`.
  void stream(std::int64_t row, std::int64_t col, int count, std::byte* y) {
    const Formula& f = job_.formula;
    for_each_slot(streams_.slots, [&](int slot) {
      if (slot >= kBiasGrad) {
        streams_.data[slot] = reinterpret_cast<std::byte*>(sums_at(slot, col));
      } else if (!is_staged(slot)) {
        streams_.data[slot] = job_.address(slot, row, col);
      } else {
        streams_.data[slot] =
            slot == kY ? y : const_cast<std::byte*>(stage_input(slot, row, col, count));
      }
    });
    if (f.dropout != 0) {
      std::byte* const uniforms = machine_.spare(kUniforms).bytes;
      draw_uniform<V>(f, row * job_.cols() + col, count, uniforms);
      streams_.uniforms = uniforms;
    }
    kernel_(streams_, count, f.parameter);
  }

  void run_machine(std::int64_t row, std::int64_t col, int count) {
    const auto results = machine_.compute(row, col, count);
    for_each_slot(job_.formula.slots & kSumSlots,
                  [&](int sum) { add<T>(sums_at(sum, col), results.terms(sum), count); });
    machine_.store(kY, results.y);
    machine_.store(kXGrad, results.x_grad);
    machine_.store(kUpGrad, results.up_grad);
  }

  // Runs the elements before the output's next cache line, and returns how many they are.
  int align_stores(std::int64_t row, std::int64_t col) {
    const Slot out = job_.formula.backward() ? kXGrad : kY;
    const auto gap = -reinterpret_cast<std::uintptr_t>(job_.address(out, row, col)) % kLineBytes;
    const int count = static_cast<int>(gap) / size_of(job_.operand[out].dtype);
    if (count != 0) run_machine(row, col, count);
    return count;
  }

  TileMachine<V> machine_;
  const Job& job_;
  Kernel kernel_ = nullptr;
  unsigned staged_ = 0;  // a bit for each slot
  Streams streams_;
  double* sums_[kSumCount] = {};
  std::int64_t first_summed_ = 0;
};

}  // namespace ogive::OGIVE_TARGET
