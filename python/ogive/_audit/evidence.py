"""What is known of the function under audit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ogive
from ogive._function import Floats

Array = NDArray[Any]


@dataclass
class Evidence:
    """All the arrays are flat. The target's own are in whatever type it gave."""

    name: str
    dtype: str
    x: Array
    y: Array
    #: For each other way of calling it, positions in `x` and the results that they gave.
    repeats: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    gradient: Array | None = None
    notes: list[str] = field(default_factory=list)


def rounded(values: Array, dtype: str) -> Floats:
    """To the nearest number of that type, with no rounding on the way."""
    return ogive.identity(ogive.identity(values, dtype=dtype), dtype="float64")


def same_numbers(a: Floats, b: Floats) -> NDArray[np.bool]:
    """Zeros must have one sign, and any NaN is as good as another."""
    return np.asarray((a.view(np.uint64) == b.view(np.uint64)) | (np.isnan(a) & np.isnan(b)))
