"""Turns the constant operand of a matrix product into the weight that Ogive's operators read."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

import ogive
from ogive.onnx._values import all_values, attribute, constant, operator, without_identities

# Through each of these, a result that is small stays small, and its error with it.
_PASSING = {
    *("Abs", "Add", "Clip", "Max", "Min", "Mul", "Neg", "Pow", "Relu", "Sqrt", "Sub", "Sum"),
    *("ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare", "Cast", "Concat", "Flatten"),
    *("Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
}


@dataclass(frozen=True)
class Matrix:
    """A constant of the graph, and the way round that a layer reads it."""

    source: ir.Value
    stored_out_in: bool
    rows: tuple[int, int] | None = None  # if the layer gives only this range of its outputs

    @classmethod
    def behind(cls, value: ir.Value, stored_out_in: bool) -> "Matrix":
        """Looks through the Identity and Transpose nodes that exporters put before a weight."""
        value = without_identities(value)
        node = value.producer()
        if node and operator(node) == "Transpose" and node.inputs[0]:
            swaps = list(attribute(node, "perm", [1, 0])) == [1, 0]
            return cls.behind(node.inputs[0], stored_out_in != swaps)
        return cls(value, stored_out_in)

    @property
    def tensor(self) -> ir.TensorProtocol:
        tensor = constant(self.source)
        assert tensor is not None
        return tensor

    @property
    def outputs(self) -> int:
        start, end = self.rows or (0, self.tensor.shape.numpy()[0 if self.stored_out_in else 1])
        return end - start

    @property
    def inputs(self) -> int:
        return self.tensor.shape.numpy()[1 if self.stored_out_in else 0]

    def out_in(self) -> NDArray[Any]:
        whole = self.tensor.numpy() if self.stored_out_in else self.tensor.numpy().T
        return whole[slice(*self.rows)] if self.rows else whole

    def is_smooth(self) -> bool:
        """Independent rows would differ from their neighbours by twice their variance."""
        rows = self.out_in()[:4096]
        return bool(np.square(np.diff(rows, axis=0)).mean() < 0.5 * rows.var(axis=0).mean())


def _is_filter(value: ir.Value | None) -> bool:
    """Whether it is a matrix that picks, averages or sums inputs, as a mel filter bank does."""
    tensor = constant(value and Matrix.behind(value, False).source)
    if tensor is None or len(tensor.shape) != 2:
        return False
    above, below = (np.count_nonzero(side(tensor.numpy(), 0)) for side in (np.greater, np.less))
    has_one_sign = min(above, below) == 0 and above + below < 0.6 * tensor.size
    return bool(has_one_sign or above + below < 4 * max(tensor.shape.numpy()))


def _feeding_logarithms(model: ir.Model) -> set[ir.Value]:
    """The values whose small elements a logarithm magnifies, such as those of a spectrum."""
    found = set[ir.Value]()
    waiting = [node.inputs[0] for node in model.graph.all_nodes() if operator(node) == "Log"]
    while waiting:
        if (value := waiting.pop()) is None or value in found:
            continue
        found.add(value)
        if (node := value.producer()) is None:
            continue
        numbers = (t.numpy().item() for t in map(constant, node.inputs) if t and t.size == 1)
        if operator(node) == "Add" and any(number >= 1 for number in numbers):
            continue  # log(1 + x) magnifies nothing
        is_product = operator(node) in ("MatMul", "Gemm")
        if operator(node) in _PASSING or (is_product and any(map(_is_filter, node.inputs[:2]))):
            waiting += node.inputs
    return found


class Weights:
    """Prepares each matrix once, however many layers share it."""

    def __init__(self, model: ir.Model, int8: bool) -> None:
        self.int8, self._graph = int8, model.graph
        self._magnified = _feeding_logarithms(model) if int8 else set()
        self._names = {value.name for value in all_values(model)}
        self._prepared: dict[Matrix, ir.Value] = {}
        self._by_content: dict[bytes, ir.Value] = {}
        #: The matrix that each prepared weight stands for.
        self.matrices: dict[ir.Value, Matrix] = {}

    def why_not(self, matrix: Matrix, result: ir.Value) -> str | None:
        """In int8, every result has an error in proportion to the largest inputs of its token."""
        if self.int8 and _is_filter(matrix.source):
            return "the matrix is a filter and not a learned layer: much of it is zeros"
        if result in self._magnified:
            return "a logarithm of the result would magnify the error of int8"
        return None

    def prepare(self, matrix: Matrix) -> ir.Value:
        if matrix not in self._prepared:
            if self.int8:
                data = ogive.quantize_weight(matrix.out_in(), stored="out_in").data
                # An exporter may store a tied head as a second, transposed matrix.
                if (digest := hashlib.sha256(data.data).digest()) not in self._by_content:
                    self._by_content[digest] = self._add(matrix, "int8", ir.tensor(data))
                weight = self._by_content[digest]
            elif matrix.stored_out_in and not matrix.rows:
                weight = matrix.source
            else:
                weight = self._add(matrix, "out_in", _transposed(matrix))
            self._prepared[matrix], self.matrices[weight] = weight, matrix
        return self._prepared[matrix]

    def _add(self, matrix: Matrix, suffix: str, tensor: ir.TensorProtocol) -> ir.Value:
        name = f"{matrix.source.name}.{suffix}"
        while name in self._names:
            name += "_"
        self._names.add(name)
        tensor.name = name
        value = ir.val(name, tensor.dtype, tensor.shape.numpy(), const_value=tensor)
        self._graph.register_initializer(value)  # where every subgraph can read it
        return value


def _transposed(matrix: Matrix) -> ir.TensorProtocol:
    """It is computed as it is written, so a large model is never in memory twice."""
    return ir.LazyTensor(
        lambda: ir.tensor(np.ascontiguousarray(matrix.out_in())),
        ir.DataType.FLOAT,
        ir.Shape([matrix.outputs, matrix.inputs]),
    )
