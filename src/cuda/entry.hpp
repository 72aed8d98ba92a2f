// What the host needs to launch a kernel.
#pragma once

#include "cuda/plan.hpp"

namespace ogive::cuda {

struct Entry {
  const void* kernel;  // takes a Job and a Launch
  int shared_bytes;
};

// Each is compiled in its own file in parts/.
template <Part kPart>
Entry entry_in(const Job& job, const Launch& launch);

}  // namespace ogive::cuda
