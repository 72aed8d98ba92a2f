"""Rules that merge Ogive's nodes with their neighbours, for ONNX Script's rewriter.

The rewriter applies a rule only if nothing else reads a value that it would remove. The names in a
pattern's `_outputs` become the arguments of its replacement, which returns None to decline.
"""

from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
from onnxscript.rewriter import pattern

from ogive.cli._onnx import values
from ogive.cli._onnx.values import DOMAIN, VERSION, attribute, is_bias, operand, operator, rank
from ogive.cli._onnx.weights import Matrix

Operands = Sequence[ir.Value | None]


def apply(
    model: ir.Model, shape: Callable[..., Any], replacement: Callable[..., Any], **options: Any
) -> None:
    rule = pattern.RewriteRule(shape, replacement, **options)
    pattern.RewriteRuleSet([rule], commute=True).apply_to_model(model)


def emit(op: Any, kind: str, operands: Operands, name: str | None, **attributes: Any) -> ir.Value:
    """One of Ogive's nodes, in a replacement."""
    result: ir.Value = getattr(op, kind)(*operands, _domain=DOMAIN, _version=VERSION, **attributes)
    result.dtype = ir.DataType.FLOAT
    producer(result).name = name
    return result


def producer(value: ir.Value) -> ir.Node:
    node = value.producer()
    assert node is not None
    return node


def _ours(op: Any, kind: str, x: Any, result: str) -> Any:
    """In a pattern, one of Ogive's nodes with `x` as its first operand."""
    return getattr(op, kind)(x, _domain=DOMAIN, _allow_other_inputs=True, _outputs=[result])


def _function(result: ir.Value) -> dict[str, Any]:
    """The attributes of the node that gives it."""
    return {name: item.value for name, item in producer(result).attributes.items()}


def _is_plain(linear: ir.Value) -> bool:
    return bool(attribute(producer(linear), "activation") == "identity")


def _is_size(value: ir.Value | None) -> bool:
    """Whether it holds only lengths of axes, and so not the -1 that Reshape also takes."""
    if (tensor := values.constant(value)) is not None:
        return bool((tensor.numpy() > 0).all())
    node = value.producer() if value else None
    if node and operator(node) == "Concat":
        return all(map(_is_size, node.inputs))
    if node and operator(node) in ("Gather", "Slice", "Squeeze", "Unsqueeze"):
        return _is_size(node.inputs[0])
    return operator(node) == "Shape"


class Fusions:
    def __init__(self, model: ir.Model, matrices: dict[ir.Value, Matrix]) -> None:
        self._model, self._matrices = model, matrices

    def _matrix(self, linear: ir.Value) -> Matrix:
        weight = producer(linear).inputs[1]
        assert weight is not None
        return self._matrices[weight]

    def add_biases_to_layers(self) -> None:
        def replacement(op: Any, x: ir.Value, bias: ir.Value, y: ir.Value) -> Any:
            node = producer(y)
            if operand(node, 2) or not is_bias(bias, self._matrix(y).outputs, rank(y)):
                return None
            return emit(op, "Linear", [x, node.inputs[1], bias], node.name, **_function(y))

        apply(
            self._model, lambda op, x, bias: op.Add(_ours(op, "Linear", x, "y"), bias), replacement
        )

    def add_activations_to_layers(self) -> None:
        def direct(op: Any, x: ir.Value, y: ir.Value, z: ir.Value) -> Any:
            layer = producer(y)
            biases = [bias for bias in (operand(layer, 2), operand(producer(z), 1)) if bias]
            if not _is_plain(y) or len(biases) > 1:
                return None
            return emit(op, "Linear", [x, layer.inputs[1], *biases], layer.name, **_function(z))

        def reshaped(op: Any, x: Any, shape: Any) -> Any:
            between = op.Reshape(_ours(op, "Linear", x, "y"), shape, _outputs=["between"])
            return _ours(op, "Activation", between, "z")

        def before_reshape(
            op: Any, x: ir.Value, shape: ir.Value, y: ir.Value, between: ir.Value, z: ir.Value
        ) -> Any:
            if operand(producer(z), 1) or (fused := direct(op, x, y, z)) is None:
                return None
            fused.name, fused.shape = y.name, y.shape
            result = op.Reshape(fused, shape, **_function(between))
            producer(result).name = producer(between).name
            return result

        apply(
            self._model,
            lambda op, x: _ours(op, "Activation", _ours(op, "Linear", x, "y"), "z"),
            direct,
        )
        apply(self._model, reshaped, before_reshape)

    def _block(self, op: Any, up: ir.Value, down: ir.Value, gate: ir.Value | None = None) -> Any:
        activated = gate or up
        widths = {self._matrix(y).outputs for y in (up, activated)} | {self._matrix(down).inputs}
        if _is_plain(activated) or not _is_plain(down) or len(widths) > 1:
            return None
        first, last = producer(up), producer(down)
        operands = [*first.inputs[:2], last.inputs[1], operand(first, 2), operand(last, 2)]
        if gate:
            operands += producer(gate).inputs[1:]
        return emit(op, "FeedForward", operands, first.name, **_function(activated))

    def make_blocks(self) -> None:
        def plain(op: Any, x: Any) -> Any:
            return _ours(op, "Linear", _ours(op, "Linear", x, "up"), "down")

        def gated(op: Any, x: Any) -> Any:
            hidden = op.Mul(_ours(op, "Linear", x, "gate"), _ours(op, "Linear", x, "up"))
            return _ours(op, "Linear", hidden, "down")

        # GPT-2's layers take matrices, so its hidden tensor is reshaped and reshaped back.
        def reshaped(op: Any, x: Any, there: Any, back: Any) -> Any:
            hidden = op.Reshape(op.Reshape(_ours(op, "Linear", x, "up"), there), back)
            return _ours(op, "Linear", hidden, "down")

        def measured(op: Any, x: Any, shape: Any) -> Any:
            hidden = op.Reshape(_ours(op, "Linear", x, "up"), shape)
            return op.Shape(hidden, _allow_other_attributes=False)

        def known_shape(op: Any, shape: ir.Value, up: ir.Value, **_: Any) -> Any:
            return op.Identity(shape) if not _is_plain(up) and _is_size(shape) else None

        def from_plain(op: Any, up: ir.Value, down: ir.Value, **_: Any) -> Any:
            return self._block(op, up, down)

        def from_gated(op: Any, up: ir.Value, down: ir.Value, gate: ir.Value, **_: Any) -> Any:
            return self._block(op, up, down, gate) if _is_plain(up) else None

        def from_reshaped(op: Any, up: ir.Value, down: ir.Value, **_: Any) -> Any:
            return self._block(op, up, down) if rank(up) == rank(down) == 2 else None

        apply(self._model, gated, from_gated)
        apply(self._model, plain, from_plain)
        apply(self._model, measured, known_shape, remove_nodes=False)
        apply(self._model, reshaped, from_reshaped)

    def make_gated_activations(self) -> None:
        def replacement(op: Any, gate: ir.Value, up: ir.Value, y: ir.Value) -> Any:
            if up is y or not values.same_shape(y, up):
                return None
            node = producer(y)
            return emit(op, "Gated", [gate, up, operand(node, 1)], node.name, **_function(y))

        apply(
            self._model,
            lambda op, gate, up: op.Mul(_ours(op, "Activation", gate, "y"), up),
            replacement,
        )

    def add_biases_to_activations(self) -> None:
        def absorb(kind: str, operand_index: int, bias_index: int) -> None:
            def shape(op: Any, x: Any, bias: Any, first: Any) -> Any:
                operands = [first] * operand_index + [op.Add(x, bias, _outputs=["total"])]
                return getattr(op, kind)(
                    *operands, _domain=DOMAIN, _allow_other_inputs=True, _outputs=["y"]
                )

            def replacement(
                op: Any, x: ir.Value, bias: ir.Value, total: ir.Value, y: ir.Value, **_: Any
            ) -> Any:
                node = producer(y)
                operands = [operand(node, i) for i in range(max(len(node.inputs), bias_index + 1))]
                if operands[bias_index] or operands.count(total) > 1:
                    return None
                if not is_bias(bias, values.features(x), rank(x)):
                    return None
                operands[operand_index], operands[bias_index] = x, bias
                return emit(op, kind, operands, node.name, **_function(y))

            apply(self._model, shape, replacement)

        absorb("Activation", 0, 1)
        absorb("Gated", 0, 2)
        absorb("Gated", 1, 3)
