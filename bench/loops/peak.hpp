// The two limits on a product's speed, as loops for the benchmark to time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/backend.hpp"

namespace ogive::loops {

struct Peak {
  // Multiplies and adds in registers, with the instruction that the products use for bfloat16, or
  // for the other types. It returns the number of operations: each multiplication and addition.
  std::int64_t (*multiply)(bool bfloat16);
  // Reads the bytes once.
  void (*read)(const std::byte* bytes, std::size_t count);
};

}  // namespace ogive::loops

#define OGIVE_DECLARE_TARGET(target) \
  namespace ogive::target {          \
  extern const loops::Peak kPeak;    \
  }
OGIVE_CPU_TARGETS(OGIVE_DECLARE_TARGET)
#undef OGIVE_DECLARE_TARGET
