// ogive._core.peak_arithmetic and peak_reading, which run the loops of loops.hpp on every thread.
#include <atomic>

#include "../arrays.hpp"
#include "../linear.hpp"
#include "linear/schedule.hpp"
#include "loops.hpp"

namespace ogive::python {
namespace {

#define OGIVE_MULTIPLY(target) target::only_multiply,
constexpr decltype(&scalar::only_multiply) kMultiply[] = {OGIVE_CPU_TARGETS(OGIVE_MULTIPLY)};
#define OGIVE_READ(target) target::only_read,
constexpr decltype(&scalar::only_read) kRead[] = {OGIVE_CPU_TARGETS(OGIVE_READ)};

int chosen_target() {
  check(ogive_check_device(OGIVE_DEVICE_CPU));
  return cpu::chosen_backend()->target;
}

std::int64_t peak_arithmetic(nb::handle type) {
  const auto multiply = kMultiply[chosen_target()];
  const ogive_dtype dtype = dtype_from(type);
  std::atomic<std::int64_t> operations = 0;
  cpu::linear::in_parallel(ogive_thread_pool(), ogive_get_num_threads(),
                           [&](std::int64_t /*index*/) { operations += multiply(dtype); });
  return operations;
}

void peak_reading(nb::handle array) {
  const auto read = kRead[chosen_target()];
  const Buffer bytes = numpy_input(array.attr("ravel")().attr("view")("uint8"), "array", true);
  const std::int64_t threads = ogive_get_num_threads();
  const std::int64_t share = bytes.cols() / threads;
  cpu::linear::in_parallel(ogive_thread_pool(), threads,
                           [&](std::int64_t index) { read(bytes.data + index * share, share); });
}

}  // namespace

void bind_peak(nb::module_& module) {
  module.def("peak_arithmetic", peak_arithmetic);
  module.def("peak_reading", peak_reading);
}

}  // namespace ogive::python
