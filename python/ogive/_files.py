"""Reads .npy and .safetensors files, and replaces files in one step."""

import contextlib
import json
import math
import os
import shutil
import signal
import sys
import tempfile
import threading
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive import _os

NPY, SAFETENSORS = ".npy", ".safetensors"

_SAFETENSORS_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


@dataclass
class Contents:
    arrays: dict[str, NDArray[Any]]  # the one array of a .npy file is named after the file
    metadata: dict[str, str] | None = None


def type_name(array: NDArray[Any]) -> str:
    """NumPy has no packed FP4 or FP6. Such a tensor is read as bytes, and can only be copied."""
    if array.dtype.metadata:
        return str(array.dtype.metadata["dtype"])
    return array.dtype.name if array.dtype.kind == "f" else str(array.dtype)


def format_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in (NPY, SAFETENSORS):
        raise ValueError(f"{path}: the name must end in {NPY} or {SAFETENSORS}")
    return suffix


def _read_npy(path: Path) -> Contents:
    with path.open("rb") as file:
        try:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, fortran, dtype = np.lib.format.read_array_header_2_0(file)
        except (SyntaxError, TypeError, ValueError, tokenize.TokenError) as error:
            raise ValueError(
                f"it is truncated, or not a .npy file that NumPy reads ({error})"
            ) from None
        start = file.tell()
    if dtype.hasobject:
        raise ValueError("it holds Python objects, not numbers")
    if dtype.kind == "V" and dtype.names is None:
        raise ValueError(
            f"it holds untyped {dtype.itemsize}-byte items, which is how NumPy saves bfloat16 and "
            f"fp8: save the array as float32 or as {SAFETENSORS}"
        )
    if min(shape, default=0) < 0:
        raise ValueError(f"its header gives the impossible shape {shape}")
    promised, held = math.prod(shape) * dtype.itemsize, path.stat().st_size - start
    if promised != held:
        raise ValueError(
            f"its header promises {promised} bytes ({dtype.name}, shape {shape}) but it holds "
            f"{held}: {'is it truncated?' if held < promised else 'were several arrays saved?'}"
        )
    data = np.memmap(path, mode="r")[start:]
    return Contents({path.stem: np.ndarray(shape, dtype, data, order="F" if fortran else "C")})


def _read_safetensors(path: Path) -> Contents:
    import ml_dtypes  # noqa: F401 (it teaches NumPy the names of its types)
    import safetensors

    # The library checks the header against the file. Its own reader would refuse fp8.
    try:
        with safetensors.safe_open(path, "numpy") as checked:
            contents = Contents({}, checked.metadata())
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is truncated, or not a {SAFETENSORS} file ({error})") from None
    file = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    for name, tensor in json.loads(file[8:start].tobytes()).items():
        if name == "__metadata__":
            continue
        kind, shape = tensor["dtype"], tensor["shape"]
        data = file[start:][slice(*tensor["data_offsets"])]
        if kind in _SAFETENSORS_TYPES:
            contents.arrays[name] = np.ndarray(shape, _SAFETENSORS_TYPES[kind], data)
        else:
            opaque = np.dtype("V1", metadata={"dtype": kind, "shape": shape})
            contents.arrays[name] = np.ndarray(data.shape, opaque, data)
    return contents


def require_file(path: Path) -> None:
    if not path.is_file():
        raise OSError(f"{path}: {'it is not a file' if path.exists() else 'there is no such file'}")


def read(path: Path) -> Contents:
    """The file's arrays, mapped rather than loaded."""
    require_file(path)
    reader = _read_npy if format_of(path) == NPY else _read_safetensors
    try:
        return reader(path)
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: {error}") from None


def write(contents: Contents, file: Path, file_format: str) -> None:
    if file_format == NPY:
        (array,) = contents.arrays.values()
        if array.dtype.isbuiltin == 2:  # a type that was added to NumPy
            raise ValueError(
                f"{NPY} cannot hold {array.dtype}: set --dtype, or write {SAFETENSORS}"
            )
        with file.open("wb") as stream:
            np.save(stream, array)
        return

    if "__metadata__" in contents.arrays:
        raise ValueError(
            f"{SAFETENSORS} reserves the name '__metadata__', so no tensor can have it"
        )
    # The library cannot write every type that it reads. The widest go first, so all are aligned.
    arrays = sorted(contents.arrays.items(), key=lambda item: -item[1].itemsize)
    kinds = {name: kind for kind, name in _SAFETENSORS_TYPES.items()}
    header: dict[str, Any] = (
        {} if contents.metadata is None else {"__metadata__": contents.metadata}
    )
    end = 0
    for name, array in arrays:
        form = array.dtype.metadata or {"dtype": kinds[array.dtype.name], "shape": array.shape}
        header[name] = {**form, "data_offsets": [end, end := end + array.nbytes]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with file.open("wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        for _, array in arrays:
            stream.write(np.ravel(array).view(np.uint8).data)


@contextlib.contextmanager
def unwinding_when_killed() -> Iterator[None]:
    """Turns the signals that would end the process at once into SystemExit."""
    numbers = [n for n in _os.ENDING_SIGNALS if signal.getsignal(n) == signal.SIG_DFL]
    with contextlib.ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            signal.signal(number, lambda caught, frame: sys.exit(128 + caught))
            stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def require_writable(path: Path) -> Path:
    """The file that writing to `path` would replace."""
    target = Path(os.path.realpath(path))  # a symbolic link stays one
    if not target.parent.is_dir():
        raise OSError(f"{path}: there is no folder {target.parent}")
    if path.exists() and not path.is_file():
        raise OSError(f"{path}: it is not a file")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise OSError(f"{path}: it or its folder is read-only")
    return target


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only if the block succeeds."""
    target = require_writable(path)
    with (
        unwinding_when_killed(),
        tempfile.TemporaryDirectory(prefix=".ogive-", dir=target.parent) as folder,
    ):
        try:
            yield (draft := Path(folder, "draft"))
            put_in_place(draft, target, like=target)
        except OSError as error:
            raise OSError(f"{path}: it could not be written ({error})") from None


def put_in_place(draft: Path, target: Path, like: Path) -> None:
    """Renames a finished file, giving it the mode and owner of `like`, or those of a new file."""
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
    if not like.exists():  # some libraries write files that only their owner can read
        (like := draft.with_name("new")).touch()
    _os.copy_ownership(like, draft)
    shutil.copymode(like, draft)
    draft.replace(target)
