"""Runs a model before and after conversion on the user's inputs."""

import contextlib
import zipfile
from collections.abc import Iterator, Mapping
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


def read(path: Path) -> Feed:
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


def open_original(
    path: Path, feeds: Mapping[str, Feed], threads: int
) -> onnxruntime.InferenceSession:
    """Fails if the model does not run on the inputs."""
    ogive.onnx.library_path()
    with _explaining(f"ONNX Runtime cannot load {path}"):
        session = timed_session(path, threads)
    for name, feed in feeds.items():
        with _explaining(f"{path} does not run on {name}"):
            session.run(None, feed)
    return session


def compare(
    before: onnxruntime.InferenceSession, converted: Path, feeds: Mapping[str, Feed], threads: int
) -> str:
    """Tables of the errors and the times."""
    errors: list[list[Cell]] = []
    times: list[list[Cell]] = []
    with _explaining("the converted model does not run"):
        sessions = {"before": before, "after": timed_session(converted, threads)}
        for name, feed in feeds.items():
            runs = {when: partial(session.run, None, feed) for when, session in sessions.items()}
            for output, old, new in zip(
                before.get_outputs(), runs["before"](), runs["after"](), strict=True
            ):
                errors.append([name, output.name, *_errors(old, new)])
            old, new = race(runs, _SECONDS, min_rounds=3, warm_each_turn=False).values()
            times.append([name, 1e3 * old, 1e3 * new, old / new])
    return format_table(
        "Error", ["Inputs", "Output", "Largest value", "Largest error", "Least cosine"], errors
    ) + format_table("Time", ["Inputs", "Before, ms", "After, ms", "Speed-up"], times)
