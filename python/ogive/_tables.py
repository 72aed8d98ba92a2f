"""Reports as text: tables in Markdown, so that they can be pasted into a document, and JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

Cell = str | float | None


def figure(value: float) -> str:
    """Three significant digits, or more before the point."""
    if value == 0 or not math.isfinite(value) or not 1e-3 <= abs(value) < 1e6:
        return f"{value:.3g}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def _text(cell: Cell) -> str:
    if cell is None:
        return "-"
    return str(cell) if isinstance(cell, str | int) else figure(cell)


def format_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """The first column names the row. None shows as a dash, and a table with no rows not at all.

    This uses no library, so that the benchmarks run on a machine with NumPy and PyTorch alone.
    """
    body = [[_text(cell) for cell in row] for row in rows]
    if not body:
        return ""
    first, *widths = (max(2, *map(len, column)) for column in zip(header, *body, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = (
        " | ".join([name.ljust(first), *map(str.rjust, cells, widths)])
        for name, *cells in (header, rule, *body)
    )
    return f"{title}\n\n" + "".join(f"| {line} |\n" for line in lines) + "\n"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    print(format_table(title, header, rows), end="", flush=True)


def _strict(value: object) -> object:
    """JSON has no infinity or NaN, so they become strings."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@dataclass
class JsonReport:
    def json(self) -> str:
        shown = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        return json.dumps(_strict(shown), indent=2, allow_nan=False)
