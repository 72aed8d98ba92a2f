"""Random hand-written leaf modules, patched and quantised, beside the originals."""

import copy
import importlib
import random

import pytest
import torch
from torch import nn
from torch_forms import events, value_and_gradients

import ogive.torch as ot

SEEDS = range(80)
WIDTH, HIDDEN = 128, 512

# The modules are written to a file, as a user's are. Each of these lines changes x.
MASK = "x = x * (x < self.limit)"  # only ever first, since after a rounding it could go either way
STEPS = [
    "x = x.clamp(min=-self.limit)",
    "x = x[:24]",
    "x = torch.cat([x[..., 16:], x[..., :16]], -1)",
    "x = x if len(x) > 32 else 2 * x",
    "x = -x if x.ndim == 3 else x",
    "x = x * (1 + self.scale)",
    "x = x * (0.5 if self.training else 1)",
    "x = x + 1e-3",
    "x = x * (1 - 1e-4)",
    "x = Guided.apply(x)",
    "self.calls += 1; x = x / self.calls",
]
ACTIVATIONS = [
    *("F.gelu(x)", "F.gelu(x, approximate=self.approximate)", "F.silu(x)", "F.mish(x)"),
    *("F.elu(x, self.limit)", "F.silu(x * 1, inplace=True)", "super().forward(x)", "self.act(x)"),
    *("x * torch.sigmoid(x)", "0.5 * x * (1 + torch.erf(x / 2**0.5))"),
]
PRODUCTS = [
    *("F.linear(x, self.weight, self.bias)", "super().forward(x)", "x @ self.weight.T + self.bias"),
    *("F.linear(x, self.weight.to(x.dtype))", "torch.matmul(x, self.weight.t())"),
    *("F.linear(x, self.weight * self.limit)", "F.linear(x, self.weight.flip(0), self.bias)"),
    "torch.addmm(self.bias, x.flatten(0, -2), self.weight.T, beta=self.limit)",
]
HEADER = """
import torch
from torch import nn
from torch.nn import functional as F

class Guided(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * (grad > 0)
"""
LEAF = """
class {name}(nn.{base}):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.limit, self.scale, self.calls, self.act = 1.5, 0.0, 0, F.silu

    def forward(self, x):
        {body}
        return x
"""


def source(seed):
    draw, leaves = random.Random(seed), []
    for name, base, cores in (("Up", "Linear", PRODUCTS), ("Act", "GELU", ACTIVATIONS)):
        lines = draw.sample(STEPS, draw.randrange(4))
        lines.insert(draw.randrange(len(lines) + 1), f"x = {draw.choice(cores)}")
        body = "\n        ".join([MASK] * (draw.random() < 0.3) + lines)
        leaves.append(LEAF.format(name=f"{name}{seed}", base=base, body=body))
    return "".join(leaves)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaves")
    (folder / "random_leaves.py").write_text(HEADER + "".join(map(source, SEEDS)))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        leaves = vars(importlib.import_module("random_leaves"))

    def model(seed):
        torch.manual_seed(seed)
        up, act = leaves[f"Up{seed}"](WIDTH, HIDDEN), leaves[f"Act{seed}"]()
        return nn.Sequential(up, act, nn.Linear(HIDDEN, WIDTH))

    return model


def calls(model):
    """Gives an input for each of several calls, and changes the model between them."""
    generator = torch.Generator().manual_seed(0)
    yield torch.randn(64, WIDTH, generator=generator)
    for leaf in model[:2]:
        leaf.scale, leaf.limit, leaf.approximate = 0.5, 0.75, "tanh"
    yield torch.randn(64, WIDTH, generator=generator)
    model.eval()
    yield torch.randn(2, 5, WIDTH, generator=generator)


def assert_within(found, expected, tolerance, seed):
    assert found.shape == expected.shape, source(seed)
    assert (found - expected).norm() <= tolerance * expected.norm(), source(seed)


@pytest.mark.parametrize("training", [False, True])
def test_patched(build, training):
    ran = 0
    for seed in SEEDS:
        original = build(seed)
        ot.patch(ours := copy.deepcopy(original), ffn=True, linear=True)
        for x, _ in zip(calls(ours), calls(original), strict=True):
            # A mask can turn on a rounding, so each leaf is given the same input as its original.
            for leaf, theirs in zip(ours, original, strict=True):
                x = x.detach().requires_grad_(training)
                with torch.set_grad_enabled(training):
                    found, expected = (
                        value_and_gradients(m, [x]) if training else [m(x)] for m in (leaf, theirs)
                    )
                for pair in zip(found, expected, strict=True):
                    assert_within(*pair, 5e-6, seed)
                x = expected[0]
        with torch.no_grad():
            ran += seed < 20 and events(ours[1], torch.ones(8, HIDDEN))["ogive::activation"]
    assert ran >= 10


@pytest.mark.filterwarnings("error:the weight of")
@torch.no_grad()
def test_quantised(build):
    converted = 0
    for seed in SEEDS:
        original = build(seed)
        report = ot.quantize(ours := copy.deepcopy(original))
        converted += report.linear["0"] == "int8"
        for x, _ in zip(calls(ours), calls(original), strict=True):
            assert_within(ours[0](x), original[0](x), 0.03, seed)
    assert converted > len(SEEDS) / 2
