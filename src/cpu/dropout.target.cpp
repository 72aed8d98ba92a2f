#include "cpu/dropout.hpp"

#include "cpu/step.hpp"
#include "math/philox.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

// The registers of counters that go through the rounds together. Each takes four of words.
constexpr int kAtOnce = Floats::kCount == 1 ? 1 : native::kRegisters / 8;
constexpr std::int64_t kBatchWords = std::int64_t{4} * kAtOnce * Doubles::kCount;

struct alignas(64) Words {
  std::byte bytes[kTileBytes + kBatchWords * sizeof(std::uint32_t)];
};

// Stores one register of counters' words in their elements' order.
template <class Pairs>
OGIVE_INLINE void store_words(const Pairs (&word)[4], std::byte* to) {
  Pairs low = (word[0] & 0xFFFFFFFFU) | word[1] << 32;
  Pairs high = (word[2] & 0xFFFFFFFFU) | word[3] << 32;
  if constexpr (Doubles::kCount > 1) {
    const Pairs first = native::interleave<0>(low, high);
    high = native::interleave<1>(low, high);
    low = first;
  }
  Doubles::from_bits(low).store(to);
  Doubles::from_bits(high).store(to + sizeof low);
}

// Returns the place in `words` of the first element's.
const std::byte* draw_words(const Formula& f, std::uint64_t first, int count, Words& words) {
  // Even lanes count the first half and odd lanes the second, which `interleave` puts in order.
  std::uint64_t counters[Doubles::kCount];
  for (int i = 0; i < Doubles::kCount; ++i) {
    counters[i] = first / 4 + i / 2 + i % 2 * Doubles::kCount / 2;
  }
  Doubles::Bits counter = bits(Doubles::load(counters));
  const auto skip = static_cast<int>(first % 4);
  const std::uint64_t offset = f.offset;
  const std::uint64_t seed = f.seed;
  std::byte* to = words.bytes;
  for (std::int64_t done = 0; done < skip + count; done += kBatchWords) {
    Doubles::Bits indices[kAtOnce];
    for (Doubles::Bits& index : indices) index = counter, counter += Doubles::kCount;
    const auto drawn = philox(indices, offset, seed);
    OGIVE_UNROLL
    for (const auto& word : drawn.word) store_words(word, to), to += 2 * sizeof(Doubles);
  }
  return words.bytes + skip * sizeof(std::uint32_t);
}

OGIVE_INLINE Floats uniform_of(Floats words) { return Floats::wrap(unit_interval(bits(words))); }

}  // namespace

template <>
void draw_uniform<Floats>(const Formula& f, std::uint64_t first, int count, std::byte* to) {
  Words words;
  const std::byte* const from = draw_words(f, first, count, words);
  fill_steps<Floats>(to, padded_bytes<Floats>(count), [=](std::int64_t at) OGIVE_LAMBDA {
    return uniform_of(Floats::load(from + at));
  });
}

template <>
void draw_uniform<Doubles>(const Formula& f, std::uint64_t first, int count, std::byte* to) {
  Tile floats;
  draw_uniform<Floats>(f, first, count, floats.bytes);
  for (int i = 0; i < count; ++i) write<double>(to, i, read<float>(floats.bytes, i));
}

void apply_dropout(const Formula& f, std::uint64_t first, int count, const std::byte* from,
                   std::byte* to) {
  Words words;
  const std::byte* const drawn = draw_words(f, first, count, words);
  const Floats rate = f.dropout;
  const Floats scale = f.keep_scale;
  StepMachine<Floats> machine;
  const auto keep = [=](Floats word)
                        OGIVE_LAMBDA { return keep_factor(uniform_of(word), rate, scale); };
  constexpr std::int64_t kStep = kStepRegisters * sizeof(Floats);
  for (std::int64_t at = 0; at < padded_bytes<Floats>(count); at += kStep) {
    const auto factors = StepMachine<Floats>::map(keep, load_registers<kStepRegisters>(drawn + at));
    store_registers(to + at,
                    times(machine, load_registers<kStepRegisters>(from + at), {true, factors}));
  }
}

}  // namespace ogive::OGIVE_TARGET
