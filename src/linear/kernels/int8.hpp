// The int8 product, for any number of tokens: outputs in the lanes, and each token's codes
// broadcast. A group's sum is an exact integer, and the groups are scaled and added in order with
// one FMA each. That is why the bits are the same for every kernel, tile and batch.
//
// A `Dot` type supplies the instructions:
//
//   kMr, vectors(rows)   the most tokens in a tile, and the registers of outputs beside so many
//   kQuads               how many quads, of four inputs each, one step takes
//   kUnroll              how many steps one turn of the loop takes
//   Token                a TokenGroup
//   encode(token, depth) turns the codes that quantize_group wrote into the form that it reads
//   start(token, sums)   a Sum before any product, given the address of the weights' sums of codes
//   weights(address)     a step's codes for a register of outputs
//   broadcast(token, k)  a step's codes of a token, from input k
//   add(sum, token, weights), finish(sum)    the second gives 32-bit integers as Floats
#pragma once

#include <utility>

#include "linear/kernels/list.hpp"
#include "linear/rotation.hpp"
#include "linear/rows.hpp"

namespace ogive::OGIVE_TARGET::int8 {

using linear::kGroup;
using linear::kQuad;

inline constexpr int kCount = Floats::kCount;
inline constexpr std::int64_t kQuadBytes = kLine * kQuad;  // of a panel

// The panels are read as this many equal streams, side by side, since several long streams come
// from memory fastest. A block from each stays in L1 while all the tokens pass.
inline constexpr int kStreams = 4;

// One group of one token. Those of a batch lie as [group][token].
template <int kPlanes = 1>
struct [[gnu::may_alias]] alignas(16) TokenGroup {
  std::uint8_t codes[kPlanes][kGroup];
  float scale;
  std::int32_t correction;

  [[nodiscard]] OGIVE_INLINE std::uint32_t quad(std::int64_t k, int plane = 0) const {
    return read<std::uint32_t>(reinterpret_cast<const std::byte*>(codes[plane] + k), 0);
  }
};

template <class Dot>
OGIVE_INLINE typename Dot::Token* groups_of(const Packed& tokens) {
  static_assert(sizeof(typename Dot::Token) <= kGroup * sizeof(float));
  return reinterpret_cast<typename Dot::Token*>(tokens.data) +
         tokens.offset / kGroup * tokens.tokens;
}

template <class Dot>
void pack(const Matrix& x, const Packed& tokens) {
  for (std::int64_t t = 0; t < x.rows; ++t) {
    typename Dot::Token* token = groups_of<Dot>(tokens) + t;
    for_each_piece({0, x.cols}, kGroup, [&](std::int64_t first, int count) OGIVE_LAMBDA {
      typename Dot::Token& group = token[first / kGroup * tokens.tokens];
      group.scale = quantize_group(x.part(t, 1, first, count), group.codes[0]);
      Dot::encode(group, static_cast<int>(round_up(count, linear::kRotation)));
    });
  }
}

template <class Dot>
void repack(const Packed& sums, std::int64_t count, const Packed& tokens) {
  pack<Dot>({reinterpret_cast<std::byte*>(row_of(sums, 0)), sums.tokens, count,
             sums.features * Float32::kSize, Float32::kSize, OGIVE_FLOAT32},
            tokens);
}

// One group's block from each stream.
struct Operands {
  const std::byte* block;  // of the first stream
  int depth;
  std::int64_t stream_bytes, stream_outputs;  // from one stream to the next
  std::int64_t sums_stride;                   // from one token to the next
  // Each step prefetches a line of each stream at `ahead`, and advances that by `pace` bytes.
  std::uintptr_t ahead;
  std::int64_t pace;

  // For the register that begins at `lane`, counting kLine lanes for each stream: its offset in any
  // row of the blocks, and in a token's sums.
  [[nodiscard]] OGIVE_INLINE std::int64_t bytes_to(int lane) const {
    return lane / kLine * stream_bytes + lane % kLine * kQuad;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t outputs_to(int lane) const {
    return lane / kLine * stream_outputs + lane % kLine;
  }
};

template <class Dot, int kRows, int kVectors>
OGIVE_INLINE void multiply_tile(const typename Dot::Token* tokens, const Operands& operands,
                                int first_lane, float* sums) {
  const Operands o = operands;  // which no store can now alias
  const auto lanes = [&](int v) OGIVE_LAMBDA { return o.bytes_to(v * kCount); };
  const std::byte* const block = o.block + o.bytes_to(first_lane);
  sums += o.outputs_to(first_lane);
  typename Dot::Sum tile[kRows][kVectors];
  OGIVE_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int v = i % kVectors;
    tile[i / kVectors][v] =
        Dot::start(tokens[i / kVectors], block + linear::kSumsOffset + lanes(v));
  }
  const std::byte* codes = block + linear::kCodesOffset;
  std::uintptr_t ahead = o.ahead + o.bytes_to(first_lane);
  const auto step = [&](std::int64_t k) OGIVE_LAMBDA {
    decltype(Dot::weights(block)) weights[kVectors];
    OGIVE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = Dot::weights(codes + lanes(v));
      if (v * kCount % kLine == 0) prefetch_to_l2(ahead + lanes(v));
    }
    OGIVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto token = Dot::broadcast(tokens[row], k);
      OGIVE_UNROLL
      for (int v = 0; v < kVectors; ++v) tile[row][v] = Dot::add(tile[row][v], token, weights[v]);
    }
    codes += Dot::kQuads * kQuadBytes;
    ahead += o.pace;
  };
  // Only the full tile is worth the code that unrolling takes.
  constexpr int kUnroll = kRows == Dot::kMr ? Dot::kUnroll : 1;
  for (std::int64_t k = 0; k < o.depth; k += kUnroll * Dot::kQuads * kQuad) {
    OGIVE_UNROLL
    for (int i = 0; i < kUnroll; ++i) step(k + i * Dot::kQuads * kQuad);
  }
  OGIVE_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors;
    const int v = i % kVectors;
    float* const at = sums + row * o.sums_stride + o.outputs_to(v * kCount);
    const Floats scale = Floats::load(block + linear::kScalesOffset + lanes(v)) * tokens[row].scale;
    fma(Dot::finish(tile[row][v]), scale, Floats::load(at)).store(at);
  }
}

// kRows tokens by a panel from each of kWays streams.
template <class Dot, int kWays, int kRows>
[[gnu::noinline]] void multiply_rows(const typename Dot::Token* tokens, const Operands& operands,
                                     float* sums) {
  constexpr int kVectors = lesser(Dot::vectors(kRows), kWays * kLine / kCount);
#pragma GCC unroll 1
  for (int lane = 0; lane < kWays * kLine; lane += kVectors * kCount) {
    multiply_tile<Dot, kRows, kVectors>(tokens, operands, lane, sums);
  }
}

// The first `length` * kWays panels of the slice, as kWays streams.
template <class Dot, int kWays, int... kLessOne>
void multiply_streams(const Packed& tokens, const Matrix& weight, const linear::Slice& slice,
                      std::int64_t length, const Packed& sums,
                      std::integer_sequence<int, kLessOne...> /*rows*/) {
  static constexpr decltype(&multiply_rows<Dot, kWays, 1>) kByRows[] = {
      multiply_rows<Dot, kWays, kLessOne + 1>...};
  const linear::QuantizedLayout layout(weight.rows, weight.cols);
  const std::int64_t first = slice.first_input / kGroup;
  const std::int64_t end = first + divide_up(slice.inputs, kGroup);
  // Tiles have nearly equal numbers of tokens, and share the prefetching of the next blocks.
  const auto tiles = static_cast<int>(divide_up(tokens.tokens, Dot::kMr));
  const auto fewest = static_cast<int>(tokens.tokens) / tiles;
  const auto longer = static_cast<int>(tokens.tokens) % tiles;
  const std::int64_t share = divide_up(linear::kBlockBytes, tiles);
  const std::int64_t pace = lesser(kLineBytes, divide_up(share, kGroup / kQuad / Dot::kQuads));
  for (std::int64_t i = 0; i < length; ++i) {
    const std::int64_t panel = slice.first_output / kLine + i;
    const typename Dot::Token* token = groups_of<Dot>(tokens);
    for (std::int64_t group = first; group < end; ++group) {
      const std::int64_t next =
          group + 1 < end ? layout.block(panel, group + 1) : layout.block(panel + 1, first);
      Operands operands = {weight.data + layout.block(panel, group),
                           layout.depth(group),
                           length * layout.panel_bytes(),
                           length * kLine,
                           sums.features,
                           address(weight.data) + next,
                           pace};
      for (int tile = 0, done = 0; tile < tiles; ++tile) {
        const int rows = fewest + static_cast<int>(tile < longer);
        kByRows[rows - 1](token, operands, row_of(sums, done) + i * kLine);
        token += rows;
        done += rows;
        operands.ahead += share;
      }
    }
  }
}

template <class Dot>
void multiply(const Packed& tokens, const Matrix& weight, const linear::Slice& slice,
              const Packed& sums) {
  constexpr auto kRows = std::make_integer_sequence<int, Dot::kMr>();
  const std::int64_t panels = divide_up(slice.outputs, kLine);
  multiply_streams<Dot, kStreams>(tokens, weight, slice, panels / kStreams, sums, kRows);
  const std::int64_t done = panels / kStreams * kStreams * kLine;
  linear::Slice rest = slice;
  rest.first_output += done;
  multiply_streams<Dot, 1>(tokens, weight, rest, panels % kStreams, sums.from(done), kRows);
}

// For instructions that take signed codes.
OGIVE_INLINE void remove_offset(TokenGroup<>& token, int depth) {
  for (int i = 0; i < depth; ++i) token.codes[0][i] -= linear::kCodeOffset;
}

template <class Dot>
bool takes(const linear::Request& request) {
  return request.quantized;
}

template <class Dot>
inline constexpr linear::Packing kPacking = {pack<Dot>, repack<Dot>, fill_rows, activate_rows,
                                             store_rows};

template <class Dot>
constexpr linear::Kernel kernel(bool (*available)() = nullptr) {
  return {available,      takes<Dot>,   Dot::kMr, Dot::vectors(Dot::kMr) * kCount,
          &kPacking<Dot>, multiply<Dot>};
}

}  // namespace ogive::OGIVE_TARGET::int8
