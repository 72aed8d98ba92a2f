"""GELU and its family for Keras, as activations and on symbolic tensors.

They run `ogive.jax`, `ogive.tensorflow` or `ogive.torch`, after the back end. Import this module
before loading a model that uses them.
"""

from importlib import import_module
from typing import Any

import keras

from ogive._types import Approximation

__all__ = ["geglu", "gelu", "gelu_sigmoid", "gelu_tanh", "mish", "silu", "swiglu"]

Tensor = Any

if (_name := keras.config.backend()) not in ("jax", "tensorflow", "torch"):
    raise ImportError(f"ogive.keras needs the jax, tensorflow or torch back end, not {_name}")
_backend = import_module(f"ogive.{_name}")
# Saved models hold the registered names, such as "ogive>gelu".
_registered = keras.saving.register_keras_serializable("ogive")


def _apply(function: str, *inputs: Tensor, **options: str) -> Tensor:
    if any(isinstance(x, keras.KerasTensor) for x in inputs):
        return Function(function)(*inputs, **options)
    tensors = [keras.ops.convert_to_tensor(x) for x in inputs]
    if _name == "torch":  # the other two broadcast by themselves
        tensors = import_module("torch").broadcast_tensors(*tensors)
    return getattr(_backend, function)(*tensors, **options)


@_registered
class Function(keras.Operation):
    """A call of one of these functions, as a node of a functional model."""

    def __init__(self, function: str, name: str | None = None) -> None:
        if function not in __all__:
            raise ValueError(f"ogive.keras has no function {function!r}")
        super().__init__(name=name)
        self.function = function

    def call(self, *inputs: Tensor, **options: str) -> Tensor:
        return _apply(self.function, *inputs, **options)


@_registered
def gelu(x: Tensor, approximate: Approximation = "none") -> Tensor:
    """x * Phi(x), where Phi is the normal distribution function; or its tanh or sigmoid form."""
    return _apply("gelu", x, approximate=approximate)


@_registered
def gelu_tanh(x: Tensor) -> Tensor:
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))"""
    return _apply("gelu_tanh", x)


@_registered
def gelu_sigmoid(x: Tensor) -> Tensor:
    """x * sigmoid(1.702 * x)"""
    return _apply("gelu_sigmoid", x)


@_registered
def silu(x: Tensor) -> Tensor:
    """x * sigmoid(x)"""
    return _apply("silu", x)


@_registered
def mish(x: Tensor) -> Tensor:
    """x * tanh(log(1 + exp(x)))"""
    return _apply("mish", x)


@_registered
def geglu(gate: Tensor, up: Tensor, approximate: Approximation = "none") -> Tensor:
    """gelu(gate) * up, in any of GELU's three forms"""
    return _apply("geglu", gate, up, approximate=approximate)


@_registered
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """silu(gate) * up"""
    return _apply("swiglu", gate, up)
