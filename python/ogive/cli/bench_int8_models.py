"""Pretrained models after `quantize`, beside bfloat16 and PyTorch's `quantize_dynamic`."""

import copy
import functools
import itertools
import pydoc_data.topics
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import matplotlib.cbook
import matplotlib.image
import sentence_transformers
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

import ogive.torch as ot
from ogive.cli._files import read_text
from ogive.cli._report import Cell, print_table
from ogive.cli._timing import race, wall_clock
from ogive.cli.bench import Settings

_BERT, _GPT2 = "google-bert/bert-base-uncased", "openai-community/gpt2"
_SMOL, _MINILM = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
_VIT, _WHISPER = "google/vit-base-patch16-224", "openai/whisper-tiny"

_THREADS = (1, 2)
_WINDOW, _WINDOWS, _SENTENCES, _NEW_TOKENS = 128, 4, 32, 32
_HEADS = ("lm_head", "cls", "classifier", "proj_out")
_PEERS = ("quantize_dynamic", "bfloat16")
# A contender whose first call takes this many times the float32 model's is not called again.
_HOPELESS = 3
_LEAST_COSINE = 0.99

# Runs a model, and gives logits or embeddings along the last axis.
Run = Callable[[Any], Tensor]


def _tokens(checkpoint: str, text: str, count: int) -> Tensor:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    ids = tokenizer(text[: 20 * count], add_special_tokens=False, verbose=False).input_ids
    if len(ids) < count:
        raise ValueError(f"the text gives {len(ids)} tokens, and {count} are needed")
    return torch.tensor(ids[:count])


def _windows(checkpoint: str, text: str, windows: int) -> Tensor:
    return _tokens(checkpoint, text, windows * _WINDOW).view(windows, _WINDOW)


def _hidden(checkpoint: str, text: str) -> Run:
    ids = _windows(checkpoint, text, 1)
    return lambda model: model.base_model(ids, use_cache=False)[0]


def _prompt(checkpoint: str, text: str) -> Run:
    ids = _windows(checkpoint, text, 1)
    return lambda model: model(ids, logits_to_keep=1).logits


def _decoding(checkpoint: str, text: str) -> Run:
    """Greedy, from one token. Only the first step's logits can be compared between models."""
    ids = _tokens(checkpoint, text, 1)[None]
    options = {"min_new_tokens": _NEW_TOKENS, "max_new_tokens": _NEW_TOKENS, "do_sample": False}
    results = {"return_dict_in_generate": True, "output_logits": True}
    return lambda model: model.generate(ids, **options, **results).logits[0]


def _next_tokens(checkpoint: str, text: str) -> Run:
    ids = _windows(checkpoint, text, _WINDOWS)
    return lambda model: model(ids).logits


def _masked_tokens(checkpoint: str, text: str) -> Run:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    ids = _windows(checkpoint, text, 4 * _WINDOWS)  # for as many predictions as the others make
    masked = torch.rand(ids.shape, generator=torch.Generator().manual_seed(0)) < 0.25
    ids[masked] = tokenizer.mask_token_id
    ids[:, 0], ids[:, -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
    return lambda model: model(ids).logits[masked]


def _embeddings(_: str, text: str) -> Run:
    lines = (" ".join(line.split()) for line in re.split(r"(?<=[.!?])\s", text))
    sentences = list(itertools.islice((s for s in lines if 40 <= len(s) <= 200), _SENTENCES))
    if len(sentences) < _SENTENCES:
        raise ValueError(f"the text has {len(sentences)} sentences, and {_SENTENCES} are needed")
    return lambda model: model.encode(sentences, convert_to_tensor=True)


def _picture(_: str, __: str, crops: int = 1) -> Run:
    """Squares from the photograph that comes with matplotlib."""
    path = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    photo = torch.tensor(matplotlib.image.imread(path)).permute(2, 0, 1)[None] / 127.5 - 1
    squares = (photo[..., 32 * i : 512, 32 * i : 512] for i in range(crops))
    pixels = torch.cat([functional.interpolate(square, 224, mode="area") for square in squares])
    return lambda model: model(pixels.to(model.dtype)).logits


def _sound(checkpoint: str, text: str, tokens: int = 16) -> Run:
    """A rising tone, with the text given to the decoder."""
    seconds = torch.arange(480_000) / 16_000
    wave = 0.3 * torch.sin(2 * torch.pi * (200 + 50 * seconds) * seconds)
    extract = transformers.AutoFeatureExtractor.from_pretrained(checkpoint)
    features = extract(wave.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    ids = _tokens(checkpoint, text, tokens)[None]
    return lambda model: model(features.to(model.dtype), decoder_input_ids=ids).logits


class Job(NamedTuple):
    checkpoint: str
    loader: str
    timed: dict[str, Callable[[str, str], Run]]
    compared: Callable[[str, str], Run]


_JOBS = {
    "BERT-base": Job(_BERT, "AutoModelForMaskedLM", {"128 tokens": _hidden}, _masked_tokens),
    "GPT-2": Job(_GPT2, "AutoModelForCausalLM", {"128 tokens": _hidden}, _next_tokens),
    "SmolLM2-135M": Job(
        _SMOL,
        "AutoModelForCausalLM",
        {"prompt of 128 tokens": _prompt, f"decoding {_NEW_TOKENS} tokens": _decoding},
        _next_tokens,
    ),
    "MiniLM-L6": Job(_MINILM, "", {f"{_SENTENCES} sentences": _embeddings}, _embeddings),
    "ViT-base": Job(
        _VIT,
        "AutoModelForImageClassification",
        {"one image": _picture},
        functools.partial(_picture, crops=4),
    ),
    "Whisper-tiny": Job(
        _WHISPER,
        "AutoModelForSpeechSeq2Seq",
        {"30 s of audio": _sound},
        functools.partial(_sound, tokens=_WINDOW),
    ),
}


def _load(job: Job) -> Any:
    if not job.loader:
        return sentence_transformers.SentenceTransformer(job.checkpoint, device="cpu")
    return getattr(transformers, job.loader).from_pretrained(job.checkpoint, dtype=torch.float32)


def _twin(model: nn.Module) -> nn.Module:
    """A copy that shares the parameters, which no conversion here writes to."""
    return copy.deepcopy(model, {id(p): p for p in model.parameters()})


def _layers(model: nn.Module, skip: list[str]) -> dict[str, Any]:
    kinds = (nn.Linear, transformers.pytorch_utils.Conv1D)
    return {
        path: layer
        for path, layer in model.named_modules()
        if isinstance(layer, kinds) and path.partition(".")[0] not in skip
    }


def _ogive(model: nn.Module, skip: list[str]) -> nn.Module:
    ot.quantize(model := _twin(model), skip=skip, progress=False)
    return model


def _dynamic(model: nn.Module, skip: list[str]) -> nn.Module:
    """It converts only nn.Linear, so GPT-2's layers are first turned into those."""
    layers = _layers(model := _twin(model), skip)
    for path, layer in layers.items():
        if not isinstance(layer, nn.Linear):
            linear = nn.Linear(layer.nx, layer.nf, device="meta")
            linear.weight, linear.bias = nn.Parameter(layer.weight.T.contiguous()), layer.bias
            model.set_submodule(path, linear)
    with warnings.catch_warnings(action="ignore"):  # that it is deprecated
        torch.ao.quantization.quantize_dynamic(model, set(layers), inplace=True)
    return model


def _in_groups_of_32(x: Tensor) -> Tensor:
    groups = x.reshape(-1, 32)
    scales = (groups.abs().amax(-1, keepdim=True) / 127).clamp(min=1e-30)
    return ((groups / scales).round() * scales.half()).view(x.shape)


def _q8_0(model: nn.Module, skip: list[str]) -> nn.Module:
    """Rounds weights and tokens as ggml's Q8_0 does, and multiplies them in float32."""
    for layer in _layers(model := _twin(model), skip).values():
        out_in = isinstance(layer, nn.Linear)
        weight = _in_groups_of_32(layer.weight if out_in else layer.weight.T)
        layer.weight = nn.Parameter(weight if out_in else weight.T)
        layer.register_forward_pre_hook(lambda _, inputs: _in_groups_of_32(*inputs))
    return model


_CONVERSIONS: dict[str, Callable[[nn.Module, list[str]], nn.Module]] = {
    "Ogive": _ogive,
    "Q8_0": _q8_0,
    "quantize_dynamic": _dynamic,
    "bfloat16": lambda model, _: copy.deepcopy(model).bfloat16(),
}


def _speeds(models: dict[str, nn.Module], run: Run, seconds: float) -> list[Cell]:
    calls = {name: functools.partial(run, model) for name, model in models.items()}
    cosine = functional.cosine_similarity(calls["Ogive"](), calls["float32"](), -1).mean()
    if not cosine >= _LEAST_COSINE:
        raise RuntimeError(f"the quantised model's result has a cosine of {cosine:.3f}")
    first = {name: wall_clock(calls[name], 1) for name in ("float32", "bfloat16")}
    if first["bfloat16"] > _HOPELESS * first["float32"]:
        del calls["bfloat16"]
    times = first | race(calls, seconds, min_rounds=3, warm_each_turn=False)
    eager = times["float32"]
    return [eager * 1e3, *(eager / times[name] for name in ("Ogive", *_PEERS))]


def _speed_rows(settings: Settings, name: str, text: str) -> Iterator[list[Cell]]:
    job = _JOBS[name]
    models: dict[str, nn.Module] = {}
    for (work, prepare), threads in itertools.product(job.timed.items(), _THREADS):
        if not settings.wants(row := f"speed of {name}, {work}, {threads}t"):
            continue
        torch.set_num_threads(threads)
        if not models:
            models["float32"] = model = _load(job)
            models |= {who: _CONVERSIONS[who](model, []) for who in ("Ogive", *_PEERS)}
        yield [row, *_speeds(models, prepare(job.checkpoint, text), settings.seconds)]


def _error(result: Tensor, truth: Tensor, are_logits: bool) -> str:
    if not are_logits:
        return f"{functional.cosine_similarity(result.double(), truth.double(), -1).mean():.5f}"
    ours, theirs = result.double().log_softmax(-1), truth.double().log_softmax(-1)
    divergence = (theirs.exp() * (theirs - ours)).sum(-1).mean()
    return f"{divergence:.2g} ({(ours.argmax(-1) == theirs.argmax(-1)).double().mean():.0%})"


def _error_rows(settings: Settings, name: str, text: str) -> Iterator[list[Cell]]:
    job, model = _JOBS[name], None
    for layers in ("every layer", "float head") if job.loader else ("every layer",):
        if not settings.wants(row := f"error of {name}, {layers}"):
            continue
        if model is None:
            model, run = _load(job), job.compared(job.checkpoint, text)
            truth = run(model)
        skip = [head for head in _HEADS if hasattr(model, head) and layers == "float head"]
        cells: list[Cell] = [
            _error(run(convert(model, skip)), truth, bool(job.loader))
            if who != "bfloat16" or not skip
            else None
            for who, convert in _CONVERSIONS.items()
        ]
        yield [row, *cells]


@torch.no_grad()
def models(settings: Settings) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    manual = " ".join(pydoc_data.topics.topics["types"].split())  # it comes with Python
    text = manual if settings.text is None else read_text(settings.text)
    versions = f"PyTorch {torch.__version__} and transformers {transformers.__version__}"
    print_table(
        f"KL from float32 in nats and top-1 agreement, or for MiniLM the cosine, with {versions}",
        ["Model, layers in int8", *_CONVERSIONS],
        [row for name in _JOBS for row in _error_rows(settings, name, text)],
    )
    print_table(
        f"Times as fast as eager float32, with {versions}",
        ["Model, input, threads", "float32 ms", "Ogive", *_PEERS],
        [row for name in _JOBS for row in _speed_rows(settings, name, text)],
    )
