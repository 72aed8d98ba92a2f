// Floating-point formats of 16 bits or fewer, converted with integer arithmetic.
#pragma once

#include "lanes/lanes.hpp"

namespace ogive::OGIVE_TARGET {

// word / 2^kPlaces, to nearest with ties to even.
template <int kPlaces>
OGIVE_INLINE Floats::Bits round_off(Floats::Bits word) {
  return (word + ((1U << (kPlaces - 1)) - 1) + (word >> kPlaces & 1U)) >> kPlaces;
}

// Codes lie in the low bits of 32-bit lanes. No step has a subnormal float32 result.
template <int kExponentBits, int kFractionBits, bool kHasInfinity, bool kSaturates>
struct Minifloat {
  using Codes = Floats::Bits;

  static constexpr int kSignShift = 31 - kExponentBits - kFractionBits;
  static constexpr int kShift = 23 - kFractionBits;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr std::uint32_t kRebias = std::uint32_t{127 - kBias} << 23;
  static constexpr std::uint32_t kNan = (1U << (kExponentBits + kFractionBits)) - 1;
  static constexpr std::uint32_t kPastFinite =
      kHasInfinity ? kNan >> kFractionBits << kFractionBits : kNan;
  static constexpr double kLeastNormal = 1.0 / (1 << (kBias - 1));

  static OGIVE_INLINE Floats widen(Codes code) {
    const Codes size = code & kNan;
    const Codes normal = (size << kShift) + kRebias;
    const Codes subnormal = bits(Floats::from_bits(normal + (1U << 23)) - kLeastNormal);
    const Codes finite = size < (1U << kFractionBits) ? subnormal : normal;
    const Codes all = size < kPastFinite ? finite : size << kShift | 0x7F800000U;
    return Floats::from_bits(all | (code << kSignShift & Floats::kSignBit));
  }

  // To nearest, with ties to even.
  static OGIVE_INLINE Codes narrow(Floats x) {
    constexpr std::uint32_t kOverflow = kSaturates ? kPastFinite - 1 : kPastFinite;
    constexpr std::uint32_t kLeast = kRebias + (1U << 23);  // the bits of kLeastNormal
    const Floats a = min_abs(x, Floats::from_bits(Codes{} + ((kOverflow << kShift) + kRebias)));
    // The rounder's last place is that of a's code, and its low bits count the codes of the lower
    // binades. So the sum's low bits are the code.
    const Codes power = bits(max(Floats::from_bits(bits(a) & 0x7F800000U), Floats(kLeastNormal)));
    const Codes rounder = power + (power >> kShift) + ((kShift << 23) - (kLeast >> kShift));
    Codes size = bits(a + Floats::from_bits(rounder)) & kNan;
    if constexpr (kHasInfinity && kSaturates) {
      size = abs(x) < __builtin_inf() ? size : Codes{} + kPastFinite;
    }
    return is_number(x) ? size | (bits(x) & Floats::kSignBit) >> kSignShift : Codes{} + kNan;
  }
};

}  // namespace ogive::OGIVE_TARGET
