"""Pretrained models from the Hugging Face Hub, before and after `patch`."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn

import ogive.torch as ot
from ogive.cli._files import read_text
from ogive.cli._report import Cell, print_table
from ogive.cli._timing import race
from ogive.cli.bench import Settings
from ogive.cli.bench_torch import THREADS, check

_GPT2, _BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
_WINDOW = 1024  # GPT-2's context


def _ids(tokens: int, *names: str) -> dict[str, Tensor]:
    return {name: torch.randint(1000, 20000, (1, tokens)) for name in ("input_ids", *names)}


class Job(NamedTuple):
    checkpoint: str
    inputs: Callable[[], dict[str, Tensor]]
    loader: str = "AutoModel"
    dtype: torch.dtype = torch.float32


_JOBS = {
    "BERT-base, 128 tokens": Job(_BERT, lambda: _ids(128)),
    "BERT-base, 16 tokens": Job(_BERT, lambda: _ids(16)),
    "BERT-base bfloat16, 128 tokens": Job(_BERT, lambda: _ids(128), dtype=torch.bfloat16),
    "GPT-2, 128 tokens": Job(_GPT2, lambda: _ids(128)),
    "GPT-2 with logits, 128 tokens": Job(_GPT2, lambda: _ids(128), "AutoModelForCausalLM"),
    "GPT-2 with logits, 1 token": Job(_GPT2, lambda: _ids(1), "AutoModelForCausalLM"),
    "flan-t5-small, 128 tokens": Job(
        "google/flan-t5-small", lambda: _ids(128, "decoder_input_ids")
    ),
    "flan-t5-small, 1 token": Job("google/flan-t5-small", lambda: _ids(1, "decoder_input_ids")),
    "ViT-base, one image": Job(
        "google/vit-base-patch16-224", lambda: {"pixel_values": torch.randn(1, 3, 224, 224)}
    ),
    "Whisper-tiny, 30 s of audio": Job(
        "openai/whisper-tiny",
        lambda: {
            "input_features": torch.randn(1, 80, 3000),
            "decoder_input_ids": _ids(16)["input_ids"],
        },
    ),
}

_PATCHES = {"patch": {}, "ffn=True": {"ffn": True}, "linear=True": {"ffn": True, "linear": True}}

# Each takes minutes to compile four times.
_COMPILED = (("BERT-base, 128 tokens", 2), ("GPT-2, 128 tokens", 2))
_TRAINED = (*_COMPILED, ("ViT-base, one image", 2), ("Whisper-tiny, 30 s of audio", 2))
_MODES = {
    "eager": ("One eager forward pass", tuple(itertools.product(_JOBS, THREADS))),
    "compiled": ("One compiled forward pass", _COMPILED),
    "training": ("One eager forward and backward pass", _TRAINED),
}


def _variants(job: Job) -> dict[str, nn.Module]:
    """The model as it is, and patched in each way. All share their weights."""
    loader = getattr(transformers, job.loader)
    model = loader.from_pretrained(job.checkpoint, dtype=job.dtype).requires_grad_(False)
    model.config.use_cache = False
    variants = {"unpatched": model}
    for name, options in _PATCHES.items():
        variants[name] = copy.deepcopy(model, {id(p): p for p in model.parameters()})
        ot.patch(variants[name], **options)
    return variants


@torch.enable_grad()
def _gradients(model: nn.Module, **inputs: Tensor) -> tuple[Tensor | None, ...]:
    """The output, and the gradients of a loss on it."""
    weights = list(model.requires_grad_().parameters())
    y = model(**inputs)[0]
    return y.detach(), *torch.autograd.grad(y.sin().mean(), weights, allow_unused=True)


def _in_mode(model: nn.Module, mode: str) -> Callable[..., Any]:
    if mode == "training":
        return functools.partial(_gradients, model)
    return torch.compile(model) if mode == "compiled" else model


def _model_row(job: Job, mode: str, seconds: float) -> list[Cell]:
    torch.compiler.reset()
    inputs = job.inputs()
    calls = {
        name: functools.partial(_in_mode(model, mode), **inputs)
        for name, model in _variants(job).items()
    }
    truth, *results = (call()[0] for call in calls.values())
    check("a patched model", results, [truth] * len(results), 256 if truth.itemsize == 4 else 8)
    before, *after = race(calls, seconds, warm_each_turn=False).values()
    return [before * 1e3, *(before / time for time in after)]


def _model_rows(settings: Settings, mode: str) -> Iterator[list[Cell]]:
    for name, threads in _MODES[mode][1]:
        if settings.wants(row := f"{mode} {name}, {threads}t"):
            torch.set_num_threads(threads)
            yield [row, *_model_row(_JOBS[name], mode, settings.seconds)]


def _module_rows(settings: Settings) -> Iterator[list[Cell]]:
    theirs = transformers.activations.ACT2FN["gelu_new"]
    holder = nn.Sequential(copy.deepcopy(theirs))
    ot.patch(holder)
    for tokens, threads in itertools.product((1, 128, 1024), THREADS):
        if settings.wants(row := f"gelu_new, {tokens} x 3072, {threads}t"):
            torch.set_num_threads(threads)
            x = torch.randn(tokens, 3072)
            calls = {
                "before": functools.partial(theirs, x),
                "after": functools.partial(holder[0], x),
            }
            check(row, (call() for call in calls.values()), [theirs(x.double())] * 2, 4)
            before, after = race(calls, settings.seconds).values()
            yield [row, before * 1e6, after * 1e6, before / after]


def _read_tokens(path: Path) -> Tensor:
    text = read_text(path)
    tokens = transformers.AutoTokenizer.from_pretrained(_GPT2)(text, verbose=False).input_ids
    if len(tokens) < 2:
        raise ValueError(f"{path} is too short for a perplexity, which takes two tokens")
    return torch.tensor(tokens)


def perplexity(model: Any, tokens: Tensor) -> float:
    """Of every token but the first, each predicted from those before it in its window."""
    total = 0.0
    for inputs, targets in zip(tokens[:-1].split(_WINDOW), tokens[1:].split(_WINDOW), strict=True):
        logits = model(inputs[None]).logits[0]
        total += float(
            nn.functional.cross_entropy(logits, targets, reduction="none").double().sum()
        )
    return math.exp(total / (len(tokens) - 1))


def _perplexity_rows(settings: Settings, tokens: Tensor) -> Iterator[list[Cell]]:
    torch.set_num_threads(max(THREADS))
    for name, model in _variants(_JOBS["GPT-2 with logits, 128 tokens"]).items():
        if settings.wants(row := f"perplexity, {name}"):
            yield [row, f"{perplexity(model, tokens):.6f}"]


@torch.no_grad()
def models(settings: Settings) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokens = None if settings.text is None else _read_tokens(settings.text)
    torch.manual_seed(0)
    versions = f"PyTorch {torch.__version__} and transformers {transformers.__version__}"
    print_table(
        f"GPT-2's activation module, with {versions}",
        ["Module, shape, threads", "Unpatched us", "Patched us", "Speed-up"],
        _module_rows(settings),
    )
    for mode, (title, _) in _MODES.items():
        print_table(
            f"{title}, with {versions}",
            ["Model, input, threads", "Unpatched ms", *(f"x with {name}" for name in _PATCHES)],
            _model_rows(settings, mode),
        )
    if tokens is not None:
        print_table(
            f"GPT-2 on {len(tokens)} tokens of text, in windows of {_WINDOW}",
            ["Model", "Perplexity"],
            _perplexity_rows(settings, tokens),
        )
