// The process's ready-made executor.
#pragma once

#include <cstdint>

#include "ogive/ogive.h"

namespace ogive::cpu {

inline constexpr std::int32_t kMaxThreads = 1024;

const ogive_executor& thread_pool();

// OGIVE_NUM_THREADS, or else OMP_NUM_THREADS, or else the processors that the process may use.
std::int32_t default_thread_count();

// Counts include the calling thread.
std::int32_t thread_count();
void set_thread_count(std::int32_t count);

}  // namespace ogive::cpu
