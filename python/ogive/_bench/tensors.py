"""ogive.torch's calls and its FeedForward, beside eager PyTorch."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.profiler import ProfilerActivity, profile

import ogive.torch as ot
from ogive._bench.runner import Cells, Row, Table, against, check, use_threads
from ogive._bench.timing import Contender, race

Function = Callable[..., Any]

# Ours, PyTorch's, and the number of inputs.
_CALLS: dict[str, tuple[Function, Function, int]] = {
    "gelu": (ot.gelu, F.gelu, 1),
    "gelu, fast": (partial(ot.gelu, fast=True), F.gelu, 1),
    "gelu_tanh": (ot.gelu_tanh, partial(F.gelu, approximate="tanh"), 1),
    "silu": (ot.silu, F.silu, 1),
    "swiglu": (ot.swiglu, lambda gate, up: F.silu(gate) * up, 2),
}
_TRAINING_TOKENS = 4096
_TRAINING_WAYS = ("PyTorch", "Ogive", "Ogive, recompute")


def rms_error(result: Any, truth: Tensor) -> float:
    """The root mean square of the error, relative to that of the truth."""
    truth = truth.detach().double()
    return float((torch.as_tensor(result).detach() - truth).norm() / truth.norm())


def check_all(name: str, results: Iterable[Tensor], truths: Iterable[Tensor], ulp: int) -> None:
    for result, truth in zip(results, truths, strict=True):
        check(name, rms_error(result, truth), ulp * torch.finfo(result.dtype).eps)


def step(function: Function, inputs: Sequence[Tensor], trained: Sequence[Tensor], grad: Any) -> Any:
    """A forward and a backward pass: the result, and the gradients of the trained tensors."""
    y = function(*inputs)
    return y.detach(), *torch.autograd.grad(y, trained, grad)


def stock_block(block: ot.FeedForward, x: Tensor) -> Any:
    """The block in PyTorch's own operators. It has GELU if plain, and SiLU if gated."""
    up = block.up(x)
    return block.down(F.gelu(up) if block.gate is None else F.silu(block.gate(x)) * up)


def megabytes(call: Contender) -> tuple[float, float]:
    """The tensor memory that is held by a call's result, and the most that the call holds."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        result = call()
    del result
    events = profiler.profiler.kineto_results.events()
    changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
    levels = list(itertools.accumulate(size for _, size in changes))
    return levels[-1] / 1e6, max(levels) / 1e6


def _call_row(name: str, tokens: int, threads: int, seconds: float) -> Cells:
    use_threads(threads)
    ours, theirs, count = _CALLS[name]
    inputs = [torch.randn(tokens, 3072) for _ in range(count)]
    tracked = [tensor.detach().requires_grad_() for tensor in inputs]
    exact = [tensor.double().requires_grad_() for tensor in inputs]
    calls: dict[str, Contender] = {}
    for side, function in {"Ogive": ours, "PyTorch": theirs}.items():
        calls[side] = partial(function, *inputs)
        calls[f"{side} both"] = both = partial(step, function, tracked, tracked, inputs[0])
        check_all(side, both(), step(theirs, exact, exact, inputs[0].double()), 4)
    times = race(calls, seconds)
    with_backward = times["Ogive both"]
    return {
        "us": times["Ogive"] * 1e6,
        **against(times, "PyTorch"),
        "us with backward": with_backward * 1e6,
        "x PyTorch with backward": times["PyTorch both"] / with_backward,
    }


def _training(gated: bool, seconds: float) -> dict[str, Cells]:
    use_threads(2)
    block = ot.FeedForward(768, activation="silu" if gated else "gelu", gated=gated, bias=not gated)

    def ours(recompute: bool, x: Tensor) -> Any:
        block.recompute = recompute
        return block(x)

    x = torch.randn(_TRAINING_TOKENS, 768, requires_grad=True)
    functions = partial(stock_block, block), partial(ours, False), partial(ours, True)
    ways = dict(zip(_TRAINING_WAYS, functions, strict=True))
    trained = [x, *block.parameters()]
    steps = {way: partial(step, each, [x], trained, x.detach()) for way, each in ways.items()}
    for way in _TRAINING_WAYS[1:]:
        check_all(way, steps[way](), steps["PyTorch"](), 16)
    times = race(steps, seconds, warm_each_turn=False)
    return {
        way: {
            # The result is as large as x, which is saved but was made before, and so counts for it.
            "Saved MB": megabytes(partial(ways[way], x))[0],
            "Peak MB": megabytes(steps[way])[1],
            "ms": time * 1e3,
            "x PyTorch": times["PyTorch"] / time,
        }
        for way, time in times.items()
    }


def suite() -> Iterator[Table]:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces itself
    torch.manual_seed(0)
    rows: dict[str, Row] = {
        f"{name}, {tokens} x 3072, {threads}t": partial(_call_row, name, tokens, threads)
        for name in _CALLS
        for tokens, threads in ((1, 1), (128, 1), (128, 2))
    }
    yield Table(f"Eager float32 calls, against PyTorch {torch.__version__}", "Call", rows)
    measured = functools.cache(_training)  # a block's three rows come from one race
    rows = {
        f"training {name}: {way}": partial(lambda g, w, time: measured(g, time)[w], gated, way)
        for name, gated in {"768x3072": False, "gated 768x2048": True}.items()
        for way in _TRAINING_WAYS
    }
    title = f"FeedForward, forward and backward: float32, {_TRAINING_TOKENS} tokens, two threads"
    yield Table(title, "Block", rows)
