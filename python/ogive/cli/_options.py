"""The arguments with which several commands say what function to compute."""

import argparse
from typing import Any

import ogive
from ogive._function import PARAMETERS, WIDE_TYPES

FLOAT_TYPES = (*WIDE_TYPES, "float8_e4m3fn", "float8_e5m2")


def add_function(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "activation", metavar="ACT", choices=ogive.ACTIVATIONS, help=", ".join(ogive.ACTIVATIONS)
    )
    add_parameters(parser)


def add_parameters(parser: argparse.ArgumentParser) -> None:
    for keyword in dict(PARAMETERS.values()):
        uses = (
            f"{name} ({value:g})" for name, (key, value) in PARAMETERS.items() if key == keyword
        )
        parser.add_argument(f"--{keyword}", type=float, metavar="X", help=f"of {', '.join(uses)}")


def add_modes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--derivative", type=int, choices=(1, 2), help="compute this derivative, not the value"
    )
    parser.add_argument(
        "--fast",
        action="store_true",
        help="in float32, allow an absolute error of 2e-7 * max(1, |x|)",
    )
    parser.add_argument(
        "--precise", action="store_true", help="in float32, round the value correctly"
    )


def add_range(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--range", dest="x_range", nargs=2, type=float, metavar=("LOW", "HIGH"), help=meaning
    )


def parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as keywords."""
    values = {keyword: getattr(arguments, keyword) for keyword, _ in PARAMETERS.values()}
    return {keyword: value for keyword, value in values.items() if value is not None}


def compute(arguments: argparse.Namespace, x: Any) -> Any:
    """The function that `add_function` and `add_modes` describe, in the type `--dtype`."""
    modes = {"fast": arguments.fast, "precise": arguments.precise}
    options = {**modes, "dtype": arguments.dtype, **parameters(arguments)}
    if arguments.derivative is None:
        return ogive.forward(arguments.activation, x, **options)
    return ogive.backward(arguments.activation, x, order=arguments.derivative, **options)
