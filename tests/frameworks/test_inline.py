"""include/ogive/inline.h, built as its users would build it, against the library."""

import ctypes
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ogive
from contract import assert_keeps_the_contract, inputs, truth
from tests.python.oracle import ulp

ROOT = Path(__file__).parents[2]
FUNCTIONS = [name + end for name in ("gelu", "gelu_tanh", "silu") for end in ("", "_grad")]
STRICT = "-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror"
X86 = platform.machine() == "x86_64"
FMA = "-mavx2 -mfma" if X86 else ""
REMARKS = {"gcc": "-fopt-info-vec-optimized", "clang": "-Rpass=loop-vectorize"}

pytestmark = pytest.mark.skipif(ogive.isa() == "scalar", reason="needs a processor with FMA")


class Loops:
    def __init__(self, folder, compiler, flags):
        if not shutil.which(compiler):
            pytest.skip(f"needs {compiler}")
        shutil.copy(ROOT / "tests/frameworks/inline_loops.c", folder)
        (folder / "ogive").mkdir()
        shutil.copy(ROOT / "include/ogive/inline.h", folder / "ogive")  # it needs no other
        if compiler == "nvcc":
            command = f"nvcc {flags} -I. -x cu -Xcompiler -fPIC -shared inline_loops.c -o loops.so"
        else:  # linking with -ffast-math would set flush-to-zero in this process
            command = f"{compiler} {flags} {STRICT} {REMARKS[compiler]} -I. -fPIC -c inline_loops.c"
            command += " && cc -shared -nostdlib -Wl,--no-undefined inline_loops.o -o loops.so"
        build = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
        assert build.returncode == 0, build.stderr
        self.vectorised = set(re.findall(r"loops.c:(\d+):.*vectorized", build.stderr))
        self.library = ctypes.CDLL(folder / "loops.so")

    def __call__(self, function, x):
        y = x.copy()
        assert self.library[function](y.ctypes, len(y)) == 0
        return y


def name_and_order(function):
    return function.removesuffix("_grad"), int(function.endswith("_grad"))


def assert_has_the_librarys_bits(got, function, x):
    name, order = name_and_order(function)
    wanted = ogive.backward(name, x) if order else ogive.forward(name, x)
    differ = got.view(np.uint32) != wanted.view(np.uint32)
    differ[differ] = ~(np.isnan(got[differ]) & np.isnan(wanted[differ]))
    assert not differ.any(), f"{function}({x[differ][:3]}) = {got[differ][:3]}"


@np.errstate(invalid="ignore")
def assert_within_the_librarys_bounds(got, function, x):
    """Subnormal results count."""
    name, order = name_and_order(function)
    wanted = truth(name, x, order)
    inexact = (got != wanted.astype(np.float32)) & ~(np.isnan(got) & np.isnan(wanted))
    x, got, wanted = x[inexact], got[inexact], wanted[inexact]
    allowed = (8 if order else 3.5) * ulp(wanted, np.float32)
    good = np.abs(got - wanted) <= np.maximum(allowed, order * 2.0**-22 * (np.abs(x) <= 4))
    assert good.all(), f"{function}({x[~good][:3]}) = {got[~good][:3]}"


def sample():
    spread = np.arange(0, 1 << 32, 9973).astype(np.uint32).view(np.float32)
    return np.concatenate([spread, inputs()])


def all_inputs():
    block = np.arange(1 << 16, dtype=np.uint32)
    return ((block + start).view(np.float32) for start in range(0, 1 << 32, len(block)))


@pytest.mark.parametrize("compiler", REMARKS)
@pytest.mark.parametrize(
    "flags", ["-std=c99 -O3", "-x c++ -std=c++11 -O3 -ffp-contract=fast", "-O0"]
)
def test_with_fma_the_bits_are_the_librarys(tmp_path, compiler, flags):
    loops = Loops(tmp_path, compiler, f"{flags} {FMA}")
    assert len(loops.vectorised) == (0 if flags == "-O0" else len(FUNCTIONS))
    for function in FUNCTIONS:
        assert_has_the_librarys_bits(loops(function, sample()), function, sample())


@pytest.mark.parametrize("compiler", REMARKS)
def test_with_no_flag_for_the_processor(tmp_path, compiler):
    loops = Loops(tmp_path, compiler, "-O3")
    assert len(loops.vectorised) == len(FUNCTIONS)
    for function in FUNCTIONS:
        assert_within_the_librarys_bounds(loops(function, sample()), function, sample())
        assert_keeps_the_contract(loops(function, inputs()), *name_and_order(function))


@pytest.mark.parametrize("compiler", REMARKS)
@pytest.mark.parametrize("flags", ["", FMA])
def test_fast_math_keeps_the_tail_and_the_limits(tmp_path, compiler, flags):
    loops = Loops(tmp_path, compiler, f"-O3 -ffast-math {flags}")
    for function in FUNCTIONS:
        assert_keeps_the_contract(loops(function, inputs()), *name_and_order(function))


@pytest.mark.slow
def test_all_inputs_with_fma(tmp_path):
    loops = Loops(tmp_path, "gcc", "-O3 -march=native")
    for x in all_inputs():
        for function in FUNCTIONS:
            assert_has_the_librarys_bits(loops(function, x), function, x)


@pytest.mark.slow
def test_all_inputs_without_fma(tmp_path):
    loops = Loops(tmp_path, "gcc", "-O3 -mavx2" if X86 else "-O3")
    for x in all_inputs():
        for function in FUNCTIONS:
            assert_within_the_librarys_bounds(loops(function, x), function, x)


def test_it_compiles_for_cuda(tmp_path):
    loops = Loops(
        tmp_path, "nvcc", "-arch=sm_90 -Werror=all-warnings -Xptxas=--warn-on-local-memory-usage"
    )
    assert all(hasattr(loops.library, function) for function in FUNCTIONS)


@pytest.mark.gpu
def test_a_gpu_gives_the_librarys_bits(tmp_path):
    loops = Loops(tmp_path, "nvcc", "-arch=native")
    for function in FUNCTIONS:
        assert_has_the_librarys_bits(loops(function, sample()), function, sample())
