"""The report as text, as JSON and as a picture."""

import json
import math
from pathlib import Path

import numpy as np

from ogive.cli import _figure
from ogive.cli._audit.measure import Errors, Report
from ogive.cli._report import Cell, figure, format_table

# Further out, an absolute error says more about the size of x than about the function.
ORDINARY_REACH = 128
_DRAWN = -16.0, 16.0
_COLUMNS = 400  # of a picture


def _strict(value: object) -> object:
    """JSON has no infinity or NaN, so they become strings."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def as_json(report: Report) -> str:
    return json.dumps(_strict(report), indent=2, allow_nan=False)


def verdict(report: Report) -> str:
    fits = report["fits"]
    if len(fits) > 1:
        return f"these outputs cannot tell {' from '.join(fits)}"
    return f"it is {fits[0]}" if fits else "no activation fits"


def _number(value: float, dtype: str) -> str:
    return f"{value:.{17 if dtype == 'float64' else 9}g}"


def _error_tables(name: str, summary: Report, dtype: str) -> str:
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


def _position_row(row: Report, dtype: str) -> list[Cell]:
    example = row["example"]
    if example:
        first, second = (_number(value, dtype) for value in example["got"])
        example = f"{_number(example['x'], dtype)} gave {first} and {second}"
    return [row["way"], row["count"], row["changed"], example]


def _worst_errors(reference: str, value: Report, dtype: str) -> list[str]:
    """The absolute error leads. In ULP, any function that gives zero in the tail looks the same."""
    relative = f"{figure(value['max_ulp'])} ULP, at {_number(value['max_ulp_at'], dtype)}"
    ordinary = [row for row in value["ranges"] if max(-row["low"], row["high"]) <= ORDINARY_REACH]
    if not ordinary:
        return [f"Against {reference}, its worst error on a finite input is {relative}."]
    worst = max(ordinary, key=lambda row: row["max_abs"])
    return [
        f"Against {reference}, its worst absolute error for |x| < {ORDINARY_REACH} is "
        f"{worst['max_abs']:.2g}, at {_number(worst['max_abs_at'], dtype)}.",
        f"Its worst relative error on a finite input is {relative}.",
    ]


def as_text(report: Report) -> str:
    dtype, value = report["dtype"], report["value"]
    lines = [f"{report['target']}, in {dtype}: {verdict(report)}."]
    if value and value["ranges"]:
        lines += _worst_errors(report["reference"], value, dtype)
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
        }[report["position_dependent"]]
    )
    parts = ["\n".join([*lines, *report["notes"]]) + "\n\n"]
    for key in ("value", "gradient"):
        if report[key]:
            parts.append(_error_tables(key.capitalize(), report[key], dtype))
    rows = (_position_row(row, dtype) for row in report["position"])
    parts.append(format_table("The same input again", ["Where", "Pairs", "Changed", "As in"], rows))
    return "".join(parts).rstrip()


def draw(path: Path, report: Report, errors: Errors, ends: tuple[float, float]) -> None:
    """The worst error in each narrow column of x. An end that is infinite is drawn as ±16."""
    low, high = (
        end if abs(end) < 1e300 else usual for end, usual in zip(ends, _DRAWN, strict=True)
    )
    shown = (errors.x >= low) & (errors.x <= high)
    if not (low < high and shown.any()):
        raise ValueError(f"there is no input between {low:g} and {high:g} to plot: give --range")
    columns = np.rint((errors.x[shown] - low) / (high - low) * _COLUMNS).astype(np.intp)
    x = np.linspace(low, high, _COLUMNS + 1)
    title = f"{report['target']} against {report['reference']}, in {report['dtype']}"
    measures = {"Error in ULP": errors.ulp, "Absolute error": errors.absolute}
    with _figure.drawing(path, 2, title) as panels:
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
                axes.plot(x[broken], [0.98] * broken.sum(), "rx", transform=top, label="NaN or inf")
                axes.legend(loc="center right")
