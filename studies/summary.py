"""Statistics over seeds, and the curves that show them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from ogive._figure import drawing
from ogive._tables import format_table
from studies.harness import Result

Groups = dict[Any, list[Result]]

LEGEND = (
    "A figure is the mean ± the standard deviation over seeds. A difference is paired by seed, "
    "± its 95 % interval."
)


def grouped(results: Sequence[Result], key: str) -> Groups:
    """The results for each value of a setting, in order of seed."""
    by_seed = sorted(results, key=lambda result: result["seed"])
    values = dict.fromkeys(result[key] for result in results)
    return {value: [result for result in by_seed if result[key] == value] for value in values}


def column(results: Sequence[Result], key: str) -> list[Any]:
    return [result[key] for result in results]


def _plus_minus(middle: float, width: float, sign: str = "") -> str:
    """To the second digit of the width."""
    if not 0 < width < math.inf:
        return f"{middle:{sign}.3g} ± {width:g}"
    places = max(0, 1 - math.floor(math.log10(width)))
    if places > 6:
        return f"{middle:{sign}.1e} ± {width:.1e}"
    return f"{middle:{sign}.{places}f} ± {width:.{places}f}"


def spread(results: Sequence[Result], key: str) -> str:
    values = column(results, key)
    return _plus_minus(float(np.mean(values)), float(np.std(values, ddof=1)))


class Difference(NamedTuple):
    mean: float
    margin: float  # half of the 95 % interval

    def __str__(self) -> str:
        noise = "" if abs(self.mean) > self.margin else ", in the noise"
        return _plus_minus(self.mean, self.margin, "+") + noise


def paired(values: Sequence[float], baseline: Sequence[float]) -> Difference:
    """By Student's t."""
    gaps = np.subtract(values, baseline)
    error = np.std(gaps, ddof=1) / math.sqrt(len(gaps))
    return Difference(float(gaps.mean()), float(stats.t.ppf(0.975, len(gaps) - 1) * error))


def versus(groups: Groups, name: str, baseline: str, key: str) -> str | None:
    if name == baseline:
        return None
    return str(paired(column(groups[name], key), column(groups[baseline], key)))


def error_table(results: Sequence[Result], title: str) -> str:
    """Each activation's learning rate and test error."""
    groups = grouped(results, "activation")
    return format_table(
        f"{title}. {LEGEND}",
        ["Activation", "Rate", "Test error, %", "Less GELU's"],
        (
            [
                name,
                f"{runs[0]['rate']:g}",
                spread(runs, "test_error"),
                versus(groups, name, "GELU", "test_error"),
            ]
            for name, runs in groups.items()
        ),
    )


def band(axes: Axes, x: Sequence[float], curves: Sequence[Sequence[float]], label: str) -> None:
    """The median over seeds, in a band from the least to the most."""
    (line,) = axes.plot(x, np.median(curves, 0), label=label, linewidth=1.2)
    low, high = np.min(curves, 0), np.max(curves, 0)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def histories(axes: Axes, groups: Groups, key: str) -> None:
    for name, results in groups.items():
        curves = [column(result["history"], key) for result in results]
        band(axes, range(1, len(curves[0]) + 1), curves, name)
    axes.locator_params("x", integer=True)


def draw_epochs(results: Sequence[Result], path: Path, key: str, title: str, measure: str) -> None:
    """A picture of one measure against the epoch, for each activation."""
    with drawing(path, 1, inches=(5.5, 3.4)) as (axes,):
        histories(axes, grouped(results, "activation"), key)
        axes.set(title=title, xlabel="Epoch", ylabel=measure)
        axes.legend()
