// Stands in for the backend in a build without CUDA.
#include "cuda/device.hpp"

// cmake/cuda.cmake gives the reason if it found a GPU, and no compiler for it.
#ifndef OGIVE_WHY_NO_CUDA
#define OGIVE_WHY_NO_CUDA "build with OGIVE_CUDA=ON"
#endif

namespace ogive::cuda {

const char* probe() { return "this build of Ogive has no CUDA backend; " OGIVE_WHY_NO_CUDA; }

const char* launch(const Job& /*job*/, void* /*stream*/) { return probe(); }

const char* synchronize(void* /*stream*/) { return probe(); }

}  // namespace ogive::cuda
