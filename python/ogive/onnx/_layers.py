"""The rules that turn a product with a constant matrix into a Linear node.

Some undo what the runtime's optimizer did, so that its graphs convert as plain ones do.
"""

import itertools
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from ogive.onnx._rules import Declined, Rule, emit, require
from ogive.onnx._values import (
    DOMAIN,
    VERSION,
    attribute,
    attributes,
    constant,
    features,
    is_bias,
    label,
    operand,
    operator,
    producer,
    rank,
)
from ogive.onnx._weights import Matrix

# A narrower layer gains little, and tends to be one that int8 would spoil, such as the product of
# positions and frequencies in a rotary embedding.
_LEAST_FEATURES = 32
_LEAST_TABLE = 2**20  # values. A smaller one saves little
_RUNTIMES = "com.microsoft"


class MatMulToLinear(Rule):
    kind, domain = "MatMul", ""

    def pattern(self, op: Any, x: Any, weight: Any) -> Any:
        node = getattr(op, self.kind)
        return node(x, weight, _domain=self.domain, _allow_other_inputs=True, _outputs=["result"])

    def rewrite(self, op: Any, x: ir.Value, weight: ir.Value, result: ir.Value) -> Any:
        node = producer(result)
        matrix = Matrix.behind(weight, bool(attribute(node, "transB", 0)))
        if constant(matrix.source) is None and not matrix.source.is_initializer():
            return None  # no layer, but a product of two results, as in attention
        self.check(node, matrix)
        return self.substitute(op, node, x, matrix)

    def check(self, node: ir.Node, matrix: Matrix) -> None:
        job = self.job
        # PyTorch's newer exporter numbers its nodes, and keeps the module's path in the metadata.
        scopes = node.metadata_props.get("pkg.torch.onnx.name_scopes")
        names = [name for name in (node.name, label(node), matrix.source.name, scopes) if name]
        job.skipped |= (skips := {text for text in job.skip if any(text in n for n in names)})
        require(not skips, "the layer is among those to skip")
        is_input = matrix.source.is_graph_input()
        require(not is_input, "the weight is also an input, which a caller may replace")
        is_float = matrix.tensor.dtype == ir.DataType.FLOAT
        require(is_float and len(matrix.tensor.shape) == 2, "the weight is not a float32 matrix")
        is_wide = min(matrix.inputs, matrix.outputs) >= _LEAST_FEATURES
        require(is_wide, f"the layer has under {_LEAST_FEATURES} inputs or outputs")
        is_wanted = job.wanted is None or matrix.source.name in job.wanted
        require(is_wanted, "the choice of layers leaves it out")
        if reason := job.weights.why_not(matrix, node.outputs[0]):
            raise Declined(reason)

    def substitute(self, op: Any, node: ir.Node, x: ir.Value, matrix: Matrix) -> Any:
        return self.linear(op, node, x, matrix)

    def weight(self, matrix: Matrix) -> ir.Value:
        try:
            return self.job.weights.prepare(matrix)
        except ValueError as error:
            raise Declined(f"int8 cannot hold the weight ({error})") from None

    def linear(self, op: Any, node: ir.Node, x: ir.Value, matrix: Matrix, bias: Any = None) -> Any:
        return emit(op, "Linear", node.outputs[0], None, x=x, weight=self.weight(matrix), bias=bias)


class GemmToLinear(MatMulToLinear):
    kind = "Gemm"

    def substitute(self, op: Any, node: ir.Node, x: ir.Value, matrix: Matrix) -> Any:
        is_plain = not attribute(node, "transA", 0) and attribute(node, "alpha", 1) == 1
        require(is_plain, "the Gemm scales or transposes its input")
        if bias := operand(node, 2):
            fits = attribute(node, "beta", 1) == 1 and is_bias(bias, matrix.outputs, 2)
            require(fits, "the Gemm adds something other than a bias")
        y = self.linear(op, node, x, matrix, bias)
        y.shape = ir.Shape([None, matrix.outputs])
        return y


class FusedGemmToLinear(GemmToLinear):
    """The runtime's optimizer makes it of a Gemm and an activation."""

    kind, domain = "FusedGemm", _RUNTIMES

    def substitute(self, op: Any, node: ir.Node, x: ir.Value, matrix: Matrix) -> Any:
        name = attribute(node, "activation")
        require(name in ("Elu", "LeakyRelu", "Relu", "Sigmoid", "Tanh"), f"it is fused with {name}")
        y = super().substitute(op, node, x, matrix)
        return getattr(op, name)(y, alpha=attribute(node, "activation_alpha"))


class FusedMatMulToLinear(MatMulToLinear):
    """The runtime's optimizer makes it of a MatMul and a scale or a Transpose."""

    kind, domain = "FusedMatMul", _RUNTIMES

    def substitute(self, op: Any, node: ir.Node, x: ir.Value, matrix: Matrix) -> Any:
        turns = (attribute(node, name, 0) for name in ("transA", "transBatchA", "transBatchB"))
        require(not any(turns), "the product transposes its input")
        y, scale = self.linear(op, node, x, matrix), attribute(node, "alpha", 1)
        return y if scale == 1 else op.Mul(y, op.Constant(value=ir.tensor(scale, y.dtype)))


class AttentionToLinear(MatMulToLinear):
    """Attention holds the weights of Q, K and V. MultiHeadAttention takes their results."""

    kind, domain = "Attention", _RUNTIMES

    def substitute(self, op: Any, node: ir.Node, x: ir.Value, matrix: Matrix) -> Any:
        bias, mask, past, score_bias = (operand(node, index) for index in range(2, 6))
        settings = attributes(node)
        widths = settings.pop("qkv_hidden_sizes", [matrix.outputs // 3] * 3)
        shared = ("mask_filter_value", "num_heads", "scale", "unidirectional")
        has_more = any(value for name, value in settings.items() if name not in shared)
        require(not (past or has_more), "the Attention has a cache or rotates its tokens")
        require(sum(widths) == matrix.outputs, "the Attention's widths do not add up")
        require(not bias or is_bias(bias, matrix.outputs, 1), "the Attention's bias may change")
        if mask:  # a vector may hold starts as well as lengths, and a column counts as no mask
            holds_lengths = operator(mask.producer()).endswith(
                ("EmbedLayerNormalization", "ReduceSum")
            )
            covers_keys = rank(mask) in (2, 3) and features(mask) != 1
            require(holds_lengths or covers_keys, "the Attention's kind of mask is not known")
        results, biases = [], constant(bias)
        for rows in itertools.pairwise(itertools.accumulate(widths, initial=0)):
            part = biases and op.Constant(value=ir.tensor(biases.numpy()[slice(*rows)]))
            results.append(self.linear(op, node, x, replace(matrix, rows=rows), part))
        given = {name: value for name, value in settings.items() if name in shared}
        return op.MultiHeadAttention(*results, None, mask, score_bias, _domain=_RUNTIMES, **given)


def _is_only_looked_up(table: ir.Value) -> bool:
    return all(
        _is_only_looked_up(reader.outputs[0])
        if reader.op_type in ("Identity", "Transpose")
        else reader.op_type == "Gather"
        for reader in table.consumers()
    )


class GatherToEmbedding(MatMulToLinear):
    """A look-up in a large table. It comes after the layers, since a head may be tied to it."""

    def pattern(self, op: Any, x: Any, weight: Any) -> Any:
        return op.Gather(weight, x, _outputs=["result"])

    def rewrite(self, op: Any, x: ir.Value, weight: ir.Value, result: ir.Value) -> Any:
        node, matrix = producer(result), Matrix.behind(weight, stored_out_in=True)
        table = constant(matrix.source)
        is_table = table is not None and table.size >= _LEAST_TABLE and not attribute(node, "axis")
        if not (self.job.weights.int8 and is_table):
            return None
        self.check(node, matrix)
        require(_is_only_looked_up(matrix.source), "something else needs the table in float32")
        require(not matrix.is_smooth(), "the table's rows follow one another, as positions do")
        indices = x if x.dtype == ir.DataType.INT64 else op.Cast(x, to=ir.DataType.INT64)
        rows = op.Embedding(self.weight(matrix), indices, _domain=DOMAIN, _version=VERSION)
        rows.dtype, producer(rows).name = ir.DataType.FLOAT, node.name
        return rows


class SkipNormApart(Rule):
    """Gives a layer back the bias that the optimizer moved into the normalisation after it.

    That restores the plain graph. In ONNX Runtime 1.32, it is also several times as fast.
    """

    outputs: tuple[str, ...] = ("result",)

    def pattern(self, op: Any, x: Any, skip: Any) -> Any:
        found = op.SkipLayerNormalization(
            x, skip, _domain=_RUNTIMES, _allow_other_inputs=True, _outputs=self.outputs
        )
        return (found[0], found[-1]) if "total" in self.outputs else found

    def rewrite(self, op: Any, x: ir.Value, skip: ir.Value, result: ir.Value, **more: Any) -> Any:
        layers = [y for y in (x, skip) if operator(y.producer()) == f"{DOMAIN}.Linear"]
        require(layers, "it follows no layer that was replaced")
        node = producer(result)
        scale, shift, bias = (operand(node, index) for index in range(2, 5))
        layer, other = (x, skip) if x in layers else (skip, x)
        total = op.Add(op.Add(layer, bias) if bias else layer, other)
        y = op.LayerNormalization(total, scale, shift, epsilon=attribute(node, "epsilon", 1e-12))
        return (y, total) if "total" in more else y


class SkipNormAndSumApart(SkipNormApart):
    """Where the normalisation comes before a block, the sum goes on too."""

    outputs = ("result", "mean", "inverse_deviation", "total")
