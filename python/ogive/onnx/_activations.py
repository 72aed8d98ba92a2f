"""Finds the activations in a graph by what they compute, and so in any spelling.

A candidate is a group of element-wise nodes that read one tensor and constants. It is evaluated in
float64 and compared with each of Ogive's activations.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from typing import Any

import numpy as np
import onnx_ir as ir

import ogive
from ogive._function import Function
from ogive._identify import FORMULA_PROBES, identify_formula
from ogive.onnx._values import attribute, attributes, constant, operand, operator, rank

_MOST_NODES = 24
_GELUS = {"none": ogive.gelu, "tanh": ogive.gelu_tanh}

# Each takes a node's inputs, and its attributes as keywords. An activation holds one of these.
_NONLINEAR: dict[str, Any] = {
    "Clip": lambda x, min=None, max=None: np.clip(x, -np.inf if min is None else min, max),
    "Elu": lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x)),
    "Erf": np.vectorize(math.erf, otypes=[float]),
    "Exp": np.exp,
    "Gelu": lambda x, approximate="none": _GELUS[approximate](x),
    "LeakyRelu": lambda x, alpha=0.01: np.where(x > 0, x, np.float32(alpha) * x),
    "Max": lambda *inputs: reduce(np.maximum, inputs),
    "Min": lambda *inputs: reduce(np.minimum, inputs),
    "Mish": ogive.mish,
    "Relu": ogive.relu,
    "Sigmoid": ogive.sigmoid,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Swish": lambda x, alpha=1: x * ogive.sigmoid(alpha * x),
    "Tanh": np.tanh,
    "com.microsoft.BiasGelu": ogive.gelu,
    "com.microsoft.FastGelu": ogive.gelu_tanh,
    "com.microsoft.Gelu": ogive.gelu,
    "com.microsoft.QuickGelu": lambda x, alpha=1.702: x * ogive.sigmoid(alpha * x),
}
_FORMULAS: dict[str, Any] = {
    **_NONLINEAR,
    **dict.fromkeys(("Cast", "CastLike", "Identity"), lambda x, **_: x),
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power},
    **{"Log": np.log, "Neg": np.negative, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt},
    "Sum": lambda *inputs: sum(inputs),
}
_GUARDS = ("Add", "Clip", "Max", "Min", "Sub", "Sum")
_TAKE_A_BIAS = ("com.microsoft.BiasGelu", "com.microsoft.FastGelu")


@dataclass(frozen=True)
class Found:
    function: Function
    x: ir.Value
    bias: ir.Value | None
    nodes: list[ir.Node]  # in the graph's order, so the last gives the result
    #: Zero if it is that function up to the rounding of its constants. Otherwise how far it is.
    distance: float = 0

    @property
    def result(self) -> ir.Value:
        return self.nodes[-1].outputs[0]

    def may_add_axes(self) -> bool:
        """Whether a constant such as [[0.5]] might give the result more axes than x has."""
        inside = {self.x, self.bias, *(node.outputs[0] for node in self.nodes)}
        constants = (x for node in self.nodes for x in _operands(node) if x and x not in inside)
        return any((axes := rank(x)) is None or axes > (rank(self.x) or 0) for x in constants)


def _operands(node: ir.Node) -> tuple[ir.Value | None, ...]:
    first_alone = operator(node) in ("CastLike", *_TAKE_A_BIAS)
    return tuple(node.inputs[:1] if first_alone else node.inputs)


def _bias(node: ir.Node) -> ir.Value | None:
    return operand(node, 1) if operator(node) in _TAKE_A_BIAS else None


def _is_elementwise(node: ir.Node) -> bool:
    if operator(node) in ("Cast", "CastLike"):
        dtype = attribute(node, "to", node.outputs[0].dtype)
        return dtype is not None and ir.DataType(dtype).is_floating_point()
    return operator(node) in _FORMULAS


def _compute(node: ir.Node, operands: list[Any]) -> Any:
    try:
        return _FORMULAS[operator(node)](*operands, **attributes(node))
    except (KeyError, TypeError, ValueError):  # its inputs or attributes are not those that we know
        return np.float64(np.nan)


@lru_cache(64)  # a model's layers repeat one formula
def _identify(y: bytes, in_16_bits: bool) -> tuple[Function, float] | None:
    return identify_formula(np.frombuffer(y), in_16_bits)


class _Finder:
    def __init__(self, graph: ir.Graph) -> None:
        self.order = {node: position for position, node in enumerate(graph)}
        self.scalar, self.ending_at = cache(self._scalar), cache(self._ending_at)

    def _scalar(self, value: ir.Value, depth: int = _MOST_NODES) -> Any:
        """The one number that it always holds, or None."""
        if (tensor := constant(value)) is not None:
            is_number = tensor.dtype.is_floating_point() or tensor.dtype.is_integer()
            return np.float64(tensor.numpy().item()) if is_number and tensor.size == 1 else None
        node, dtype = value.producer(), value.dtype
        if depth == 0 or node is None or not _is_elementwise(node) or _bias(node):
            return None
        if dtype is None or not dtype.is_floating_point():  # integers divide differently
            return None
        operands = [self.scalar(x, depth - 1) if x else None for x in _operands(node)]
        if any(x is None for x in operands):
            return None
        return np.float64(np.asarray(_compute(node, operands)).astype(dtype.numpy()).item())

    def _groups(self, last: ir.Node) -> Iterator[tuple[ir.Value, list[ir.Node]]]:
        """Each run of nodes that ends at `last` and reads one tensor, from the shortest."""
        nodes: list[ir.Node] = []
        unexplained = set(last.outputs[:1])
        while unexplained and len(nodes) < _MOST_NODES:
            latest = max(unexplained, key=lambda value: self.order.get(value.producer(), -1))  # type: ignore[arg-type]
            node = latest.producer()
            if node is None or node not in self.order or not _is_elementwise(node):
                return
            nodes = [node, *nodes]
            unexplained.remove(latest)
            unexplained |= {x for x in _operands(node) if x and self.scalar(x) is None}
            if _bias(node) and len(nodes) > 1:
                return
            if len(unexplained) == 1:
                yield next(iter(unexplained)), nodes

    def _evaluate(self, x: ir.Value, nodes: list[ir.Node]) -> tuple[Function, float] | None:
        known = {x: FORMULA_PROBES}
        for node in nodes:
            operands: list[Any] = [v and known.get(v, self.scalar(v)) for v in _operands(node)]
            y = known[node.outputs[0]] = np.broadcast_to(_compute(node, operands), known[x].shape)
            if operator(node) in _GUARDS and any(np.array_equal(y, v) for v in operands):
                return None  # it does nothing at any probe, so it is there for some other input
        types = {value.dtype for node in nodes for value in node.inputs if value}
        return _identify(y.tobytes(), bool(types & {ir.DataType.FLOAT16, ir.DataType.BFLOAT16}))

    def _ending_at(self, last: ir.Node) -> Found | None:
        near = None
        for x, nodes in self._groups(last):
            if any(operator(node) in _NONLINEAR for node in nodes):
                match = self._evaluate(x, nodes)
                if match and match[1] == 0:
                    return Found(match[0], x, _bias(nodes[0]), nodes)
                near = near or (match and Found(match[0], x, _bias(nodes[0]), nodes, match[1]))
        # GELU + 1e-7 is near GELU, but is better seen as GELU and then a sum.
        inner = (self.ending_at(node) for node in (near.nodes[:-1] if near else ()))
        return None if any(f and near and f.function == near.function for f in inner) else near


def find(graph: ir.Graph) -> list[Found]:
    """The activations in one graph, and what is close to a GELU without being one."""
    finder, taken = _Finder(graph), set[ir.Node]()
    found: list[Found] = []
    with np.errstate(all="ignore"):
        for node in reversed(graph):  # so that x * sigmoid(x) is seen before its sigmoid
            if node in taken or not (activation := finder.ending_at(node)):
                continue
            found.append(activation)
            taken.update(activation.nodes)
    return found[::-1]
