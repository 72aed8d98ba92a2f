// int8 weights. The stored form is the one that every kernel reads; docs/int8.md defines it.
//
// A header is followed by a factor and a mean for each input, if the format is balanced, and then
// by a panel for each 16 outputs. A panel has a block for each group of 192 inputs. A block holds
// 16 scales, 16 words with a sum of codes and a coefficient, and the codes as [input / 4][16][4].
// Inputs are padded with zeros to a multiple of 64, so the last group may be shorter.
#pragma once

#include <array>
#include <bit>

#include "cpu/share.hpp"
#include "linear/kernel.hpp"

namespace ogive::cpu::linear {

static_assert(std::endian::native == std::endian::little, "the stored form is little-endian");

inline constexpr int kPanel = 16;     // outputs whose codes lie side by side
inline constexpr int kRotation = 64;  // inputs that one Hadamard matrix mixes
inline constexpr int kQuad = 4;       // adjacent inputs in one 32-bit lane
inline constexpr int kLargestCode = 127;
static_assert(kLine % kPanel == 0, "slices of outputs must begin at a panel");

// An octet is eight codes of a group: two adjacent ones, at the same place in each of its quarters.
inline constexpr int kOctetPairs = 4;

// Offsets in a block.
inline constexpr std::int64_t kScalesOffset = 0;
inline constexpr std::int64_t kSumsOffset = kPanel * sizeof(float);
inline constexpr std::int64_t kCodesOffset = kSumsOffset + kPanel * sizeof(std::int32_t);
inline constexpr std::int64_t kBlockBytes = kCodesOffset + kGroup * kPanel;

// The low half of a word at kSumsOffset is the sum of an output's codes. The high half is its
// coefficient as a bfloat16, or in a format without one the sum's sign. This keeps the coefficient.
OGIVE_SHARED std::uint32_t coefficient_mask(const WeightFormat& format) {
  return format.balanced ? 0xFFFF0000 : 0;
}

using Checksum = std::array<std::uint64_t, 2>;

struct QuantizedHeader {
  char magic[8] = {'O', 'G', 'I', 'V', 'E', 'Q', '8', '\0'};
  std::uint64_t version = kNewestInt8.version;
  std::int64_t inputs = 0, outputs = 0;
  Checksum checksum = {};  // zeros in a format without one
  std::array<std::uint64_t, 2> zeros = {};
};
static_assert(sizeof(QuantizedHeader) == 64);

// Where things lie in the stored form of a matrix, in bytes.
class QuantizedLayout {
 public:
  OGIVE_INLINE QuantizedLayout(const WeightFormat& format, std::int64_t inputs,
                               std::int64_t outputs)
      : padded_inputs_(round_up(inputs, kRotation)),
        panels_(divide_up(outputs, kPanel)),
        table_bytes_(format.balanced ? padded_inputs_ * kFloat : 0) {}
  OGIVE_INLINE explicit QuantizedLayout(const Weight& weight)
      : QuantizedLayout(*weight.format, weight.rows, weight.cols) {}

  [[nodiscard]] OGIVE_INLINE std::int64_t panels() const { return panels_; }
  [[nodiscard]] OGIVE_INLINE std::int64_t groups() const {
    return divide_up(padded_inputs_, kGroup);
  }
  // The padded inputs in a group.
  [[nodiscard]] OGIVE_INLINE int depth(std::int64_t group) const {
    return static_cast<int>(lesser(kGroup, padded_inputs_ - group * kGroup));
  }
  [[nodiscard]] static OGIVE_INLINE std::int64_t factors(std::int64_t group) {
    return kHeader + group * kGroup * kFloat;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t means(std::int64_t group) const {
    return factors(group) + table_bytes_;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t panel_bytes() const {
    return groups() * kCodesOffset + padded_inputs_ * kPanel;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t block(std::int64_t panel, std::int64_t group) const {
    return kHeader + 2 * table_bytes_ + panel * panel_bytes() + group * kBlockBytes;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t bytes() const { return block(panels_, 0); }

  // In a block.
  static OGIVE_INLINE std::int64_t code(int input, int output) {
    return kCodesOffset + (input / kQuad * kPanel + output) * kQuad + input % kQuad;
  }

 private:
  static constexpr std::int64_t kFloat = sizeof(float);
  static constexpr std::int64_t kHeader = sizeof(QuantizedHeader);

  std::int64_t padded_inputs_, panels_, table_bytes_;
};

// The index in row-major order of a NaN or an infinity, or -1 if there is none.
std::int64_t find_non_finite(const Backend& backend, const Matrix& weight);

// Writes the whole stored form of finite weights, in the newest format.
void quantize(const Backend& backend, const Matrix& weight, std::byte* stored,
              const ogive_executor* executor);

// Writes the weights that one output's codes stand for, into a matrix of one row.
void dequantize(const Backend& backend, const Weight& weight, std::int64_t output,
                const Matrix& row);

// The first input whose factor or mean is not finite, or -1.
std::int64_t find_damaged_input(const Weight& weight);

// The first output whose scales, sums or codes break the format's rules, or -1.
std::int64_t find_damaged_output(const Backend& backend, const Weight& weight);

// The upper median of one or more numbers, which it reorders.
float median_of(float* values, int count);

// Of a whole stored form, with its own place taken as zeros.
Checksum checksum_of(const Backend& backend, const std::byte* stored, std::int64_t bytes);

}  // namespace ogive::cpu::linear

// Each target's loops over weights. They all give the same bits.
#define OGIVE_DECLARE_TARGET(target)                                                             \
  namespace ogive::target {                                                                      \
  std::int64_t find_non_finite(const cpu::linear::Matrix& weight);                               \
  void balance_group(const cpu::linear::Matrix& weight, std::int64_t group, std::byte* stored);  \
  void quantize_panels(const cpu::linear::Matrix& weight, cpu::Range panels, std::byte* stored); \
  void dequantize_output(const cpu::linear::Weight& weight, std::int64_t output,                 \
                         const cpu::linear::Matrix& row);                                        \
  std::int64_t find_damaged_output(const cpu::linear::Weight& weight);                           \
  cpu::linear::Checksum checksum_of(const std::byte* stored, std::int64_t bytes);                \
  }
OGIVE_CPU_TARGETS(OGIVE_DECLARE_TARGET)
#undef OGIVE_DECLARE_TARGET
