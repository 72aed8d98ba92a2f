"""Runs a Python or C function on the probes.

It runs in a process of its own. It may crash or print, and a library built with -ffast-math turns
subnormal numbers off for whoever loads it.
"""

import multiprocessing
import os
import signal
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np

from ogive.cli._audit import callers, probes
from ogive.cli._audit.callers import AuditError, CCaller, NumpyCaller, TorchCaller
from ogive.cli._audit.evidence import Array, Evidence
from ogive.cli._files import unwinding_when_killed

Caller = NumpyCaller | CCaller
_SHORT_LENGTHS = (1, 2, 3, 7, 8, 15, 16, 31, 33, 63, 64, 129)


@dataclass(frozen=True)
class Target:
    place: str  # a module, a .py file or a shared library
    name: str
    arrays: str | None  # "numpy" or "torch", if it is known
    keywords: dict[str, Any]
    signature: list[str]


def _described(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return type(error).__name__ + (f": {lines[0][:300]}" if lines else "")


def _callers(target: Target, dtype: str) -> dict[str, Caller]:
    """The ways to try, under the words that would describe a failure."""
    try:
        if callers.is_library(target.place):
            return {"When called": CCaller(target.place, target.name, target.signature, dtype)}
        function = callers.load_python(target.place, target.name, target.keywords)
    except (Exception, SystemExit) as error:
        raise AuditError(f"it could not be loaded ({_described(error)})") from None
    ways: dict[str, Caller] = {}
    if target.arrays != "torch":
        ways["On a NumPy array"] = NumpyCaller(function)
    if target.arrays == "torch" or (target.arrays is None and find_spec("torch")):
        ways["On a PyTorch tensor"] = TorchCaller(function)
    return ways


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


def _examine(target: Target, x: Array) -> Evidence:
    call, y = _first_that_works(_callers(target, x.dtype.name), x)
    evidence = Evidence(x.dtype.name, x, y)
    for name, places, arrays in _repeats(call, x):
        try:
            results = [call(array) for array in arrays]
            evidence.repeats[name] = np.concatenate(places), np.concatenate(results)
        except AuditError:
            raise
        except Exception as error:
            evidence.notes.append(f"Given its input {name}, it raised {_described(error)}")
    if isinstance(call, TorchCaller):
        try:
            evidence.gradient = call.gradient(x.copy())
        except Exception as error:
            evidence.notes.append(f"Autograd gave no gradient ({_described(error)})")
    evidence.notes += call.notes
    return evidence


def _serve(target: Target, dtype: str, parent: Connection) -> None:
    os.dup2(2, 1)  # standard output is for the report
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    warnings.simplefilter("ignore", RuntimeWarning)  # the probes are meant to overflow
    x = probes.inputs(dtype)  # before the target is loaded
    try:
        parent.send(_examine(target, x))
    except AuditError as error:
        parent.send(str(error))


def _answer(target: Target, child: BaseProcess, receiver: Connection, seconds: float) -> Any:
    """The evidence, or the reason why there is none."""
    if not receiver.poll(seconds):
        return f"it had not finished after {seconds:g} s. If it is only slow, raise --timeout"
    try:
        answer = receiver.recv()
    except EOFError:
        answer = None
    child.join(5)  # time to write out what it printed
    if answer is not None:
        return answer
    status = child.exitcode or 0
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    reason = f"it ended the process that ran it ({cause})"
    if callers.is_library(target.place):
        reason += f". Are its arguments {','.join(target.signature)}? If not, give --signature"
    return reason


def examine(target: Target, dtype: str, seconds: float) -> Evidence:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(target, dtype, sender))
    with unwinding_when_killed(), receiver:
        child.start()
        try:
            sender.close()
            answer = _answer(target, child, receiver, seconds)
        finally:
            child.kill()
            child.join()
    if isinstance(answer, Evidence):
        return answer
    raise ValueError(f"{target.place}:{target.name}: {answer}")
