// The body of a kernel that has nothing to add up, and what all bodies share.
//
// A body's run(job, launch, number, team) does all the tasks of the team with that number.
//
//   team.each(f)         calls f(thread, shared) for the threads of all the team's blocks, numbered
//                        in a row, each with its own block's Shared
//   team.sync()          waits for the threads of a block
//   team.sync_cluster()  waits for the whole team
//   team.shared_of(b)    another block's Shared, to be read between two sync_cluster()
//
// What one `each` hands to the next lies in Shared. So the host can run a body a thread at a time.
#pragma once

#include "cuda/machines.hpp"

namespace ogive::OGIVE_TARGET::grid {

template <class Index>
struct Place {
  Index row, index;  // the second counts chunks, or scales, along the row
};

OGIVE_INLINE Place<std::int64_t> place_of(const cuda::Launch& launch, std::int64_t number) {
  const std::int64_t row = number < launch.per_row ? 0 : number / launch.per_row;
  return {row, number - row * launch.per_row};
}

OGIVE_INLINE Place<std::uint32_t> place_of(const cuda::Launch& launch, std::uint32_t number) {
  const std::uint32_t row = launch.by_row.quotient(number);
  return {row, number - row * static_cast<std::uint32_t>(launch.per_row)};
}

// The defaults of a body over a machine.
template <class Machine>
struct MachineBody {
  using Index = typename Machine::Index;
  static constexpr int kThreads = cuda::kThreads;
  static constexpr int kRegisterLimit = Machine::kRegisterLimit;
  static constexpr bool kClusters = false;
  struct Shared {};

  static OGIVE_INLINE void start(Machine& machine, Index row, Index index) {
    machine.aim(row, index);
    machine.fetch();
    Machine::Memory::await(machine.fetched());
  }

  // Computes and writes the chunk that the machine has fetched.
  static OGIVE_INLINE Results<typename Machine::Block> finish(Machine& machine) {
    const auto& formula = machine.formula();
    const auto results = Pattern(machine, formula).results();
    machine.store(results);
    return results;
  }
};

template <class Machine>
struct Elements : MachineBody<Machine> {
  using Index = typename Machine::Index;
  static constexpr int kInFlight = cuda::chunks_in_flight(Machine::kChunk, Machine::kGeneral);

  template <class Team>
  static OGIVE_INLINE void run(const Job& job, const cuda::Launch& launch, Index number,
                               Team team) {
    constexpr int kInTask = kInFlight * cuda::kThreads;
    const auto count = static_cast<Index>(launch.count);
    const auto fetch = [&](Machine& machine, Index chunk) OGIVE_LAMBDA {
      const auto place = place_of(launch, chunk);
      machine.aim(place.row, place.index);
      machine.fetch();
    };
    team.each([&](int thread, auto& /*shared*/) OGIVE_LAMBDA {
      for (Index first = number * kInTask + thread; first < count;
           first += static_cast<Index>(launch.teams) * kInTask) {
        const bool both = kInFlight == 2 && first + cuda::kThreads < count;
        Machine one(job, launch);
        Machine other(job, launch);
        fetch(one, first);
        if (both) fetch(other, first + cuda::kThreads);
        Machine::Memory::await(one.fetched() | other.fetched());
        Elements::finish(one);
        if (both) Elements::finish(other);
      }
    });
  }
};

}  // namespace ogive::OGIVE_TARGET::grid
