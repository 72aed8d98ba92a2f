"""Does the form of GELU matter to a pretrained model? GPT-2 and BERT on WikiText-2."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import ogive.torch as ot
from ogive._figure import drawing
from ogive._files import read_text
from ogive._tables import format_table
from studies import sources, summary
from studies.harness import Journal, Lab, Result, Trial
from studies.sources import Files

SOURCE = sources.WIKITEXT

# The checkpoint, and the form that it was trained with.
_MODELS = {
    "GPT-2": ("openai-community/gpt2", "gelu_tanh"),
    "BERT": ("google-bert/bert-base-uncased", "gelu"),
}
_STOCK = "as published"
_MASKED = 0.15


@dataclass(frozen=True)
class FormsTrial(Trial):
    """Each round is one window of the text, run with every activation."""

    model: str
    window: int = 512
    pretrained: bool = True


def _untrained(name: str, text: str) -> tuple[Any, list[int], list[int]]:
    sizes = {"vocab_size": 259, "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 16}
    config = transformers.AutoConfig.for_model(name.lower().replace("-", ""), **sizes)
    config.initializer_range = 0.5  # so that the activations see more than their straight middle
    return _loader(name).from_config(config).eval(), list(text.encode()), [256, 257, 258]


def _loader(name: str) -> Any:
    masked = name == "BERT"
    return transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM


def _pretrained(name: str, text: str) -> tuple[Any, list[int], list[int]]:
    """The model, the text's tokens, and BERT's tokens for a start, an end and a mask."""
    checkpoint, _ = _MODELS[name]
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    tokens = tokenizer(text, add_special_tokens=False, verbose=False).input_ids
    marks = [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id]
    return _loader(name).from_pretrained(checkpoint, dtype=torch.float32), tokens, marks


def _mean_loss(logits: Tensor, targets: Tensor) -> float:
    return float(nn.functional.cross_entropy(logits, targets, reduction="none").double().mean())


def _causal_loss(model: Any, tokens: Tensor) -> float:
    return _mean_loss(model(tokens[None, :-1], use_cache=False).logits[0], tokens[1:])


def _masked_loss(model: Any, tokens: Tensor, hidden: Tensor, marks: list[int]) -> float:
    shown = tokens.clone()
    shown[0], shown[-1], shown[hidden] = marks
    return _mean_loss(model.cls(model.bert(shown[None])[0][0, hidden]), tokens[hidden])


@torch.no_grad()
def swap_forms(trial: FormsTrial, files: Files, journal: Journal) -> Result:
    load = _pretrained if trial.pretrained else _untrained
    model, tokens, marks = load(trial.model, read_text(files["test.txt"]))
    if len(tokens) < (needed := trial.rounds * trial.window):
        raise ValueError(f"{files['test.txt']} has {len(tokens)} tokens, and needs {needed}")
    windows = torch.tensor(tokens).unfold(0, trial.window, len(tokens) // trial.rounds)
    places = list(ot.patch(model).swapped)
    ot.unpatch(model)
    own = _MODELS[trial.model][1]
    activations = {
        _STOCK: model.get_submodule(places[0]),
        **{name: ot.Activation(name) for name in ("gelu", "gelu_tanh", "gelu_sigmoid")},
        f"{own}, fast": ot.Activation(own, fast=True),
        "relu": ot.Activation("relu"),
    }
    for index in journal.rounds():
        hidden = 1 + torch.randperm(trial.window - 2)[: round(_MASKED * trial.window)]
        losses = {}
        for name, activation in activations.items():
            for place in places:
                model.set_submodule(place, activation)
            if trial.model == "BERT":
                losses[name] = _masked_loss(model, windows[index], hidden, marks)
            else:
                losses[name] = _causal_loss(model, windows[index])
        journal.history.append(losses)
    return {"tokens": len(tokens), "swapped": len(places)}


def conduct(lab: Lab) -> list[Result]:
    if lab.quick:
        return lab.run(swap_forms, [FormsTrial(0, 4, name, 32, False) for name in _MODELS])
    return lab.run(swap_forms, [FormsTrial(0, 96, name) for name in _MODELS])


def _changes(result: Result) -> dict[str, summary.Difference]:
    losses = {name: summary.column(result["history"], name) for name in result["history"][0]}
    stock = losses.pop(_STOCK)
    return {name: summary.paired(values, stock) for name, values in losses.items()}


def tables(results: list[Result]) -> str:
    text = ""
    for result in results:
        loss = statistics.fmean(summary.column(result["history"], _STOCK))
        text += format_table(
            f"{result['model']} {_STOCK} has a loss of {loss:.5f} on {result['rounds']} windows of "
            f"{result['window']} tokens. A change is paired by window, ± its 95 % interval.",
            ["Activation", "Change in loss", "In perplexity, %"],
            (
                [name, str(change), 100 * math.expm1(change.mean)]
                for name, change in _changes(result).items()
            ),
        )
    return text


def draw(results: list[Result], path: Path) -> None:
    with drawing(path, len(results)) as panels:
        for axes, result in zip(panels, results, strict=True):
            changes = _changes(result)
            means, margins = zip(*changes.values(), strict=True)
            axes.errorbar(means, list(changes), xerr=margins, fmt="o", capsize=3)
            axes.axvline(0, color="0.4", linewidth=0.8)
            axes.set_xscale("symlog", linthresh=1e-6)
            reach = 3 * max(1.0, *(abs(mean) + margin for mean, margin in changes.values()))
            axes.set(title=result["model"], xlabel="Change in loss", xlim=(-reach, reach))
            axes.set_xticks([-1, -1e-3, 0, 1e-3, 1])
            axes.invert_yaxis()
