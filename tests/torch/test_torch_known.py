"""Each row of the table of known functions, against the library that it names."""

import copy
import importlib
import importlib.util
import pkgutil
import sys
import types
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_forms import assert_close, events, saved_tensors, value_and_gradients
from torch_int8 import assert_near, quantized

import ogive.torch as ot
from ogive.torch import _known

pytestmark = pytest.mark.usefixtures("any_size")

# `make test` installs these two there, without the torchvision that their other files need.
LIBRARIES = Path(__file__).parents[2] / "build" / "libraries"
BY_FILE = ("timm", "open_clip")

# The arguments that each class is built with, where there are any. Each tuple is one case.
ARGUMENTS = {
    "torch.nn.modules.activation:GELU": [("none",), ("tanh",)],
    "torch.nn.modules.activation:ELU": [(), (0.3,), (2, True)],
    "torch.nn.modules.activation:SiLU": [(False,), (True,)],
    "torch.nn.modules.activation:Mish": [(False,), (True,)],
    "transformers.activations:GELUActivation": [(False,), (True,)],
    "transformers.activations:GELUTanh": [(False,), (True,)],
    "timm.layers.activations:Swish": [(False,), (True,)],
    "diffusers.models.activations:ApproximateGELU": [(64, 64)],
    "transformers.pytorch_utils:Conv1D": [(48, 64)],
}
CLASSES = [name.removesuffix(".forward") for name in _known.ROWS if name.endswith(".forward")]
LAYERS = [name for name in CLASSES if name.endswith(("Linear", "Conv1D"))]


def cases(names, default):
    return pytest.mark.parametrize(
        ("name", "arguments"),
        [(name, each) for name in names for each in ARGUMENTS.get(name, default)],
    )


@pytest.fixture
def library(monkeypatch):
    def find(name):
        module = name.partition(":")[0]
        if module.startswith(BY_FILE):
            path = LIBRARIES.joinpath(*module.split(".")).with_suffix(".py")
            if not path.exists():
                pytest.skip("`make test-torch` installs it")
            loaded = types.ModuleType(module)
            for parent in (module.partition(".")[0], module.rpartition(".")[0], module):
                monkeypatch.setitem(sys.modules, parent, loaded)
            with mock.patch.dict(sys.modules, {"torchvision.ops.misc": mock.Mock()}):
                exec(compile(path.read_text(encoding="utf-8"), path, "exec"), vars(loaded))
        return pkgutil.resolve_name(name)

    return find


def samples():
    """From the tails to near zero."""
    sizes = torch.cat([torch.linspace(0.01, 25, 192), torch.logspace(-6, 1.9, 64)]).double()
    return torch.stack([sizes, -sizes]).view(8, 64).requires_grad_()


@cases([name for name in CLASSES if name not in LAYERS], [()])
def test_an_activation(library, name, arguments):
    original, x = library(name)(*arguments).double(), samples()
    ours = copy.deepcopy(original)
    assert " -> ogive." in ot.patch(ours).swapped[""]
    # Libraries write sqrt(2 / pi) to as few as eight digits. The forms of GELU are 5e-4 apart.
    expected = value_and_gradients(lambda x: original(x.clone()), [x])
    assert_close(value_and_gradients(lambda x: ours(x.clone()), [x]), expected, 1e-8)
    with torch.no_grad():
        theirs, given = x.clone(), x.clone()
        assert (ours(given) is given) == (original(theirs) is theirs)
        assert_close(given, theirs, 1e-8)
        assert_close(ours(x.clone()), expected[0], 1e-8)
        assert events(ours, x.clone())["ogive::activation"] == 1

    found = _known.of_call(type(original).forward, original)
    if not found.inplace and found.saves != "steps":
        results = []
        (kept,) = saved_tensors(lambda x: results.append(original(x)), x)
        assert kept is (x if found.saves == "input" else results[0])


@cases(LAYERS, [(64, 48), (64, 48, False)])
@torch.no_grad()
def test_a_layer(library, name, arguments):
    original, x = library(name)(*arguments), torch.randn(2, 3, 64)
    for parameter in original.parameters():
        parameter.normal_()
    ours = copy.deepcopy(original)
    assert ot.patch(ours, linear=True).linear == {"": "float32"}
    assert_close(ours(x), original(x), 1e-5)
    assert events(ours, x)["ogive::matmul"] == 1
    assert_near(quantized(original)(x), original(x))


@pytest.mark.parametrize(
    "call",
    [
        *(F.gelu, F.silu, F.mish, F.elu, lambda x: F.gelu(x, approximate="tanh")),
        *(lambda x: F.elu(x, 0.5), lambda x: F.silu(x, True), lambda x: F.elu(x, alpha=-2.0)),
    ],
)
@torch.no_grad()
def test_a_function(call):
    class Caller(nn.Module):
        def forward(self, x):
            return call(x) if x.ndim else F.gelu(x)

    ours, x = Caller(), samples()
    ot.patch(ours)
    theirs, given = x.clone(), x.clone()
    assert_close((ours(given), given), (call(theirs), theirs))
    assert events(ours, x.clone())["ogive::activation"] == 1


@pytest.mark.parametrize("name", ["GELU", "GEGLU"])
@torch.no_grad()
def test_diffusers_blocks_run_their_own_code(name):
    kind = getattr(importlib.import_module("diffusers.models.activations"), name)
    model, x = kind(64, 64).double(), samples()
    expected = model(x)
    ot.patch(model)
    assert_close(model(x), expected)
    assert events(model, x)["ogive::activation"] == 1


def test_a_replaced_helper_is_noticed(library, monkeypatch):
    model, x = library("timm.layers.activations:QuickGELU")(), samples()
    assert ot.patch(model).swapped
    monkeypatch.setattr(sys.modules["timm.layers.activations"], "quick_gelu", torch.neg)
    assert_close(model(x), -x)
