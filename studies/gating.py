"""Shazeer's eight feed-forward variants, at equal size, in a character-level language model."""

import functools
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

import ogive.torch as ot
from ogive._figure import drawing
from ogive._files import read_text
from ogive._tables import format_table
from studies import sources, summary
from studies.harness import Journal, Lab, Result, Trial
from studies.sources import Files
from studies.transformer import Transformer

SOURCE = sources.SHAKESPEARE
SEEDS = (0, 1, 2)

# The activation, and whether it gates.
VARIANTS = {
    "ReLU": ("relu", False),
    "GELU": ("gelu", False),
    "Swish": ("silu", False),
    "GLU": ("sigmoid", True),
    "Bilinear": ("identity", True),
    "ReGLU": ("relu", True),
    "GEGLU": ("gelu", True),
    "SwiGLU": ("silu", True),
}


@dataclass(frozen=True)
class GatingTrial(Trial):
    variant: str
    steps: int = 200  # in a round
    width: int = 96  # a multiple of 3, so that the gated blocks match exactly
    depth: int = 3
    context: int = 64
    batch: int = 32
    rate: float = 4e-3


def _loss(model: nn.Module, windows: Tensor) -> Tensor:
    logits = model(windows[:, :-1])
    return nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def _characters(files: Files, context: int) -> tuple[Tensor, Tensor, int]:
    """Every window of the first nine tenths, disjoint ones of the rest, and the alphabet's size."""
    text = read_text(files["input.txt"])
    held = len(text) // 10
    if held <= context:
        raise ValueError(f"{files['input.txt']} needs {10 * (context + 1)} characters or more")
    alphabet, tokens = torch.tensor([ord(letter) for letter in text]).unique(return_inverse=True)
    train, valid = tokens[:-held], tokens[-held:]
    return train.unfold(0, context + 1, 1), valid.unfold(0, context + 1, context), len(alphabet)


def model_text(trial: GatingTrial, files: Files, journal: Journal) -> Result:
    train, valid, symbols = _characters(files, trial.context)
    activation, gated = VARIANTS[trial.variant]
    hidden = ot.gated_width(4 * trial.width) if gated else 4 * trial.width
    block = functools.partial(
        ot.FeedForward, trial.width, hidden, activation, gated=gated, bias=False
    )
    model = Transformer(symbols, trial.context, trial.width, trial.depth, block)
    optimiser = torch.optim.AdamW(
        model.parameters(), trial.rate, (0.9, 0.99), weight_decay=0.1, fused=True
    )
    steps = trial.rounds * trial.steps
    order = torch.Generator().manual_seed(trial.seed)
    batches = torch.randint(len(train), (trial.rounds, trial.steps, trial.batch), generator=order)
    for index in journal.rounds(model, optimiser):
        for step, rows in enumerate(batches[index], index * trial.steps):
            # Up over the first twentieth, and then down to zero.
            share = min(20 * (step + 1) / steps, 1 - step / steps)
            optimiser.param_groups[0]["lr"] = trial.rate * share
            optimiser.zero_grad()
            _loss(model, train[rows]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        with torch.no_grad():
            total = sum(float(_loss(model, part)) * len(part) for part in valid.split(32))
        journal.history.append({"loss": total / len(valid)})
    return {**journal.history[-1], "parameters": sum(p.numel() for p in model.parameters())}


def conduct(lab: Lab) -> list[Result]:
    if lab.quick:
        trials = [GatingTrial(s, 2, v, 10, 24, 1, 16, 8) for s in SEEDS[:2] for v in VARIANTS]
    else:
        trials = [GatingTrial(seed, 8, variant) for seed in SEEDS for variant in VARIANTS]
    return lab.run(model_text, trials)


def tables(results: list[Result]) -> str:
    groups = summary.grouped(results, "variant")
    return format_table(
        f"Validation loss in nats a character. {summary.LEGEND}",
        ["Variant", "Parameters", "Loss", "Less ReLU's", "Less GEGLU's"],
        (
            [
                name,
                runs[0]["parameters"],
                summary.spread(runs, "loss"),
                *(summary.versus(groups, name, other, "loss") for other in ("ReLU", "GEGLU")),
            ]
            for name, runs in groups.items()
        ),
    )


def draw(results: list[Result], path: Path) -> None:
    groups = summary.grouped(results, "variant")
    with drawing(path, 2) as (curves, ends):
        summary.histories(curves, groups, "loss")
        curves.set(xlabel=f"Rounds of {results[0]['steps']} steps", ylabel="Validation loss")
        for name, runs in groups.items():
            ends.plot(summary.column(runs, "loss"), [name] * len(runs), "o", alpha=0.8)
        ends.set(xlabel="Final loss of each seed")
        ends.invert_yaxis()
