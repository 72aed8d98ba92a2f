// The body of a kernel with bias or slope gradients.
#pragma once

#include "cuda/elements.hpp"

namespace ogive::OGIVE_TARGET::grid {

// A team takes a strip of columns, and each of its blocks an equal share of the kSumRuns runs of
// rows. Only the additions have a fixed order. So in each step all threads compute a chunk, from
// the next few rows of every run, and then each adds up the terms of one column of one run.
template <class Machine>
struct Sums : MachineBody<Machine> {
  using Index = typename Machine::Index;
  static constexpr bool kClusters = true;
  static constexpr int kChunk = Machine::kChunk;
  static constexpr int kTerms = cuda::kThreads * kChunk;

  // A chain is one column of one run.
  struct Shared {
    alignas(16) typename Machine::V::Scalar terms[Machine::kSums][kTerms];  // by row and chain
    double chains[Machine::kSums][kTerms];
  };

  // How a block's threads divide a step. Each number is a power of two.
  struct Split {
    int across_log2, runs_log2;

    OGIVE_INLINE explicit Split(const cuda::Launch& launch)
        : across_log2(launch.across_log2), runs_log2(launch.cluster == 1 ? 7 : 4) {
      static_assert(kSumRuns == 1 << 7 && kSumRuns / cuda::kClusterBlocks == 1 << 4);
    }
    [[nodiscard]] OGIVE_INLINE int width() const { return kChunk << across_log2; }
    [[nodiscard]] OGIVE_INLINE int runs() const { return 1 << runs_log2; }
    [[nodiscard]] OGIVE_INLINE int chains() const { return width() << runs_log2; }
    [[nodiscard]] OGIVE_INLINE int depth() const {
      return cuda::kThreads >> across_log2 >> runs_log2;
    }
  };

  template <class Visit>
  static OGIVE_INLINE void for_each_sum(const Job& job, Visit visit) {
    OGIVE_UNROLL
    for (int sum = 0; sum < Machine::kSums; ++sum) {
      if (job.formula.has(kBiasGrad + sum)) visit(sum);
    }
  }

  // Outside the operands the terms are +0, which changes no sum that starts from +0.
  static OGIVE_INLINE void compute(const Job& job, const cuda::Launch& launch, Index strip,
                                   Index height, Index done, unsigned thread, Shared& shared) {
    const Split split(launch);
    const unsigned own = thread % cuda::kThreads;
    const Index index = (strip << split.across_log2) + (own & ((1U << split.across_log2) - 1));
    const Index run = (thread / cuda::kThreads << split.runs_log2) +
                      (own >> split.across_log2 & (split.runs() - 1));
    const Index down = done + (own >> split.across_log2 >> split.runs_log2);
    const Index row = run * height + down;
    Results<typename Machine::Block> results;
    if (down < height && row < static_cast<Index>(job.rows) &&
        index < static_cast<Index>(launch.per_row)) {
      Machine machine(job, launch);
      Sums::start(machine, row, index);
      results = Sums::finish(machine);
    }
    for_each_sum(job, [&](int sum) OGIVE_LAMBDA {
      OGIVE_UNROLL
      for (int i = 0; i < kChunk; ++i) {
        shared.terms[sum][own * kChunk + i] = results.terms(kBiasGrad + sum).v[i].v;
      }
    });
  }

  // Calls visit(sum, chain) for the chains that a thread owns.
  template <class Visit>
  static OGIVE_INLINE void for_each_chain(const Job& job, Split split, unsigned thread,
                                          Visit visit) {
    for (int chain = thread % cuda::kThreads; chain < split.chains(); chain += cuda::kThreads) {
      for_each_sum(job, [&](int sum) OGIVE_LAMBDA { visit(sum, chain); });
    }
  }

  template <class Team>
  static OGIVE_INLINE void add_runs(const Job& job, const cuda::Launch& launch, Index strip,
                                    int thread, Team team) {
    const Split split(launch);
    const int sum = thread / split.width();
    const int offset = thread % split.width();
    const std::int64_t col = launch.first_col + std::int64_t{strip} * split.width() + offset;
    if (sum >= Machine::kSums || !job.formula.has(kBiasGrad + sum) || col >= launch.end_col) return;
    Registers<Doubles, 1> total = {};
    for (int block = 0; block < launch.cluster; ++block) {
      const double* const chains = team.shared_of(block).chains[sum] + offset;
      for (int run = 0; run < split.runs(); ++run) total.v[0].v += chains[run * split.width()];
    }
    Span span = {job.operand[kBiasGrad + sum], 0, 1, true};
    span.operand.data += col * job.inner.stride[kBiasGrad + sum];
    store_span<typename Machine::Memory>(span, total);
  }

  template <class Team>
  static OGIVE_INLINE void sum_strip(const Job& job, const cuda::Launch& launch, Index strip,
                                     Team team) {
    const Split split(launch);
    const Index height = (static_cast<Index>(job.rows) + kSumRuns - 1) / kSumRuns;
    team.each([&](int thread, Shared& shared) OGIVE_LAMBDA {
      for_each_chain(job, split, thread,
                     [&](int sum, int chain) OGIVE_LAMBDA { shared.chains[sum][chain] = 0; });
    });
    for (Index done = 0; done < height; done += split.depth()) {
      team.each([&](int thread, Shared& shared)
                    OGIVE_LAMBDA { compute(job, launch, strip, height, done, thread, shared); });
      team.sync();
      team.each([&](int thread, Shared& shared) OGIVE_LAMBDA {
        for_each_chain(job, split, thread, [&](int sum, int chain) OGIVE_LAMBDA {
          double total = shared.chains[sum][chain];
          for (int down = 0; down < split.depth(); ++down) {
            total += shared.terms[sum][down * split.chains() + chain];
          }
          shared.chains[sum][chain] = total;
        });
      });
      team.sync();
    }
    team.sync_cluster();
    team.each([&](int thread, Shared& /*shared*/)
                  OGIVE_LAMBDA { add_runs(job, launch, strip, thread, team); });
    team.sync_cluster();
  }

  template <class Team>
  static OGIVE_INLINE void run(const Job& job, const cuda::Launch& launch, Index number,
                               Team team) {
    for (Index strip = number; strip < static_cast<Index>(launch.tasks); strip += launch.teams) {
      sum_strip(job, launch, strip, team);
    }
  }
};

}  // namespace ogive::OGIVE_TARGET::grid
