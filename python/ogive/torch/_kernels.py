"""The kernels on tensors that lie in memory, with no autograd and no dispatcher."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ogive import _core, _os
from ogive.torch import _device_check
from ogive.torch._form import Form, Operands, halves
from ogive.torch._private import FakeTensor, has_amx, is_eager

native = _core.Tensors(torch, _device_check.passes)
_os.end_openmp_threads_before_forks(torch)

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def _product_types() -> tuple[torch.dtype, ...]:
    isa = _core.isa()
    if isa == "scalar" or _os.HAS_PRIVATE_MATRIX_UNIT:
        return ()
    # AMX and Arm's 16-bit instructions multiply without widening, which the kernels do not.
    if isa == "neon" or has_amx():
        return (torch.float32,)
    return (torch.float32, torch.bfloat16, torch.float16)


#: The types in which our matrix products are faster than PyTorch's on this processor.
PRODUCT_TYPES = _product_types()


def _most_tokens() -> tuple[int, int]:
    """Beyond so many, MKL repays its packing of float32 weights stored [out, in] and [in, out]."""
    if torch.backends.mkl.is_available() and "Intel" in _os.processor_name():
        return 128, 32
    # Elsewhere it stops at AVX2, so that wider registers keep us ahead.
    if torch.backends.mkl.is_available() and _core.isa() == "avx2":
        return 256, 256
    return sys.maxsize, sys.maxsize


_MOST_TOKENS = _most_tokens()


def mkl_is_faster(x: Any, in_out: bool) -> bool:
    return (
        type(x) is Tensor
        and x.dtype is torch.float32
        and not x.is_nested
        and x.shape[:-1].numel() > _MOST_TOKENS[1 if in_out else 0]
    )


def suits_products(x: Tensor, *weights: Tensor | None) -> bool:
    same = all(tensor is None or tensor.dtype == x.dtype for tensor in weights)
    return same and x.is_cpu and x.dtype in PRODUCT_TYPES


def is_dense(tensor: Any) -> bool:
    """Whether it is an ordinary float tensor, or is being traced as one."""
    return (
        type(tensor) in (Tensor, nn.Parameter, FakeTensor)
        and tensor.dtype in FLOATS
        and tensor.layout == torch.strided
        and not tensor.is_nested
    )


def autocast_type(x: Tensor) -> torch.dtype | None:
    """The type to which autocast now converts x for a matrix product, if it does."""
    device = x.device.type
    enabled = device != "meta" and x.dtype != torch.float64 and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if enabled else None


def is_direct(*tensors: object) -> bool:
    """Whether the dispatcher would do nothing for these but record them for backward."""
    return is_eager() and native.plain(*tensors)


def needs_grad(*tensors: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def has_kernels(device: torch.device) -> bool:
    if device.type == "cuda":
        return _device_check.passes(device.index)
    return device.type in ("cpu", "meta")


def new_result(operands: Operands, form: Form) -> Tensor:
    """Room for the result, in the memory format of x."""
    x, up = operands.x, operands.up
    if up is not None:
        return torch.empty_like(x, dtype=torch.promote_types(x.dtype, up.dtype))
    if form.layout is not None and x.ndim > 0:
        return torch.empty_like(halves(x, form.layout)[0])
    return torch.empty_like(x)


def new_gradients(
    operands: Operands, sums: bool, x_grad: Tensor | None = None
) -> list[Tensor | None]:
    """Room for the gradient of each operand, with None for those not wanted.

    `sums` asks for the gradients of the biases and the slope.
    """
    wanted = operands if sums else Operands(operands.x, operands.up)
    gradients = [None if tensor is None else torch.empty_like(tensor) for tensor in wanted[1:]]
    x_grad = torch.empty_like(operands.x) if x_grad is None else x_grad
    return [x_grad, *gradients]


def _run(call: Callable[..., None], form: Form, operands: Operands, seed: Any, *rest: Any) -> None:
    key = 0 if seed is None else int(seed)
    if operands.x.is_cpu:
        return call(form, operands, key, *rest)
    with torch.cuda.device(operands.x.device):
        if seed is not None and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "dropout and stochastic cannot be captured in a CUDA graph: "
                "every replay would draw the same mask"
            )
        call(form, operands, key, *rest)


def forward(operands: Operands, seed: Tensor | None, form: Form, y: Tensor | None = None) -> Tensor:
    if y is None:
        y = new_result(operands, form)
    _run(native.run_forward, form, operands, seed, y)
    return y


def backward(
    grad: Tensor,
    operands: Operands,
    seed: Tensor | None,
    form: Form,
    sums: bool,
    spare: bool = False,
) -> list[Tensor | None]:
    """Fills what `new_gradients` makes, in one pass. A `spare` grad may be overwritten."""
    x = operands.x
    reused = grad if spare and grad.shape == x.shape and grad.dtype == x.dtype else None
    results = new_gradients(operands, sums, reused)
    _run(native.run_backward, form, operands, seed, grad, 0, results)
    return results


def derivative(x: Tensor, seed: Tensor | None, form: Form, order: int) -> Tensor:
    """The first or second derivative of an activation."""
    result = torch.empty_like(x)
    _run(native.run_backward, form, Operands(x), seed, None, order, list(Operands(result)))
    return result
