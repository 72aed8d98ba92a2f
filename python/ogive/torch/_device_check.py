"""Compares a GPU's results with the CPU's, once, before any of a model's tensors goes to it."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from ogive import _core
from ogive.torch._form import Form, Operands

_SPECIAL = (0.0, -0.0, 1e-40, -1e-40, 3e38, -3e38, -100.0, -13.0, torch.inf, -torch.inf, torch.nan)
# Enough for every run of a bias gradient to have two rows. A row of 16-bit values is whole vectors.
_ROWS, _COLUMNS = 260, 72
# Enough for a 16-bit value to come from a table, on a GPU of up to 256 multiprocessors.
_TABLE_COPIES = 128
# `fast` may differ between devices, by twice its bounds: the value's, and the derivative's.
_FAST_GAPS = (4e-7, 2e-6)

_verdicts: dict[int, bool] = {}
_lock = threading.Lock()

Move = Callable[[Tensor], Tensor]  # copies a CPU tensor to where a call is to run
Results = list[Tensor]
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
    """Says which call gives other results on the device than on the CPU, if any does."""
    for name, call, agree in _calls():
        if not agree([y.cpu() for y in call(to_device)], call(lambda tensor: tensor)):
            return (
                f"its {name} differs from the CPU's. "
                "Please report this, with the file that `make gpu-check` writes"
            )
    return None


def _same_bits(found: Results, expected: Results) -> bool:
    """NaNs are all alike."""
    return all(
        (((y == wanted) & (y.signbit() == wanted.signbit())) | (y.isnan() & wanted.isnan())).all()
        for y, wanted in zip(found, expected, strict=True)
    )


def _close(x: Tensor, found: Results, expected: Results) -> bool:
    sizes = (x.abs().clamp(1, torch.finfo(x.dtype).max), torch.ones_like(x))
    return all(
        ((y == wanted) | ((y - wanted).abs() <= gap * size) | (y.isnan() & wanted.isnan())).all()
        for y, wanted, gap, size in zip(found, expected, _FAST_GAPS, sizes, strict=True)
    )


def _calls() -> Iterator[tuple[str, Call, Callable[[Results, Results], bool]]]:
    """Calls that reach each kind of kernel that ogive.torch launches, in each type."""
    generator = torch.Generator("cpu").manual_seed(0)  # the user's own is left alone
    drawn = 3 * torch.randn(
        (3, _ROWS, _COLUMNS), generator=generator, dtype=torch.float64, device="cpu"
    )
    drawn[0, 0, : len(_SPECIAL)] = drawn.new_tensor(_SPECIAL)
    for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.float64):
        operands = drawn.to(dtype)
        for name in ("gelu", "gelu_tanh", "silu", "mish"):
            yield f"{name} in {dtype}", partial(_common_forms, Form(name), operands), _same_bits
        yield f"dropout or clamp in {dtype}", partial(_other_forms, operands), _same_bits
        yield f"PReLU in {dtype}", partial(_prelu, operands), _same_bits
        if dtype.itemsize == 2:
            yield f"gelu of a large tensor in {dtype}", partial(_every_code, dtype), _same_bits
    x = drawn[0].float()
    for name in ("gelu", "gelu_tanh", "silu"):
        yield f"precise {name}", partial(_precise, name, x), _same_bits
        yield f"fast {name}", partial(_fast, name, x), partial(_close, x)


def _run(form: Form, operands: Operands, grad: Tensor | None = None, sums: bool = False) -> Results:
    """The value, and with `grad` the gradients, by the route that a model's tensors take."""
    from ogive.torch import _kernels  # which asks this module before it takes a GPU's tensor

    seed = torch.tensor(1, device="cpu") if form.is_random() else None
    gradients = [] if grad is None else _kernels.backward(grad, operands, seed, form, sums)
    return [_kernels.forward(operands, seed, form), *(g for g in gradients if g is not None)]


def _common_forms(form: Form, operands: Tensor, move: Move) -> Results:
    x, up, grad = move(operands)
    return [
        *_run(form, Operands(x), grad),
        *_run(form, Operands(x, bias=up[0]), grad, sums=True),
        *_run(form, Operands(x, up), grad),
        *_run(form, Operands(x, up, bias=up[0], up_bias=up[1]), grad, sums=True),
    ]


def _other_forms(operands: Tensor, move: Move) -> Results:
    x, up, grad = move(operands)
    odd = slice(1, None, 2)  # which the general kernel takes
    dropout, clamped = Form("gelu", dropout=0.25), Form("swish", layout="interleaved", limit=2)
    return [
        *_run(dropout, Operands(x, up)),
        *_run(dropout, Operands(x[:, odd], up[:, odd])),
        *_run(dropout, Operands(x, bias=up[0]), grad, sums=True),
        *_run(Form("gelu"), Operands(x[:, odd], bias=up[0, odd]), grad[:, odd], sums=True),
        *_run(clamped, Operands(x.view(-1)), grad.view(-1)[: x.numel() // 2]),
    ]


def _prelu(operands: Tensor, move: Move) -> Results:
    x, slopes, grad = move(operands)
    return _run(Form("leaky_relu"), Operands(x, slope=slopes[0]), grad, sums=True)


def _precise(activation: str, x: Tensor, move: Move) -> Results:
    return _run(Form(activation, precise=True), Operands(move(x)))


def _fast(activation: str, x: Tensor, move: Move) -> Results:
    return _run(Form(activation, fast=True), Operands(move(x)), move(torch.ones_like(x)))


def _every_code(dtype: torch.dtype, move: Move) -> Results:
    codes = torch.arange(-(2**15), 2**15, dtype=torch.int16, device="cpu").view(dtype)
    operands = Operands(move(codes).repeat(_TABLE_COPIES))
    # The first call fills the table, and the second reads it back.
    return [_run(Form("gelu"), operands)[0][-len(codes) :] for _ in range(2)]
