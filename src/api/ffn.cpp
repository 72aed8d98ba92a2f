// From a feed-forward call to the problem that a backend runs.
#include "api/ffn.hpp"

#include "api/arguments.hpp"
#include "api/error.hpp"
#include "api/split.hpp"
#include "ffn/ffn.hpp"

namespace ogive {
namespace {

// Refuses those of the element-wise calls, and fills in a null backend.
ogive_status check_options(const ogive_options& o, cpu::linear::Processor& processor) {
  if (o.device != OGIVE_DEVICE_CPU) {
    return fail(OGIVE_UNSUPPORTED, "device is %d, but the feed-forward block runs on the CPU only",
                o.device);
  }
  const std::pair<const char*, bool> others[] = {{"order", o.order != 0},
                                                 {"bias", o.bias != nullptr},
                                                 {"up_bias", o.up_bias != nullptr},
                                                 {"slope", o.slope != nullptr},
                                                 {"bias_grad", o.bias_grad != nullptr},
                                                 {"up_bias_grad", o.up_bias_grad != nullptr},
                                                 {"slope_grad", o.slope_grad != nullptr},
                                                 {"output", o.output != nullptr},
                                                 {"dropout", o.dropout != 0},
                                                 {"seed", o.seed != 0},
                                                 {"offset", o.offset != 0},
                                                 {"stochastic", o.stochastic != 0},
                                                 {"scale_block", o.scale_block != 0},
                                                 {"scales", o.scales != nullptr},
                                                 {"precise", o.precise != 0}};
  for (const auto& [name, set] : others) {
    if (set) {
      return fail(OGIVE_UNSUPPORTED, "options.%s does not apply to the feed-forward block", name);
    }
  }
  return check_cpu(o, processor.backend);
}

// Moves the gate's half of the columns out of `up`.
void unpack(ogive_layout layout, cpu::linear::Matrix& up, cpu::linear::Matrix& gate) {
  const Halves halves = split_axis(layout, up.cols, up.col_stride);
  up.cols = halves.extent;
  up.col_stride = halves.stride;
  gate = up;
  gate.data += halves.gate_offset;
  up.data += halves.up_offset;
}

struct CheckedBlock {
  ogive_status read(const FfnCall& call) {
    OGIVE_TRY(up.read("up", call.up, call.out_in));
    OGIVE_TRY(down.read("down", call.down, call.out_in));
    OGIVE_TRY(call.layout != 0 ? read_packed_gate(call) : read_gate(call));
    gated = call.layout != 0 || call.gate.present();
    const bool quantized = up.format().quantized;
    if (down.format().quantized != quantized || (gated && gate.format().quantized != quantized)) {
      return fail(OGIVE_UNSUPPORTED, "either all of a block's matrices are quantised, or none is");
    }
    return up.require(down.inputs() == up.outputs(), down.described(),
                      call.layout != 0 ? "down needs an input for each pair of outputs of up"
                                       : "down needs an input for each output of up");
  }

  [[nodiscard]] cpu::ffn::Block block() const { return {gate, up, down, gated}; }

  [[nodiscard]] std::size_t workspace_bytes(std::int64_t tokens, std::int64_t threads) const {
    return cpu::linear::workspace_bytes(cpu::ffn::batch_floats(block(), tokens), tokens, threads);
  }

  CheckedLayer gate, up, down;
  bool gated = false;

 private:
  ogive_status read_gate(const FfnCall& call) {
    if (!call.gate.present()) {
      if (call.gate.bias == nullptr) return OGIVE_OK;
      return fail(OGIVE_UNSUPPORTED, "gate_bias is for gated blocks, but there is no gate");
    }
    OGIVE_TRY(gate.read("gate", call.gate, call.out_in));
    return up.require(gate.inputs() == up.inputs() && gate.outputs() == up.outputs(),
                      gate.described(), "they must be the same");
  }

  ogive_status read_packed_gate(const FfnCall& call) {
    if (call.gate.present() || call.gate.bias != nullptr) {
      return fail(
          OGIVE_UNSUPPORTED,
          "with a layout, up and up_bias are packed, so gate and gate_bias must be left out");
    }
    if (up.format().quantized) {
      return fail(OGIVE_UNSUPPORTED,
                  "a layout is for float weights: quantise the gate and up separately");
    }
    if (up.outputs() % 2 != 0) {
      return fail(OGIVE_INVALID_ARGUMENT,
                  "up has shape %s, but being packed it needs an even number of outputs, and "
                  "matrices are %s",
                  ShapeText(call.up.weight->shape, 2).text,
                  call.out_in ? "[out, in]" : "[in, out]");
    }
    unpack(call.layout, up.weight, gate.weight);
    unpack(call.layout, up.bias, gate.bias);
    return OGIVE_OK;
  }
};

constexpr GrowingStruct kWeights = {"weights", "OGIVE_FFN_WEIGHTS_INIT",
                                    offsetof(ogive_ffn_weights, down_bias) + sizeof(void*)};

// The call that the C functions make.
struct ViewCall : FfnCall {
  ogive_status read(const ogive_ffn_weights* weights, const ogive_options* given) {
    OGIVE_TRY(read_options(given, options));
    if (weights == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "weights is null");
    ogive_ffn_weights w = {};
    OGIVE_TRY(read_growing(kWeights, weights, std::as_writable_bytes(std::span(&w, 1))));
    gate = {keep("gate", w.gate), w.quantized_gate, keep("gate_bias", w.gate_bias)};
    up = {keep("up", w.up), w.quantized_up, keep("up_bias", w.up_bias)};
    down = {keep("down", w.down), w.quantized_down, keep("down_bias", w.down_bias)};
    return OGIVE_OK;
  }

  const Array* keep(const char* name, const ogive_view* view) {
    return arrays_[used_++].read(name, view);
  }

 private:
  ViewArray arrays_[8];
  int used_ = 0;
};

}  // namespace

ogive_status size_workspace(const FfnCall& call, std::int64_t tokens, MatrixSizes& sizes) {
  const cpu::DefaultFpState state;
  cpu::linear::Processor processor = call.processor;
  OGIVE_TRY(check_options(call.options, processor));
  CheckedBlock layers;
  OGIVE_TRY(layers.read(call));
  sizes = {layers.workspace_bytes(tokens, cpu::linear::count_threads(call.options.executor)),
           layers.down.outputs(),
           (layers.gated ? 2.0 : 1.0) * static_cast<double>(layers.up.size()) +
               static_cast<double>(layers.down.size())};
  return OGIVE_OK;
}

ogive_status run(const FfnCall& call, std::span<std::byte> workspace) {
  const cpu::DefaultFpState state;
  cpu::linear::Processor processor = call.processor;
  OGIVE_TRY(check_options(call.options, processor));
  CheckedBlock layers;
  OGIVE_TRY(layers.read(call));
  cpu::ffn::Problem problem = {};
  problem.block = layers.block();
  CallTokens tokens = {};
  OGIVE_TRY(read_tokens(call, layers.up, layers.down, tokens));
  problem.formula.slots = slot_bits(kX, kY) | (layers.gated ? slot_bits(kUp) : 0);
  OGIVE_TRY(read_formula(call.activation, call.options, problem.formula));
  OGIVE_TRY(check_memory(call, {&layers.gate, &layers.up, &layers.down}, workspace,
                         layers.workspace_bytes(tokens.x.rows, 1), "ogive_ffn_workspace"));
  tokens.compute(problem, [&](const cpu::ffn::Problem& kept) {
    cpu::ffn::run(processor, kept, workspace, call.options.executor);
  });
  return OGIVE_OK;
}

ogive_status run_ffn(ogive_activation activation, const ogive_view* x,
                     const ogive_ffn_weights* weights, const ogive_view* y,
                     std::span<std::byte> workspace, const ogive_options* options,
                     cpu::linear::Processor processor) {
  ViewCall call;
  OGIVE_TRY(call.read(weights, options));
  call.activation = activation;
  call.x = call.keep("x", x);
  call.y = call.keep("y", y);
  call.processor = processor;
  return run(call, workspace);
}

}  // namespace ogive

using namespace ogive;

ogive_status ogive_ffn(ogive_activation activation, const ogive_view* x,
                       const ogive_ffn_weights* weights, const ogive_view* y, void* workspace,
                       size_t workspace_bytes, const ogive_options* options) {
  std::span<std::byte> bytes;
  OGIVE_TRY(read_workspace(workspace, workspace_bytes, bytes));
  return run_ffn(activation, x, weights, y, bytes, options, {});
}

ogive_status ogive_ffn_workspace(const ogive_ffn_weights* weights, int64_t tokens, size_t* bytes,
                                 const ogive_options* options) {
  OGIVE_TRY(check_workspace_query(tokens, bytes));
  ViewCall call;
  OGIVE_TRY(call.read(weights, options));
  MatrixSizes sizes = {};
  OGIVE_TRY(size_workspace(call, tokens, sizes));
  *bytes = sizes.workspace_bytes;
  return OGIVE_OK;
}
