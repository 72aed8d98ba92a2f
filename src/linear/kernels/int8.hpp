// The int8 product, for any number of tokens: outputs in the lanes, and each token's codes
// broadcast. A group's sum is an exact integer, and the groups are scaled and added in order, by
// OutputScales. That is why the bits are the same for every kernel, tile and batch.
//
// A `Dot` type supplies the instructions:
//
//   kMr, vectors(rows)   the most tokens in a tile, and the registers of outputs beside so many
//   kQuads               how many quads, of four inputs each, one step takes
//   kUnroll              how many steps one turn of the loop takes
//   Token                a TokenGroup
//   encode(token, depth) turns the codes that quantize_tokens wrote into the form that it reads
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

inline constexpr std::int64_t kQuadBytes = kPanel * kQuad;  // of a panel

// The panels are read as this many equal streams, side by side, since several long streams come
// from memory fastest. A block from each stays in L1 while all the tokens pass.
inline constexpr int kStreams = 4;

// One group of one token. Those of a batch lie as [group][token].
template <int kPlanes = 1>
struct [[gnu::may_alias]] alignas(16) TokenGroup {
  std::uint8_t codes[kPlanes][kGroup];
  TokenScales scales;
  std::int32_t correction;

  [[nodiscard]] OGIVE_INLINE std::uint32_t quad(std::int64_t k, int plane = 0) const {
    return read<std::uint32_t>(reinterpret_cast<const std::byte*>(codes[plane] + k), 0);
  }
};

// What a block holds of a register of outputs besides their codes.
struct OutputScales {
  OutputScales() = default;
  // `block` is the address of the first of those outputs' scales.
  OGIVE_INLINE OutputScales(const std::byte* block, std::uint32_t coefficient_mask)
      : scales(Floats::load(block + linear::kScalesOffset)),
        coefficients(Floats::from_bits(read<Floats::Bits>(block + linear::kSumsOffset, 0) &
                                       coefficient_mask)) {}

  // Adds one group to a token's sums, given the exact sums of the products of their codes.
  OGIVE_INLINE void add(Floats products, TokenScales token, float* sums) const {
    const Floats with_mean = fma(coefficients, token.projection, Floats::load(sums));
    fma(products, scales * token.scale, with_mean).store(sums);
  }

  Floats scales, coefficients;
};

template <class Dot>
OGIVE_INLINE typename Dot::Token* groups_of(const Packed& tokens) {
  static_assert(sizeof(typename Dot::Token) <= kGroup * sizeof(float));
  return reinterpret_cast<typename Dot::Token*>(tokens.data) +
         tokens.offset / kGroup * tokens.tokens;
}

// Quantises x into Tokens, whose groups are `group_stride` bytes apart, and calls
// encode(tokens, index, depth) for each while it is in the cache.
template <class Token, class Encode>
OGIVE_INLINE void pack_tokens(const Rows& x, const linear::Weight& weight, std::int64_t first_input,
                              Token* tokens, std::int64_t group_stride, Encode encode) {
  constexpr int kAtOnce = 16;
  for_each_piece({0, x.rows}, kAtOnce, [&](std::int64_t first, int count) OGIVE_LAMBDA {
    quantize_tokens(x.part(first, count, 0, x.cols), weight, first_input,
                    {reinterpret_cast<std::byte*>(tokens + first), sizeof(Token), group_stride,
                     offsetof(Token, scales)});
    auto* group = reinterpret_cast<std::byte*>(tokens);
    for_each_piece({0, x.cols}, kGroup, [&](std::int64_t /*input*/, int inputs) OGIVE_LAMBDA {
      for (std::int64_t t = first; t < first + count; ++t) {
        encode(reinterpret_cast<Token*>(group), t, static_cast<int>(round_up(inputs, kRotation)));
      }
      group += group_stride;
    });
  });
}

template <class Dot>
void pack(const Rows& x, const linear::Weight& weight, std::int64_t first_input,
          const Packed& tokens) {
  using Token = typename Dot::Token;
  pack_tokens(x, weight, first_input, groups_of<Dot>(tokens), tokens.tokens * sizeof(Token),
              [](Token* group, std::int64_t t, int depth)
                  OGIVE_LAMBDA { Dot::encode(group[t], depth); });
}

template <auto kPack>
void repack(const Packed& sums, std::int64_t count, const linear::Weight& weight,
            std::int64_t first_input, const Packed& tokens) {
  kPack(Matrix{reinterpret_cast<std::byte*>(row_of(sums, 0)), sums.tokens, count,
               sums.features * Float32::kSize, Float32::kSize, OGIVE_FLOAT32},
        weight, first_input, tokens);
}

// One group's block from each stream.
struct Operands {
  const std::byte* block;  // of the first stream
  int depth;
  std::int64_t stream_bytes, stream_outputs;  // from one stream to the next
  std::int64_t sums_stride;                   // from one token to the next
  std::uint32_t coefficient_mask;
  // Each step prefetches a line of each stream at `ahead`, and advances that by `prefetch_stride`.
  std::uintptr_t ahead;
  std::int64_t prefetch_stride;

  // For the register that begins at `lane`, counting kPanel lanes for each stream: its offset in
  // any row of the blocks, and in a token's sums.
  [[nodiscard]] OGIVE_INLINE std::int64_t bytes_to(int lane) const {
    return lane / kPanel * stream_bytes + lane % kPanel * kQuad;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t outputs_to(int lane) const {
    return lane / kPanel * stream_outputs + lane % kPanel;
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
      if (v * kCount % kPanel == 0) prefetch_to_l2(ahead + lanes(v));
    }
    OGIVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto token = Dot::broadcast(tokens[row], k);
      OGIVE_UNROLL
      for (int v = 0; v < kVectors; ++v) tile[row][v] = Dot::add(tile[row][v], token, weights[v]);
    }
    codes += Dot::kQuads * kQuadBytes;
    ahead += o.prefetch_stride;
  };
  // Only the full tile is worth the code that unrolling takes.
  constexpr int kUnroll = kRows == Dot::kMr ? Dot::kUnroll : 1;
  for (std::int64_t k = 0; k < o.depth; k += kUnroll * Dot::kQuads * kQuad) {
    OGIVE_UNROLL
    for (int i = 0; i < kUnroll; ++i) step(k + i * Dot::kQuads * kQuad);
  }
  OGIVE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const OutputScales outputs(block + lanes(v), o.coefficient_mask);
    OGIVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      outputs.add(Dot::finish(tile[row][v]), tokens[row].scales,
                  sums + row * o.sums_stride + o.outputs_to(v * kCount));
    }
  }
}

// kRows tokens by a panel from each of kWays streams.
template <class Dot, int kWays, int kRows>
[[gnu::noinline]] void multiply_rows(const typename Dot::Token* tokens, const Operands& operands,
                                     float* sums) {
  constexpr int kVectors = lesser(Dot::vectors(kRows), kWays * kPanel / kCount);
#pragma GCC unroll 1
  for (int lane = 0; lane < kWays * kPanel; lane += kVectors * kCount) {
    multiply_tile<Dot, kRows, kVectors>(tokens, operands, lane, sums);
  }
}

// The first `length` * kWays panels of the slice, as kWays streams.
template <class Dot, int kWays, int... kLessOne>
void multiply_streams(const Packed& tokens, const linear::Weight& weight,
                      const linear::Slice& slice, std::int64_t length, const Packed& sums,
                      std::integer_sequence<int, kLessOne...> /*rows*/) {
  static constexpr decltype(&multiply_rows<Dot, kWays, 1>) kByRows[] = {
      multiply_rows<Dot, kWays, kLessOne + 1>...};
  const linear::QuantizedLayout layout(weight);
  const std::int64_t first = slice.first_input / kGroup;
  const std::int64_t end = first + divide_up(slice.inputs, kGroup);
  // Tiles have nearly equal numbers of tokens, and share the prefetching of the next blocks.
  const auto tiles = static_cast<int>(divide_up(tokens.tokens, Dot::kMr));
  const auto short_rows = static_cast<int>(tokens.tokens) / tiles;
  const auto long_tiles = static_cast<int>(tokens.tokens) % tiles;
  const std::int64_t prefetch_bytes = divide_up(linear::kBlockBytes, tiles);
  const std::int64_t prefetch_stride =
      lesser(kLineBytes, divide_up(prefetch_bytes, kGroup / kQuad / Dot::kQuads));
  for (std::int64_t i = 0; i < length; ++i) {
    const std::int64_t panel = slice.first_output / kPanel + i;
    const typename Dot::Token* token = groups_of<Dot>(tokens);
    for (std::int64_t group = first; group < end; ++group) {
      const std::int64_t next =
          group + 1 < end ? layout.block(panel, group + 1) : layout.block(panel + 1, first);
      Operands operands = {weight.data + layout.block(panel, group),
                           layout.depth(group),
                           length * layout.panel_bytes(),
                           length * kPanel,
                           sums.features,
                           linear::coefficient_mask(*weight.format),
                           address(weight.data) + next,
                           prefetch_stride};
      for (int tile = 0, done = 0; tile < tiles; ++tile) {
        const int rows = short_rows + static_cast<int>(tile < long_tiles);
        kByRows[rows - 1](token, operands, row_of(sums, done) + i * kPanel);
        token += rows;
        done += rows;
        operands.ahead += prefetch_bytes;
      }
    }
  }
}

template <class Dot>
void multiply(const Packed& tokens, const linear::Weight& weight, const linear::Slice& slice,
              const Packed& sums) {
  constexpr auto kRows = std::make_integer_sequence<int, Dot::kMr>();
  const std::int64_t panels = divide_up(slice.outputs, kPanel);
  multiply_streams<Dot, kStreams>(tokens, weight, slice, panels / kStreams, sums, kRows);
  const std::int64_t done = panels / kStreams * kStreams * kPanel;
  linear::Slice rest = slice;
  rest.first_output += done;
  multiply_streams<Dot, 1>(tokens, weight, rest, panels % kStreams, sums.from(done), kRows);
}

// For instructions that take signed codes.
OGIVE_INLINE void remove_offset(TokenGroup<>& token, int depth) {
  for (int i = 0; i < depth; ++i) token.codes[0][i] -= kCodeOffset;
}

template <class Dot>
bool takes(const linear::Request& request) {
  return request.format->quantized;
}

template <auto kPack>
inline constexpr linear::Packing kPacking = {kPack, repack<kPack>, fill_rows, activate_rows,
                                             store_rows};

template <class Dot>
constexpr linear::Kernel kernel(bool (*available)() = nullptr) {
  return {available,    takes<Dot>, Dot::kMr, Dot::vectors(Dot::kMr) * kCount, &kPacking<pack<Dot>>,
          multiply<Dot>};
}

}  // namespace ogive::OGIVE_TARGET::int8
