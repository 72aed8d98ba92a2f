"""What can be known of a graph's values without running it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

#: The domain of Ogive's operators, and its version.
DOMAIN, VERSION = "ogive", 1


def operator(node: ir.Node | None) -> str:
    """Such as "Add" or "com.microsoft.Gelu". Empty for no node."""
    if node is None:
        return ""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def attributes(node: ir.Node) -> dict[str, Any]:
    return {name: item.value for name, item in node.attributes.items()}


def operand(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def producer(value: ir.Value) -> ir.Node:
    node = value.producer()
    assert node is not None
    return node


def label(node: ir.Node) -> str:
    """A name by which the user can find the node."""
    return next((y.name for y in node.outputs if y.name), node.name or node.op_type)


def all_values(model: ir.Model) -> Iterator[ir.Value]:
    for graph in model.graphs():
        yield from graph.inputs
        yield from graph.initializers.values()
        for node in graph:
            yield from node.outputs


def all_tensors(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    for graph in model.graphs():
        yield from (x.const_value for x in graph.initializers.values() if x.const_value is not None)
        for node in graph:
            attributes = node.attributes.values()
            yield from (a.as_tensor() for a in attributes if a.type == ir.AttributeType.TENSOR)


def without_identities(value: ir.Value) -> ir.Value:
    while operator(node := value.producer()) == "Identity" and node and node.inputs[0]:
        value = node.inputs[0]
    return value


def constant(value: ir.Value | None) -> ir.TensorProtocol | None:
    """Its contents, if they are fixed. An initializer that is also an input is only a default."""
    if value is None or (value := without_identities(value)).is_graph_input():
        return None
    return ir.convenience.get_const_tensor(value)


def rank(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def features(value: ir.Value) -> int | None:
    """The length of the last axis."""
    if value.shape and isinstance(last := value.shape[-1], int):
        return last
    node = value.producer()
    if node and operator(node) == "MatMul":
        weight = constant(operand(node, 1))
        if weight is not None and len(weight.shape) == 2:
            return weight.shape.numpy()[1]
    return None


def same_shape(a: ir.Value, b: ir.Value) -> bool:
    return a.shape is not None and a.shape == b.shape and not a.shape.has_unknown_dim()


def holds_sizes(value: ir.Value | None) -> bool:
    """Whether it holds only lengths of axes, and so not the -1 that Reshape also takes."""
    if (tensor := constant(value)) is not None:
        return bool((tensor.numpy() > 0).all())
    node = value.producer() if value else None
    if node and operator(node) == "Concat":
        return all(map(holds_sizes, node.inputs))
    if node and operator(node) in ("Gather", "Slice", "Squeeze", "Unsqueeze"):
        return holds_sizes(node.inputs[0])
    return operator(node) == "Shape"


def is_bias(bias: ir.Value | None, count: int | None, axes: int | None) -> bool:
    """Whether it is a constant row that leaves the shape of [..., count] as it is when added."""
    tensor = constant(bias)
    if tensor is None or tensor.dtype != ir.DataType.FLOAT:
        return False
    return 1 <= len(tensor.shape) <= (axes or 1) and tensor.shape[-1] == tensor.size == count


# Each gives a result of the type of its operands.
_TYPE_KEEPING = {"Add", "Sub", "Mul", "Div", "MatMul", "Gemm", "com.microsoft.BiasGelu"}


def _infer(model: ir.Model) -> None:
    for value in all_values(model):
        if value.shape is not None:  # to the runtime, each of these is an unknown length
            unknown = [n < 0 if isinstance(n, int) else not n.value for n in value.shape]
            value.shape = ir.Shape(
                None if u else n for n, u in zip(value.shape, unknown, strict=True)
            )
    ShapeInferencePass(check_type=False, strict_mode=False)(model)
    # ONNX's inference knows nothing after an operator of another domain, but weights have types.
    for node in model.graph.all_nodes():
        known = [value.dtype for value in node.inputs if value and value.dtype]
        if operator(node) in _TYPE_KEEPING and known:
            for x in (*node.inputs, *node.outputs):
                if x and x.type is None:
                    x.type = ir.TensorType(known[0])


@contextmanager
def inferred(model: ir.Model) -> Iterator[None]:
    """Infers types and shapes for the length of the block, and then puts back what the file said.

    The results of Ogive's nodes keep theirs. ONNX Runtime cannot work those out, and needs them to
    optimize the nodes that follow.
    """
    declared = {value: (value.type, value.shape) for value in all_values(model)}
    outputs = {graph: [declared[value] for value in graph.outputs] for graph in model.graphs()}
    # The runtime lets a file leave out a domain's version, but inference needs one. Version 0 hides
    # the operators that give maps, which the library cannot hold.
    imports, domains = dict(model.opset_imports), {node.domain for node in model.graph.all_nodes()}
    usual = dict.fromkeys(domains, 1) | {"": onnx.defs.onnx_opset_version()}
    model.opset_imports.update(usual | imports | {"ai.onnx.ml": 0})
    _infer(model)
    yield
    model.opset_imports.clear()
    is_converted = any(node.domain == DOMAIN for node in model.graph.all_nodes())
    model.opset_imports.update(imports | ({DOMAIN: VERSION} if is_converted else {}))
    for value in all_values(model):
        if value in declared:
            value.type, value.shape = declared[value]
    for graph in model.graphs():
        for value, was in zip(graph.outputs, outputs[graph], strict=True):
            value.type, value.shape = was
