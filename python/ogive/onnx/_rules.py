"""What a rule is, and the rules that put in activations and merge Ogive's nodes.

ONNX Script's rewriter finds each rule's `pattern`, where nothing else reads a value that would be
removed. The pattern's arguments and the names in its `_outputs` become the arguments of `rewrite`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import onnx_ir as ir
from onnxscript.rewriter import pattern

from ogive._identify import GELU_FORMS
from ogive.onnx import _activations, _values
from ogive.onnx._values import DOMAIN, VERSION, attribute, is_bias, label, operator, producer, rank
from ogive.onnx._weights import Matrix, Weights

#: The inputs of each of Ogive's operators.
OPERANDS = {
    "Activation": ("x", "bias"),
    "Gated": ("gate", "up", "gate_bias", "up_bias"),
    "Linear": ("x", "weight", "bias"),
    "FeedForward": ("x", "up", "down", "up_bias", "down_bias", "gate", "gate_bias"),
}
# The runtime runs the others as fast as Ogive does, so they are taken only as part of a layer.
_COSTLY = (*GELU_FORMS, "silu", "swish", "mish")


class Refusal(NamedTuple):
    rule: str
    reason: str
    result: str  # the name of the node's output


@dataclass
class Job:
    """What the rules share while they rewrite one model."""

    model: ir.Model
    weights: Weights
    fast: bool
    skip: Sequence[str]
    wanted: set[str | None] | None  # the names of the weights to take, or None for all
    skipped: set[str] = field(default_factory=set)  # those of `skip` that named a layer


class Declined(Exception):
    """Its message is the reason."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


def operands(result: ir.Value) -> dict[str, ir.Value]:
    """Those that one of Ogive's nodes was given, by name."""
    node = producer(result)
    return {name: x for name, x in zip(OPERANDS[node.op_type], node.inputs, strict=False) if x}


def _is_plain(linear: ir.Value) -> bool:
    return bool(attribute(producer(linear), "activation") == "identity")


def emit(
    op: Any, kind: str, name_of: ir.Value, function_of: ir.Value | None, **given: ir.Value | None
) -> ir.Value:
    """One of Ogive's nodes, with the name of one node and the activation of another, or none."""
    function = (
        _values.attributes(producer(function_of)) if function_of else {"activation": "identity"}
    )
    inputs = [given.get(name) for name in OPERANDS[kind]]
    result: ir.Value = getattr(op, kind)(*inputs, _domain=DOMAIN, _version=VERSION, **function)
    result.dtype, producer(result).name = ir.DataType.FLOAT, producer(name_of).name
    return result


def _ours(op: Any, kind: str, result: str, *first_operands: Any) -> Any:
    """In a pattern, one of Ogive's nodes."""
    node = getattr(op, kind)
    return node(*first_operands, _domain=DOMAIN, _allow_other_inputs=True, _outputs=[result])


class Rule:
    """A pattern ends at `result`, and `rewrite` returns what takes its place."""

    pattern: Any
    rewrite: Any
    removes_nodes: ClassVar[bool] = True

    def __init__(self, job: Job) -> None:
        self.job = job
        self._reasons: dict[ir.Value, str] = {}

    def _attempt(self, op: Any, **matched: Any) -> Any:
        try:
            return self.rewrite(op, **matched)
        except Declined as reason:
            self._reasons[matched["result"]] = str(reason)
            return None

    def _search(self) -> None:
        rule = pattern.RewriteRule(self.pattern, self._attempt, remove_nodes=self.removes_nodes)
        pattern.RewriteRuleSet([rule], commute=True).apply_to_model(self.job.model)

    def apply(self) -> list[Refusal]:
        self._search()
        return [
            Refusal(type(self).__name__, reason, label(producer(result)))
            for result, reason in self._reasons.items()
            if producer(result).graph is not None  # or it was taken with its operands swapped
        ]

    def matrix(self, linear: ir.Value) -> Matrix:
        return self.job.weights.matrices[operands(linear)["weight"]]


class BiasIntoLinear(Rule):
    def pattern(self, op: Any, bias: Any) -> Any:
        return op.Add(_ours(op, "Linear", "layer"), bias, _outputs=["result"])

    def rewrite(self, op: Any, layer: ir.Value, bias: ir.Value, **_: Any) -> Any:
        require(is_bias(bias, self.matrix(layer).outputs, rank(layer)), "what is added is no bias")
        require("bias" not in operands(layer), "the layer has a bias already")
        return emit(op, "Linear", layer, layer, **operands(layer), bias=bias)


class ActivationByValue(Rule):
    """It has no one pattern: `_activations` finds it in any spelling."""

    def _search(self) -> None:
        for graph in list(self.job.model.graphs()):
            for found in reversed(_activations.find(graph)):  # one may read another's result
                self._attempt(graph, found=found, result=found.result)

    def rewrite(self, graph: ir.Graph, found: _activations.Found, result: ir.Value) -> None:
        def is_private(value: ir.Value) -> bool:
            return not value.is_graph_output() and set(value.consumers()) <= set(found.nodes)

        x, last, source = found.x, found.nodes[-1], operator(found.x.producer())
        follows_layer = source == f"{DOMAIN}.Linear" and x.graph is graph and is_private(x)
        if found.function.name not in _COSTLY and not follows_layer:
            return
        inside = [node.outputs[0] for node in found.nodes[:-1]]
        require(not found.distance, f"the function is near {found.function}, but is not it")
        require(all(map(is_private, inside)), "something else reads a value inside the activation")
        types = {x.dtype} | {value.dtype for value in (*inside, result) if value.dtype}
        require(types == {ir.DataType.FLOAT}, "the activation is not known to be in float32")
        require(not found.may_add_axes(), "a constant in the activation may add an axis")
        is_image = source.endswith(("Conv", "BatchNormalization")) or (rank(x) or 0) > 3
        reason = "the runtime has its own layout for activations between convolutions"
        require(follows_layer or not is_image, reason)

        attributes: dict[str, Any] = {"activation": found.function.name}
        if found.function.parameter is not None:
            attributes["parameter"] = found.function.parameter
        if self.job.fast:
            attributes["fast"] = 1
        node = ir.node("Activation", [x, found.bias], attributes, domain=DOMAIN, name=last.name)
        node.metadata_props.update(last.metadata_props)
        node.outputs[0].dtype = ir.DataType.FLOAT
        ir.convenience.replace_nodes_and_values(
            graph, last, found.nodes, [node], [result], node.outputs
        )


class ActivationIntoLinear(Rule):
    def pattern(self, op: Any) -> Any:
        return _ours(op, "Activation", "result", _ours(op, "Linear", "layer"))

    def rewrite(self, op: Any, layer: ir.Value, result: ir.Value) -> Any:
        first, second = operands(layer), operands(result)
        require(_is_plain(layer), "the layer has an activation already")
        require("bias" not in first or "bias" not in second, "each has a bias")
        return emit(op, "Linear", layer, result, **{"bias": second.get("bias"), **first})


class ActivationBeforeReshape(ActivationIntoLinear):
    def pattern(self, op: Any, shape: Any) -> Any:  # type: ignore[override]
        between = op.Reshape(_ours(op, "Linear", "layer"), shape, _outputs=["between"])
        return _ours(op, "Activation", "result", between)

    def rewrite(self, op: Any, layer: ir.Value, result: ir.Value, **reshape: ir.Value) -> Any:
        require("bias" not in operands(result), "the bias is for the reshaped tensor")
        fused = super().rewrite(op, layer, result)
        fused.name, fused.shape = layer.name, layer.shape
        between = producer(reshape["between"])
        moved = op.Reshape(fused, reshape["shape"], **_values.attributes(between))
        producer(moved).name = between.name
        return moved


class PlainBlock(Rule):
    def pattern(self, op: Any) -> Any:
        return _ours(op, "Linear", "result", _ours(op, "Linear", "up"))

    def rewrite(
        self, op: Any, up: ir.Value, result: ir.Value, gate: ir.Value | None = None, **_: Any
    ) -> Any:
        is_block = not _is_plain(gate or up) and _is_plain(result) and (not gate or _is_plain(up))
        require(is_block, "the activations are not where a block has them")
        widths = {self.matrix(y).outputs for y in (up, gate or up)} | {self.matrix(result).inputs}
        require(len(widths) == 1, "the layers' widths differ")
        given: dict[str, ir.Value | None] = {"x": operands(up)["x"]}
        for role, layer in {"up": up, "down": result, "gate": gate}.items():
            parts = operands(layer) if layer else {}
            given |= {role: parts.get("weight"), f"{role}_bias": parts.get("bias")}
        return emit(op, "FeedForward", up, gate or up, **given)


class GatedBlock(PlainBlock):
    def pattern(self, op: Any, x: Any) -> Any:  # type: ignore[override]
        hidden = op.Mul(_ours(op, "Linear", "gate", x), _ours(op, "Linear", "up", x))
        return _ours(op, "Linear", "result", hidden)


class ShapeOfReshape(Rule):
    """Spares the hidden tensor a reader, which would keep `ReshapedBlock` from removing it."""

    removes_nodes = False

    def pattern(self, op: Any, shape: Any) -> Any:
        hidden = op.Reshape(_ours(op, "Linear", "up"), shape)
        return op.Shape(hidden, _allow_other_attributes=False, _outputs=["result"])

    def rewrite(self, op: Any, up: ir.Value, shape: ir.Value, **_: Any) -> Any:
        require(not _is_plain(up), "the tensor is not the hidden one of a block")
        require(_values.holds_sizes(shape), "the shape may hold -1")
        return op.Identity(shape)


class ReshapedBlock(PlainBlock):
    """GPT-2's layers take matrices, so its hidden tensor is reshaped and reshaped back."""

    def pattern(self, op: Any, there: Any, back: Any) -> Any:  # type: ignore[override]
        hidden = op.Reshape(op.Reshape(_ours(op, "Linear", "up"), there), back)
        return _ours(op, "Linear", "result", hidden)

    def rewrite(self, op: Any, up: ir.Value, result: ir.Value, **_: Any) -> Any:  # type: ignore[override]
        require(rank(up) == rank(result) == 2, "the reshapes may not undo each other")
        return super().rewrite(op, up, result)


class GatedActivation(Rule):
    def pattern(self, op: Any, up: Any) -> Any:
        return op.Mul(_ours(op, "Activation", "gate"), up, _outputs=["result"])

    def rewrite(self, op: Any, gate: ir.Value, up: ir.Value, **_: Any) -> Any:
        require(up is not gate, "the activation is squared")
        require(_values.same_shape(gate, up), "the two factors may differ in shape")
        x, bias = map(operands(gate).get, ("x", "bias"))
        return emit(op, "Gated", gate, gate, gate=x, up=up, gate_bias=bias)


class BiasIntoActivation(Rule):
    kind, operand, bias = "Activation", "x", "bias"

    def pattern(self, op: Any, x: Any, bias: Any, other: Any) -> Any:
        before = [other] * OPERANDS[self.kind].index(self.operand)
        return _ours(op, self.kind, "result", *before, op.Add(x, bias, _outputs=["total"]))

    def rewrite(
        self, op: Any, x: ir.Value, bias: ir.Value, total: ir.Value, result: ir.Value, **_: Any
    ) -> Any:
        given = operands(result)
        require(is_bias(bias, _values.features(x), rank(x)), "what is added is no bias")
        require(self.bias not in given, "it has a bias already")
        require(len(total.uses()) == 1, "the sum is read twice")
        return emit(op, self.kind, result, result, **given | {self.operand: x, self.bias: bias})


class BiasIntoGate(BiasIntoActivation):
    kind, operand, bias = "Gated", "gate", "gate_bias"


class BiasIntoUp(BiasIntoActivation):
    kind, operand, bias = "Gated", "up", "up_bias"
