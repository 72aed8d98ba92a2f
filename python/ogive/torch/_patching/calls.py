"""One call of an activation or a matrix product on our kernels.

Each function gives None where a caller could tell that from PyTorch's, or where that is faster.
"""

import functools
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ogive.torch import _kernels, _linear, _private, _route
from ogive.torch._form import Form
from ogive.torch._known import Activation

# With fewer values, an autograd function in Python costs more than our kernels gain on one of
# PyTorch's.
_LEAST_TRAINED = 32_768
# On smaller or thinner matrices, PyTorch is as fast or faster.
_LEAST_WEIGHTS, _LEAST_SIDE = 65_536, 128
# A compiled graph calls us through the dispatcher, which this many multiplications repay.
_LEAST_COMPILED = 4_000_000


def form_of(found: Activation, fast: bool) -> Form:
    """Subnormal results would stall the next product, but a model may take a sigmoid's log."""
    flush = found.saves != "output"
    return Form(found.name, found.parameter, fast=fast, flush=flush, flush_tail=flush)


# Building a form takes as long as a small kernel does. Dynamo cannot trace a cache.
_cached_form_of = functools.lru_cache(256)(form_of)


def _is_compiled_inference(*tensors: Any) -> bool:
    """An exported program holds the model's own operators, so that it loads without Ogive."""
    return (
        not _private.is_exporting()
        and not _private.has_function_mode()
        and all(t is None or (_kernels.is_dense(t) and t.is_cpu) for t in tensors)
        and not _kernels.needs_grad(*tensors)
    )


def activate(found: Activation, fast: bool, x: Any) -> Tensor | None:
    if is_dynamo_compiling():
        form = form_of(found, fast)
        # In training the compiler chooses what to save, and does better if it sees the formula.
        return None if found.inplace or not _is_compiled_inference(x) else _route.activate(form, x)
    if not _private.is_eager():
        return None
    form = _cached_form_of(found, fast)
    y: Tensor | None = None if found.inplace else _kernels.native.try_activate(form, x)
    if y is not None or x is None or not _kernels.native.plain(x):
        return y
    if not _kernels.needs_grad(x):
        return (_route.activate_in_place if found.inplace else _route.activate)(form, x)
    if found.inplace or found.saves == "output":
        return None
    if found.saves == "input":  # as ours does
        return _route.direct(form, x) if x.numel() >= _LEAST_TRAINED else None
    # A formula may not keep its input, and then the model is free to overwrite that.
    return _route.direct(form, x.clone()) if _private.may_change_what_is_saved() else None


def is_large(weight: Tensor) -> bool:
    return weight.numel() >= _LEAST_WEIGHTS and min(weight.shape) >= _LEAST_SIDE


def multiply(x: Any, weight: Any, bias: Any, in_out: bool) -> Tensor | None:
    y: Tensor | None = None
    if _private.is_eager() and not _kernels.mkl_is_faster(x, in_out):
        types = _kernels.PRODUCT_TYPES
        y = _kernels.native.try_linear(_linear.IDENTITY, x, weight, bias, in_out, types, None)
    elif (
        is_dynamo_compiling()
        and weight is not None
        and _is_compiled_inference(x, weight, bias)
        and _kernels.suits_products(x, weight, bias)
        and not _kernels.mkl_is_faster(x, in_out)
        and _kernels.autocast_type(x) is None
        and weight.ndim == 2
        and x.shape[-1:] == (weight.shape[0 if in_out else 1],)
        and x.shape[:-1].numel() * weight.numel() >= _LEAST_COMPILED
        and (bias is None or bias.shape == (weight.shape[1 if in_out else 0],))
    ):
        y = _linear.apply(_linear.IDENTITY, x, weight, bias, in_out)
    return y
