"""What a row of a CPU benchmark computes, its data, and the check of a contender's results."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ogive
from ogive import _core
from ogive.cli._timing import Contender

Array = NDArray[Any]

_COLUMNS = 4096
_CACHE_LINE = 64
# Relative to max(1, |value|). Peers round more than once, yet float32's tells GELU's forms apart.
_TOLERANCE = {"float64": 1e-12, "float32": 2e-5, "float16": 2**-8, "bfloat16": 2**-5}
# Half a step of an 8-bit type, relative to the largest value of the result.
_TOLERANCE_8_BIT = {"int8": 2**-7, "float8_e4m3fn": 2**-4, "float8_e5m2": 2**-3}


@dataclass(frozen=True)
class Case:
    name: str
    activation: str
    dtype: str = "float32"
    gated: bool = False
    backward: bool = False
    bias: bool = False  # and in a backward call, its gradient
    options: Mapping[str, Any] = field(default_factory=dict)  # further keywords of the call


def aligned_empty(shape: tuple[int, ...], dtype: str) -> Array:
    """An array that starts on a cache line, as PyTorch's do."""
    element = _core.numpy_dtype(dtype)
    size = math.prod(shape) * element.itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(element).reshape(shape)


@functools.lru_cache(maxsize=4)
def normal(shape: tuple[int, int], dtype: str, seed: int) -> Array:
    """Random values about as wide as a model's. Beyond 2^20 of them, they repeat."""
    values = aligned_empty(shape, dtype)
    count = min(values.size, 2**20)
    block = 1.5 * np.random.default_rng(seed).standard_normal(count)
    values.reshape(-1, count)[:] = block.astype(values.dtype)
    return values


@functools.cache
def pre_activations(size: int) -> dict[str, list[Array]]:
    """For each model, twelve float32 arrays of inputs to its GELU, each from one layer.

    An array is runs of adjacent values from tools/capture_samples.py, drawn at random. Together
    they are too many for a branch predictor to learn.
    """
    random = np.random.default_rng(0)

    def drawn(runs: Array) -> Array:
        values = aligned_empty((size // _COLUMNS, _COLUMNS), "float32")
        values.flat[:] = random.choice(runs, size // runs.shape[1])
        return values

    with np.load(Path(__file__).with_name("pre_activations.npz")) as models:
        return {
            model: [drawn(layers[i % len(layers)]) for i in range(12)]
            for model, layers in models.items()
        }


class Workload:
    """The arrays of a case, which all contenders share so that they meet the same cache."""

    def __init__(self, case: Case, size: int) -> None:
        self.case = case
        shape = (size // _COLUMNS, _COLUMNS)
        self.inputs = [normal(shape, case.dtype, i) for i in range(1 + case.gated + case.backward)]
        self.bias = normal((1, _COLUMNS), case.dtype, 3)[0] if case.bias else None
        dtype = case.options.get("dtype", case.dtype)
        self.outputs = [aligned_empty(shape, dtype) for _ in range(1 + case.gated * case.backward)]
        self.sums = [np.empty(_COLUMNS, np.float32)] if case.bias and case.backward else []
        blocks = {"row": 1, "block": _COLUMNS // 128}.get(case.options.get("scale", ""))
        self.scales = [np.empty((shape[0], blocks), np.float32)] if blocks else []

    @property
    def _function(self) -> Callable[..., Any]:
        if self.case.gated:
            return ogive.gated_backward if self.case.backward else ogive.gated
        return ogive.backward if self.case.backward else ogive.forward

    def ours(self) -> Contender:
        out = (*self.outputs, *self.sums, *self.scales)
        options = {"bias": self.bias, "out": out, **self.case.options}
        if self.sums:
            options["bias_grad"] = True
        return functools.partial(self._function, self.case.activation, *self.inputs, **options)

    def check(self, name: str, contender: Contender) -> None:
        """Raises unless the contender writes what Ogive's float64 path gives, in sampled rows."""
        last = len(self.inputs[0]) - 1
        rows = np.linspace(0, last, min(last + 1, 16)).astype(int)
        for output in self.outputs:
            output[rows] = 100
        contender()
        inputs = (array[rows].astype(np.float64) for array in self.inputs)
        expected = self._function(self.case.activation, *inputs, bias=self.bias)
        for output, wanted in zip(self.outputs, np.array(expected, ndmin=3), strict=True):
            if not self._agrees(self._decoded(output, rows), wanted, output.dtype.name):
                raise RuntimeError(f"{name} gives wrong results for {self.case.name}")
        for sums in self.sums:
            total = self.outputs[0][:, :16].astype(np.float64).sum(axis=0)
            if not np.allclose(sums[:16], total, rtol=0.01, atol=0.01 * math.sqrt(last)):
                raise RuntimeError(f"{name} gives a wrong bias gradient for {self.case.name}")

    def _decoded(self, output: Array, rows: Array) -> Array:
        values = output[rows].astype(np.float64)
        if not self.scales:
            return values * float(self.case.options.get("scale", 1))
        scales = self.scales[0][rows]
        return values * np.repeat(scales, _COLUMNS // scales.shape[1], axis=1)

    def _agrees(self, got: Array, wanted: Array, dtype: str) -> bool:
        if rate := self.case.options.get("dropout"):
            if abs(np.mean(got == 0) - rate) > 0.01:
                return False
            wanted = np.where(got == 0, 0, wanted / (1 - rate))
        if dtype in _TOLERANCE_8_BIT:
            allowed = _TOLERANCE_8_BIT[dtype] * np.abs(wanted).max()
        else:
            allowed = _TOLERANCE[dtype] * np.maximum(1, np.abs(wanted))
        return bool(np.all(np.abs(got - wanted) <= allowed))
