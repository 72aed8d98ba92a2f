// int8 weights with bounded octets, without VNNI: vpmaddubsw, with most sums made in 16 bits. It
// takes 2.5 operations for a register of products, where int8_madd takes 4.
//
// vpmaddubsw multiplies unsigned bytes by signed ones, and adds pairs of products with saturation.
// The weights are made unsigned by adding 128, so a pair is safe if the token's two codes add up to
// at most 128 in size. Of the few pairs that do not, packing takes the first code out, into a list
// of leftovers that are multiplied afterwards.
//
// A 16-bit lane then adds up an octet's products, starting at minus what the 128s will add. It may
// wrap on the way, but the true sum is at most the product of the two octets' norms, and so fits.
#include "linear/kernels/int8_x86.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

using int8::Integers;
using int8::kCount;
using linear::kGroup;
using linear::kOctetPairs;
using linear::kPanel;
using linear::kQuad;
using Shorts = native::Vector<std::uint16_t>;

// A step takes a quad from each quarter of a group, and so two octets of each output.
constexpr int kSteps = kGroup / kQuad / kOctetPairs;

// This many tokens' codes and sums stay in L1 while the weights of int8::kStreams panels pass.
constexpr int kMr = kCount == 8 ? 64 : 48;
constexpr int kUnroll = 4;

// The registers of outputs in a tile. A step's weights for them stay in registers.
constexpr int kVectors = native::kRegisters / 8;

// With fewer tokens, making the weights unsigned costs more than it saves.
constexpr std::int64_t kLeastTokens = kCount == 8 ? 4 : 6;

struct [[gnu::may_alias]] Step {
  std::uint32_t quads[kOctetPairs];  // of signed codes
  std::uint32_t starts;              // of the two 16-bit lanes
};

struct [[gnu::may_alias]] Token {
  Step steps[kSteps];
  int8::TokenScales scales;
  std::int32_t first_leftover, end_leftover;
};

struct [[gnu::may_alias]] Leftover {
  std::uint32_t codes;   // the first and third of a quad, in 16 bits each
  std::uint16_t offset;  // of that quad in a block
  std::uint16_t token;   // times kTotalsBytes
};

// From one token's sums in a tile to the next's.
constexpr int kTotalsBytes = kVectors * sizeof(Integers);
static_assert(linear::kMaxBatch * kTotalsBytes <= UINT16_MAX);

// A group's tokens are followed by their leftovers, at most one for each quad.
static_assert(sizeof(Token) + kGroup / kQuad * sizeof(Leftover) <= kGroup * sizeof(float));

OGIVE_INLINE Token* tokens_of(const Packed& tokens, std::int64_t group) {
  return reinterpret_cast<Token*>(tokens.data + (tokens.offset + group * kGroup) * tokens.tokens);
}

// Turns the codes that quantize_tokens wrote at the start of the Token into the form above.
OGIVE_INLINE void encode(Token& token, int depth, std::int64_t index, Leftover* leftovers) {
  std::byte offset_codes[kGroup];
  __builtin_memcpy(offset_codes, &token, sizeof offset_codes);
  constexpr int kBytes = sizeof(__m128i);
  using Pairs [[gnu::vector_size(kBytes)]] = std::int16_t;
  const int quarter = depth / kOctetPairs;
  std::uint32_t taken[kGroup / kQuad];
  std::uint64_t quads_with_leftovers = 0;
  for (int first = 0; first < quarter; first += kBytes) {
    Pairs totals = {};
    __m128 quads[kOctetPairs];
    OGIVE_UNROLL
    for (int i = 0; i < kOctetPairs; ++i) {
      const int k = first + i * quarter;
      const __m128i codes = read<__m128i>(offset_codes + k, 0) ^ _mm_set1_epi8(-int8::kCodeOffset);
      const auto sums = (Pairs)_mm_maddubs_epi16(_mm_set1_epi8(1), codes);
      const Pairs unsafe = (Pairs)_mm_abs_epi16((__m128i)sums) > INT16_MAX / UINT8_MAX;
      const __m128i firsts = codes & (__m128i)(unsafe & 0xFF);
      const auto wide = (Pairs)_mm_maddubs_epi16(_mm_set1_epi8(1), firsts);
      quads[i] = (__m128)(codes ^ firsts);
      __builtin_memcpy(taken + k / kQuad, &wide, sizeof wide);
      totals += sums - wide;
      const std::uint64_t without =
          _mm_movemask_ps((__m128)_mm_cmpeq_epi32(firsts, _mm_setzero_si128()));
      quads_with_leftovers |= (without ^ 0xF) << (k / kQuad);
    }
    const auto starts = _mm_mullo_epi16((__m128i)totals, _mm_set1_epi16(-int8::kCodeOffset));
    _MM_TRANSPOSE4_PS(quads[0], quads[1], quads[2], quads[3]);
    OGIVE_UNROLL
    for (int i = 0; i < kBytes / kQuad; ++i) {
      Step& step = token.steps[first / kQuad + i];
      __builtin_memcpy(step.quads, &quads[i], sizeof step.quads);
      step.starts = read<std::uint32_t>(reinterpret_cast<const std::byte*>(&starts), i);
    }
  }
  std::int32_t end = token.first_leftover;
  for (; quads_with_leftovers != 0; quads_with_leftovers &= quads_with_leftovers - 1) {
    const int quad = __builtin_ctzll(quads_with_leftovers);
    const auto offset = static_cast<std::uint16_t>(linear::QuantizedLayout::code(quad * kQuad, 0));
    leftovers[end++] = {taken[quad], offset, static_cast<std::uint16_t>(index * kTotalsBytes)};
  }
  token.end_leftover = end;
}

void pack(const Rows& x, const linear::Weight& weight, std::int64_t first_input,
          const Packed& tokens) {
  const std::int64_t count = tokens.tokens;
  int8::pack_tokens(x, weight, first_input, tokens_of(tokens, 0), count * kGroup * sizeof(float),
                    [&](Token* group, std::int64_t t, int depth) OGIVE_LAMBDA {
                      group[t].first_leftover = t == 0 ? 0 : group[t - 1].end_leftover;
                      encode(group[t], depth, t, reinterpret_cast<Leftover*>(group + count));
                    });
}

// One group of a few tokens, and of the outputs in kWidth registers.
template <int kWidth>
struct Tile {
  const Token* tokens;
  int count, steps;
  const std::byte* block;
  std::int64_t panel_bytes;

  // Register v's part of the row that begins at `offset` in each block.
  [[nodiscard]] OGIVE_INLINE const std::byte* at(std::int64_t offset, int v) const {
    return block + v * kCount / kPanel * panel_bytes + v * kCount % kPanel * kQuad + offset;
  }

  // Calls use(sums, totals) for each token in turn, with the sums of one step's products.
  template <class Use>
  OGIVE_INLINE void take_step(int step, Integers (*totals)[kVectors], Use use) const {
    Integers weights[kOctetPairs][kWidth];
    OGIVE_UNROLL
    for (int i = 0; i < kOctetPairs * kWidth; ++i) {
      const std::byte* const quad =
          at(linear::kCodesOffset + (step + i / kWidth * steps) * int8::kQuadBytes, i % kWidth);
      weights[i / kWidth][i % kWidth] = read<Integers>(quad, 0) ^ int8::in_every_lane(0x80808080);
    }
    const Integers ones = int8::in_every_lane(0x00010001);
    const auto add_token = [&](const Step& token, Integers* total) OGIVE_LAMBDA {
      Shorts octets[kWidth];
      OGIVE_UNROLL
      for (int i = 0; i < kOctetPairs; ++i) {
        const Integers quad = int8::in_every_lane(token.quads[i]);
        OGIVE_UNROLL
        for (int v = 0; v < kWidth; ++v) {
          if (i == 0) octets[v] = (Shorts)int8::in_every_lane(token.starts);
          octets[v] += (Shorts)int8::multiply_bytes(weights[i][v], quad);
          int8::keep_order(octets[v]);
        }
      }
      Integers sums[kWidth];
      OGIVE_UNROLL
      for (int v = 0; v < kWidth; ++v) sums[v] = int8::multiply_shorts((Integers)octets[v], ones);
      use(sums, total);
    };
    const auto* next = reinterpret_cast<const std::byte*>(tokens->steps + step);
    const auto add_tokens = [&](int many) OGIVE_LAMBDA {
      OGIVE_UNROLL
      for (int t = 0; t < many; ++t) {
        add_token(*reinterpret_cast<const Step*>(next + t * sizeof(Token)), totals[t]);
      }
      next += many * sizeof(Token);
      totals += many;
      asm("" : "+r"(next), "+r"(totals));  // or compilers index them, which takes more operations
    };
    const auto* const end = totals + count;
    // The odd tokens come first. Otherwise Clang keeps a second copy of the weights for them.
#pragma GCC unroll 1
    for (int odd = count % kUnroll; odd != 0; --odd) add_tokens(1);
    while (totals != end) add_tokens(kUnroll);
  }

  OGIVE_INLINE void add_leftovers(const Leftover* all, int first_token,
                                  Integers (*totals)[kVectors]) const {
    const Integers first_and_third = int8::in_every_lane(0x00010001);
    const Leftover* const end = all + tokens[count - 1].end_leftover;
    const std::uintptr_t origin = address(totals) - first_token * kTotalsBytes;
#pragma GCC unroll 2
    for (const Leftover* next = all + tokens->first_leftover; next != end; ++next) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the first token's sums may lie before the array
      auto* total = reinterpret_cast<Integers*>(origin + next->token);
      const std::byte* quad = block + next->offset;
      asm("" : "+r"(total), "+r"(quad));
      const Integers codes = int8::in_every_lane(next->codes);
      OGIVE_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        const auto weights = read<Integers>(quad + (at(0, v) - block), 0);
        total[v] += int8::multiply_shorts(int8::multiply_bytes(first_and_third, weights), codes);
      }
    }
  }
};

// What one call of multiply_tile shares with the others of its group.
struct Group {
  const Token* tokens;
  const Leftover* leftovers;
  int steps;
  std::int64_t panel_bytes, sums_stride;
  std::uint32_t coefficient_mask;
};

// `ahead` is the distance to the blocks to prefetch, or zero.
template <int kWidth>
[[gnu::noinline]] void multiply_tile(const Group& shared, int first_token, int count,
                                     const std::byte* block, std::int64_t ahead, float* sums) {
  const Group group = shared;  // which no store can now alias
  const Tile<kWidth> tile = {group.tokens + first_token, count, group.steps, block,
                             group.panel_bytes};
  Integers totals[kMr][kVectors];
  const auto prefetch_step = [&](int step) OGIVE_LAMBDA {
    constexpr std::int64_t kLines = divide_up(linear::kBlockBytes / kLineBytes, kSteps);
    for (int v = 0; ahead != 0 && v < kWidth; v += kPanel / kCount) {
      OGIVE_UNROLL
      for (int line = 0; line < kLines; ++line) {
        prefetch_to_l2(address(tile.at(0, v)) + ahead + (step * kLines + line) * kLineBytes);
      }
    }
  };
  prefetch_step(0);
  tile.take_step(0, totals, [](const Integers* step_sums, Integers* total) OGIVE_LAMBDA {
    OGIVE_UNROLL
    for (int v = 0; v < kWidth; ++v) total[v] = step_sums[v];
  });
  tile.add_leftovers(group.leftovers, first_token, totals);
  const int last = group.steps - 1;
  for (int step = 1; step < last; ++step) {
    prefetch_step(step);
    tile.take_step(step, totals, [](const Integers* step_sums, Integers* total) OGIVE_LAMBDA {
      OGIVE_UNROLL
      for (int v = 0; v < kWidth; ++v) total[v] += step_sums[v];
    });
  }
  // The last step's products hide the wait for the float sums, which are seldom in L1.
  prefetch_step(last);
  int8::OutputScales outputs[kWidth];
  OGIVE_UNROLL
  for (int v = 0; v < kWidth; ++v) outputs[v] = {tile.at(0, v), group.coefficient_mask};
  const int8::OutputScales* in_memory = outputs;  // since the registers are taken
  asm("" : "+r"(in_memory) : : "memory");
  const Token* token = tile.tokens;
  tile.take_step(last, totals, [&](const Integers* step_sums, const Integers* total) OGIVE_LAMBDA {
    const int8::TokenScales scales = token++->scales;
    OGIVE_UNROLL
    for (int v = 0; v < kWidth; ++v) {
      in_memory[v].add(int8::X86Dot::finish(total[v] + step_sums[v]), scales, sums + v * kCount);
    }
    sums += group.sums_stride;
  });
}

void multiply(const Packed& tokens, const linear::Weight& weight, const linear::Slice& slice,
              const Packed& sums) {
  constexpr int kTilePanels = kVectors * kCount / kPanel;
  const linear::QuantizedLayout layout(weight);
  const std::int64_t first_group = slice.first_input / kGroup;
  const std::int64_t groups = divide_up(slice.inputs, kGroup);
  const std::int64_t tiles = divide_up(tokens.tokens, kMr);
  const auto multiply_panels = [&](std::int64_t first_panel, int panels) OGIVE_LAMBDA {
    const std::int64_t panel = slice.first_output / kPanel + first_panel;
    for (std::int64_t g = 0; g < groups; ++g) {
      const Token* const packed = tokens_of(tokens, g);
      const Group group = {packed,
                           reinterpret_cast<const Leftover*>(packed + tokens.tokens),
                           layout.depth(first_group + g) / kQuad / kOctetPairs,
                           layout.panel_bytes(),
                           sums.features,
                           linear::coefficient_mask(*weight.format)};
      const std::int64_t block = layout.block(panel, first_group + g);
      const std::int64_t next =
          g + 1 < groups ? block + linear::kBlockBytes : layout.block(panel + panels, first_group);
      for (std::int64_t tile = 0; tile < tiles; ++tile) {
        const Range mine = share(tokens.tokens, kUnroll, {tile, tiles});
        for (int i = 0; i < panels;) {
          const bool whole = panels - i >= kTilePanels;
          (whole ? multiply_tile<kVectors>
                 : multiply_tile<kPanel / kCount>)(group, static_cast<int>(mine.begin),
                                                   static_cast<int>(mine.end - mine.begin),
                                                   weight.data + block + i * group.panel_bytes,
                                                   tile == 0 ? next - block : 0,
                                                   row_of(sums, mine.begin) +
                                                       (first_panel + i) * kPanel);
          i += whole ? kTilePanels : 1;
        }
      }
    }
  };
  for_each_piece({0, divide_up(slice.outputs, kPanel)}, int8::kStreams, multiply_panels);
}

bool takes(const linear::Request& request) {
  const int largest_octet_sum = request.format->weight_norm * request.format->token_norm;
  return largest_octet_sum != 0 && largest_octet_sum <= INT16_MAX && request.tokens >= kLeastTokens;
}

}  // namespace

constinit const linear::Kernel int8_madd16 = {
    nullptr, takes, kMr, kVectors* kCount, &int8::kPacking<pack>, multiply};

}  // namespace ogive::OGIVE_TARGET
