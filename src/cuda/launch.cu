// All that calls the CUDA runtime: finding out about the device, checking operands, and launching.
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>

#include "cuda/device.hpp"
#include "cuda/entry.hpp"

namespace ogive::cuda {
namespace {

// A kernel must ask for any more shared memory than this.
constexpr int kUsualSharedBytes = 48 << 10;

// Compiled for the same GPUs as the others, so it loads where they do.
__global__ void witness() {}

struct Gpu {
  int number = -1;
  Device device;
  bool reaches_host;  // it can read and write ordinary host memory
};

const char* problem_of(cudaError_t status) {
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

// The text lasts until the thread's next problem.
template <class... Values>
const char* problem(const char* format, Values... values) {
  thread_local char text[160];
  std::snprintf(text, sizeof text, format, values...);
  return text;
}

const char* describe(int number, Gpu& gpu) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;  // also where the driver is too old to know the name
    cudaDeviceGetAttribute(&value, name, number);
    return value;
  };
  cudaFuncAttributes code = {};
  const cudaError_t status = cudaFuncGetAttributes(&code, reinterpret_cast<const void*>(witness));
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    return problem("this build of Ogive has no code for device %d, of compute capability %d.%d",
                   number, attribute(cudaDevAttrComputeCapabilityMajor),
                   attribute(cudaDevAttrComputeCapabilityMinor));
  }
  if (status != cudaSuccess) return problem_of(status);
  // The driver may have compiled code that was meant for a GPU without clusters.
  const bool clusters = code.ptxVersion >= 90 && attribute(cudaDevAttrClusterLaunch) != 0;
  gpu = {number,
         {attribute(cudaDevAttrMultiProcessorCount),
          attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), clusters},
         attribute(cudaDevAttrPageableMemoryAccess) != 0};
  return nullptr;
}

const char* current_gpu(Gpu& gpu) {
  thread_local Gpu last;
  int number = 0;
  if (const char* found = problem_of(cudaGetDevice(&number))) return found;
  if (number != last.number) {
    if (const char* found = describe(number, last)) return found;
  }
  gpu = last;
  return nullptr;
}

// A kernel that touched memory out of its reach would end the whole process's use of the GPU.
const char* check_memory(const Gpu& gpu, const void* data) {
  cudaPointerAttributes memory = {};
  if (const char* found = problem_of(cudaPointerGetAttributes(&memory, data))) return found;
  if (memory.type == cudaMemoryTypeDevice && memory.device != gpu.number) {
    return problem("an operand is on device %d, but the current device is %d", memory.device,
                   gpu.number);
  }
  if (memory.type == cudaMemoryTypeUnregistered && !gpu.reaches_host) {
    return "an operand is in host memory that the GPU cannot reach";
  }
  return nullptr;
}

// An empty operand's pointer may be anything.
bool is_touched(const Job& job, int slot) {
  if (!job.formula.has(slot)) return false;
  if ((kSumSlots >> slot & 1U) != 0) return job.cols() != 0;
  return slot == kScales ? job.rows != 0 : job.rows * job.cols() != 0;
}

// A launch in the runtime's terms.
class Request {
 public:
  Request(const Job& job, const Launch& one, cudaStream_t stream)
      : entry_(with_part(job, one,
                         [&](auto part) { return entry_in<decltype(part)::value>(job, one); })),
        config_{static_cast<unsigned>(one.teams * one.cluster),
                static_cast<unsigned>(one.threads),
                static_cast<std::size_t>(entry_.shared_bytes),
                stream,
                &cluster_,
                one.cluster == 1 ? 0U : 1U},
        arguments_{const_cast<Job*>(&job), const_cast<Launch*>(&one)} {
    cluster_.val.clusterDim = {static_cast<unsigned>(one.cluster), 1, 1};
  }
  Request(const Request&) = delete;

  // A small GPU or a MIG slice can have clusters, but too few multiprocessors in a group for ours.
  [[nodiscard]] bool has_room() const {
    if (config_.numAttrs == 0) return true;
    int blocks = 0;
    return allow_shared_memory() == cudaSuccess &&
           cudaOccupancyMaxPotentialClusterSize(&blocks, entry_.kernel, &config_) == cudaSuccess &&
           blocks >= kClusterBlocks;
  }

  cudaError_t queue() {
    const cudaError_t status = allow_shared_memory();
    return status != cudaSuccess ? status
                                 : cudaLaunchKernelExC(&config_, entry_.kernel, arguments_);
  }

 private:
  [[nodiscard]] cudaError_t allow_shared_memory() const {
    if (entry_.shared_bytes <= kUsualSharedBytes) return cudaSuccess;
    return cudaFuncSetAttribute(entry_.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                entry_.shared_bytes);
  }

  Entry entry_;
  cudaLaunchAttribute cluster_ = {cudaLaunchAttributeClusterDimension};
  cudaLaunchConfig_t config_;
  void* arguments_[2];
};

// The sums have the same bits without clusters.
Plan plan_that_fits(const Job& job, Device device) {
  const Plan plan = plan_launches(job, device);
  const auto fits = [&](const Launch& one) { return Request(job, one, nullptr).has_room(); };
  if (std::all_of(plan.begin(), plan.end(), fits)) return plan;
  device.clusters = false;
  return plan_launches(job, device);
}

}  // namespace

const char* probe() {
  Gpu gpu;
  return current_gpu(gpu);
}

const char* launch(const Job& job, void* stream) {
  Gpu gpu;
  if (const char* found = current_gpu(gpu)) return found;
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if (!is_touched(job, slot)) continue;
    if (const char* found = check_memory(gpu, job.operand[slot].data)) return found;
  }
  for (const Launch& one : plan_that_fits(job, gpu.device)) {
    const cudaError_t status = Request(job, one, static_cast<cudaStream_t>(stream)).queue();
    if (status != cudaSuccess) return problem_of(status);
  }
  return nullptr;
}

const char* synchronize(void* stream) {
  return problem_of(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
}

}  // namespace ogive::cuda
