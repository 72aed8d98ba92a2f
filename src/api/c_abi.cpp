// The C entry points, which name their views and make a Call.
#include <cinttypes>
#include <initializer_list>

#include "api/arguments.hpp"
#include "api/error.hpp"
#include "api/split.hpp"
#include "cpu/backend.hpp"

namespace ogive {
namespace {

struct Argument {
  Slot slot;
  const char* name;
  const ogive_view* view;
};

ogive_status run_views(ogive_activation activation, std::initializer_list<Argument> arguments,
                       const ogive_options* options) {
  Call call;
  call.activation = activation;
  OGIVE_TRY(read_options(options, call.options));
  ViewArray arrays[kSlotCount];
  for (const Argument& a : arguments) {
    if (a.view == nullptr && a.slot != kGrad) {
      return fail(OGIVE_INVALID_ARGUMENT, "%s is null", a.name);
    }
    call.operand[a.slot] = arrays[a.slot].read(a.name, a.view);
  }
  const ogive_options& o = call.options;
  if (o.output != nullptr && call.operand[kY] != nullptr) {
    return fail(OGIVE_UNSUPPORTED, "output is for backward calls");
  }
  for (const Argument& a : {Argument{kBias, "bias", o.bias},
                            {kUpBias, "up_bias", o.up_bias},
                            {kSlope, "slope", o.slope},
                            {kBiasGrad, "bias_grad", o.bias_grad},
                            {kUpBiasGrad, "up_bias_grad", o.up_bias_grad},
                            {kSlopeGrad, "slope_grad", o.slope_grad},
                            {kY, "output", o.output},
                            {kScales, "scales", o.scales}}) {
    if (a.view != nullptr) call.operand[a.slot] = arrays[a.slot].read(a.name, a.view);
  }
  return run(call);
}

}  // namespace
}  // namespace ogive

using namespace ogive;

ogive_status ogive_forward(ogive_activation activation, const ogive_view* x, const ogive_view* y,
                           const ogive_options* options) {
  return run_views(activation, {{kX, "x", x}, {kY, "y", y}}, options);
}

ogive_status ogive_backward(ogive_activation activation, const ogive_view* x,
                            const ogive_view* grad, const ogive_view* x_grad,
                            const ogive_options* options) {
  return run_views(activation, {{kX, "x", x}, {kGrad, "grad", grad}, {kXGrad, "x_grad", x_grad}},
                   options);
}

ogive_status ogive_gated(ogive_activation activation, const ogive_view* gate, const ogive_view* up,
                         const ogive_view* y, const ogive_options* options) {
  return run_views(activation, {{kX, "gate", gate}, {kUp, "up", up}, {kY, "y", y}}, options);
}

ogive_status ogive_gated_backward(ogive_activation activation, const ogive_view* gate,
                                  const ogive_view* up, const ogive_view* grad,
                                  const ogive_view* gate_grad, const ogive_view* up_grad,
                                  const ogive_options* options) {
  return run_views(activation,
                   {{kX, "gate", gate},
                    {kUp, "up", up},
                    {kGrad, "grad", grad},
                    {kXGrad, "gate_grad", gate_grad},
                    {kUpGrad, "up_grad", up_grad}},
                   options);
}

ogive_status ogive_split(const ogive_view* packed, ogive_layout layout, ogive_view* gate,
                         ogive_view* up) {
  if (packed == nullptr || gate == nullptr || up == nullptr) {
    return fail(OGIVE_INVALID_ARGUMENT, "%s is null",
                packed == nullptr ? "packed"
                : gate == nullptr ? "gate"
                                  : "up");
  }
  if (layout < OGIVE_GATE_FIRST || layout > OGIVE_INTERLEAVED) {
    return fail(OGIVE_INVALID_ARGUMENT,
                "layout is %d, not OGIVE_GATE_FIRST, OGIVE_GATE_SECOND or OGIVE_INTERLEAVED",
                int{layout});
  }
  ViewArray array;
  OGIVE_TRY(check_array(*array.read("packed", packed)));
  if (packed->cols % 2 != 0) {
    return fail(OGIVE_INVALID_ARGUMENT, "packed has an odd number of columns, %" PRId64,
                packed->cols);
  }
  const Halves halves = split_axis(layout, packed->cols, array.empty() ? 0 : packed->col_stride);
  const auto half = [&, whole = *packed](std::int64_t offset) {
    ogive_view view = whole;
    view.cols = halves.extent;
    if (array.empty()) return view;
    view.col_stride = halves.stride;
    view.data = static_cast<std::byte*>(whole.data) + offset * size_of(whole.dtype);
    return view;
  };
  *gate = half(halves.gate_offset);
  *up = half(halves.up_offset);
  return OGIVE_OK;
}

const char* ogive_isa() {
  const cpu::Backend* backend = cpu::chosen_backend();
  return backend != nullptr ? backend->name : nullptr;
}

const char* ogive_version() { return OGIVE_VERSION; }
