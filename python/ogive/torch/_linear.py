"""A linear layer and its activation: one kernel in inference on the CPU, or else in steps."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import handle_torch_function, has_torch_function

from ogive.torch import _kernels, _operators, _private, _route
from ogive.torch._form import PARAMETERS, Form, make_form

IDENTITY = Form("identity")


def linear(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str = "identity",
    *,
    stored: Literal["out_in", "in_out"] = "out_in",
    out_features: int | None = None,
    **options: Any,
) -> Tensor:
    """act(input @ weight.T + bias) or, if the weight is `stored` "in_out", with `input @ weight`.

    It takes `fast`, and the activation's `beta`, `alpha` or `slope`. The weight may also be the
    bytes of int8 weights, as a uint8 tensor. A compiler cannot read their shape from those, so it
    needs a bias or `out_features`.
    """
    form = make_form(activation, options)
    for keyword in options:
        if keyword != "fast" and keyword not in (PARAMETERS[activation] or ()):
            raise TypeError(f"linear takes no option {keyword!r}")
    if stored not in ("out_in", "in_out"):
        raise ValueError(f"stored must be 'out_in' or 'in_out', not {stored!r}")
    return apply(form, input, weight, bias, stored == "in_out", out_features)


def apply(
    form: Form, x: Any, weight: Any, bias: Any, in_out: bool = False, outputs: int | None = None
) -> Tensor:
    """`linear` with its options read, for modules to call."""
    if _private.is_eager():
        y: Tensor | None = _kernels.native.try_linear(
            form, x, weight, bias, in_out, _kernels.PRODUCT_TYPES, None
        )
        if y is not None:
            return y
    for name, value in (("input", x), ("weight", weight), ("bias", bias)):
        if isinstance(value, Tensor) or (value is None and name == "bias"):
            continue
        if has_torch_function((value,)):  # a stand-in for a tensor, such as torch.fx's
            y = handle_torch_function(apply, (value,), form, x, weight, bias, in_out, outputs)
            return y
        raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")
    if not _is_int8(weight):
        weight = _checked(x, weight, bias, in_out)
        if not (_kernels.is_dense(x) and _kernels.is_dense(weight)) or _needs_steps(
            x, weight, bias
        ):
            return _in_steps(x, weight, bias, form)
    result: Tensor = operator(x, weight, bias, form.activation, form.parameter, form.fast, outputs)
    return result


class Product(NamedTuple):
    x: Tensor
    weight: Tensor
    bias: Tensor | None
    in_out: bool


def _of_linear(input: Any, weight: Any, bias: Any = None) -> Product:
    return Product(input, weight, bias, False)


def _of_addmm(input: Any, mat1: Any, mat2: Any) -> Product:
    return Product(mat1, mat2, input, True)


def _of_matmul(input: Any, other: Any) -> Product:
    return Product(input, other, None, True)


_PRODUCTS: dict[Any, Callable[..., Product]] = {
    F.linear: _of_linear,
    torch.addmm: _of_addmm,
    torch.matmul: _of_matmul,
    Tensor.matmul: _of_matmul,
    Tensor.__matmul__: _of_matmul,
}


def as_product(function: Any, args: Any, kwargs: dict[str, Any]) -> Product | None:
    """The operands, if this call of PyTorch's is what a linear layer computes."""
    if function not in _PRODUCTS or any(name in kwargs for name in ("alpha", "beta", "out")):
        return None
    x, weight, bias, in_out = product = _PRODUCTS[function](*args, **kwargs)
    if not (isinstance(x, Tensor) and isinstance(weight, Tensor) and x.ndim and weight.ndim == 2):
        return None
    has_rank = function is not torch.addmm or x.ndim == 2
    has_bias = isinstance(bias, Tensor) and bias.shape == (weight.shape[1 if in_out else 0],)
    return product if has_rank and (bias is None or has_bias) else None


def _is_int8(weight: Tensor) -> bool:
    return weight.dtype == torch.uint8 and weight.ndim == 1


def _checked(x: Tensor, weight: Tensor, bias: Tensor | None, in_out: bool) -> Tensor:
    """The weight as [out, in]."""
    if weight.ndim != 2 or not weight.is_floating_point():
        raise ValueError(
            "weight must be a matrix of floats or the bytes of int8 weights, "
            f"not {weight.dtype} of shape {tuple(weight.shape)}"
        )
    if not x.is_floating_point():
        raise TypeError(f"input must hold floats, not {x.dtype}")
    matrix = weight.T if in_out else weight
    if x.ndim == 0 or x.size(-1) != matrix.shape[1]:
        raise ValueError(
            f"the weight, of shape {tuple(weight.shape)}, takes {matrix.shape[1]} features, "
            f"but input has {x.size(-1) if x.ndim else 'no axes'}"
        )
    if bias is not None and bias.shape != matrix.shape[:1]:
        raise ValueError(
            f"bias has shape {tuple(bias.shape)}, but the weight has {matrix.shape[0]} outputs"
        )
    return matrix


def _needs_steps(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    tensors = [tensor for tensor in (x, weight, bias) if tensor is not None]
    return (
        not all(t.is_cpu and t.dtype != torch.float64 for t in tensors)
        or weight.dtype not in _kernels.PRODUCT_TYPES
        or _kernels.needs_grad(*tensors)
        or _kernels.autocast_type(x) is not None
        or _private.is_transformed()
        or _private.is_tracing()
        or not _operators.is_traceable(x)
    )


def _in_steps(x: Tensor, weight: Tensor, bias: Tensor | None, form: Form) -> Tensor:
    y = F.linear(x, weight.to(x.dtype), None if bias is None else bias.to(x.dtype))
    return y if form.activation == "identity" else _route.activate(form, y)


def _unpack(*arguments: Any) -> tuple[Tensor, Tensor, Tensor | None, Form]:
    x, weight, bias, activation, parameter, fast, _outputs = arguments
    return x, weight, bias, Form(activation, parameter, fast=fast)


def _kernel(*arguments: Any) -> Any:
    x, weight, bias, form = _unpack(*arguments)
    if _is_int8(weight) or not _needs_steps(x, weight, bias):
        return _kernels.native.linear(form, x, weight, bias)
    return _in_steps(x, weight, bias, form).contiguous()


def _fake(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    rows = bias if _is_int8(weight) else weight
    outputs = options[-1] if rows is None else rows.shape[0]
    if outputs is None:
        raise ValueError("to be traced, int8 weights without a bias need out_features")
    return x.new_empty((*x.shape[:-1], outputs))


def _refuse(*_: Any) -> Any:
    raise RuntimeError("int8 weights are for inference: a linear layer on them has no gradient")


# An operator, because a compiler traces the backward pass whether or not it will ever run.
_no_gradient = _operators.define(
    "no_gradient",
    "(Tensor grad, SymInt[] size) -> Tensor",
    _refuse,
    lambda grad, size: grad.new_empty(size),
)


class _InferenceOnly(_private.Function):
    """Lets int8 weights run with gradients enabled, and makes no gradient pass for zero."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Tensor], *tensors: Tensor | None) -> Tensor:
        ctx.shapes = [None if tensor is None else tensor.shape for tensor in tensors]
        return compute()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, *(None if size is None else _no_gradient(grad, size) for size in ctx.shapes)

    jvp = staticmethod(_refuse)


def _with_autograd(keys: Any, *arguments: Any) -> Any:
    x, weight, bias, form = _unpack(*arguments)
    if not _is_int8(weight) and _needs_steps(x, weight, bias):
        return _in_steps(x, weight, bias, form)
    if not _private.CAN_REDISPATCH:
        return _InferenceOnly.apply(lambda: _kernel(*arguments), x, bias)
    compute = _private.beneath_autograd(operator, keys, arguments)
    with _private.at_one_level():
        return _InferenceOnly.apply(compute, x, bias)


operator = _operators.define(
    "linear",
    "(Tensor x, Tensor weight, Tensor? bias, str activation, float? parameter, bool fast, "
    "SymInt? outputs) -> Tensor",
    _kernel,
    _fake,
)
_operators.library.impl("linear", _with_autograd, "Autograd", with_keyset=True)
_operators.register_vmap(operator, full=1)
