// The body of a kernel that computes the scales of its 8-bit result.
#pragma once

#include "cuda/elements.hpp"
#include "patterns/quantise.hpp"

namespace ogive::OGIVE_TARGET::grid {

// A group of threads finds the peak of a row or block, and then writes it. The first few chunks of
// each thread wait in shared memory; any others are computed twice.
template <class Machine>
struct Scales : MachineBody<Machine> {
  using Index = typename Machine::Index;
  using V = typename Machine::V;
  using T = typename V::Scalar;
  static constexpr int kChunk = Machine::kChunk;
  static constexpr int kThreads = cuda::kThreads;
  static constexpr int kRegisterLimit =
      Machine::kRegisterLimit < 128 ? 128 : Machine::kRegisterLimit;
  static constexpr int kKept = 128 / (kChunk * sizeof(T));
  struct Shared {
    T kept[kKept][kChunk][kThreads];
    T peaks[kThreads];
    T gathered[kThreads / cuda::kLeastGroup];
  };

  static OGIVE_INLINE T peak_of(const T* peaks, int count) {
    V peak = 0.0;
    for (int i = 0; i < count; ++i) peak = max(peak, V::wrap(peaks[i]));
    return peak.v;
  }

  template <bool kWrites>
  static OGIVE_INLINE void pass(const Job& job, const cuda::Launch& launch, Index task,
                                unsigned thread, Shared& shared) {
    const unsigned group = 1U << launch.group_log2;
    const unsigned member = thread & (group - 1);
    const Index number = task * (kThreads >> launch.group_log2) + (thread >> launch.group_log2);
    if (!kWrites) shared.peaks[thread] = 0;
    if (number >= static_cast<Index>(launch.count)) return;
    const auto place = place_of(launch, number);
    const auto in_row = static_cast<Index>(divide_up(job.cols(), kChunk));
    const Index first = place.index * (kScaleBlock / kChunk);
    const Index past_block = first + kScaleBlock / kChunk;
    const Index end = job.scale_block != 0 && past_block < in_row ? past_block : in_row;
    float scale = 1;
    if (kWrites) {
      const T peak = peak_of(shared.gathered + (thread - member) / cuda::kLeastGroup,
                             group / cuda::kLeastGroup);
      scale = scale_for(peak, job.operand[kY].dtype);
      if (member == 0)
        Machine::Memory::write(address_of(job, kScales, place.row, place.index), scale);
    }
    V peak = 0.0;
    for (Index index = first + member, round = 0; index < end; index += group, ++round) {
      const bool kept = round < kKept;
      Machine machine(job, launch);
      typename Machine::Block y;
      if (kWrites && kept) {
        machine.aim(place.row, index);
        OGIVE_UNROLL
        for (int i = 0; i < kChunk; ++i) y.v[i].v = shared.kept[round][i][thread];
      } else {
        Scales::start(machine, place.row, index);
        const auto& formula = machine.formula();
        y = Pattern(machine, formula).results().y;
      }
      if constexpr (kWrites) {
        machine.store_scaled(y, scale);
      } else {
        OGIVE_UNROLL
        for (int i = 0; i < kChunk; ++i) {
          if (kept) shared.kept[round][i][thread] = y.v[i].v;
          if (i < machine.count()) peak = raise_peak(peak, y.v[i]);
        }
      }
    }
    if (!kWrites) shared.peaks[thread] = peak.v;
  }

  template <class Team>
  static OGIVE_INLINE void run(const Job& job, const cuda::Launch& launch, Index number,
                               Team team) {
    for (Index task = number; task < static_cast<Index>(launch.tasks); task += launch.teams) {
      team.each([&](int thread, Shared& shared)
                    OGIVE_LAMBDA { pass<false>(job, launch, task, thread, shared); });
      team.sync();
      team.each([&](int thread, Shared& shared) OGIVE_LAMBDA {
        if (thread >= kThreads / cuda::kLeastGroup) return;
        shared.gathered[thread] =
            peak_of(shared.peaks + thread * cuda::kLeastGroup, cuda::kLeastGroup);
      });
      team.sync();
      team.each([&](int thread, Shared& shared)
                    OGIVE_LAMBDA { pass<true>(job, launch, task, thread, shared); });
    }
  }
};

}  // namespace ogive::OGIVE_TARGET::grid
