"""Compares a GPU's results with the CPU's, once, before any of a model's tensors goes to it."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

import ogive
from ogive import _core

_SPECIAL = (0.0, -0.0, 1e-40, -1e-40, 3e38, -3e38, -100.0, -13.0, torch.inf, -torch.inf, torch.nan)
# Enough for every run of a bias gradient to have two rows. A row of 16-bit values is whole vectors.
_ROWS, _COLUMNS = 260, 72
# Enough for a 16-bit value to come from a table, on a GPU of up to 256 multiprocessors.
_TABLE_COPIES = 128

_verdicts: dict[int, bool] = {}
_lock = threading.Lock()

Move = Callable[[Tensor], Tensor]  # copies a CPU tensor to where a call is to run
Results = tuple[Any, ...]
Call = Callable[[Move], Results]


def passes(index: int) -> bool:
    """Whether Ogive's kernels may run on a CUDA device. If they never may, it warns once.

    The check has to wait for the device, which a graph capture forbids. During one, a device that
    has not been checked is refused for the time being.
    """
    verdict = _verdicts.get(index)
    if verdict is not None:
        return verdict
    if torch.cuda.is_available() and torch.cuda.is_current_stream_capturing():
        return False
    with _lock:
        if index in _verdicts:
            return _verdicts[index]
        # A new thread has none of the caller's modes: fake tensors, autocast, tracing and the like.
        with ThreadPoolExecutor(1) as thread:
            problem = thread.submit(_problem, index).result()
        _verdicts[index] = problem is None
    if problem is not None:
        warnings.warn(
            f"Ogive uses PyTorch's operators on cuda:{index}: {problem}",
            RuntimeWarning,
            stacklevel=2,
        )
    return problem is None


def _problem(index: int) -> str | None:
    if torch.version.hip is not None:
        return "it has no kernels for ROCm"
    try:
        with torch.cuda.device(index):
            _core.check_cuda()
            with torch.cuda.stream(torch.cuda.Stream()):
                return first_difference(lambda tensor: tensor.cuda(index))
    except RuntimeError as error:
        return str(error).removeprefix("CUDA: ")


def first_difference(to_device: Move) -> str | None:
    """Says which call gives other bits on the device than on the CPU, if any does."""
    for name, call in _calls():
        if not all(map(_same_bits, call(to_device), call(lambda tensor: tensor))):
            return (
                f"its {name} differs from the CPU's. "
                "Please report this, with the file that `make gpu-check` writes"
            )
    return None


def _same_bits(found: Tensor, expected: Tensor) -> bool:
    """NaNs are all alike."""
    found = found.cpu()
    same = (found == expected) & (found.signbit() == expected.signbit())
    return bool((same | (found.isnan() & expected.isnan())).all())


def _calls() -> Iterator[tuple[str, Call]]:
    """Calls that reach each kind of kernel that ogive.torch launches, in each type."""
    generator = torch.Generator("cpu").manual_seed(0)  # the user's own is left alone
    drawn = 3 * torch.randn(
        (3, _ROWS, _COLUMNS), generator=generator, dtype=torch.float64, device="cpu"
    )
    drawn[0, 0, : len(_SPECIAL)] = drawn.new_tensor(_SPECIAL)
    for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.float64):
        for activation in ("gelu", "gelu_tanh", "silu", "mish"):
            yield f"{activation} in {dtype}", partial(_common_forms, activation, drawn.to(dtype))
        yield f"dropout or clamp in {dtype}", partial(_other_forms, drawn.to(dtype))
        if dtype.itemsize == 2:
            yield f"gelu of a large tensor in {dtype}", partial(_every_code, dtype)


def _common_forms(activation: str, operands: Tensor, move: Move) -> Results:
    x, up, grad = move(operands)
    return (
        ogive.forward(activation, x),
        ogive.forward(activation, x, up[0]),
        ogive.gated(activation, x, up),
        ogive.backward(activation, x, grad),
        *ogive.backward(activation, x, grad, bias=up[0], bias_grad=True),
        *ogive.gated_backward(activation, x, up, grad),
        *ogive.gated_backward(activation, x, up, grad, bias_grad=True, up_bias_grad=True),
    )


def _other_forms(operands: Tensor, move: Move) -> Results:
    x, up, grad = move(operands)
    odd = slice(1, None, 2)  # which the general kernel takes
    return (
        ogive.gated("gelu", x, up, dropout=0.25, seed=1),
        ogive.gated("gelu", x[:, odd], up[:, odd], dropout=0.25, seed=1),
        *ogive.backward("gelu", x, grad, dropout=0.25, seed=1, bias_grad=True),
        *ogive.backward("gelu", x[:, odd], grad[:, odd], bias_grad=True),
        ogive.gated_backward(
            "swish", x.view(-1), grad=grad.view(-1)[: x.numel() // 2], layout="interleaved", limit=2
        ),
    )


def _every_code(dtype: torch.dtype, move: Move) -> Results:
    codes = torch.arange(-(2**15), 2**15, dtype=torch.int16, device="cpu").view(dtype)
    x = move(codes).repeat(_TABLE_COPIES)
    # The first call fills the table, and the second reads it back.
    return tuple(ogive.gelu(x)[-len(codes) :] for _ in range(2))
