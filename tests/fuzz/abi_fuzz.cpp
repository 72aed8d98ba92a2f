// libFuzzer's entry to the C ABI: any shapes, strides, aliasing and options.
//
// A refused call must write nothing. An accepted one must write only its outputs and, if it is
// element-wise, give the bits that dense, separate copies of its operands give.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "core/job.hpp"
#include "ogive/linear.h"
#include "views.hpp"

namespace ogive::testing {
namespace {

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "%s (the last error was: %s)\n", rule, ogive_last_error());
  std::abort();
}

// Runs the call, and checks that no byte outside the outputs has changed. Returns whether it ran.
template <class Call>
bool run_contained(Views& views, const std::vector<const ogive_view*>& outputs, Call call) {
  std::deque<Bytes> wanted = views.memory();
  const bool ran = call() == OGIVE_OK;
  require(!(ran && views.impossible()), "an impossible view was accepted");
  require(ran || *ogive_last_error() != 0, "a refusal has no message");
  for (const ogive_view* output : outputs) {
    if (!ran || output == nullptr) continue;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const auto start = reinterpret_cast<std::uintptr_t>(views.memory()[i].data());
      if (reinterpret_cast<std::uintptr_t>(output->data) - start >= wanted[i].size()) continue;
      each_element(*output, [&](const unsigned char* at) {
        std::memcpy(&wanted[i][at - views.memory()[i].data()], at, size_of(output->dtype));
      });
    }
  }
  require(views.memory() == wanted, "a byte outside the outputs has changed");
  return ran;
}

ogive_options choose_options(FuzzedDataProvider& data, Views& views) {
  const auto number = [&] {
    using Limits = std::numeric_limits<double>;
    return data.PickValueInArray({0.5, 1.0, -2.0, 1e-300, Limits::infinity(), Limits::quiet_NaN()});
  };
  ogive_options o = OGIVE_OPTIONS_INIT;
  o.fast = static_cast<int>(views.one_in(4));
  o.flush = static_cast<int>(views.one_in(4));
  o.flush_tail = static_cast<int>(views.one_in(8));
  o.precise = static_cast<int>(views.one_in(8));
  if (views.one_in(4)) o.executor = ogive_thread_pool();
  if (views.one_in(16)) o.order = data.ConsumeIntegralInRange(-1, 3);
  if (views.one_in(16)) o.limit = number();
  if (views.one_in(16)) o.up_offset = number();
  if (views.one_in(16)) o.dropout = number();
  if (views.one_in(32)) o.stochastic = 1;
  o.has_parameter = static_cast<int>(views.one_in(16));
  if (o.has_parameter != 0) o.parameter = number();
  return o;
}

// A count of rows or columns. Beside a zero, the other count may be anything.
std::int64_t choose_extent(FuzzedDataProvider& data, Views& views, int most) {
  if (views.one_in(32)) return views.wild();
  return views.one_in(16) ? 0 : data.ConsumeIntegralInRange(1, views.one_in(2) ? most : 4);
}

using Operands = std::array<const ogive_view*, kSlotCount>;

ogive_status call(ogive_activation activation, const Operands& v, ogive_options o) {
  o.bias = v[kBias];
  o.up_bias = v[kUpBias];
  o.slope = v[kSlope];
  o.bias_grad = v[kBiasGrad];
  o.up_bias_grad = v[kUpBiasGrad];
  o.slope_grad = v[kSlopeGrad];
  o.scales = v[kScales];
  if (v[kXGrad] == nullptr) {
    return v[kUp] == nullptr ? ogive_forward(activation, v[kX], v[kY], &o)
                             : ogive_gated(activation, v[kX], v[kUp], v[kY], &o);
  }
  o.output = v[kY];
  if (v[kUp] == nullptr) return ogive_backward(activation, v[kX], v[kGrad], v[kXGrad], &o);
  return ogive_gated_backward(activation, v[kX], v[kUp], v[kGrad], v[kXGrad], v[kUpGrad], &o);
}

Operands choose_operands(FuzzedDataProvider& data, Views& views, ogive_options& o) {
  const std::int64_t rows = choose_extent(data, views, 140);
  const std::int64_t cols = choose_extent(data, views, 300);
  const ogive_dtype dtype = data.ConsumeIntegralInRange(0, kDtypeCount - 1);
  const bool gated = views.one_in(2);
  const bool backward = views.one_in(2);
  Operands v = {};
  const auto add = [&](Slot operand, bool wanted, std::int64_t height) {
    if (!wanted) return;
    const bool in_place = operand >= kY && height == rows && views.one_in(6);
    v[operand] = in_place ? v[data.ConsumeIntegralInRange<int>(kX, kSlope)] : nullptr;
    if (v[operand] == nullptr) v[operand] = views.make(height, cols, dtype);
  };
  add(kX, true, rows);
  add(kUp, gated, rows);
  add(kGrad, backward && !views.one_in(8), rows);
  add(kBias, views.one_in(3), 1);
  add(kUpBias, gated && views.one_in(3), 1);
  add(kSlope, views.one_in(16), 1);
  add(kY, !backward || views.one_in(4), rows);
  add(kXGrad, backward, rows);
  add(kUpGrad, backward && gated, rows);
  add(kBiasGrad, backward && views.one_in(3), 1);
  add(kUpBiasGrad, backward && gated && views.one_in(4), 1);
  add(kSlopeGrad, backward && v[kSlope] != nullptr, 1);
  if (!backward && views.one_in(8)) {
    o.scale_block = views.one_in(2) ? 128 : 0;
    const std::int64_t blocks = cols / 128 + (cols % 128 != 0 ? 1 : 0);
    v[kScales] = views.make(rows, o.scale_block != 0 ? blocks : 1, OGIVE_FLOAT32);
  }
  return v;
}

void fuzz_elementwise(FuzzedDataProvider& data, Views& views, ogive_activation activation) {
  ogive_options o = choose_options(data, views);
  const Operands v = choose_operands(data, views, o);
  std::array<Bytes, kSlotCount> copies;
  std::array<ogive_view, kSlotCount> dense = {};
  Operands separate = {};
  for (int i = 0; i < kSlotCount && !views.impossible(); ++i) {
    if (v[i] == nullptr) continue;
    copies[i] = elements(*v[i]);
    dense[i] = ogive_dense(copies[i].data(), v[i]->dtype, v[i]->rows, v[i]->cols);
    separate[i] = &dense[i];
  }
  if (!run_contained(views, {v.begin() + kY, v.end()}, [&] { return call(activation, v, o); })) {
    return;
  }
  o.executor = nullptr;
  require(call(activation, separate, o) == OGIVE_OK, "the dense copies were refused");
  for (int i = kY; i < kSlotCount; ++i) {
    require(v[i] == nullptr || elements(*v[i]) == copies[i], "the layout changed a result");
  }
}

ogive_dtype choose_matrix_type(FuzzedDataProvider& data) {
  return data.PickValueInArray<ogive_dtype>({OGIVE_FLOAT32, OGIVE_BFLOAT16, OGIVE_FLOAT16});
}

// Quantises a matrix, perhaps damages the bytes, and loads them. Null if either step is refused.
// Bytes that only open, and would fail verification, must still be safe to use.
const ogive_quantized* load_quantized(FuzzedDataProvider& data, Views& views,
                                      const ogive_view* weight, Bytes& stored) {
  std::size_t bytes = 0;
  if (ogive_quantized_size(weight->rows, weight->cols, &bytes) != OGIVE_OK || bytes > 1U << 20) {
    return nullptr;
  }
  stored.resize(bytes);
  if (ogive_quantize_weight(weight, stored.data(), bytes, nullptr) != OGIVE_OK) {
    require(stored == Bytes(bytes), "a refused weight was partly written");
    return nullptr;
  }
  const bool damaged = views.one_in(4);
  for (int edits = damaged ? data.ConsumeIntegralInRange(0, 3) : 0; edits > 0; --edits) {
    const std::size_t last = views.one_in(2) ? 31 : bytes - 1;
    stored[data.ConsumeIntegralInRange<std::size_t>(0, last)] =
        data.ConsumeIntegral<std::uint8_t>();
  }
  if (damaged && views.one_in(4)) {
    stored.resize(data.ConsumeIntegralInRange<std::size_t>(0, 2 * bytes));
    stored.shrink_to_fit();
  }
  const ogive_quantized* opened = nullptr;
  const bool opens = ogive_quantized_open(stored.data(), stored.size(), &opened) == OGIVE_OK;
  const bool sound = opens && ogive_quantized_verify(opened) == OGIVE_OK;
  require(sound || damaged, "freshly quantised weights were refused");
  return opened;
}

// Replaces a view by its quantised form, if that loads.
void quantize(FuzzedDataProvider& data, Views& views, const ogive_view*& weight,
              const ogive_quantized*& quantized, std::deque<Bytes>& stored) {
  if (weight == nullptr || views.impossible()) return;
  quantized = load_quantized(data, views, weight, stored.emplace_back());
  if (quantized != nullptr) weight = nullptr;
}

// Calls run(workspace, bytes) with a workspace of about the size that size(&bytes) gives.
template <class Size, class Run>
void run_in_workspace(FuzzedDataProvider& data, Views& views, const ogive_view* y, Size size,
                      Run run) {
  std::size_t bytes = 0;
  if (size(&bytes) != OGIVE_OK || bytes > 1U << 24) bytes = 64;
  if (views.one_in(16)) bytes /= 2;
  const std::size_t skew = data.ConsumeIntegralInRange(0, 63);
  Bytes workspace(skew + bytes);
  run_contained(views, {y}, [&] { return run(workspace.data() + skew, bytes); });
}

void fuzz_linear(FuzzedDataProvider& data, Views& views, ogive_activation activation) {
  const std::int64_t tokens = choose_extent(data, views, 40);
  const std::int64_t in = choose_extent(data, views, 210);
  const std::int64_t out = views.one_in(4) ? in : choose_extent(data, views, 90);
  const ogive_dtype dtype = choose_matrix_type(data);
  ogive_linear_weights w = OGIVE_LINEAR_WEIGHTS_INIT;
  w.weight = views.make(in, out, dtype);
  std::deque<Bytes> stored;
  if (views.one_in(2)) quantize(data, views, w.weight, w.quantized, stored);
  if (w.quantized != nullptr && views.one_in(4)) {
    const ogive_view* matrix = views.make(in, out, dtype);
    run_contained(views, {matrix}, [&] { return ogive_dequantize_weight(w.quantized, matrix); });
    return;
  }
  if (views.one_in(2)) w.bias = views.make(1, out, dtype);
  const ogive_view* x = views.make(tokens, in, dtype);
  const ogive_view* y = views.one_in(4) ? x : views.make(tokens, out, dtype);
  run_in_workspace(
      data, views, y,
      [&](std::size_t* bytes) { return ogive_linear_workspace(&w, x->rows, bytes, nullptr); },
      [&](void* at, std::size_t bytes) {
        return ogive_linear(activation, x, &w, y, at, bytes, nullptr);
      });
}

void fuzz_ffn(FuzzedDataProvider& data, Views& views, ogive_activation activation) {
  const ogive_options o = choose_options(data, views);
  const std::int64_t tokens = choose_extent(data, views, 70);
  const std::int64_t in = choose_extent(data, views, 70);
  const std::int64_t hidden = choose_extent(data, views, 140);
  const std::int64_t out = views.one_in(2) ? in : choose_extent(data, views, 70);
  const ogive_dtype dtype = choose_matrix_type(data);
  ogive_ffn_weights w = OGIVE_FFN_WEIGHTS_INIT;
  w.up = views.make(in, hidden, dtype);
  w.down = views.make(hidden, out, dtype);
  if (views.one_in(2)) w.gate = views.make(in, hidden, dtype);
  std::deque<Bytes> stored;
  if (views.one_in(3)) {
    quantize(data, views, w.gate, w.quantized_gate, stored);
    quantize(data, views, w.up, w.quantized_up, stored);
    quantize(data, views, w.down, w.quantized_down, stored);
  }
  if (views.one_in(4)) w.gate_bias = views.make(1, hidden, dtype);
  if (views.one_in(2)) w.up_bias = views.make(1, hidden, dtype);
  if (views.one_in(2)) w.down_bias = views.make(1, out, dtype);
  const ogive_view* x = views.make(tokens, in, dtype);
  const ogive_view* y = views.one_in(4) ? x : views.make(tokens, out, dtype);
  run_in_workspace(
      data, views, y,
      [&](std::size_t* bytes) { return ogive_ffn_workspace(&w, x->rows, bytes, &o); },
      [&](void* at, std::size_t bytes) { return ogive_ffn(activation, x, &w, y, at, bytes, &o); });
}

void fuzz_split(FuzzedDataProvider& data, Views& views) {
  const std::int64_t rows = choose_extent(data, views, 8);
  const ogive_view* packed = views.make(rows, choose_extent(data, views, 8), OGIVE_FLOAT32);
  const ogive_layout layout = data.ConsumeIntegralInRange(0, 4);
  ogive_view gate = {};
  ogive_view up = {};
  if (!run_contained(views, {}, [&] { return ogive_split(packed, layout, &gate, &up); })) return;
  std::vector<const unsigned char*> halves;
  std::vector<const unsigned char*> whole;
  for (const ogive_view& half : {gate, up}) {
    each_element(half, [&](const unsigned char* at) { halves.push_back(at); });
  }
  each_element(*packed, [&](const unsigned char* at) { whole.push_back(at); });
  require(std::is_permutation(halves.begin(), halves.end(), whole.begin(), whole.end()),
          "the halves are not the whole");
}

}  // namespace
}  // namespace ogive::testing

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  using namespace ogive::testing;
  FuzzedDataProvider data(bytes, size);
  Views views(data);
  const auto activation = data.ConsumeIntegralInRange<int>(0, OGIVE_ACTIVATION_COUNT);
  if (views.one_in(32)) {
    fuzz_split(data, views);
  } else if (views.one_in(4)) {
    fuzz_ffn(data, views, activation);
  } else if (views.one_in(4)) {
    fuzz_linear(data, views, activation);
  } else {
    fuzz_elementwise(data, views, activation);
  }
  return 0;
}
