"""Puts Ogive's operators in a model.

Each matrix product with a constant becomes a Linear node, and each activation an Activation node.
The rules in `fusions` then merge them.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from ogive.cli._onnx import activations, fusions, values
from ogive.cli._onnx.activations import Found
from ogive.cli._onnx.values import DOMAIN, VERSION, attribute, label, operand, operator
from ogive.cli._onnx.weights import Matrix, Weights

# A narrower layer gains little, and tends to be one that int8 would spoil, such as the product of
# positions and frequencies in a rotary embedding.
_LEAST_FEATURES = 32
# The runtime runs the others as fast as Ogive does, so they are taken only as part of a layer.
_COSTLY = (*activations.GELU_FORMS, "silu", "swish", "mish")
# Other operators whose second input may be the weight of a linear layer.
_FUSED = ("Attention", "Einsum", "FusedGemm", "FusedMatMul", "GemmFastGelu")
_QUANTIZED = (
    "Quantize",
    "Dequantize",
    "QLinear",
    "Integer",
    "NBits",
    "Bnb4",
    "QAttention",
    "QGemm",
)


@dataclass(frozen=True)
class Settings:
    int8: bool = False
    fast: bool = False
    layers: str | None = None  # "none", "blocks" or "all"
    skip: Sequence[str] = ()


#: For each reason, the nodes that were left as they were.
Left = dict[str, list[str]]


def _follows_layer(value: ir.Value, nodes: list[ir.Node]) -> bool:
    """Whether one of Ogive's layers gives it, and only `nodes` read it."""
    node = value.producer()
    if node is None or node.graph is not nodes[0].graph or value.is_graph_output():
        return False
    if not set(value.consumers()) <= set(nodes):
        return False
    return operator(node) == f"{DOMAIN}.Linear"


def _is_image(value: ir.Value) -> bool:
    convolution = operator(value.producer()).endswith(("Conv", "BatchNormalization"))
    return convolution or (values.rank(value) or 0) > 3


class _Rewrite:
    def __init__(
        self, model: ir.Model, settings: Settings, wanted: Callable[[Matrix], bool]
    ) -> None:
        self.model, self.settings, self.wanted = model, settings, wanted
        self.weights = Weights(model, settings.int8)
        self.left: Left = defaultdict(list)
        self.unused_skips = set(settings.skip)

    def _why_not_layer(self, node: ir.Node, matrix: Matrix) -> str | None:
        # PyTorch's newer exporter numbers its nodes, and keeps the module's path in the metadata.
        scopes = node.metadata_props.get("pkg.torch.onnx.name_scopes")
        names = [name for name in (node.name, label(node), matrix.source.name, scopes) if name]
        if skips := {text for text in self.settings.skip if any(text in name for name in names)}:
            self.unused_skips -= skips
            return "--skip names the layer"
        if matrix.source.is_graph_input():
            return "the weight is also an input, which a caller may replace"
        if matrix.tensor.dtype != ir.DataType.FLOAT or len(matrix.tensor.shape) != 2:
            return "the weight is not a float32 matrix"
        if min(matrix.inputs, matrix.outputs) < _LEAST_FEATURES:
            return f"the layer has under {_LEAST_FEATURES} inputs or outputs"
        if attribute(node, "transA", 0) or attribute(node, "alpha", 1) != 1:
            return "the Gemm scales or transposes its input"
        bias = operand(node, 2)
        if bias and (
            attribute(node, "beta", 1) != 1 or not values.is_bias(bias, matrix.outputs, 2)
        ):
            return "the Gemm adds something other than a bias"
        return None if self.wanted(matrix) else "the layer is not among those that --layers takes"

    def _layer(self, op: Any, x: ir.Value, weight: ir.Value, y: ir.Value) -> ir.Value | None:
        node = fusions.producer(y)
        matrix = Matrix.behind(weight, bool(attribute(node, "transB", 0)))
        if values.constant(matrix.source) is None and not matrix.source.is_initializer():
            return None  # a product of two results, as in attention
        if reason := self._why_not_layer(node, matrix):
            self.left[reason].append(label(node))
            return None
        if node.op_type == "Gemm" and y.shape is None:
            y.shape = ir.Shape([None, matrix.outputs])
        operands = [x, self.weights.prepare(matrix), *node.inputs[2:]]
        return fusions.emit(op, "Linear", operands, node.name, activation="identity")

    def _why_not_activation(self, found: Found) -> str | None:
        results = [node.outputs[0] for node in found.nodes]
        if found.distance:
            return f"the function is near {found.function}, but is not it"
        if any(
            value.is_graph_output() or not set(value.consumers()) <= set(found.nodes)
            for value in results[:-1]
        ):
            return "something else reads a value inside the activation"
        types = {value.dtype for value in (found.x, *results)} - {None}
        if types != {ir.DataType.FLOAT} or found.x.dtype is None:
            return "the activation is not known to be in float32"
        if activations.adds_axes(found):
            return "a constant in the activation may add an axis"
        if _is_image(found.x) and not _follows_layer(found.x, found.nodes):
            return "the runtime has its own layout for activations between convolutions"
        return None

    def _activation(self, graph: ir.Graph, found: Found) -> None:
        last = found.nodes[-1]
        if found.function.name not in _COSTLY and not _follows_layer(found.x, found.nodes):
            return
        if reason := self._why_not_activation(found):
            self.left[reason].append(label(last))
            return
        attributes: dict[str, Any] = {"activation": found.function.name}
        if found.function.parameter is not None:
            attributes["parameter"] = found.function.parameter
        if self.settings.fast:
            attributes["fast"] = 1
        node = ir.node(
            "Activation", [found.x, found.bias], attributes, domain=DOMAIN, name=last.name
        )
        node.metadata_props.update(last.metadata_props)
        node.outputs[0].dtype = ir.DataType.FLOAT
        ir.convenience.replace_nodes_and_values(
            graph, last, found.nodes, [node], [found.result], node.outputs
        )
        self.model.opset_imports[DOMAIN] = VERSION

    def run(self) -> None:
        def product(kind: str) -> Callable[..., Any]:
            return lambda op, x, weight: getattr(op, kind)(
                x, weight, _allow_other_inputs=True, _outputs=["y"]
            )

        model = self.model
        rules = fusions.Fusions(model, self.weights.matrices)
        for kind in ("MatMul", "Gemm"):
            fusions.apply(model, product(kind), self._layer)
        for node in model.graph.all_nodes():
            if node.op_type in _FUSED and values.constant(operand(node, 1)) is not None:
                self.left[f"the weight is inside {operator(node)}"].append(label(node))
        if self.unused_skips:
            raise ValueError(f"--skip {min(self.unused_skips)!r} names no linear layer")
        rules.add_biases_to_layers()
        for graph in list(model.graphs()):
            for found in reversed(activations.find(graph)):  # one may read another's result
                self._activation(graph, found)
        RemoveUnusedNodesPass()(model)
        rules.add_activations_to_layers()
        rules.make_blocks()
        rules.make_gated_activations()
        rules.add_biases_to_activations()


def _weights_of_blocks(model: ir.Model, settings: Settings) -> set[str | None]:
    """Their names, from a trial on a copy of the graph."""
    trial = _Rewrite(model.clone(), replace(settings, int8=False), lambda matrix: True)
    trial.run()
    blocks = (n for n in trial.model.graph.all_nodes() if operator(n) == f"{DOMAIN}.FeedForward")
    matrices = trial.weights.matrices
    return {matrices[x].source.name for block in blocks for x in block.inputs[1:] if x in matrices}


def refuse_converted(model: ir.Model) -> None:
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN:
            raise ValueError("the model is already converted: start from the original")
        if any(part in node.op_type for part in _QUANTIZED):
            raise ValueError(
                f"the model is already quantized (it has a {node.op_type} node): start from the "
                "float32 original"
            )


def rewrite(model: ir.Model, settings: Settings) -> Left:
    """Changes the model in place."""
    layers = settings.layers or ("all" if settings.int8 else "none")
    with values.inferred(model):
        chosen = _weights_of_blocks(model, settings) if layers == "blocks" else set()
        job = _Rewrite(model, settings, lambda m: layers == "all" or m.source.name in chosen)
        job.run()
        RemoveUnusedNodesPass()(model)
    for graph in model.graph.subgraphs():  # the pass leaves their initializers
        for name, value in list(graph.initializers.items()):
            if not (value.uses() or value.is_graph_input() or value.is_graph_output()):
                del graph.initializers[name]
    return job.left
