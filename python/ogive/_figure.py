"""One look for every picture, and the writing of it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ogive import _files

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "0.9",
    "legend.fontsize": "small",
    "legend.edgecolor": "none",
    "savefig.dpi": 130,
    "svg.fonttype": "none",
    "svg.hashsalt": "ogive",  # so that one picture is always the same file
}
_PANEL_INCHES = 4.2, 3.4


def picture_format(path: Path) -> str:
    if path.suffix.lower() not in (".png", ".svg"):
        raise ValueError(f"{path}: the name must end in .png or .svg")
    return path.suffix.lower()[1:]


@contextlib.contextmanager
def drawing(
    path: Path, panels: int, title: str = "", inches: tuple[float, float] = _PANEL_INCHES
) -> Iterator[list["Axes"]]:
    """Yields panels to draw on, which become the picture at `path` if the block succeeds."""
    suffix = picture_format(path)
    import matplotlib.style
    from matplotlib.figure import Figure

    columns = panels if panels <= 3 else 2
    rows = -(-panels // columns)
    with _files.replacing(path) as draft, matplotlib.style.context(["default", _STYLE]):
        figure = Figure((columns * inches[0], rows * inches[1]), layout="constrained")
        if title:
            text = "".join(letter if letter.isprintable() else " " for letter in title)
            figure.suptitle(text, parse_math=False)
        yield [figure.add_subplot(rows, columns, place + 1) for place in range(panels)]
        figure.savefig(draft, format=suffix, metadata={"Date": None})
