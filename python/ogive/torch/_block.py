"""The feed-forward block as a function of its input and weights.

Inference on the CPU is one kernel. Everything else uses PyTorch's matrix products around the fused
element-wise kernels.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from ogive.torch import _autograd, _kernels, _operators, _private, _route
from ogive.torch._form import Form, Operands


class Weights(NamedTuple):
    """Matrices are [out, in]. With a layout, `up` and `up_bias` hold the gate's too."""

    gate: Tensor | None
    up: Tensor
    down: Tensor
    gate_bias: Tensor | None
    up_bias: Tensor | None
    down_bias: Tensor | None


def _suits_kernel(x: Tensor, weights: Weights, form: Form) -> bool:
    return _kernels.suits_products(x, *weights) and not form.is_random()


def _infer(x: Tensor, weights: Weights, form: Form) -> Tensor:
    y: Tensor = _kernels.native.feed_forward(form, x, weights)
    return y


def _activate(operands: Operands, seed: Tensor | None, form: Form) -> Tensor:
    if seed is None:
        return _route.activate(form, *operands)
    return _route.dispatch(operands, seed, form)


class _ActivateAndProject(torch.autograd.Function):
    """The activation and the second product. Backward recomputes what lay between them."""

    @staticmethod
    def forward(
        ctx: Any,
        form: Form,
        discarded: bool,
        seed: Tensor | None,
        down: Tensor,
        down_bias: Tensor | None,
        *tensors: Any,
    ) -> Tensor:
        operands = Operands(*tensors)
        ctx.form = form
        ctx.save_for_backward(seed, down, *operands)
        if discarded:
            return operands.x.new_empty(0)
        # Detached, since autograd forbids writing to a view that a function has made.
        return F.linear(_activate(operands, seed, form), down, down_bias).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        seed, down, *saved = ctx.saved_tensors
        operands = Operands(*saved)
        down_wanted, bias_wanted = ctx.needs_input_grad[3:5]
        sums = any(ctx.needs_input_grad[-3:])
        rows = grad.reshape(grad.shape[:-1].numel(), grad.shape[-1])
        down_grad = None
        if down_wanted:  # first, so that the hidden tensor is gone before its gradient is made
            shape = (rows.shape[0], down.shape[1])
            down_grad = rows.T @ _activate(operands, seed, ctx.form).reshape(shape)
        gradients = _autograd.gradients(grad @ down, operands, seed, ctx.form, sums, spare=True)
        return None, None, None, down_grad, rows.sum(0) if bias_wanted else None, *gradients


def _in_steps(
    x: Tensor, weights: Weights, seed: Tensor | None, form: Form, discarded: bool = False
) -> Tensor:
    gate, up, down, gate_bias, up_bias, down_bias = weights
    if not _kernels.needs_grad(x, *weights) or _must_decompose(x):
        layers = [(up, up_bias)] if gate is None else [(gate, gate_bias), (up, up_bias)]
        operands = Operands(*(F.linear(x, *layer) for layer in layers))
        return F.linear(_activate(operands, seed, form), down, down_bias)
    if dtype := _kernels.autocast_type(x):  # backward runs without autocast
        down, down_bias = down.to(dtype), None if down_bias is None else down_bias.to(dtype)
    # With the biases in the activation, its backward kernel sums their gradients in the same pass.
    if gate is None:
        operands = Operands(F.linear(x, up), None, up_bias)
    else:
        operands = Operands(F.linear(x, gate), F.linear(x, up), gate_bias, up_bias)
    y: Tensor = _ActivateAndProject.apply(form, discarded, seed, down, down_bias, *operands)
    return y


def _must_decompose(x: Tensor) -> bool:
    return _private.is_transformed() or _private.is_tracing() or not _operators.is_traceable(x)


def _unpack(arguments: tuple[Any, ...]) -> tuple[Tensor, Weights, Tensor | None, Form]:
    return arguments[0], Weights(*arguments[1:7]), arguments[7], Form(*arguments[8:])


def _kernel(*arguments: Any) -> Tensor:
    x, weights, seed, form = _unpack(arguments)
    if _suits_kernel(x, weights, form):
        return _infer(x, weights, form)
    return _in_steps(x, weights, seed, form).contiguous()


def _with_autograd(keys: Any, *arguments: Any) -> Tensor:
    x, weights, seed, form = _unpack(arguments)
    if _kernels.needs_grad(x, *weights) or _must_decompose(x):
        return _in_steps(x, weights, seed, form)
    return _private.beneath_autograd(_operator, keys, arguments)()


_operator = _operators.define(
    "feed_forward",
    "(Tensor x, Tensor? gate, Tensor up, Tensor down, Tensor? gate_bias, Tensor? up_bias, "
    f"Tensor? down_bias, Tensor? seed, {_operators.FORM_SCHEMA}) -> Tensor",
    _kernel,
    lambda x, _gate, _up, down, *_: x.new_empty((*x.shape[:-1], down.shape[0])),
)
_operators.library.impl("feed_forward", _with_autograd, "Autograd", with_keyset=True)
for _key in ("FuncTorchBatched", "AutocastCPU", "AutocastCUDA"):
    _operators.library.impl("feed_forward", lambda *given: _in_steps(*_unpack(given)), _key)


def feed_forward(
    x: Tensor, weights: Weights, seed: Tensor | None, form: Form, discarded: bool = False
) -> Tensor:
    """The block. If the result will be `discarded`, only what backward needs has to be made."""
    if x.ndim == 0 or x.shape[-1] != weights.up.shape[1]:
        raise ValueError(
            f"x has shape {tuple(x.shape)}, but the first weight, "
            f"of shape {tuple(weights.up.shape)}, takes {weights.up.shape[1]} features"
        )
    form = form.flushing()
    if _kernels.is_direct(x, *weights):
        infers = not _kernels.needs_grad(x, *weights) and not _kernels.autocast_type(x)
        if infers and _suits_kernel(x, weights, form):
            return _infer(x, weights, form)
        return _in_steps(x, weights, seed, form, discarded)
    if torch.onnx.is_in_onnx_export():
        return _in_steps(x, weights, seed, form)
    y: Tensor = _operator(x, *weights, seed, *form)
    return y


def recomputed(x: Tensor, weights: Weights, seed: Tensor | None, form: Form) -> Tensor:
    """The block, saving only x for backward."""
    calls: list[None] = []

    def block(x: Tensor, *tensors: Any) -> Tensor:
        if torch.compiler.is_compiling():
            return feed_forward(x, Weights(*tensors), seed, form)
        calls.append(None)  # every call after the first is backward's
        return feed_forward(x, Weights(*tensors), seed, form, discarded=len(calls) > 1)

    draws = form.is_random()  # as PyTorch's operators do, on a device without our kernels
    y: Tensor = checkpoint(block, x, *weights, use_reentrant=False, preserve_rng_state=draws)
    return y
