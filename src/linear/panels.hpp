// Tokens and sums transposed into panels, for the kernels that put tokens in the lanes.
#pragma once

#include <utility>

#include "linear/rows.hpp"

namespace ogive::OGIVE_TARGET {

// The most registers of tokens in a panel.
inline constexpr int kPanelVectors = 3;

// The tokens of a batch, cut into panels of nearly equal numbers of whole registers. A panel holds
// its tokens' values of one feature side by side, and then those of the next. Each 32-bit lane
// holds kKr successive features.
template <int kKr = 1>
class Panels {
 public:
  OGIVE_INLINE explicit Panels(const Packed& packed) : packed_(packed) {
    const auto vectors = static_cast<int>(divide_up(packed.tokens, Floats::kCount));
    count_ = static_cast<int>(divide_up(vectors, kPanelVectors));
    narrow_ = vectors / count_;
    wide_count_ = vectors % count_;
  }

  [[nodiscard]] OGIVE_INLINE int count() const { return count_; }
  [[nodiscard]] OGIVE_INLINE int vectors(int panel) const {
    return narrow_ + static_cast<int>(panel < wide_count_);
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t width(int panel) const {
    return std::int64_t{vectors(panel)} * Floats::kCount;
  }
  [[nodiscard]] OGIVE_INLINE std::int64_t first_token(int panel) const {
    return (std::int64_t{narrow_} * panel + lesser(panel, wide_count_)) * Floats::kCount;
  }
  [[nodiscard]] OGIVE_INLINE float* at(int panel, std::int64_t feature) const {
    const std::int64_t before = first_token(panel) * packed_.features;
    return packed_.data + (before + (packed_.offset + feature) * width(panel)) / kKr;
  }
  [[nodiscard]] OGIVE_INLINE Panels from(std::int64_t feature) const {
    Panels later = *this;
    later.packed_.offset += feature;
    return later;
  }

 private:
  Packed packed_;
  int count_;
  int narrow_, wide_count_;  // the first wide_count_ panels have one more register than narrow_
};

// Swaps the blocks of kSide by kSide lanes that lie off the diagonal of each square of twice that
// side, and then does the same for larger blocks. Only the last rounds cross a register's halves.
template <int kSide, class V, int... kLanes>
OGIVE_INLINE void transpose(V (&rows)[Floats::kCount],
                            std::integer_sequence<int, kLanes...> lanes) {
  constexpr int kCount = V::kCount;
  if constexpr (kSide < kCount) {
    OGIVE_UNROLL
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const int i = pair / kSide * 2 * kSide + pair % kSide;
      const auto a = rows[i].v;
      const auto b = rows[i + kSide].v;
      rows[i].v =
          __builtin_shufflevector(a, b, (kLanes & kSide ? kCount + kLanes - kSide : kLanes)...);
      rows[i + kSide].v =
          __builtin_shufflevector(a, b, (kLanes & kSide ? kCount + kLanes : kLanes + kSide)...);
    }
    transpose<2 * kSide>(rows, lanes);
  }
}

OGIVE_INLINE void transpose(Floats (&rows)[Floats::kCount]) {
  transpose<1>(rows, std::make_integer_sequence<int, Floats::kCount>());
}

// Calls visit(panel, lane, token, col, count) for a register of tokens and a tile of columns.
template <int kKr, class Visit>
OGIVE_INLINE void for_each_register(const Panels<kKr>& panels, std::int64_t cols, Visit visit) {
  for (int panel = 0; panel < panels.count(); ++panel) {
    for_each_piece({0, cols}, kTileCount<Floats>, [&](std::int64_t col, int count) OGIVE_LAMBDA {
      for (std::int64_t lane = 0; lane < panels.width(panel); lane += Floats::kCount) {
        visit(panel, lane, panels.first_token(panel) + lane, col, count);
      }
    });
  }
}

// A Packing's `pack`, for an Arithmetic of kernels/gemm.hpp. Spare lanes are filled with zeros.
template <class Arithmetic>
void pack_panels(const Rows& x, const linear::Weight& /*weight*/, std::int64_t /*first_input*/,
                 const Packed& tokens) {
  constexpr int kCount = Floats::kCount;
  constexpr int kKr = Arithmetic::kKr;
  static constexpr Tile kZeros = {};
  const Panels<kKr> to(tokens);
  Tile spare[kCount];
  const auto pack = [&](int panel, std::int64_t lane, std::int64_t token, std::int64_t col,
                        int count) OGIVE_LAMBDA {
    const std::byte* tiles[kCount];
    for (int i = 0; i < kCount; ++i) {
      tiles[i] = token + i < x.rows ? load_tile<Floats>(run_in(x, token + i, col, count), spare[i])
                                    : kZeros.bytes;
    }
    const std::int64_t width = to.width(panel);
    for (int done = 0; done < count; done += kCount) {
      float* const first = to.at(panel, col + done) + lane;
      Floats square[kCount];
      OGIVE_UNROLL
      for (int i = 0; i < kCount; ++i) square[i] = Floats::load(tiles[i] + done * sizeof(float));
      transpose(square);
      OGIVE_UNROLL
      for (int i = 0; i < kCount / kKr; ++i) {
        const auto feature = [&](int k) OGIVE_LAMBDA { return square[i * kKr + k]; };
        Arithmetic::join(feature).store(first + i * width);  // load_tile pads with zeros
      }
    }
  };
  for_each_register(to, x.cols, pack);
}

// The other functions of a Packing.
void fill_panels(const Matrix& bias, std::int64_t count, const Packed& sums);
void activate_panels(const Formula& formula, const Packed& x, const Packed& sums,
                     std::int64_t count);
void store_panels(const Packed& sums, const Rows& y);

}  // namespace ogive::OGIVE_TARGET
