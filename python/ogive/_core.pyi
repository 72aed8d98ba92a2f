from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ogive._dlpack import Library

# module.cpp
def activations() -> dict[str, tuple[str, float] | None]: ...
def numpy_dtype(dtype: object, /) -> np.dtype[Any]: ...
def isa() -> str: ...
def version() -> str: ...
def check_cuda() -> None: ...
def synchronize(stream: int) -> None: ...
def thread_pool() -> object: ...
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

# tensors.cpp. These named tuples of ogive.torch are read by the names of their fields.
Form: TypeAlias = tuple[object, ...]
Operands: TypeAlias = tuple[object, ...]
Weights: TypeAlias = tuple[object, ...]

class Tensors:
    def __init__(self, torch: object, gpu_passes: object, /) -> None: ...
    def plain(self, *tensors: object) -> bool: ...
    def run_forward(self, form: Form, operands: Operands, seed: int, y: object, /) -> None: ...
    def run_backward(
        self,
        form: Form,
        operands: Operands,
        seed: int,
        grad: object,
        order: int,
        into: list[Any],
        /,
    ) -> None: ...
    def try_activate(self, form: Form, *operands: object) -> Any: ...
    def checksum(self, tensor: object, /) -> int: ...
    def linear(self, form: Form, x: object, weight: object, bias: object, /) -> Any: ...
    def try_linear(
        self,
        form: Form,
        x: object,
        weight: object,
        bias: object,
        in_out: bool,
        float_types: tuple[object, ...],
        mask: object,
        /,
    ) -> Any: ...
    def feed_forward(self, form: Form, x: object, weights: Weights, /) -> Any: ...
    @staticmethod
    def check(form: Form, gated: bool, /) -> None: ...

# linear.cpp
class Int8Weight:
    def __init__(self, data: object, /) -> None: ...
    @property
    def inputs(self) -> int: ...
    @property
    def outputs(self) -> int: ...
    def _dequantize(self, stored: str, /) -> np.ndarray[Any, Any]: ...

def quantize_weight(weight: object, stored: str, /) -> np.ndarray[Any, Any]: ...
def look_up(data: object, indices: object, /) -> np.ndarray[Any, Any]: ...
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
