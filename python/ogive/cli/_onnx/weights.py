"""Turns the constant operand of a matrix product into the weight that Ogive's operators read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

import ogive
from ogive.cli._onnx.values import all_values, attribute, constant, operator, without_identities


@dataclass(frozen=True)
class Matrix:
    """A constant of the graph, and the way round that a layer reads it."""

    source: ir.Value
    stored_out_in: bool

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
        return self.tensor.shape.numpy()[0 if self.stored_out_in else 1]

    @property
    def inputs(self) -> int:
        return self.tensor.shape.numpy()[1 if self.stored_out_in else 0]

    def out_in(self) -> NDArray[Any]:
        return self.tensor.numpy() if self.stored_out_in else self.tensor.numpy().T


class Weights:
    """Prepares each matrix once, however many layers share it."""

    def __init__(self, model: ir.Model, int8: bool) -> None:
        self._int8 = int8
        self._names = {value.name for value in all_values(model)}
        self._prepared: dict[Matrix, ir.Value] = {}
        #: The matrix that each prepared weight stands for.
        self.matrices: dict[ir.Value, Matrix] = {}

    def prepare(self, matrix: Matrix) -> ir.Value:
        if matrix not in self._prepared:
            if self._int8:
                weight = self._add(matrix, "int8", _quantized(matrix))
            elif matrix.stored_out_in:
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
        graph = matrix.source.graph
        assert graph is not None
        graph.register_initializer(value)
        return value


def _transposed(matrix: Matrix) -> ir.TensorProtocol:
    """It is computed as it is written, so a large model is never in memory twice."""
    return ir.LazyTensor(
        lambda: ir.tensor(np.ascontiguousarray(matrix.out_in())),
        ir.DataType.FLOAT,
        ir.Shape([matrix.outputs, matrix.inputs]),
    )


def _quantized(matrix: Matrix) -> ir.TensorProtocol:
    try:
        return ir.tensor(ogive.quantize_weight(matrix.out_in(), stored="out_in").data)
    except ValueError as error:
        raise ValueError(f"the weight {matrix.source.name!r}: {error}") from None
