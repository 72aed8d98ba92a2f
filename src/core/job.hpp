// A call after validation: what to compute, and where the operands lie. Backends trust it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.hpp"

namespace ogive {

// The operands that a call can have. In a gated call, kX is the gate.
enum Slot : int {
  // Inputs with the call's shape.
  kX,
  kUp,
  kGrad,
  // Inputs with a value per column.
  kBias,
  kUpBias,
  kSlope,
  // Outputs with the call's shape.
  kY,
  kXGrad,
  kUpGrad,
  // Outputs summed over the rows.
  kBiasGrad,
  kUpBiasGrad,
  kSlopeGrad,
  // The output with a value per row, or per block of a row.
  kScales,
  kSlotCount
};

template <class... Slots>
OGIVE_SHARED constexpr unsigned slot_bits(Slots... slots) {
  return ((1U << slots) | ...);
}

inline constexpr unsigned kShapedSlots = slot_bits(kX, kUp, kGrad, kY, kXGrad, kUpGrad);
inline constexpr unsigned kColumnSlots = slot_bits(kBias, kUpBias, kSlope);
inline constexpr unsigned kSumSlots = slot_bits(kBiasGrad, kUpBiasGrad, kSlopeGrad);
inline constexpr int kSumCount = 3;

// Column sums add up this many equal runs of rows, each from top to bottom, and then the runs from
// top to bottom, all in float64. The order is the same on every device and thread count.
inline constexpr int kSumRuns = 128;

// The length of a block that shares a computed scale.
inline constexpr int kScaleBlock = 128;

// The most axes, besides the innermost, that may be left after merging those that are adjacent.
inline constexpr int kMaxOuterAxes = 23;

// Which function of an activation to apply.
enum Function : int {
  kValue,
  kFirst,
  kSecond,
  kFastValue,
  kFastFirst,
  kPreciseValue,  // correctly rounded to float32
  kLeaningValue   // in float64, for a correctly rounded result of 16 bits or fewer
};

// The value that goes with a derivative in one call. A value stands for itself.
OGIVE_SHARED constexpr Function value_beside(Function function) {
  if (function == kFirst || function == kSecond) return kValue;
  return function == kFastFirst ? kFastValue : function;
}

struct Formula {
  ogive_activation activation;
  Function value;       // of a forward call
  Function derivative;  // of a backward call
  unsigned slots;       // a bit for each operand that is present
  bool wide;            // compute in float64, not float32
  bool flush;           // a subnormal result may be zero
  bool flush_tail;      // and so may one past the activation's kTailEnd
  bool avoid_stalls;    // it pays a CPU to build subnormal results in integers
  bool stochastic;
  float dropout;
  double keep_scale;     // 1 / (1 - dropout)
  bool usual_parameter;  // the activation's default
  double parameter;
  double limit;  // 0 for none
  double up_offset;
  std::uint64_t seed, offset;

  [[nodiscard]] OGIVE_SHARED bool has(int slot) const { return (slots >> slot & 1U) != 0; }
  [[nodiscard]] OGIVE_SHARED bool backward() const { return has(kXGrad); }
  [[nodiscard]] OGIVE_SHARED bool sums() const { return (slots & kSumSlots) != 0; }
  [[nodiscard]] OGIVE_SHARED bool random() const { return stochastic || dropout != 0; }
  [[nodiscard]] bool uses_float64() const { return wide || value == kPreciseValue; }
  // Whether anything but the operands changes the formula.
  [[nodiscard]] OGIVE_SHARED bool adjusted() const {
    return random() || limit != 0 || up_offset != 0;
  }
};

struct Operand {
  std::byte* data;
  ogive_dtype dtype;
  std::int32_t zero_point;
  float scale;
};

struct Axis {
  std::int64_t extent;
  std::int64_t stride[kSlotCount];  // in bytes; zero for an absent operand
};

// The elements form `rows` rows of `inner.extent` columns. Where the formula sums, draws random
// numbers or computes scales, they are in the caller's order; otherwise in the quickest.
struct Job {
  Formula formula;
  Operand operand[kSlotCount];
  std::int64_t rows;
  std::int64_t scale_block;  // columns that share a computed scale, or 0 for a whole row
  Axis inner;                // its stride for kScales is from one block to the next
  int outer_count;
  Axis outer[kMaxOuterAxes];  // fastest first; a planned job always sets outer[0]

  [[nodiscard]] OGIVE_SHARED std::int64_t cols() const { return inner.extent; }

  // Sums over no rows are still written, as zeros.
  [[nodiscard]] bool writes_anything() const { return rows > 0 || (cols() > 0 && formula.sums()); }

  // Whether each row of the operand starts at a multiple of `bytes`, and its elements at a multiple
  // of their size.
  [[nodiscard]] bool aligned(int slot, int bytes) const {
    auto offsets = reinterpret_cast<std::uintptr_t>(operand[slot].data);
    for (int i = 0; i < outer_count; ++i) offsets |= outer[i].stride[slot];
    return offsets % bytes == 0 && inner.stride[slot] % size_of(operand[slot].dtype) == 0;
  }

  [[nodiscard]] OGIVE_SHARED bool contiguous(int slot) const {
    return inner.stride[slot] == size_of(operand[slot].dtype);
  }

  [[nodiscard]] OGIVE_SHARED std::byte* address(int slot, std::int64_t row,
                                                std::int64_t col) const {
    std::int64_t offset = col * inner.stride[slot];
    for (int i = 0; i + 1 < outer_count; ++i) {
      offset += row % outer[i].extent * outer[i].stride[slot];
      row /= outer[i].extent;
    }
    if (outer_count > 0) offset += row * outer[outer_count - 1].stride[slot];
    return operand[slot].data + offset;
  }
};

OGIVE_SHARED constexpr std::int64_t lesser(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

// For a >= 0 and b > 0, without overflow.
OGIVE_SHARED constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) {
  return a / b + static_cast<std::int64_t>(a % b != 0);
}

}  // namespace ogive
