// Runs the teams of a CUDA launch on the host, a thread at a time.
#pragma once

#include <functional>
#include <span>

#include "cuda/plan.hpp"

namespace ogive::testing {

struct Access {
  const std::byte* address;
  int size;
  bool writes;
};

// It is told of each access to the operands before that happens.
using Watcher = std::function<void(const Access&)>;

// Throws if an access is misaligned, if a block's shared memory is read by another outside the
// cluster's barriers, or if the body does not suit the plan or the device.
void run_team_on_host(const Job& job, const cuda::Device& device, const cuda::Launch& launch,
                      std::int64_t team, const Watcher& watcher);

// Stands for the GPU's cache of 16-bit tables.
std::span<std::uint32_t> table_cache();

}  // namespace ogive::testing
