// Moving a thread's chunk between memory and registers.
//
// All access goes through a Memory type, so that tests on the host can watch it:
//
//   read<T>(address), write(address, T)  for a naturally aligned T
//   await(word)                          starts all the reads that the word depends on, together
//   recall(i), remember(i, vector)       vector i of the cache of tables
#pragma once

#include "cuda/plan.hpp"
#include "formats/formats.hpp"
#include "patterns/registers.hpp"

namespace ogive::OGIVE_TARGET::grid {

template <int kBytes>
struct alignas(kBytes) Word {
  std::conditional_t<kBytes == 1, std::uint8_t,
                     std::conditional_t<kBytes == 2, std::uint16_t, std::uint32_t>>
      part[(kBytes + 3) / 4];
};

// Elements as they are stored.
template <int kSize, int kCount>
struct Codes {
  static constexpr int kStep =
      kSize * kCount < cuda::kVectorBytes ? kSize * kCount : cuda::kVectorBytes;
  static constexpr int kVectors = kSize * kCount / kStep;
  struct Vectors {
    Word<kStep> each[kVectors];
  };

  Word<kSize> code[kCount];

  template <class Memory>
  static OGIVE_INLINE Vectors fetch(const std::byte* from) {
    Vectors vectors;
    OGIVE_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      vectors.each[i] = Memory::template read<Word<kStep>>(from + std::ptrdiff_t{i} * kStep);
    }
    return vectors;
  }

  template <class Memory>
  static OGIVE_INLINE Codes read(const std::byte* from) {
    return bit_cast<Codes>(fetch<Memory>(from));
  }

  template <class Memory>
  OGIVE_INLINE void write(std::byte* to) const {
    const auto vectors = bit_cast<Vectors>(*this);
    OGIVE_UNROLL
    for (int i = 0; i < kVectors; ++i)
      Memory::write(to + std::ptrdiff_t{i} * kStep, vectors.each[i]);
  }

  [[nodiscard]] OGIVE_INLINE bool equals(const Codes& other) const {
    const auto ours = bit_cast<Word<sizeof code>>(*this);
    const auto theirs = bit_cast<Word<sizeof code>>(other);
    std::uint32_t differing = 0;
    OGIVE_UNROLL
    for (int i = 0; i < kSize * kCount / 4; ++i) differing |= ours.part[i] ^ theirs.part[i];
    return differing == 0;
  }
};

// The even or odd elements of two chunks in a row.
template <int kSize, int kCount>
OGIVE_INLINE Codes<kSize, kCount> every_other(const Codes<kSize, kCount>& first,
                                              const Codes<kSize, kCount>& second, int odd) {
  Codes<kSize, kCount> codes;
  OGIVE_UNROLL
  for (int i = 0; i < kCount / 2; ++i) {
    codes.code[i] = first.code[2 * i + odd];
    codes.code[kCount / 2 + i] = second.code[2 * i + odd];
  }
  return codes;
}

// Undoes it: two chunks become the halves of one in which their elements alternate.
template <int kSize, int kCount>
OGIVE_INLINE void interleave(Codes<kSize, kCount>& first, Codes<kSize, kCount>& second) {
  const Codes<kSize, kCount> given[] = {first, second};
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    first.code[i] = given[i % 2].code[i / 2];
    second.code[i] = given[i % 2].code[(kCount + i) / 2];
  }
}

struct Float64 {
  static constexpr int kSize = 8;
};

// `scale` is 1 for any but an 8-bit format.
template <class V, class Format, int kCount>
OGIVE_INLINE Registers<V, kCount> decode(Format format, const Codes<Format::kSize, kCount>& codes,
                                         float scale = 1) {
  Registers<V, kCount> block;
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if constexpr (std::is_same_v<Format, Float64>) {
      block.v[i] = V::load(&codes.code[i]);
    } else {
      block.v[i] = V::wrap(format.load(&codes.code[i]).v);
      if (Format::kSize == 1) block.v[i] = block.v[i] * V::wrap(scale);
    }
  }
  return block;
}

// Two bfloat16 in a word take one operation each.
template <class V, int kCount>
requires(std::is_same_v<V, Floats>&& kCount % 2 == 0)
    OGIVE_INLINE Registers<V, kCount> decode(BFloat16 /*format*/, const Codes<2, kCount>& codes,
                                             float /*scale*/ = 1) {
  const auto pairs = bit_cast<Codes<4, kCount / 2>>(codes);
  Registers<V, kCount> block;
  OGIVE_UNROLL
  for (int i = 0; i < kCount / 2; ++i) {
    block.v[2 * i] = V::from_bits(pairs.code[i].part[0] << 16);
    block.v[2 * i + 1] = V::from_bits(pairs.code[i].part[0] & 0xFFFF0000U);
  }
  return block;
}

template <class V, class Format, int kCount>
OGIVE_INLINE Codes<Format::kSize, kCount> encode(Format format, const Registers<V, kCount>& block,
                                                 float scale = 1) {
  Codes<Format::kSize, kCount> codes;
  OGIVE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const V y = Format::kSize == 1 ? block.v[i] / V::wrap(scale) : block.v[i];
    if constexpr (std::is_same_v<Format, Float64>) {
      y.store(&codes.code[i]);
    } else if constexpr (std::is_same_v<V, Doubles> && Format::kSize < 4) {
      format.store(&codes.code[i], Floats::wrap(round_to_odd(y.v)));
    } else {
      format.store(&codes.code[i], Floats::wrap(static_cast<float>(y.v)));
    }
  }
  return codes;
}

#ifdef OGIVE_NATIVE_PAIRS
// The hardware narrows two floats in one instruction.
template <int kSize, int kCount, class Narrow>
OGIVE_INLINE Codes<kSize, kCount> encode_pairs(const Registers<Floats, kCount>& block,
                                               Narrow narrow) {
  Codes<2 * kSize, kCount / 2> pairs;
  OGIVE_UNROLL
  for (int i = 0; i < kCount / 2; ++i) {
    pairs.code[i].part[0] = narrow(block.v[2 * i].v, block.v[2 * i + 1].v);
  }
  return bit_cast<Codes<kSize, kCount>>(pairs);
}

template <int kCount>
OGIVE_INLINE Codes<2, kCount> encode(BFloat16, const Registers<Floats, kCount>& block, float = 1) {
  return encode_pairs<2>(block, [](float a, float b) { return native::narrow_bfloats(a, b); });
}

template <int kCount>
OGIVE_INLINE Codes<2, kCount> encode(Float16, const Registers<Floats, kCount>& block, float = 1) {
  return encode_pairs<2>(block, [](float a, float b) { return native::narrow_halves(a, b); });
}
#endif

#ifdef OGIVE_NATIVE_E4M3
template <int kCount>
OGIVE_INLINE Codes<1, kCount> encode(Float8E4M3, const Registers<Floats, kCount>& block,
                                     float scale) {
  return encode_pairs<1>(
      block, [=](float a, float b) { return native::narrow_e4m3s(a / scale, b / scale); });
}
#endif

template <class Use>
OGIVE_INLINE void with_byte_format(const Operand& operand, Use use) {
  with_format(operand.dtype, operand.zero_point, [&](auto format) OGIVE_LAMBDA {
    if constexpr (decltype(format)::kSize == 1) use(format);
  });
}

// Calls use(format) for any type that V can hold.
template <class V, class Use>
OGIVE_INLINE void with_format_in(const Operand& operand, Use use) {
  if constexpr (std::is_same_v<V, Doubles>) {
    if (operand.dtype == OGIVE_FLOAT64) return use(Float64{});
  }
  with_format(operand.dtype, operand.zero_point, use);
}

// A call, since its loop of 64-bit divisions is long.
inline OGIVE_OUTLINED std::byte* address_of(const Job& job, int slot, std::int64_t row,
                                            std::int64_t col) {
  return job.address(slot, row, col);
}

// Up to a chunk of an operand's elements.
struct Span {
  Operand operand;  // with `data` at the first of them
  std::int64_t stride;
  int count;
  bool vector;  // they fill the chunk, and are adjacent and aligned
};

// Any elements past the span are those whose code is zero.
template <class Memory, class V, int kCount>
OGIVE_OUTLINED Registers<V, kCount> load_span(Span span) {
  Registers<V, kCount> block;
  with_format_in<V>(span.operand, [&](auto format) OGIVE_LAMBDA {
    constexpr int kSize = decltype(format)::kSize;
    Codes<kSize, kCount> codes = {};
    if (span.vector) {
      codes = codes.template read<Memory>(span.operand.data);
    } else {
      OGIVE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (i >= span.count) continue;
        codes.code[i] = Memory::template read<Word<kSize>>(span.operand.data + i * span.stride);
      }
    }
    block = decode<V>(format, codes, span.operand.scale);
  });
  return block;
}

template <class Memory, class V, int kCount>
OGIVE_OUTLINED void store_span(Span span, Registers<V, kCount> block) {
  with_format_in<V>(span.operand, [&](auto format) OGIVE_LAMBDA {
    const auto codes = encode(format, block, span.operand.scale);
    if (span.vector) return codes.template write<Memory>(span.operand.data);
    OGIVE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (i < span.count) Memory::write(span.operand.data + i * span.stride, codes.code[i]);
    }
  });
}

}  // namespace ogive::OGIVE_TARGET::grid
