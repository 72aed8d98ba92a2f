// ogive._core.Tensors: linear layers and feed-forward blocks on PyTorch's tensors, through the C
// ABI.
#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "ogive/linear.h"
#include "tensors_host.hpp"

namespace ogive::python {
namespace {

// A row for each position along the leading axes, or nothing if those are not evenly spaced.
std::optional<ogive_view> as_rows(const Buffer& tensor) {
  if (tensor.rank == 0) raise(PyExc_ValueError, "%s must have at least one axis", tensor.name);
  std::int64_t rows = 1;
  std::int64_t stride = 0;
  for (int axis = tensor.rank - 2; axis >= 0; --axis) {
    if (tensor.extents[axis] == 1) continue;
    if (rows == 1) stride = tensor.strides[axis];
    if (tensor.strides[axis] != rows * stride && !tensor.array().empty()) return std::nullopt;
    rows *= tensor.extents[axis];
  }
  const std::int64_t size = size_of(tensor.dtype);
  ogive_view view = ogive_dense(tensor.data, tensor.dtype, rows, tensor.cols());
  view.row_stride = stride / size;
  view.col_stride = tensor.strides[tensor.rank - 1] / size;
  return view;
}

// The tokens of a call, which are copied only if they cannot be viewed as a matrix, and its result.
struct Tokens {
  Tokens(const Host& host, Buffer given, std::int64_t outputs) : input(std::move(given)) {
    if (!on_cpu(input)) raise(PyExc_ValueError, "matrix products run on the CPU alone");
    if (!as_rows(input)) input = host.read(input.owner.attr("contiguous")(), input.name);
    x = as_rows(input).value();
    result = host.empty_rows(input, outputs);
    y = as_rows(host.read(result, "the result")).value();
  }

  Buffer input;
  nb::object result;
  ogive_view x, y;
};

// A bias, or a weight with a row for each input. It may be absent.
class Weight {
 public:
  Weight() = default;

  explicit Weight(const Buffer& tensor, bool in_out = false) {
    if (!tensor) return;
    if (tensor.rank != 1 && tensor.rank != 2) {
      raise(PyExc_ValueError, "%s must have one or two axes, not %d", tensor.name, tensor.rank);
    }
    const ogive_view rows = as_rows(tensor).value();
    view_ = tensor.rank == 1 || in_out ? rows : ogive_transposed(rows);
  }

  [[nodiscard]] const ogive_view* view() const { return view_ ? &*view_ : nullptr; }

  // Keeps the up half, and hands over the gate's.
  void unpack(ogive_layout layout, Weight& gate) {
    if (!view_) return;
    const ogive_view packed = *view_;
    check(ogive_split(&packed, layout, &gate.view_.emplace(), &*view_));
  }

 private:
  std::optional<ogive_view> view_;
};

Buffer floats_or_none(const Host& host, nb::handle tensor, const char* name, const Buffer& x) {
  return tensor.is_none() ? Buffer() : host.floats(tensor, name, &x);
}

// Kept, since the page faults of a fresh one would show in short calls. Its size is bounded.
void* workspace(std::size_t bytes) {
  thread_local std::vector<std::byte> memory;
  memory.resize(std::max(bytes, memory.size()));
  return memory.data();
}

// `weight` is a matrix of floats, or the bytes of int8 weights.
nb::object multiply(const Host& host, TensorForm form, const Buffer& x, const Buffer& weight,
                    const Buffer& bias, bool in_out) {
  Weight matrix;
  const Weight vector(bias);
  ogive_linear_weights weights = OGIVE_LINEAR_WEIGHTS_INIT;
  weights.bias = vector.view();
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  if (weight.dtype == OGIVE_UINT8) {
    if (weight.rank != 1 || weight.strides[0] != 1) {
      raise(PyExc_ValueError, "int8 weights must be a contiguous uint8 tensor with one axis");
    }
    check(ogive_quantized_open(weight.data, weight.cols(), &weights.quantized));
    check(ogive_quantized_shape(weights.quantized, &inputs, &outputs));
  } else {
    matrix = Weight(weight, in_out);
    weights.weight = matrix.view();
    outputs = weights.weight->cols;
  }
  const Tokens tokens(host, x, outputs);
  host.lend(x, form.options);
  ogive_linear_options options = OGIVE_LINEAR_OPTIONS_INIT;
  options.executor = form.options.executor;
  options.fast = form.options.fast;
  options.has_parameter = form.options.has_parameter;
  options.parameter = form.options.parameter;
  options.mask = form.options.mask;

  std::size_t bytes = 0;
  check(ogive_linear_workspace(&weights, tokens.x.rows, &bytes, &options));
  void* const memory = workspace(bytes);
  const Host::Event event(host,
                          weights.quantized != nullptr ? "ogive::matmul_int8" : "ogive::matmul");
  check(without_gil([&] {
    return ogive_linear(form.activation, &tokens.x, &weights, &tokens.y, memory, bytes, &options);
  }));
  return tokens.result;
}

// act(x @ weight.T + bias)
nb::object run_linear(const Host& host, const nb::tuple& fields, nb::handle x_object,
                      nb::handle weight, nb::handle bias) {
  const Buffer x = host.floats(x_object, "x");
  return multiply(host, TensorForm(fields), x, host.read(weight, "weight", &x),
                  floats_or_none(host, bias, "bias", x), false);
}

const std::uint8_t* bytes_of_mask(const Buffer& mask, const Buffer& x) {
  if (mask.dtype != OGIVE_UINT8 || !mask.owner.attr("is_contiguous")().is(Py_True) ||
      !std::ranges::equal(mask.shape(), x.shape().first(x.rank - 1))) {
    raise(PyExc_ValueError, "mask must be contiguous, with a uint8 for each token");
  }
  return reinterpret_cast<const std::uint8_t*>(mask.data);
}

// A layer's call from start to finish. Gives None unless nothing has to be recorded or cast, and
// either the weights are int8, or the shapes agree and all the tensors have one of `float_types`.
nb::object try_linear(const Host& host, const nb::tuple& fields, nb::handle x_object,
                      nb::handle weight_object, nb::handle bias_object, bool in_out,
                      const nb::tuple& float_types, nb::handle mask) {
  const Buffer x = host.untracked(x_object, "x");
  if (!x || x.rank == 0 || x.dtype == OGIVE_FLOAT64) return nb::none();
  const Buffer bias = host.untracked(bias_object, "bias");
  if (!bias_object.is_none() && (!bias || bias.rank != 1)) return nb::none();
  Buffer weight = host.untracked(weight_object, "weight");
  if (!weight) {
    weight = host.plain(weight_object, "weight");
    if (!weight || weight.dtype != OGIVE_UINT8 || !on_cpu(weight)) return nb::none();
  } else if (weight.rank != 2 || weight.extents[in_out ? 0 : 1] != x.cols() ||
             weight.dtype != x.dtype ||
             (bias && (bias.dtype != x.dtype || bias.cols() != weight.extents[in_out ? 1 : 0])) ||
             PySequence_Contains(float_types.ptr(), x_object.attr("dtype").ptr()) != 1 ||
             host.autocasts()) {
    return nb::none();
  }
  TensorForm form(fields);
  if (!mask.is_none()) form.options.mask = bytes_of_mask(host.read(mask, "mask", &x), x);
  return multiply(host, form, x, weight, bias, in_out);
}

// `tuple` is an ogive.torch._block.Weights.
nb::object run_feed_forward(const Host& host, const nb::tuple& fields, nb::handle x_object,
                            const nb::tuple& tuple) {
  TensorForm form(fields);
  const Buffer x = host.floats(x_object, "x");
  const Fields<"Weights"> given{tuple};
  Weight gate(floats_or_none(host, given.get<"gate">(), "the gate's weight", x));
  Weight up(host.floats(given.get<"up">(), "the first weight", &x));
  const Weight down(host.floats(given.get<"down">(), "the last weight", &x));
  Weight gate_bias(floats_or_none(host, given.get<"gate_bias">(), "the gate's bias", x));
  Weight up_bias(floats_or_none(host, given.get<"up_bias">(), "the first bias", x));
  const Weight down_bias(floats_or_none(host, given.get<"down_bias">(), "the last bias", x));
  if (form.layout != 0) {
    up.unpack(form.layout, gate);
    up_bias.unpack(form.layout, gate_bias);
  }
  ogive_ffn_weights weights = OGIVE_FFN_WEIGHTS_INIT;
  weights.gate = gate.view();
  weights.up = up.view();
  weights.down = down.view();
  weights.gate_bias = gate_bias.view();
  weights.up_bias = up_bias.view();
  weights.down_bias = down_bias.view();
  const Tokens tokens(host, x, weights.down->cols);
  host.lend(x, form.options);

  std::size_t bytes = 0;
  check(ogive_ffn_workspace(&weights, tokens.x.rows, &bytes, &form.options));
  void* const memory = workspace(bytes);
  const Host::Event event(host, "ogive::ffn");
  check(without_gil([&] {
    return ogive_ffn(form.activation, &tokens.x, &weights, &tokens.y, memory, bytes, &form.options);
  }));
  return tokens.result;
}

}  // namespace

void bind_products(nb::class_<Host>& tensors) {
  const auto any = nb::arg().none();
  tensors.def("linear", run_linear, nb::arg(), any, any, any)
      .def("try_linear", try_linear, nb::arg(), any, any, any, nb::arg(), nb::arg(), any)
      .def("feed_forward", run_feed_forward);
}

}  // namespace ogive::python
