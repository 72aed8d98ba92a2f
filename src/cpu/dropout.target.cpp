#include "cpu/dropout.hpp"

#include <array>
#include <cstring>

#include "math/philox.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

// The registers of counters that go through the rounds together. Each takes four of words.
constexpr int kAtOnce = Floats::kCount == 1 ? 1 : 4;
constexpr std::int64_t kBatchWords = std::int64_t{4} * kAtOnce * Doubles::kCount;

OGIVE_INLINE void store_pairs(Doubles::Bits pairs, std::byte* to) {
  const auto words = bit_cast<std::array<Floats::Bits, sizeof pairs / sizeof(Floats)>>(pairs);
  for (const auto& each : words) Floats::wrap(unit_interval(each)).store(to), to += sizeof each;
}

// Stores one register of counters' numbers in their elements' order.
template <class Pairs>
OGIVE_INLINE void store_uniforms(const Pairs (&word)[4], std::byte* to) {
  Pairs low = (word[0] & 0xFFFFFFFFU) | word[1] << 32;
  Pairs high = (word[2] & 0xFFFFFFFFU) | word[3] << 32;
  if constexpr (Doubles::kCount > 1) {
    const Pairs first = native::interleave<0>(low, high);
    high = native::interleave<1>(low, high);
    low = first;
  }
  store_pairs(low, to);
  store_pairs(high, to + sizeof low);
}

// Whole batches, from the first word of the counter that element `first` takes.
void draw_batches(const Formula& f, std::uint64_t first, int count, std::byte* to) {
  // Even lanes count the first half and odd lanes the second, which `interleave` puts in order.
  std::uint64_t counters[Doubles::kCount];
  for (int i = 0; i < Doubles::kCount; ++i) {
    counters[i] = first / 4 + i / 2 + i % 2 * Doubles::kCount / 2;
  }
  Doubles::Bits counter = bits(Doubles::load(counters));
  const std::uint64_t offset = f.offset;
  const std::uint64_t seed = f.seed;
  for (std::int64_t done = 0; done < count; done += kBatchWords) {
    Doubles::Bits indices[kAtOnce];
    for (Doubles::Bits& index : indices) index = counter, counter += Doubles::kCount;
    const auto drawn = philox(indices, offset, seed);
    OGIVE_UNROLL
    for (const auto& word : drawn.word) store_uniforms(word, to), to += 2 * sizeof(Doubles);
  }
}

}  // namespace

template <>
void draw_uniform<Floats>(const Formula& f, std::uint64_t first, int count, std::byte* to) {
  const auto skip = static_cast<int>(first % 4);
  if (skip == 0 && count % kBatchWords == 0) return draw_batches(f, first, count, to);
  alignas(64) float batches[kTileCount<Floats> + kBatchWords];
  draw_batches(f, first, skip + count, reinterpret_cast<std::byte*>(batches));
  std::memcpy(to, batches + skip, count * sizeof(float));
}

template <>
void draw_uniform<Doubles>(const Formula& f, std::uint64_t first, int count, std::byte* to) {
  Tile floats;
  draw_uniform<Floats>(f, first, count, floats.bytes);
  for (int i = 0; i < count; ++i) write<double>(to, i, read<float>(floats.bytes, i));
}

}  // namespace ogive::OGIVE_TARGET
