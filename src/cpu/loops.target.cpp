// The outer loops of a job: along its rows, or down its columns for sums, or twice for scales.
#include <cstring>

#include "cpu/runner.hpp"
#include "cpu/scratch.hpp"
#include "patterns/quantise.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

// The most columns times sums in a strip. Wide strips let memory be read in long runs.
constexpr std::int64_t kStripRoom = 3072;

// Goes down a strip of columns, in the order that kSumRuns describes.
template <class V>
void sum_strip(const Job& job, Runner<V>& runner, std::int64_t col, int width, double* totals) {
  const auto for_each_sum = [&](auto visit) OGIVE_LAMBDA {
    for (int sum = kBiasGrad, start = 0; sum <= kSlopeGrad; ++sum) {
      if (!job.formula.has(sum)) continue;
      visit(sum, start);
      start += width;
    }
  };
  const int used = width * __builtin_popcount(job.formula.slots & kSumSlots);
  double* const partial = totals + used;
  const std::int64_t height = divide_up(job.rows, kSumRuns);
  double* const run_sums = height == 1 ? totals : partial;
  for_each_sum([&](int sum, int start) { runner.sum_into(sum, run_sums + start, col); });
  if (width < job.cols() && job.rows > 1) {
    runner.prefetch_below(job.address(kX, 1, 0) - job.address(kX, 0, 0));
  }
  std::memset(totals, 0, used * sizeof(double));
  for (std::int64_t top = 0; top < job.rows; top += height) {
    if (height > 1) std::memset(partial, 0, used * sizeof(double));
    for (std::int64_t row = top; row < lesser(job.rows, top + height); ++row) {
      runner.run_row(row, {col, col + width});
    }
    if (height > 1) add<double>(totals, reinterpret_cast<std::byte*>(partial), used);
  }
  for_each_sum([&](int sum, int start) {
    for_each_piece({0, width}, kTileCount<Doubles>, [&](std::int64_t at, int count) {
      Tile padded = {};
      std::memcpy(padded.bytes, totals + start + at, count * sizeof(double));
      store_tile<Doubles>(run_of(job, sum, 0, col + at, count), padded.bytes);
    });
  });
}

template <class V>
[[gnu::noinline]] void sum_columns(const Job& job, Runner<V>& runner, Range cols) {
  cpu::Scratch scratch;
  const std::span<std::byte> room = scratch.bytes();
  const auto most = lesser(kStripRoom, static_cast<std::int64_t>(room.size() / sizeof(double) / 2));
  const int widest = static_cast<int>(most) / __builtin_popcount(job.formula.slots & kSumSlots);
  for_each_piece(cols, widest - widest % kStepCount, [&](std::int64_t col, int width) {
    sum_strip(job, runner, col, width, reinterpret_cast<double*>(room.data()));
  });
}

// The largest finite magnitude among `count` numbers and `peak`.
template <class V, class T = typename V::Scalar>
T peak_of(const std::byte* y, int count, T peak) {
  // A maximum for each register of a step, so that none waits for another.
  V each[kStepRegisters];
  for (V& peaks : each) peaks = peak;
  std::int64_t i = 0;
  while (i + kStepRegisters * V::kCount <= count) {
    OGIVE_UNROLL
    for (V& peaks : each) peaks = raise_peak(peaks, V::load(y + i * sizeof(T))), i += V::kCount;
  }
  V peaks = each[0];
  for (int r = 1; r < kStepRegisters; ++r) peaks = max(peaks, each[r]);
  for (; i < count; ++i) peaks = raise_peak(peaks, V(read<T>(y, i)));
  // Magnitudes are ordered as their bits are, and the compiler will reduce integers in registers.
  typename V::Unsigned lanes[V::kCount];
  peaks.store(lanes);
  typename V::Unsigned top = 0;
  for (const auto lane : lanes) top = lane > top ? lane : top;
  return bit_cast<T>(top);
}

template <class T>
float write_scale(const Job& job, std::int64_t row, std::int64_t block, T peak) {
  const float scale = scale_for(peak, job.operand[kY].dtype);
  write(job.address(kScales, row, block), 0, scale);
  return scale;
}

template <class V>
void store_scaled(Run run, float scale, const std::byte* y) {
  run.operand.scale = scale;
  store_tile<V>(run, y);
}

template <class V>
[[gnu::noinline]] void quantise_blocks(const Job& job, Runner<V>& runner, std::int64_t row,
                                       std::int64_t col, int count) {
  using T = typename V::Scalar;
  Tile tile;
  std::byte* const y = tile.bytes;
  runner.compute(row, col, count, y);
  fetch_ahead(job, kY, row, col, count);
  float scales[kTileCount<V> / kScaleBlock];
  for_each_piece({0, count}, kScaleBlock, [&](std::int64_t at, int n) {
    const T peak = peak_of<V>(y + at * sizeof(T), n, T{0});
    scales[at / kScaleBlock] = write_scale(job, row, (col + at) / kScaleBlock, peak);
  });
  for_each_piece({0, count}, kScaleBlock, [&](std::int64_t at, int n) {
    store_scaled<V>(run_of(job, kY, row, col + at, n), scales[at / kScaleBlock],
                    y + at * sizeof(T));
  });
}

// A row's first tiles wait in `room` for its scale. Any others share its last tile, and are
// computed twice.
template <class V>
void quantise_row(const Job& job, Runner<V>& runner, std::int64_t row, std::span<std::byte> room) {
  const auto tiles = static_cast<std::int64_t>(room.size() / kTileBytes);
  const std::int64_t kept = job.cols() <= tiles * kTileCount<V> ? tiles : tiles - 1;
  const auto place = [&](std::int64_t col) {
    return room.data() + lesser(col / kTileCount<V>, kept) * kTileBytes;
  };
  typename V::Scalar peak = 0;
  for_each_piece({0, job.cols()}, kTileCount<V>, [&](std::int64_t col, int count) {
    runner.compute(row, col, count, place(col));
    peak = peak_of<V>(place(col), count, peak);
  });
  const float scale = write_scale(job, row, 0, peak);
  for_each_piece({0, job.cols()}, kTileCount<V>, [&](std::int64_t col, int count) {
    if (col / kTileCount<V> >= kept) runner.compute(row, col, count, place(col));
    store_scaled<V>(fetch_ahead(job, kY, row, col, count), scale, place(col));
  });
}

template <class V>
[[gnu::noinline]] void quantise_rows(const Job& job, Runner<V>& runner, Range rows) {
  cpu::Scratch scratch;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    quantise_row(job, runner, row, scratch.bytes());
  }
}

template <class V>
[[gnu::noinline]] void run_as(const Job& job, cpu::Part part) {
  Runner<V> runner(job);
  const bool scales = job.formula.has(kScales);
  if (job.formula.sums()) {
    sum_columns(job, runner, share(job.cols(), kStepCount, part));
  } else if (scales && job.scale_block == 0) {
    quantise_rows(job, runner, share(job.rows, 1, part));
  } else {
    for_each_row(job, part, [&](std::int64_t row, Range cols) {
      if (!scales) return runner.run_row(row, cols);
      for_each_piece(cols, kTileCount<V>, [&](std::int64_t col, int count) {
        quantise_blocks(job, runner, row, col, count);
      });
    });
  }
}

}  // namespace

void run_by_formula(const Job& job, cpu::Part part) {
  if constexpr (kHasWideKernels) {
    if (job.formula.wide) return run_as<Doubles>(job, part);
  }
  run_as<Floats>(job, part);
}

void run_part(const Job& job, cpu::Part part) {
  if constexpr (kHasWideKernels) {
    if (run_by_table(job, part)) return;
  } else {
    if (job.formula.uses_float64()) return scalar::run_part(job, part);
  }
  run_by_formula(job, part);
}

}  // namespace ogive::OGIVE_TARGET
