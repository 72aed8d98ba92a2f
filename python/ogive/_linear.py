"""The linear layer, and int8 weights."""

from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive import _core

Stored = Literal["out_in", "in_out"]


class QuantizedWeight(_core.Int8Weight):
    """A matrix of int8 weights, for `linear` and `ffn`. `quantize_weight` makes one.

    `data` is its stored form: a uint8 array that is the same on every processor. Save that, and
    pass it here to load it again. It is not copied, so it may be a memory map. Bytes that are
    truncated, damaged or from a later release raise a ValueError.
    """

    __module__ = "ogive"

    def __init__(self, data: NDArray[np.uint8]) -> None:
        super().__init__(data)
        self._data = data

    @property
    def data(self) -> NDArray[np.uint8]:
        return self._data

    def dequantize(self, stored: Stored) -> NDArray[np.float32]:
        """The weights that the codes stand for, indexed as `stored` says."""
        return self._dequantize(stored)

    def rows(self, indices: ArrayLike) -> NDArray[np.float32]:
        """An embedding look-up: `dequantize("out_in")[indices]`, without the rest of the matrix.

        An index that is negative or too large raises an IndexError.
        """
        array = np.asarray(indices)
        if array.dtype.kind not in "iu" and array.size:
            raise TypeError(f"indices must be integers, not {array.dtype}")
        rows = _core.look_up(self._data, array.astype(np.int64).ravel())
        return rows.reshape(*array.shape, self.inputs)

    def __reduce__(self) -> tuple[type, tuple[NDArray[np.uint8]]]:
        return type(self), (self._data,)

    def __repr__(self) -> str:
        return f"<ogive.QuantizedWeight of {self.inputs} inputs and {self.outputs} outputs>"


def quantize_weight(weight: ArrayLike, stored: Stored) -> QuantizedWeight:
    """Quantises a float32, bfloat16 or float16 matrix to int8. It needs no calibration.

    `stored` says how the matrix is indexed: "out_in" as in torch.nn.Linear, or "in_out".
    """
    return QuantizedWeight(_core.quantize_weight(weight, stored))


class LinearOptions(TypedDict, total=False):
    fast: bool
    beta: float | None
    alpha: float | None
    slope: float | None
    mask: ArrayLike | None


def linear(
    x: ArrayLike,
    weight: ArrayLike | QuantizedWeight,
    stored: Stored | None = None,
    bias: ArrayLike | None = None,
    activation: str = "identity",
    out: NDArray[Any] | None = None,
    **options: Unpack[LinearOptions],
) -> NDArray[Any]:
    """act(x @ weight + bias) on the CPU, applied along the last axis of x.

    Float weights need `stored`, which says how they are indexed: "in_out" as in the formula, or
    "out_in" as in torch.nn.Linear. They are never copied. Each array is float32, bfloat16 or
    float16. The result has x's type, unless `out`, which may be x itself, receives it.

    Further keywords:
        mask: a boolean or an integer for each token. A token whose value is zero takes no work,
            and gives zeros.
        fast, beta, alpha, slope: as in `forward`, with a single slope.
    """
    return _core.linear(activation, x, weight, stored, out, {"bias": bias, **options})
