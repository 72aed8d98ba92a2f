"""Makes a model's linear layers run our kernel."""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn.parameter import is_lazy

from ogive.torch import _kernels, _linear, _private
from ogive.torch._int8_layer import Int8Layer
from ogive.torch._linear import IDENTITY
from ogive.torch._modules import Configured
from ogive.torch._patching import classes
from ogive.torch._patching.activations import is_compiled_inference, is_swapped
from ogive.torch._patching.identify import undisturbed
from ogive.torch._patching.purity import Unrecognised, reads_of
from ogive.torch._patching.recompute import saving_less
from ogive.torch._patching.report import Report

_LINEAR_STEPS = frozenset(
    (
        *("weight", "bias", "linear", "addmm", "matmul", "mm", "add", "T", "t", "transpose"),
        *("size", "shape", "view", "reshape", "contiguous"),
    )
)

# On smaller or thinner matrices, PyTorch is as fast or faster.
_LEAST_WEIGHTS, _LEAST_SIDE = 65_536, 128
# A compiled graph calls us through the dispatcher, which this many multiplications repay.
_LEAST_COMPILED = 4_000_000


def _is_large(weight: Tensor) -> bool:
    return weight.numel() >= _LEAST_WEIGHTS and min(weight.shape) >= _LEAST_SIDE


def _attempt(in_out: bool, layer: nn.Module, x: Any, original: Callable[..., Any]) -> Tensor | None:
    """The layer's result, or None where its own forward has to give it."""
    parameters = _private.own_parameters(layer)
    weight, bias = parameters.get("weight"), parameters.get("bias", False)
    if is_dynamo_compiling():
        return _compiled(x, weight, bias, in_out)
    y: Tensor | None = None
    if _private.is_eager() and not _kernels.mkl_is_faster(x, in_out):
        y = _kernels.native.try_linear(IDENTITY, x, weight, bias, in_out, _kernels.PRODUCT_TYPES)
    return _train(in_out, layer, x, original) if y is None else y


def _train(_: bool, layer: nn.Module, x: Any, original: Callable[..., Any]) -> Tensor | None:
    """The layer's own forward, which saves less if it is given an activation's result."""
    if not _private.is_eager() or type(x) is not Tensor or not x.requires_grad:
        return None
    with saving_less(x):
        return original(layer, x)  # type: ignore[no-any-return]


def _compiled(x: Any, weight: Any, bias: Any, in_out: bool) -> Tensor | None:
    if (
        weight is not None
        and is_compiled_inference(x, weight, bias)
        and _kernels.suits_products(x, weight, bias)
        and not _kernels.mkl_is_faster(x, in_out)
        and _kernels.autocast_type(x) is None
        and weight.ndim == 2
        and x.shape[-1:] == (weight.shape[0 if in_out else 1],)
        and x.shape[:-1].numel() * weight.numel() >= _LEAST_COMPILED
        and (bias is None or bias.shape == (weight.shape[1 if in_out else 0],))
    ):
        return _linear.apply(IDENTITY, x, weight, bias, in_out)
    return None


def looks_linear(module: object) -> bool:
    """A guess that takes in wrapped and quantised layers. It decides only what is reported."""
    if not isinstance(module, nn.Module) or isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return False
    if any(isinstance(child, Configured) or is_swapped(child) for child in module.children()):
        return False
    weight = _private.own_parameters(module).get("weight")
    return (
        isinstance(module, nn.Linear)
        or ("in_features" in vars(module) and "weight" in dir(module))
        or (
            weight is not None
            and not is_lazy(weight)
            and weight.ndim == 2
            and "Norm" not in type(module).__name__
        )
        or re.search("Linear(?!Att)|L[oO][rR][aA]", type(module).__name__) is not None
    )


def sizes(layer: nn.Module) -> tuple[int, int]:
    """The numbers of inputs and outputs, as far as they can be told."""
    if hasattr(layer, "in_features") and hasattr(layer, "out_features"):
        return layer.in_features, layer.out_features  # type: ignore[return-value]
    for inner in filter(looks_linear, layer.children()):  # a wrapper has its first layer's
        return sizes(inner)
    parameters = _private.own_parameters(layer)
    rows, columns = getattr(parameters.get("weight"), "shape", (0, 0))[:2]
    in_out = getattr(parameters.get("bias"), "shape", None) == (columns,)
    return (rows, columns) if in_out else (columns, rows)


def _computes_product(layer: nn.Module, shape: torch.Size, in_out: bool) -> bool:
    """Tries the layer's code on weights of our own, since its own may be zero or not loaded."""
    random = functools.partial(
        torch.randn, dtype=torch.float32, generator=torch.Generator().manual_seed(0)
    )
    weight = random(shape)
    matrix = weight if in_out else weight.T
    x, bias = random((3, 2, matrix.shape[0])), random(matrix.shape[1:])
    try:
        y = _private.copy_with_parameters(layer, weight=weight, bias=bias).forward(x.clone())
    except (RuntimeError, TypeError, ValueError, IndexError):
        return False
    expected = x @ matrix + bias
    tolerance = 1e-5 * float(expected.abs().max())
    same_shape = isinstance(y, Tensor) and y.shape == expected.shape
    return same_shape and torch.allclose(y, expected, 0, tolerance)


def _examine(layer: nn.Module) -> classes.Change:
    try:
        reads = reads_of(layer, _LINEAR_STEPS, branches=False)
    except Unrecognised as reason:
        raise Unrecognised(f"has a forward of its own: {reason}") from reason
    # Code that knows nothing of the layer's sizes can be tried at any.
    shape = layer.get_parameter("weight").shape if reads.attributes else torch.Size((5, 7))
    with undisturbed():
        fits = [in_out for in_out in (False, True) if _computes_product(layer, shape, in_out)]
    if not fits:
        raise Unrecognised("has a forward of its own, which is not a plain matrix product")
    attempt = _attempt if _is_large(layer.get_parameter("weight")) else _train
    return classes.Change(reads, attempt, fits[0], patch_again, "ogive.{}")


def patch_layer(layer: nn.Module) -> bool:
    """Returns whether the weight is stored [in, out]. Raises Unrecognised unless it is plain."""
    kind, parameters = type(layer), _private.own_parameters(layer)
    weight = parameters.get("weight")
    if nn.utils.parametrize.is_parametrized(layer) or any(
        name in vars(layer) and vars(layer)[name] is not None for name in ("weight", "bias")
    ):
        raise Unrecognised("computes its weight or bias on each call")
    if any(True for _ in layer.children()):
        raise Unrecognised(f"is a {kind.__module__}.{kind.__name__}, which wraps other layers")
    if weight is None or is_lazy(weight) or weight.ndim != 2 or not weight.is_floating_point():
        raise Unrecognised("has no matrix of floats as its weight")
    if "bias" not in parameters or hasattr(kind, "weight") or hasattr(kind, "bias"):
        raise Unrecognised("does not hold its weight and bias as nn.Linear does")
    in_out: bool = classes.patch(layer, ("linear", _is_large(weight)), _examine).finding
    return in_out


def patch_again(layer: nn.Module) -> None:
    """Patches a copy, if it is still a linear layer. Stored files name this."""
    with contextlib.suppress(Unrecognised):
        patch_layer(layer)


def _why_not_ours(weight: Tensor) -> str | None:
    """Why a patched layer does not run our kernel now. It may once it is moved or converted."""
    if not _kernels.is_dense(weight):
        return f"its weight is a {type(weight).__name__} with layout {weight.layout}"
    if not weight.is_cpu:
        return f"its weight is on {weight.device.type}, and the kernel is for the CPU"
    if weight.dtype not in _kernels.PRODUCT_TYPES:
        return f"the kernel is no faster than PyTorch's for {weight.dtype} on this processor"
    return None if _is_large(weight) else "it is too small for the kernel to be faster"


def patch_layers(model: nn.Module, every: bool, report: Report) -> None:
    """Patches `every` linear layer, if told to, and reports on all that are patched."""
    bypassed = {id(m.out_proj) for m in model.modules() if isinstance(m, nn.MultiheadAttention)}
    for path, layer in model.named_modules():
        if isinstance(layer, Int8Layer):
            report.linear[path] = "int8"
            continue
        if not (looks_linear(layer) and (every or classes.change_of(layer))):
            continue
        if id(layer) in bypassed:
            report.linear_left[path] = "nn.MultiheadAttention takes its weight, and never calls it"
            continue
        try:
            patch_layer(layer)
        except Unrecognised as reason:
            report.linear_left[path] = f"it {reason}"
            continue
        weight = layer.get_parameter("weight")
        if why := _why_not_ours(weight):
            report.linear_left[path] = why
        else:
            report.linear[path] = str(weight.dtype).removeprefix("torch.")
