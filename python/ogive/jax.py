"""GELU and its family in plain JAX operations, which XLA fuses, shards and exports.

float32 results and their first two derivatives are within 8 ULP. Narrower types are computed in
float32 and rounded once.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ogive._constants import Double, Float
from ogive._formulas import Namespace, evaluate
from ogive._named import _gelu_form
from ogive._types import Approximation

__all__ = ["geglu", "gelu", "gelu_sigmoid", "gelu_tanh", "mish", "silu", "swiglu"]


def _on_bits(operation: Callable[[Array, int], Array], x: Array, operand: int) -> Array:
    return operation(x.view(f"int{8 * x.itemsize}"), operand).view(x.dtype)


def _derivative(name: str, order: int, x: Array) -> Array:
    constants = Double if x.dtype == jnp.float64 else Float
    mask, shift_left = partial(_on_bits, jnp.bitwise_and), partial(_on_bits, jnp.left_shift)
    xp = Namespace(constants, jnp.abs, jnp.where, jnp.divide, mask, shift_left)
    formula = partial(evaluate, name, order, xp)
    if order < 2:  # differentiating a formula's steps would be slower, and less accurate
        formula = jax.custom_jvp(formula)
        formula.defjvps(lambda dx, _, x: dx * _derivative(name, order + 1, x))
    return formula(x)


@partial(jax.jit, static_argnums=0)
def _apply(name: str, x: ArrayLike, *factors: ArrayLike) -> Array:
    dtype = jnp.result_type(x, *factors, 1.0)
    if not jnp.issubdtype(dtype, jnp.floating):
        raise TypeError(f"{name} takes real numbers, not {dtype}")
    wide = jnp.float64 if dtype == jnp.float64 else jnp.float32
    y = _derivative(name, 0, jnp.asarray(x, wide))
    for factor in factors:
        y *= jnp.asarray(factor, wide)
    return y.astype(dtype)


def gelu(x: ArrayLike, approximate: Approximation = "none") -> Array:
    """x * Phi(x), where Phi is the normal distribution function; or its tanh or sigmoid form."""
    return _apply(_gelu_form(approximate), x)


def gelu_tanh(x: ArrayLike) -> Array:
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))"""
    return _apply("gelu_tanh", x)


def gelu_sigmoid(x: ArrayLike) -> Array:
    """x * sigmoid(1.702 * x)"""
    return _apply("gelu_sigmoid", x)


def silu(x: ArrayLike) -> Array:
    """x * sigmoid(x)"""
    return _apply("silu", x)


def mish(x: ArrayLike) -> Array:
    """x * tanh(log(1 + exp(x)))"""
    return _apply("mish", x)


def geglu(gate: ArrayLike, up: ArrayLike, approximate: Approximation = "none") -> Array:
    """gelu(gate) * up, in any of GELU's three forms"""
    return _apply(_gelu_form(approximate), gate, up)


def swiglu(gate: ArrayLike, up: ArrayLike) -> Array:
    """silu(gate) * up"""
    return _apply("silu", gate, up)
