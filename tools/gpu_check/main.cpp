// Checks the CUDA backend on a real GPU against the CPU. See docs/cuda.md.
#include <cuda_runtime_api.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>
#include <map>
#include <memory>
#include <numeric>

#include "cpu/backend.hpp"
#include "support/fingerprint.hpp"
#include "sweep/apply.hpp"

namespace {

using namespace ogive;
using namespace ogive::testing;

void require(bool holds, const std::string& problem) {
  if (!holds) throw std::runtime_error(problem);
}

void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

template <class T = std::byte>
auto on_device(std::size_t count) {
  void* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(T)));
  return std::unique_ptr<T[], cudaError_t (*)(void*)>(static_cast<T*>(data), cudaFree);
}

template <class T>
auto pinned(std::size_t count) {
  void* data = nullptr;
  check(cudaMallocHost(&data, count * sizeof(T)));
  return std::unique_ptr<T[], cudaError_t (*)(void*)>(static_cast<T*>(data), cudaFreeHost);
}

void transfer(void* to, const void* from, std::size_t bytes) {
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

void launch(Call call, cudaStream_t stream = nullptr) {
  call.options.device = OGIVE_DEVICE_CUDA;
  call.options.stream = stream;
  if (run(call) != OGIVE_OK) throw std::runtime_error(ogive_last_error());
}

// Capture fails if the call synchronises, allocates or uses another stream.
void launch_from_graph(const Call& call) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(call, stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&replay, graph, 0));
  check(cudaGraphLaunch(replay, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
}

Runner on_gpu(bool from_graph = false) {
  return [=](Placement& placement) {
    const std::span<std::byte> memory = placement.memory();
    const auto twin = on_device(memory.size());
    transfer(twin.get(), memory.data(), memory.size());
    from_graph ? launch_from_graph(placement.call(twin.get())) : launch(placement.call(twin.get()));
    transfer(memory.data(), twin.get(), memory.size());
  };
}

// The scalar target shares the GPU's tables for the fast mode, as does AVX-512.
const cpu::Backend* like_the_gpu() {
  const auto backends = cpu::available_backends();
  return backends.back().name == std::string("avx512") ? &backends.back() : &backends.front();
}

void compare_scenarios(int count, std::int64_t most, const Runner& runner) {
  for (int seed = 0; seed < count; ++seed) {
    Scenario s = random_scenario(10'000 + seed, Inputs::kAny, most);
    s.options.fast = static_cast<int>(seed % 5 == 0);
    const auto problem = difference(outcome_of(s, on_cpu(like_the_gpu())),
                                    outcome_of(s, runner, Layout(seed % 3), seed));
    require(!problem, problem.value_or("") + " on the CPU and the GPU: " + s.describe());
  }
}

void hashes() {
  const std::string found = fingerprints(on_gpu());
  require(found == committed_fingerprints(),
          "the hashes differ from the committed ones:\n" + found);
}

// Every 16-bit code, repeated until the call takes a table. The first call fills it, and the second
// reads it back.
void compare_table(ogive_activation activation, ogive_dtype dtype) {
  constexpr std::size_t kCount = 1 << 23;
  std::vector<std::uint16_t> x(kCount);
  std::iota(x.begin(), x.end(), 0);
  std::vector<std::uint16_t> expected(kCount);
  std::vector<std::uint16_t> found(kCount);
  Call call = oracle::call_of(activation);
  oracle::apply(call, kValue, dtype, x.data(), expected.data(), kCount);
  call.options.device = OGIVE_DEVICE_CUDA;
  const auto data = on_device<std::uint16_t>(kCount);
  const auto same = [=](Code a, Code b) {
    return a == b || canonical(dtype, a) == canonical(dtype, b);
  };
  for (int round = 0; round < 2; ++round) {
    transfer(data.get(), x.data(), 2 * kCount);
    oracle::apply(call, kValue, dtype, data.get(), data.get(), kCount);
    transfer(found.data(), data.get(), 2 * kCount);
    require(std::ranges::equal(found, expected, same), std::string("the table of ") +
                                                           ogive_activation_name(activation) +
                                                           " is wrong in " + name_of(dtype));
  }
}

void tables() {
  for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
    for (const ogive_dtype dtype : {OGIVE_BFLOAT16, OGIVE_FLOAT16})
      compare_table(activation, dtype);
  }
}

void shapes() {
  compare_scenarios(300, 3001, on_gpu());
  compare_table(OGIVE_GELU, OGIVE_BFLOAT16);
}

void layouts() {
  compare_scenarios(3000, 2000, on_gpu());
  compare_scenarios(100, 400'000, on_gpu());
}

void graphs() { compare_scenarios(100, 3000, on_gpu(true)); }

// In place, on aligned and unaligned arrays of more than 2^32 elements.
void large() {
  constexpr std::int64_t kCount = (std::int64_t{1} << 32) + 12345;
  const Format format = {OGIVE_BFLOAT16};
  const auto data = on_device<std::uint16_t>(kCount + 1);
  std::uint16_t expected = 0x3F3F;
  Call call = oracle::call_of(OGIVE_GELU);
  oracle::apply(call, kValue, format.dtype, &expected, &expected, 1);
  call.options.device = OGIVE_DEVICE_CUDA;
  for (const int skipped : {0, 1}) {
    check(cudaMemset(data.get(), 0x3F, 2 * (kCount + 1)));
    std::uint16_t* const x = data.get() + skipped;
    oracle::apply(call, kValue, format.dtype, x, x, kCount);
    for (const std::int64_t at : {std::int64_t{0}, kCount / 2, std::int64_t{1} << 32, kCount - 1}) {
      std::uint16_t found = 0;
      transfer(&found, x + at, sizeof found);
      require(found == expected, "element " + std::to_string(at) + " is wrong");
    }
  }
}

template <class Task>
void in_parallel(std::int64_t count, Task task) {
  const ogive_executor* pool = ogive_thread_pool();
  pool->run(
      pool->context, count, [](void* f, std::int64_t i) { (*static_cast<Task*>(f))(i); }, &task);
}

bool is_fast(Function function) { return function == kFastValue || function == kFastFirst; }

// How many of y differ from the CPU's results for x.
std::int64_t count_differences(ogive_activation activation, Function function,
                               std::span<const float> x, const float* y) {
  constexpr std::int64_t kPiece = 1 << 14;
  std::atomic<std::int64_t> total = 0;
  in_parallel(std::ssize(x) / kPiece, [&](std::int64_t piece) {
    float expected[kPiece];
    oracle::apply(oracle::call_of(activation, {}, is_fast(function) ? like_the_gpu() : nullptr),
                  function, OGIVE_FLOAT32, &x[piece * kPiece], expected, kPiece);
    const auto canonical = [](float v) {
      return std::isnan(v) ? ~0U : std::bit_cast<std::uint32_t>(v);
    };
    int wrong = 0;
    for (int i = 0; i < kPiece; ++i)
      wrong += static_cast<int>(canonical(expected[i]) != canonical(y[piece * kPiece + i]));
    total += wrong;
  });
  return total;
}

// The same bits as the CPU on every input means the same errors as its sweep found. Each batch is
// spread evenly over the inputs, so a sweep that runs out of time is still a fair sample.
void sweep(std::chrono::duration<double> limit) {
  constexpr std::uint32_t kBatches = 256;
  constexpr std::size_t kBatch = (std::size_t{1} << 32) / kBatches;
  const auto start = std::chrono::steady_clock::now();
  const auto x = pinned<float>(kBatch);
  const auto y = pinned<float>(kBatch);
  const auto device_x = on_device<float>(kBatch);
  const auto device_y = on_device<float>(kBatch);
  std::uint32_t batch = 0;
  do {
    for (std::uint32_t i = 0; i < kBatch; ++i) x[i] = std::bit_cast<float>(i * kBatches + batch);
    transfer(device_x.get(), x.get(), kBatch * sizeof(float));
    for (ogive_activation activation = 0; activation < OGIVE_ACTIVATION_COUNT; ++activation) {
      Call call = oracle::call_of(activation);
      call.options.device = OGIVE_DEVICE_CUDA;
      for (const Function f : {kValue, kFirst, kSecond, kFastValue, kFastFirst, kPreciseValue}) {
        if (is_fast(f) && !oracle::has_fast_mode(activation)) continue;
        oracle::apply(call, f, OGIVE_FLOAT32, device_x.get(), device_y.get(), kBatch);
        transfer(y.get(), device_y.get(), kBatch * sizeof(float));
        const std::int64_t wrong = count_differences(activation, f, {x.get(), kBatch}, y.get());
        require(wrong == 0, std::to_string(wrong) + " results differ for function " +
                                std::to_string(f) + " of " + ogive_activation_name(activation) +
                                ", in batch " + std::to_string(batch));
      }
    }
  } while (++batch < kBatches && std::chrono::steady_clock::now() - start < limit);
  std::printf("%zu of the 4294967296 inputs to each function%s\n", batch * kBatch,
              batch == kBatches ? "" : "; STEPS=sweep has no time limit");
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> names(argv + 1, argv + argc);
  std::chrono::duration<double> limit(INFINITY);
  if (names.size() > 1 && names[0] == "--seconds") {
    limit = decltype(limit)(std::stod(names[1]));
    names.erase(names.begin(), names.begin() + 2);
  }
  const std::map<std::string, std::function<void()>> checks = {{"hashes", hashes},
                                                               {"shapes", shapes},
                                                               {"layouts", layouts},
                                                               {"graphs", graphs},
                                                               {"tables", tables},
                                                               {"large", large},
                                                               {"sweep", [=] { sweep(limit); }}};
  require(!names.empty() &&
              std::ranges::all_of(names, [&](auto& name) { return checks.contains(name); }),
          "usage: [--seconds SWEEP_LIMIT] {hashes|shapes|layouts|graphs|tables|large|sweep}...");
  if (ogive_check_device(OGIVE_DEVICE_CUDA) != OGIVE_OK)
    throw std::runtime_error(ogive_last_error());
  for (const std::string& name : names) {
    checks.at(name)();
    std::printf("%s: passed\n", name.c_str());
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "ogive-gpu-check: %s\n", error.what());
  return 1;
}
