// The CPU targets, and running a job on one.
#pragma once

#include <cstdint>
#include <span>

#include "core/job.hpp"

// X(target) for each target in this build, from the most basic up.
#if defined(__x86_64__)
#define OGIVE_CPU_TARGETS(X) X(scalar) X(avx2) X(avx512)
#elif defined(__aarch64__)
#define OGIVE_CPU_TARGETS(X) X(scalar) X(neon)
#else
#define OGIVE_CPU_TARGETS(X) X(scalar)
#endif

namespace ogive::cpu {

// One of `count` nearly equal shares of a job.
struct Part {
  std::int64_t index, count;
};

struct Backend {
  const char* name;
  int target;  // its place in OGIVE_CPU_TARGETS
  void (*run)(const Job& job, Part part);
};

// Those that this processor can run, from the most basic up.
std::span<const Backend> available_backends();

// The best one that OGIVE_ISA allows, or null if that variable names no target.
const Backend* chosen_backend();

// Whether this processor takes a hundred cycles over a subnormal number. AMD's and Arm's do not.
bool stalls_on_subnormals();

void run(const Backend& backend, const Job& job, const ogive_executor* executor);

}  // namespace ogive::cpu

#define OGIVE_DECLARE_TARGET(target)             \
  namespace ogive::target {                      \
  void run_part(const Job& job, cpu::Part part); \
  }
OGIVE_CPU_TARGETS(OGIVE_DECLARE_TARGET)
#undef OGIVE_DECLARE_TARGET
