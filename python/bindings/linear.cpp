// ogive.linear, ogive.ffn and int8 weights, on NumPy's arrays.
#include "linear.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "api/ffn.hpp"
#include "api/linear.hpp"
#include "api/overlap.hpp"
#include "api/quantized.hpp"
#include "arrays.hpp"

namespace ogive::python {
namespace {

bool is_out_in(nb::handle stored) {
  const std::string_view order = text_from(stored, "stored");
  if (order != "out_in" && order != "in_out") {
    raise(PyExc_ValueError, "stored must be 'out_in' or 'in_out', not %R", stored.ptr());
  }
  return order == "out_in";
}

// ogive._core.Int8Weight: verified bytes, and the array that holds them.
class Int8Weight {
 public:
  explicit Int8Weight(nb::handle data, bool verify = true)
      : bytes_(numpy_input(data, "data", /*quantized=*/true)) {
    if (bytes_.dtype != OGIVE_UINT8 || bytes_.rank != 1 ||
        (bytes_.cols() > 1 && bytes_.strides[0] != 1)) {
      raise(PyExc_TypeError, "data must be a contiguous uint8 array with one axis");
    }
    const ogive_quantized* const weight = open();
    if (verify) check(without_gil([&] { return ogive_quantized_verify(weight); }));
  }

  // The array can be written to, so its header is checked against its length at each use.
  [[nodiscard]] const ogive_quantized* open() const {
    const ogive_quantized* weight = nullptr;
    check(ogive_quantized_open(bytes_.data, bytes_.cols(), &weight));
    return weight;
  }

  [[nodiscard]] std::array<std::int64_t, 2> shape(bool out_in = false) const {
    std::array<std::int64_t, 2> extents = {};
    check(ogive_quantized_shape(open(), &extents[out_in ? 1 : 0], &extents[out_in ? 0 : 1]));
    return extents;
  }

  [[nodiscard]] nb::object dequantize(nb::handle stored) const {
    const bool out_in = is_out_in(stored);
    const Buffer matrix = numpy_empty(shape(out_in), OGIVE_FLOAT32, "the result");
    const Array array = matrix.array();
    const ogive_quantized* const weight = open();
    check(without_gil([&] { return run_dequantize(weight, &array, out_in); }));
    return matrix.owner;
  }

 private:
  Buffer bytes_;
};

// The stored form, in an array that starts on a cache line.
nb::object quantize_weight(nb::handle value, nb::handle stored) {
  constexpr std::int64_t kAlignment = 64;
  const bool out_in = is_out_in(stored);
  const Buffer weight = numpy_input(value, "weight");
  const Array array = weight.array();
  cpu::linear::Matrix matrix = {};
  check(read_weight(&array, "weight", out_in, matrix));
  const std::int64_t bytes = stored_bytes(matrix);
  const Buffer room = numpy_empty(std::array{bytes + kAlignment}, OGIVE_UINT8, "the result");
  const std::int64_t skip = -reinterpret_cast<std::uintptr_t>(room.data) % kAlignment;
  check(without_gil(
      [&] { return run_quantize(&array, out_in, room.data + skip, bytes, ogive_thread_pool()); }));
  return room.owner[nb::slice(skip, skip + bytes)];
}

// The bytes are opened and not verified, which would read the whole table for each look-up.
nb::object look_up(nb::handle data,
                   const nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig>& indices) {
  const Int8Weight table(data, /*verify=*/false);
  const std::array shape = {static_cast<std::int64_t>(indices.size()), table.shape()[0]};
  const Buffer rows = numpy_empty(shape, OGIVE_FLOAT32, "the result");
  const Array array = rows.array();
  const ogive_quantized* const weight = table.open();
  if (without_gil([&] { return run_look_up(weight, indices.data(), &array); }) != OGIVE_OK) {
    raise(PyExc_IndexError, "%s", ogive_last_error());
  }
  return rows.owner;
}

// A long call is cut into slices of tokens, so that Ctrl-C can stop it in between. Each slice gives
// every thread a full batch or more, and about a quarter of a second of work.
std::int64_t count_slices(std::int64_t tokens, double weights) {
  constexpr double kProducts = 1e10;
  const double each = std::max<double>(cpu::linear::kMaxBatch, kProducts / weights);
  return std::max<std::int64_t>(1, std::llround(tokens / (each * ogive_get_num_threads())));
}

// Builds a LinearCall or an FfnCall from Python's arguments, and runs it.
template <class Call>
class Invocation {
 public:
  Invocation(const char* function, nb::handle activation, nb::handle stored)
      : function_(function), has_order_(!stored.is_none()) {
    call.activation = activation_from(activation);
    call.options.executor = ogive_thread_pool();
    call.out_in = has_order_ && is_out_in(stored);
  }

  void read_weight(nb::handle value, const char* name, LayerArrays& layer) {
    if (nb::isinstance<Int8Weight>(value)) {
      layer.quantized = nb::cast<const Int8Weight&>(value).open();
      return;
    }
    layer.weight = keep(value, name);
    if (!has_order_) {
      raise(PyExc_TypeError, "%s() needs stored='out_in' or stored='in_out' for float weights",
            function_);
    }
  }

  const Array* keep(nb::handle value, const char* name) {
    return &arrays_.emplace_back(buffers_.emplace_back(numpy_input(value, name)).array());
  }

  // `mask`, `fast`, or the activation's parameter.
  void read_shared_keyword(std::string_view key, nb::handle value) {
    if (key == "mask") {
      read_mask(value);
    } else if (key == "fast") {
      call.options.fast = static_cast<std::int32_t>(flag_from(value, "fast"));
    } else if (!set_parameter(call.activation, key.data(), value, call.options)) {
      raise(PyExc_TypeError, "%s() got an unexpected keyword argument '%s'", function_, key.data());
    }
  }

  nb::object run(nb::handle x_value, nb::handle out) {
    const Buffer given = numpy_input(x_value, "x");
    Buffer x = given;
    std::int64_t tokens = 1;
    for (int axis = 0; axis + 1 < x.rank; ++axis) tokens *= x.extents[axis];
    if (mask_ && !std::ranges::equal(mask_.shape(), x.shape().first(std::max(x.rank - 1, 0)))) {
      raise(PyExc_ValueError,
            "mask has shape %S, but needs a value for each token of x, of shape %S",
            mask_.owner.attr("shape").ptr(), x.owner.attr("shape").ptr());
    }
    check(size_workspace(call, tokens, sizes_));
    slices_ = count_slices(tokens, sizes_.weights);
    if (!has_evenly_spaced_rows(x.array())) x = numpy_input(x.owner.attr("copy")("C"), "x");
    if (out.is_none()) return compute(x, allocate(x, sizes_.outputs));

    const Buffer y = numpy_output(out, "out");
    if (has_evenly_spaced_rows(y.array())) {
      if (may_replace_an_input(given, y)) slices_ = 1;  // so that Ctrl-C cannot leave it half done
      compute(x, y);
      finish_output(y);
    } else {
      y.owner[nb::ellipsis()] = compute(x, numpy_empty(y.shape(), y.dtype, "out"));
    }
    return y.owner;
  }

  Call call;

 private:
  void read_mask(nb::handle value) {
    const nb::object array = nb::module_::import_("numpy").attr("asarray")(value);
    const nb::object dtype = array.attr("dtype");
    // A float mask may be one that is added to scores, in which zero means the opposite.
    if (!nb::cast<bool>(nb::str("biu").attr("__contains__")(dtype.attr("kind")))) {
      raise(PyExc_TypeError, "mask must hold booleans or integers, not %S", dtype.ptr());
    }
    const nb::object bytes = array.attr("astype")("bool", "C").attr("view")("uint8");
    mask_ = numpy_input(bytes, "mask", /*quantized=*/true);
    call.options.mask = reinterpret_cast<const std::uint8_t*>(mask_.data);
  }

  // Where an input had to be converted, its own memory is no longer known.
  [[nodiscard]] bool may_replace_an_input(const Buffer& x, const Buffer& y) const {
    return x.temporary || std::ranges::any_of(buffers_, &Buffer::temporary) ||
           overlaps(x.array(), y.array());
  }

  static Buffer allocate(const Buffer& x, std::int64_t outputs) {
    std::array<std::int64_t, kMaxRank> extents{};
    std::ranges::copy(x.shape(), extents.begin());
    if (x.rank > 0) extents[x.rank - 1] = outputs;
    return numpy_empty(Shape(extents).first(x.rank), x.dtype, "the result");
  }

  nb::object compute(const Buffer& x, const Buffer& y) const {
    const std::size_t bytes = sizes_.workspace_bytes;
    const std::array size = {static_cast<std::int64_t>(bytes)};
    const Buffer workspace = numpy_empty(size, OGIVE_UINT8, "the workspace");
    const std::array arrays = {x.array(), y.array()};
    Call complete = call;
    complete.x = &arrays.front();
    complete.y = &arrays.back();
    for (std::int64_t slice = 0; slice < slices_; ++slice) {
      if (slice > 0 && PyErr_CheckSignals() != 0) throw nb::python_error();
      complete.tokens = {slice, slices_};
      check(without_gil([&] { return ogive::run(complete, {workspace.data, bytes}); }));
    }
    return y.owner;
  }

  const char* function_;
  bool has_order_;
  MatrixSizes sizes_ = {};
  std::int64_t slices_ = 1;
  Buffer mask_;
  // Deques, because the call points into them.
  std::deque<Buffer> buffers_;
  std::deque<Array> arrays_;
};

// Calls use(name, value) for each keyword that is not None.
template <class Use>
void for_each_keyword(const nb::dict& keywords, Use use) {
  for (const auto [key, value] : keywords) {
    if (!value.is_none()) use(text_from(key, "a keyword"), value);
  }
}

nb::object call_linear(nb::handle activation, nb::handle x, nb::handle weight, nb::handle stored,
                       nb::handle out, const nb::dict& keywords) {
  Invocation<LinearCall> invocation("linear", activation, stored);
  LayerArrays& layer = invocation.call.layer;
  invocation.read_weight(weight, "weight", layer);
  for_each_keyword(keywords, [&](std::string_view key, nb::handle value) {
    if (key != "bias") return invocation.read_shared_keyword(key, value);
    layer.bias = invocation.keep(value, "bias");
  });
  return invocation.run(x, out);
}

nb::object call_ffn(nb::handle activation, nb::handle x, nb::handle up, nb::handle down,
                    nb::handle stored, nb::handle out, const nb::dict& keywords) {
  Invocation<FfnCall> invocation("ffn", activation, stored);
  FfnCall& call = invocation.call;
  invocation.read_weight(up, "up", call.up);
  invocation.read_weight(down, "down", call.down);
  for_each_keyword(keywords, [&](std::string_view key, nb::handle value) {
    if (key == "gate") {
      invocation.read_weight(value, "gate", call.gate);
    } else if (key == "gate_bias") {
      call.gate.bias = invocation.keep(value, "gate_bias");
    } else if (key == "up_bias") {
      call.up.bias = invocation.keep(value, "up_bias");
    } else if (key == "down_bias") {
      call.down.bias = invocation.keep(value, "down_bias");
    } else if (key == "layout") {
      call.layout = layout_from(value);
    } else if (key == "up_offset") {
      call.options.up_offset = number_from(value, "up_offset");
    } else if (key == "limit") {
      call.options.limit = number_from(value, "limit");
      if (call.options.limit == 0) raise(PyExc_ValueError, "limit must be positive, not 0");
    } else {
      invocation.read_shared_keyword(key, value);
    }
  });
  return invocation.run(x, out);
}

}  // namespace

void bind_linear(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Int8Weight>(module, "Int8Weight")
      .def(nb::init<nb::handle>(), any)
      .def_prop_ro("inputs", [](const Int8Weight& weight) { return weight.shape()[0]; })
      .def_prop_ro("outputs", [](const Int8Weight& weight) { return weight.shape()[1]; })
      .def("_dequantize", &Int8Weight::dequantize, any);
  module.def("quantize_weight", quantize_weight, any, any);
  module.def("look_up", look_up, any, nb::arg().noconvert());
  module.def("linear", call_linear, any, any, any, any, any, nb::arg());
  module.def("ffn", call_ffn, any, any, any, any, any, any, nb::arg());
}

}  // namespace ogive::python
