"""What `ogive.audit` returns, as text, as JSON and as a picture."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ogive import _figure
from ogive._audit.measure import Errors, Fields
from ogive._function import interval
from ogive._tables import Cell, JsonReport, figure, format_table

# Further out, an absolute error says more about the size of x than about the function.
_ORDINARY_REACH = 128
_DRAWN = -16.0, 16.0
_COLUMNS = 400  # of a picture


def _number(value: float, dtype: str) -> str:
    return f"{value:.{17 if dtype == 'float64' else 9}g}"


def _error_tables(name: str, summary: Fields, dtype: str) -> str:
    ranges: list[list[Cell]] = [
        [
            f"{row['low']:g} to {row['high']:g}",
            row["count"],
            figure(round(row["max_ulp"], 2)),
            _number(row["max_ulp_at"], dtype),
            f"{row['max_abs']:.2e}",
            row["not_finite"],
        ]
        for row in summary["ranges"]
    ]
    special = (
        [*(_number(row[key], dtype) for key in ("x", "got", "due")), row["verdict"]]
        for row in summary["special"]
    )
    header = ["x", "Outputs", "Worst ULP", "At", "Worst absolute", "NaN or inf"]
    return format_table(f"{name}, by range", header, ranges) + format_table(
        f"{name}, at special inputs", ["x", "Got", "Due", "Verdict"], special
    )


def _position_row(row: Fields, dtype: str) -> list[Cell]:
    example = row["example"]
    if example:
        first, second = (_number(value, dtype) for value in example["got"])
        example = f"{_number(example['x'], dtype)} gave {first} and {second}"
    return [row["way"], row["count"], row["changed"], example]


def _worst_errors(reference: str, value: Fields, dtype: str) -> list[str]:
    """The absolute error leads. In ULP, any function that gives zero in the tail looks the same."""
    relative = f"{figure(value['max_ulp'])} ULP, at {_number(value['max_ulp_at'], dtype)}"
    ordinary = [row for row in value["ranges"] if max(-row["low"], row["high"]) <= _ORDINARY_REACH]
    if not ordinary:
        return [f"Against {reference}, its worst error on a finite input is {relative}."]
    worst = max(ordinary, key=lambda row: row["max_abs"])
    return [
        f"Against {reference}, its worst absolute error for |x| < {_ORDINARY_REACH} is "
        f"{worst['max_abs']:.2g}, at {_number(worst['max_abs_at'], dtype)}.",
        f"Its worst relative error on a finite input is {relative}.",
    ]


@dataclass
class Report(JsonReport):
    """docs/audit.md describes the fields."""

    target: str
    dtype: str
    activation: str | None
    parameters: dict[str, float]
    fits: list[str]
    reference: str | None
    as_expected: bool | None
    value: Fields | None
    gradient: Fields | None
    position_dependent: bool | None
    position: list[Fields]
    notes: list[str]
    errors: Errors | None = field(repr=False, compare=False)
    failure: str | None = None

    @property
    def verdict(self) -> str:
        if len(self.fits) > 1:
            return f"these outputs cannot tell {' from '.join(self.fits)}"
        return f"it is {self.fits[0]}" if self.fits else "no activation fits"

    def judge(
        self, max_ulp: float | None, max_abs: float | None, ends: tuple[float, float] | None
    ) -> str | None:
        """Why the function is not the one expected, or is not within the limits."""
        if self.as_expected is False:
            return f"{self.reference} was expected, but {self.verdict}"
        if max_ulp is None and max_abs is None:
            return None
        if self.errors is None or not (self.as_expected or self.activation):
            return f"a limit on the error needs to know the activation, but {self.verdict}"
        x = self.errors.x
        for limit, errors, span, unit in (
            (max_ulp, self.errors.ulp, ends, " ULP"),
            (max_abs, self.errors.absolute, ends or (-_ORDINARY_REACH, _ORDINARY_REACH), ""),
        ):
            inside = (x >= span[0]) & (x <= span[1]) if span else np.ones(len(x), bool)
            if limit is not None and not inside.any():
                return "no input lies within the range"
            at = np.where(inside, errors, -1).argmax()
            if limit is not None and errors[at] > limit:
                return f"the error at {x[at]:.9g} is {figure(errors[at])}{unit}, over {limit:g}"
        return None

    def __str__(self) -> str:
        dtype, value = self.dtype, self.value
        lines = [f"{self.target}, in {dtype}: {self.verdict}."]
        if value and value["ranges"]:
            lines += _worst_errors(str(self.reference), value, dtype)
            if value["misrounded"] is not None:
                right = value["count"] - value["misrounded"]
                lines.append(f"Of {value['count']:,} values, {right:,} are correctly rounded.")
        if value and (wrong := [row["x"] for row in value["special"] if row["verdict"] == "wrong"]):
            lines.append(f"It is wrong at {', '.join(f'{x:g}' for x in wrong)}.")
        lines.append(
            {
                True: "Its results depend on where an input lies.",
                False: "No result depended on where an input lay.",
                None: "No input came twice, so dependence on position was not tested.",
            }[self.position_dependent]
        )
        parts = ["\n".join([*lines, *self.notes]) + "\n\n"]
        for title, summary in (("Value", value), ("Gradient", self.gradient)):
            if summary:
                parts.append(_error_tables(title, summary, dtype))
        rows = (_position_row(row, dtype) for row in self.position)
        parts.append(
            format_table("The same input again", ["Where", "Pairs", "Changed", "As in"], rows)
        )
        return "".join(parts).rstrip()

    def plot(self, path: str | os.PathLike[str], x_range: Sequence[float] | None = None) -> None:
        """Draws the worst error at each x to a .png or .svg file. An infinite end is ±16."""
        if (errors := self.errors) is None:
            raise ValueError("there is no error to plot, as nothing fits: give `expect`")
        ends = _DRAWN if x_range is None else interval(x_range)
        low, high = (
            end if abs(end) < 1e300 else usual for end, usual in zip(ends, _DRAWN, strict=True)
        )
        shown = (errors.x >= low) & (errors.x <= high)
        if not (low < high and shown.any()):
            raise ValueError(
                f"there is no input between {low:g} and {high:g} to plot: give `x_range`"
            )
        columns = np.rint((errors.x[shown] - low) / (high - low) * _COLUMNS).astype(np.intp)
        x = np.linspace(low, high, _COLUMNS + 1)
        title = f"{self.target} against {self.reference}, in {self.dtype}"
        measures = {"Error in ULP": errors.ulp, "Absolute error": errors.absolute}
        with _figure.drawing(Path(path), 2, title) as panels:
            for axes, (name, error) in zip(panels, measures.items(), strict=True):
                worst = np.zeros(len(x))
                np.maximum.at(worst, columns, error[shown])
                drawn, broken = (worst > 0) & (worst < 1e200), worst >= 1e200
                axes.set(title=name, xlabel="x", xlim=(low, high))
                axes.plot(x[drawn], worst[drawn], ".", markersize=3)
                if drawn.any():
                    axes.set_yscale("log")
                    axes.set_ylim(bottom=max(worst[drawn].min(), worst[drawn].max() * 1e-10) / 2)
                if broken.any():
                    top = axes.get_xaxis_transform()
                    axes.plot(
                        x[broken], [0.98] * broken.sum(), "rx", transform=top, label="NaN or inf"
                    )
                    axes.legend(loc="center right")
