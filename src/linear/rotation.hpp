// Rotating values with a Hadamard matrix and rounding them to int8, for tokens and weights alike.
//
// A few huge activations would make a group's scale too coarse for the rest. Multiplying each run
// of 64 by a fixed orthogonal matrix spreads them out, and the same matrix on the weights leaves
// the product as it was (QuaRot: Ashkboos et al., 2024). Every target gives the same bits.
#pragma once

#include "linear/quantized.hpp"

namespace ogive::cpu::linear {

// Added to each code, to make it unsigned.
inline constexpr int kCodeOffset = 128;

// A target's loops over weights.
struct WeightConverter {
  std::int64_t (*find_non_finite)(const Matrix& weight);
  void (*quantize_panel)(const Matrix& weight, std::int64_t panel, std::byte* stored);
  void (*dequantize_output)(const std::byte* stored, std::int64_t output, const Matrix& weight);
};

}  // namespace ogive::cpu::linear

// quantize_group takes one row of at most kGroup values, pads it to whole rotations, writes the
// codes plus kCodeOffset, and returns the scale. A NaN or an infinity gives zeros and a NaN scale.
#define OGIVE_DECLARE_TARGET(target)                                            \
  namespace ogive::target {                                                     \
  float quantize_group(const cpu::linear::Matrix& values, std::uint8_t* codes); \
  extern const cpu::linear::WeightConverter kWeightConverter;                   \
  }
OGIVE_CPU_TARGETS(OGIVE_DECLARE_TARGET)
#undef OGIVE_DECLARE_TARGET
