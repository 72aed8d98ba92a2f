// The CUDA backend as the rest of the library sees it. Each function returns null, or the problem.
#pragma once

#include "core/job.hpp"

namespace ogive::cuda {

// Whether the thread's current device is a GPU that this build has code for.
const char* probe();

// Queues the job on `stream`, without synchronising or allocating.
const char* launch(const Job& job, void* stream);

// Waits until all that is queued on `stream` has finished.
const char* synchronize(void* stream);

}  // namespace ogive::cuda
