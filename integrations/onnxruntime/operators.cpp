// Version 1 of the operators of the domain "ogive". docs/onnx.md defines them.
//
// Converted files depend on these names, inputs and attributes. The runtime hides a file's version
// of the domain and ignores attributes that it is not asked for, so new behaviour needs a new name.
#include <atomic>
#include <stdexcept>

#include "ogive/common.hpp"
#include "ogive/linear.h"
#include "runtime.hpp"

namespace ogive::onnx {
namespace {

// The attributes that every operator has.
class Function {
 public:
  explicit Function(const Node& node)
      : parameter_(node.float_attribute("parameter")),
        fast_(node.int_attribute("fast").value_or(0) != 0) {
    check(ogive_activation_from_name(node.string_attribute("activation").c_str(), &activation_));
    // A trial on one number refuses a wrong parameter when the model is loaded.
    float number = 0;
    const ogive_view x = ogive_dense(&number, OGIVE_FLOAT32, 1, 1);
    const auto trial = options<ogive_options>(nullptr);
    check(ogive_forward(activation_, &x, &x, &trial));
  }

  ogive_activation activation() const { return activation_; }

  template <class Options>
  Options options(const ogive_executor* executor) const {
    Options options{};
    options.size = sizeof options;
    options.executor = executor;
    options.fast = fast_;
    options.has_parameter = parameter_.has_value();
    options.parameter = parameter_.value_or(0);
    return options;
  }

 private:
  ogive_activation activation_ = OGIVE_IDENTITY;
  std::optional<float> parameter_;
  bool fast_;
};

// An optional input of one row.
class Bias {
 public:
  Bias(const Call& call, std::size_t index) {
    if (const std::optional<Tensor> tensor = call.optional_input(index)) view_ = tensor->matrix();
  }
  const ogive_view* view() const { return view_ ? &*view_ : nullptr; }

 private:
  std::optional<ogive_view> view_;
};

// A weight matrix: float32 [out, in], or the bytes of an int8 one. Empty if the input is absent.
class Weight {
 public:
  explicit Weight(const std::optional<Tensor>& tensor) {
    if (!tensor) return;
    const std::size_t rank = tensor->shape.size();
    if (tensor->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT && rank == 2) {
      view_ = ogive_transposed(tensor->matrix());
      outputs_ = view_->cols;
    } else if (tensor->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 && rank == 1) {
      std::int64_t inputs = 0;
      check(ogive_quantized_open(tensor->data, tensor->shape[0], &quantized_));
      check(ogive_quantized_shape(quantized_, &inputs, &outputs_));
    } else {
      throw std::invalid_argument(
          "a weight must be float32 with two axes or uint8 with one, but has ONNX type " +
          std::to_string(tensor->type) + " and shape " + tensor->shape_text());
    }
  }

  const ogive_view* view() const { return view_ ? &*view_ : nullptr; }
  const ogive_quantized* quantized() const { return quantized_; }

  // The shape of x times this matrix.
  std::vector<std::int64_t> product_shape(const Tensor& x) const {
    if (x.shape.empty()) throw std::invalid_argument("x must have an axis of features");
    std::vector<std::int64_t> shape = x.shape;
    shape.back() = outputs_;
    return shape;
  }

 private:
  std::optional<ogive_view> view_;
  const ogive_quantized* quantized_ = nullptr;
  std::int64_t outputs_ = 0;
};

// A node's weight input. The weight is read where the runtime holds it, and never copied.
class WeightInput {
 public:
  WeightInput(const Node& node, std::size_t index) : index_(index) {
    verify(Weight(node.constant_input(index)));
  }

  Weight read(const Call& call) const {
    const Weight weight(call.optional_input(index_));
    verify(weight);  // inside a subgraph, an outer graph's weight is first seen here
    return weight;
  }

 private:
  void verify(const Weight& weight) const {
    if (weight.quantized() == nullptr || weight.quantized() == verified_) return;
    check(ogive_quantized_verify(weight.quantized()));
    verified_ = weight.quantized();
  }

  std::size_t index_;
  mutable std::atomic<const ogive_quantized*> verified_ = nullptr;
};

// Activation(x, bias) and Gated(gate, up, gate_bias, up_bias).
template <bool kGated>
class Elementwise final : public Kernel {
 public:
  explicit Elementwise(const Node& node) : function_(node) {}

  void compute(Call& call) const override {
    const Tensor x = call.input(0);
    const Bias bias(call, kGated ? 2 : 1);
    const ogive_view in = x.matrix();
    const ogive_view out = call.output(x.shape);
    auto options = function_.options<ogive_options>(call.executor());
    options.bias = bias.view();
    options.flush = 1;  // a subnormal result would slow the matrix product that reads it
    if constexpr (kGated) {
      const Tensor up = call.input(1);
      if (up.shape != x.shape) {
        throw std::invalid_argument("gate has shape " + x.shape_text() + " but up has " +
                                    up.shape_text());
      }
      const ogive_view up_view = up.matrix();
      const Bias up_bias(call, 3);
      options.up_bias = up_bias.view();
      call.finish(ogive_gated(function_.activation(), &in, &up_view, &out, &options));
    } else {
      call.finish(ogive_forward(function_.activation(), &in, &out, &options));
    }
  }

 private:
  Function function_;
};

// Linear(x, weight, bias)
class Linear final : public Kernel {
 public:
  explicit Linear(const Node& node) : function_(node), weight_(node, 1) {}

  void compute(Call& call) const override {
    const Tensor x = call.input(0);
    const Weight weight = weight_.read(call);
    const Bias bias(call, 2);
    ogive_linear_weights weights = OGIVE_LINEAR_WEIGHTS_INIT;
    weights.weight = weight.view();
    weights.quantized = weight.quantized();
    weights.bias = bias.view();

    const ogive_view in = x.matrix();
    const ogive_view out = call.output(weight.product_shape(x));
    const auto options = function_.options<ogive_linear_options>(call.executor());
    std::size_t bytes = 0;
    check(ogive_linear_workspace(&weights, in.rows, &bytes, &options));
    call.finish(ogive_linear(function_.activation(), &in, &weights, &out, call.workspace(bytes),
                             bytes, &options));
  }

 private:
  Function function_;
  WeightInput weight_;
};

// FeedForward(x, up, down, up_bias, down_bias, gate, gate_bias)
class FeedForward final : public Kernel {
 public:
  explicit FeedForward(const Node& node)
      : function_(node), up_(node, 1), down_(node, 2), gate_(node, 5) {}

  void compute(Call& call) const override {
    const Tensor x = call.input(0);
    const Weight up = up_.read(call);
    const Weight down = down_.read(call);
    const Weight gate = gate_.read(call);
    const Bias up_bias(call, 3);
    const Bias down_bias(call, 4);
    const Bias gate_bias(call, 6);
    ogive_ffn_weights weights = OGIVE_FFN_WEIGHTS_INIT;
    weights.up = up.view();
    weights.down = down.view();
    weights.gate = gate.view();
    weights.quantized_up = up.quantized();
    weights.quantized_down = down.quantized();
    weights.quantized_gate = gate.quantized();
    weights.up_bias = up_bias.view();
    weights.down_bias = down_bias.view();
    weights.gate_bias = gate_bias.view();

    const ogive_view in = x.matrix();
    const ogive_view out = call.output(down.product_shape(x));
    const auto options = function_.options<ogive_options>(call.executor());
    std::size_t bytes = 0;
    check(ogive_ffn_workspace(&weights, in.rows, &bytes, &options));
    call.finish(ogive_ffn(function_.activation(), &in, &weights, &out, call.workspace(bytes), bytes,
                          &options));
  }

 private:
  Function function_;
  WeightInput up_, down_, gate_;
};

template <class K>
std::unique_ptr<Kernel> create(const Node& node) {
  return std::make_unique<K>(node);
}

}  // namespace

const std::vector<Operator>& operators() {
  static const std::vector<Operator> list = {
      {"Activation", "Ff", create<Elementwise<false>>},
      {"Gated", "FFff", create<Elementwise<true>>},
      {"Linear", "FWf", create<Linear>},
      {"FeedForward", "FWWffwf", create<FeedForward>},
  };
  return list;
}

}  // namespace ogive::onnx
