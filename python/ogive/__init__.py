"""GELU and its family on NumPy and CUDA arrays. For autograd and modules, see ogive.torch."""

from ogive import _core
from ogive._audit import audit
from ogive._calls import backward, forward, gated, gated_backward
from ogive._ffn import ffn
from ogive._linear import QuantizedWeight, linear, quantize_weight
from ogive._named import (
    bilinear,
    elu,
    geglu,
    gelu,
    gelu_sigmoid,
    gelu_tanh,
    glu,
    identity,
    leaky_relu,
    mish,
    prelu,
    reglu,
    relu,
    relu2,
    sigmoid,
    silu,
    swiglu,
    swish,
    tanh,
)
from ogive._types import Quantized

__all__ = [
    "ACTIVATIONS",
    "Quantized",
    "QuantizedWeight",
    "audit",
    "backward",
    "bilinear",
    "elu",
    "ffn",
    "forward",
    "gated",
    "gated_backward",
    "geglu",
    "gelu",
    "gelu_sigmoid",
    "gelu_tanh",
    "get_num_threads",
    "glu",
    "identity",
    "isa",
    "leaky_relu",
    "linear",
    "mish",
    "prelu",
    "quantize_weight",
    "reglu",
    "relu",
    "relu2",
    "set_num_threads",
    "sigmoid",
    "silu",
    "swiglu",
    "swish",
    "tanh",
]

__version__: str = _core.version()

ACTIVATIONS: tuple[str, ...] = tuple(_core.activations())


def set_num_threads(count: int) -> None:
    """Sets how many threads large calls use. No result depends on it."""
    _core.set_num_threads(count)


def get_num_threads() -> int:
    """How many threads large calls use: by default, one for each processor available."""
    return _core.get_num_threads()


def isa() -> str:
    """The instruction set in use: "avx512", "avx2", "neon" or "scalar"."""
    return _core.isa()
