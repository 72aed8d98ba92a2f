"""Gives the layers of an encoder its attention mask, so that they skip the padding.

That changes the values at padded positions. So it follows every value that depends on the tokens,
and allows only the steps that cannot carry a padded position into a real one.
"""

from enum import Enum, auto

import onnx_ir as ir

from ogive.onnx._rules import OPERANDS
from ogive.onnx._values import DOMAIN, attribute, constant, label, operand, operator

IDS, MASK = "input_ids", "attention_mask"


class Stage(Enum):
    TOKENS = auto()  # [batch, tokens, features]
    ZEROED = auto()  # the same times the mask, as in mean pooling
    HEADS = auto()  # rearranged as queries, keys or values
    SCORES = auto()  # queries times keys
    MASKED = auto()  # with the mask applied
    WEIGHTS = auto()  # after the softmax, and so zero for padded keys
    MIXED = auto()  # weights times values
    TURNED = auto()  # with the tokens before the heads again
    POOLED = auto()  # no padded position is left in it


_ELEMENTWISE = {
    *("Abs", "Add", "Cast", "Clip", "Div", "Erf", "Exp", "Identity", "IsNaN", "Log", "Max", "Min"),
    *("Mul", "Neg", "Pow", "Reciprocal", "Relu", "Sigmoid", "Sqrt", "Sub", "Tanh", "Where"),
    *("Activation", "BiasGelu", "FastGelu", "Gated", "Gelu", "QuickGelu"),
}
_LAYERS = ("Linear", "FeedForward")
_NORMS = ("LayerNormalization", "RMSNormalization", "Softmax")  # Skip and Simplified ones too
_REARRANGING = {
    *("Concat", "Expand", "Gather", "Reshape", "Slice", "Split", "Squeeze"),
    *("Transpose", "Unsqueeze"),
}
#: The positions of the mask and the cache among the inputs of each fused attention.
_ATTENTIONS = {"com.microsoft.Attention": (3, 4), "com.microsoft.MultiHeadAttention": (4, 6)}


def _axes(node: ir.Node, index: int = 1) -> list[int] | None:
    """Older opsets give them as an attribute."""
    tensor = constant(operand(node, index))
    axes = attribute(node, "axes") if tensor is None else tensor.numpy().tolist()
    return None if axes is None else list(axes)


def _axis(node: ir.Node) -> int:
    is_old = node.graph is not None and node.graph.opset_imports.get("", 13) < 13
    usual = {"Gather": 0, "Softmax": 1 if is_old else -1, "Split": 0}.get(node.op_type, -1)
    return int(attribute(node, "axis", usual))


def _is_within_tokens(node: ir.Node) -> bool:
    """Whether it works along the last of three axes alone."""
    kind = node.op_type
    if kind == "MatMul":
        return (weight := constant(node.inputs[1])) is not None and len(weight.shape) == 2
    if kind.endswith(_NORMS) or kind == "Split":
        return _axis(node) in (-1, 2)
    if kind.startswith("Reduce") or kind in ("Slice", "Squeeze"):
        return _axes(node, 3 if kind == "Slice" else 1) in ([-1], [2])
    return kind in _LAYERS


def _step(node: ir.Node, stages: list[Stage | None], reads_mask: list[bool]) -> Stage | None:
    """Its results' stage, from those of its inputs. None if padding may reach a real token."""
    kind, held = node.op_type, {stage for stage in stages if stage}
    are_tokens = held <= {Stage.TOKENS, Stage.ZEROED}
    if kind in _ELEMENTWISE:
        if any(reads_mask) and held == {Stage.SCORES} and kind in ("Add", "Where"):
            return Stage.MASKED
        if are_tokens:
            return Stage.ZEROED if kind == "Mul" and any(reads_mask) else Stage.TOKENS
        return held.pop() if len(held) == 1 else None
    if operator(node) in _ATTENTIONS:
        mask, cache = _ATTENTIONS[operator(node)]
        is_own = all(stages[: 3 if kind == "MultiHeadAttention" else 1]) and are_tokens
        is_masked = any(reads_mask[mask : mask + 1]) and not operand(node, cache)
        return Stage.TOKENS if is_own and is_masked else None
    if are_tokens:
        first = constant(operand(node, 1)) if kind == "Gather" else None
        if first is not None and _axis(node) == 1 and not first.numpy().any():
            return Stage.POOLED  # the operators keep position 0
        if kind == "ReduceSum" and held == {Stage.ZEROED} and _axes(node) == [1]:
            return Stage.POOLED
        if _is_within_tokens(node):
            return Stage.TOKENS
        return Stage.HEADS if kind == "Reshape" else None
    if kind in _REARRANGING and held == {Stage.HEADS}:
        return Stage.HEADS if kind != "Concat" or all(stages) else None  # or it appends to a cache
    return {
        ("MatMul", Stage.HEADS, Stage.HEADS): Stage.SCORES,
        ("Softmax", Stage.MASKED): Stage.WEIGHTS if _axis(node) in (-1, 3) else None,
        ("MatMul", Stage.WEIGHTS, Stage.HEADS): Stage.MIXED,
        ("Reshape", Stage.MIXED, None): Stage.MIXED,
        ("Transpose", Stage.MIXED): Stage.TURNED,
        ("Reshape", Stage.TURNED, None): Stage.TOKENS,
    }.get((kind.removeprefix("Fused"), *stages))


def _follow_tokens(graph: ir.Graph, ids: ir.Value, mask: ir.Value) -> dict[ir.Value | None, Stage]:
    stages: dict[ir.Value | None, Stage] = {}
    of_ids, of_mask = {ids}, {mask}
    for node in graph:
        inner = (
            x
            for a in node.attributes.values()
            if a.type == ir.AttributeType.GRAPH
            for n in a.value.all_nodes()
            for x in n.inputs
        )
        inputs = [*node.inputs, *inner]
        if node.op_type in ("Shape", "Size"):
            continue
        if any(x in stages for x in inputs):
            stage = _step(node, [stages.get(x) for x in inputs], [x in of_mask for x in inputs])
            if stage is None:
                raise ValueError(
                    f"`skip_padding` cannot be sure that the {node.op_type} which gives "
                    f"{label(node)!r} keeps padding away from real tokens"
                )
            if stage is not Stage.POOLED:
                stages |= dict.fromkeys(node.outputs, stage)
            continue
        if of_mask.intersection(inputs):
            of_mask.update(node.outputs)
        if node.op_type in ("Cast", "Identity") and inputs[0] in of_ids:
            of_ids.update(node.outputs)
        is_look_up = node.op_type in ("Embedding", "Gather") and inputs[1] in of_ids
        if is_look_up or (node.op_type == "EmbedLayerNormalization" and inputs[0] in of_ids):
            stages |= dict.fromkeys(node.outputs[::2], Stage.TOKENS)  # between them is a mask
            of_mask.difference_update(node.outputs[::2])
    return stages


def skip_padding(model: ir.Model) -> None:
    graph = model.graph
    named = {value.name: value for value in graph.inputs}
    if IDS not in named or MASK not in named:
        raise ValueError(f"`skip_padding` needs a model with the inputs {IDS} and {MASK}")
    stages = _follow_tokens(graph, named[IDS], named[MASK])
    for output in graph.outputs:
        if stages.get(output) is Stage.HEADS:
            raise ValueError(f"`skip_padding` cannot tell which of {output.name!r} is padding")
    layers = [
        n for n in graph if n.domain == DOMAIN and n.op_type in _LAYERS and n.inputs[0] in stages
    ]
    if not layers:
        raise ValueError(f"`skip_padding` found no replaced layer that reads the tokens of {IDS}")
    graph.insert_before(graph[0], cast := ir.node("Cast", [named[MASK]], {"to": ir.DataType.FLOAT}))
    for node in layers:
        node.resize_inputs(len(OPERANDS[node.op_type]) + 1)
        node.replace_input_with(len(node.inputs) - 1, cast.outputs[0])
        node.op_type = f"Masked{node.op_type}"
