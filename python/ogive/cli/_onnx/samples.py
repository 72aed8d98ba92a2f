"""Runs a model before and after conversion on the user's inputs."""

import contextlib
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import ogive.onnx
from ogive.cli import _files
from ogive.cli._report import Cell, format_table
from ogive.cli._timing import race

Feed = dict[str, NDArray[Any]]

_SECONDS = 1.0


def _read(path: Path) -> Feed:
    """The arrays of a .npz or .safetensors file, by name."""
    if path.suffix.lower() == _files.SAFETENSORS:
        return _files.read(path).arrays
    _files.require_file(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except (EOFError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path}: it is not a .npz or .safetensors file of arrays ({error})"
        ) from None


def timed_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    """One that can be timed in turn with another."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised too
    # Otherwise its idle threads would spin through the other session's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ogive.onnx.session(path, options)


def cosines(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """Along the last axis. It is 1 where they are equal, even if both are zero."""
    a, b = (np.atleast_1d(array).astype(np.float64) for array in (a, b))
    with np.errstate(all="ignore"):
        found = np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
    return np.where((a == b).all(-1), 1.0, found)


def _errors(before: Any, after: Any) -> list[Cell]:
    if not isinstance(before, np.ndarray) or before.dtype.kind not in "biuf":
        return [None, None, None]
    if before.shape != after.shape:
        return [None, f"shape {after.shape}, not {before.shape}", None]
    old, new = before.astype(np.float64), after.astype(np.float64)
    differs = (old != new) & ~(np.isnan(old) & np.isnan(new))
    return [
        float(np.abs(old).max(initial=0)),
        float(np.abs(old[differs] - new[differs]).max(initial=0)),
        f"{cosines(old, new).min(initial=1):.6f}",
    ]


@contextlib.contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtime's errors share no narrower class
        raise ValueError(f"{what}: {error}") from None


class Trial:
    """The original model, running on the user's inputs."""

    def __init__(self, original: Path, inputs: Sequence[Path], threads: int) -> None:
        ogive.onnx.library_path()
        self._feeds = {str(path): _read(path) for path in inputs}
        self._threads = threads
        with _explaining(f"ONNX Runtime cannot load {original}"):
            self._original = timed_session(original, threads)
        self._results = {}
        for name, feed in self._feeds.items():
            with _explaining(f"{original} does not run on {name}"):
                self._results[name] = self._original.run(None, feed)

    def run(self, converted: Path) -> "Outcome":
        outcome = Outcome([], {})
        with _explaining("the converted model does not run"):
            sessions = {"before": self._original, "after": timed_session(converted, self._threads)}
            for name, feed in self._feeds.items():
                runs = {when: partial(s.run, None, feed) for when, s in sessions.items()}
                outputs = zip(
                    self._original.get_outputs(), self._results[name], runs["after"](), strict=True
                )
                outcome.errors.extend([name, y.name, *_errors(old, new)] for y, old, new in outputs)
                before, after = race(runs, _SECONDS, min_rounds=3).values()
                outcome.times[name] = before, after
        return outcome


@dataclass(frozen=True)
class Outcome:
    errors: list[list[Cell]]
    times: dict[str, tuple[float, float]]  # seconds before and after, for each file of inputs

    @property
    def least_speed_up(self) -> float:
        return min(before / after for before, after in self.times.values())

    def __str__(self) -> str:
        header = ["Inputs", "Output", "Largest value", "Largest error", "Least cosine"]
        times = ((name, 1e3 * a, 1e3 * b, a / b) for name, (a, b) in self.times.items())
        return format_table("Error", header, self.errors) + format_table(
            "Time", ["Inputs", "Before, ms", "After, ms", "Speed-up"], times
        )
