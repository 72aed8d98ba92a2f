// Moving tiles between the caller's strided, narrow elements and adjacent floats or doubles.
#include "cpu/tile.hpp"

#include <cstring>

#include "formats/formats.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

template <int kSize>
OGIVE_INLINE void copy_each(std::byte* __restrict to, std::int64_t to_stride,
                            const std::byte* __restrict from, std::int64_t from_stride, int count) {
  for (int i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, kSize);
}

template <int kSize>
void copy(std::byte* to, std::int64_t to_stride, const std::byte* from, std::int64_t from_stride,
          int count) {
  // Constant strides let the compiler vectorise interleaved halves and broadcast gradients.
  if (to_stride == kSize && from_stride == 2 * kSize) {
    copy_each<kSize>(to, kSize, from, 2 * kSize, count);
  } else if (to_stride == kSize && from_stride == 0) {
    copy_each<kSize>(to, kSize, from, 0, count);
  } else {
    copy_each<kSize>(to, to_stride, from, from_stride, count);
  }
}

void copy(std::byte* to, std::int64_t to_stride, const std::byte* from, std::int64_t from_stride,
          int count, int size) {
  if (to_stride == size && from_stride == size) {
    std::memcpy(to, from, static_cast<std::size_t>(count) * size);
  } else {
    const auto sized = size == 1 ? copy<1> : size == 2 ? copy<2> : size == 4 ? copy<4> : copy<8>;
    sized(to, to_stride, from, from_stride, count);
  }
}

int padded_count(const Run& run) { return padded_bytes<Floats>(run.count) / Float32::kSize; }

// Whether whole registers can be read or written where the run lies.
bool is_direct(const Run& run) {
  return run.stride == size_of(run.operand.dtype) && padded_count(run) == run.count;
}

const std::byte* gather(const Run& run, std::byte* spare) {
  if (is_direct(run)) return run.operand.data;
  const std::int64_t size = size_of(run.operand.dtype);
  copy(spare, size, run.operand.data, run.stride, run.count, static_cast<int>(size));
  std::memset(spare + run.count * size, 0, (padded_count(run) - run.count) * size);
  return spare;
}

void scatter(const Run& run, const std::byte* from) {
  const int size = size_of(run.operand.dtype);
  copy(run.operand.data, run.stride, from, size, run.count, size);
}

// The codes of y / scale, with no division and no subnormal step, for a scale far from float32's
// limits. Given the rounded reciprocal, one correction gives the correctly rounded quotient
// (Brisebarre, Muller and Raina, 2004).
OGIVE_INLINE void store_integers(Integer8 format, float scale, const std::byte* from, std::byte* to,
                                 std::int64_t count) {
  const Floats divisor = scale;
  const Floats reciprocal = 1 / scale;
  const Floats low = divisor * -format.zero;
  const Floats high = divisor * (255 - format.zero);
  for (std::int64_t i = 0; i < count; i += Floats::kCount) {
    const Floats given = Floats::load(from + i * Float32::kSize);
    const Floats y = select(abs(given) > divisor * 0.25, clamp(given, low, high), Floats(0.0));
    const Floats rough = y * reciprocal;
    format.store_in_range(to + i, fma(fma(-rough, divisor, y), reciprocal, rough));
  }
}

Run without_scale(Run run) {
  run.operand.scale = 1;
  return run;
}

}  // namespace

template <>
const std::byte* load_tile<Floats>(const Run& run, std::byte* spare) {
  if (run.operand.dtype == OGIVE_FLOAT32) return gather(run, spare);
  Tile codes;
  const std::byte* from = gather(run, codes.bytes);
  const Floats scale = run.operand.scale;
  with_format(run.operand.dtype, run.operand.zero_point, [&](auto format) OGIVE_LAMBDA {
    constexpr int kSize = decltype(format)::kSize;
    fill_steps<Floats>(spare, padded_bytes<Floats>(run.count), [&](std::size_t at) {
      const Floats x = format.load(from + at / (Float32::kSize / kSize));
      return kSize == 1 ? x * scale : x;
    });
  });
  return spare;
}

template <>
void store_tile<Floats>(const Run& run, const std::byte* from) {
  if (run.operand.dtype == OGIVE_FLOAT32 && !is_direct(run)) return scatter(run, from);
  Tile codes;
  std::byte* const to = is_direct(run) ? run.operand.data : codes.bytes;
  const Floats scale = run.operand.scale;
  const std::int64_t count = padded_count(run);
  with_format(run.operand.dtype, run.operand.zero_point, [&](auto format) OGIVE_LAMBDA {
    constexpr int kSize = decltype(format)::kSize;
    if constexpr (std::is_same_v<decltype(format), Integer8>) {
      if (Floats::kCount > 1 && run.operand.scale > 0x1p-60F && run.operand.scale < 0x1p60F) {
        return store_integers(format, run.operand.scale, from, to, count);
      }
    }
    for (std::int64_t i = 0; i < count; i += Floats::kCount) {
      const Floats y = Floats::load(from + i * Float32::kSize);
      format.store(to + i * kSize, kSize == 1 ? y / scale : y);
    }
  });
  if (to == codes.bytes) scatter(run, to);
}

template <>
const std::byte* load_tile<Doubles>(const Run& run, std::byte* spare) {
  if (run.operand.dtype == OGIVE_FLOAT64) return gather(run, spare);
  Tile floats;
  const std::byte* __restrict from = load_tile<Floats>(without_scale(run), floats);
  const double scale = run.operand.scale;
  const int count = padded_count(run);
  for (int i = 0; i < count; ++i) {
    write(spare, i, read<float>(from, i) * scale);
  }
  return spare;
}

template <>
void store_tile<Doubles>(const Run& run, const std::byte* from) {
  if (run.operand.dtype == OGIVE_FLOAT64) return scatter(run, from);
  Tile floats;
  const auto convert = [&, count = padded_count(run)](auto narrow) OGIVE_LAMBDA {
    for (int i = 0; i < count; ++i) write<float>(floats.bytes, i, narrow(read<double>(from, i)));
  };
  if (run.operand.dtype == OGIVE_FLOAT32) {
    convert([](double y) { return static_cast<float>(y); });
  } else if (const double scale = run.operand.scale; scale != 1) {
    convert([=](double y) { return round_to_odd(y / scale); });
  } else {
    convert([](double y) { return round_to_odd(y); });
  }
  store_tile<Floats>(without_scale(run), floats.bytes);
}

}  // namespace ogive::OGIVE_TARGET
