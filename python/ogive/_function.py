"""An activation with its parameter, evaluated in float64."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import ogive
from ogive import _core

Floats = NDArray[np.float64]

WIDE_TYPES = ("float64", "float32", "float16", "bfloat16")

#: The keyword and default of each activation that has a parameter.
PARAMETERS = {name: spec for name, spec in _core.activations().items() if spec is not None}


@dataclass(frozen=True)
class Function:
    name: str
    parameter: float | None = None

    @property
    def keywords(self) -> dict[str, Any]:
        if self.name not in PARAMETERS:
            return {}
        keyword, default = PARAMETERS[self.name]
        return {keyword: default if self.parameter is None else self.parameter}

    def __call__(self, x: Floats, order: Literal[0, 1, 2] = 0) -> Floats:
        if order == 0:
            return ogive.forward(self.name, x, **self.keywords)
        return ogive.backward(self.name, x, order=order, **self.keywords)

    def correctly_rounded(self, x: Floats, dtype: str) -> Floats | None:
        """The values in that type, of inputs that it holds. None if `precise` is not offered."""
        usual = self.keywords == Function(self.name).keywords
        if dtype == "float64" or not (usual or self.name == "leaky_relu"):
            return None
        y = ogive.forward(self.name, ogive.identity(x, dtype=dtype), precise=True, **self.keywords)
        return ogive.identity(y, dtype="float64")

    def in_float32(self) -> "Function":
        return Function(self.name, self.parameter and float(np.float32(self.parameter)))

    def abridged(self) -> "Function":
        """With the shortest decimal for a float32 parameter."""
        return Function(self.name, self.parameter and float(str(np.float32(self.parameter))))

    def __str__(self) -> str:
        return self.name + "".join(f"({key}={value:.12g})" for key, value in self.keywords.items())


def with_parameters(names: list[str], given: Mapping[str, float]) -> list[Function]:
    """Each named activation, with the one of the `given` keywords that it takes."""
    keywords = {name: PARAMETERS[name][0] for name in names if name in PARAMETERS}
    for keyword in given.keys() - keywords.values():
        if takers := " or ".join(name for name, (key, _) in PARAMETERS.items() if key == keyword):
            raise ValueError(f"`{keyword}` applies only to {takers}")
        raise TypeError(f"there is no option {keyword!r}")
    functions = [Function(name, given.get(keywords.get(name, ""))) for name in names]
    for function in functions:
        function(np.zeros(1))  # refuses a parameter that is out of range
    return functions


def interval(ends: Sequence[float]) -> tuple[float, float]:
    low, high = ends
    if not low < high:
        raise ValueError(f"`x_range` needs LOW below HIGH, not {low:g} and {high:g}")
    return low, high
