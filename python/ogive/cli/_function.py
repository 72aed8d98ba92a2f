"""An activation with its parameter, evaluated in float64."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import ogive
from ogive import _core

Floats = NDArray[np.float64]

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

    def __str__(self) -> str:
        return self.name + "".join(f"({key}={value:.12g})" for key, value in self.keywords.items())


def with_parameters(names: list[str], given: dict[str, float]) -> list[Function]:
    """Each named activation, with the one of the `given` keywords that it takes."""
    keywords = {name: PARAMETERS[name][0] for name in names if name in PARAMETERS}
    for keyword in given.keys() - keywords.values():
        takers = " or ".join(name for name, (key, _) in PARAMETERS.items() if key == keyword)
        raise ValueError(f"--{keyword} applies only to {takers}")
    functions = [Function(name, given.get(keywords.get(name, ""))) for name in names]
    for function in functions:
        function(np.zeros(1))  # refuses a parameter that is out of range
    return functions
