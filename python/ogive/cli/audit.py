"""Tell which activation a function is, and how accurate.

ogive audit torch.nn.functional:gelu             a Python function or class, NumPy or PyTorch
ogive audit kernels.py:gelu --max-ulp 4          the same from a file, as a check for CI
ogive audit libkernels.so:gelu --signature x     a C function
ogive audit --write-inputs x.npy                 inputs for any device, and then
ogive audit x.npy y.npy                          what it made of them
ogive audit model.onnx                           which GELU a model's graph holds
"""

import argparse
import ast
from pathlib import Path
from typing import Any

import ogive
import ogive.onnx
from ogive import _figure
from ogive._audit import refuse
from ogive._function import WIDE_TYPES
from ogive.cli import _options

_FOR_FUNCTIONS = ("arrays", "keywords", "signature", "timeout", "max_ulp", "max_abs", "x_range")


def _keyword(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return name, value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="TARGET", help="PLACE:FUNCTION, a .onnx model, or inputs")
    add("outputs", nargs="?", type=Path, metavar="OUTPUTS", help="the file of their outputs")
    add("--write-inputs", type=Path, metavar="FILE", help="write the probe inputs, and stop")
    add("--dtype", choices=WIDE_TYPES, metavar="TYPE", help="%(choices)s (float32, or the files')")
    add(
        "--arrays",
        choices=("numpy", "torch", "jax", "tensorflow"),
        help="what to pass (the first that works)",
    )
    add(
        "--keyword",
        dest="keywords",
        action="append",
        type=_keyword,
        metavar="NAME=VALUE",
        help="pass this to a Python function or class; may be repeated",
    )
    add(
        "--signature",
        metavar="ARGS",
        help="a C function's arguments: x,y,n in any order; x,n if in place; or x alone (x,y,n)",
    )
    add(
        "--expect",
        choices=ogive.ACTIVATIONS,
        metavar="ACT",
        help="measure against this activation, and fail if the function is another",
    )
    _options.add_parameters(parser)
    add("--max-ulp", type=float, metavar="X", help="fail if a value's error is larger")
    add("--max-abs", type=float, metavar="X", help="likewise, for the absolute error")
    _options.add_range(
        parser, "the inputs that --max-ulp (all), --max-abs (-128 128) and --plot (-16 16) cover"
    )
    add("--timeout", type=float, metavar="SECONDS", help="give up on a slower function (300)")
    add("--json", action="store_true", default=None, help="print the report as JSON")
    add("--plot", type=Path, metavar="FILE", help="draw the errors to a .png or .svg file")


def run(arguments: argparse.Namespace) -> None:
    target, dtype, plot = arguments.target or "", arguments.dtype, arguments.plot
    options = {name: getattr(arguments, name) for name in _FOR_FUNCTIONS}
    expected = {"expect": arguments.expect, **_options.parameters(arguments)}
    if arguments.write_inputs:
        from ogive._audit import saved  # it loads ml_dtypes

        if target:
            raise ValueError("--write-inputs takes no target")
        others = {**options, **expected, "json": arguments.json, "plot": plot}
        refuse("does not apply to --write-inputs", **others)
        return saved.write_inputs(arguments.write_inputs, dtype or "float32")

    if target.lower().endswith(".onnx") and not arguments.outputs:
        refuse("does not apply to a model", **options, dtype=dtype, plot=plot)
        report: Any = ogive.onnx.audit(target, **expected)
    else:
        if plot:
            _figure.picture_format(plot)
        elif arguments.max_ulp is None and arguments.max_abs is None:
            reason = "applies only with --max-ulp or --plot, or with --max-abs"
            refuse(reason, x_range=arguments.x_range)
        options["keywords"] = arguments.keywords and dict(arguments.keywords)
        report = ogive.audit(target, arguments.outputs, dtype=dtype, **options, **expected)
    print(report.json() if arguments.json else report, flush=True)
    if plot:
        report.plot(plot, arguments.x_range)
    if report.failure:
        raise RuntimeError(report.failure)
