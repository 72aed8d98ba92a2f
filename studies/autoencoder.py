"""The GELU paper's deep autoencoder for MNIST."""

from pathlib import Path

from torch.nn.functional import mse_loss

from ogive._tables import format_table
from studies import dense, readers, sources, summary
from studies.dense import DenseTrial
from studies.harness import Journal, Lab, Result
from studies.sources import Files

SOURCE = sources.MNIST
SEEDS = (0, 1, 2)


def reconstruct(trial: DenseTrial, files: Files, journal: Journal) -> Result:
    (x, _), (x_test, _) = (readers.digits(files, part) for part in ("train", "t10k"))
    model = dense.network([784, 1000, 500, 250, 30, 250, 500, 1000, 784], trial)

    def measure() -> Result:
        parts = {"train": x[: len(x_test)], "test": x_test}
        return {name: float(mse_loss(model(part), part)) for name, part in parts.items()}

    dense.fit(model, mse_loss, (x, x), 64, trial, journal, measure)
    return dict(journal.history[-1])


def conduct(lab: Lab) -> list[Result]:
    epochs, seeds = (2, SEEDS[:2]) if lab.quick else (15, SEEDS)
    return lab.run(reconstruct, [DenseTrial(s, epochs, a) for s in seeds for a in dense.COMPARED])


def tables(results: list[Result]) -> str:
    groups = summary.grouped(results, "activation")
    return format_table(
        f"Mean squared error after {results[0]['rounds']} epochs. {summary.LEGEND}",
        ["Activation", "Training", "Test", "Less GELU's"],
        (
            [
                name,
                *(summary.spread(runs, part) for part in ("train", "test")),
                summary.versus(groups, name, "GELU", "test"),
            ]
            for name, runs in groups.items()
        ),
    )


def draw(results: list[Result], path: Path) -> None:
    summary.draw_epochs(results, path, "train", "MNIST autoencoder", "Training error (MSE)")
