"""The activations as functions of tensors."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict, Unpack

import torch
from torch import Tensor

from ogive.torch._form import DEFAULT_FORMS, Form, check_form, gelu_form, make_form
from ogive.torch._kernels import native
from ogive.torch._private import is_eager
from ogive.torch._route import activate, activate_in_place

Approximation = Literal["none", "tanh", "sigmoid"]
Layout = Literal["gate_first", "gate_second", "interleaved"]


class Settings(TypedDict, total=False):
    """The keywords that every function and module takes."""

    fast: bool
    flush: bool
    precise: bool
    dropout: float
    stochastic: bool


class GateSettings(Settings, total=False):
    layout: Layout | None
    limit: float | None
    up_offset: float


class Options(Settings, total=False):
    """What functions take besides. With `training=False` a random form gives its mean."""

    bias: Tensor | None
    training: bool


class GateOptions(Options, GateSettings, total=False):
    up_bias: Tensor | None


def check_gating(up: Tensor | None, up_bias: Tensor | None, form: Form) -> None:
    if up is None and form.layout is None:
        raise ValueError(
            "pass both gate and up, or one packed tensor with its layout: "
            "'gate_first', 'gate_second' or 'interleaved'"
        )
    if form.layout is not None and (up is not None or up_bias is not None):
        raise ValueError("layout describes one packed tensor and bias, so leave out up and up_bias")


def check_plain(form: Form) -> None:
    if form.layout is not None or form.limit or form.up_offset:
        raise TypeError("layout, limit and up_offset apply only to gated forms")


def _read(activation: str, options: dict[str, Any]) -> tuple[Form, Tensor | None, Tensor | None]:
    """The form, bias and slope that the keywords give."""
    bias, training = options.pop("bias", None), options.pop("training", True)
    slope = None
    if activation == "prelu" and options.get("slope") is None:
        raise TypeError("prelu needs a slope")
    if activation in ("prelu", "leaky_relu"):
        activation = "leaky_relu"
        slope = options.pop("slope") if isinstance(options.get("slope"), Tensor) else None
    form = make_form(activation, options)
    if training or not form.is_random():
        return form, bias, slope
    if not torch.compiler.is_compiling():  # the kernel will not see these options
        check_form(form, gated=True)
    return form.evaluating(), bias, slope


def _plain(activation: str, x: Tensor, options: Mapping[str, Any], inplace: bool = False) -> Tensor:
    # On one token, each further Python call would add a tenth to the time.
    if not (options or inplace) and is_eager():
        y: Tensor | None = native.try_activate(DEFAULT_FORMS[activation], x)
        if y is not None:
            return y
    run = activate_in_place if inplace else activate
    if not options:
        return run(DEFAULT_FORMS[activation], x)
    form, bias, slope = _read(activation, {**options})
    check_plain(form)
    return run(form, x, None, bias, None, slope)


def _gated(activation: str, gate: Tensor, up: Tensor | None, options: Mapping[str, Any]) -> Tensor:
    if not options and up is not None and is_eager():
        y: Tensor | None = native.try_activate(DEFAULT_FORMS[activation], gate, up)
        if y is not None:
            return y
    return gated(activation, gate, up, **options)


def forward(activation: str, x: Tensor, bias: Tensor | None = None, **options: Any) -> Tensor:
    """act(x + bias) for an activation given by name.

    It takes the keywords of the named functions, and `beta`, `alpha` or `slope`. A slope may be a
    tensor with a value for each position along the last axis.
    """
    return _plain(activation, x, {"bias": bias, **options})


def gated(activation: str, gate: Tensor, up: Tensor | None = None, **options: Any) -> Tensor:
    """act(min(gate + bias, limit)) * (clamp(up + up_bias, -limit, limit) + up_offset)

    With a `layout`, `gate` and `bias` each hold both halves along their last axis.
    """
    up_bias = options.pop("up_bias", None)
    form, bias, slope = _read(activation, options)
    check_gating(up, up_bias, form)
    return activate(form, gate, up, bias, up_bias, slope)


def gelu(input: Tensor, approximate: Approximation = "none", **options: Unpack[Options]) -> Tensor:
    """x * Phi(x), where Phi is the normal distribution function; or its tanh or sigmoid form."""
    return _plain(gelu_form(approximate), input, options)


def gelu_tanh(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))"""
    return _plain("gelu_tanh", input, options)


def gelu_sigmoid(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """x * sigmoid(1.702 * x)"""
    return _plain("gelu_sigmoid", input, options)


def silu(input: Tensor, inplace: bool = False, **options: Unpack[Options]) -> Tensor:
    """x * sigmoid(x)"""
    return _plain("silu", input, options, inplace)


def swish(input: Tensor, beta: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """x * sigmoid(beta * x)"""
    return _plain("swish", input, {"beta": beta, **options})


def mish(input: Tensor, inplace: bool = False, **options: Unpack[Options]) -> Tensor:
    """x * tanh(log(1 + exp(x)))"""
    return _plain("mish", input, options, inplace)


def elu(
    input: Tensor, alpha: float = 1.0, inplace: bool = False, **options: Unpack[Options]
) -> Tensor:
    """x for x > 0, and alpha * (exp(x) - 1) otherwise"""
    return _plain("elu", input, {"alpha": alpha, **options}, inplace)


def relu(input: Tensor, inplace: bool = False, **options: Unpack[Options]) -> Tensor:
    """max(x, 0)"""
    return _plain("relu", input, options, inplace)


def relu2(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """max(x, 0)**2"""
    return _plain("relu2", input, options)


def leaky_relu(
    input: Tensor, negative_slope: float = 0.01, inplace: bool = False, **options: Unpack[Options]
) -> Tensor:
    """x for x > 0, and negative_slope * x otherwise"""
    return _plain("leaky_relu", input, {"slope": negative_slope, **options}, inplace)


def prelu(input: Tensor, weight: Tensor, **options: Unpack[Options]) -> Tensor:
    """leaky_relu with a learned slope: one in all, or one for each channel along axis 1.

    A bias goes by channel too. For slopes along the last axis, use `forward("prelu", ...)`.
    """
    if not isinstance(input, Tensor) or not isinstance(weight, Tensor):
        raise TypeError("input and weight must be tensors")
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or (weight.numel() != 1 and weight.numel() != channels):
        raise ValueError(
            f"weight has shape {tuple(weight.shape)}, but an input of shape {tuple(input.shape)} "
            f"takes one slope, or one for each of its {channels} channels"
        )
    axis = 1 if weight.numel() != 1 or options.get("bias") is not None else -1
    x = input.movedim(axis, -1) if input.ndim > 2 else input
    y = _plain("prelu", x, {"slope": weight.expand(x.shape[-1] if x.ndim else 1), **options})
    return y.movedim(-1, axis) if input.ndim > 2 else y


def sigmoid(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """1 / (1 + exp(-x))"""
    return _plain("sigmoid", input, options)


def tanh(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """The hyperbolic tangent"""
    return _plain("tanh", input, options)


def identity(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """x, which is of use with a bias or dropout"""
    return _plain("identity", input, options)


def geglu(
    gate: Tensor,
    up: Tensor | None = None,
    approximate: Approximation = "none",
    **options: Unpack[GateOptions],
) -> Tensor:
    """gelu(gate) * up, in any of GELU's three forms"""
    return _gated(gelu_form(approximate), gate, up, options)


def swiglu(
    gate: Tensor,
    up: Tensor | None = None,
    beta: float | None = None,
    **options: Unpack[GateOptions],
) -> Tensor:
    """silu(gate) * up, or swish(gate, beta) * up"""
    if beta is None:
        return _gated("silu", gate, up, options)
    return gated("swish", gate, up, beta=beta, **options)


def reglu(gate: Tensor, up: Tensor | None = None, **options: Unpack[GateOptions]) -> Tensor:
    """relu(gate) * up"""
    return _gated("relu", gate, up, options)


def glu(input: Tensor, dim: int | Tensor = -1, **options: Unpack[GateOptions]) -> Tensor:
    """sigmoid(gate) * up

    `glu(input, dim)` is PyTorch's: the gate is the second half along `dim`, unless a layout says
    otherwise. `glu(gate, up)` takes two tensors, like the other gated forms.
    """
    if not isinstance(dim, int):
        return gated("sigmoid", input, dim, **options)
    packed: dict[str, Any] = {**options, "layout": options.get("layout") or "gate_second"}
    if dim == -1:
        return gated("sigmoid", input, **packed)
    return gated("sigmoid", torch.movedim(input, dim, -1), **packed).movedim(-1, dim)


def bilinear(gate: Tensor, up: Tensor | None = None, **options: Unpack[GateOptions]) -> Tensor:
    """gate * up"""
    return _gated("identity", gate, up, options)
