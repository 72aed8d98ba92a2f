"""The kernels run on a GPU if there is one, and otherwise in Triton's interpreter."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

from contract import assert_accurate, assert_keeps_the_contract, every, inputs

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Triton reads this as it decorates a function, and so at import.
os.environ.setdefault("TRITON_INTERPRET", str(int(DEVICE == "cpu")))

import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

import ogive.triton  # noqa: E402
from examples.triton_matmul import linear_gelu, linear_gelu_kernel  # noqa: E402

BLOCK = 1024 if DEVICE == "cuda" else 1 << 16
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered")


@triton.jit
def kernel(x, y, function: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, function(tl.load(x + at)))


def run(function, x):
    x = torch.tensor(x, device=DEVICE)
    y = torch.empty_like(x)
    kernel[(len(x) // BLOCK,)](x, y, getattr(ogive.triton, function), BLOCK)
    return y.cpu().numpy()


@pytest.mark.parametrize("function", ogive.triton.__all__)
def test_float32_and_float16(function):
    name, order = function.removesuffix("_grad"), int(function.endswith("_grad"))
    assert_keeps_the_contract(run(function, inputs()), name, order)
    assert_accurate(run(function, every(np.float16)), name, every(np.float16), order)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_other_types_are_refused(dtype):
    with pytest.raises(triton.TritonError) as refusal:
        run("gelu", np.zeros(BLOCK, dtype))
    assert "gelu takes float32 or a narrower float" in str(refusal.getrepr())


def test_the_matrix_product():
    # Small multiples of 1/4 have exact sums, so every result must be GELU's, rounded once.
    random = np.random.default_rng(0)
    x, weight, bias = (random.integers(-3, 4, size) / 4 for size in [(70, 80), (80, 150), 150])
    y = linear_gelu(*(torch.tensor(v, device=DEVICE).half() for v in (x, weight, bias)))
    assert_accurate(y.cpu().numpy(), "gelu", np.float16(x @ weight + bias))


def compile_for_sm_90():
    def ptx(function, types, constants):
        signature = dict(
            zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True)
        )
        source = triton.compiler.ASTSource(function, signature, constants)
        compiled = triton.compile(source, GPUTarget("cuda", 90, 32))
        assert compiled.asm["cubin"]
        return compiled.asm["ptx"]

    for name in ogive.triton.__all__:
        constants = {"function": getattr(ogive.triton, name), "BLOCK": 128}
        code = ptx(kernel, ["*bf16", "*bf16"], constants)
        assert code.count("div.rn.f32") == 1
        assert not re.search(r"\.(approx|ftz|f64)\b|\s(bra|call)[\s.]", code.split(".file")[0])
    assert "wgmma" in ptx(linear_gelu_kernel, ["*fp16"] * 4 + ["i32"] * 3, {"TILE": 64})


def test_everything_compiles_for_sm_90(tmp_path):
    settings = {
        "TRITON_INTERPRET": "0",
        "TRITON_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    script = "import test_triton; test_triton.compile_for_sm_90()"
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
