// Tiles: runs of floats or doubles short enough that a whole pattern's worth stays in L1.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/job.hpp"
#include "lanes/lanes.hpp"

namespace ogive::OGIVE_TARGET {

// A step is the registers that a loop keeps in flight, to hide the latency of long formulas.
inline constexpr int kStepRegisters = Floats::kCount > 1 ? 4 : 1;
inline constexpr int kStepBytes = kStepRegisters * sizeof(Doubles);
inline constexpr int kStepCount = kStepBytes / sizeof(float);
inline constexpr int kTileBytes = 2048;
inline constexpr int kLineBytes = 64;

template <class V>
inline constexpr int kTileCount = kTileBytes / sizeof(typename V::Scalar);

struct alignas(64) Tile {
  std::byte bytes[kTileBytes];
};

// The bytes in the whole steps that hold `count` numbers, and whole registers of them as floats.
template <class V>
OGIVE_INLINE int padded_bytes(int count) {
  constexpr int kSize = sizeof(typename V::Scalar);
  return (count + kStepCount - 1) / kStepCount * kStepCount * kSize;
}

// Stores f(at) at each register's offset. A step loads all that it needs before it stores.
template <class V, class F>
OGIVE_INLINE void fill_steps(std::byte* to, std::int64_t bytes, F f) {
  constexpr int kRegisters = kStepBytes / sizeof(V);
  constexpr std::int64_t kWidth = sizeof(V);
  for (std::int64_t at = 0; at < bytes; at += kStepBytes) {
    V results[kRegisters];
    OGIVE_UNROLL
    for (int i = 0; i < kRegisters; ++i) results[i] = f(at + i * kWidth);
    OGIVE_UNROLL
    for (int i = 0; i < kRegisters; ++i) results[i].store(to + at + i * kWidth);
  }
}

// The address may lie past the end of the array.
OGIVE_INLINE void prefetch(const std::byte* base, std::int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(base) + offset));
}

// Element i of an array with any alignment.
template <class T>
OGIVE_INLINE T read(const std::byte* from, std::int64_t i) {
  T value;
  __builtin_memcpy(&value, from + i * std::int64_t{sizeof value}, sizeof value);
  return value;
}

template <class T>
OGIVE_INLINE void write(std::byte* to, std::int64_t i, T value) {
  __builtin_memcpy(to + i * std::int64_t{sizeof value}, &value, sizeof value);
}

// Adds each lane to one of the adjacent doubles.
template <class V>
OGIVE_INLINE void accumulate(std::byte* sums, V terms) {
  if constexpr (std::is_same_v<V, Doubles>) {
    (Doubles::load(sums) + terms).store(sums);
  } else {
    accumulate(sums, Doubles::wrap(native::half_as_doubles<0>(terms.v)));
    if constexpr (V::kCount > 1) {
      accumulate(sums + sizeof(V), Doubles::wrap(native::half_as_doubles<1>(terms.v)));
    }
  }
}

// Up to a tile of an operand's elements.
struct Run {
  Operand operand;  // with `data` at the first of them
  std::int64_t stride;
  int count;
};

OGIVE_INLINE Run run_of(const Job& job, int slot, std::int64_t row, std::int64_t col, int count) {
  Run run = {job.operand[slot], job.inner.stride[slot], count};
  run.operand.data = job.address(slot, row, col);
  return run;
}

// The run as padded numbers of V's type: in `spare`, or where it lies if that will do.
template <class V>
const std::byte* load_tile(const Run& run, std::byte* spare);

template <class V>
OGIVE_INLINE const std::byte* load_tile(const Run& run, Tile& spare) {
  return load_tile<V>(run, spare.bytes);
}

// Rounds padded numbers of V's type into the run.
template <class V>
void store_tile(const Run& run, const std::byte* from);

}  // namespace ogive::OGIVE_TARGET
