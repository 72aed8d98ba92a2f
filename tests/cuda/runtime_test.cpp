// The real backend over a stand-in for the CUDA runtime. The linker sends calls of cudaX to
// __wrap_cudaX.
#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <map>
#include <thread>
#include <vector>

#include "ogive/ogive.h"

namespace {

using ::testing::HasSubstr;

struct Launched {
  unsigned blocks, cluster;
  std::size_t shared_bytes;
  cudaStream_t stream;
};

// Device 0 is an H100, and device 1 a T4.
struct Runtime {
  int current = 0;
  int ptx_version = 90;
  int largest_cluster = 8;                              // 0 if the question fails
  std::map<const void*, cudaPointerAttributes> memory;  // anything else is on device 0
  std::map<const void*, std::size_t> shared_allowed;
  cudaError_t launch_status = cudaSuccess;
  std::vector<Launched> launches;
} runtime;

}  // namespace

extern "C" {

cudaError_t __wrap_cudaGetDevice(int* device) {
  *device = runtime.current;
  return cudaSuccess;
}

cudaError_t __wrap_cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int device) {
  std::map<cudaDeviceAttr, int> attributes[] = {
      {{cudaDevAttrMultiProcessorCount, 132},
       {cudaDevAttrMaxSharedMemoryPerBlockOptin, 227 << 10},
       {cudaDevAttrClusterLaunch, 1}},
      {{cudaDevAttrComputeCapabilityMajor, 7}, {cudaDevAttrComputeCapabilityMinor, 5}}};
  *value = attributes[device][name];
  return cudaSuccess;
}

cudaError_t __wrap_cudaFuncGetAttributes(cudaFuncAttributes* code, const void* /*kernel*/) {
  code->ptxVersion = runtime.ptx_version;
  return runtime.current == 0 ? cudaSuccess : cudaErrorNoKernelImageForDevice;
}

cudaError_t __wrap_cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute name, int value) {
  EXPECT_EQ(name, cudaFuncAttributeMaxDynamicSharedMemorySize);
  runtime.shared_allowed[kernel] = value;
  return cudaSuccess;
}

cudaError_t __wrap_cudaPointerGetAttributes(cudaPointerAttributes* found, const void* data) {
  *found =
      runtime.memory.try_emplace(data, cudaPointerAttributes{cudaMemoryTypeDevice}).first->second;
  return cudaSuccess;
}

cudaError_t __wrap_cudaOccupancyMaxPotentialClusterSize(int* blocks, const void* /*kernel*/,
                                                        const cudaLaunchConfig_t* /*config*/) {
  *blocks = runtime.largest_cluster;
  return *blocks != 0 ? cudaSuccess : cudaErrorNotSupported;
}

cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                       void** /*arguments*/) {
  EXPECT_LE(config->dynamicSmemBytes,
            runtime.shared_allowed.try_emplace(kernel, 48 << 10).first->second);
  const unsigned cluster = config->numAttrs == 0 ? 1 : config->attrs->val.clusterDim.x;
  runtime.launches.push_back(
      {config->gridDim.x, cluster, config->dynamicSmemBytes, config->stream});
  return runtime.launch_status;
}

}  // extern "C"

namespace {

class Launch : public ::testing::Test {
 protected:
  Launch() {
    runtime = {};
    options.device = OGIVE_DEVICE_CUDA;
  }

  // No kernel runs, so an address need have no memory behind it.
  static ogive_view matrix(std::uintptr_t number, std::int64_t rows = 16384) {
    return {reinterpret_cast<void*>(number << 32), rows, 768, 768, 1, OGIVE_BFLOAT16, 0, 1};
  }

  // Returns the error, or nothing. A new thread has not seen any device yet.
  template <class Call>
  static std::string error_of(Call call) {
    std::string error;
    std::thread([&] { error = call() == OGIVE_OK ? "" : ogive_last_error(); }).join();
    return error;
  }

  std::string forward() {
    return error_of([&] { return ogive_forward(OGIVE_GELU, &x, &y, &options); });
  }

  std::string sum(std::int64_t rows = 16384) {
    x.rows = y.rows = rows;
    options.bias_grad = &total;
    return error_of([&] { return ogive_backward(OGIVE_GELU, &x, &x, &y, &options); });
  }

  ogive_options options = OGIVE_OPTIONS_INIT;
  ogive_view x = matrix(1), y = matrix(2), total = matrix(3, 1);
};

TEST_F(Launch, IsRefusedOnAGpuThatTheBuildHasNoCodeFor) {
  const std::string error = error_of([] {
    EXPECT_EQ(ogive_check_device(OGIVE_DEVICE_CUDA), OGIVE_OK);
    runtime.current = 1;
    return ogive_check_device(OGIVE_DEVICE_CUDA);
  });
  EXPECT_THAT(error, HasSubstr("no code for device 1, of compute capability 7.5"));
  EXPECT_EQ(forward(), error);
  EXPECT_TRUE(runtime.launches.empty());
}

TEST_F(Launch, IsRefusedMemoryOutOfItsReach) {
  runtime.memory[y.data] = {cudaMemoryTypeDevice, 1};
  EXPECT_THAT(forward(), HasSubstr("an operand is on device 1, but the current device is 0"));
  runtime.memory[y.data] = {cudaMemoryTypeUnregistered};
  EXPECT_THAT(forward(), HasSubstr("host memory that the GPU cannot reach"));
  runtime.memory[total.data] = {cudaMemoryTypeDevice, 1};
  EXPECT_THAT(sum(0), HasSubstr("an operand is on device 1"));
  EXPECT_TRUE(runtime.launches.empty());
}

TEST_F(Launch, TakesManagedAndPinnedMemoryFromAnyDevice) {
  runtime.memory[x.data] = {cudaMemoryTypeManaged, 1};
  runtime.memory[y.data] = {cudaMemoryTypeHost, 1};
  EXPECT_EQ(forward(), "");
}

TEST_F(Launch, AsksForATablesSharedMemoryOnTheCallersStream) {
  options.stream = &options;
  EXPECT_EQ(forward(), "");
  ASSERT_EQ(runtime.launches.size(), 1);
  EXPECT_EQ(runtime.launches[0].blocks, 132);
  EXPECT_EQ(runtime.launches[0].shared_bytes, 128 << 10);
  EXPECT_EQ(runtime.launches[0].stream, options.stream);
}

TEST_F(Launch, UsesClustersOnlyWithCodeThatHasThem) {
  EXPECT_EQ(sum(), "");
  runtime.ptx_version = 80;
  EXPECT_EQ(sum(), "");
  ASSERT_EQ(runtime.launches.size(), 2);
  EXPECT_EQ(runtime.launches[0].blocks, 384);
  EXPECT_EQ(runtime.launches[0].cluster, 8);
  EXPECT_EQ(runtime.launches[1].cluster, 1);
}

TEST_F(Launch, DoesWithoutClustersThatMayNotFit) {
  for (const int largest : {7, 0}) {
    runtime.largest_cluster = largest;
    runtime.launches.clear();
    EXPECT_EQ(sum(), "");
    ASSERT_EQ(runtime.launches.size(), 1);
    EXPECT_EQ(runtime.launches[0].blocks, 96);
    EXPECT_EQ(runtime.launches[0].cluster, 1);
  }
}

TEST_F(Launch, ReportsItsFailure) {
  runtime.launch_status = cudaErrorLaunchOutOfResources;
  EXPECT_THAT(forward(), HasSubstr("CUDA: too many resources"));
}

}  // namespace
