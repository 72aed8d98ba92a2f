"""The GELU paper's nine-layer convolutional network for CIFAR-10."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import ogive.torch as ot
from studies import dense, readers, sources, summary
from studies.dense import DenseTrial, Examples
from studies.harness import Journal, Lab, Result
from studies.sources import Files

SOURCE = sources.CIFAR10
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class ImagesTrial(DenseTrial):
    """The defaults are the paper's."""

    dropout: float = 0.5
    width: int = 96  # channels in the first three layers; the others have twice as many
    batch: int = 100
    images: tuple[int, int] = (50_000, 10_000)  # at most, for training and for testing
    whitening: float | None = 1e-5  # what ZCA adds to each eigenvalue
    validating: bool = False  # on a tenth of the training images, in place of the test images
    device: str = "cpu"


class _Input(nn.Module):
    """Adds noise in training, and views (image, row, column, colour) as a channels-last tensor."""

    def forward(self, x: Tensor) -> Tensor:
        return (x + 0.15 * torch.randn_like(x) if self.training else x).permute(0, 3, 1, 2)


def network(trial: ImagesTrial) -> nn.Module:
    def layer(inputs: int, outputs: int, size: int, padding: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, size, padding=padding, bias=False)
        nn.init.xavier_uniform_(convolution.weight)
        activation = ot.Activation(**dense.ACTIVATIONS[trial.activation])
        return [convolution, nn.BatchNorm2d(outputs), activation]

    narrow, wide = trial.width, 2 * trial.width
    layers: list[nn.Module] = [_Input()]
    for inputs, width in ((3, narrow), (narrow, wide)):
        layers += layer(inputs, width, 3, 1) + layer(width, width, 3, 1) + layer(width, width, 3, 1)
        layers += nn.MaxPool2d(2), ot.Activation("identity", dropout=trial.dropout)
    layers += layer(wide, wide, 3, 0) + layer(wide, wide, 1, 0) + layer(wide, wide, 1, 0)
    scores = nn.Linear(wide, 10, bias=False)
    nn.init.xavier_uniform_(scores.weight)
    model = nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), scores, nn.BatchNorm1d(10)
    )
    model.to(trial.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def whitened(train: Tensor, test: Tensor, epsilon: float) -> list[Tensor]:
    """By ZCA, fitted to `train`."""
    mean = train.flatten(1).mean(0)
    # The least eigenvalues are lost in float32's rounding.
    centred = ((some - mean).double() for some in train.flatten(1).split(1000))
    variances, axes = torch.linalg.eigh(sum(some.T @ some for some in centred) / len(train))
    matrix = (axes * (variances + epsilon).rsqrt() @ axes.T).float()
    return [((x.flatten(1) - mean) @ matrix).view(x.shape) for x in (train, test)]


@functools.lru_cache(1)
def _examples(
    files: tuple[tuple[str, Path], ...],
    images: tuple[int, int],
    whitening: float | None,
    validating: bool,
) -> tuple[Examples, Examples]:
    """Those to train on, and those to measure on."""
    (x, y), (x_test, y_test) = (
        [column[:count] for column in readers.photographs(dict(files), part)]
        for part, count in zip(("data", "test"), images, strict=True)
    )
    if validating:
        held = -(-len(x) // 10)
        x, y, x_test, y_test = x[held:], y[held:], x[:held], y[:held]
    x, x_test = (part.contiguous().float().sub_(127.5).div_(128) for part in (x, x_test))
    if whitening:
        x, x_test = whitened(x, x_test, whitening)
    return (x, y), (x_test, y_test)


def schedule(trial: ImagesTrial, epoch: int) -> dict[str, Any]:
    """In the second half of training, the rate falls to zero and the momentum is lower."""
    left = 2 - 2 * epoch / trial.rounds
    return {"lr": trial.rate * min(left, 1), "betas": (0.9 if left > 1 else 0.5, 0.999)}


def label_images(trial: ImagesTrial, files: Files, journal: Journal) -> Result:
    parts = _examples(tuple(files.items()), trial.images, trial.whitening, trial.validating)
    (x, y), test = ((x.to(trial.device), y.to(trial.device)) for x, y in parts)
    count = len(x) - len(x) % trial.batch  # batch normalisation fails on a batch of one
    if not count:
        raise ValueError(f"found fewer than {trial.batch} training images. {SOURCE.origin}")
    model = network(trial)

    def measure() -> Result:
        return {"valid_error" if trial.validating else "test_error": dense.error_rate(model, *test)}

    loss, train = nn.functional.cross_entropy, (x[:count], y[:count])
    settings = functools.partial(schedule, trial)
    dense.fit(model, loss, train, trial.batch, trial, journal, measure, settings)
    return {**journal.history[-1], "counts": [count, len(test[0])]}


def conduct(lab: Lab) -> list[Result]:
    trial = ImagesTrial(SEEDS[0], 200, "GELU", device=lab.device)
    if not lab.full:
        trial = replace(trial, rounds=8, width=16, batch=25, images=(10_000, 3_000))
        trial = replace(trial, dropout=0.1, whitening=0.1)  # less noise, for so short a run
    if lab.quick:
        trial = replace(trial, rounds=3, width=4, batch=10, whitening=None)
    trials = [replace(trial, activation=name) for name in dense.COMPARED]
    if lab.full:
        pilots = [replace(trial, validating=True) for trial in trials]
        best = dense.with_best_rates(lab, label_images, pilots)
        trials = [replace(trial, validating=False) for trial in best]
    seeds = SEEDS[:2] if lab.quick else SEEDS
    return lab.run(label_images, [replace(trial, seed=seed) for seed in seeds for trial in trials])


def tables(results: list[Result]) -> str:
    title = (
        "CIFAR-10, with {counts[0]:,} training and {counts[1]:,} test images, "
        "after {rounds} epochs at width {width}"
    )
    return summary.error_table(results, title.format_map(results[0]))


def draw(results: list[Result], path: Path) -> None:
    summary.draw_epochs(results, path, "test_error", "CIFAR-10", "Test error, %")
