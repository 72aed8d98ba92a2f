// The body of a kernel that looks correctly rounded values up in shared memory.
#pragma once

#include "cuda/elements.hpp"

namespace ogive::OGIVE_TARGET::grid {

// From one 8-bit type to another, or from a 16-bit type to itself.
template <class Memory, int kSize>
struct Table {
  using Index = std::uint32_t;
  using Chunk = Codes<kSize, cuda::kVectorBytes / kSize>;
  using Vector = Word<cuda::kVectorBytes>;
  static constexpr int kThreads = cuda::kTableThreads;
  static constexpr int kRegisterLimit = 64;
  static constexpr bool kClusters = false;
  static constexpr int kInFlight = cuda::kTableChunksInFlight;
  static constexpr int kCodes = 1 << 8 * kSize;
  static constexpr int kPerVector = cuda::kVectorBytes / kSize;
  static constexpr int kVectors = kCodes / kPerVector;
  struct Shared {
    alignas(Vector) Word<kSize> results[kCodes];
  };

  static OGIVE_INLINE Word<kSize> result_for(const Job& job, int code) {
    const auto with_own_format = [](const Operand& operand, auto use) OGIVE_LAMBDA {
      with_format(operand.dtype, operand.zero_point, [&](auto format) OGIVE_LAMBDA {
        if constexpr (decltype(format)::kSize == kSize) use(format, operand.scale);
      });
    };
    Registers<Doubles, 1> x = {};
    with_own_format(job.operand[kX], [&](auto format, float scale) OGIVE_LAMBDA {
      x = decode<Doubles>(format, bit_cast<Codes<kSize, 1>>(native::Narrow<kSize>(code)), scale);
    });
    const Registers<Doubles, 1> y = {{apply_wide<kLeaningValue>(job.formula, x.v[0])}};
    Word<kSize> result = {};
    with_own_format(job.operand[kY], [&](auto format, float scale) OGIVE_LAMBDA {
      result = encode(format, y, scale).code[0];
    });
    return result;
  }

  static OGIVE_INLINE Vector complement(Vector vector) {
    OGIVE_UNROLL
    for (std::uint32_t& part : vector.part) part = ~part;
    return vector;
  }

  // Copies a thread's share of a 16-bit table from the cache in GPU memory, or computes it and puts
  // it there. The cache starts as zeros and holds complements, so each word says by itself whether
  // it has been written: a result never has all its bits set. Launches that race to fill it write
  // the same values, and nobody waits.
  static OGIVE_INLINE void recall(const Job& job, int thread, Shared& shared) {
    const int table = 2 * job.formula.activation + int{job.operand[kX].dtype == OGIVE_FLOAT16};
    const auto place = [&](int vector) OGIVE_LAMBDA {
      return static_cast<Word<kSize>*>(
          __builtin_assume_aligned(shared.results + vector * kPerVector, sizeof(Vector)));
    };
    bool whole = true;
    OGIVE_UNROLL
    for (int round = 0; round < kVectors / kThreads; ++round) {
      const int vector = round * kThreads + thread;
      const Vector cached = Memory::recall(table * kVectors + vector);
      OGIVE_UNROLL
      for (const std::uint32_t part : cached.part) whole &= part != 0;
      const Vector results = complement(cached);
      __builtin_memcpy(place(vector), &results, sizeof results);
    }
    if (whole) return;
    for (int vector = thread; vector < kVectors; vector += kThreads) {
      for (int code = vector * kPerVector; code < (vector + 1) * kPerVector; ++code) {
        shared.results[code] = result_for(job, code);
      }
      Vector results;
      __builtin_memcpy(&results, place(vector), sizeof results);
      Memory::remember(table * kVectors + vector, complement(results));
    }
  }

  static OGIVE_INLINE void look_up(const cuda::Launch& launch, Index first, const Shared& shared) {
    const auto for_each_chunk = [&](Slot slot, auto visit) OGIVE_LAMBDA {
      OGIVE_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const Index chunk = first + i * kThreads;
        const auto place = place_of(launch, chunk);
        if (chunk < static_cast<Index>(launch.count)) {
          visit(i, launch.chunks[slot].at(place.row, place.index));
        }
      }
    };
    typename Chunk::Vectors fetched[kInFlight] = {};
    std::uint32_t any = 0;
    for_each_chunk(kX, [&](int i, const std::byte* from)
                           OGIVE_LAMBDA { fetched[i] = Chunk::template fetch<Memory>(from); });
    OGIVE_UNROLL
    for (const auto& vectors : fetched) any |= vectors.each[0].part[0];
    Memory::await(any);
    for_each_chunk(kY, [&](int i, std::byte* to) OGIVE_LAMBDA {
      auto chunk = bit_cast<Chunk>(fetched[i]);
      OGIVE_UNROLL
      for (Word<kSize>& code : chunk.code) code = shared.results[code.part[0]];
      chunk.template write<Memory>(to);
    });
  }

  template <class Team>
  static OGIVE_INLINE void run(const Job& job, const cuda::Launch& launch, Index number,
                               Team team) {
    team.each([&](int thread, Shared& shared) OGIVE_LAMBDA {
      if constexpr (kSize == 2) {
        recall(job, thread, shared);
      } else if (thread < kCodes) {  // an 8-bit table depends on the call's scales
        shared.results[thread] = result_for(job, thread);
      }
    });
    team.sync();
    team.each([&](int thread, Shared& shared) OGIVE_LAMBDA {
      constexpr int kInTask = kInFlight * kThreads;
      for (Index first = number * kInTask + thread; first < static_cast<Index>(launch.count);
           first += static_cast<Index>(launch.teams) * kInTask) {
        look_up(launch, first, shared);
      }
    });
  }
};

}  // namespace ogive::OGIVE_TARGET::grid
