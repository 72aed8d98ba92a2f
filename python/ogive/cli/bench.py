"""Time Ogive in turn with its peers, after checking everyone's results."""

import argparse
import importlib
import math
import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import ogive
from ogive._os import processor_name


@dataclass
class Settings:
    """The options of the command, which every suite obeys."""

    seconds: float  # to spend timing each row
    only: str | None = None
    text: Path | None = None
    matched: bool = False

    def wants(self, row: str) -> bool:
        """Whether to run the row with this name."""
        wanted = self.only is None or self.only.lower() in row.lower()
        self.matched |= wanted
        return wanted


@dataclass(frozen=True)
class Suite:
    function: str  # "module:name" in this package. It takes the Settings and prints its tables.
    summary: str
    needs: tuple[str, ...] = ()  # modules
    by_default: bool = True  # whether a bare `ogive bench` runs it


SUITES = {
    "cache": Suite("bench_cpu:cache", "the main kernels on 2^17 values and one thread"),
    "real": Suite("bench_cpu:real", "GELU in each mode on four models' pre-activations"),
    "ram": Suite("bench_cpu:ram", "GELU on 2^25 values and two threads, beside ReLU"),
    "fused": Suite("bench_cpu:fused", "fused forms from RAM, beside a loop that only moves bytes"),
    "call": Suite("bench_cpu:call", "the cost of a call on 16 values"),
    "cliffs": Suite("bench_cpu:cliffs", "huge, tiny, infinite and NaN inputs"),
    "family": Suite("bench_cpu:family", "every activation and type", by_default=False),
    "ffn": Suite("bench_ffn:ffn", "the feed-forward block", needs=("torch",), by_default=False),
    "int8": Suite(
        "bench_int8:int8",
        "the block in int8, beside ONNX Runtime's and oneDNN's",
        needs=("torch", "onnx", "onnxruntime"),
        by_default=False,
    ),
    "int8-models": Suite(
        "bench_int8_models:models",
        "error and speed of pretrained models after quantize; downloads 1.9 GB",
        needs=("torch", "transformers", "sentence_transformers"),
        by_default=False,
    ),
    "torch": Suite("bench_torch:tensors", "ogive.torch's calls and training", ("torch",), False),
    "models": Suite(
        "bench_models:models",
        "pretrained models before and after patch; downloads 1.8 GB",
        needs=("torch", "transformers"),
        by_default=False,
    ),
    "onnx": Suite(
        "bench_onnx:onnx",
        "MiniLM in ONNX Runtime before and after convert; downloads 110 MB",
        needs=("huggingface_hub", "onnxruntime", "onnxscript", "tokenizers"),
        by_default=False,
    ),
    "cuda": Suite("bench_cuda:cuda", "256 MB tensors on a GPU", ("torch",), by_default=False),
}

# What holds PyTorch and its libraries to the instruction set that OGIVE_ISA holds Ogive to.
_PEER_SWITCHES = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
_PEER_CAPS = {"avx2": ("avx2", "AVX2", "AVX2"), "scalar": ("default", "SSE41", "SSE4_2")}


def _seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


_seconds.__name__ = "time"  # argparse names the type in its message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="by default, those marked *")
    parser.add_argument("--only", metavar="TEXT", help="run the rows whose names hold this text")
    parser.add_argument(
        "--seconds", type=_seconds, default=0.3, help="the time to spend on each row (0.3)"
    )
    parser.add_argument(
        "--text", type=Path, metavar="FILE", help="the text for models' perplexity and int8-models"
    )
    parser.epilog = "suites:\n" + "\n".join(
        f"  {name:12}{'*' if suite.by_default else ' '} {suite.summary}"
        for name, suite in SUITES.items()
    )


def _missing(suite: Suite) -> list[str]:
    return [module for module in suite.needs if find_spec(module) is None]


def _choose(names: list[str]) -> list[Suite]:
    for name in names:
        if name not in SUITES:
            raise ValueError(f"unknown suite {name!r}; choose from {', '.join(SUITES)}")
        if missing := _missing(SUITES[name]):
            raise ValueError(f"the {name} suite needs {' and '.join(missing)} to be installed")
    defaults = [suite for suite in SUITES.values() if suite.by_default and not _missing(suite)]
    return [SUITES[name] for name in names] or defaults


def run(arguments: argparse.Namespace) -> None:
    suites = _choose(arguments.suites)
    if arguments.text is not None and not {"models", "int8-models"} & set(arguments.suites):
        raise ValueError("--text applies only to the models and int8-models suites")
    isa = ogive.isa()
    print(f"Ogive {ogive.__version__} with {isa}, on {processor_name()}.")
    if os.environ.get("OGIVE_ISA") and isa in _PEER_CAPS:
        os.environ.update(zip(_PEER_SWITCHES, _PEER_CAPS[isa], strict=True))
        print(f"PyTorch is held to {isa} too. ONNX Runtime and NumPy are not.")
    print()
    settings = Settings(arguments.seconds, arguments.only, arguments.text)
    for suite in suites:
        module, name = suite.function.split(":")
        getattr(importlib.import_module(f"ogive.cli.{module}"), name)(settings)
    if settings.only is not None and not settings.matched:
        raise ValueError(f"no row's name holds {settings.only!r}")
