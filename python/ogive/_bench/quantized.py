"""Pretrained models after `quantize`, beside bfloat16 and PyTorch's `quantize_dynamic`."""

import copy
import functools
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity
from transformers.pytorch_utils import Conv1D

import ogive.torch as ot
from ogive._bench.models import (
    EMBEDDING_IN_INT8,
    MANUAL,
    PREDICTING_IN_INT8,
    TIMED_IN_INT8,
    VERSIONS,
    Job,
    Model,
    twin,
)
from ogive._bench.runner import THREADS, Cells, Row, Table, check, use_threads
from ogive._bench.timing import race, wall_clock

_TIMED = ("Ogive", "quantize_dynamic", "bfloat16")
# A contender whose first call takes this many times the float32 model's is not called again.
_HOPELESS = 3


def _layers(net: nn.Module) -> dict[str, Any]:
    return {
        path: layer for path, layer in net.named_modules() if isinstance(layer, nn.Linear | Conv1D)
    }


def _ogive(net: nn.Module) -> nn.Module:
    ot.quantize(net := twin(net), progress=False)
    return net


def _dynamic(net: nn.Module) -> nn.Module:
    """It converts only nn.Linear, so GPT-2's layers are first turned into those."""
    layers = _layers(net := twin(net))
    for path, layer in layers.items():
        if not isinstance(layer, nn.Linear):
            linear = nn.Linear(layer.nx, layer.nf, device="meta")
            linear.weight, linear.bias = nn.Parameter(layer.weight.T.contiguous()), layer.bias
            net.set_submodule(path, linear)
    with warnings.catch_warnings(action="ignore"):  # that it is deprecated
        torch.ao.quantization.quantize_dynamic(net, set(layers), inplace=True)
    return net


def _in_groups_of_32(x: Tensor) -> Tensor:
    groups = x.reshape(-1, 32)
    scales = (groups.abs().amax(-1, keepdim=True) / 127).clamp(min=1e-30)
    return ((groups / scales).round() * scales.half()).view(x.shape)


def _q8_0(net: nn.Module) -> nn.Module:
    """Rounds weights and tokens as ggml's Q8_0 does, and multiplies them in float32."""
    for layer in _layers(net := twin(net)).values():
        out_in = isinstance(layer, nn.Linear)
        weight = _in_groups_of_32(layer.weight if out_in else layer.weight.T)
        layer.weight = nn.Parameter(weight if out_in else weight.T)
        layer.register_forward_pre_hook(lambda _, inputs: _in_groups_of_32(*inputs))
    return net


# Each leaves the model as it is.
_CONVERSIONS: dict[str, Callable[[nn.Module], nn.Module]] = {
    "Ogive": _ogive,
    "Q8_0": _q8_0,
    "quantize_dynamic": _dynamic,
    "bfloat16": lambda net: copy.deepcopy(net).bfloat16(),
}


@functools.lru_cache(1)
def _variants(model: Model) -> dict[str, nn.Module]:
    net = model.load()
    return {"float32": net} | {name: _CONVERSIONS[name](net) for name in _TIMED}


@torch.no_grad()
def _speed_row(job: Job, text: str, threads: int, seconds: float) -> Cells:
    use_threads(threads)
    run = job.prepare(job.model, text)
    calls = {name: partial(run, net) for name, net in _variants(job.model).items()}
    cosine = cosine_similarity(calls["Ogive"](), calls["float32"](), -1).mean()
    check("Ogive", 1 - float(cosine), 0.01)
    first = {name: wall_clock(calls[name], 1) for name in ("float32", "bfloat16")}
    if first["bfloat16"] > _HOPELESS * first["float32"]:
        del calls["bfloat16"]
    times = first | race(calls, seconds, min_rounds=3, warm_each_turn=False)
    eager = times["float32"]
    return {"float32 ms": eager * 1e3} | {name: eager / times[name] for name in _TIMED}


def _divergence(result: Tensor, truth: Tensor) -> Tensor:
    ours, theirs = result.log_softmax(-1), truth.log_softmax(-1)
    return (theirs.exp() * (theirs - ours)).sum(-1)


def _cosine_distance(result: Tensor, truth: Tensor) -> Tensor:
    return 1 - cosine_similarity(result, truth, -1)


@torch.no_grad()
def _error_row(
    job: Job, text: str, distance: Callable[[Tensor, Tensor], Tensor], _seconds: float
) -> Cells:
    net, run = job.model.load(), job.prepare(job.model, text)
    truth = run(net).flatten(0, -2)
    errors, cells = {}, {}
    for name, convert in _CONVERSIONS.items():
        result = run(convert(net)).flatten(0, -2)
        pieces = zip(result.split(16), truth.split(16), strict=True)  # whole, they take gigabytes
        errors[name] = float(
            torch.cat([distance(a.double(), b.double()) for a, b in pieces]).mean()
        )
        cells[name] = f"{errors[name]:.2g}"
        if distance is _divergence:
            cells[name] += f" ({(result.argmax(-1) == truth.argmax(-1)).double().mean():.0%})"
    return cells | {"Ogive over Q8_0": f"{errors['Ogive'] / errors['Q8_0']:.2f}"}


def suite(text: str | None) -> Iterator[Table]:
    text = MANUAL if text is None else text
    for title, jobs, distance in (
        ("KL from float32 in nats, and top-1 agreement", PREDICTING_IN_INT8, _divergence),
        ("One minus the cosine with float32's embeddings", EMBEDDING_IN_INT8, _cosine_distance),
    ):
        rows: dict[str, Row] = {
            f"error of {name}": partial(_error_row, job, text, distance)
            for name, job in jobs.items()
        }
        yield Table(f"{title}, with {VERSIONS}", "Model", rows)
    rows = {
        f"speed of {name}, {threads}t": partial(_speed_row, TIMED_IN_INT8[name], text, threads)
        for name in sorted(TIMED_IN_INT8)
        for threads in THREADS
    }
    yield Table(f"Times as fast as eager float32, with {VERSIONS}", "Model", rows)
    _variants.cache_clear()
