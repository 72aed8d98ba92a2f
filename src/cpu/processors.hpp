// How many threads the process should run, and where.
#pragma once

#include <cstdint>
#include <optional>

namespace ogive::cpu {

// OGIVE_NUM_THREADS, or else OMP_NUM_THREADS, or else the number of processors that the process may
// run on, cut down to its control group's quota.
std::int32_t default_thread_count();

// Lets the calling thread run on all of those processors. It starts with its creator's affinity,
// which may be one processor.
void spread_this_thread();

// The tightest CPU quota of the process's control group and its parents, in processors, rounded up.
// `root` goes in front of /proc and /sys.
std::optional<std::int32_t> cpu_quota(const char* root = "");

}  // namespace ogive::cpu
