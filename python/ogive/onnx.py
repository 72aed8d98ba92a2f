"""Runs the models that `ogive convert` writes, in ONNX Runtime."""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ogive import _core, _os

if TYPE_CHECKING:
    import onnxruntime

__all__ = ["library_path", "session"]

_THREADS_KEY = "ogive.intra_op_num_threads"


def library_path() -> str:
    """The operator library, for ONNX Runtime to register in any language."""
    path = Path(_core.__file__).with_name(_os.ONNX_LIBRARY)
    if not path.is_file():
        raise RuntimeError(
            "this build of Ogive has no operators for ONNX Runtime, because the runtime's headers "
            "were not found. Run `make onnx` in Ogive's source folder, or install Ogive again with "
            "CMAKE_PREFIX_PATH set to a folder that has them under include/, such as conda-forge's "
            "onnxruntime-cpp or an unpacked release of ONNX Runtime"
        )
    return str(path)


def session(
    model: str | os.PathLike[str] | bytes, options: "onnxruntime.SessionOptions | None" = None
) -> "onnxruntime.InferenceSession":
    """A session on the CPU that has Ogive's operators.

    `model` is a path, or the bytes of a model. The operators are added to `options`, which may be
    used again for other sessions.
    """
    library = library_path()
    import onnxruntime

    if options is None:
        options = onnxruntime.SessionOptions()
    threads, recorded = str(options.intra_op_num_threads), "0"
    with contextlib.suppress(RuntimeError):  # there is no such entry
        recorded = options.get_session_config_entry(_THREADS_KEY)
    if threads != recorded:
        options.add_session_config_entry(_THREADS_KEY, threads)
    options.register_custom_ops_library(library)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
