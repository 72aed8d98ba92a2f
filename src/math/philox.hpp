// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random words as a function of a counter.
#pragma once

#include "lanes/lanes.hpp"

namespace ogive::OGIVE_TARGET {

// Four 32-bit words for each index, in the low halves of 64-bit lanes. The high halves hold
// anything.
template <int kCount>
struct PhiloxWords {
  Doubles::Bits word[kCount][4];
};

// The counter is (index, offset), low words first, and the key is the seed. The indices go through
// each round together, which hides the multiplier's latency.
template <int kCount>
OGIVE_INLINE PhiloxWords<kCount> philox(const Doubles::Bits (&indices)[kCount],
                                        std::uint64_t offset, std::uint64_t seed) {
  PhiloxWords<kCount> all;
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    auto& c = all.word[i];
    c[0] = indices[i];
    c[1] = c[0] >> 32;
    c[2] = Doubles::Bits{} + offset;
    c[3] = c[2] >> 32;
  }
  auto key0 = static_cast<std::uint32_t>(seed);
  auto key1 = static_cast<std::uint32_t>(seed >> 32);
  OGIVE_UNROLL
  for (int round = 0; round < 10; ++round) {
    OGIVE_UNROLL
    for (auto& c : all.word) {
      const Doubles::Bits p = native::multiply_wide(c[0], 0xD2511F53U);
      const Doubles::Bits q = native::multiply_wide(c[2], 0xCD9E8D57U);
      c[0] = (q >> 32) ^ c[1] ^ key0;
      c[1] = q;
      c[2] = (p >> 32) ^ c[3] ^ key1;
      c[3] = p;
    }
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return all;
}

// The top 23 bits of each word as a number strictly between 0 and 1, exact in float32.
OGIVE_INLINE Floats::Native unit_interval(Floats::Bits words) {
  return (Floats::from_bits(words >> 9 | 0x3F800000U) - (1 - 0x1p-24)).v;
}

}  // namespace ogive::OGIVE_TARGET
