"""Which layers `quantize` converts, and which keep their floats."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune
from torch_forms import events
from torch_int8 import assert_near, quantized

import ogive.torch as ot

pytestmark = pytest.mark.filterwarnings("error:the weight of")


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Masked(nn.Linear):
    def forward(self, x):
        return F.linear(x * (x < 1), self.weight, self.bias)


class Sliced(nn.Linear):
    def forward(self, x):
        return F.linear(x[:, :64], self.weight.to(x.dtype), self.bias)[:, :16]


class Scaled(nn.Linear):
    scale = 0.0

    def forward(self, x):
        return (x @ self.weight.T + self.bias) * (1 + self.scale)


@pytest.mark.parametrize("kind", [Doubling, Masked, Sliced, Scaled])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_a_layers_own_code_runs_on_the_int8_kernel(kind, mode):
    layer, x = kind(64, 32), 3 * torch.randn(9, 80 if kind is Sliced else 64)
    ours = quantized(layer)
    ours.scale = layer.scale = 0.5
    with mode():
        assert_near(ours(x), layer(x))
        assert events(ours, x)["ogive::matmul_int8"] == 1


class Binary(nn.Linear):
    def forward(self, x):
        return F.linear(x, self.weight.sign(), self.bias)


class MaxNorm(nn.Linear):
    def forward(self, x):
        self.weight.data = torch.renorm(self.weight.data, 2, 0, 0.25)
        return super().forward(x)


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(64, 64)])


class ByIndex(Holder):
    def forward(self, x):
        self.layers[0].weight[3] = 0
        return self.layers[0](x)


class InAMethod(Holder):
    def reset(self):
        for layer in self.layers:
            nn.init.eye_(layer.weight)

    def forward(self, x):
        self.reset()
        return self.layers[0](x)


def double(layer):
    layer.weight.mul_(2)
    return layer


class InAHelper(Holder):
    def forward(self, x):
        return double(self.layers[0])(x)


class ByAnotherName(Holder):
    def forward(self, x):
        weight = self.layers[0].weight
        weight *= 2
        return self.layers[0](x)


def typed_at_a_prompt():
    scope = {"F": F}
    exec("def forward(self, x): return F.linear(x, self.weight.mul_(2))", scope)
    return type("Typed", (nn.Linear,), {"forward": scope["forward"]})(64, 64)


USERS = [
    *(lambda: Binary(64, 64), lambda: MaxNorm(64, 64), typed_at_a_prompt),
    *(ByIndex, InAMethod, InAHelper, ByAnotherName),
]


@pytest.mark.parametrize("build", USERS)
@torch.no_grad()
def test_a_weight_that_the_model_uses_directly_stays_float(build):
    model, x = build(), torch.randn(3, 64)
    original = copy.deepcopy(model)
    (reason,) = ot.quantize(model).linear_left.values()
    assert reason.endswith("its weight")
    assert torch.equal(model(x), original(x))


def test_narrow_layers_keep_their_floats():
    model = nn.Sequential(nn.Linear(30, 64), nn.ReLU(), nn.Linear(64, 2))
    units = torch.logspace(-3, 3, 30)
    model[0].weight.data /= units
    x = torch.randn(50, 30) * units
    truth = model(x)
    report = ot.quantize(model)
    assert (report.linear, report.linear_left) == (
        {"2": "int8"},
        {"0": "it has fewer than 64 inputs"},
    )
    assert_near(model(x), truth)


def test_what_is_not_a_plain_product_is_left():
    model = nn.Sequential(nn.Sequential(nn.Linear(64, 64)), *(nn.Linear(64, 64) for _ in range(3)))
    prune.random_unstructured(model[0][0], "weight", 0.5)
    model[1].forward = lambda x: x
    nn.utils.parametrizations.weight_norm(model[2])
    model[3].double().register_forward_pre_hook(lambda _, inputs: inputs[0].double())
    x = torch.randn(3, 64)
    truth = model(x)
    assert list(ot.quantize(model).linear_left) == ["0.0", "1", "2", "3"]
    assert torch.equal(model(x), truth)
