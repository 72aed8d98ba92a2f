// ogive._core.Tensors: the element-wise calls on PyTorch's tensors.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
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

// `given` has a tensor or None for each Slot in turn, and may stop early.
void run_elementwise(const Host& host, const nb::tuple& fields, std::uint64_t seed,
                     std::int32_t order, const nb::tuple& given) {
  TensorForm form(fields);
  form.options.seed = seed;
  form.options.order = order;
  if (given.size() == 0 || given.size() > kSlotNames.size()) {
    raise(PyExc_TypeError, "a call takes from 1 to %zu operands", kSlotNames.size());
  }
  Slots tensors;
  tensors[kX] = host.floats(given[0], kSlotNames[kX]);
  for (std::size_t slot = kX + 1; slot < given.size(); ++slot) {
    if (given[slot].is_none()) continue;
    tensors[slot] = host.floats(given[slot], kSlotNames[slot], &tensors[kX]);
  }
  for (const auto& [gate, up] : kPackedSlots) {
    if (form.layout != 0 && tensors[gate]) tensors[up] = split(tensors[gate], form.layout);
  }
  run_on(host, form, tensors);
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

// Of two contiguous tensors on the CPU. torch.equal takes longer than an activation does.
bool same_bytes(const Host& host, nb::handle first_object, nb::handle second_object) {
  const Buffer first = host.read(first_object, "the first tensor");
  const Buffer second = host.read(second_object, "the second tensor", &first);
  for (const nb::handle tensor : {first_object, second_object}) {
    if (!on_cpu(first) || !tensor.attr("is_contiguous")().is(Py_True)) return false;
  }
  if (first.dtype != second.dtype || !std::ranges::equal(first.shape(), second.shape())) {
    return false;
  }
  const auto bytes = nb::cast<std::size_t>(first_object.attr("nbytes"));
  return bytes == 0 || std::memcmp(first.data, second.data, bytes) == 0;
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Host> tensors(module, "Tensors");
  tensors.def(nb::init<nb::handle, nb::handle>())
      .def("plain", are_plain)
      .def("run", run_elementwise)
      .def("try_activate", try_activate)
      .def("same_bytes", same_bytes)
      .def_static("check", check_form);
  bind_products(tensors);
}

}  // namespace ogive::python
