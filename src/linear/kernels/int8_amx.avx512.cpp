// int8 weights with AMX. A block's codes for 64 inputs are already a tile as tdpbusd takes it. As
// for VNNI, the tokens keep their offset, and what that adds is taken off again.
//
// A product is two tiles of tokens by two panels. Its sums leave the tile registers through memory,
// and are scaled while the next product is made.
#include "linear/features.hpp"
#include "linear/kernels/int8_x86.hpp"

namespace ogive::avx512 {
namespace {

using int8::Integers;
using linear::kGroup;
using linear::kPanel;
using linear::kRotation;

constexpr int kRows = 16;  // of a tile register, each of 64 bytes
constexpr int kMr = 2 * kRows;

// With fewer tokens, VNNI keeps up with the memory that the weights come from.
constexpr std::int64_t kLeastTokens = 20;

// Its codes begin on a cache line. A tile may reach past a batch's last token, whose padding has
// room for it, and the sums of those rows are dropped.
struct [[gnu::may_alias]] alignas(kLineBytes) Token {
  std::uint8_t codes[kGroup];
  int8::TokenScales scales;
  std::byte gap[kLineBytes];  // an odd number of lines, so that a tile's rows use all of L1's sets
};
static_assert(kLine % kRows == 0 && kLeastTokens > linear::kFewTokens);

// As much of a `Dot` as packing needs.
struct Layout {
  using Token = avx512::Token;
  static OGIVE_INLINE void encode(Token& /*token*/, int /*depth*/) {}
};

// Sets the shape of the tile registers for as long as it lives. The intrinsics would need compiler
// flags of their own, and GCC's do not say which memory they read.
class TileRegisters {
 public:
  TileRegisters() {
    static constexpr Configuration kOurs;
    asm volatile("sttilecfg %0" : "=m"(callers_));
    asm volatile("ldtilecfg %0" : : "m"(kOurs));
  }
  TileRegisters(const TileRegisters&) = delete;
  TileRegisters& operator=(const TileRegisters&) = delete;
  // A caller may set its shapes only once for each thread. If it had none, this frees the tiles.
  ~TileRegisters() { asm volatile("ldtilecfg %0" : : "m"(callers_)); }

 private:
  struct alignas(kLineBytes) Configuration {
    std::uint8_t palette = 1, reserved[15] = {};
    std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    std::uint8_t rows[16] = {kRows, kRows, kRows, kRows, kRows, kRows, kRows, kRows};
  };

  Configuration callers_;
};

template <int kTile>
OGIVE_INLINE void zero() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

template <int kTile>
OGIVE_INLINE void load(const void* from, std::int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
OGIVE_INLINE void store(Integers* to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
               :
               : "r"(to), "r"(sizeof *to), "i"(kTile)
               : "memory");
}

template <int kSums, int kTokens, int kWeights>
OGIVE_INLINE void add_products() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kTokens), "i"(kWeights));
}

// One group of up to kMr tokens, by one or two panels.
struct Product {
  const Token* tokens;
  const std::byte* block;
  float* sums;
  int rows, panels, depth;
};

// Tile registers 0 to 3 hold sums, 4 and 5 tokens, and 6 and 7 weights.
class Multiplier {
 public:
  OGIVE_INLINE Multiplier(const linear::Weight& weight, const Packed& sums)
      : panel_bytes_(linear::QuantizedLayout(weight).panel_bytes()),
        sums_stride_(sums.features),
        coefficient_mask_(linear::coefficient_mask(*weight.format)) {}

  OGIVE_INLINE void add(const Product& next) {
    const bool tall = next.rows > kRows;
    const bool wide = next.panels > 1;
    zero<0>();
    zero<1>();
    zero<2>();
    zero<3>();
    const std::int64_t rows_each = divide_up(last_.rows, kGroup / kRotation);
    int done = 0;
    for (int k = 0; k < next.depth; k += kRotation) {
      const std::byte* const codes = next.block + linear::QuantizedLayout::code(k, 0);
      load<4>(next.tokens->codes + k, sizeof(Token));
      load<6>(codes, int8::kQuadBytes);
      add_products<0, 4, 6>();
      if (wide) load<7>(codes + panel_bytes_, int8::kQuadBytes);
      if (wide) add_products<1, 4, 7>();
      if (tall) load<5>(next.tokens[kRows].codes + k, sizeof(Token));
      if (tall) add_products<2, 5, 6>();
      if (tall && wide) add_products<3, 5, 7>();
      const bool is_last = k + kRotation == next.depth;
      const auto end =
          static_cast<int>(is_last ? last_.rows : lesser(last_.rows, done + rows_each));
      scale(done, end);
      done = end;
    }
    store<0>(totals_[0]);
    if (wide) store<1>(totals_[1]);
    if (tall) store<2>(totals_[0] + kRows);
    if (tall && wide) store<3>(totals_[1] + kRows);
    last_ = next;
  }

  OGIVE_INLINE void finish() { scale(0, last_.rows); }

 private:
  // Adds some rows of the last product to their sums.
  OGIVE_INLINE void scale(int first, int end) {
    if (last_.panels == 2) return scale<2>(first, end);
    if (last_.panels == 1) scale<1>(first, end);
  }

  template <int kPanels>
  OGIVE_INLINE void scale(int first, int end) {
    int8::OutputScales outputs[kPanels];
    Integers starts[kPanels];
    OGIVE_UNROLL
    for (int p = 0; p < kPanels; ++p) {
      const std::byte* const block = last_.block + p * panel_bytes_;
      outputs[p] = {block, coefficient_mask_};
      starts[p] = int8::minus_offset_times(block + linear::kSumsOffset);
    }
    const Token* const tokens = last_.tokens;
    float* sums = last_.sums + first * sums_stride_;
    for (int row = first; row < end; ++row, sums += sums_stride_) {
      const int8::TokenScales token = tokens[row].scales;
      OGIVE_UNROLL
      for (int p = 0; p < kPanels; ++p) {
        outputs[p].add(int8::X86Dot::finish(totals_[p][row] + starts[p]), token, sums + p * kPanel);
      }
    }
  }

  const TileRegisters registers_;
  const std::int64_t panel_bytes_, sums_stride_;
  const std::uint32_t coefficient_mask_;
  Product last_ = {};
  Integers totals_[2][kMr];
};

void multiply(const Packed& tokens, const linear::Weight& weight, const linear::Slice& slice,
              const Packed& sums) {
  const linear::QuantizedLayout layout(weight);
  const std::int64_t first = slice.first_input / kGroup;
  const std::int64_t end = first + divide_up(slice.inputs, kGroup);
  // The tiles of tokens share the prefetching of the next blocks.
  const std::int64_t lines =
      divide_up(linear::kBlockBytes / kLineBytes, divide_up(tokens.tokens, kMr));
  Multiplier multiplier(weight, sums);
  for_each_piece(
      {0, divide_up(slice.outputs, kPanel)}, 2, [&](std::int64_t i, int panels) OGIVE_LAMBDA {
        const std::int64_t panel = slice.first_output / kPanel + i;
        const Token* packed = int8::groups_of<Layout>(tokens);
        for (std::int64_t group = first; group < end; ++group, packed += tokens.tokens) {
          std::uintptr_t ahead =
              address(weight.data) +
              (group + 1 < end ? layout.block(panel, group + 1) : layout.block(panel + 2, first));
          for_each_piece({0, tokens.tokens}, kMr, [&](std::int64_t t, int rows) OGIVE_LAMBDA {
            for (std::int64_t line = 0; line < lines; ++line, ahead += kLineBytes) {
              prefetch_to_l2(ahead);
              prefetch_to_l2(ahead + layout.panel_bytes());
            }
            multiplier.add({packed + t, weight.data + layout.block(panel, group),
                            row_of(sums, t) + i * kPanel, rows, panels, layout.depth(group)});
          });
        }
      });
  multiplier.finish();
}

bool takes(const linear::Request& request) {
  return request.format->quantized && request.tokens >= kLeastTokens;
}

}  // namespace

constinit const linear::Kernel int8_amx = {
    linear::has_amx, takes, kMr, 2 * kPanel, &int8::kPacking<int8::pack<Layout>>, multiply};

}  // namespace ogive::avx512
