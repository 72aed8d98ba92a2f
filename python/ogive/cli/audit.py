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
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import ogive
from ogive.cli import _figure, _options
from ogive.cli._function import Floats, Function, with_parameters
from ogive.cli._report import figure

if TYPE_CHECKING:
    from ogive.cli._audit.evidence import Evidence
    from ogive.cli._audit.measure import Errors, Report

_SIGNATURES = (["x"], ["n", "x"], ["n", "x", "y"])  # sorted
_USUAL_SECONDS, _MOST_SECONDS = 300, 86_400


def _signature(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if sorted(names) not in _SIGNATURES:
        raise argparse.ArgumentTypeError(f"{text!r} is not x, nor x,n or x,y,n in some order")
    return names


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
    add(
        "target",
        nargs="?",
        metavar="TARGET",
        help="PLACE:FUNCTION, a .onnx model, or a file of inputs",
    )
    add("outputs", nargs="?", type=Path, metavar="OUTPUTS", help="the file of their outputs")
    add("--write-inputs", type=Path, metavar="FILE", help="write the probe inputs, and stop")
    add(
        "--dtype",
        choices=_options.WIDE_TYPES,
        metavar="TYPE",
        help="%(choices)s (float32, or that of the files)",
    )
    add("--arrays", choices=("numpy", "torch"), help="what to pass (the first that works)")
    add(
        "--keyword",
        action="append",
        type=_keyword,
        default=[],
        metavar="NAME=VALUE",
        help="pass this to a Python function or class; may be repeated",
    )
    add(
        "--signature",
        type=_signature,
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
    add(
        "--range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="the inputs that --max-ulp (all), --max-abs (-128 128) and --plot (-16 16) cover",
    )
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help=f"give up on a function that takes longer ({_USUAL_SECONDS})",
    )
    add("--json", action="store_true", help="print the report as JSON")
    add("--plot", type=Path, metavar="FILE", help="draw the errors to a .png or .svg file")


def _refuse(arguments: argparse.Namespace, names: str, reason: str) -> None:
    for name in names.split():
        if getattr(arguments, name) not in (None, []) and getattr(arguments, name) is not False:
            raise ValueError(f"--{name.replace('_', '-')} {reason}")


def _gather(arguments: argparse.Namespace) -> "Evidence":
    from ogive.cli._audit import callers, saved, targets

    if arguments.outputs:
        _refuse(arguments, "arrays keyword signature timeout", "does not apply to saved files")
        return saved.examine(Path(arguments.target), arguments.outputs, arguments.dtype)
    place, _, name = (arguments.target or "").rpartition(":")
    if not (place and name):
        raise ValueError(
            "name a function as module:function, file.py:function or library.so:function, or give "
            "a .onnx model, or a file of inputs and a file of outputs"
        )
    dtype, signature = arguments.dtype or "float32", arguments.signature or ["x", "y", "n"]
    if callers.is_library(place):
        _refuse(arguments, "arrays keyword", "does not apply to a C function")
    else:
        _refuse(arguments, "signature", "applies only to a C function")
    if signature == ["x"] and dtype not in ("float32", "float64"):
        raise ValueError(f"--signature x is for float32 or float64, not {dtype}")
    target = targets.Target(place, name, arguments.arrays, dict(arguments.keyword), signature)
    seconds = _USUAL_SECONDS if arguments.timeout is None else arguments.timeout
    if not 0 < seconds <= _MOST_SECONDS:
        raise ValueError(f"--timeout must be above 0 and at most {_MOST_SECONDS}, not {seconds:g}")
    return targets.examine(target, dtype, seconds)


def _failure(
    arguments: argparse.Namespace, report: "Report", errors: "Errors | None"
) -> str | None:
    """Why the function does not pass --expect, --max-ulp or --max-abs."""
    from ogive.cli._audit.present import ORDINARY_REACH, verdict

    if arguments.expect and not report["as_expected"]:
        return f"{report['reference']} was expected, but {verdict(report)}"
    if arguments.max_ulp is None and arguments.max_abs is None:
        return None
    if errors is None or not (arguments.expect or report["activation"]):
        option = "--max-abs" if arguments.max_ulp is None else "--max-ulp"
        return f"{option} needs to know the activation, but {verdict(report)}"
    ordinary = arguments.range or (-ORDINARY_REACH, ORDINARY_REACH)
    failure = _over_limit(errors.x, errors.ulp, arguments.range, arguments.max_ulp, " ULP")
    return failure or _over_limit(errors.x, errors.absolute, ordinary, arguments.max_abs, "")


def _over_limit(
    x: Floats, errors: Floats, ends: Sequence[float] | None, limit: float | None, unit: str
) -> str | None:
    if limit is None:
        return None
    if ends:
        inside = (x >= ends[0]) & (x <= ends[1])
        if not inside.any():
            return "no input lies within --range"
        x, errors = x[inside], errors[inside]
    worst = int(np.argmax(errors))
    if errors[worst] <= limit:
        return None
    return f"the error at {x[worst]:.9g} is {figure(errors[worst])}{unit}, over {limit:g}"


def _audit_model(arguments: argparse.Namespace, expected: Function | None) -> None:
    from ogive.cli._audit.present import as_json
    from ogive.cli._onnx import audit

    others = "dtype arrays keyword signature max_ulp max_abs timeout range plot"
    _refuse(arguments, others, "does not apply to a model")
    report = audit.examine(Path(arguments.target))
    report["failure"] = audit.failure(report, expected) if expected else None
    print(as_json(report) if arguments.json else audit.as_text(report), flush=True)
    if report["failure"]:
        raise RuntimeError(report["failure"])


def run(arguments: argparse.Namespace) -> None:
    from ogive.cli._audit import measure, present, saved  # they load ml_dtypes

    expected = with_parameters(
        [arguments.expect] if arguments.expect else [], _options.parameters(arguments)
    )
    if arguments.write_inputs:
        if arguments.target:
            raise ValueError("--write-inputs takes no target")
        others = "arrays keyword signature expect max_ulp max_abs timeout range json plot"
        _refuse(arguments, others, "does not apply to --write-inputs")
        saved.write_inputs(arguments.write_inputs, arguments.dtype or "float32")
        return
    if (arguments.target or "").lower().endswith(".onnx") and not arguments.outputs:
        _audit_model(arguments, next(iter(expected), None))
        return
    for option, limit in (("--max-ulp", arguments.max_ulp), ("--max-abs", arguments.max_abs)):
        if limit is not None and not limit >= 0:
            raise ValueError(f"{option} must be zero or more, not {limit:g}")
    if arguments.max_ulp is None and arguments.max_abs is None and not arguments.plot:
        _refuse(arguments, "range", "applies only with --max-ulp or --plot, or with --max-abs")
    ends = _options.interval(arguments.range or (-math.inf, math.inf))
    if arguments.plot:
        _figure.picture_format(arguments.plot)

    findings, errors = measure.measure(_gather(arguments), next(iter(expected), None))
    report = {"target": str(arguments.outputs or arguments.target), **findings}
    report["failure"] = _failure(arguments, report, errors)
    print(present.as_json(report) if arguments.json else present.as_text(report), flush=True)
    if arguments.plot:
        if errors is None:
            raise ValueError("there is no error to plot, as nothing fits: give --expect")
        present.draw(arguments.plot, report, errors, ends)
    if report["failure"]:
        raise RuntimeError(report["failure"])
