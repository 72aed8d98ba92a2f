// The kernels that compute in float64: the general ones, precise values, and tables.
#include "cuda/kernel.hpp"

namespace ogive::cuda {

// Zeros when the driver loads it. Each GPU has its own.
static __device__ uint4 table_cache[kCachedVectors];

// Volatile, so that launches may race on a word without undefined behaviour.
__device__ DeviceMemory::Vector DeviceMemory::recall(int index) {
  Vector v;
  asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.part[0]), "=r"(v.part[1]), "=r"(v.part[2]), "=r"(v.part[3])
               : "l"(table_cache + index));
  return v;
}

__device__ void DeviceMemory::remember(int index, Vector v) {
  asm volatile("st.volatile.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(table_cache + index),
               "r"(v.part[0]), "r"(v.part[1]), "r"(v.part[2]), "r"(v.part[3]));
}

template Entry entry_in<Part::kFloat64>(const Job&, const Launch&);

}  // namespace ogive::cuda
