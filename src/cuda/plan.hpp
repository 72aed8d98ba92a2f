// Which kernels run a job, and on what grids. This is plain arithmetic, and needs no GPU.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/job.hpp"
#include "core/shape.hpp"

namespace ogive::cuda {

inline constexpr int kThreads = 256;
inline constexpr int kVectorBytes = 16;

// A thread takes a chunk of adjacent columns at a time: one vector of x, or this many on the
// general path.
inline constexpr int kGeneralChunk = 4;

// A vector of float32 holds so few elements that a thread fetches two before it computes.
OGIVE_SHARED constexpr int chunks_in_flight(int chunk, bool general) {
  return general ? 1 : 8 / chunk;
}

// The least number of threads that share a computed scale.
inline constexpr int kLeastGroup = 16;

// A block that looks results up has the multiprocessor to itself, since a 16-bit table fills most
// of the shared memory.
inline constexpr int kTableThreads = 1024;
inline constexpr int kTableChunksInFlight = 2;
inline constexpr int kTableBytes = 2 << 16;
// GPU memory keeps the 16-bit tables between launches, one for each activation and type.
inline constexpr int kCachedVectors = OGIVE_ACTIVATION_COUNT * 2 * (kTableBytes / kVectorBytes);

// The largest portable cluster. A launch first asks whether the GPU has room for one.
inline constexpr int kClusterBlocks = 8;

// What the plan needs to know of a GPU.
struct Device {
  int multiprocessors;
  int shared_bytes;  // the most that one block can have
  bool clusters;     // blocks can read each other's shared memory
  std::int64_t most_teams = 0x7FFFFFFF / kClusterBlocks;
};

// How a thread computes a chunk.
enum class Path : int {
  kDense,    // a vector of each operand, one of kInlined, and no option but biases
  kVector,   // also any activation, dropout, clamps, interleaved rows and an 8-bit result
  kGeneral,  // any form, types and strides
};

// How the threads share the chunks.
enum class Walk : int { kElements, kSums, kScales, kTable };

// The activations that have dense kernels.
inline constexpr ogive_activation kInlined[] = {OGIVE_GELU, OGIVE_GELU_TANH, OGIVE_SILU};

// The calls that the dense path takes.
inline constexpr Shape kDenseForward = {slot_bits(kX, kY), slot_bits(kBias)};
inline constexpr Shape kDenseGated = {slot_bits(kX, kUp, kY), slot_bits(kBias, kUpBias)};
inline constexpr Shape kDenseBackward = {slot_bits(kX, kGrad, kXGrad), slot_bits(kBias, kBiasGrad)};
inline constexpr Shape kDenseBackwardWithValue = {slot_bits(kX, kGrad, kY, kXGrad),
                                                  slot_bits(kBias, kBiasGrad)};
inline constexpr Shape kDenseGatedBackward = {slot_bits(kX, kUp, kGrad, kXGrad, kUpGrad), 0};
inline constexpr Shape kDenseGatedBackwardWithValue = {
    slot_bits(kX, kUp, kGrad, kY, kXGrad, kUpGrad), slot_bits(kBias, kUpBias)};

// Those that the vector path takes, with kGatedBackwardShape.
inline constexpr Shape kVectorForward = {slot_bits(kX, kY),
                                         slot_bits(kUp, kBias, kUpBias, kScales)};
inline constexpr Shape kVectorBackward = {slot_bits(kX, kXGrad),
                                          slot_bits(kGrad, kBias, kY, kBiasGrad)};

// Divides numbers below 2^31 with a multiplication.
struct Divisor {
  std::uint32_t multiplier, shift;

  [[nodiscard]] OGIVE_SHARED std::uint32_t quotient(std::uint32_t number) const {
    return static_cast<std::uint32_t>(std::uint64_t{2 * number} * multiplier >> 32) >> shift;
  }
};

// Where an operand's chunks lie, off the general path. Two interleaved operands have a pair of
// chunks in common: the first operand points at its first half, and the second at the rest.
struct Chunks {
  std::byte* data;
  std::uint32_t row_stride, stride;  // in bytes

  [[nodiscard]] OGIVE_SHARED std::byte* at(std::uint32_t row, std::uint32_t index) const {
    return data + std::uint64_t{row} * row_stride + std::uint64_t{index} * stride;
  }
};

// A team is one block, or a cluster of them. Team t takes tasks t, t + teams, and so on.
struct Launch {
  Path path;
  Walk walk;
  int threads;  // in a block
  int cluster;  // blocks in a team
  std::int64_t teams, tasks;

  std::int64_t first_col, end_col;
  std::int64_t per_row;  // chunks in a row, or for kScales the scales
  std::int64_t count;    // the same in all rows together
  int group_log2;        // kScales: 2^group_log2 threads share a scale
  int across_log2;       // kSums: a strip of columns is 2^across_log2 chunks wide

  // On the general path, a bit for each operand whose whole chunks can move as vectors.
  unsigned vectors;

  // On the others. A bit of `interleaved` stands for that slot and the next.
  Divisor by_row;  // divides by per_row
  Chunks chunks[kBiasGrad];
  unsigned interleaved;
  float keep_scale, limit, up_offset;  // the formula's, since most GPUs are slow at float64
};

// The first launch may leave a row's last few columns to a general one.
struct Plan {
  Launch launches[2];
  int count = 0;

  [[nodiscard]] const Launch* begin() const { return launches; }
  [[nodiscard]] const Launch* end() const { return launches + count; }
};

Plan plan_launches(const Job& job, const Device& device);

// The kernels are compiled in parts, side by side.
enum class Part : int { kFloat32, kBFloat16, kFloat16, kGeneral, kFloat64 };

// Returns use(part), with the part that holds a launch's kernel as a compile-time constant.
template <class Use>
auto with_part(const Job& job, const Launch& launch, Use use) {
  const ogive_dtype dtype = job.operand[kX].dtype;
  if (launch.walk == Walk::kTable || job.formula.value == kPreciseValue ||
      (launch.path == Path::kGeneral && job.formula.wide)) {
    return use(std::integral_constant<Part, Part::kFloat64>{});
  }
  if (launch.path == Path::kGeneral) return use(std::integral_constant<Part, Part::kGeneral>{});
  if (dtype == OGIVE_FLOAT32) return use(std::integral_constant<Part, Part::kFloat32>{});
  if (dtype == OGIVE_BFLOAT16) return use(std::integral_constant<Part, Part::kBFloat16>{});
  return use(std::integral_constant<Part, Part::kFloat16>{});
}

}  // namespace ogive::cuda
