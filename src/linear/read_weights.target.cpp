// Reading int8 weights back as floats, and checking them, in each format.
#include "linear/rotation.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

using linear::kPanel;
using linear::kQuad;
using linear::QuantizedLayout;

// The first of a block's outputs that is damaged, or -1.
int find_damage(const linear::WeightFormat& format, const std::byte* block, int depth) {
  constexpr int kBytes = sizeof(Floats) < 16 ? 16 : sizeof(Floats);
  using Pairs [[gnu::vector_size(kBytes)]] = std::int16_t;  // of adjacent codes
  using Unsigned [[gnu::vector_size(kBytes)]] = std::uint16_t;
  const Unsigned bound =
      Unsigned{} + static_cast<std::uint16_t>(format.weight_norm * format.weight_norm);
  const int quarter = depth / linear::kOctetPairs;
  // Two for each output.
  std::int16_t totals[2 * kPanel];
  std::int16_t broken[2 * kPanel];
  for (int lane = 0; lane < kPanel * kQuad; lane += kBytes) {
    Pairs total = {};
    Pairs too_small = {};
    Pairs too_long = {};
    for (int first = 0; first < quarter; first += kQuad) {
      Unsigned squares[2] = {};  // only a code of -128 can make them wrap
      OGIVE_UNROLL_VECTORS
      for (int i = 0; i < linear::kOctetPairs; ++i) {
        const auto pairs = read<Unsigned>(
            block + QuantizedLayout::code(first, 0) + i * quarter * kPanel + lane, 0);
        const Pairs codes[2] = {(Pairs)(pairs << 8) >> 8, (Pairs)pairs >> 8};
        total += codes[0] + codes[1];
        too_small |= (codes[0] < codes[1] ? codes[0] : codes[1]) < -linear::kLargestCode;
        squares[0] += (Unsigned)(codes[0] * codes[0]);
        squares[1] += (Unsigned)(codes[1] * codes[1]);
      }
      too_long |= (squares[0] > bound) | (squares[1] > bound - squares[0]);
    }
    write(reinterpret_cast<std::byte*>(totals) + lane, 0, total);
    write(reinterpret_cast<std::byte*>(broken) + lane, 0,
          format.weight_norm == 0 ? too_small : too_small | too_long);
  }
  const std::uint32_t mask = linear::coefficient_mask(format);
  for (int output = 0; output < kPanel; ++output) {
    const auto scale = read<float>(block + linear::kScalesOffset, output);
    const auto word = read<std::uint32_t>(block + linear::kSumsOffset, output);
    const std::uint32_t sum = totals[2 * output] + totals[2 * output + 1];
    const bool sound = scale >= 0 && __builtin_isfinite(scale) &&
                       __builtin_isfinite(bit_cast<float>(word & mask)) &&
                       (sum & ~mask) == (word & ~mask) &&
                       (broken[2 * output] | broken[2 * output + 1]) == 0;
    if (!sound) return output;
  }
  return -1;
}

}  // namespace

std::int64_t find_damaged_output(const linear::Weight& weight) {
  const QuantizedLayout layout(weight);
  for (std::int64_t panel = 0; layout.groups() != 0 && panel < layout.panels(); ++panel) {
    for (std::int64_t group = 0; group < layout.groups(); ++group) {
      const int output = find_damage(*weight.format, weight.data + layout.block(panel, group),
                                     layout.depth(group));
      if (output >= 0) return panel * kPanel + output;
    }
  }
  return -1;
}

// Fletcher's checksum: the sum of the 32-bit words, and the sum of those sums as they grow. Each
// place in a cache line has sums of its own until the end, so that the loop can be vectorised.
linear::Checksum checksum_of(const std::byte* stored, std::int64_t bytes) {
  constexpr int kWords = kLineBytes / sizeof(std::uint32_t);
  std::uint64_t sums[kWords];
  std::uint64_t sums_of_sums[kWords];
  for (int i = 0; i < kWords; ++i) {
    const std::size_t past =
        i * sizeof(std::uint32_t) - offsetof(linear::QuantizedHeader, checksum);
    sums[i] = sums_of_sums[i] =
        past < sizeof(linear::Checksum) ? 0 : read<std::uint32_t>(stored, i);
  }
  for (std::int64_t line = kLineBytes; line < bytes; line += kLineBytes) {
#pragma GCC unroll 1
    for (int i = 0; i < kWords; ++i) {
      sums[i] += read<std::uint32_t>(stored + line, i);
      sums_of_sums[i] += sums[i];
    }
  }
  std::uint64_t sum = 0;
  std::uint64_t sum_of_sums = 0;
  for (int i = 0; i < kWords; ++i) {
    sum += sums[i];
    sum_of_sums += kWords * sums_of_sums[i] - i * sums[i];
  }
  return {sum, sum_of_sums};
}

// It takes the steps that a token's values go through, in the opposite order.
void dequantize_output(const linear::Weight& weight, std::int64_t output, const Matrix& row) {
  const QuantizedLayout layout(weight);
  const bool balanced = weight.format->balanced;
  const auto n = static_cast<int>(output % kPanel);
  for_each_piece({0, weight.rows}, linear::kGroup, [&](std::int64_t first, int count) {
    const std::int64_t group = first / linear::kGroup;
    const std::byte* const block = weight.data + layout.block(output / kPanel, group);
    const int depth = layout.depth(group);
    std::int8_t codes[linear::kGroup];
    for (int i = 0; i < depth; i += kQuad) {
      __builtin_memcpy(codes + i, block + QuantizedLayout::code(i, n), kQuad);
    }
    int8::GroupValues values;
    for (int i = 0; i < depth; ++i) values.at[i] = codes[i];
    if (balanced) int8::reflect(depth, values);
    int8::hadamard(
        depth, [&](int i, int /*in_run*/) OGIVE_LAMBDA { return values.load(i); }, values);

    const auto scale = read<float>(block + linear::kScalesOffset, n);
    const auto coefficient = bit_cast<float>(read<std::uint32_t>(block + linear::kSumsOffset, n) &
                                             linear::coefficient_mask(*weight.format));
    const std::byte* const factors = balanced ? weight.data + QuantizedLayout::factors(group)
                                              : reinterpret_cast<const std::byte*>(int8::kSigns.c);
    const std::byte* const means = weight.data + (balanced ? layout.means(group) : 0);
    for (int i = 0; i < depth; i += int8::kCount) {
      const Floats centred = values.load(i) * int8::load_floats(factors, i) * scale;
      values.store(i, balanced ? fma(int8::load_floats(means, i), coefficient, centred) : centred);
    }
    store_rows({values.at, 1, linear::kGroup}, row.part(0, 1, first, count));
  });
}

}  // namespace ogive::OGIVE_TARGET
