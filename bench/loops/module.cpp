// The module ogive._bench._loops: what `ogive bench` and `ogive demo` set the library beside.
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numbers>
#include <vector>

#include "peak.hpp"

namespace ogive::loops {
namespace {

namespace nb = nanobind;

using Bytes = nb::ndarray<std::uint8_t, nb::ro, nb::c_contig, nb::device::cpu>;
using WritableBytes = nb::ndarray<std::uint8_t, nb::c_contig, nb::device::cpu>;
using Floats = nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// Both are ogive._core's. A second pool would spin on the cores that the first one needs.
const ogive_executor* pool = nullptr;
const Peak* peak = nullptr;

std::int64_t threads() { return pool->threads(pool->context); }

template <class Task>
void in_parallel(std::int64_t count, Task task) {
  if (count == 1) return task(0);
  const auto call = [](void* argument, std::int64_t i) { (*static_cast<Task*>(argument))(i); };
  pool->run(pool->context, count, call, &task);
}

using Word [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = std::uint64_t;

constexpr std::int64_t kLineWords = 4;
// So many values fill a whole number of cache lines, whatever their type.
constexpr std::int64_t kStep = kLineWords * sizeof(Word);
constexpr std::uintptr_t kAhead = 2048;  // bytes, as in the kernels

struct Stream {
  std::uint8_t* data;
  std::int64_t lines;  // in each step

  // Calls use(address) on each cache line of a step, and asks for the lines that come later.
  void visit(std::int64_t step, auto use) const {
    std::uint8_t* const first = data + step * lines * kStep;
    for (std::int64_t offset = 0; offset < lines * kStep; offset += kStep) {
      const auto later = reinterpret_cast<std::uintptr_t>(first + offset) + kAhead;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the array
      __builtin_prefetch(reinterpret_cast<void*>(later));
      use(first + offset);
    }
  }
};

struct Movement {
  std::vector<Stream> inputs, outputs;

  void move(std::int64_t step) const {
    // Named words stay in registers, where an array would not.
    Word a = {};
    Word b = {};
    Word c = {};
    Word d = {};
    for (const Stream input : inputs) {
      input.visit(step, [&](const std::uint8_t* line) {
        const auto* words = reinterpret_cast<const Word*>(line);
        a ^= words[0];
        b ^= words[1];
        c ^= words[2];
        d ^= words[3];
      });
    }
    for (const Stream output : outputs) {
      output.visit(step, [&](std::uint8_t* line) {
        auto* words = reinterpret_cast<Word*>(line);
        words[0] = a;
        words[1] = b;
        words[2] = c;
        words[3] = d;
      });
    }
  }
};

template <class Array>
std::vector<Stream> streams_of(const std::vector<Array>& arrays, std::int64_t count) {
  std::vector<Stream> streams;
  for (const Array& array : arrays) {
    const auto size = static_cast<std::int64_t>(array.size());
    if (count <= 0 || count % kStep != 0 || size % count != 0) {
      throw nb::value_error("each array must hold `count` values, a multiple of 64");
    }
    streams.push_back({const_cast<std::uint8_t*>(array.data()), size / count});
  }
  return streams;
}

// Reads every byte of the inputs and writes every byte of the outputs, in one pass. Each array is
// the bytes of `count` values.
void move_bytes(std::int64_t count, const std::vector<Bytes>& inputs,
                const std::vector<WritableBytes>& outputs) {
  const Movement movement = {streams_of(inputs, count), streams_of(outputs, count)};
  const std::int64_t steps = count / kStep;
  const std::int64_t parts = 4 * threads();
  in_parallel(parts, [&](std::int64_t part) {
    const std::int64_t end = steps * (part + 1) / parts;
    for (std::int64_t step = steps * part / parts; step < end; ++step) movement.move(step);
  });
}

// Reads the arrays one after another, with a share of each for every thread.
void read_bytes(const std::vector<Bytes>& arrays) {
  for (const Bytes& array : arrays) {
    const auto* bytes = reinterpret_cast<const std::byte*>(array.data());
    const std::size_t share = array.size() / threads();
    in_parallel(threads(), [&](std::int64_t index) { peak->read(bytes + index * share, share); });
  }
}

// Returns the number of operations that all the threads did.
std::int64_t multiply_at_peak(bool bfloat16) {
  std::atomic<std::int64_t> operations = 0;
  in_parallel(threads(), [&](std::int64_t /*index*/) { operations += peak->multiply(bfloat16); });
  return operations;
}

// The formula as it is usually written, in float32 with the C library's erf.
void textbook_gelu(const Floats& x, const Floats& y) {
  if (x.size() != y.size()) throw nb::value_error("the arrays must be of one size");
  std::transform(x.data(), x.data() + x.size(), y.data(), [](float value) {
    return 0.5F * value * (1 + std::erf(value * (std::numbers::sqrt2_v<float> / 2)));
  });
}

void bind(nb::module_& module) {
  const nb::module_ core = nb::module_::import_("ogive._core");
  pool =
      static_cast<const ogive_executor*>(nb::cast<nb::capsule>(core.attr("thread_pool")()).data());
  const nb::object isa = core.attr("isa")();
#define OGIVE_CHOOSE(target) \
  if (isa.equal(nb::str(#target))) peak = &target::kPeak;
  OGIVE_CPU_TARGETS(OGIVE_CHOOSE)
#undef OGIVE_CHOOSE
  const auto as_it_is = nb::arg().noconvert();
  module.def("move_bytes", move_bytes, nb::arg(), as_it_is, as_it_is);
  module.def("read_bytes", read_bytes, as_it_is);
  module.def("multiply_at_peak", multiply_at_peak);
  module.def("textbook_gelu", textbook_gelu, as_it_is, as_it_is);
}

}  // namespace
}  // namespace ogive::loops

NB_MODULE(_loops, module) { ogive::loops::bind(module); }
