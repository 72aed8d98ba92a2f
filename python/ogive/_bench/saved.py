"""A run's results as JSON, with what is needed to read and to repeat it."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import ogive
from ogive import _files, _os
from ogive._bench.runner import Cells, Table

# The instructions that decide how fast a peer or a matrix kernel can be.
_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp")


def _rounded(cells: Cells) -> Cells:
    return {
        column: cell if cell is None or isinstance(cell, str) else float(f"{cell:.4g}")
        for column, cell in cells.items()
    }


def save(
    path: Path, options: Mapping[str, object], tables: Iterable[tuple[Table, Mapping[str, Cells]]]
) -> None:
    features = _os.processor_features()
    run = {
        "ogive": ogive.__version__,
        "isa": ogive.isa(),
        "processor": _os.processor_name(),
        "features": [name for name in _FEATURES if name in features],
        **options,
        "tables": [
            {"title": table.title, "rows": {name: _rounded(cells) for name, cells in rows.items()}}
            for table, rows in tables
        ],
    }
    with _files.replacing(path) as draft:
        draft.write_text(json.dumps(run, indent=1) + "\n", encoding="utf-8")
