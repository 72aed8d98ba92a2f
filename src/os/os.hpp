// All that the library needs from an operating system and cannot get from standard C++.
// cmake/library.cmake chooses the files in this folder that supply it.
#pragma once

#include <cstdint>
#include <optional>

// A program with no operating system has one thread.
#ifdef OGIVE_BARE_METAL
#define OGIVE_THREAD_LOCAL
#else
#define OGIVE_THREAD_LOCAL thread_local
#endif

namespace ogive::os {

// Without an operating system, a static array takes memory even if it is never used.
#ifdef OGIVE_BARE_METAL
inline constexpr bool kIsBareMetal = true;
#else
inline constexpr bool kIsBareMetal = false;
#endif

// Runs body() on a thread that lasts as long as the process and receives no signals. Returns false
// if the system refuses one.
bool start_thread(void (*body)());

// Has every forked child call in_child() first.
void at_fork(void (*in_child)());

// How many processors the process may use: its affinity, cut down to any quota.
std::int32_t usable_processors();

// Lets the calling thread run on all of them. It starts with its creator's affinity, which may be
// one processor.
void spread_this_thread();

// On Linux, the tightest CPU quota of the process's control group and its parents, in processors,
// rounded up. `root` goes in front of /proc and /sys.
std::optional<std::int32_t> cpu_quota(const char* root = "");

// Whether an Arm processor has `sdot`. A program cannot ask the processor itself.
bool has_arm_dot_product();

// Asks that this process may use AMX's tile registers, and says whether it may. Only Linux is
// asked.
bool request_amx();

}  // namespace ogive::os
