"""Random modules, built from the habits of hand-written ones, beside their unpatched twins.

They are float32, nothing is watching them, and no threshold is lowered: each takes the route that
an eager user's model does.
"""

import contextlib
import random

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch_forms import events
from torch_twins import MODES, assert_twins_agree, step

import ogive.torch as ot

TOKENS, WIDTH, HIDDEN = 64, 128, 512
SEEDS = range(100)


class Swish(nn.Module):
    beta = 1.25

    def forward(self, x):
        return x * torch.sigmoid(self.beta * x)


class TanhGELU(nn.Module):
    def forward(self, x):
        return 0.5 * x * (1 + torch.tanh(0.7978845608028654 * (x + 0.044715 * x**3)))


class Scaled(nn.Linear):
    scale = 1.0

    def forward(self, x):
        return super().forward(x) * self.scale


class Transposed(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.randn(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias


class Halve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad / 2


OPTIONS = {"ffn": True, "linear": True, "activations": {TanhGELU: "gelu_tanh"}}
ACTIVATIONS = [
    *(nn.GELU, nn.SiLU, nn.Tanh, nn.Mish, nn.ELU, Swish, TanhGELU),
    *(lambda: nn.SiLU(inplace=True), lambda: F.gelu),
]
LAYERS = [nn.Linear, nn.Linear, Scaled, Transposed, lambda *sizes: nn.Linear(*sizes, bias=False)]


def _without_grad(_, tensor, __):
    with torch.no_grad():
        tensor.mul_(0.5)


def _count(module, tensor, _):
    module.calls += 1


# Each is given the module, a tensor on its way and the optional argument. It may return another.
STEPS = [
    _count,
    _without_grad,
    lambda module, tensor, _: module.log["seen"].append(tensor),
    lambda module, tensor, _: setattr(module, "last", tensor.detach()),
    lambda module, tensor, _: (module.mean.copy_(tensor.detach().square().mean()), None)[1],
    lambda _, tensor, shift: None if shift is None else tensor.add_(shift),
    lambda _, tensor, shift: None if shift is None else tensor + shift,
    lambda _, tensor, __: (tensor.data[:, ::3].zero_(), None)[1],
    lambda _, tensor, __: setattr(tensor, "data", tensor.data.flip(0)),
    lambda _, tensor, __: Halve.apply(tensor),
    lambda _, tensor, __: (tensor.requires_grad and tensor.register_hook(torch.neg), None)[1],
    lambda module, tensor, _: F.dropout(tensor, 0.25, module.training),
    lambda _, tensor, __: tensor.T.contiguous().T,
    lambda _, tensor, __: tensor.detach(),
]

# Each is given the module and one of its children.
EDITS = [
    lambda _, child: child.register_forward_hook(lambda _, __, y: y * 1.5),
    lambda _, child: child.register_forward_hook(lambda _, __, y: y.mul_(0.5)),
    lambda _, child: child.register_forward_pre_hook(lambda _, x: -x[0]),
    lambda _, child: child.register_full_backward_hook(lambda _, grads, __: grads),
    lambda module, child: child.register_forward_hook(lambda c, *_: module.note(c is child)),
    lambda _, child: child.requires_grad_(False),
    lambda _, child: setattr(child, "beta", 3),
    lambda _, child: setattr(child, "scale", 0.5),
    lambda _, child: setattr(child, "approximate", "tanh"),
    lambda _, child: setattr(child, "forward", lambda x, own=child.forward: own(x) + 1),
    lambda _, child: [parameter.data.neg_() for parameter in child.parameters()],
    lambda module, _: module.train(not module.training),
]


class Random(nn.Module):
    def __init__(self, seed):
        super().__init__()
        draw = random.Random(seed)
        self.first = draw.choice(LAYERS)(WIDTH, HIDDEN)
        self.up = draw.choice(LAYERS)(WIDTH, HIDDEN) if draw.random() < 0.4 else None
        self.act = draw.choice(ACTIVATIONS)()
        self.down = draw.choice(LAYERS)(HIDDEN, WIDTH)
        self.calls, self.log = 0, {"seen": []}
        self.register_buffer("mean", torch.zeros(()))
        self.steps = [draw.sample(range(len(STEPS)), draw.choice([0, 0, 1, 2])) for _ in range(5)]
        self.edit(draw)

    def edit(self, draw):
        for edit in draw.sample(EDITS, draw.randrange(3)):
            edit(self, draw.choice(list(self.children())))

    def note(self, fact):
        self.log["seen"].append(fact)

    def at(self, place, tensor, shift):
        for index in self.steps[place]:
            result = STEPS[index](self, tensor, shift)
            tensor = tensor if result is None else result
        return tensor

    def forward(self, x, shift=None):
        hidden = self.at(1, self.act(self.at(0, self.first(x), shift)), shift)
        if self.up is not None:
            hidden = self.at(2, hidden * self.up(x), shift)
        x = self.at(3, x.clone(), shift)
        return self.at(4, self.down(hidden), shift) + x


def scenario(seed, mode):
    def run(model):
        draw, seen = random.Random(-seed - 1), []
        for _ in range(2):
            shift, call = draw.choice([None, 0.25]), model
            if mode == "training" and draw.random() < 0.2:
                call = lambda *given: checkpoint(model, *given, use_reentrant=False)  # noqa: E731
            seen.append(step(call, mode, shift, tokens=TOKENS, width=WIDTH))
            model.edit(draw)
        return seen

    return run


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("mode", MODES)
def test_random_modules(mode):
    finished = 0
    for seed in SEEDS:
        print(f"seed {seed}")
        finished += assert_twins_agree(
            lambda seed=seed: Random(seed), scenario(seed, mode), **OPTIONS
        )
    assert finished > len(SEEDS) / 2


@pytest.mark.parametrize(
    ("mode", "kernel"), [("no_grad", "ogive::matmul"), ("training", "ogive::activation_backward")]
)
def test_they_do_run_our_kernels(mode, kernel):
    models = [Random(seed) for seed in range(12)]
    for model in models:
        ot.patch(model, **OPTIONS)

    def run():
        for model in models:
            with contextlib.suppress(RuntimeError):  # as some do unpatched
                step(model, mode, tokens=TOKENS, width=WIDTH)

    assert events(run)[kernel] >= 4
