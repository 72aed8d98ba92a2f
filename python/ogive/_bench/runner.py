"""Runs the suites, and holds what they share.

A suite is a function that yields tables. A table's rows are functions too, so a row costs nothing
unless it is chosen. Each one checks its contenders' results, races them, and returns its cells.
"""

import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import ogive
from ogive._os import processor_name

Cells = Mapping[str, str | float | None]  # by column
Row = Callable[[float], Cells]  # it is given the seconds to spend on timing


class Table(NamedTuple):
    title: str
    heading: str  # of the rows' names
    rows: Mapping[str, Row]


# Each suite's function in this package, and its summary.
SUITES = {
    "cache": ("cpu:cache", "the main kernels on 2^17 values and one thread"),
    "real": ("cpu:real", "GELU in each mode on four models' pre-activations"),
    "ram": ("cpu:ram", "GELU on 2^25 values and two threads, beside ReLU"),
    "fused": ("cpu:fused", "fused forms from RAM, beside a loop that only moves bytes"),
    "call": ("cpu:call", "the cost of a call on 16 values"),
    "cliffs": ("cpu:cliffs", "huge, tiny, infinite and NaN inputs"),
    "family": ("cpu:family", "every activation and type"),
    "ffn": ("ffn:suite", "the feed-forward block"),
    "int8": ("int8:suite", "the block in int8, beside ONNX Runtime's and oneDNN's"),
    "int8-models": ("quantized:suite", "pretrained models after quantize; downloads 2.7 GB"),
    "torch": ("tensors:suite", "ogive.torch's calls and training"),
    "models": ("patched:suite", "pretrained models before and after patch; downloads 1.9 GB"),
    "onnx": ("onnx:suite", "MiniLM in ONNX Runtime before and after convert; downloads 110 MB"),
    "padding": ("padding:suite", "MiniLM on a padded batch, beside CTranslate2; downloads 200 MB"),
    "jax": ("xla:jax", "ogive.jax beside JAX's own functions"),
    "tensorflow": ("xla:tensorflow", "ogive.tensorflow beside TensorFlow's own functions"),
    "cuda": ("cuda:suite", "256 MB tensors on a GPU"),
}
DEFAULT_SUITES = ("cache", "real", "ram", "fused", "call", "cliffs")
TEXT_SUITES = ("models", "int8-models", "padding")  # each takes the user's text, or None

THREADS = (1, 2)
# For `worst_error`. Peers round more than once, yet float32's tells GELU's forms apart.
TOLERANCE = {"float64": 1e-12, "float32": 2e-5, "float16": 2**-8, "bfloat16": 2**-5}

_PEER_SWITCHES = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
_PEER_CAPS = {"avx2": ("avx2", "AVX2", "AVX2"), "scalar": ("default", "SSE41", "SSE4_2")}


def prepare_machine() -> str:
    """Holds PyTorch, before its import, to the instructions of OGIVE_ISA. Says what will run."""
    isa = ogive.isa()
    machine = f"Ogive {ogive.__version__} with {isa}, on {processor_name()}."
    if not os.environ.get("OGIVE_ISA") or isa not in _PEER_CAPS:
        return machine
    os.environ.update(zip(_PEER_SWITCHES, _PEER_CAPS[isa], strict=True))
    return f"{machine}\nPyTorch is held to {isa} too. ONNX Runtime and NumPy are not."


def _load(name: str, text: str | None) -> Iterator[Table]:
    if name not in SUITES:
        raise ValueError(f"unknown suite {name!r}; choose from {', '.join(SUITES)}")
    try:
        suite: Callable[..., Iterator[Table]] = pkgutil.resolve_name(
            f"{__package__}.{SUITES[name][0]}"
        )
        return suite(text) if name in TEXT_SUITES else suite()
    except ModuleNotFoundError as error:
        raise ValueError(f"the {name} suite needs {error.name} to be installed") from None


def run(
    names: Sequence[str], only: str, seconds: float, text: str | None
) -> Iterator[tuple[Table, dict[str, Cells]]]:
    """Measures the rows whose names hold `only`, a table at a time."""
    matched = False
    for suite in [_load(name, text) for name in names]:  # all load before any runs
        for table in suite:
            results = {}
            for name in (name for name in table.rows if only.lower() in name.lower()):
                try:
                    results[name] = table.rows[name](seconds)
                except RuntimeError as error:
                    raise RuntimeError(f"{name}: {error}") from error
            if results:
                matched = True
                yield table, results
    if not matched:
        raise ValueError(f"no row's name holds {only!r}")


def use_threads(count: int) -> None:
    ogive.set_num_threads(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)


def worst_error(result: Any, truth: Any, scale: Any = None) -> float:
    """Of arrays or tensors, relative to `scale`, or else to max(1, |truth|) at each value."""
    return float((abs(result - truth) / (abs(truth).clip(min=1) if scale is None else scale)).max())


def check(contender: str, error: float, tolerance: float) -> None:
    if not error <= tolerance:  # a NaN fails too
        raise RuntimeError(f"{contender} is off by {error:.2g} of the results' size")


def against(times: Mapping[str, float], *peers: str) -> Cells:
    """Ogive's speed as a multiple of each peer's, or None for a peer that did not run."""
    return {f"x {peer}": times[peer] / times["Ogive"] if peer in times else None for peer in peers}
