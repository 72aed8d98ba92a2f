"""Devices that the build has no kernels for."""

import subprocess
import sys
import warnings

import pytest
import torch
from torch_forms import CASES, assert_close, each, value_and_gradients

import ogive.torch as ot
from ogive.torch import _kernels, _stock


@pytest.fixture
def no_kernels(monkeypatch):
    """Makes the CPU a device that the build has no kernels for."""

    class Absent:
        def plain(self, *_):
            return False

        def try_activate(self, *_):
            return None

    monkeypatch.setattr(_kernels, "native", Absent())
    monkeypatch.setattr(_kernels, "has_kernels", lambda _: False)
    _stock.warn_once.cache_clear()


@pytest.mark.usefixtures("no_kernels")
@each(CASES)
def test_without_kernels_it_warns_once_and_uses_pytorchs_operators(case):
    inputs = case.inputs()
    expected = value_and_gradients(case.theirs, inputs)
    with pytest.warns(RuntimeWarning, match="no kernels for cpu tensors"):
        assert_close(value_and_gradients(case.ours, inputs), expected)
    with warnings.catch_warnings(action="error"), torch.inference_mode():
        assert_close(case.ours(*(tensor.clone() for tensor in inputs)), expected[0])


@pytest.mark.usefixtures("no_kernels")
@pytest.mark.parametrize("recompute", [False, True])
def test_without_kernels_a_block_keeps_its_dropout_mask(recompute):
    block = ot.FeedForward(4, gated=True, dropout=0.5, recompute=recompute).double()
    x = torch.randn(5, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: (torch.manual_seed(1), block(x))[1], [x])
    with torch.inference_mode():
        assert_close(block.eval()(x), block.down(ot.geglu(block.gate(x), block.up(x))))


def test_a_device_of_another_backend():
    script = """
import torch, torch._lazy.ts_backend, ogive.torch
torch._lazy.ts_backend.init()
x = torch.linspace(-3, 3, 7)
for _ in range(2):
    y = ogive.torch.gelu(x.to("lazy"), "tanh")
assert y.device.type == "lazy" and torch.allclose(y.cpu(), ogive.torch.gelu_tanh(x), atol=1e-6)
"""
    done = subprocess.run([sys.executable, "-W", "always", "-c", script], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(b"no kernels for lazy tensors") == 1
