#include "linear/rotation.hpp"

#include <cstring>
#include <utility>

#include "linear/rows.hpp"
#include "math/polynomial.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

using linear::kCodeOffset;
using linear::kGroup;
using linear::kQuad;
using linear::kRotation;
using linear::QuantizedLayout;

constexpr int kCount = Floats::kCount;
constexpr int kRunRegisters = kRotation / kCount;
constexpr std::uint32_t kInfinityBits = 0x7F800000;

// Smaller values count as zero. Every later step then stays clear of subnormal numbers.
constexpr double kLeastValue = 0x1p-90;

// The signs that are applied before the Hadamard matrix, over 64 so that no sum can overflow. They
// are a bent function, so a constant offset is spread evenly over the run, as one outlier is.
constexpr auto kSigns = [] {
  Entries<float, kRotation> signs = {};
  for (int i = 0; i < kRotation; ++i) {
    signs.c[i] = (__builtin_parity(i / 8 & i % 8) != 0 ? -1.0F : 1.0F) / kRotation;
  }
  return signs;
}();

// The butterflies between lanes kDistance apart, and then those further apart.
template <int kDistance = 1, class V, int... kLanes>
OGIVE_INLINE V mix_lanes(V x, std::integer_sequence<int, kLanes...> lanes) {
  if constexpr (kDistance == V::kCount) {
    return x;
  } else {
    const V other = V::wrap(__builtin_shufflevector(x.v, x.v, (kLanes ^ kDistance)...));
    const V sign = V::wrap(typename V::Native{((kLanes & kDistance) != 0 ? -1.0F : 1.0F)...});
    return mix_lanes<2 * kDistance>(fma(x, sign, other), lanes);
  }
}

// The Walsh-Hadamard transform, with its butterflies in the order of distance 1, 2, 4 and so on.
OGIVE_INLINE void hadamard(Floats (&run)[kRunRegisters]) {
  OGIVE_UNROLL
  for (Floats& x : run) x = mix_lanes(x, std::make_integer_sequence<int, kCount>());
  OGIVE_UNROLL
  for (int distance = 1; distance < kRunRegisters; distance *= 2) {
    OGIVE_UNROLL
    for (int pair = 0; pair < kRunRegisters / 2; ++pair) {
      const int i = pair / distance * 2 * distance + pair % distance;
      const Floats sum = run[i] + run[i + distance];
      run[i + distance] = run[i] - run[i + distance];
      run[i] = sum;
    }
  }
}

// Magnitudes compare as integers, among which NaN is the largest.
OGIVE_INLINE Floats::Bits larger(Floats::Bits peaks, Floats x) {
  const Floats::Bits magnitude = bits(abs(x));
  return magnitude > peaks ? magnitude : peaks;
}

OGIVE_INLINE std::uint32_t largest(Floats::Bits peaks) {
  std::uint32_t lanes[kCount];
  std::memcpy(lanes, &peaks, sizeof lanes);
  std::uint32_t peak = 0;
  for (const std::uint32_t lane : lanes) peak = lane > peak ? lane : peak;
  return peak;
}

std::int64_t find_non_finite(const Matrix& weight) {
  const bool transposed = weight.column_major();
  const Matrix rows = transposed ? weight.transposed() : weight;
  for (std::int64_t row = 0; rows.cols != 0 && row < rows.rows; ++row) {
    for (std::int64_t col = 0; col < rows.cols; col += kTileCount<Floats>) {
      const auto count = static_cast<int>(lesser(kTileCount<Floats>, rows.cols - col));
      Tile spare;
      const std::byte* const values = load_tile<Floats>(run_in(rows, row, col, count), spare);
      Floats::Bits peaks = {};
      for (int i = 0; i < count; i += kCount) {
        peaks = larger(peaks, Floats::load(values + i * sizeof(float)));
      }
      if (largest(peaks) < kInfinityBits) continue;
      int i = 0;
      while (__builtin_isfinite(read<float>(values, i))) ++i;
      return transposed ? (col + i) * weight.cols + row : row * weight.cols + col + i;
    }
  }
  return -1;
}

void quantize_panel(const Matrix& weight, std::int64_t panel, std::byte* stored) {
  const QuantizedLayout layout(weight.rows, weight.cols);
  const std::int64_t first = panel * kLine;
  for (std::int64_t group = 0; group < layout.groups(); ++group) {
    std::byte* const block = stored + layout.block(panel, group);
    const int depth = layout.depth(group);
    std::memset(block, 0, linear::kCodesOffset + depth * kLine);
    const std::int64_t inputs = lesser(depth, weight.rows - group * kGroup);
    for (int n = 0; n < lesser(kLine, weight.cols - first); ++n) {
      std::uint8_t codes[kGroup];
      const Matrix column = weight.part(group * kGroup, inputs, first + n, 1);
      // Tokens and weights were both divided by 64, and the Hadamard matrix makes up for one.
      const float scale = quantize_group(column.transposed(), codes) * kRotation;
      std::int32_t sum = 0;
      for (int i = 0; i < depth; ++i) {
        sum += codes[i] - kCodeOffset;
        codes[i] -= kCodeOffset;
      }
      write(block + linear::kScalesOffset, n, scale);
      write(block + linear::kSumsOffset, n, sum);
      for (int i = 0; i < depth; i += kQuad) {
        std::memcpy(block + QuantizedLayout::code(i, n), codes + i, kQuad);
      }
    }
  }
}

void dequantize_output(const std::byte* stored, std::int64_t output, const Matrix& weight) {
  const QuantizedLayout layout(weight.rows, weight.cols);
  const auto n = static_cast<int>(output % kLine);
  for_each_piece({0, weight.rows}, kRotation, [&](std::int64_t first, int count) {
    const std::byte* const block = stored + layout.block(output / kLine, first / kGroup);
    float values[kRotation];
    for (int i = 0; i < kRotation; ++i) {
      values[i] = read<std::int8_t>(block, QuantizedLayout::code(first % kGroup + i, n));
    }
    Floats run[kRunRegisters];
    std::memcpy(static_cast<void*>(run), values, sizeof run);
    hadamard(run);
    const auto scale = read<float>(block + linear::kScalesOffset, n);
    for (int i = 0; i < kRunRegisters; ++i) {
      (run[i] * Floats::load(kSigns.c + i * kCount) * scale).store(values + i * kCount);
    }
    store_rows({values, 1, kRotation}, weight.part(first, count, output, 1).transposed());
  });
}

}  // namespace

float quantize_group(const Matrix& values, std::uint8_t* codes) {
  const auto depth = static_cast<int>(round_up(values.cols, kRotation));
  alignas(kLineBytes) float rotated[kGroup];
  const std::byte* from = values.data;
  if (values.dtype != OGIVE_FLOAT32 || values.col_stride != sizeof(float) || values.cols != depth) {
    widen_rows(values, rotated, 0);
    for (std::int64_t i = values.cols; i < depth; ++i) rotated[i] = 0;
    from = reinterpret_cast<const std::byte*>(rotated);
  }
  Floats::Bits peaks = {};
  for (int first = 0; first < depth; first += kRotation) {
    Floats run[kRunRegisters];
    OGIVE_UNROLL
    for (int i = 0; i < kRunRegisters; ++i) {
      const Floats x = Floats::load(from + (first + i * kCount) * sizeof(float));
      run[i] = select(abs(x) < kLeastValue, Floats(0.0), x) * Floats::load(kSigns.c + i * kCount);
    }
    hadamard(run);
    OGIVE_UNROLL
    for (int i = 0; i < kRunRegisters; ++i) {
      peaks = larger(peaks, run[i]);
      run[i].store(rotated + first + i * kCount);
    }
  }
  const std::uint32_t peak_bits = largest(peaks);
  if (peak_bits == 0 || peak_bits >= kInfinityBits) {
    for (int i = 0; i < depth; ++i) codes[i] = kCodeOffset;
    return peak_bits == 0 ? 0 : __builtin_nanf("");
  }
  const auto peak = bit_cast<float>(peak_bits);
  const Floats inverse = linear::kLargestCode / peak;
  for (int i = 0; i < depth; i += kCount) {
    const Floats rounded = fma(Floats::load(rotated + i), inverse, kRounder<Floats> + kCodeOffset);
    native::narrow<1>(codes + i, bits(rounded) & 0xFFU);
  }
  return peak / linear::kLargestCode;
}

constinit const linear::WeightConverter kWeightConverter = {find_non_finite, quantize_panel,
                                                            dequantize_output};

}  // namespace ogive::OGIVE_TARGET
