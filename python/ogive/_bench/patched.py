"""Pretrained models before and after `patch`."""

import copy
import functools
import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import ogive.torch as ot
from ogive._bench.models import GPT2, MANUAL, TIMED_AFTER_PATCH, VERSIONS, Job, Model, Run, twin
from ogive._bench.runner import THREADS, Cells, Row, Table, use_threads
from ogive._bench.tensors import check_all
from ogive._bench.timing import race

_PATCHES: dict[str, Any] = {
    "patch": {},
    "ffn=True": {"ffn": True},
    "linear=True": {"ffn": True, "linear": True},
}
_COMPILED = ("BERT-base, 128 tokens", "GPT-2, 128 tokens")  # each takes minutes to compile
_TRAINED = (*_COMPILED, "ViT-base, one image", "Whisper-tiny, 30 s of audio")
_WINDOW = 1024  # GPT-2's context


@functools.lru_cache(1)
def _variants(model: Model) -> dict[str, Any]:
    """The model as it is, and patched in each way. All share their weights."""
    variants = {"unpatched": model.load()}
    for name, options in _PATCHES.items():
        variants[name] = twin(variants["unpatched"])
        ot.patch(variants[name], **options)
    return variants


@torch.enable_grad()
def _train(run: Run, net: nn.Module) -> Tensor:
    y = run(net)
    torch.autograd.grad(y.sin().mean(), list(net.parameters()), allow_unused=True)
    return y


@torch.no_grad()
def _model_row(mode: str, job: Job, threads: int, seconds: float) -> Cells:
    use_threads(threads)
    torch.compiler.reset()
    run = job.prepare(job.model, MANUAL)
    if mode != "eager":
        run = partial(_train, run) if mode == "training" else torch.compile(run)
    calls = {name: partial(run, net) for name, net in _variants(job.model).items()}
    truth = calls["unpatched"]()
    for name in _PATCHES:
        check_all(name, [calls[name]()], [truth], 256 if truth.itemsize == 4 else 8)
    times = race(calls, seconds, warm_each_turn=False)
    before = times.pop("unpatched")
    return {"Unpatched ms": before * 1e3} | {f"x with {k}": before / t for k, t in times.items()}


def _module_row(tokens: int, threads: int, seconds: float) -> Cells:
    use_threads(threads)
    theirs, x = transformers.activations.ACT2FN["gelu_new"], torch.randn(tokens, 3072)
    ot.patch(holder := nn.Sequential(copy.deepcopy(theirs)))
    calls = {"unpatched": partial(theirs, x), "patch": partial(holder[0], x)}
    for name, call in calls.items():
        check_all(name, [call()], [theirs(x.double())], 4)
    before, after = race(calls, seconds).values()
    return {"Unpatched us": before * 1e6, "Patched us": after * 1e6, "Speed-up": before / after}


@torch.no_grad()
def _perplexity_row(variant: str, tokens: Tensor, _seconds: float) -> Cells:
    """Of every token but the first, each predicted from those before it in its window."""
    use_threads(max(THREADS))
    total = 0.0
    for inputs, targets in zip(tokens[:-1].split(_WINDOW), tokens[1:].split(_WINDOW), strict=True):
        logits = _variants(GPT2)[variant](inputs[None]).logits[0]
        losses = nn.functional.cross_entropy(logits, targets, reduction="none")
        total += float(losses.double().sum())
    return {"Perplexity": f"{math.exp(total / (len(tokens) - 1)):.6f}"}


def suite(text: str | None) -> Iterator[Table]:
    ids = None if text is None else torch.tensor(GPT2.tokenizer()(text, verbose=False).input_ids)
    if ids is not None and len(ids) < 2:
        raise ValueError("the text is too short for a perplexity, which takes two tokens")
    torch.manual_seed(0)
    rows: dict[str, Row] = {
        f"gelu_new, {tokens} x 3072, {threads}t": partial(_module_row, tokens, threads)
        for tokens, threads in itertools.product((1, 128, 1024), THREADS)
    }
    yield Table(f"GPT-2's activation module, with {VERSIONS}", "Module", rows)
    for mode, title, names, counts in (
        ("eager", "One eager forward pass", sorted(TIMED_AFTER_PATCH), THREADS),
        ("compiled", "One compiled forward pass", _COMPILED, [2]),
        ("training", "One eager forward and backward pass", _TRAINED, [2]),
    ):
        rows = {
            f"{mode} {name}, {n}t": partial(_model_row, mode, TIMED_AFTER_PATCH[name], n)
            for name, n in itertools.product(names, counts)
        }
        yield Table(f"{title}, with {VERSIONS}", "Model", rows)
    if ids is not None:
        variants = ("unpatched", *_PATCHES)
        rows = {f"perplexity, {name}": partial(_perplexity_row, name, ids) for name in variants}
        yield Table(f"GPT-2 on {len(ids)} tokens of text, in windows of {_WINDOW}", "Model", rows)
    _variants.cache_clear()
