"""Draw activations, their derivatives and their gap from exact GELU.

ogive plot gelu silu relu -o curves.png
ogive plot gelu_tanh gelu_sigmoid --show gap -o gap.svg
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

import ogive
from ogive import _figure
from ogive._function import Floats, Function, interval, with_parameters
from ogive.cli import _options

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ORDERS: dict[str, Literal[0, 1, 2]] = {"value": 0, "first": 1, "second": 2}
_TITLES = {
    "value": "Value",
    "first": "First derivative",
    "second": "Second derivative",
    "gap": "Gap from exact GELU",
}
_POINTS = 2001
_FURTHEST = 1e100  # beyond this, relu2 overflows the drawing's arithmetic
_DECADES_OF_GAP = 2  # below the smallest peak


def _panels(text: str) -> list[str]:
    panels = list(dict.fromkeys(word.strip() for word in text.split(",")))
    if unknown := [panel for panel in panels if panel not in _TITLES]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(_TITLES)}")
    return panels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = ogive.ACTIVATIONS
    parser.add_argument(
        "activations", nargs="+", metavar="ACT", choices=names, help=", ".join(names)
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="a .png or .svg file"
    )
    parser.add_argument(
        "--show",
        type=_panels,
        default="value,first",
        metavar="PANELS",
        help=f"any of {', '.join(_TITLES)}, with commas between (%(default)s)",
    )
    _options.add_range(parser, "of x (-4 4)")
    parser.add_argument("--title", default="", metavar="TEXT", help="a heading for the picture")
    _options.add_parameters(parser)


def _look(index: int) -> dict[str, str]:
    return {"color": f"C{index % 10}", "linestyle": "-" if index < 10 else "--"}


def _draw_gaps(axes: "Axes", functions: list[Function], x: Floats) -> None:
    """On a log scale, since the tanh form is 40 times closer than the sigmoid form."""
    exact, peaks = Function("gelu")(x), []
    for index, function in enumerate(functions):
        gap = np.abs(function(x) - exact)
        if gap.any():
            peaks.append(gap.max())
            label = f"{function}: at most {gap.max():.3g}"
            axes.plot(x, gap, label=label, **_look(index))  # type: ignore[arg-type]
    if not peaks:
        raise ValueError("there is no gap to draw: name an activation that differs from gelu")
    lowest = max(min(peaks) / 10**_DECADES_OF_GAP, np.finfo(float).tiny)
    highest = 2 * max(*peaks, lowest)
    room_for_legend = min(highest / lowest, 1e8) ** (0.1 * len(peaks))
    axes.set(yscale="log", ylim=(lowest, highest * room_for_legend))
    axes.legend(loc="upper left")


def run(arguments: argparse.Namespace) -> None:
    names = list(dict.fromkeys(arguments.activations))
    functions = with_parameters(names, _options.parameters(arguments))
    low, high = interval(arguments.x_range or (-4, 4))
    if max(-low, high) > _FURTHEST:
        raise ValueError(f"--range must lie between {-_FURTHEST:g} and {_FURTHEST:g}")
    x = np.linspace(low, high, _POINTS)
    curves = [panel for panel in arguments.show if panel in _ORDERS]
    with _figure.drawing(arguments.output, len(arguments.show), arguments.title) as panels:
        for panel, axes in zip(arguments.show, panels, strict=True):
            axes.set(title=_TITLES[panel], xlabel="x", xlim=(low, high))
            if panel == "gap":
                _draw_gaps(axes, functions, x)
                continue
            for index, function in enumerate(functions):
                y = function(x, _ORDERS[panel])
                # The first one named is drawn on top.
                axes.plot(x, y, label=str(function), zorder=3 - index / 100, **_look(index))  # type: ignore[arg-type]
            if panel == curves[0]:
                axes.legend(loc="upper left")
