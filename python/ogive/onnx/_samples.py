"""Runs a model before and after conversion on the user's inputs."""

import contextlib
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import ogive.onnx
from ogive import _files
from ogive._bench.timing import race
from ogive.onnx._padding import MASK
from ogive.onnx._rewrite import Settings

Feed = dict[str, NDArray[Any]]

_SECONDS = 1.0
# An error is gross if it is over this share of the output, by largest value or by norm.
_GROSS_IN_FLOAT32, _GROSS_IN_INT8 = 1e-3, 0.25


class Difference(NamedTuple):
    """Of one output. The figures are None unless it is numbers that the original repeats."""

    inputs: str
    output: str
    largest_value: float | None = None
    largest_error: float | None = None
    cosine: float | None = None


class Timing(NamedTuple):
    inputs: str
    before_ms: float
    after_ms: float
    speed_up: float


def _read(path: Path) -> Feed:
    """The arrays of a .npz or .safetensors file, by name."""
    if path.suffix.lower() == _files.SAFETENSORS:
        return _files.read(path).arrays
    _files.require_file(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except (EOFError, ValueError, zipfile.BadZipFile) as error:
        message = f"{path}: it is not a .npz or .safetensors file of arrays ({error})"
        raise ValueError(message) from None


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


def _as_array(output: Any) -> NDArray[Any]:
    """The items of a sequence or a map are joined."""
    if isinstance(output, dict):
        return np.array(list(output.values()))
    if isinstance(output, list):
        return np.concatenate([_as_array(item).ravel() for item in output] or [np.zeros(0)])
    return np.asarray(output)


def _differs(old: NDArray[Any], new: NDArray[Any]) -> NDArray[np.bool]:
    return np.asarray((old != new) & ((old == old) | (new == new)))  # any NaN is as good as another


def _judge(old: NDArray[Any], new: NDArray[Any], repeats: bool, limit: float) -> list[float]:
    """The figures of a `Difference`. Raises if the output is not the same up to `limit`."""
    is_float = old.dtype.kind == "f"
    if not repeats:  # it is random, so little can be said
        if is_float and np.isfinite(old).all() and not np.isfinite(new).all():
            raise ValueError("it has NaN or infinities, and the original has none")
        return []
    if old.shape != new.shape:
        raise ValueError(f"it has shape {new.shape}, and the original has {old.shape}")
    differs = _differs(old, new)
    if not is_float and differs.sum() > _GROSS_IN_INT8 * old.size:  # a near tie may go either way
        raise ValueError(f"{differs.sum()} of its {old.size} items have changed")
    if old.dtype.kind not in "biuf":
        return []
    if count := (differs & ~(np.isfinite(old) & np.isfinite(new))).sum():
        raise ValueError(f"{count} of its values have changed to or from NaN or an infinity")
    old, new = (np.where(np.isfinite(old), y, 0).astype(np.float64) for y in (old, new))
    size, error = (float(np.abs(y).max(initial=0)) for y in (old, new - old))
    if is_float and (
        error > limit * size or np.linalg.norm(new - old) > limit * np.linalg.norm(old)
    ):
        raise ValueError(f"its error is up to {error:.3g}, in values of up to {size:.3g}")
    return [size, error, float(cosines(old, new).min(initial=1))]


@contextlib.contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtime's errors share no narrower class
        raise ValueError(f"{what}: {error}") from None


class Samples:
    """The original model, running on the user's inputs."""

    def __init__(self, original: Path, inputs: Sequence[Any], threads: int) -> None:
        ogive.onnx.library_path()
        self._feeds: dict[str, Feed] = {}
        for index, item in enumerate(inputs):
            if isinstance(item, Mapping):
                self._feeds[f"inputs[{index}]"] = dict(item)
            else:
                self._feeds[str(item)] = _read(Path(item))
        self._threads = threads
        with _explaining(f"ONNX Runtime cannot load {original}"):
            self._original = timed_session(original, threads)
        self._results = {}
        for name, feed in self._feeds.items():
            with _explaining(f"{original} does not run on {name}"):
                runs = [map(_as_array, self._original.run(None, feed)) for _ in range(2)]
            self._results[name] = [
                (first, first.shape == again.shape and not _differs(first, again).any())
                for first, again in zip(*runs, strict=True)
            ]

    def compare(self, converted: Path, settings: Settings) -> tuple[list[Difference], list[Timing]]:
        errors, times, limit = [], [], _GROSS_IN_INT8 if settings.int8 else _GROSS_IN_FLOAT32
        with _explaining("the converted model does not load"):
            sessions = {"before": self._original, "after": timed_session(converted, self._threads)}
        for name, feed in self._feeds.items():
            runs = {when: partial(session.run, None, feed) for when, session in sessions.items()}
            with _explaining(f"the converted model does not run on {name}"):
                results = map(_as_array, runs["after"]())
            outputs = zip(self._original.get_outputs(), self._results[name], results, strict=True)
            for y, (old, repeats), new in outputs:
                if settings.skip_padding and old.shape[:2] == new.shape[:2] == feed[MASK].shape:
                    old, new = old[feed[MASK] != 0], new[feed[MASK] != 0]
                with _explaining(f"nothing was written, as {y.name!r} is wrong on {name}"):
                    errors.append(Difference(name, y.name, *_judge(old, new, repeats, limit)))
            before, after = race(runs, _SECONDS, min_rounds=3).values()
            times.append(Timing(name, 1e3 * before, 1e3 * after, before / after))
        return errors, times
