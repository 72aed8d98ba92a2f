"""The operators in torch.ops.ogive, through which PyTorch traces and transforms us."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ogive.torch import _autograd, _kernels, _private, _stock
from ogive.torch._form import Form, Operands, check_form

# Exported programs and Inductor's cache outlive an upgrade, so a schema may only gain defaults.
_OPTIONS = (
    "str activation, float? parameter, str? layout, float limit, float up_offset, float dropout, "
    "bool stochastic, bool fast, bool flush"
)
FORM_SCHEMA = f"{_OPTIONS}, bool precise=False, bool flush_tail=False"
_OPERANDS = "Tensor x, Tensor? up, Tensor? bias, Tensor? up_bias, Tensor? slope, Tensor? seed"

library = torch.library.Library("ogive", "DEF")


def define(
    name: str, schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]
) -> Callable[..., Any]:
    """Registers an operator with its kernel for every device, and its shapes for tracing."""
    qualified = f"ogive::{name}"
    torch.library.define(qualified, schema, lib=library, tags=torch.Tag.pt2_compliant_tag)
    torch.library.register_kernel(qualified, None, kernel, lib=library)
    torch.library.register_fake(qualified, fake, lib=library)
    operator: Callable[..., Any] = getattr(torch.ops.ogive, name).default
    return operator


def _unpack(arguments: Sequence[Any]) -> tuple[Operands, Tensor | None, Form]:
    return Operands(*arguments[:5]), arguments[5], Form(*arguments[6:])


def _check_shapes(operands: Operands, form: Form) -> None:
    """Refuses, where no kernel will run, what a kernel would."""
    x, up = operands.x, operands.up
    check_form(form, up is not None or form.layout is not None)
    for name, tensor in zip(Operands._fields, operands, strict=True):
        if tensor is not None and tensor.device != x.device:
            raise ValueError(f"{name} is on {tensor.device}, but x is on {x.device}")
    if up is not None and up.shape != x.shape:
        raise ValueError(f"up has shape {tuple(up.shape)}, but gate has {tuple(x.shape)}")
    width = x.shape[-1] if x.ndim else 1
    if form.layout is not None and width % 2 != 0:
        raise ValueError(f"x is packed, so its last axis must have an even length, not {width}")
    for name, vector in zip(Operands._fields[2:], operands[2:], strict=True):
        length = width // 2 if form.layout is not None and name == "slope" else width
        if vector is not None and any(
            extent != (length if axis == 0 else 1) for axis, extent in enumerate(vector.shape[::-1])
        ):
            raise ValueError(f"{name} has shape {tuple(vector.shape)}, but x has {tuple(x.shape)}")


def _without_kernels(operands: Operands, form: Form) -> Tensor:
    _check_shapes(operands, form)
    if not _kernels.has_kernels(operands.x.device) and not operands.x.is_cuda:  # that has warned
        _stock.warn_once(operands.x.device.type)
    return _stock.forward(operands, form)


def _forward_kernel(*arguments: Any) -> Tensor:
    operands, seed, form = _unpack(arguments)
    if _kernels.has_kernels(operands.x.device):
        return _kernels.forward(operands, seed, form)
    return _kernels.new_result(operands, form).copy_(_without_kernels(operands, form))


def _forward_fake(*arguments: Any) -> Tensor:
    operands, _, form = _unpack(arguments)
    _check_shapes(operands, form)
    return _kernels.new_result(operands, form)


def _backward_kernel(grad: Tensor, *arguments: Any) -> list[Tensor]:
    found = _kernels.backward(grad, *_unpack(arguments[:-1]), arguments[-1])
    return [tensor for tensor in found if tensor is not None]


def _backward_fake(_grad: Tensor, *arguments: Any) -> list[Tensor]:
    found = _kernels.new_gradients(_unpack(arguments[:-1])[0], arguments[-1])
    return [tensor for tensor in found if tensor is not None]


def _derivative_kernel(
    x: Tensor, seed: Tensor | None, activation: str, parameter: float | None, order: int
) -> Tensor:
    form = Form(activation, parameter, stochastic=seed is not None)
    if order <= 2 and _kernels.has_kernels(x.device):
        return _kernels.derivative(x, seed, form, order)
    return _stock.derivative(x, form, order)


forward = define(
    "forward", f"({_OPERANDS}, {FORM_SCHEMA}) -> Tensor", _forward_kernel, _forward_fake
)
# Not differentiable: _autograd.gradients calls it only where that is not needed.
backward = define(
    "backward",
    f"(Tensor grad, {_OPERANDS}, {_OPTIONS}, bool sums) -> Tensor[]",
    _backward_kernel,
    _backward_fake,
)
derivative = define(
    "derivative",
    "(Tensor x, Tensor? seed, str activation, float? parameter, int order) -> Tensor",
    _derivative_kernel,
    lambda x, *_: torch.empty_like(x),
)


def is_traceable(x: Tensor) -> bool:
    """Whether an operator of ours may stand for this call. If not, PyTorch's operators do."""
    return (
        _private.CAN_REDISPATCH
        and _kernels.has_kernels(x.device)
        and not torch.onnx.is_in_onnx_export()
    )


def _forward_autograd(keys: Any, *arguments: Any) -> Any:
    operands, seed, form = _unpack(arguments)
    if not _kernels.needs_grad(*operands) and _kernels.is_direct(*operands):
        return _kernels.forward(operands, seed, form)  # as a compiled graph calls it
    if not is_traceable(operands.x):
        return _without_kernels(operands, form)
    compute = _private.beneath_autograd(forward, keys, arguments)
    with _private.at_one_level():
        return _autograd.Activate.apply(compute, form, seed, *operands)


def _derivative_autograd(keys: Any, *arguments: Any) -> Any:
    x, _, activation, parameter, order = arguments
    compute = _private.beneath_autograd(derivative, keys, arguments)
    following = (activation, parameter, order + 1)
    with _private.at_one_level():
        return _autograd.Differentiate.apply(compute, following, x)


def register_vmap(operator: Any, full: int, seed_index: int | None = None) -> None:
    """Batches an operator whose first `full` arguments have the shape of the call."""

    def rule(info: Any, axes: Sequence[int | None], *arguments: Any) -> tuple[Tensor, int]:
        pairs = list(zip(arguments, axes, strict=True))
        # The batch can be one more axis unless it varies a bias or slope, or would be the last
        # axis. Masks go by position, so that each sample has to be drawn for separately.
        if (
            (seed_index is None or arguments[seed_index] is None)
            and all(axis is None for axis in axes[full:])
            and arguments[0].ndim > (axes[0] is not None)
        ):
            size = info.batch_size
            batched = [
                t if t is None else t.expand(size, *t.shape) if axis is None else t.movedim(axis, 0)
                for t, axis in pairs[:full]
            ]
            return operator(*batched, *arguments[full:]), 0
        samples = [
            operator(*(value if axis is None else value.select(axis, i) for value, axis in pairs))
            for i in range(info.batch_size)
        ]
        return torch.stack(samples), 0

    torch.library.register_vmap(operator, rule, lib=library)


library.impl("forward", _forward_autograd, "Autograd", with_keyset=True)
library.impl("derivative", _derivative_autograd, "Autograd", with_keyset=True)
register_vmap(forward, full=2, seed_index=5)
register_vmap(derivative, full=1, seed_index=1)
