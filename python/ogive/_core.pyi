from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive._dlpack import Library

# module.cpp
def activations() -> dict[str, tuple[str, float] | None]: ...
def numpy_dtype(dtype: object, /) -> np.dtype[Any]: ...
def isa() -> str: ...
def version() -> str: ...
def check_cuda() -> None: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...

# elementwise.cpp
def forward(
    activation: str,
    x: object,
    up: object,
    grad: object,
    options: Mapping[str, object],
    library: Library | None,
) -> Any: ...

backward = forward
gated = forward
gated_backward = forward

def set_quantized_type(cls: type, /) -> None: ...

# baselines.cpp
def move_bytes(inputs: Sequence[object], outputs: Sequence[object], /) -> None: ...
def textbook_gelu(x: object, y: object, /) -> None: ...

# tensors.cpp
class Tensors:
    def __init__(self, torch: object, gpu_passes: object, /) -> None: ...
    def plain(self, *tensors: object) -> bool: ...
    def run(
        self, form: tuple[object, ...], seed: int, order: int, operands: tuple[object, ...], /
    ) -> None: ...
    def try_activate(self, form: tuple[object, ...], *operands: object) -> Any: ...
    def same_bytes(self, first: object, second: object, /) -> bool: ...
    def linear(
        self, form: tuple[object, ...], x: object, weight: object, bias: object, /
    ) -> Any: ...
    def try_linear(
        self,
        form: tuple[object, ...],
        x: object,
        weight: object,
        bias: object,
        in_out: bool,
        float_types: tuple[object, ...],
        /,
    ) -> Any: ...
    def feed_forward(
        self, form: tuple[object, ...], x: object, weights: tuple[object, ...], /
    ) -> Any: ...
    @staticmethod
    def check(form: tuple[object, ...], gated: bool, /) -> None: ...

# linear.cpp
class Int8Weight:
    def __init__(self, data: object, /) -> None: ...
    @property
    def inputs(self) -> int: ...
    @property
    def outputs(self) -> int: ...
    def _dequantize(self, stored: str, /) -> np.ndarray[Any, Any]: ...

def quantize_weight(weight: object, stored: str, /) -> np.ndarray[Any, Any]: ...
def linear(
    activation: str,
    x: object,
    weight: object,
    stored: str | None,
    out: object,
    keywords: Mapping[str, object],
    /,
) -> np.ndarray[Any, Any]: ...
def ffn(
    activation: str,
    x: object,
    up: object,
    down: object,
    stored: str | None,
    out: object,
    keywords: Mapping[str, object],
    /,
) -> np.ndarray[Any, Any]: ...

# peak/peak.cpp
def peak_arithmetic(dtype: object, /) -> int: ...
def peak_reading(array: np.ndarray[Any, Any], /) -> None: ...
