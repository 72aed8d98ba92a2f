"""The dense networks of the GELU paper, and how it trains all of its networks."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

import ogive.torch as ot
from studies.harness import Experiment, Journal, Lab, Result, Trial

# The paper's experiments all use the tanh form.
ACTIVATIONS: dict[str, dict[str, Any]] = {
    "GELU": {"activation": "gelu_tanh"},
    "ReLU": {"activation": "relu"},
    "ELU": {"activation": "elu"},
    "SiLU": {"activation": "silu"},
    "Stochastic": {"activation": "gelu", "stochastic": True},
}
COMPARED = ("GELU", "ReLU", "ELU")  # in each of the paper's tasks
PAPERS_RATES = (1e-3, 1e-4, 1e-5)
RATES = PAPERS_RATES[:2]

Examples = tuple[Tensor, Tensor]  # inputs and targets
Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class DenseTrial(Trial):
    activation: str
    dropout: float = 0.0
    rate: float = RATES[0]


AnyDense = TypeVar("AnyDense", bound=DenseTrial)


def _activation(trial: DenseTrial) -> nn.Module:
    options = ACTIVATIONS[trial.activation]
    if "stochastic" in options and trial.dropout:  # a kernel draws only one mask
        dropout = ot.Activation("identity", dropout=trial.dropout)
        return nn.Sequential(ot.Activation(**options), dropout)
    return ot.Activation(**options, dropout=trial.dropout)


def network(widths: Sequence[int], trial: DenseTrial) -> nn.Sequential:
    """Each unit's incoming weights start as a random direction of length one."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        linear = nn.Linear(inputs, outputs)
        with torch.no_grad():
            linear.weight.copy_(nn.functional.normalize(torch.randn(outputs, inputs)))
            linear.bias.zero_()
        layers += linear, _activation(trial)
    return nn.Sequential(*layers[:-1])


def fit(
    model: nn.Module,
    loss: Loss,
    examples: Examples,
    batch: int,
    trial: DenseTrial,
    journal: Journal,
    measure: Callable[[], Result],
    schedule: Callable[[int], dict[str, Any]] = lambda epoch: {},
) -> None:
    """Trains with Adam, whose settings `schedule` can change for each epoch.

    The journal gets what `measure` finds after each epoch, dropout off.
    """
    x, y = examples
    optimiser = torch.optim.Adam(model.parameters(), trial.rate, fused=True)
    for epoch in journal.rounds(model, optimiser):
        optimiser.param_groups[0].update(schedule(epoch))
        seed = 1000 * trial.seed + epoch
        torch.cuda.manual_seed_all(seed)  # the journal restores only the CPU's generator
        # The order has its own generator, so that it is the same with and without random masks.
        order = torch.randperm(len(x), generator=torch.Generator().manual_seed(seed))
        model.train()
        for rows in order.to(x.device).split(batch):
            optimiser.zero_grad()
            loss(model(x.index_select(0, rows)), y.index_select(0, rows)).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            journal.history.append(measure())
    model.eval()


def error_rate(model: nn.Module, x: Tensor, y: Tensor) -> float:
    """In percent."""
    guesses = torch.cat([model(some).argmax(1) for some in x.split(250)])  # to bound the memory
    return 100 * float((guesses != y).double().mean())


def with_best_rates(
    lab: Lab, experiment: Experiment[AnyDense], trials: Sequence[AnyDense]
) -> list[AnyDense]:
    """Each trial, at the rate where it has the least validation error."""
    rates = PAPERS_RATES if lab.full else RATES
    pilots = [replace(trial, rate=rate) for trial in trials for rate in rates]
    errors = dict(zip(pilots, lab.run(experiment, pilots), strict=True))
    return [
        min((replace(trial, rate=rate) for rate in rates), key=lambda t: errors[t]["valid_error"])
        for trial in trials
    ]


def at_best_rates(
    lab: Lab, experiment: Experiment[AnyDense], trials: Sequence[AnyDense], seeds: Sequence[int]
) -> list[Result]:
    """Each trial with every seed, at the rate that is best for its own seed."""
    best = with_best_rates(lab, experiment, trials)
    return lab.run(experiment, [replace(trial, seed=seed) for seed in seeds for trial in best])


def fit_to_best_epoch(
    model: nn.Module, parts: Sequence[Examples], batch: int, trial: DenseTrial, journal: Journal
) -> Result:
    """Trains a classifier. Gives its errors at the epoch with the least validation error."""
    train, valid, test = parts

    def measure() -> Result:
        return {"valid_error": error_rate(model, *valid), "test_error": error_rate(model, *test)}

    fit(model, nn.functional.cross_entropy, train, batch, trial, journal, measure)
    return dict(min(journal.history, key=lambda epoch: epoch["valid_error"]))
