// Rotating a group of values and choosing their scale, for tokens and weights alike.
//
// A few huge activations would make a group's scale too coarse for the rest. Multiplying the group
// by a fixed orthogonal matrix spreads them out, and the same matrix on the weights leaves the
// product as it was (QuaRot: Ashkboos et al., 2024). Every target gives the same bits.
#pragma once

#include <utility>

#include "linear/quantized.hpp"
#include "linear/rows.hpp"
#include "math/polynomial.hpp"

namespace ogive::OGIVE_TARGET::int8 {

using linear::kGroup;
using linear::kPanel;
using linear::kQuad;
using linear::kRotation;
using linear::QuantizedLayout;

inline constexpr int kCount = Floats::kCount;

// A group fits in vector registers but not in scalar ones. Unrolling those loops gains nothing, and
// with the sanitizers Clang takes many minutes over them.
inline constexpr int kUnrolledTurns = kCount > 1 ? 32 : 1;
#define OGIVE_UNROLL_VECTORS _Pragma("GCC unroll int8::kUnrolledTurns")
inline constexpr int kRunRegisters = kRotation / kCount;
inline constexpr std::uint32_t kInfinityBits = 0x7F800000;

// Added to each of a token's codes, to make it unsigned.
inline constexpr int kCodeOffset = 128;

// The signs that are applied before the Hadamard matrix, over 64 so that no sum can overflow. They
// are a bent function, so a constant offset is spread evenly over the run, as one outlier is.
inline constexpr auto kSigns = [] {
  Entries<float, kGroup> signs = {};
  for (int i = 0; i < kGroup; ++i) {
    signs.c[i] = (__builtin_parity(i / 8 & i % 8) != 0 ? -1.0F : 1.0F) / kRotation;
  }
  return signs;
}();

// A float for each input of a group.
struct alignas(kLineBytes) GroupValues {
  float at[kGroup];

  [[nodiscard]] OGIVE_INLINE Floats load(int i) const { return Floats::load(at + i); }
  OGIVE_INLINE void store(int i, Floats x) { x.store(at + i); }
};

OGIVE_INLINE Floats load_floats(const std::byte* from, int i) {
  return Floats::load(from + i * std::int64_t{sizeof(float)});
}

// Smaller values count as zero, which keeps the later steps clear of subnormal numbers.
OGIVE_INLINE Floats flush_tiny(Floats x) { return select(abs(x) < 0x1p-90, Floats(0.0), x); }

// Swaps the lanes that are kDistance apart.
template <int kDistance, class V, int... kLanes>
OGIVE_INLINE V exchange(V x, std::integer_sequence<int, kLanes...> /*lanes*/) {
  return V::wrap(__builtin_shufflevector(x.v, x.v, (kLanes ^ kDistance)...));
}

// Combines the two halves of a register, then those of the result, and so on.
template <int kDistance = kCount / 2, class V, class Combine>
OGIVE_INLINE float reduce(V x, Combine combine) {
  if constexpr (kDistance == 0) {
    return read<float>(reinterpret_cast<const std::byte*>(&x), 0);
  } else {
    const V other = exchange<kDistance>(x, std::make_integer_sequence<int, kCount>());
    return reduce<kDistance / 2>(combine(x, other), combine);
  }
}

// The larger of two magnitudes. They are compared as integers, among which NaN is the largest.
OGIVE_INLINE Floats larger(Floats a, Floats b) {
  const Floats::Bits x = bits(a);
  const Floats::Bits y = bits(b);
  return Floats::from_bits(x > y ? x : y);
}

OGIVE_INLINE float largest(Floats magnitudes) {
  return reduce(magnitudes, [](Floats a, Floats b) OGIVE_LAMBDA { return larger(a, b); });
}

// A sum of products in the same order on every target: product i goes to partial sum i % 16, and
// those are added in a tree.
class DotProduct {
 public:
  static constexpr int kPartials = 16;

  // `i` counts floats. It must be known at compile time, modulo kPartials, to be quick.
  OGIVE_INLINE void add(int i, Floats a, Floats b) {
    Floats& partial = partials_[i % kPartials / kCount];
    partial = fma(a, b, partial);
  }

  OGIVE_INLINE float total() {
    OGIVE_UNROLL_VECTORS
    for (int half = kPartials / kCount / 2; half > 0; half /= 2) {
      OGIVE_UNROLL_VECTORS
      for (int i = 0; i < half; ++i) partials_[i] = partials_[i] + partials_[i + half];
    }
    return reduce(partials_[0], [](Floats a, Floats b) OGIVE_LAMBDA { return a + b; });
  }

 private:
  Floats partials_[kPartials / kCount] = {};
};

// Calls use(depth). A whole group gets code of its own, which keeps its values in registers.
template <class Use>
OGIVE_INLINE void with_depth(int depth, Use use) {
  if (kCount > 1 && depth == kGroup) return use(kGroup);
  use(depth);
}

// Calls visit(i, i % kRotation) for the first float of each register of a group.
template <class Visit>
OGIVE_INLINE void for_each_register(int depth, Visit visit) {
  OGIVE_UNROLL_VECTORS
  for (int first = 0; first < kGroup; first += kRotation) {
    if (first == depth) break;
    OGIVE_UNROLL_VECTORS
    for (int i = 0; i < kRotation; i += kCount) visit(first + i, i);
  }
}

// The butterflies between lanes kDistance apart, and then those further apart.
template <int kDistance = 1, class V, int... kLanes>
OGIVE_INLINE V mix_lanes(V x, std::integer_sequence<int, kLanes...> lanes) {
  if constexpr (kDistance == V::kCount) {
    return x;
  } else {
    const V sign = V::wrap(typename V::Native{((kLanes & kDistance) != 0 ? -1.0F : 1.0F)...});
    return mix_lanes<2 * kDistance>(fma(x, sign, exchange<kDistance>(x, lanes)), lanes);
  }
}

// The Walsh-Hadamard transform of each run of 64 values, with its butterflies in the order of
// distance 1, 2, 4 and so on. load(i, i % kRotation) gives a register of them.
template <class Load>
OGIVE_INLINE void hadamard(int depth, Load load, GroupValues& to) {
  OGIVE_UNROLL_VECTORS
  for (int first = 0; first < kGroup; first += kRotation) {
    if (first == depth) break;
    Floats run[kRunRegisters];
    OGIVE_UNROLL_VECTORS
    for (int i = 0; i < kRunRegisters; ++i) {
      const Floats x = load(first + i * kCount, i * kCount);
      run[i] = mix_lanes(x, std::make_integer_sequence<int, kCount>());
    }
    OGIVE_UNROLL_VECTORS
    for (int distance = 1; distance < kRunRegisters; distance *= 2) {
      OGIVE_UNROLL_VECTORS
      for (int pair = 0; pair < kRunRegisters / 2; ++pair) {
        const int i = pair / distance * 2 * distance + pair % distance;
        const Floats sum = run[i] + run[i + distance];
        run[i + distance] = run[i] - run[i + distance];
        run[i] = sum;
      }
    }
    OGIVE_UNROLL_VECTORS
    for (int i = 0; i < kRunRegisters; ++i) to.store(first + i * kCount, run[i]);
  }
}

// Mixes the three runs of a whole group, by a reflection that is its own inverse. A huge value then
// no longer crowds one run while the codes of the other two stay small.
OGIVE_INLINE void reflect(int depth, GroupValues& v) {
  static_assert(kGroup == 3 * kRotation);
  if (depth != kGroup) return;
  OGIVE_UNROLL_VECTORS
  for (int i = 0; i < kRotation; i += kCount) {
    const Floats sum = v.load(i) + v.load(i + kRotation) + v.load(i + 2 * kRotation);
    OGIVE_UNROLL_VECTORS
    for (int at = i; at < kGroup; at += kRotation) v.store(at, fma(sum, -2.0 / 3, v.load(at)));
  }
}

// The norm that an octet may have before rounding, which adds at most sqrt(8) / 2.
OGIVE_INLINE constexpr float unrounded(int norm) { return static_cast<float>(norm) - 1.5F; }

// The largest squared norm of an octet, or of a single value once that is weighted so that the two
// bounds coincide.
template <int kNorm, class V = Floats>
OGIVE_INLINE float largest_square(int depth, const GroupValues& values) {
  const int quarter = depth / linear::kOctetPairs;
  V singles = 0.0;
  V octets = 0.0;
  const auto squares_from = [&](int first) OGIVE_LAMBDA {
    V sum = 0.0;
    OGIVE_UNROLL_VECTORS
    for (int i = 0; i < linear::kOctetPairs; ++i) {
      const V x = values.load(first + i * quarter);
      singles = larger(singles, x * x);
      sum = i == 0 ? x * x : sum + x * x;
    }
    return sum;
  };
  if constexpr (V::kCount == 1) {
    for (int i = 0; i < quarter; i += 2) {
      const V octet = squares_from(i) + squares_from(i + 1);
      octets = larger(octets, octet);
    }
  } else {
    OGIVE_UNROLL_VECTORS
    for (int i = 0; i < kGroup / linear::kOctetPairs; i += kCount) {
      if (i == quarter) break;
      const V sum = squares_from(i);
      octets = larger(octets, sum + exchange<1>(sum, std::make_integer_sequence<int, kCount>()));
    }
  }
  constexpr double kRatio = double{unrounded(kNorm)} / linear::kLargestCode;
  return largest(larger(octets, singles * (kRatio * kRatio)));
}

// How values become codes: multiply by `inverse` and round. A code stands for `scale` times itself.
struct Scaling {
  float scale, inverse;
};

// The scaling under which values with that result of largest_square just meet the bounds.
template <int kNorm>
OGIVE_INLINE Scaling scaling_for(float square) {
  const float norm = __builtin_sqrtf(square);
  return {norm * (1 / unrounded(kNorm)), unrounded(kNorm) / norm};
}

// For values whose squares overflow or underflow, which it moves by a power of two. If any is not
// finite, they all become zeros and the scale is NaN.
template <int kNorm>
[[gnu::noinline]] Scaling rescale(int depth, GroupValues& values, float square) {
  const float unit = square < 1 ? 0x1p-100F : 0x1p80F;
  for (int i = 0; i < depth; i += kCount) values.store(i, values.load(i) * (1 / unit));
  square = largest_square<kNorm>(depth, values);
  if (square == 0 || !__builtin_isfinite(square)) {
    values = {};
    return {square == 0 ? 0 : __builtin_nanf(""), 0};
  }
  const Scaling scaling = scaling_for<kNorm>(square);
  return {scaling.scale * unit, scaling.inverse};
}

// The finest scaling that keeps every code within 127 and every octet's norm within kNorm, given
// the result of largest_square.
template <int kNorm>
OGIVE_INLINE Scaling choose_scaling(int depth, GroupValues& values, float square) {
  const bool in_range = square >= 0x1p-86F && square <= 0x1p126F;
  return in_range ? scaling_for<kNorm>(square) : rescale<kNorm>(depth, values, square);
}

// Stores the low byte of each lane of four registers.
OGIVE_INLINE void store_low_bytes(std::uint8_t* to, const Floats::Bits (&words)[4]) {
  const Floats::Bits bytes[] = {words[0] & 0xFFU, words[1] & 0xFFU, words[2] & 0xFFU,
                                words[3] & 0xFFU};
#if defined(__AVX512F__)
  const __m512i packed =
      _mm512_packus_epi16(_mm512_packus_epi32((__m512i)bytes[0], (__m512i)bytes[1]),
                          _mm512_packus_epi32((__m512i)bytes[2], (__m512i)bytes[3]));
  const auto quads = (Floats::Bits)packed;
  write(
      reinterpret_cast<std::byte*>(to), 0,
      __builtin_shufflevector(quads, quads, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
#elif defined(__AVX2__)
  const __m256i packed =
      _mm256_packus_epi16(_mm256_packus_epi32((__m256i)bytes[0], (__m256i)bytes[1]),
                          _mm256_packus_epi32((__m256i)bytes[2], (__m256i)bytes[3]));
  const auto quads = (Floats::Bits)packed;
  write(reinterpret_cast<std::byte*>(to), 0,
        __builtin_shufflevector(quads, quads, 0, 4, 1, 5, 2, 6, 3, 7));
#else
  OGIVE_UNROLL_VECTORS
  for (int i = 0; i < 4; ++i) native::narrow<1>(to + i * kCount, bytes[i]);
#endif
}

// Rounds value * inverse to the nearest integer, adds kOffset, and keeps the low byte.
template <int kOffset>
OGIVE_INLINE void write_codes(int depth, const GroupValues& values, float inverse,
                              std::uint8_t* codes) {
  Floats::Bits rounded[4];
  for_each_register(depth, [&](int i, int in_run) OGIVE_LAMBDA {
    const int place = in_run / kCount % 4;
    rounded[place] = bits(fma(values.load(i), inverse, kRounder<Floats> + kOffset));
    if (place == 3) store_low_bytes(codes + i - 3 * kCount, rounded);
  });
}

// What a kernel needs of a token's group besides its codes.
struct TokenScales {
  float scale;
  float projection;  // onto the inputs' means. It is -0 in a format without them, and adds nothing
};

// Where the groups of some tokens go. Each is its codes, and at `scales_offset` its TokenScales.
struct TokenPlaces {
  std::byte* first;
  std::int64_t token_stride, group_stride, scales_offset;
};

// Quantises each row of x for a weight's inputs from `first_input` on. It pads the rows to whole
// rotations, and writes the codes plus kCodeOffset. A group with a NaN or an infinity gets zeros
// and a NaN scale.
void quantize_tokens(const Rows& x, const linear::Weight& weight, std::int64_t first_input,
                     const TokenPlaces& places);

}  // namespace ogive::OGIVE_TARGET::int8
