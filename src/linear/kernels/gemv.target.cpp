// Float weights and a few tokens, which cannot fill the lanes. The weights go there instead, and
// memory sets the pace.
#include <utility>

#include "linear/kernels/fma.hpp"
#include "linear/kernels/list.hpp"
#include "linear/rows.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

constexpr int kCount = Floats::kCount;
constexpr int kMostStreams = 4;
constexpr std::int64_t kAheadBytes = 2048;

// A multiple of kMostStreams runs of adjacent weights, each a whole number of registers long.
struct Runs {
  const std::byte* data;
  std::int64_t count, stride, length;
};

// Numbers of successive tokens.
struct Tokens {
  float* data;
  std::int64_t stride;

  [[nodiscard]] OGIVE_INLINE float* at(int token, std::int64_t i) const {
    return data + token * stride + i;
  }
};

// The runs as equal stretches that are read side by side. Long streams come from memory fastest.
template <class Format, int kTokens>
struct Streams {
  static constexpr int kWays =
      (kTokens + 1) * kMostStreams < native::kRegisters ? kMostStreams : kMostStreams / 2;
  Runs runs;
  std::int64_t each = runs.count / kWays;
  std::int64_t ahead = lesser(runs.length, kAheadBytes / Format::kSize);  // in weights

  [[nodiscard]] OGIVE_INLINE Floats load(int way, std::int64_t run, std::int64_t i) const {
    const std::byte* const at = runs.data + (way * each + run) * runs.stride + i * Format::kSize;
    const std::int64_t gap =
        i + ahead < runs.length ? 0 : runs.stride - runs.length * Format::kSize;
    prefetch_to_l2(address(at) + ahead * Format::kSize + gap);
    return Format::load(at);
  }
};

template <int kHalf = kCount / 2, class V, int... kLanes>
OGIVE_INLINE float add_lanes(V x, std::integer_sequence<int, kLanes...> lanes) {
  if constexpr (kHalf == 0) {
    float all[kCount];
    x.store(all);
    return all[0];
  } else {
    const V swapped = V::wrap(__builtin_shufflevector(x.v, x.v, (kLanes ^ kHalf)...));
    return add_lanes<kHalf / 2>(x + swapped, lanes);
  }
}

// Each run belongs to an output.
template <class Format, int kTokens>
void add_dots(Tokens x, const Runs& runs, Tokens sums) {
  const Streams<Format, kTokens> streams = {runs};
  constexpr int kWays = streams.kWays;
  for (std::int64_t run = 0; run < streams.each; ++run) {
    Floats dots[kTokens * kWays];
    OGIVE_UNROLL
    for (Floats& dot : dots) dot = 0;
    for (std::int64_t i = 0; i < streams.runs.length; i += kCount) {
      Floats weights[kWays];
      OGIVE_UNROLL
      for (int way = 0; way < kWays; ++way) weights[way] = streams.load(way, run, i);
      OGIVE_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const Floats inputs = Floats::load(x.at(t, i));
        OGIVE_UNROLL
        for (int way = 0; way < kWays; ++way) {
          dots[t * kWays + way] = multiply_add(inputs, weights[way], dots[t * kWays + way]);
        }
      }
    }
    OGIVE_UNROLL
    for (int i = 0; i < kTokens * kWays; ++i) {
      *sums.at(i / kWays, i % kWays * streams.each + run) +=
          add_lanes(dots[i], std::make_integer_sequence<int, kCount>());
    }
  }
}

// Each run belongs to an input.
template <class Format, int kTokens>
void add_multiples(Tokens x, const Runs& runs, Tokens sums) {
  const Streams<Format, kTokens> streams = {runs};
  constexpr int kWays = streams.kWays;
  for (std::int64_t run = 0; run < streams.each; ++run) {
    Floats inputs[kTokens * kWays];
    OGIVE_UNROLL
    for (int i = 0; i < kTokens * kWays; ++i) {
      inputs[i] = *x.at(i / kWays, i % kWays * streams.each + run);
    }
    for (std::int64_t i = 0; i < streams.runs.length; i += kCount) {
      Floats weights[kWays];
      OGIVE_UNROLL
      for (int way = 0; way < kWays; ++way) weights[way] = streams.load(way, run, i);
      OGIVE_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        Floats sum = Floats::load(sums.at(t, i));
        OGIVE_UNROLL
        for (int way = 0; way < kWays; ++way) {
          sum = multiply_add(inputs[t * kWays + way], weights[way], sum);
        }
        sum.store(sums.at(t, i));
      }
    }
  }
}

template <class Format, int kTokens = linear::kFewTokens>
void multiply_runs(bool by_output, int tokens, Tokens x, const Runs& runs, Tokens sums) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens)
      return multiply_runs<Format, kTokens - 1>(by_output, tokens, x, runs, sums);
  }
  (by_output ? add_dots<Format, kTokens> : add_multiples<Format, kTokens>)(x, runs, sums);
}

void multiply_few(const Packed& x, const linear::Weight& whole, const linear::Slice& slice,
                  const Packed& sums) {
  const Matrix weight = slice.of(whole);
  const bool by_output = weight.column_major();
  const Matrix source = by_output ? weight.transposed() : weight;
  const auto multiply = [&](ogive_dtype dtype, std::int64_t run, std::int64_t i, const Runs& runs) {
    const Tokens inputs = {row_of(x, 0) + (by_output ? i : run), x.features};
    const Tokens outputs = {row_of(sums, 0) + (by_output ? run : i), sums.features};
    with_float_format(dtype, [&](auto format) OGIVE_LAMBDA {
      multiply_runs<decltype(format)>(by_output, static_cast<int>(x.tokens), inputs, runs, outputs);
    });
  };
  const bool adjacent = source.col_stride == size_of(source.dtype);
  const std::int64_t rows = source.rows - source.rows % kMostStreams;
  const std::int64_t cols = adjacent ? source.cols - source.cols % kCount : 0;
  if (cols != 0) multiply(source.dtype, 0, 0, {source.data, rows, source.row_stride, cols});

  // Ragged edges and scattered weights go through a copy, padded with zeros.
  constexpr int kPiece = 1024;
  alignas(kLineBytes) float staged[kMostStreams * kPiece];
  for (std::int64_t run = cols == source.cols ? rows : 0; run < source.rows; run += kMostStreams) {
    const std::int64_t count = lesser(kMostStreams, source.rows - run);
    const Range rest = {run < rows ? cols : 0, source.cols};
    for_each_piece(rest, kPiece, [&](std::int64_t i, int length) OGIVE_LAMBDA {
      const std::int64_t pitch = round_up(length, kLine);
      widen_rows(source.part(run, count, i, length), staged, pitch);
      for (std::int64_t at = count * pitch; at < kMostStreams * pitch; ++at) staged[at] = 0;
      multiply(OGIVE_FLOAT32, run, i,
               {reinterpret_cast<const std::byte*>(staged), kMostStreams, pitch * Float32::kSize,
                round_up(length, kCount)});
    });
  }
}

bool takes(const linear::Request& request) {
  return request.format == &linear::kFloatWeights && request.tokens <= linear::kFewTokens;
}

constexpr linear::Packing kPacking = {pack_rows, nullptr, fill_rows, activate_rows, store_rows};

}  // namespace

constinit const linear::Kernel gemv = {nullptr,      takes,     linear::kFewTokens,
                                       kMostStreams, &kPacking, multiply_few};

}  // namespace ogive::OGIVE_TARGET
