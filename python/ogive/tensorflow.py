"""GELU and its family in plain TensorFlow operations, compiled by XLA even in eager mode.

float32 results and their first two derivatives are within 8 ULP. Narrower types are computed in
float32 and rounded once.
"""

from collections.abc import Callable
from functools import cache, partial

import tensorflow as tf
from tensorflow import Tensor
from tensorflow.types.experimental import TensorLike

from ogive._constants import Double, Float
from ogive._formulas import Namespace, evaluate
from ogive._named import _gelu_form
from ogive._types import Approximation

__all__ = ["geglu", "gelu", "gelu_sigmoid", "gelu_tanh", "mish", "silu", "swiglu"]


def _on_bits(operation: Callable[[Tensor, int], Tensor], x: Tensor, operand: int) -> Tensor:
    return tf.bitcast(operation(tf.bitcast(x, f"int{8 * x.dtype.size}"), operand), x.dtype)


_mask = partial(_on_bits, tf.bitwise.bitwise_and)
_shift_left = partial(_on_bits, tf.bitwise.left_shift)


def _where(condition: Tensor, yes: TensorLike, no: Tensor) -> Tensor:
    return tf.where(condition, tf.convert_to_tensor(yes, no.dtype), no)


def _derivative(name: str, order: int, x: Tensor) -> Tensor:
    constants = Double if x.dtype == tf.float64 else Float
    xp = Namespace(constants, tf.abs, _where, tf.divide, _mask, _shift_left)
    formula = partial(evaluate, name, order, xp)

    def with_gradient(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        # The identity brings x into the gradient's own graph, where the next gradient looks for it.
        return formula(x), lambda dy: dy * _derivative(name, order + 1, tf.identity(x))

    return tf.custom_gradient(with_gradient)(x) if order < 2 else formula(x)


@cache
def _compiled(name: str) -> tf.types.experimental.PolymorphicFunction:
    def activation(x: Tensor, factors: list[Tensor]) -> Tensor:
        wide = tf.float64 if x.dtype == tf.float64 else tf.float32
        y = _derivative(name, 0, tf.cast(x, wide))
        for factor in factors:
            y *= tf.cast(factor, wide)
        return tf.cast(y, x.dtype)

    return tf.function(activation, jit_compile=True, autograph=False, reduce_retracing=True)


def _apply(name: str, x: TensorLike, *factors: TensorLike) -> Tensor:
    x = tf.convert_to_tensor(x)
    if not x.dtype.is_floating:
        raise TypeError(f"{name} takes floating-point numbers, not {x.dtype.name}")
    return _compiled(name)(x, [tf.convert_to_tensor(factor, x.dtype) for factor in factors])


def gelu(x: TensorLike, approximate: Approximation = "none") -> Tensor:
    """x * Phi(x), where Phi is the normal distribution function; or its tanh or sigmoid form."""
    return _apply(_gelu_form(approximate), x)


def gelu_tanh(x: TensorLike) -> Tensor:
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))"""
    return _apply("gelu_tanh", x)


def gelu_sigmoid(x: TensorLike) -> Tensor:
    """x * sigmoid(1.702 * x)"""
    return _apply("gelu_sigmoid", x)


def silu(x: TensorLike) -> Tensor:
    """x * sigmoid(x)"""
    return _apply("silu", x)


def mish(x: TensorLike) -> Tensor:
    """x * tanh(log(1 + exp(x)))"""
    return _apply("mish", x)


def geglu(gate: TensorLike, up: TensorLike, approximate: Approximation = "none") -> Tensor:
    """gelu(gate) * up, in any of GELU's three forms"""
    return _apply(_gelu_form(approximate), gate, up)


def swiglu(gate: TensorLike, up: TensorLike) -> Tensor:
    """silu(gate) * up"""
    return _apply("silu", gate, up)
