// The two ways in which a thread runs the pattern on one chunk. Each has, besides what Pattern
// asks,
//
//   Index                  the integer type that counts rows and chunks
//   aim(row, index)        chooses a row's chunk
//   fetch()                may start to read its inputs
//   fetched()              a word that depends on all that fetch() reads, for Memory::await
//   formula()              what Pattern is to follow
//   store(results)         rounds and writes the outputs
//   store_scaled(y, scale) the same for an 8-bit y
#pragma once

#include "cuda/activate.hpp"
#include "math/philox.hpp"

namespace ogive::OGIVE_TARGET::grid {

// Element i of a call takes word i % 4 of counter i / 4.
OGIVE_INLINE Registers<Floats, 4> draw_four(const Formula& f, std::uint64_t counter) {
  const auto drawn = philox({counter}, f.offset, f.seed);
  Registers<Floats, 4> four;
  OGIVE_UNROLL
  for (int i = 0; i < 4; ++i) {
    four.v[i].v = unit_interval(static_cast<std::uint32_t>(drawn.word[0][i]));
  }
  return four;
}

// Any form, types and strides.
template <class MemoryType, class V, class Activator = Switched>
class GeneralMachine : public RegisterMachine<V, cuda::kGeneralChunk> {
 public:
  using Memory = MemoryType;
  using Index = std::int64_t;
  static constexpr bool kGeneral = true;
  static constexpr int kChunk = cuda::kGeneralChunk;
  static constexpr int kSums = kSumCount;
  static constexpr int kRegisterLimit = std::is_same_v<V, Doubles> ? 255 : 128;
  using Block = Registers<V, kChunk>;

  OGIVE_INLINE GeneralMachine(const Job& job, const cuda::Launch& launch)
      : job_(job), launch_(launch) {}

  OGIVE_INLINE void aim(Index row, Index index) {
    row_ = row;
    col_ = launch_.first_col + index * kChunk;
    count_ = static_cast<int>(lesser(launch_.end_col - col_, kChunk));
  }

  static OGIVE_INLINE void fetch() {}
  static OGIVE_INLINE std::uint32_t fetched() { return 0; }

  [[nodiscard]] OGIVE_INLINE const Formula& formula() const { return job_.formula; }
  [[nodiscard]] OGIVE_INLINE int count() const { return count_; }

  [[nodiscard]] OGIVE_INLINE Block load(Slot slot) const {
    return load_span<Memory, V, kChunk>(span(slot));
  }

  OGIVE_INLINE void store(const Results<Block>& results) const {
    if (formula().has(kY)) store_span<Memory>(span(kY), results.y);
    if (formula().has(kXGrad)) store_span<Memory>(span(kXGrad), results.x_grad);
    if (formula().has(kUpGrad)) store_span<Memory>(span(kUpGrad), results.up_grad);
  }

  OGIVE_INLINE void store_scaled(const Block& y, float scale) const {
    Span scaled = span(kY);
    scaled.operand.scale = scale;
    store_span<Memory>(scaled, y);
  }

  template <bool kDerivative>
  [[nodiscard]] OGIVE_INLINE Block activate(const Block& x, const Factor<Block>& by) const {
    return times(*this, Activator::template apply<kDerivative>(formula(), x), by);
  }

  [[nodiscard]] OGIVE_INLINE Block uniform() const {
    const auto first = static_cast<std::uint64_t>(row_ * job_.cols() + col_);
    const auto skip = static_cast<unsigned>(first % 4);
    const auto low = draw_four(formula(), first / 4);
    const auto high = skip == 0 ? low : draw_four(formula(), first / 4 + 1);
    const auto word = [&](int i) OGIVE_LAMBDA { return i < 4 ? +low.v[i].v : +high.v[i - 4].v; };
    Block block;
    OGIVE_UNROLL
    for (int i = 0; i < kChunk; ++i) {
      // Registers cannot be indexed.
      const float even = skip < 2 ? word(i) : word(i + 2);
      const float odd = skip < 2 ? word(i + 1) : word(i + 3);
      block.v[i] = V::wrap(skip % 2 == 0 ? even : odd);
    }
    return block;
  }

 private:
  [[nodiscard]] OGIVE_INLINE Span span(Slot slot) const {
    const bool vector = count_ == kChunk && (launch_.vectors >> slot & 1U) != 0;
    Span span = {job_.operand[slot], job_.inner.stride[slot], count_, vector};
    span.operand.data = address_of(job_, slot, row_, col_);
    return span;
  }

  const Job& job_;
  const cuda::Launch& launch_;
  std::int64_t row_ = 0, col_ = 0;
  int count_ = 0;
};

// A PlainFormula that may also have dropout and clamps.
template <Shape kShape>
struct AdjustedFormula : PlainFormula<kShape> {
  float dropout, keep_scale, limit, up_offset;

  [[nodiscard]] OGIVE_INLINE bool random() const { return dropout != 0; }
};

// A call of kShape on matrices, with one vector of x and as many elements of every other operand.
// The inputs are all fetched before any is used.
template <class MemoryType, class Storage, Shape kShape, class Activator>
class VectorMachine : public RegisterMachine<Floats, cuda::kVectorBytes / Storage::kSize> {
  static constexpr bool kOptions = std::is_same_v<Activator, Switched>;
  static constexpr bool kGated = ((kShape.always | kShape.optional) >> kUp & 1U) != 0;
  static constexpr bool kBackward = (kShape.always >> kXGrad & 1U) != 0;
  // Pattern will ask for the value and then the derivative. Computed together, the steps that they
  // share need not wait in registers. GELU's share none.
  static constexpr bool kTogether = !kOptions &&
                                    !std::is_same_v<Activator, Inlined<Gelu<Floats>>> &&
                                    kBackward && (kShape.always & slot_bits(kUp, kY)) != 0;

 public:
  using Memory = MemoryType;
  using Index = std::uint32_t;
  static constexpr bool kGeneral = false;
  static constexpr int kChunk = cuda::kVectorBytes / Storage::kSize;
  static constexpr int kSums = kGated ? 2 : 1;
  static constexpr int kRegisterLimit = kOptions && kBackward ? 128 : 64;
  using Block = Registers<Floats, kChunk>;

  OGIVE_INLINE VectorMachine(const Job& job, const cuda::Launch& launch)
      : job_(job), launch_(launch) {}

  OGIVE_INLINE void aim(Index row, Index index) {
    row_ = row;
    index_ = index;
  }

  OGIVE_INLINE void fetch() {
    OGIVE_UNROLL
    for (int slot = kX; slot <= kGrad; ++slot) {
      if (formula().has(slot)) inputs_[slot] = Stored::template fetch<Memory>(address(slot));
    }
  }

  [[nodiscard]] OGIVE_INLINE std::uint32_t fetched() const {
    return inputs_[kX].each[0].part[0] | inputs_[kUp].each[0].part[0] |
           inputs_[kGrad].each[0].part[0];
  }

  [[nodiscard]] OGIVE_INLINE auto formula() const {
    const PlainFormula<kShape> plain = {job_.formula.slots};
    if constexpr (kOptions) {
      return AdjustedFormula<kShape>{plain, job_.formula.dropout, launch_.keep_scale, launch_.limit,
                                     launch_.up_offset};
    } else {
      return plain;
    }
  }
  static OGIVE_INLINE int count() { return kChunk; }

  [[nodiscard]] OGIVE_INLINE Block load(Slot slot) const {
    if (slot <= kGrad) {
      const auto fetched = [&](int from) OGIVE_LAMBDA { return bit_cast<Stored>(inputs_[from]); };
      return decode<Floats>(Storage{}, own_codes(slot, kX, fetched));
    }
    if (Storage::kSize == 4 || job_.operand[slot].dtype == OGIVE_FLOAT32) {
      return load_bias<Float32>(slot);
    }
    return load_bias<Storage>(slot);
  }

  OGIVE_INLINE void store(const Results<Block>& results) const {
    if (kOptions && !kBackward && is_scaled(job_.operand[kY].dtype)) {
      return store_scaled(results.y, job_.operand[kY].scale);
    }
    if (formula().has(kY)) write(kY, encode(Storage{}, results.y));
    if constexpr (kBackward) {
      Stored first = encode(Storage{}, results.x_grad);
      Stored second = encode(Storage{}, results.up_grad);
      if (is_interleaved(kXGrad)) interleave(first, second);
      write(kXGrad, first);
      if (kGated) write(kUpGrad, second);
    }
  }

  OGIVE_INLINE void store_scaled(const Block& y, float scale) const {
    with_byte_format(job_.operand[kY],
                     [&](auto format) OGIVE_LAMBDA { write(kY, encode(format, y, scale)); });
  }

  template <bool kDerivative>
  [[nodiscard]] OGIVE_INLINE Block activate(const Block& x, const Factor<Block>& by) {
    if constexpr (kTogether && kDerivative) {
      return times(*this, derivative_, by);
    } else {
      if constexpr (kTogether) derivative_ = Activator::template apply<true>(job_.formula, x);
      return times(*this, Activator::template apply<kDerivative>(job_.formula, x), by);
    }
  }

  // `product` differs from a plain multiplication only where that gives NaN, which is rare.
  static OGIVE_INLINE Block multiply(const Block& a, const Block& b) {
    const Block plain =
        VectorMachine::map([](Floats p, Floats q) OGIVE_LAMBDA { return p * q; }, a, b);
    bool numbers = true;
    OGIVE_UNROLL
    for (int i = 0; i < kChunk; i += 2) numbers &= are_numbers(plain.v[i], plain.v[i + 1]);
    if (numbers) return plain;
    return VectorMachine::map([](Floats p, Floats q) OGIVE_LAMBDA { return product(p, q); }, a, b);
  }

  // The plan sees to it that the chunk starts a counter.
  [[nodiscard]] OGIVE_INLINE Block uniform() const {
    const auto first =
        static_cast<std::uint64_t>(row_ * job_.cols() + std::int64_t{index_} * kChunk);
    Block block;
    OGIVE_UNROLL
    for (int i = 0; i < kChunk; i += 4) {
      const auto four = draw_four(job_.formula, first / 4 + i / 4);
      OGIVE_UNROLL
      for (int word = 0; word < 4; ++word) block.v[i + word] = four.v[word];
    }
    return block;
  }

 private:
  using Stored = Codes<Storage::kSize, kChunk>;

  [[nodiscard]] OGIVE_INLINE bool is_interleaved(int first) const {
    return kOptions && kGated && (launch_.interleaved >> first & 1U) != 0;
  }

  // The elements of a slot, which may alternate with others in the chunks of `first` and the next.
  template <class Read>
  [[nodiscard]] OGIVE_INLINE auto own_codes(int slot, int first, Read read) const {
    if (slot > first + 1 || !is_interleaved(first)) return read(slot);
    return every_other(read(first), read(first + 1), slot - first);
  }

  template <class Format>
  [[nodiscard]] OGIVE_INLINE Block load_bias(Slot slot) const {
    const auto read = [&](int from) OGIVE_LAMBDA {
      return Codes<Format::kSize, kChunk>::template read<Memory>(
          launch_.chunks[from].at(0, index_));
    };
    return decode<Floats>(Format{}, own_codes(slot, kBias, read));
  }

  template <int kSize>
  OGIVE_INLINE void write(int slot, const Codes<kSize, kChunk>& codes) const {
    codes.template write<Memory>(address(slot));
  }

  [[nodiscard]] OGIVE_INLINE std::byte* address(int slot) const {
    cuda::Chunks chunks = launch_.chunks[slot];
    if (!kOptions) chunks.stride = cuda::kVectorBytes;  // as it is, but now known to the compiler
    return chunks.at(row_, index_);
  }

  typename Stored::Vectors inputs_[kGrad + 1] = {};
  Block derivative_ = {};
  const Job& job_;
  const cuda::Launch& launch_;
  Index row_ = 0, index_ = 0;
};

}  // namespace ogive::OGIVE_TARGET::grid
