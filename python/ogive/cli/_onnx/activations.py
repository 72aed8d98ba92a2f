"""Finds the activations in a graph by what they compute, and so in any spelling.

A candidate is a group of element-wise nodes that read one tensor and constants. It is evaluated in
float64 and compared with each of Ogive's activations.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx_ir as ir

import ogive
from ogive.cli._function import PARAMETERS, Floats, Function
from ogive.cli._onnx.values import attribute, constant, operand, operator, rank

GELU_FORMS = ("gelu", "gelu_tanh", "gelu_sigmoid")

# Distances are the largest error over the probes, divided by max(1, |result|). GELU and its tanh
# form are 4e-4 apart. The first bound admits 1.41421 for √2, and the second constants in float16.
_SAME, _SAME_IN_16_BITS, _NEAR = 1e-6, 1e-4, 0.02
_MOST_NODES = 24
_FAR = np.geomspace(12, 1e12, 64)  # to see a clip
_PROBES = np.concatenate([[1, -1], np.linspace(-12, 12, 769), _FAR, -_FAR])

_erf = np.vectorize(math.erf, otypes=[float])


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _clip(node: ir.Node, x: Any, low: Any = None, high: Any = None) -> Any:
    low = attribute(node, "min", -math.inf) if low is None else low
    return np.clip(x, low, attribute(node, "max", math.inf) if high is None else high)


def _gelu(node: ir.Node, x: Any) -> Any:
    is_tanh = attribute(node, "approximate") == "tanh"
    return ogive.forward("gelu_tanh" if is_tanh else "gelu", x)


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda node, *operands: function(*operands)


# Each takes the node and its operands. An activation holds at least one of these.
_NONLINEAR: dict[str, Callable[..., Any]] = {
    "Clip": _clip,
    "Elu": lambda node, x: np.where(x > 0, x, attribute(node, "alpha", 1) * np.expm1(x)),
    "Erf": _plain(_erf),
    "Exp": _plain(np.exp),
    "Gelu": _gelu,
    "LeakyRelu": lambda node, x: np.where(x > 0, x, attribute(node, "alpha", 0.01) * x),
    "Max": lambda node, a, b: np.maximum(a, b),
    "Mish": _plain(ogive.mish),
    "Relu": _plain(ogive.relu),
    "Sigmoid": _plain(_sigmoid),
    "Softplus": lambda node, x: np.logaddexp(0, x),
    "Swish": lambda node, x: x * _sigmoid(attribute(node, "alpha", 1) * x),
    "Tanh": _plain(np.tanh),
    "com.microsoft.BiasGelu": _plain(ogive.gelu),
    "com.microsoft.FastGelu": _plain(ogive.gelu_tanh),
    "com.microsoft.Gelu": _plain(ogive.gelu),
    "com.microsoft.QuickGelu": lambda node, x: x * _sigmoid(attribute(node, "alpha", 1.702) * x),
}
_COPIES = ("Cast", "CastLike", "Identity")
_FORMULAS: dict[str, Callable[..., Any]] = {
    **_NONLINEAR,
    **dict.fromkeys(_COPIES, _plain(lambda x: x)),
    "Add": lambda node, a, b: a + b,
    "Div": lambda node, a, b: a / b,
    "Log": _plain(np.log),
    "Mul": lambda node, a, b: a * b,
    "Neg": _plain(np.negative),
    "Pow": lambda node, a, b: np.power(a, b),
    "Reciprocal": _plain(np.reciprocal),
    "Sqrt": _plain(np.sqrt),
    "Sub": lambda node, a, b: a - b,
}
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


def _candidates(y: Floats) -> Iterator[Function]:
    """Those without a parameter come first, so that swish with a beta of 1 is named silu."""
    yield from (Function(n) for n in ogive.ACTIVATIONS if n not in (*PARAMETERS, "identity"))
    at_one, at_minus_one = y[:2]
    fitted = {
        "swish": np.log(at_one / (1 - at_one)),
        "leaky_relu": -at_minus_one,
        "elu": at_minus_one / np.expm1(-1),
    }
    # The shortest decimal for the float32 that an attribute can hold.
    yield from (Function(name, float(str(np.float32(value)))) for name, value in fitted.items())


def _distance(function: Function, y: Floats) -> float:
    with contextlib.suppress(ValueError):  # the fitted parameter is out of range
        due = function(_PROBES)
        return float(np.nan_to_num(np.max(np.abs(y - due) / np.maximum(1, np.abs(due))), nan=1))
    return math.inf


class _Finder:
    def __init__(self, graph: ir.Graph) -> None:
        self.order = {node: position for position, node in enumerate(graph)}
        self.scalar = cache(self._scalar)

    def _scalar(self, value: ir.Value, depth: int = _MOST_NODES) -> Any:
        """The one number that it always holds, in an array of its shape. Otherwise None."""
        if (tensor := constant(value)) is not None:
            is_number = tensor.dtype.is_floating_point() or tensor.dtype.is_integer()
            return tensor.numpy().astype(np.float64) if is_number and tensor.size == 1 else None
        node = value.producer()
        if depth == 0 or node is None or not _is_elementwise(node) or _bias(node):
            return None
        if operator(node) not in _COPIES and not (value.dtype and value.dtype.is_floating_point()):
            return None  # integers divide differently
        operands = [self.scalar(x, depth - 1) if x else None for x in _operands(node)]
        if any(x is None for x in operands):
            return None
        return np.asarray(_FORMULAS[operator(node)](node, *operands))

    def _groups(self, last: ir.Node) -> Iterator[tuple[ir.Value, list[ir.Node]]]:
        """Each run of nodes that ends at `last` and reads one tensor, from the shortest."""
        nodes: list[ir.Node] = []
        unexplained = {last.outputs[0]}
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

    def _evaluate(self, x: ir.Value, nodes: list[ir.Node]) -> Floats:
        known = {x: _PROBES}
        for node in nodes:
            operands = [v and known.get(v, self.scalar(v)) for v in _operands(node)]
            known[node.outputs[0]] = _FORMULAS[operator(node)](node, *operands)
        return np.ravel(known[nodes[-1].outputs[0]])

    def ending_at(self, last: ir.Node) -> Found | None:
        nearest = None
        for x, nodes in self._groups(last):
            if not any(operator(node) in _NONLINEAR for node in nodes):
                continue
            y = self._evaluate(x, nodes)
            types = [value.dtype for node in nodes for value in node.inputs if value]
            narrow = ir.DataType.FLOAT16 in types or ir.DataType.BFLOAT16 in types
            distances = {function: _distance(function, y) for function in _candidates(y)}
            for function, distance in distances.items():
                if distance <= (_SAME_IN_16_BITS if narrow else _SAME):
                    return Found(function, x, _bias(nodes[0]), nodes)
            form = min(map(Function, GELU_FORMS), key=distances.__getitem__)
            if distances[form] <= _NEAR and nearest is None:
                nearest = Found(form, x, _bias(nodes[0]), nodes, distances[form])
        return nearest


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


def adds_axes(found: Found) -> bool:
    """Whether a constant such as [[0.5]] might give the result more axes than x has."""
    inside = {found.x, found.bias, *(node.outputs[0] for node in found.nodes)}
    constants = (x for node in found.nodes for x in _operands(node) if x and x not in inside)
    return any((axes := rank(x)) is None or axes > (rank(found.x) or 0) for x in constants)
