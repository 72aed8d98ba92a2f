"""Runs a Python or C function on the probes.

One that is given by name runs in a process of its own. It may crash or print, and a library built
with -ffast-math turns subnormal numbers off for whoever loads it.
"""

import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from ogive._audit import callers, probes, refuse
from ogive._audit.callers import CALLERS, AuditError, CCaller, NumpyCaller
from ogive._audit.evidence import Array, Evidence
from ogive._files import unwinding_when_killed

Caller = NumpyCaller | CCaller
_SHORT_LENGTHS = (1, 2, 3, 7, 8, 15, 16, 31, 33, 63, 64, 129)
_SIGNATURES = (["x"], ["n", "x"], ["n", "x", "y"])  # sorted
_USUAL_SECONDS, _MOST_SECONDS = 300, 86_400


@dataclass
class Target:
    """A function and the way to call it, as `ogive.audit` takes them."""

    function: Any
    dtype: str
    arrays: str | None
    keywords: Mapping[str, Any] | None
    signature: str | None
    timeout: float | None

    def __post_init__(self) -> None:
        self.place = self.name = ""  # a module, a .py file or a shared library, and a name in it
        if callable(self.function):
            refuse("applies only to a function that is given by name", timeout=self.timeout)
        else:
            self.place, _, self.name = str(self.function).rpartition(":")
            if not (self.place and self.name):
                raise ValueError(
                    "name a function as module:function, file.py:function or library.so:function, "
                    "or give a file of inputs and a file of outputs"
                )
        if callers.is_library(self.place):
            refuse("does not apply to a C function", arrays=self.arrays, keywords=self.keywords)
        else:
            refuse("applies only to a C function", signature=self.signature)
        self.arguments = (self.signature or "x,y,n").replace(" ", "").split(",")
        if sorted(self.arguments) not in _SIGNATURES:
            raise ValueError(
                f"`signature` {self.signature!r} is not x, nor x,n or x,y,n in some order"
            )
        if self.arguments == ["x"] and self.dtype not in ("float32", "float64"):
            raise ValueError(f"`signature` x is for float32 or float64, not {self.dtype}")
        if self.arrays not in (None, *CALLERS):
            raise ValueError(f"`arrays` must be one of {', '.join(CALLERS)}, not {self.arrays!r}")
        if self.timeout is not None and not 0 < self.timeout <= _MOST_SECONDS:
            raise ValueError(f"`timeout` must be above 0 and at most {_MOST_SECONDS} seconds")

    def __str__(self) -> str:
        named = self.function if hasattr(self.function, "__name__") else type(self.function)
        return str(self.function if self.place else named.__name__)


def _described(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return type(error).__name__ + (f": {lines[0][:300]}" if lines else "")


def _ways(libraries: Iterable[str], function: Any) -> dict[str, Caller]:
    return {f"On {CALLERS[name][0]}": CALLERS[name][1](function) for name in libraries}


def _callers(target: Target) -> dict[str, Caller]:
    """The ways to try, under the words that would describe a failure."""
    try:
        if callers.is_library(target.place):
            c_caller = CCaller(target.place, target.name, target.arguments, target.dtype)
            return {"When called": c_caller}
        found = callers.load_python(target.place, target.name) if target.place else target.function
        function = callers.with_keywords(found, target.keywords or {}, bool(target.place))
    except (Exception, SystemExit) as error:
        raise AuditError(f"it could not be loaded ({_described(error)})") from None
    installed = filter(find_spec, ["numpy", "torch"])
    return _ways([target.arrays] if target.arrays else installed, function)


def _first_that_works(ways: dict[str, Caller], x: Array) -> tuple[Caller, Array]:
    failures = []
    for occasion, call in ways.items():
        try:
            return call, call(x.copy())
        except AuditError:
            raise
        except (Exception, SystemExit) as error:
            failures.append(f"\n  {occasion}, it raised {_described(error)}")
    raise AuditError("it could not be run." + "".join(failures))


def _repeats(call: Caller, x: Array) -> Iterator[tuple[str, list[Array], list[Array]]]:
    """Other ways to pass the ordinary probes: a name, their positions, and each call's array."""
    places = np.arange(probes.ORDINARY)
    runs = [places[at : at + n] for n in _SHORT_LENGTHS for at in range(0, len(places) - n, n)]
    yield "in a short array", runs, [x[run] for run in runs]
    if call.strides:
        yield "off a vector's boundary", [places[1:]], [x[places][1:]]
        yield "with a stride", [places], [x[places].repeat(2)[::2]]


@np.errstate(all="ignore")  # the probes are meant to overflow
def _examine_here(target: Target) -> Evidence:
    x = probes.inputs(target.dtype)  # before the target is loaded
    call, y = _first_that_works(_callers(target), x)
    returned = call.returned if type(call) is NumpyCaller and not target.arrays else "numpy"
    if returned in CALLERS and returned != "numpy":
        # On that library's own arrays its operators are all the library's, and it has a gradient.
        call, y = _first_that_works(_ways([returned, "numpy"], call.function), x)
    evidence = Evidence(str(target), target.dtype, x, y)
    for name, places, arrays in _repeats(call, x):
        try:
            results = [call(array) for array in arrays]
            evidence.repeats[name] = np.concatenate(places), np.concatenate(results)
        except AuditError:
            raise
        except Exception as error:
            evidence.notes.append(f"Given its input {name}, it raised {_described(error)}")
    if hasattr(call, "gradient"):
        try:
            evidence.gradient = call.gradient(x.copy())
        except Exception as error:
            evidence.notes.append(f"Autograd gave no gradient ({_described(error)})")
    evidence.notes += call.notes
    return evidence


def serve() -> None:
    """The other process. It reads a target, and writes the evidence or the error."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    warnings.simplefilter("ignore", RuntimeWarning)
    with os.fdopen(os.dup(1), "wb") as parent:
        os.dup2(2, 1)  # what the function prints goes to standard error
        try:
            pickle.dump(_examine_here(pickle.load(sys.stdin.buffer)), parent)
        except AuditError as error:
            pickle.dump(error, parent)


def _examine_apart(target: Target) -> Evidence:
    seconds = target.timeout or _USUAL_SECONDS
    try:
        with unwinding_when_killed():
            child = subprocess.run(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                input=pickle.dumps(target),
                stdout=subprocess.PIPE,
                timeout=seconds,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
    except subprocess.TimeoutExpired:
        message = f"it had not finished after {seconds:g} s. If it is only slow, raise `timeout`"
        raise AuditError(message) from None
    if child.stdout:
        if isinstance(answer := pickle.loads(child.stdout), Evidence):
            return answer
        raise answer
    status = child.returncode
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    message = f"it ended the process that ran it ({cause})"
    if callers.is_library(target.place):
        message += f". Are its arguments {','.join(target.arguments)}? If not, give `signature`"
    raise AuditError(message)


def examine(target: Target) -> Evidence:
    try:
        return _examine_apart(target) if target.place else _examine_here(target)
    except AuditError as error:
        raise ValueError(f"{target}: {error}") from None
