"""Every form in PyTorch's own operators: for ONNX, and for tensors that no kernel takes."""

import functools
import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from ogive.torch import _private
from ogive.torch._form import PARAMETERS, Form, Operands, check_form, halves

#: An activation that has a parameter takes it second.
FORMULAS: dict[str, Callable[..., Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "gelu_sigmoid": lambda x: x * torch.sigmoid(1.702 * x),
    "silu": F.silu,
    "swish": lambda x, beta: x * torch.sigmoid(beta * x),
    "mish": F.mish,
    "elu": F.elu,
    "relu": F.relu,
    "relu2": lambda x: F.relu(x).square(),
    "leaky_relu": F.leaky_relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "identity": torch.clone,
}


@functools.cache
def warn_once(device_type: str) -> None:
    warnings.warn(
        f"this build of Ogive has no kernels for {device_type} tensors, "
        "so it uses PyTorch's operators on them",
        RuntimeWarning,
        stacklevel=2,
    )


def activation(x: Tensor, form: Form) -> Tensor:
    formula, spec = FORMULAS[form.activation], PARAMETERS[form.activation]
    if spec is None:
        return formula(x)
    return formula(x, spec[1] if form.parameter is None else form.parameter)


def result_type(operands: Operands) -> torch.dtype:
    x, up = operands.x, operands.up
    return x.dtype if up is None else torch.promote_types(x.dtype, up.dtype)


def compute_type(operands: Operands) -> torch.dtype:
    types = [tensor.dtype for tensor in operands if tensor is not None]
    return functools.reduce(torch.promote_types, types, torch.float32)


def biased(operands: Operands, form: Form, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    """The gate and up, unpacked and with their biases added, in `dtype`."""

    def plus(tensor: Tensor, bias: Tensor | None) -> Tensor:
        tensor = tensor.to(dtype)
        return tensor if bias is None else tensor + per_column(bias, tensor)

    x = plus(operands.x, operands.bias)
    if form.layout is not None:
        return halves(x, form.layout)
    return x, None if operands.up is None else plus(operands.up, operands.up_bias)


def per_column(vector: Tensor, x: Tensor) -> Tensor:
    """A bias or slope in a shape that adds no axes to x."""
    return vector.reshape(vector.shape[-1:] if x.ndim else ())


def limited(gate: Tensor, up: Tensor, form: Form) -> tuple[Tensor, Tensor]:
    """The gate as the activation takes it, and up as it multiplies the activation."""
    if form.limit:
        # Not clamp, whose gradient at the limit differs between versions of PyTorch.
        gate = torch.where(gate > form.limit, form.limit, gate)
        up = torch.where(
            up > form.limit, form.limit, torch.where(up < -form.limit, -form.limit, up)
        )
    return gate, up + form.up_offset if form.up_offset else up


def forward(operands: Operands, form: Form) -> Tensor:
    """The whole form. The random ones draw from the generator of the tensors' own device."""
    check_form(form, operands.up is not None or form.layout is not None)
    gate, up = biased(operands, form, compute_type(operands))
    if up is not None:
        gate, up = limited(gate, up, form)
    if form.stochastic:
        y = gate * (torch.randn_like(gate) < gate)
    elif operands.slope is not None:
        y = torch.where(gate > 0, gate, gate * per_column(operands.slope, gate))
    else:
        y = activation(gate, form)
    if up is not None:
        y = y * up
    if form.dropout:
        y = F.dropout(y, form.dropout)
    return y.to(result_type(operands))


def derivative(x: Tensor, form: Form, order: int) -> Tensor:
    """A derivative of any order, by autograd."""
    # Leaving inference mode also undoes the dispatcher's own suspension of autograd. The hooks hide
    # this graph from any checkpoint outside, and torch.func allows neither.
    with torch.inference_mode(False), _private.saved_tensors_hooks(Tensor.detach, Tensor.detach):
        point = x.detach().to(compute_type(Operands(x)), copy=True).requires_grad_()
        y = activation(point, form)
        for _ in range(order):
            if not y.requires_grad:
                return torch.zeros_like(x)
            (y,) = torch.autograd.grad(y.sum(), point, create_graph=True, materialize_grads=True)
    return torch.empty_like(x).copy_(y.detach())
