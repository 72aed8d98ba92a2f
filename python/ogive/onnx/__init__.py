"""Puts Ogive's operators in ONNX models, and runs those in ONNX Runtime."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ogive import _core, _os
from ogive._function import with_parameters

if TYPE_CHECKING:
    import onnxruntime

    from ogive.onnx import _audit, _convert

__all__ = ["audit", "convert", "library_path", "session"]

_File = str | os.PathLike[str]
_Inputs = _File | Mapping[str, Any]

_THREADS_KEY = "ogive.intra_op_num_threads"


def _require_packages() -> None:
    """A program that only runs models needs none but the runtime."""
    if not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise RuntimeError("ONNX models need more packages: pip install onnxruntime onnxscript")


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
    model: _File | bytes, options: "onnxruntime.SessionOptions | None" = None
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


def convert(
    source: _File,
    target: _File,
    *,
    int8: bool = False,
    layers: Literal["none", "blocks", "all", "fastest"] | None = None,
    skip: str | Sequence[str] = (),
    skip_padding: bool = False,
    fast: bool = False,
    inputs: _Inputs | Sequence[_Inputs] = (),
    threads: int | None = None,
) -> "_convert.Report":
    """Writes a copy of a float32 model with Ogive's operators in it, and says what changed.

    `layers` chooses the linear layers to replace: by default all with `int8`, and otherwise none.
    A layer stays if its name holds a text in `skip`. With `skip_padding`, an encoder's layers do no
    work on padded positions, whose values therefore change. Each of `inputs` is arrays by name, or
    a file of them. Both models are run on those, and after a gross error nothing is written.
    """
    layers = layers or ("all" if int8 else "none")
    feeds = [inputs] if isinstance(inputs, str | os.PathLike | Mapping) else list(inputs)
    if layers not in ("none", "blocks", "all", "fastest"):
        raise ValueError(f"`layers` must be none, blocks, all or fastest, not {layers!r}")
    if int8 and layers in ("none", "fastest"):
        raise ValueError("`int8` applies to linear layers: give it `layers` blocks or all")
    if skip_padding and layers in ("none", "fastest"):
        raise ValueError("`skip_padding` needs `int8`, or `layers` blocks or all")
    if layers == "fastest" and not feeds:
        raise ValueError("`layers` fastest needs `inputs` to time the model on")
    if threads is not None and not (feeds and 0 < threads <= 1024):
        raise ValueError("`threads` takes a count from 1 to 1024, and applies only with `inputs`")
    _require_packages()
    from ogive.onnx import _convert, _rewrite, _samples

    model = _convert.load_original(Path(source), Path(target))
    texts = [skip] if isinstance(skip, str) else list(skip)
    settings = _rewrite.Settings(int8, fast, layers, texts, skip_padding)
    samples = _samples.Samples(Path(source), feeds, threads or 0) if feeds else None
    return _convert.convert(model, Path(target), settings, samples)


def audit(path: _File, *, expect: str | None = None, **parameter: float) -> "_audit.Report":
    """Says which activations a model's graph holds.

    The report's `failure` says why they are not `expect`, with its `beta`, `alpha` or `slope`.
    """
    expected = with_parameters([expect] if expect else [], parameter)
    _require_packages()
    from ogive.onnx import _audit

    return _audit.examine(Path(path), next(iter(expected), None))
