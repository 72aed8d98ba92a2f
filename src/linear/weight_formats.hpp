// Every format of weights, with its constants. This table drives opening stored weights, the
// blocking, the tests and the benchmarks. Each kernel says which rows it takes.
#pragma once

#include <cstdint>

#include "core/inline.hpp"

namespace ogive::cpu::linear {

// The floats in a cache line, and in the widest register. Features are padded and cut at multiples
// of it.
inline constexpr std::int64_t kLine = 16;

// Up to this many tokens are not padded to a whole register, so only some kernels take them.
inline constexpr std::int64_t kFewTokens = 4;

// The most tokens that are packed at once.
inline constexpr std::int64_t kMaxBatch = 192;

// Float sums of many tokens are made in runs of this many inputs, or of a divisor of it. A slice of
// a matrix must begin at a multiple of it.
inline constexpr std::int64_t kRunInputs = 384;

// The inputs of int8 weights that share a scale.
inline constexpr int kGroup = 192;

// How a layer is cut up, whichever kernel multiplies by it.
struct Blocking {
  std::int64_t unit;          // packed tokens are cut at multiples of this many features
  std::int64_t chunk_unit;    // and a layer's inputs at multiples of this many
  std::int64_t chunk_floats;  // the sums that a batch has in hand at once
  std::int64_t tile;          // the most outputs that are summed before the activation is applied

  // A few tokens' sums are small, and their weights are better read in long streams.
  [[nodiscard]] OGIVE_SHARED int tile_outputs(std::int64_t tokens) const {
    return static_cast<int>(tokens > kFewTokens ? tile : chunk_floats);
  }
};

// A chunk of float sums should stay in L2. int8 layers keep only a tile of floats there, and need a
// longer chunk to have a group of features for each of several threads.
inline constexpr Blocking kFloatBlocking = {kLine, kRunInputs, 96 * 1024, 96 * 1024};
inline constexpr Blocking kInt8Blocking = {kGroup, kGroup, 8 * kGroup* kMaxBatch, kGroup};

struct WeightFormat {
  const char* name;
  Blocking blocking;
  // Tokens are rounded to codes as they are packed, and results have the same bits on every target.
  bool quantized = false;
  // The rest describes the stored form, which docs/int8.md defines.
  std::uint64_t version = 0;
  bool balanced = false;  // each input has a factor and a mean, and each output a coefficient
  bool checksummed = false;
  // The largest Euclidean norm of the eight codes in an octet, or 0 if there is no such bound.
  int weight_norm = 0, token_norm = 0;
};

inline constexpr WeightFormat kFloatWeights = {.name = "float", .blocking = kFloatBlocking};

inline constexpr WeightFormat kInt8Version1 = {
    .name = "int8_v1", .blocking = kInt8Blocking, .quantized = true, .version = 1};

inline constexpr WeightFormat kInt8Version2 = {.name = "int8_v2",
                                               .blocking = kInt8Blocking,
                                               .quantized = true,
                                               .version = 2,
                                               .balanced = true,
                                               .checksummed = true,
                                               .weight_norm = 204,
                                               .token_norm = 160};

// A stored form's version is its place here.
inline constexpr const WeightFormat* kWeightFormats[] = {&kFloatWeights, &kInt8Version1,
                                                         &kInt8Version2};

// The one that quantising writes.
inline constexpr const WeightFormat& kNewestInt8 = kInt8Version2;

}  // namespace ogive::cpu::linear
