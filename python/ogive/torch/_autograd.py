"""Differentiation of the element-wise operators, in both modes and to any order.

The operators apply these functions at a single level, as PyTorch's own derivative formulas are:
torch.func meets them once for each transform. `torch.library.register_autograd` has no forward mode
and would give zero tangents, and Dynamo does not trace an `autograd.Function` that has one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ogive.torch import _chain, _kernels, _private
from ogive.torch._form import Form, Operands


def _primal(tensor: Any) -> Any:
    return None if tensor is None else forward_ad.unpack_dual(tensor, level=0).primal


def gradients(
    grad: Tensor,
    operands: Operands,
    seed: Tensor | None,
    form: Form,
    sums: bool,
    spare: bool = False,
) -> list[Tensor | None]:
    """Each operand's gradient, as `_kernels.new_gradients` lists them."""
    differentiable = _kernels.needs_grad(grad, *operands)
    if not differentiable and _kernels.is_direct(grad, *operands):
        return _kernels.backward(grad, operands, seed, form, sums, spare)
    if (
        differentiable
        or _private.is_transformed()
        or (not torch.compiler.is_dynamo_compiling() and _private.is_old_batched(grad))
        or not _kernels.has_kernels(grad.device)
    ):
        return _chain.gradients(grad, operands, seed, form)
    *options, _precise, _flush_tail = form
    found = iter(torch.ops.ogive.backward(grad, *operands, seed, *options, sums))
    wanted = operands if sums else Operands(operands.x, operands.up)
    return [None if t is None else next(found) for t in wanted]


class Activate(_private.Function):
    """Records `compute(operands, seed, form)`. It saves the operands and nothing else."""

    @staticmethod
    def forward(
        ctx: Any, compute: Callable[..., Tensor], form: Form, seed: Tensor | None, *operands: Any
    ) -> Tensor:
        ctx.form = form
        ctx.save_for_backward(seed, *operands)
        ctx.save_for_forward(seed, *operands)
        return compute(Operands(*operands), seed, form)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        seed, *operands = ctx.saved_tensors
        sums = any(ctx.needs_input_grad[-3:])
        return None, None, None, *gradients(grads[0], Operands(*operands), seed, ctx.form, sums)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        seed, *operands = ctx.saved_tensors
        # Forward mode is off in here, which would hide these steps from a jvp outside this one.
        with _private.set_forward_mode(True):
            primals = Operands(*map(_primal, operands))
            return _chain.tangent(Operands(*tangents[3:]), primals, seed, ctx.form)


class Differentiate(_private.Function):
    """Records `compute()`, a derivative of an activation, whose own derivative is the next."""

    @staticmethod
    def forward(
        ctx: Any, compute: Callable[[], Tensor], following: tuple[Any, ...], x: Tensor
    ) -> Tensor:
        ctx.following = following
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return compute()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, None, Tensor]:
        (x,) = ctx.saved_tensors
        return None, None, grads[0] * torch.ops.ogive.derivative(x, None, *ctx.following)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        (x,) = ctx.saved_tensors
        with _private.set_forward_mode(True):
            return tangents[2] * torch.ops.ogive.derivative(_primal(x), None, *ctx.following)
