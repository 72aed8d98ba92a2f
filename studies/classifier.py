"""The GELU paper's MNIST classifier: five activations, with and without dropout."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ogive._figure import drawing
from ogive._tables import format_table
from studies import dense, readers, sources, summary
from studies.dense import DenseTrial
from studies.harness import Journal, Lab, Result
from studies.sources import Files

SOURCE = sources.MNIST
SEEDS = (0, 1, 2, 3, 4)
_DROPOUTS = (0.0, 0.5)
_NOISE = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0)
_FLAT = 1e-3


def flat_shares(model: nn.Sequential, x: Tensor) -> tuple[float, float]:
    """In percent: the units whose slope is under `_FLAT` on every input, and such slopes in all."""
    flat = []
    for linear, activation in zip(model[:-1:2], model[1::2], strict=True):
        before = linear(x).detach().requires_grad_()
        x = activation(before)
        (slope,) = torch.autograd.grad(x.sum(), before)
        flat.append(slope.abs() < _FLAT)
    units = torch.cat(flat, 1)
    return 100 * float(units.all(0).double().mean()), 100 * int(units.sum()) / units.numel()


def classify(trial: DenseTrial, files: Files, journal: Journal) -> Result:
    (images, labels), (x_test, y_test) = (readers.digits(files, p) for p in ("train", "t10k"))
    held = -(-len(images) // 12)  # 5,000 of MNIST's 60,000
    x, y = images[held:], labels[held:]
    model = dense.network([784, *[128] * 8, 10], trial)

    def measure() -> Result:
        return {"loss": float(cross_entropy(model(x[:held]), y[:held]))}

    dense.fit(model, cross_entropy, (x, y), 128, trial, journal, measure)
    dead, flat = flat_shares(model, x)
    noise = 2 * torch.rand(x_test.shape, generator=torch.Generator().manual_seed(trial.seed)) - 1
    with torch.no_grad():
        return {
            "train_loss": float(cross_entropy(model(x), y)),
            "valid_error": dense.error_rate(model, images[:held], labels[:held]),
            "test_error": dense.error_rate(model, x_test, y_test),
            "noisy_errors": [dense.error_rate(model, x_test + a * noise, y_test) for a in _NOISE],
            "dead": dead,
            "flat": flat,
        }


def conduct(lab: Lab) -> list[Result]:
    epochs, seeds = (2, SEEDS[:2]) if lab.quick else (50, SEEDS)
    trials = [DenseTrial(seeds[0], epochs, a, p) for p in _DROPOUTS for a in dense.ACTIVATIONS]
    return dense.at_best_rates(lab, classify, trials, seeds)


def tables(results: list[Result]) -> str:
    text = ""
    for dropout, some in summary.grouped(results, "dropout").items():
        groups = summary.grouped(some, "activation")
        title = f"MNIST with dropout {dropout:g}"
        text += format_table(
            f"{title}. {summary.LEGEND}",
            ["Activation", "Rate", "Training loss", "Less GELU's", "Test error, %", "Less GELU's"],
            (
                [
                    name,
                    f"{runs[0]['rate']:g}",
                    summary.spread(runs, "train_loss"),
                    summary.versus(groups, name, "GELU", "train_loss"),
                    summary.spread(runs, "test_error"),
                    summary.versus(groups, name, "GELU", "test_error"),
                ]
                for name, runs in groups.items()
            ),
        )
        for result in some:
            result["noisy"] = result["noisy_errors"][_NOISE.index(1)]
        text += format_table(
            f"{title}: slopes under {_FLAT:g}, and the test error under noise from -1 to 1.",
            ["Activation", "Dead units, %", "Flat slopes, %", "Noisy error, %", "Less GELU's"],
            (
                [
                    name,
                    *(summary.spread(runs, key) for key in ("dead", "flat", "noisy")),
                    summary.versus(groups, name, "GELU", "noisy"),
                ]
                for name, runs in groups.items()
            ),
        )
    return text


def draw(results: list[Result], path: Path) -> None:
    with drawing(path, 4) as panels:
        for side, (dropout, some) in enumerate(summary.grouped(results, "dropout").items()):
            groups, top, bottom = summary.grouped(some, "activation"), *panels[side::2]
            summary.histories(top, groups, "loss")
            top.set(title=f"Dropout {dropout:g}", xlabel="Epoch", ylabel="Training loss")
            top.set_yscale("log")
            for name, runs in groups.items():
                summary.band(bottom, _NOISE, summary.column(runs, "noisy_errors"), name)
            bottom.set(xlabel="Noise from -a to a", ylabel="Test error, %", ylim=(0, 100))
        panels[2].legend()
