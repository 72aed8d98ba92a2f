"""Audits of saved results: the probes go out, and a device's results come back."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ogive import _files
from ogive._audit import probes
from ogive._audit.evidence import Array, Evidence, rounded, same_numbers
from ogive._function import WIDE_TYPES


def write_inputs(path: Path, dtype: str) -> None:
    x, file_format = probes.inputs(dtype), _files.format_of(path)
    if dtype == "bfloat16" and file_format == _files.NPY:
        x = x.astype(np.float32)  # which holds them exactly
    with _files.replacing(path) as draft:
        _files.write(_files.Contents({"x": x}), draft, file_format)


def _read(source: Any, role: str) -> tuple[str, Array]:
    """A name for the file or array, and its numbers."""
    if isinstance(source, str | os.PathLike):
        name, arrays = str(source), list(_files.read(Path(source)).arrays.values())
    else:
        name, arrays = f"the array of {role}", [np.asarray(source)]
    if len(arrays) != 1:
        raise ValueError(f"{name} holds {len(arrays)} tensors, and must hold one")
    if (kind := _files.type_name(arrays[0])) not in WIDE_TYPES:
        raise ValueError(f"{name} holds {kind} data, and not one of {', '.join(WIDE_TYPES)}")
    if arrays[0].size == 0:
        raise ValueError(f"{name} holds no numbers")
    return name, arrays[0]


def _holds_only(array: Array, dtype: str) -> bool:
    return bool(same_numbers(rounded(array, dtype), rounded(array, "float64")).all())


def examine(inputs: Any, outputs: Any, dtype: str | None) -> Evidence:
    (inputs, x), (outputs, y) = _read(inputs, "inputs"), _read(outputs, "outputs")
    # A batch axis of one, or a flat buffer, leaves no doubt which output is whose.
    if x.size != y.size or (x.squeeze().shape != y.squeeze().shape and 1 not in (x.ndim, y.ndim)):
        raise ValueError(f"{outputs} has shape {y.shape} but {inputs} has shape {x.shape}")
    x, y, notes = x.ravel(), y.ravel(), []
    if dtype is None:
        dtype = min(y, x, key=lambda array: array.itemsize).dtype.name
        if dtype == "float32" and _holds_only(x, "bfloat16") and _holds_only(y, "bfloat16"):
            notes.append("Every number fits bfloat16. If that is their type, give it as the dtype.")
    if not _holds_only(x, dtype):
        notes.append(
            f"The inputs have more digits than {dtype}. If they were rounded before the function "
            "saw them, save the rounded ones: the difference counts as error here."
        )
    return Evidence(outputs, dtype, x, y, notes=notes)
