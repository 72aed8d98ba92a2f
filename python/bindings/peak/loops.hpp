// The two limits on a product's speed, as loops for the benchmark to time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/backend.hpp"

// only_multiply multiplies and adds in registers, with the instruction that the products use for
// this type. It returns the number of operations, counting each multiplication and each addition.
// only_read reads the bytes once.
#define OGIVE_DECLARE_TARGET(target)                         \
  namespace ogive::target {                                  \
  std::int64_t only_multiply(ogive_dtype dtype);             \
  void only_read(const std::byte* bytes, std::size_t count); \
  }
OGIVE_CPU_TARGETS(OGIVE_DECLARE_TARGET)
#undef OGIVE_DECLARE_TARGET
