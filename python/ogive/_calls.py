"""The four calls that take any activation by name."""

from collections.abc import Callable, Mapping
from typing import Unpack

from numpy import ndarray

from ogive import _core
from ogive._dlpack import library_of
from ogive._types import (
    BackwardOptions,
    ForwardOptions,
    GatedBackwardOptions,
    GatedOptions,
    Input,
    Out,
    Result,
)


def dispatch(
    form: Callable[..., Result],
    activation: str,
    x: Input,
    up: Input | None,
    grad: Input | None,
    options: Mapping[str, object],
) -> Result:
    """Runs one of the compiled calls on the device where x lives."""
    if type(x) is ndarray or (library := library_of(x)) is None:
        return form(activation, x, up, grad, options, None)
    with library.selected():
        return form(activation, x, up, grad, options, library)


def forward(
    activation: str,
    x: Input,
    bias: Input | None = None,
    out: Out = None,
    fast: bool = False,
    **options: Unpack[ForwardOptions],
) -> Result:
    """act(x + bias), for any name in ACTIVATIONS or "prelu".

    x is anything that a ufunc takes, a PyTorch tensor, a CUDA array or a Quantized. The bias has a
    value for each position along the last axis. `out` receives the result, and may be x itself.
    `fast` allows an absolute error of 2e-7 * max(1, |x|).

    Further keywords:
        precise: the correctly rounded float32 value. It takes no bias or other fused step.
        beta, alpha, slope: the parameter of swish, elu or leaky_relu. A vector of slopes is PReLU.
        dtype: the result's type, by default that of the inputs.
        scale, zero_point: of an 8-bit result. A scale of "row" or "block" is computed for each row
            or each 128 values, and the call returns (values, scales).
        dropout, stochastic, seed, offset: the random forms.
        flush: allow zero in place of a subnormal result, which would slow a matrix product.
    """
    keywords = {"bias": bias, "out": out, "fast": fast, **options}
    return dispatch(_core.forward, activation, x, None, None, keywords)


def backward(
    activation: str,
    x: Input,
    grad: Input | None = None,
    out: Out = None,
    fast: bool = False,
    **options: Unpack[BackwardOptions],
) -> Result:
    """grad * act'(x + bias). Without grad, it is the derivative itself.

    It takes the keywords of `forward`, and:
        order: 2 for the second derivative.
        bias_grad, slope_grad, output: True adds that gradient, or the recomputed forward result.
            The call then returns a tuple in this order, after x's gradient, and `out` is one too.
    """
    keywords = {"out": out, "fast": fast, **options}
    return dispatch(_core.backward, activation, x, None, grad, keywords)


def gated(
    activation: str,
    gate: Input,
    up: Input | None = None,
    out: Out = None,
    fast: bool = False,
    **options: Unpack[GatedOptions],
) -> Result:
    """act(min(gate + bias, limit)) * (clamp(up + up_bias, -limit, limit) + up_offset).

    For one packed array, leave `up` out and state the layout of its last axis: "gate_first",
    "gate_second" or "interleaved". The bias is then packed in the same way.

    It also takes the keywords of `forward`.
    """
    keywords = {"out": out, "fast": fast, **options}
    return dispatch(_core.gated, activation, gate, up, None, keywords)


def gated_backward(
    activation: str,
    gate: Input,
    up: Input | None = None,
    grad: Input | None = None,
    out: Out = None,
    fast: bool = False,
    **options: Unpack[GatedBackwardOptions],
) -> Result:
    """The gradients of `gated` in one pass: (gate_grad, up_grad), or one packed array.

    It takes the keywords of `gated`. Setting bias_grad, up_bias_grad, slope_grad or output to True
    adds that result to the tuple, in this order.
    """
    keywords = {"out": out, "fast": fast, **options}
    return dispatch(_core.gated_backward, activation, gate, up, grad, keywords)
