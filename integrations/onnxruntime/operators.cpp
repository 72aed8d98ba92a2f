// Version 1 of the operators of the domain "ogive". docs/onnx.md defines them.
//
// Converted files depend on these names, inputs and attributes. The runtime hides a file's version
// of the domain and ignores attributes that it is not asked for, so new behaviour needs a new name.
#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "ogive/common.hpp"
#include "ogive/linear.h"
#include "runtime.hpp"

namespace ogive::onnx {
namespace {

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

  ogive_options elementwise(const Call& call, const Bias& bias) const {
    auto result = options<ogive_options>(call.executor());
    result.bias = bias.view();
    result.flush = 1;  // a subnormal result would slow the matrix product that reads it
    return result;
  }

 private:
  ogive_activation activation_ = OGIVE_IDENTITY;
  std::optional<float> parameter_;
  bool fast_;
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

// An optional input [batch, tokens] that is zero at padding. The tokens that are not kept cost
// nothing.
class Mask {
 public:
  Mask(const Call& call, std::size_t index, const Tensor& x) {
    const std::optional<Tensor> mask = call.optional_input(index);
    if (!mask) return;
    if (x.shape.size() != 3 || mask->shape != std::vector{x.shape[0], x.shape[1]}) {
      throw std::invalid_argument("the mask has shape " + mask->shape_text() + " but x has " +
                                  x.shape_text());
    }
    const std::int64_t tokens = x.shape[1];
    for (std::int64_t text = 0; text < x.shape[0]; ++text) {
      const float* const row = static_cast<const float*>(mask->data) + text * tokens;
      // A pooler reads position 0, and attention reads every token of a text that has no real one.
      const bool is_empty = std::count(row, row + tokens, 0.0F) == tokens;
      for (std::int64_t i = 0; i < tokens; ++i)
        kept_.push_back(is_empty || i == 0 || row[i] != 0 ? 1 : 0);
    }
  }

  const std::uint8_t* kept() const { return kept_.empty() ? nullptr : kept_.data(); }

 private:
  std::vector<std::uint8_t> kept_;
};

// Activation(x, bias)
class Activation final : public Kernel {
 public:
  explicit Activation(const Node& node) : function_(node) {}

  void compute(Call& call) const override {
    const Tensor x = call.input(0);
    const Bias bias(call, 1);
    const ogive_view in = x.matrix();
    const ogive_view out = call.output(x.shape);
    const ogive_options options = function_.elementwise(call, bias);
    call.finish(ogive_forward(function_.activation(), &in, &out, &options));
  }

 private:
  Function function_;
};

// The shape of a product of the two, by ONNX's rule of broadcasting.
std::vector<std::int64_t> joint_shape(const Tensor& gate, const Tensor& up) {
  std::vector<std::int64_t> shape(std::max(gate.shape.size(), up.shape.size()), 1);
  for (const Tensor* factor : {&gate, &up}) {
    auto joint = shape.rbegin();
    for (auto own = factor->shape.rbegin(); own != factor->shape.rend(); ++own, ++joint) {
      if (*joint == 1) *joint = *own;
      if (*own == 1 || *own == *joint) continue;
      throw std::invalid_argument("gate has shape " + gate.shape_text() + " but up has " +
                                  up.shape_text());
    }
  }
  return shape;
}

// One row of `x`, once that is broadcast to `shape`.
ogive_view row_of(const Tensor& x, const std::vector<std::int64_t>& shape, std::int64_t row) {
  const std::int64_t own_columns = x.matrix().cols;
  std::int64_t offset = 0;
  std::int64_t stride = own_columns;
  for (std::size_t back = 2; back <= x.shape.size(); ++back) {
    const std::int64_t own = x.shape[x.shape.size() - back];
    const std::int64_t joint = shape[shape.size() - back];
    offset += row % joint % own * stride;
    row /= joint;
    stride *= own;
  }
  ogive_view view =
      ogive_dense(static_cast<float*>(x.data) + offset, OGIVE_FLOAT32, 1, shape.back());
  if (own_columns == 1) view.col_stride = 0;
  return view;
}

// Gated(gate, up, gate_bias, up_bias)
class Gated final : public Kernel {
 public:
  explicit Gated(const Node& node) : function_(node) {}

  void compute(Call& call) const override {
    const Tensor gate = call.input(0);
    const Tensor up = call.input(1);
    const Bias gate_bias(call, 2);
    const Bias up_bias(call, 3);
    ogive_options options = function_.elementwise(call, gate_bias);
    options.up_bias = up_bias.view();
    const auto multiply = [&](const ogive_view& a, const ogive_view& b, const ogive_view& y) {
      call.finish(ogive_gated(function_.activation(), &a, &b, &y, &options));
    };
    if (gate.shape == up.shape) return multiply(gate.matrix(), up.matrix(), call.output(up.shape));

    // The runtime does not hold a caller to the names of a graph's axes, so two that were declared
    // alike may differ.
    const std::vector<std::int64_t> shape = joint_shape(gate, up);
    const ogive_view out = call.output(shape);
    for (std::int64_t row = 0; row < out.rows; ++row) {
      float* const results = static_cast<float*>(out.data) + row * out.cols;
      multiply(row_of(gate, shape, row), row_of(up, shape, row),
               ogive_dense(results, OGIVE_FLOAT32, 1, out.cols));
    }
  }

 private:
  Function function_;
};

// Linear(x, weight, bias), and MaskedLinear with a mask after those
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
    const Mask mask(call, 3, x);
    auto options = function_.options<ogive_linear_options>(call.executor());
    options.mask = mask.kept();
    std::size_t bytes = 0;
    check(ogive_linear_workspace(&weights, in.rows, &bytes, &options));
    call.finish(ogive_linear(function_.activation(), &in, &weights, &out, call.workspace(bytes),
                             bytes, &options));
  }

 private:
  Function function_;
  WeightInput weight_;
};

// FeedForward(x, up, down, up_bias, down_bias, gate, gate_bias), and MaskedFeedForward likewise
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
    const Mask mask(call, 7, x);
    auto options = function_.options<ogive_options>(call.executor());
    options.mask = mask.kept();
    std::size_t bytes = 0;
    check(ogive_ffn_workspace(&weights, in.rows, &bytes, &options));
    call.finish(ogive_ffn(function_.activation(), &in, &weights, &out, call.workspace(bytes), bytes,
                          &options));
  }

 private:
  Function function_;
  WeightInput up_, down_, gate_;
};

// Embedding(table, indices)
class Embedding final : public Kernel {
 public:
  explicit Embedding(const Node& node) : table_(node, 0) {}

  void compute(Call& call) const override {
    const Weight table = table_.read(call);
    std::int64_t width = 0;
    std::int64_t length = 0;
    check(ogive_quantized_shape(table.quantized(), &width, &length));
    const Tensor given = call.input(1);
    std::vector<std::int64_t> shape = given.shape;
    shape.push_back(width);
    const ogive_view out = call.output(shape);
    const auto* const first = static_cast<const std::int64_t*>(given.data);
    std::vector<std::int64_t> indices(first, first + out.rows);
    for (std::int64_t& index : indices) {
      if (index < 0 && index >= -length) index += length;  // as in Gather
    }
    check(ogive_quantized_rows(table.quantized(), indices.data(), &out));
  }

 private:
  WeightInput table_;
};

template <class K>
std::unique_ptr<Kernel> create(const Node& node) {
  return std::make_unique<K>(node);
}

}  // namespace

const std::vector<Operator>& operators() {
  constexpr Input kFloats = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, INPUT_OUTPUT_REQUIRED};
  constexpr Input kOptional = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, INPUT_OUTPUT_OPTIONAL};
  // A weight may be of either type.
  constexpr Input kWeight = {ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, INPUT_OUTPUT_REQUIRED};
  constexpr Input kOptionalWeight = {kWeight.type, INPUT_OUTPUT_OPTIONAL};
  constexpr Input kBytes = {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, INPUT_OUTPUT_REQUIRED};
  constexpr Input kIndices = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, INPUT_OUTPUT_REQUIRED};
  static const std::vector<Operator> list = {
      {"Activation", {kFloats, kOptional}, create<Activation>},
      {"Gated", {kFloats, kFloats, kOptional, kOptional}, create<Gated>},
      {"Linear", {kFloats, kWeight, kOptional}, create<Linear>},
      {"FeedForward",
       {kFloats, kWeight, kWeight, kOptional, kOptional, kOptionalWeight, kOptional},
       create<FeedForward>},
      {"MaskedLinear", {kFloats, kWeight, kOptional, kOptional}, create<Linear>},
      {"MaskedFeedForward",
       {kFloats, kWeight, kWeight, kOptional, kOptional, kOptionalWeight, kOptional, kOptional},
       create<FeedForward>},
      {"Embedding", {kBytes, kIndices}, create<Embedding>},
  };
  return list;
}

}  // namespace ogive::onnx
