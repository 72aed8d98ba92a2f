// The kernel around a body, for nvcc alone. Each file in parts/ compiles some of them.
#pragma once

#include "cuda/bodies.hpp"
#include "cuda/entry.hpp"

namespace ogive::cuda {

struct DeviceMemory {
  // Through CUDA's own vector types, which the compiler moves in one instruction.
  template <class T>
  using Carrier =
      std::conditional_t<sizeof(T) == 16, uint4, std::conditional_t<sizeof(T) == 8, uint2, T>>;
  using Vector = gpu::grid::Word<kVectorBytes>;

  template <class T>
  static OGIVE_INLINE T read(const std::byte* from) {
    __builtin_assume(__isGlobal(from));
    return gpu::bit_cast<T>(*reinterpret_cast<const Carrier<T>*>(from));
  }
  template <class T>
  static OGIVE_INLINE void write(std::byte* to, T value) {
    __builtin_assume(__isGlobal(to));
    *reinterpret_cast<Carrier<T>*>(to) = gpu::bit_cast<Carrier<T>>(value);
  }

  // The compiler would put each load off until its first use, so that their latencies add up. It
  // cannot move one past a branch on its result. This is never taken, since grids have one axis.
  static OGIVE_INLINE void await(std::uint32_t word) {
    if ((word & blockIdx.y) != 0) __trap();
  }

  // The cache of 16-bit tables, which other launches may be filling. Only parts/float64.cu has it.
  static __device__ Vector recall(int index);
  static __device__ void remember(int index, Vector vector);
};

// The calling thread's view of its team. Before sm_90, a team is always one block.
template <class Body>
struct DeviceTeam {
  using Shared = typename Body::Shared;

  unsigned rank;  // of this block in the team

  static OGIVE_INLINE Shared& shared() {
    extern __shared__ uint4 shared_memory[];
    return *reinterpret_cast<Shared*>(shared_memory);
  }

  template <class F>
  OGIVE_INLINE void each(F f) const {
    __builtin_assume(threadIdx.x < Body::kThreads);
    f(static_cast<int>(rank * Body::kThreads + threadIdx.x), shared());
  }

  static OGIVE_INLINE void sync() { __syncthreads(); }

#if __CUDA_ARCH__ >= 900
  // Arrival releases this thread's writes to the cluster, and the wait acquires the others'.
  static OGIVE_INLINE void sync_cluster() {
    asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory");
  }
  static OGIVE_INLINE const Shared& shared_of(int block) {
    const Shared* theirs = nullptr;
    asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(&shared()), "r"(block));
    return *theirs;
  }
#else
  static OGIVE_INLINE void sync_cluster() { sync(); }
  static OGIVE_INLINE const Shared& shared_of(int /*block*/) { return shared(); }
#endif
};

// The bounds hold a thread to its share of a multiprocessor's 65,536 registers. As grid constants,
// the arguments can be indexed without a copy in local memory.
template <class Body>
__global__ __launch_bounds__(
    Body::kThreads, 65536 / Body::kThreads /
                        Body::kRegisterLimit) void kernel(const __grid_constant__ Job job,
                                                          const __grid_constant__ Launch launch) {
  const bool clustered = Body::kClusters && launch.cluster != 1;
  const DeviceTeam<Body> team = {clustered ? blockIdx.x % kClusterBlocks : 0};
  Body::run(job, launch, clustered ? blockIdx.x / kClusterBlocks : blockIdx.x, team);
}
static_assert(sizeof(Job) + sizeof(Launch) <= 4096, "older drivers take no more");

template <Part kPart>
Entry entry_in(const Job& job, const Launch& launch) {
  return gpu::grid::with_body<kPart, DeviceMemory>(job, launch, [](auto body) {
    using Shared = typename decltype(body)::Shared;
    return Entry{reinterpret_cast<const void*>(kernel<decltype(body)>),
                 std::is_empty_v<Shared> ? 0 : static_cast<int>(sizeof(Shared))};
  });
}

}  // namespace ogive::cuda
