// Making int8 weights, in two passes over each group of inputs. The first chooses each input's mean
// and factor from all of the outputs, and the second rounds each output's weights. No sum's order
// depends on the target, the threads or the layout of the floats.
#include "linear/panels.hpp"
#include "linear/rotation.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

using int8::DotProduct;
using int8::GroupValues;
using int8::kCount;
using linear::kGroup;
using linear::kNewestInt8;
using linear::kPanel;
using linear::kQuad;
using linear::kRotation;
using linear::QuantizedLayout;

constexpr int kNorm = kNewestInt8.weight_norm;
constexpr int kExponentBias = 127;

// Of a normal number. It is held below 127, so that both 2^e and 2^-e are normal.
OGIVE_INLINE int exponent_of(float magnitude) {
  return static_cast<int>(lesser(bit_cast<std::uint32_t>(magnitude) >> 23, 253)) - kExponentBias;
}

OGIVE_INLINE float power_of_two(int exponent) {
  return bit_cast<float>(static_cast<std::uint32_t>(exponent + kExponentBias) << 23);
}

// As std::max and std::clamp, which the linker could share between targets.
template <class T>
OGIVE_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

template <class T>
OGIVE_INLINE T within(T x, T low, T high) {
  return x < low ? low : x > high ? high : x;
}

// One group of up to kPanel outputs' weights, padded with zeros.
struct OutputRows {
  OutputRows(const Matrix& weight, std::int64_t group, std::int64_t first, int count)
      : part_(weight.part(group * kGroup, lesser(kGroup, weight.rows - group * kGroup), first,
                          count)) {
    const auto inputs = static_cast<int>(part_.rows);
    const auto depth = static_cast<int>(round_up(inputs, kRotation));
    const bool in_place =
        weight.dtype == OGIVE_FLOAT32 && weight.row_stride == sizeof(float) && inputs == depth;
    if (!in_place && weight.column_major()) widen_rows(part_.transposed(), rows[0].at, kGroup);
    if (!in_place && !weight.column_major()) read_transposed(part_);
    for (int n = 0; n < count; ++n) {
      GroupValues& row = rows[n];
      for (int i = inputs; i < depth; ++i) row.at[i] = 0;
      const std::byte* const from =
          in_place ? part_.at(0, n) : reinterpret_cast<std::byte*>(row.at);
      Floats peak = 0.0;
      int8::for_each_register(depth, [&](int i, int /*in_run*/) OGIVE_LAMBDA {
        const Floats w = int8::flush_tiny(int8::load_floats(from, i));
        row.store(i, w);
        peak = int8::larger(peak, abs(w));
      });
      peaks[n] = int8::largest(peak);
    }
  }

  // Asks for part n of kPanel of the next panel, whose runs are too short for the processor to.
  OGIVE_INLINE void prefetch_next(int n) const {
    constexpr int kLines = kGroup / kPanel;
    const bool by_output = part_.column_major();
    const std::int64_t step = part_.row_stride * (by_output ? kPanel : 1);
    const std::uintptr_t first = address(part_.data) + kPanel * part_.col_stride +
                                 n * (by_output ? part_.col_stride : kLines * step);
    OGIVE_UNROLL_VECTORS
    for (int i = 0; i < kLines; ++i) prefetch_to_l2(first + i * step);
  }

  GroupValues rows[kPanel];
  float peaks[kPanel];  // the largest magnitude in each

 private:
  void read_transposed(const Matrix& part) {
    for_each_piece({0, part.rows}, kCount, [&](std::int64_t input, int inputs) OGIVE_LAMBDA {
      alignas(kLineBytes) float strip[kCount * kLine] = {};
      widen_rows(part.part(input, inputs, 0, part.cols), strip, kLine);
      for (int n = 0; n < kPanel; n += kCount) {
        Floats square[kCount];
        OGIVE_UNROLL_VECTORS
        for (int i = 0; i < kCount; ++i) square[i] = Floats::load(strip + i * kLine + n);
        transpose(square);
        OGIVE_UNROLL_VECTORS
        for (int i = 0; i < kCount; ++i) rows[n + i].store(static_cast<int>(input), square[i]);
      }
    });
  }

  Matrix part_;
};

// The median exponent of the peaks of up to 32 evenly spaced outputs.
int typical_exponent(const Matrix& weight, std::int64_t group) {
  constexpr int kSamples = 32;
  float peaks[kSamples];
  int count = 0;
  for (std::int64_t n = 0; n < weight.cols; n += divide_up(weight.cols, kSamples)) {
    const float peak = OutputRows(weight, group, n, 1).peaks[0];
    if (peak != 0) peaks[count++] = peak;
  }
  return count == 0 ? 0 : exponent_of(linear::median_of(peaks, count));
}

// Each input's mean weight, and the size of what is left once that is taken out.
//
// Outputs far larger or smaller than the typical one are first brought near it by a power of two.
// Otherwise a few large outputs would choose factors that suit none of the others.
struct InputStatistics {
  InputStatistics(const Matrix& weight, std::int64_t group, int depth) {
    const int typical = typical_exponent(weight, group);
    GroupValues first = {};  // the sums are of differences from it, so that they do not cancel
    GroupValues sums = {};
    GroupValues squares = {};
    GroupValues peaks = {};
    std::int64_t outputs = 0;
    for_each_piece({0, weight.cols}, kPanel, [&](std::int64_t output, int count) {
      const OutputRows panel(weight, group, output, count);
      for (int n = 0; n < count; ++n) {
        panel.prefetch_next(n);
        if (panel.peaks[n] == 0) continue;
        const int exponent = exponent_of(panel.peaks[n]);
        largest_exponent = greater(largest_exponent, exponent);
        const Floats unit = power_of_two(-within(typical, exponent - 2, exponent + 2));
        if (outputs++ == 0) {
          for (int i = 0; i < depth; i += kCount) first.store(i, panel.rows[n].load(i) * unit);
        }
        int8::for_each_register(depth, [&](int i, int /*in_run*/) OGIVE_LAMBDA {
          const Floats difference = panel.rows[n].load(i) * unit - first.load(i);
          sums.store(i, sums.load(i) + difference);
          squares.store(i, fma(difference, difference, squares.load(i)));
          peaks.store(i, max(peaks.load(i), abs(difference)));
        });
      }
    });
    const float share = outputs == 0 ? 0 : 1 / static_cast<float>(outputs);
    for (int i = 0; i < depth; ++i) {
      const float offset = sums.at[i] * share;
      means.at[i] = first.at[i] + offset;
      // The standard deviation, but not so small that a rare large weight, or a mean that an
      // output's coefficient does not quite cancel, would dwarf that output's other weights.
      const float variance = squares.at[i] * share - offset * offset;
      const float least = greater(peaks.at[i] / 12, __builtin_fabsf(means.at[i]) / 256);
      sizes.at[i] = greater(__builtin_sqrtf(greater(variance, 0.0F)), least);
    }
  }

  GroupValues means, sizes;
  int largest_exponent = 0;
};

// What the second pass needs of a group, from the tables that the first has stored.
struct Balance {
  Balance(const std::byte* stored, const QuantizedLayout& layout, std::int64_t group)
      : depth(layout.depth(group)) {
    DotProduct square;
    const auto balanced_mean = [&](int i, int in_run) OGIVE_LAMBDA {
      const Floats factor = int8::load_floats(stored + QuantizedLayout::factors(group), i);
      const Floats::Mask unused = equal(factor, 0.0);
      inverses.store(i, select(unused, Floats(0.0), 1.0 / select(unused, Floats(1.0), factor)));
      const Floats mean = int8::load_floats(stored + layout.means(group), i) * inverses.load(i);
      means.store(i, mean);
      square.add(in_run, mean, mean);
      return mean;
    };
    int8::hadamard(depth, balanced_mean, rotated_means);
    int8::reflect(depth, rotated_means);
    const float total = square.total();
    inverse_square = total == 0 ? 0 : 1 / total;
  }

  int depth;
  GroupValues inverses;  // of the factors
  GroupValues means, rotated_means;
  float inverse_square;  // of the norm of `means`
};

// Of a finite number, to nearest with ties to even.
OGIVE_INLINE float round_to_bfloat16(float x) {
  const auto word = bit_cast<std::uint32_t>(x);
  return bit_cast<float>((word + 0x7FFF + (word >> 16 & 1)) & 0xFFFF0000);
}

// In units of one code.
OGIVE_INLINE Floats rounding_error(Floats value, Floats inverse) {
  return fma(value, inverse, kRounder<Floats> - fma(value, inverse, kRounder<Floats>));
}

// A slightly coarser scaling rounds each value differently, and the luckiest of a few has less
// error than the finest.
OGIVE_INLINE int8::Scaling least_error(int depth, const GroupValues& values, int8::Scaling finest) {
  constexpr std::uint32_t kTrials = 4;
  const auto stretch = [](std::uint32_t trial)
                           OGIVE_LAMBDA { return 1 + 0.005F * static_cast<float>(trial); };
  std::uint32_t best = UINT32_MAX;  // the bits of its error, with the trial's number as the last
  OGIVE_UNROLL_VECTORS
  for (std::uint32_t trial = 0; trial < kTrials; ++trial) {
    const Floats inverse = finest.inverse * (1 / stretch(trial));
    DotProduct square;
    int8::for_each_register(depth, [&](int i, int in_run) OGIVE_LAMBDA {
      const Floats error = rounding_error(values.load(i), inverse);
      square.add(in_run, error, error);
    });
    const float error = square.total() * (stretch(trial) * stretch(trial));
    best = lesser(best, bit_cast<std::uint32_t>(error) / kTrials * kTrials + trial);
  }
  const float chosen = stretch(best % kTrials);
  return {finest.scale * chosen, finest.inverse * (1 / chosen)};
}

// One output's weights on their way to codes. The work is in units of their peak's power of two, so
// nothing overflows.
struct Output {
  // Balances them, and finds the multiple of the means that is nearest to them.
  OGIVE_INLINE void project(int depth, const Balance& balance, GroupValues& row) {
    const Floats unit = power_of_two(-exponent);
    DotProduct along_mean;
    int8::for_each_register(depth, [&](int i, int in_run) OGIVE_LAMBDA {
      const Floats balanced = row.load(i) * unit * balance.inverses.load(i);
      row.store(i, balanced);
      along_mean.add(in_run, balanced, balance.means.load(i));
    });
    coefficient = round_to_bfloat16(along_mean.total() * balance.inverse_square);
  }

  OGIVE_INLINE void rotate(int depth, const Balance& balance, GroupValues& row) {
    const Floats multiple = -coefficient;
    const auto centred = [&](int i, int /*in_run*/) OGIVE_LAMBDA {
      return fma(balance.means.load(i), multiple, row.load(i));
    };
    int8::hadamard(depth, centred, row);
    int8::reflect(depth, row);
    square = int8::largest_square<kNorm>(depth, row);
  }

  // As output n of a block.
  OGIVE_INLINE void store(int depth, const Balance& balance, const GroupValues& row, int n,
                          std::byte* block) const {
    // The coefficient also makes up for the part of the rounding error that lies along the means.
    DotProduct error;
    int8::for_each_register(depth, [&](int i, int in_run) OGIVE_LAMBDA {
      error.add(in_run, rounding_error(row.load(i), scaling.inverse),
                balance.rotated_means.load(i));
    });
    const float scale = scaling.scale / kRotation;  // the Hadamard matrix times itself is 64
    const float refitted = coefficient + error.total() * balance.inverse_square * scale;

    alignas(kLineBytes) std::uint8_t codes[kGroup];
    int8::write_codes<0>(depth, row, scaling.inverse, codes);
    std::uint16_t sum = 0;
    for (int first = 0; first < depth; first += kRotation) {
      for (int i = 0; i < kRotation; ++i) sum += static_cast<std::int8_t>(codes[first + i]);
      std::byte* const run = block + QuantizedLayout::code(first, n);
      OGIVE_UNROLL_VECTORS
      for (int i = 0; i < kRotation; i += kQuad) {
        __builtin_memcpy(run + i * kPanel, codes + first + i, kQuad);
      }
    }
    const float unit = power_of_two(exponent);
    write(block + linear::kScalesOffset, n, scale * unit);
    write(block + linear::kSumsOffset, n,
          bit_cast<std::uint32_t>(round_to_bfloat16(refitted * unit)) | sum);
  }

  int exponent;
  float coefficient, square;
  int8::Scaling scaling;
};

// Each step ends in a sum across a register, which the next has to wait for. So each is taken for
// all of the outputs in turn.
OGIVE_INLINE void quantize_block(int depth, OutputRows& panel, int count, const Balance& balance,
                                 std::byte* block) {
  int used[kPanel];  // the others are all zeros
  int used_count = 0;
  for (int n = 0; n < count; ++n) {
    if (panel.peaks[n] != 0) used[used_count++] = n;
  }
  if (used_count < kPanel) __builtin_memset(block, 0, linear::kCodesOffset + depth * kPanel);
  Output outputs[kPanel];
  const auto for_each_output = [&](auto step) OGIVE_LAMBDA {
    for (int i = 0; i < used_count; ++i) step(outputs[i], panel.rows[used[i]], used[i]);
  };
  for_each_output([&](Output& output, GroupValues& row, int n) OGIVE_LAMBDA {
    output.exponent = exponent_of(panel.peaks[n]);
    output.project(depth, balance, row);
  });
  for_each_output([&](Output& output, GroupValues& row, int /*n*/)
                      OGIVE_LAMBDA { output.rotate(depth, balance, row); });
  for_each_output([&](Output& output, GroupValues& row, int /*n*/) OGIVE_LAMBDA {
    output.scaling = int8::choose_scaling<kNorm>(depth, row, output.square);
  });
  for_each_output([&](Output& output, GroupValues& row, int n) OGIVE_LAMBDA {
    panel.prefetch_next(n);
    output.scaling = least_error(depth, row, output.scaling);
  });
  for_each_output([&](Output& output, GroupValues& row, int n)
                      OGIVE_LAMBDA { output.store(depth, balance, row, n, block); });
}

}  // namespace

std::int64_t find_non_finite(const Matrix& weight) {
  const bool transposed = weight.column_major();
  const Matrix rows = transposed ? weight.transposed() : weight;
  for (std::int64_t row = 0; rows.cols != 0 && row < rows.rows; ++row) {
    for (std::int64_t col = 0; col < rows.cols; col += kTileCount<Floats>) {
      const auto count = static_cast<int>(lesser(kTileCount<Floats>, rows.cols - col));
      Tile spare;
      const std::byte* const values = load_tile<Floats>(run_in(rows, row, col, count), spare);
      Floats peaks = 0.0;
      for (int i = 0; i < count; i += kCount) {
        peaks = int8::larger(peaks, abs(int8::load_floats(values, i)));
      }
      if (__builtin_isfinite(int8::largest(peaks))) continue;
      int i = 0;
      while (__builtin_isfinite(read<float>(values, i))) ++i;
      return transposed ? (col + i) * weight.cols + row : row * weight.cols + col + i;
    }
  }
  return -1;
}

// With r an input's size over the median size, its factor goes as sqrt(r) for r from 1/3 to 3. That
// has the least error if the tokens' values are all of one size. Beyond, the factor grows as r, as
// is best if the input is in other units and its values are smaller to match.
void balance_group(const Matrix& weight, std::int64_t group, std::byte* stored) {
  const QuantizedLayout layout(kNewestInt8, weight.rows, weight.cols);
  const int depth = layout.depth(group);
  const InputStatistics inputs(weight, group, depth);
  GroupValues factors;
  int used = 0;
  float means_norm = 0;
  for (int i = 0; i < depth; ++i) {
    if (inputs.sizes.at[i] != 0) factors.at[used++] = inputs.sizes.at[i];
    means_norm += __builtin_fabsf(inputs.means.at[i]);
  }
  const float median = used == 0 ? 1 : linear::median_of(factors.at, used);
  float largest = 0;
  for (int i = 0; i < depth; ++i) {
    const float size = inputs.sizes.at[i];
    factors.at[i] = size / __builtin_sqrtf(within(size / median, 1.0F / 3, 3.0F));
    largest = greater(largest, factors.at[i]);
  }
  // Factors are at most 1/256 and the means' sizes add up to less than 1, so that no finite token
  // overflows. But huge weights' scales and coefficients would, so then the tokens take a share.
  const float gain = inputs.largest_exponent < 96 ? 1 : 0x1p32F;
  const float means_unit = means_norm < 0x1p-60F ? 0 : power_of_two(-exponent_of(means_norm) - 2);
  for (int i = 0; i < depth; ++i) {
    const float factor = factors.at[i] == 0 ? 0 : greater(factors.at[i] / largest, 0x1p-28F);
    write(stored + QuantizedLayout::factors(group), i, factor * int8::kSigns.c[i] * (gain / 4));
    write(stored + layout.means(group), i, inputs.means.at[i] * means_unit * gain);
  }
}

void quantize_panels(const Matrix& weight, Range panels, std::byte* stored) {
  const QuantizedLayout layout(kNewestInt8, weight.rows, weight.cols);
  for (std::int64_t group = 0; panels.begin < panels.end && group < layout.groups(); ++group) {
    const Balance balance(stored, layout, group);
    for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const auto count = static_cast<int>(lesser(kPanel, weight.cols - panel * kPanel));
      OutputRows rows(weight, group, panel * kPanel, count);
      int8::with_depth(balance.depth, [&](int depth) OGIVE_LAMBDA {
        quantize_block(depth, rows, count, balance, stored + layout.block(panel, group));
      });
    }
  }
}

}  // namespace ogive::OGIVE_TARGET
