// Turns a Python call into an ogive::Call: gathers the inputs, and finds or makes the results.
#include <algorithm>
#include <array>
#include <forward_list>
#include <optional>
#include <string>
#include <utility>

#include "api/split.hpp"
#include "keywords.hpp"
#include "place.hpp"

namespace ogive::python {
namespace {

// Stands for the second slot of an array that is not packed.
constexpr int kNoSlot = -1;

constexpr std::array kOutNames = {"out[0]", "out[1]", "out[2]", "out[3]", "out[4]", "out[5]"};

// Python's own numbers take their type from the other operands, as they do in NumPy.
bool is_weak(nb::handle value) {
  return PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr());
}

ogive_dtype promote(ogive_dtype a, ogive_dtype b) {
  if (a == b) return a;
  if (size_of(a) == size_of(b)) return OGIVE_FLOAT32;
  return size_of(a) > size_of(b) ? a : b;
}

class Invocation {
 public:
  Invocation(const Form& form, const Keywords& keywords, Place place)
      : form_(form), keywords_(keywords), place_(place) {}

  nb::object run(nb::handle x, nb::handle up, nb::handle grad) {
    check_form(up, grad);
    take_inputs(x, up, grad);
    take_column(kBias, packed(kUpBias), keywords_.bias, "bias");
    take_column(kUpBias, kNoSlot, keywords_.up_bias, "up_bias");
    take_column(kSlope, kNoSlot, keywords_.slope, "slope");
    list_results();
    place_results();
    scale_results();
    execute();
    return collect();
  }

 private:
  struct Result {
    int slot;
    int up_slot;  // of the other half, if the array is packed
    const char* name;
    bool allocated = false;
  };

  [[nodiscard]] int packed(int slot) const { return keywords_.layout != 0 ? slot : kNoSlot; }

  Buffer& at(int slot) { return buffers_[slot]; }

  void check_form(nb::handle up, nb::handle grad) const {
    if (!form_.gated) return;
    if (keywords_.layout == 0 && up.is_none()) {
      raise(PyExc_ValueError,
            "pass both gate and up, or one packed array with its layout: 'gate_first', "
            "'gate_second' or 'interleaved'");
    }
    if (keywords_.layout != 0 && !up.is_none()) {
      raise(PyExc_ValueError, "layout describes one packed array, so up must be left out%s",
            form_.backward && grad.is_none() ? " (pass grad by keyword)" : "");
    }
    if (keywords_.layout != 0 && (keywords_.up_bias || keywords_.up_bias_grad)) {
      raise(PyExc_ValueError,
            "with a layout, bias and bias_grad are packed too, so up_bias and up_bias_grad must be "
            "left out");
    }
    if (form_.backward && grad.is_none()) raise(PyExc_TypeError, "gated_backward() needs grad");
  }

  // Leaves the gate's half of a packed array in `slot`, and puts the other in `up_slot`.
  void split(int slot, int up_slot) {
    Buffer& gate = at(slot);
    if (gate.cols() % 2 != 0) {
      raise(PyExc_ValueError, "%s is packed, so its last axis must have an even length, not %lld",
            gate.name, static_cast<long long>(gate.cols()));
    }
    const int last = gate.rank - 1;
    const Halves halves = split_axis(keywords_.layout, gate.extents[last], gate.strides[last]);
    gate.name = half_names_.emplace_front(std::string("half of ") + gate.name).c_str();
    gate.extents[last] = halves.extent;
    gate.strides[last] = halves.stride;
    Buffer& up = at(up_slot) = gate;
    gate.data += halves.gate_offset;
    up.data += halves.up_offset;
  }

  // Takes the inputs that have the call's shape, and settles the type of its results.
  void take_inputs(nb::handle x, nb::handle up, nb::handle grad) {
    const std::array values = {x, up, grad};
    const std::array names = {form_.gated ? "gate" : "x", "up", "grad"};
    std::optional<ogive_dtype> common;
    for (const int slot : {kX, kUp, kGrad}) {
      const nb::handle value = values[slot];
      if (slot != kX && value.is_none()) continue;
      const Buffer& input = at(slot) = place_.input(value, names[slot]);
      if (is_weak(value)) continue;
      const ogive_dtype dtype = is_quantized(value) ? OGIVE_FLOAT32 : input.dtype;
      common = promote(common.value_or(dtype), dtype);
    }
    dtype_ = keywords_.dtype.value_or(common.value_or(OGIVE_FLOAT64));
    for (const int slot : {kX, kUp, kGrad}) {
      if (common && common != OGIVE_FLOAT64 && is_weak(values[slot])) narrow_number(slot);
    }
    if (keywords_.layout != 0) split(kX, kUp);
    spread_scalars();
  }

  // Left as float64, a Python number would make the whole call compute in float64.
  void narrow_number(int slot) {
    const Buffer& number = at(slot);
    at(slot) = place_.input(number.owner.attr("astype")("float32"), number.name);
  }

  // A scalar stands for every element. Nothing else is broadcast.
  void spread_scalars() {
    const Buffer* model = nullptr;
    for (const int slot : {kGrad, kUp, kX}) {
      if (at(slot) && at(slot).rank > 0) model = &at(slot);
    }
    for (const int slot : {kX, kUp, kGrad}) {
      if (model == nullptr || !at(slot) || at(slot).rank > 0) continue;
      Buffer& scalar = at(slot);
      scalar.rank = model->rank;
      scalar.temporary = false;
      std::ranges::copy(model->shape(), scalar.extents.begin());
      std::fill_n(scalar.strides.begin(), scalar.rank, 0);
    }
  }

  void take_column(int slot, int up_slot, nb::handle value, const char* name) {
    if (!value) return;
    at(slot) = place_.input(value, name);
    if (up_slot != kNoSlot) split(slot, up_slot);
  }

  void add_result(bool wanted, const Result& result) {
    if (wanted) results_[result_count_++] = result;
  }

  // In the order in which they are returned.
  void list_results() {
    const bool two_arrays = form_.gated && keywords_.layout == 0;
    add_result(!form_.backward, {kY, kNoSlot, "the result"});
    add_result(form_.backward, {kXGrad, packed(kUpGrad), form_.gated ? "gate_grad" : "x_grad"});
    add_result(form_.backward && two_arrays, {kUpGrad, kNoSlot, "up_grad"});
    add_result(keywords_.bias_grad, {kBiasGrad, packed(kUpBiasGrad), "bias_grad"});
    add_result(keywords_.up_bias_grad, {kUpBiasGrad, kNoSlot, "up_bias_grad"});
    add_result(keywords_.slope_grad, {kSlopeGrad, kNoSlot, "slope_grad"});
    add_result(keywords_.output, {kY, kNoSlot, "output"});
    if (keywords_.scales && form_.backward) {
      raise(PyExc_ValueError, "only forward calls compute scales: give scale as a number");
    }
    add_result(keywords_.scales, {kScales, kNoSlot, "scales"});
  }

  // The array that the caller gave for result `index`, or None.
  [[nodiscard]] nb::handle given(int index) const {
    const nb::handle out = keywords_.out;
    if (!out) return nb::none();
    const bool is_tuple = nb::isinstance<nb::tuple>(out);
    const Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(out.ptr()) : 1;
    if (count != result_count_) {
      raise(PyExc_ValueError,
            "out must be a tuple with an array or None for each result: the call has %d, and out "
            "has %zd",
            result_count_, count);
    }
    return is_tuple ? PyTuple_GET_ITEM(out.ptr(), index) : out;
  }

  static bool has_call_shape(int slot) { return slot == kY || slot == kXGrad || slot == kUpGrad; }

  void place_results() {
    for (int index = 0; index < result_count_; ++index) {
      Result& result = results_[index];
      const nb::handle out = given(index);
      result.allocated = out.is_none();
      const char* out_name = result_count_ == 1 ? "out" : kOutNames[index];
      const Buffer& buffer = at(result.slot) =
          result.allocated ? allocate(result, index == 0) : place_.output(out, out_name);
      if (keywords_.dtype && has_call_shape(result.slot) && buffer.dtype != dtype_) {
        raise(PyExc_TypeError, "dtype is %s, but %s holds %s", name_of(dtype_), buffer.name,
              name_of(buffer.dtype));
      }
      if (is_integer(buffer.dtype) &&
          !(has_call_shape(result.slot) && (keywords_.scale || keywords_.scales))) {
        raise(PyExc_TypeError, "%s holds %s, which cannot hold real numbers without a scale",
              buffer.name, name_of(buffer.dtype));
      }
      if (result.up_slot != kNoSlot) split(result.slot, result.up_slot);
    }
  }

  Buffer allocate(const Result& result, bool first) {
    const Buffer& x = at(kX);
    if (first && x.temporary && x.dtype == dtype_ && keywords_.layout == 0) {
      // The input had to be converted, and its copy can become the result.
      return place_.output(x.owner, result.name);
    }
    if (has_call_shape(result.slot) && result.up_slot == kNoSlot) {
      return place_.empty(x.shape(), dtype_, result.name, x);
    }

    // The others differ from some input in the last axis alone.
    const Buffer* model = &x;
    int rank = x.rank;
    std::int64_t cols = result.up_slot == kNoSlot ? x.cols() : 2 * x.cols();
    ogive_dtype dtype = dtype_;
    if (result.slot == kScales) {
      const std::int32_t block = keywords_.options.scale_block;
      cols = block == 0 ? 1 : divide_up(cols, block);
      dtype = OGIVE_FLOAT32;
    } else if (!has_call_shape(result.slot)) {
      // A sum has the shape and type of the vector that it is the gradient of.
      const int vector = result.slot - kBiasGrad + kBias;
      if (at(vector)) model = &at(vector);
      rank = at(vector) ? model->rank : 1;
      dtype = is_scaled(model->dtype) ? OGIVE_FLOAT32 : model->dtype;
    }
    std::array<std::int64_t, kMaxRank> extents{};
    std::copy_n(model->extents.begin(), std::min(rank, model->rank), extents.begin());
    if (rank > 0) extents[rank - 1] = cols;
    return place_.empty(Shape(extents).first(rank), dtype, result.name, *model);
  }

  // Gives `scale` and `zero_point` to the 8-bit results.
  void scale_results() {
    if (!keywords_.scale && !keywords_.zero_point) return;
    bool applied = false;
    for (const int slot : {kY, kXGrad, kUpGrad}) {
      if (!at(slot) || !is_scaled(at(slot).dtype)) continue;
      at(slot).scale = keywords_.scale.value_or(1);
      at(slot).zero_point = keywords_.zero_point.value_or(0);
      applied = true;
    }
    if (!applied) {
      raise(PyExc_ValueError,
            "scale and zero_point describe an 8-bit result, but this one is %s: set dtype, or "
            "wrap an 8-bit input in ogive.Quantized",
            name_of(at(results_[0].slot).dtype));
    }
  }

  void execute() {
    Call call;
    call.activation = keywords_.activation;
    call.options = keywords_.options;
    place_.direct(call.options);
    std::array<Array, kSlotCount> arrays;
    for (int slot = 0; slot < kSlotCount; ++slot) {
      if (at(slot)) call.operand[slot] = &(arrays[slot] = at(slot).array());
    }
    run_checked(call);
  }

  nb::object finish(const Result& result) {
    const Buffer& buffer = at(result.slot);
    if (!result.allocated) place_.written(buffer);
    return result.allocated ? place_.result(buffer) : buffer.owner;
  }

  nb::object collect() {
    if (result_count_ == 1) return finish(results_[0]);
    nb::object all = owned(PyTuple_New(result_count_));
    for (int index = 0; index < result_count_; ++index) {
      PyTuple_SET_ITEM(all.ptr(), index, finish(results_[index]).release().ptr());
    }
    return all;
  }

  const Form& form_;
  const Keywords& keywords_;
  Place place_;
  ogive_dtype dtype_ = OGIVE_FLOAT32;  // of the results that have the call's shape
  std::array<Buffer, kSlotCount> buffers_;
  std::forward_list<std::string> half_names_;  // so that messages explain the halved shapes
  std::array<Result, kOutNames.size()> results_{};
  int result_count_ = 0;
};

void bind_form(nb::module_& module, Form form) {
  module.def(
      form.name,
      [form](nb::handle activation, nb::handle x, nb::handle up, nb::handle grad,
             const nb::dict& options, nb::handle library) {
        const Keywords keywords = read_keywords(form, activation, options);
        return Invocation(form, keywords, Place(library)).run(x, up, grad);
      },
      nb::arg("activation").none(), nb::arg("x").none(), nb::arg("up").none(),
      nb::arg("grad").none(), nb::arg("options"), nb::arg("library").none());
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  bind_form(module, {"forward", false, false});
  bind_form(module, {"backward", false, true});
  bind_form(module, {"gated", true, false});
  bind_form(module, {"gated_backward", true, true});
  module.def("set_quantized_type", set_quantized_type);
}

}  // namespace ogive::python
