"""What a row of an element-wise benchmark computes, its data, and the check of its results."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import ogive
from ogive import _core
from ogive._bench.runner import TOLERANCE, check, worst_error
from ogive._bench.timing import Contender

Array = NDArray[Any]

COLUMNS = 4096
_CACHE_LINE = 64
# Half a step of an 8-bit type, relative to the largest value of the result.
_TOLERANCE_8_BIT = {"int8": 2**-7, "float8_e4m3fn": 2**-4, "float8_e5m2": 2**-3}


class Case(NamedTuple):
    activation: str
    dtype: str = "float32"
    gated: bool = False
    backward: bool = False
    bias: bool = False  # and in a backward call, its gradient
    options: Mapping[str, Any] = {}  # further keywords of the call


def aligned_empty(shape: tuple[int, ...], dtype: str) -> Array:
    """An array that starts on a cache line, as PyTorch's do."""
    element = _core.numpy_dtype(dtype)
    size = math.prod(shape) * element.itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(element).reshape(shape)


def repeated(values: Any, size: int, dtype: str = "float32") -> Array:
    """The values again and again, in aligned rows of `COLUMNS`."""
    array = aligned_empty((size // COLUMNS, COLUMNS), dtype)
    array[:] = np.resize(np.asarray(values).astype(array.dtype), array.shape)
    return array


@functools.lru_cache(maxsize=4)
def normal(size: int, dtype: str, seed: int) -> Array:
    """Random values about as wide as a model's. Beyond 2^20 of them, they repeat."""
    values = 1.5 * np.random.default_rng(seed).standard_normal(min(size, 2**20))
    return repeated(values, size, dtype)


@functools.cache
def pre_activations(size: int) -> dict[str, list[Array]]:
    """For each model, twelve float32 arrays of inputs to its GELU, each from one layer.

    An array is runs of adjacent values from tools/capture_samples.py, drawn at random. Together
    they are too many for a branch predictor to learn.
    """
    draw = np.random.default_rng(0).choice
    with np.load(Path(__file__).with_name("pre_activations.npz")) as models:
        twelve = {model: layers[np.arange(12) % len(layers)] for model, layers in models.items()}
    return {
        model: [repeated(draw(runs, size // runs.shape[1]), size) for runs in layers]
        for model, layers in twelve.items()
    }


class Workload:
    """The arrays of a case, which all contenders share so that they meet the same cache."""

    def __init__(self, case: Case, size: int) -> None:
        self.case = case
        shape = (size // COLUMNS, COLUMNS)
        self.inputs = [normal(size, case.dtype, i) for i in range(1 + case.gated + case.backward)]
        self.bias = normal(COLUMNS, case.dtype, 3)[0] if case.bias else None
        dtype = case.options.get("dtype", case.dtype)
        self.outputs = [aligned_empty(shape, dtype) for _ in range(1 + case.gated * case.backward)]
        self.sums = [np.empty(COLUMNS, np.float32)] if case.bias and case.backward else []
        blocks = {"row": 1, "block": COLUMNS // 128}.get(case.options.get("scale", ""))
        self.scales = [np.empty((shape[0], blocks), np.float32)] if blocks else []
        functions = (ogive.forward, ogive.backward), (ogive.gated, ogive.gated_backward)
        function: Any = functions[case.gated][case.backward]
        self._call = functools.partial(function, case.activation, bias=self.bias)

    def ours(self) -> Contender:
        out = (*self.outputs, *self.sums, *self.scales)
        sums = {"bias_grad": True} if self.sums else {}
        return functools.partial(self._call, *self.inputs, out=out, **sums, **self.case.options)

    def check(self, name: str, contender: Contender) -> None:
        """Raises unless the contender writes what Ogive's float64 path gives, in sampled rows."""
        last = len(self.inputs[0]) - 1
        rows = np.linspace(0, last, min(last + 1, 16)).astype(int)
        for output in self.outputs:
            output[rows] = 100
        contender()
        truths = self._call(*(array[rows].astype(np.float64) for array in self.inputs))
        scale = self.case.options.get("scale", 1)
        for scales in self.scales:
            scale = np.repeat(scales[rows], COLUMNS // scales.shape[1], axis=1)
        for output, truth in zip(self.outputs, np.array(truths, ndmin=3), strict=True):
            result, dtype = output[rows].astype(np.float64) * scale, output.dtype.name
            if rate := self.case.options.get("dropout"):
                check(name, abs(np.mean(result == 0) - rate), 0.01)
                truth = np.where(result == 0, 0, truth / (1 - rate))
            largest = abs(truth).max() if dtype in _TOLERANCE_8_BIT else None
            check(name, worst_error(result, truth, largest), (TOLERANCE | _TOLERANCE_8_BIT)[dtype])
        for sums in self.sums:
            total = self.outputs[0][:, :16].astype(np.float64).sum(axis=0)
            check(name, worst_error(sums[:16], total, abs(total) + math.sqrt(last)), 0.01)
