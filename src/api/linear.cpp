// From a linear call to the problem that a backend runs.
#include "api/linear.hpp"

#include "api/arguments.hpp"
#include "api/error.hpp"
#include "linear/linear.hpp"

namespace ogive {
namespace {

std::size_t workspace_bytes(const CheckedLayer& layer, std::int64_t tokens, std::int64_t threads) {
  return cpu::linear::workspace_bytes(cpu::linear::batch_floats(layer, tokens), tokens, threads);
}

constexpr GrowingStruct kWeights = {"weights", "OGIVE_LINEAR_WEIGHTS_INIT",
                                    offsetof(ogive_linear_weights, bias) + sizeof(void*)};
constexpr GrowingStruct kOptions = {"options", "OGIVE_LINEAR_OPTIONS_INIT",
                                    offsetof(ogive_linear_options, parameter) + sizeof(double)};

// The call that the C functions make.
struct ViewCall : LinearCall {
  ogive_status read(const ogive_linear_weights* weights, const ogive_linear_options* given) {
    ogive_linear_options o = {};
    if (given != nullptr) {
      OGIVE_TRY(read_growing(kOptions, given, std::as_writable_bytes(std::span(&o, 1))));
    }
    options.executor = o.executor;
    options.fast = o.fast;
    options.has_parameter = o.has_parameter;
    options.parameter = o.parameter;
    options.mask = o.mask;
    if (weights == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "weights is null");
    ogive_linear_weights w = {};
    OGIVE_TRY(read_growing(kWeights, weights, std::as_writable_bytes(std::span(&w, 1))));
    layer = {weight.read("weight", w.weight), w.quantized, bias.read("bias", w.bias)};
    return OGIVE_OK;
  }

  ViewArray weight, bias, x_view, y_view;
};

}  // namespace

ogive_status size_workspace(const LinearCall& call, std::int64_t tokens, MatrixSizes& sizes) {
  const cpu::DefaultFpState state;
  const cpu::Backend* backend = call.processor.backend;
  OGIVE_TRY(check_cpu(call.options, backend));
  CheckedLayer layer;
  OGIVE_TRY(layer.read("weight", call.layer, call.out_in));
  sizes = {workspace_bytes(layer, tokens, cpu::linear::count_threads(call.options.executor)),
           layer.outputs(), static_cast<double>(layer.size())};
  return OGIVE_OK;
}

ogive_status run(const LinearCall& call, std::span<std::byte> workspace) {
  const cpu::DefaultFpState state;
  cpu::linear::Processor processor = call.processor;
  OGIVE_TRY(check_cpu(call.options, processor.backend));
  CheckedLayer layer;
  OGIVE_TRY(layer.read("weight", call.layer, call.out_in));
  cpu::linear::Problem problem = {};
  problem.layer = {layer.weight, layer.bias};
  CallTokens tokens = {};
  OGIVE_TRY(read_tokens(call, layer, layer, tokens));
  problem.formula.slots = slot_bits(kX, kY);
  OGIVE_TRY(read_formula(call.activation, call.options, problem.formula));
  OGIVE_TRY(check_memory(call, {&layer}, workspace, workspace_bytes(layer, tokens.x.rows, 1),
                         "ogive_linear_workspace"));
  tokens.compute(problem, [&](const cpu::linear::Problem& kept) {
    cpu::linear::run(processor, kept, workspace, call.options.executor);
  });
  return OGIVE_OK;
}

ogive_status run_linear(ogive_activation activation, const ogive_view* x,
                        const ogive_linear_weights* weights, const ogive_view* y,
                        std::span<std::byte> workspace, const ogive_linear_options* options,
                        cpu::linear::Processor processor) {
  ViewCall call;
  OGIVE_TRY(call.read(weights, options));
  call.activation = activation;
  call.x = call.x_view.read("x", x);
  call.y = call.y_view.read("y", y);
  call.processor = processor;
  return run(call, workspace);
}

}  // namespace ogive

using namespace ogive;

ogive_status ogive_linear(ogive_activation activation, const ogive_view* x,
                          const ogive_linear_weights* weights, const ogive_view* y, void* workspace,
                          size_t workspace_bytes, const ogive_linear_options* options) {
  std::span<std::byte> bytes;
  OGIVE_TRY(read_workspace(workspace, workspace_bytes, bytes));
  return run_linear(activation, x, weights, y, bytes, options, {});
}

ogive_status ogive_linear_workspace(const ogive_linear_weights* weights, int64_t tokens,
                                    size_t* bytes, const ogive_linear_options* options) {
  OGIVE_TRY(check_workspace_query(tokens, bytes));
  ViewCall call;
  OGIVE_TRY(call.read(weights, options));
  MatrixSizes sizes = {};
  OGIVE_TRY(size_workspace(call, tokens, sizes));
  *bytes = sizes.workspace_bytes;
  return OGIVE_OK;
}
