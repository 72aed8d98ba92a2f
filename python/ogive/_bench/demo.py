"""GELU on real GPT-2 pre-activations, beside ReLU and the textbook formulas."""

import math
from functools import partial
from pathlib import Path

import numpy as np

import ogive
from ogive._bench import _loops
from ogive._bench.runner import Cells
from ogive._bench.timing import Contender, race
from ogive._bench.workload import Array, repeated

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


def measure() -> tuple[str, dict[str, Cells]]:
    """A description, and each contender's speed and error."""
    sample = np.load(Path(__file__).with_name("gpt2_sample.npy")).ravel()
    exact = np.array([x / 2 * math.erfc(-x / math.sqrt(2)) for x in sample.tolist()])
    ulp = np.spacing(np.abs(exact).astype(np.float32))
    tail = int(np.abs(sample + 6).argmin())
    x, y = (repeated(sample, 2**17).ravel() for _ in range(2))
    ogive.set_num_threads(1)
    contenders: dict[str, Contender] = {
        "ogive.gelu": partial(ogive.gelu, x, out=y),
        "ogive.gelu, fast": partial(ogive.gelu, x, out=y, fast=True),
        "ogive.gelu, precise": partial(ogive.gelu, x, out=y, precise=True),
        "Textbook x/2 (1 + erf), in C": partial(_loops.textbook_gelu, x, y),
        "Textbook tanh form, in NumPy": partial(_numpy_tanh_form, x, y),
        "ReLU": partial(ogive.relu, x, out=y),
    }
    times = race(contenders, seconds=1)
    results: dict[str, Cells] = {}
    for name, contender in contenders.items():
        y.fill(np.nan)
        contender()
        error = np.abs(y[: sample.size] - exact)
        results[name] = {
            "ns per value": times[name] * 1e9 / x.size,
            "Times ReLU": times[name] / times["ReLU"],
            "Worst error": error.max(),
            "In ULP": (error / ulp).max(),
            f"Over {_BOUND} ULP": f"{np.mean(error > _BOUND * ulp):.1%}",
            f"At {sample[tail]:.3f}": f"{y[tail]:.6e}",
        }
    return (
        f"{sample.size:,} float32 pre-activations from GPT-2's 12 layers, from {sample.min():.2f} "
        f"to {sample.max():.2f}, repeated to 2^17 for timing on one thread.\n"
        f"Errors are against GELU in float64, which is {exact[tail]:.6e} at {sample[tail]:.3f}."
    ), results
