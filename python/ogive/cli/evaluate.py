"""Print an activation of some numbers, one result to a line.

ogive eval gelu 1 -2.5 -1e-8 -inf
"""

import argparse
import math
import sys

import numpy as np

import ogive
from ogive.cli import _options


def _number(text: str) -> float:
    number = float(text)
    if math.isinf(number) and "inf" not in text.lower():
        raise argparse.ArgumentTypeError(
            f"{text} is beyond float64, whose largest value is {sys.float_info.max:g}"
        )
    return number


_number.__name__ = "float"  # argparse names the type in its message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_function(parser)
    parser.add_argument(
        "numbers", nargs="+", type=_number, metavar="X", help="inf and nan work too"
    )
    parser.add_argument(
        "--dtype",
        choices=_options.FLOAT_TYPES,
        default="float64",
        metavar="TYPE",
        help="round the numbers and the results to one of %(choices)s (float64)",
    )
    _options.add_modes(parser)


def run(arguments: argparse.Namespace) -> None:
    import ml_dtypes  # not every command needs it

    x = ogive.identity(arguments.numbers, dtype=arguments.dtype)
    largest = float(ml_dtypes.finfo(x.dtype).max)  # type: ignore[no-untyped-call]
    for number, rounded in zip(arguments.numbers, x.astype(np.float64), strict=True):
        overflowed = math.isinf(rounded) and math.isfinite(number)
        saturated = x.itemsize == 1 and math.isfinite(rounded) and abs(number) > largest
        if overflowed or saturated:
            raise ValueError(f"{number:g} is beyond {x.dtype}, whose largest value is {largest:g}")
    for y in _options.compute(arguments, x):
        # The fewest digits that identify a float32 or float64, and all those of a narrower type.
        print(y if y.itemsize >= 4 else float(y))
