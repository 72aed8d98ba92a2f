"""The two routes of an element-wise call: straight to the kernel, or through the dispatcher."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from ogive.torch import _autograd, _kernels, _operators, _private, _stock
from ogive.torch._form import Form, Operands


def draw_seed(form: Form) -> Tensor | None:
    """The key of a random form's mask, from the CPU's generator so that no device has to wait."""
    return torch.randint(2**62, (), device="cpu") if form.is_random() else None


def activate(form: Form, *tensors: Any) -> Tensor:
    """Applies a form to the fields of an `Operands`."""
    y = direct(form, *tensors) if _private.is_eager() else None
    if y is not None:
        return y
    operands = Operands(*tensors)
    for index, value in enumerate(operands):
        if isinstance(value, Tensor) or (value is None and index > 0):
            continue
        if has_torch_function((value,)):  # a stand-in for a tensor, such as torch.fx's
            y = handle_torch_function(activate, (value,), form, *operands)
            return y
        raise TypeError(f"{Operands._fields[index]} must be a tensor, not {type(value).__name__}")
    if any(hasattr(tensor, "device_mesh") for tensor in operands):
        from ogive.torch import _sharded  # torch.distributed is slow to import

        return _sharded.activate(dispatch, operands, draw_seed(form), form)
    return dispatch(operands, draw_seed(form), form)


def direct(form: Form, *tensors: Any) -> Tensor | None:
    """The first route, which saves the dispatcher's 10 us. It takes plain tensors alone."""
    y: Tensor | None = _kernels.native.try_activate(form, *tensors)
    if y is not None or tensors[0] is None or not _kernels.native.plain(*tensors):
        return y
    if not _kernels.needs_grad(*tensors):
        return _kernels.forward(Operands(*tensors), draw_seed(form), form)
    if _private.CAN_REDISPATCH:
        y = _autograd.Activate.apply(_kernels.forward, form, draw_seed(form), *Operands(*tensors))
    return y


def dispatch(operands: Operands, seed: Tensor | None, form: Form) -> Tensor:
    """The second route, for whatever is watching or wrapping the tensors."""
    x = operands.x
    if (
        x.is_nested
        or x.layout != torch.strided
        or (x.is_complex() and form.activation in ("sigmoid", "tanh"))
        or torch.onnx.is_in_onnx_export()
    ):
        return _stock.forward(operands, form)
    for name, tensor in zip(Operands._fields, operands, strict=True):
        if tensor is not None and tensor.dtype not in _kernels.FLOATS:
            raise TypeError(
                f"{name} must be float16, bfloat16, float32 or float64, not {tensor.dtype}"
            )
    y: Tensor = _operators.forward(*operands, seed, *form)
    return y


def activate_in_place(form: Form, x: Tensor, *others: Tensor | None) -> Tensor:
    """Like `activate`, but the result replaces x."""
    if not isinstance(x, Tensor):
        if not has_torch_function((x,)):
            raise TypeError(f"x must be a tensor, not {type(x).__name__}")
        y: Tensor = handle_torch_function(activate_in_place, (x,), form, x, *others)
        return y
    if (
        _kernels.is_direct(x, *others)
        and not _kernels.needs_grad(x, *others)
        and (torch.is_inference_mode_enabled() or not x.is_inference())
    ):
        _kernels.forward(Operands(x, *others), draw_seed(form), form, x)
        torch.autograd.graph.increment_version(x)
        return x
    # Backward needs the values that are about to be overwritten.
    return x.copy_(activate(form, x.clone(), *others))
