// The storage types that float32 can hold. Each loads and stores one register of floats, at any
// alignment, and rounds to nearest with ties to even. Scales are the caller's to apply.
#pragma once

#include "core/dtype.hpp"
#include "formats/minifloat.hpp"

namespace ogive::OGIVE_TARGET {

struct Float32 {
  static constexpr int kSize = 4;
  static OGIVE_INLINE Floats load(const void* from) { return Floats::load(from); }
  static OGIVE_INLINE void store(void* to, Floats x) { x.store(to); }
};

#ifdef OGIVE_NATIVE_BFLOAT
struct BFloat16 {
  static constexpr int kSize = 2;
  static OGIVE_INLINE Floats load(const void* from) {
    return Floats::wrap(native::widen_bfloat(from));
  }
  static OGIVE_INLINE void store(void* to, Floats x) { native::narrow_bfloat(to, x.v); }
};
#else
struct BFloat16 {
  static constexpr int kSize = 2;
  static OGIVE_INLINE Floats load(const void* from) {
    return Floats::from_bits(native::widen<2>(from) << 16);
  }
  static OGIVE_INLINE void store(void* to, Floats x) {
    native::narrow<2>(to, is_number(x) ? round_off<16>(bits(x)) : Floats::Bits{} + 0x7FC0U);
  }
};
#endif

template <int kBytes, class Codec>
struct Coded {
  static constexpr int kSize = kBytes;
  static OGIVE_INLINE Floats load(const void* from) {
    return Codec::widen(native::widen<kSize>(from));
  }
  static OGIVE_INLINE void store(void* to, Floats x) {
    native::narrow<kSize>(to, Codec::narrow(x));
  }
};

#ifdef OGIVE_NATIVE_HALF
struct Float16 {
  static constexpr int kSize = 2;
  static OGIVE_INLINE Floats load(const void* from) {
    return Floats::wrap(native::widen_half(from));
  }
  static OGIVE_INLINE void store(void* to, Floats x) { native::narrow_half(to, x.v); }
};
#else
using Float16 = Coded<2, Minifloat<5, 10, true, false>>;
#endif

// Finite values saturate. So do infinities in e4m3, which has none.
using Float8E4M3 = Coded<1, Minifloat<4, 3, false, true>>;
using Float8E5M2 = Coded<1, Minifloat<5, 2, true, true>>;

// int8 or uint8, less a zero point. It saturates, and stores NaN as the zero point.
struct Integer8 {
  static constexpr int kSize = 1;
  static constexpr double kRounder = 0x1.8p23;

  std::uint32_t flip;  // turns a code into its distance from the lowest one
  std::int32_t zero;   // that distance for the zero point

  OGIVE_INLINE Integer8(bool is_signed, std::int32_t zero_point)
      : flip(is_signed ? 128 : 0), zero(zero_point + (is_signed ? 128 : 0)) {}

  [[nodiscard]] OGIVE_INLINE Floats load(const void* from) const {
    const Floats rounder = kRounder;
    return Floats::from_bits(bits(rounder) + (native::widen<1>(from) ^ flip) - unsigned(zero)) -
           rounder;
  }
  OGIVE_INLINE void store(void* to, Floats x) const {
    store_in_range(to, select(is_number(x), clamp<Floats>(x, -zero, 255 - zero), Floats(0.0)));
  }
  // x must round to a number that has a code.
  OGIVE_INLINE void store_in_range(void* to, Floats x) const {
    native::narrow<1>(to, ((bits(x + kRounder) + unsigned(zero)) & 255U) ^ flip);
  }
};

// Calls use(format) for any type but float64.
template <class Use>
OGIVE_INLINE void with_format(ogive_dtype dtype, std::int32_t zero_point, Use use) {
  switch (dtype) {
    case OGIVE_FLOAT32:
      return use(Float32{});
    case OGIVE_FLOAT16:
      return use(Float16{});
    case OGIVE_BFLOAT16:
      return use(BFloat16{});
    case OGIVE_FLOAT8_E4M3:
      return use(Float8E4M3{});
    case OGIVE_FLOAT8_E5M2:
      return use(Float8E5M2{});
    default:
      return use(Integer8(dtype == OGIVE_INT8, zero_point));
  }
}

// The float on the way from a double to a narrower format. An inexact one is made odd, so that it
// never looks like a tie and the two roundings act as one.
OGIVE_INLINE float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const double back = nearest;
  const bool beyond = __builtin_fabs(back) > __builtin_fabs(x);
  const bool inexact = __builtin_fabs(back) < __builtin_fabs(x);
  return bit_cast<float>((bit_cast<std::uint32_t>(nearest) - std::uint32_t{beyond}) |
                         std::uint32_t{beyond} | std::uint32_t{inexact});
}

}  // namespace ogive::OGIVE_TARGET
