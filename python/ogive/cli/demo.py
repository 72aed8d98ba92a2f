"""Run GELU on real GPT-2 pre-activations, beside ReLU and the textbook formula."""

import argparse
import math
from functools import partial
from pathlib import Path

import numpy as np

import ogive
from ogive import _core
from ogive._os import processor_name
from ogive.cli._report import Cell, print_table
from ogive.cli._timing import Contender, race
from ogive.cli._workload import Array, aligned_empty

_SAMPLE = Path(__file__).with_name("gpt2_sample.npy")  # made by tools/capture_samples.py
_TIMED_VALUES = 2**17
_BOUND = 3.5  # ULP


def _numpy_tanh_form(x: Array, y: Array) -> None:
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))), spared its temporaries."""
    np.square(x, out=y)
    y *= 0.044715 * math.sqrt(2 / math.pi)
    y += math.sqrt(2 / math.pi)
    y *= x
    np.tanh(y, out=y)
    y += 1
    y *= x
    y /= 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> None:
    sample = np.load(_SAMPLE).ravel()
    exact = np.array([x / 2 * math.erfc(-x / math.sqrt(2)) for x in sample.tolist()])
    ulp = np.spacing(np.abs(exact).astype(np.float32))
    x, y = (aligned_empty((_TIMED_VALUES,), "float32") for _ in range(2))
    x[:] = np.resize(sample, x.size)

    ogive.set_num_threads(1)
    contenders: dict[str, Contender] = {
        "ogive.gelu": partial(ogive.gelu, x, out=y),
        "ogive.gelu, fast": partial(ogive.gelu, x, out=y, fast=True),
        "ogive.gelu, precise": partial(ogive.gelu, x, out=y, precise=True),
        "Textbook x/2 (1 + erf), in C": partial(_core.textbook_gelu, x, y),
        "Textbook tanh form, in NumPy": partial(_numpy_tanh_form, x, y),
        "ReLU": partial(ogive.relu, x, out=y),
    }
    times = race(contenders, seconds=1)
    tail = int(np.abs(sample + 6).argmin())
    rows: list[list[Cell]] = []
    for name, contender in contenders.items():
        y.fill(np.nan)
        contender()
        error = np.abs(y[: sample.size] - exact)
        speed = times[name] * 1e9 / x.size, times[name] / times["ReLU"]
        errors = error.max(), (error / ulp).max(), f"{np.mean(error > _BOUND * ulp):.1%}"
        rows.append([name, *speed, *errors, f"{y[tail]:.6e}"])

    print(
        f"Ogive {ogive.__version__} with {ogive.isa()}, on one thread of {processor_name()}.\n"
        f"{sample.size:,} float32 pre-activations from GPT-2's 12 layers, from {sample.min():.2f} "
        f"to {sample.max():.2f}, repeated to 2^17 for timing."
    )
    print_table(
        f"Errors are against GELU in float64, which is {exact[tail]:.6e} at {sample[tail]:.3f}.",
        [
            "",
            "ns per value",
            "Times ReLU",
            "Worst error",
            "In ULP",
            f"Over {_BOUND} ULP",
            f"At {sample[tail]:.3f}",
        ],
        rows,
    )
