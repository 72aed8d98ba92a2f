"""A subnormal activation stalls a matrix product on Intel, so models and blocks are given none."""

import platform

import pytest
import torch
from torch import nn

import ogive.torch as ot

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 flushes")

# The GELU of the first and its derivative are subnormal. Those of the second are not.
X = [-13.5, -12.0]


def _magnifying(up, down):
    """Makes a block give 2^100 times the activations of its input."""
    with torch.no_grad():
        up.weight.copy_(torch.eye(2))
        down.weight.copy_(torch.eye(2) * 2.0**100)


def _check(block, training):
    x = torch.tensor([X], requires_grad=training)
    with torch.set_grad_enabled(training):
        y = block(x)
    assert y.tolist() == [[0, ot.gelu(x)[0, 1].item() * 2.0**100]]
    if training:
        y.backward(torch.full_like(y, 2.0**-100))
        assert (x.grad == 0).tolist() == [[True, False]]


def test_a_function_keeps_subnormals_unless_told():
    x = torch.tensor(X)
    assert (ot.gelu(x) == 0).tolist() == [False, False]
    assert (ot.gelu(x, flush=True) == 0).tolist() == [True, False]
    assert (ot.GELU(flush=True, dropout=0.5).eval()(x) == 0).tolist() == [True, False]


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_a_patched_gelu_gives_nothing_that_a_gradient_would_make_subnormal(approximate):
    model = nn.Sequential(nn.GELU(approximate))
    ot.patch(model)
    x = torch.linspace(-16, -4, 40_000, requires_grad=True)
    y = model(x)
    y.backward(torch.ones_like(y))
    exact = ot.gelu(x, approximate)
    for found in (y, x.grad):
        assert found[found != 0].abs().min() >= 2.0**-101
    large = exact.abs() > 2.0**-59
    assert torch.equal(y[large], exact[large])
    assert not nn.functional.gelu(x, approximate=approximate)[~large].any()


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("hooked", [False, True])
def test_feed_forward(hooked, training):
    block = ot.FeedForward(2, 2, bias=False)
    _magnifying(block.up, block.down)
    if hooked:
        block.up.register_forward_hook(lambda *_: None)
    _check(block, training)
