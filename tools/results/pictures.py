"""The pictures of saved runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ogive._figure import drawing
from tools.results.saved import Run

_OURS, _OURS_TOO, _PEER, _OTHER_PEER = "#1f5fa8", "#7db3e8", "#8a8a8a", "#c8c8c8"


def _bars(
    axes: Any, groups: Sequence[str], series: Mapping[str, tuple[str, Sequence[float]]], label: str
) -> None:
    height = 0.82 / len(series)
    for place, (name, (colour, values)) in enumerate(series.items()):
        shift = (place - (len(series) - 1) / 2) * height
        rows = [group + shift for group in range(len(groups))]
        bars = axes.barh(rows, values, height, label=name, color=colour)
        axes.bar_label(bars, fmt=label, padding=3, fontsize="small")
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    axes.margins(x=0.12, y=0.02)


def gelu(run: Run, path: Path) -> None:
    models = [name.removesuffix(", gelu") for name in run.rows if name.endswith(", gelu")]
    contenders = {
        "Ogive": (_OURS, "gelu", "Ogive"),
        "Ogive, fast": (_OURS_TOO, "gelu, fast", "Ogive"),
        "PyTorch": (_PEER, "gelu", "PyTorch"),
        "ONNX Runtime": (_OTHER_PEER, "gelu", "ONNX Runtime"),
    }
    series = {
        name: (colour, [run.rows[f"{model}, {row}"][column] for model in models])
        for name, (colour, row, column) in contenders.items()
    }
    with drawing(path, 1, inches=(6.4, 3.5)) as (axes,):
        _bars(axes, models, series, "%.2f")
        axes.set_xlabel(f"ns for each value, on one core of {run.machine}: less is better")
        axes.figure.legend(loc="outside upper center", ncols=len(series))


def int8(run: Run, path: Path) -> None:
    names = [n.removeprefix("speed of ").removesuffix(", 1t") for n in run.rows if n.endswith("1t")]
    colours = {"Ogive": _OURS, "quantize_dynamic": _PEER, "bfloat16": _OTHER_PEER}
    with drawing(path, 2, inches=(4.6, 4.8)) as panels:
        for threads, axes in enumerate(panels, 1):
            rows = [run.rows[f"speed of {name}, {threads}t"] for name in names]
            series = {who: (c, [row[who] for row in rows]) for who, c in colours.items()}
            _bars(axes, names if threads == 1 else [""] * len(names), series, "%.2f")
            axes.axvline(1, color="0.25", linewidth=1, linestyle="--", zorder=0.9)
            axes.set(
                title=("One thread", "Two threads")[threads - 1], xlabel="Speed over float32's"
            )
        axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
