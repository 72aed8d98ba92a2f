"""Each form that ogive.torch offers, beside the same thing written in PyTorch's operators."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import ogive.torch as ot
from ogive._bench.tensors import megabytes

TEXTBOOK = {
    "gelu": lambda x: x * (1 + torch.erf(x / 2**0.5)) / 2,
    "gelu_tanh": lambda x: x * (1 + torch.tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "gelu_sigmoid": lambda x: x / (1 + torch.exp(-1.702 * x)),
    "silu": lambda x: x / (1 + torch.exp(-x)),
    "swish": lambda x: x / (1 + torch.exp(-x)),
    "mish": lambda x: x * torch.tanh(torch.log1p(torch.exp(x))),
    "elu": lambda x: torch.where(x > 0, x, torch.expm1(x)),
    "relu": lambda x: x.clamp(min=0),
    "relu2": lambda x: x.clamp(min=0) ** 2,
    "leaky_relu": lambda x: torch.where(x > 0, x, 0.01 * x),
    "sigmoid": lambda x: 1 / (1 + torch.exp(-x)),
    "tanh": torch.tanh,
    "identity": lambda x: x * 1,
}
gelu, silu = TEXTBOOK["gelu"], TEXTBOOK["silu"]


class Case(NamedTuple):
    ours: Callable
    theirs: Callable
    shapes: tuple

    def inputs(self, dtype=torch.float64, device="cpu", requires_grad=True):
        tensors = [(2 * torch.randn(shape)).to(device, dtype) for shape in self.shapes]
        return tuple(tensor.requires_grad_(requires_grad) for tensor in tensors)


def _gpt_oss(x, bias):
    gate, up = (x + bias)[..., 0::2].clamp(max=1.5), (x + bias)[..., 1::2].clamp(-1.5, 1.5)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


ROWS, ROW = (3, 4), (4,)
PLAIN = {
    name: Case(getattr(ot, name, partial(ot.forward, name)), formula, (ROWS,))
    for name, formula in TEXTBOOK.items()
}
FUSED = {
    "beta": Case(lambda x: ot.swish(x, 2.5), lambda x: x * torch.sigmoid(2.5 * x), (ROWS,)),
    "alpha": Case(lambda x: ot.elu(x, 0.5), lambda x: F.elu(x, 0.5), (ROWS,)),
    "bias": Case(lambda x, b: ot.gelu(x, bias=b), lambda x, b: gelu(x + b), ((2, 3, 4), ROW)),
    "prelu": Case(ot.prelu, F.prelu, ((2, 3, 4), (3,))),
    "prelu_shared": Case(ot.prelu, F.prelu, (ROWS, (1,))),
    "swiglu": Case(ot.swiglu, lambda g, u: silu(g) * u, (ROWS, ROWS)),
    "geglu_biases": Case(
        lambda g, u, b, c: ot.geglu(g, u, "tanh", bias=b, up_bias=c),
        lambda g, u, b, c: TEXTBOOK["gelu_tanh"](g + b) * (u + c),
        (ROWS, ROWS, ROW, ROW),
    ),
    "gate_first": Case(
        lambda x: ot.reglu(x, layout="gate_first"), lambda x: x[:, :2].relu() * x[:, 2:], (ROWS,)
    ),
    "glu": Case(lambda x: ot.glu(x, 0), lambda x: x[:2] * x[2:].sigmoid(), ((4, 3),)),
    "bilinear": Case(ot.bilinear, torch.mul, (ROWS, ROWS)),
    "gpt_oss": Case(
        lambda x, b: ot.swiglu(
            x, beta=1.702, layout="interleaved", bias=b, limit=1.5, up_offset=1.0
        ),
        _gpt_oss,
        (ROWS, ROW),
    ),
    "gated_prelu": Case(
        lambda g, u, s: ot.gated("prelu", g, u, slope=s),
        lambda g, u, s: torch.where(g > 0, g, s * g) * u,
        (ROWS, ROWS, ROW),
    ),
}
CASES = {**PLAIN, **FUSED}


def each(cases):
    """Runs a test for each of some cases, given as a table or by name."""
    return pytest.mark.parametrize("case", [CASES[name] for name in cases], ids=list(cases))


def assert_close(actual, expected, tolerance=1e-12):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def value_and_gradients(function, inputs, wrt=None):
    y = function(*inputs)
    weights = torch.linspace(-1, 2, y.numel()).reshape(y.shape).to(y)
    return y, *torch.autograd.grad(y, inputs if wrt is None else list(wrt), weights)


def saved_tensors(function, *inputs):
    """What a call keeps for backward."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        function(*inputs)
    return saved


def events(function, *inputs, **keywords):
    """How often each of our kernels and PyTorch's operators runs in a call."""
    with torch.profiler.profile() as profiler:
        function(*inputs, **keywords)
    return Counter(event.name for event in profiler.events())


def products(function, *inputs, **keywords):
    """How many matrix products run on our kernel in an inference call."""
    with torch.no_grad():
        return events(function, *inputs, **keywords)["ogive::matmul"]


def held_values(function, x):
    """How many values' worth of memory a call's result keeps alive, itself aside."""
    y = function(x)
    held, _ = megabytes(lambda: function(x))
    return round(held * 1e6 / x.itemsize) - y.numel()


def around(activation):
    return nn.Sequential(nn.Linear(4, 8), activation, nn.Linear(8, 4)).double()


def samples():
    return 5 * torch.randn(2, 9, 4, dtype=torch.float64, requires_grad=True)
