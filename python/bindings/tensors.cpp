// ogive._core.Tensors: the element-wise calls on PyTorch's tensors.
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <utility>

#include "api/arguments.hpp"
#include "api/split.hpp"
#include "tensors_host.hpp"

namespace ogive::python {
namespace {

void check_form(const nb::tuple& fields, bool gated) {
  const TensorForm form(fields);
  Formula formula = {};
  formula.slots = 1U << kX | 1U << kY | (gated ? 1U << kUp : 0);
  check(read_formula(form.activation, form.options, formula));
}

// Whether each is None, or a float tensor that a kernel can read where it lies.
bool are_plain(const Host& host, const nb::args& tensors) {
  return std::all_of(tensors.begin(), tensors.end(), [&host](nb::handle tensor) {
    if (tensor.is_none()) return true;
    const Buffer buffer = host.plain(tensor, "a tensor");
    return buffer && is_float(buffer.dtype);
  });
}

constexpr std::array<const char*, kScales> kSlotNames = {
    "x",          "up",     "grad",    "bias",      "up_bias",      "slope",
    "the result", "x_grad", "up_grad", "bias_grad", "up_bias_grad", "slope_grad"};

// A packed tensor in the first slot of a pair fills both.
constexpr std::array<std::pair<Slot, Slot>, 4> kPackedSlots = {
    {{kX, kUp}, {kBias, kUpBias}, {kXGrad, kUpGrad}, {kBiasGrad, kUpBiasGrad}}};

using Slots = std::array<Buffer, kSlotNames.size()>;

// Leaves the gate's half in `gate`, and returns the other.
Buffer split(Buffer& gate, ogive_layout layout) {
  if (gate.cols() % 2 != 0) {
    raise(PyExc_ValueError, "%s is packed, so its last axis must have an even length, not %lld",
          gate.name, static_cast<long long>(gate.cols()));
  }
  const int last = gate.rank - 1;
  const Halves halves = split_axis(layout, gate.extents[last], gate.strides[last]);
  gate.extents[last] = halves.extent;
  gate.strides[last] = halves.stride;
  Buffer up = gate;
  if (gate.data == nullptr) return up;  // as an empty tensor's may be
  gate.data += halves.gate_offset;
  up.data += halves.up_offset;
  return up;
}

void run_on(const Host& host, const TensorForm& form, const Slots& tensors) {
  Call call = {.activation = form.activation, .options = form.options};
  host.lend(tensors[kX], call.options);
  std::array<Array, kSlotNames.size()> arrays;
  for (std::size_t slot = 0; slot < tensors.size(); ++slot) {
    if (tensors[slot]) call.operand[slot] = &(arrays[slot] = tensors[slot].array());
  }
  const bool backward = call.operand[kXGrad] != nullptr;
  if (backward) call.options.precise = 0;  // which is for the value alone
  const Host::Event event(host, backward ? "ogive::activation_backward" : "ogive::activation");
  run_checked(call);
}

// Where a field of ogive.torch._form.Operands lies, and the slots of that operand and its gradient.
struct Operand {
  std::size_t index;
  Slot input, gradient;
};

std::array<Operand, 5> list_operands(const nb::tuple& tuple) {
  const Fields<"Operands"> fields{tuple};
  return {{{fields.index<"x">(), kX, kXGrad},
           {fields.index<"up">(), kUp, kUpGrad},
           {fields.index<"bias">(), kBias, kBiasGrad},
           {fields.index<"up_bias">(), kUpBias, kUpBiasGrad},
           {fields.index<"slope">(), kSlope, kSlopeGrad}}};
}

// Gathers the tensors of a call, any of which but x may be None, and runs it.
class TensorCall {
 public:
  TensorCall(const Host& host, const nb::tuple& form, const nb::tuple& operands, std::uint64_t seed)
      : host_(host), form_(form) {
    form_.options.seed = seed;
    for (const Operand operand : list_operands(operands))
      put(operand.input, operands[operand.index]);
  }

  void put(Slot slot, nb::handle tensor) {
    if (slot != kX && tensor.is_none()) return;
    tensors_[slot] = host_.floats(tensor, kSlotNames[slot], slot == kX ? nullptr : &tensors_[kX]);
  }

  void run(std::int32_t order) {
    form_.options.order = order;
    for (const auto& [gate, up] : kPackedSlots) {
      if (form_.layout != 0 && tensors_[gate]) tensors_[up] = split(tensors_[gate], form_.layout);
    }
    run_on(host_, form_, tensors_);
  }

 private:
  const Host& host_;
  TensorForm form_;
  Slots tensors_;
};

void run_forward(const Host& host, const nb::tuple& form, const nb::tuple& operands,
                 std::uint64_t seed, nb::handle y) {
  TensorCall call(host, form, operands, seed);
  call.put(kY, y);
  call.run(0);
}

// `gradients` has a tensor or None for each of the operands.
void run_backward(const Host& host, const nb::tuple& form, const nb::tuple& operands,
                  std::uint64_t seed, nb::handle grad, std::int32_t order,
                  const nb::list& gradients) {
  if (gradients.size() != operands.size()) {
    raise(PyExc_TypeError, "each operand needs a gradient, or None");
  }
  TensorCall call(host, form, operands, seed);
  call.put(kGrad, grad);
  for (const Operand operand : list_operands(operands))
    call.put(operand.gradient, gradients[operand.index]);
  call.run(order);
}

// The commonest call from start to finish, since Python would take longer than a small kernel does.
// Gives None unless `operands` are x and perhaps up, on the CPU, and nothing has to be recorded.
nb::object try_activate(const Host& host, const nb::tuple& fields, const nb::args& operands) {
  Slots tensors;
  for (std::size_t slot = 0; slot < operands.size(); ++slot) {
    if (operands[slot].is_none()) continue;
    if (slot > kUp) return nb::none();
    tensors[slot] = host.untracked(operands[slot], kSlotNames[slot]);
    if (!tensors[slot]) return nb::none();
  }
  const TensorForm form(fields);
  if (!tensors[kX] || (tensors[kUp] && tensors[kUp].dtype != tensors[kX].dtype) ||
      form.layout != 0 || form.options.dropout != 0 || form.options.stochastic != 0) {
    return nb::none();
  }
  tensors[kY] = host.read(host.empty_like(operands[0]), kSlotNames[kY]);
  run_on(host, form, tensors);
  return tensors[kY].owner;
}

// Of the bytes of a contiguous tensor on the CPU. It takes less time than an activation does. Each
// step is a bijection of its lane, so a change to one word always shows.
std::uint64_t checksum(const Host& host, nb::handle object) {
  const Buffer tensor = host.read(object, "the tensor");
  if (!on_cpu(tensor) || !object.attr("is_contiguous")().is(Py_True)) {
    raise(PyExc_ValueError, "the tensor must be contiguous and on the CPU");
  }
  const auto mix = [](std::uint64_t state, std::uint64_t word) {
    return std::rotl((state ^ word) * 0x9E3779B97F4A7C15U, 29);
  };
  const auto bytes = nb::cast<std::size_t>(object.attr("nbytes"));
  std::array<std::uint64_t, 6> lanes = {};
  std::size_t at = 0;
  while (at + sizeof lanes <= bytes) {
    for (std::uint64_t& lane : lanes) {
      std::uint64_t word = 0;
      std::memcpy(&word, tensor.data + at, sizeof word);
      lane = mix(lane, word);
      at += sizeof word;
    }
  }
  std::uint64_t result = std::accumulate(lanes.begin(), lanes.end(), std::uint64_t{bytes}, mix);
  for (; at < bytes; ++at) result = mix(result, std::to_integer<std::uint64_t>(tensor.data[at]));
  return result;
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Host> tensors(module, "Tensors");
  tensors.def(nb::init<nb::handle, nb::handle>())
      .def("plain", are_plain)
      .def("run_forward", run_forward)
      .def("run_backward", run_backward, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg())
      .def("try_activate", try_activate)
      .def("checksum", checksum)
      .def_static("check", check_form);
  bind_products(tensors);
}

}  // namespace ogive::python
