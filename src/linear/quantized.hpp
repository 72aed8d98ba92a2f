// int8 weights. The stored form is the one that every kernel reads; docs/int8.md defines it.
//
// A header is followed by a panel for each 16 outputs. A panel has a block for each group of 192
// inputs, and a block holds 16 scales, 16 sums of codes, and then the codes as [input / 4][16][4].
// Inputs are padded with zeros to a multiple of 64, so the last group may be shorter.
#pragma once

#include <bit>
#include <span>

#include "linear/kernel.hpp"

namespace ogive::cpu::linear {

static_assert(std::endian::native == std::endian::little, "the stored form is little-endian");

inline constexpr int kRotation = 64;  // inputs that one Hadamard matrix mixes
inline constexpr int kGroup = 192;    // inputs that share a scale
inline constexpr int kQuad = 4;       // adjacent inputs in one 32-bit lane
inline constexpr int kLargestCode = 127;

// Offsets in a block.
inline constexpr std::int64_t kScalesOffset = 0;
inline constexpr std::int64_t kSumsOffset = kLine * sizeof(float);
inline constexpr std::int64_t kCodesOffset = kSumsOffset + kLine * sizeof(std::int32_t);
inline constexpr std::int64_t kBlockBytes = kCodesOffset + kGroup * kLine;

struct QuantizedHeader {
  char magic[8] = {'O', 'G', 'I', 'V', 'E', 'Q', '8', '\0'};
  std::uint64_t version = 1;
  std::int64_t inputs = 0, outputs = 0;
  std::uint64_t zeros[4] = {};
};
static_assert(sizeof(QuantizedHeader) == 64);

// Where things lie in the stored form of a matrix.
class QuantizedLayout {
 public:
  OGIVE_INLINE QuantizedLayout(std::int64_t inputs, std::int64_t outputs)
      : padded_inputs_(round_up(inputs, kRotation)), panels_(divide_up(outputs, kLine)) {}

  [[nodiscard]] OGIVE_INLINE std::int64_t panels() const { return panels_; }
  [[nodiscard]] OGIVE_INLINE std::int64_t groups() const {
    return divide_up(padded_inputs_, kGroup);
  }
  // The padded inputs in a group.
  [[nodiscard]] OGIVE_INLINE int depth(std::int64_t group) const {
    return static_cast<int>(lesser(kGroup, padded_inputs_ - group * kGroup));
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t panel_bytes() const {
    return groups() * kCodesOffset + padded_inputs_ * kLine;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t block(std::int64_t panel, std::int64_t group) const {
    return std::int64_t{sizeof(QuantizedHeader)} + panel * panel_bytes() + group * kBlockBytes;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t bytes() const { return block(panels_, 0); }

  // In a block.
  static OGIVE_INLINE std::int64_t code(int input, int output) {
    return kCodesOffset + (input / kQuad * kLine + output) * kQuad + input % kQuad;
  }

 private:
  std::int64_t padded_inputs_, panels_;
};

// The index in row-major order of a NaN or an infinity, or -1 if there is none.
std::int64_t find_non_finite(const Backend& backend, const Matrix& weight);

// Writes the whole stored form of finite weights.
void quantize(const Backend& backend, const Matrix& weight, std::byte* stored,
              const ogive_executor* executor);

// Writes the weights that the codes stand for.
void dequantize(const Backend& backend, const std::byte* stored, const Matrix& weight);

// The first output whose scales, sums or codes `quantize` could not have written, or -1.
std::int64_t find_damage(const Matrix& quantized);

}  // namespace ogive::cpu::linear
