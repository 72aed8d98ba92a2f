#include "api/call.hpp"

#include <cmath>

#include "api/arguments.hpp"
#include "api/error.hpp"
#include "api/plan.hpp"
#include "cpu/backend.hpp"
#include "cpu/fp_state.hpp"
#include "cuda/device.hpp"
#include "os/os.hpp"

namespace ogive {
namespace {

ogive_status unknown_device(ogive_device device) {
  return fail(OGIVE_INVALID_ARGUMENT, "unknown device %d", int{device});
}

ogive_status report(const char* cuda_problem) {
  if (cuda_problem == nullptr) return OGIVE_OK;
  return fail(OGIVE_DEVICE_ERROR, "CUDA: %s", cuda_problem);
}

// Some C libraries for small processors round the product in a double fma.
bool has_exact_fma() {
  if constexpr (!os::kIsBareMetal) return true;
  const volatile double nearly_one = 1 + 0x1p-30;
  return std::fma(nearly_one, 2 - nearly_one, -1) != 0;
}

ogive_status run_on_cpu(const Call& call, const Job& job) {
  const cpu::Backend* backend = call.backend;
  OGIVE_TRY(check_cpu(call.options, backend));
  if (job.formula.uses_float64() && !has_exact_fma()) {
    return fail(OGIVE_UNSUPPORTED,
                "this call computes in float64, but the C library's fma is inexact");
  }
  if (job.writes_anything()) cpu::run(*backend, job, call.options.executor);
  return OGIVE_OK;
}

ogive_status run_on_cuda(const Call& call, const Job& job) {
  if (call.options.executor != nullptr) {
    return fail(OGIVE_UNSUPPORTED, "executor is for the CPU, but the device is CUDA");
  }
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if (job.formula.has(slot) && !job.aligned(slot, size_of(job.operand[slot].dtype))) {
      return fail(OGIVE_UNSUPPORTED, "on CUDA, the elements of %s must be aligned to their size",
                  call.operand[slot]->name);
    }
  }
  return report(job.writes_anything() ? cuda::launch(job, call.options.stream) : cuda::probe());
}

}  // namespace

ogive_status run(const Call& call) {
  const cpu::DefaultFpState state;
  if (call.options.mask != nullptr) {
    return fail(OGIVE_UNSUPPORTED, "options.mask is for ogive_ffn, and not for element-wise calls");
  }
  Job job;
  OGIVE_TRY(plan(call, job));
  switch (call.options.device) {
    case OGIVE_DEVICE_CPU:
      return run_on_cpu(call, job);
    case OGIVE_DEVICE_CUDA:
      return run_on_cuda(call, job);
    default:
      return unknown_device(call.options.device);
  }
}

}  // namespace ogive

ogive_status ogive_check_device(ogive_device device) {
  if (device == OGIVE_DEVICE_CUDA) return ogive::report(ogive::cuda::probe());
  if (device != OGIVE_DEVICE_CPU) return ogive::unknown_device(device);
  const ogive::cpu::Backend* backend = nullptr;
  return ogive::check_cpu({}, backend);
}
