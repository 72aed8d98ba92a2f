"""What users stored with the first release still opens. The files are never written again."""

from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_forms import events, products

import ogive.torch as ot

STORED = Path(__file__).with_name("stored-0.1.pt")


@pytest.mark.usefixtures("any_size")
def test_pickled_modules():
    stored = torch.load(STORED, weights_only=False)
    for name, (module, y) in stored["modules"].items():
        torch.testing.assert_close(module(stored["x"]), y, msg=name)
    patched, y = stored["modules"]["patched"]
    assert products(patched, stored["x"]) == 2
    ot.unpatch(patched)
    assert type(patched[1]) is nn.GELU
    torch.testing.assert_close(patched(stored["x"]), y)


def test_patched_models():
    stored = torch.load(STORED.with_name("stored-0.1-patched.pt"), weights_only=False)
    x, (layer, _), (swapped, _) = stored["x"], stored["layer"], stored["activations"]
    for model, y in (stored["layer"], stored["activations"]):
        with torch.no_grad():
            assert events(model, x)["ogive::activation"] == 1
        torch.testing.assert_close(model(x), y)
        ot.unpatch(model)
        torch.testing.assert_close(model(x), y)
        assert not [name for m in model.modules() for name in vars(m) if "ogive" in name]
    assert layer.activation is F.gelu
    assert (layer.activation_relu_or_gelu, type(swapped[1])) == (2, nn.SiLU)


def test_an_exported_program():
    stored = torch.load(STORED.with_name("stored-0.1-patched.pt"), weights_only=False)
    program = torch.export.load(STORED.with_name("stored-0.1.pt2"))
    assert "ogive.feed_forward" in program.graph_module.code
    torch.testing.assert_close(program.module()(stored["x"]), stored["exported"])


def test_state_dicts():
    stored = torch.load(STORED, weights_only=False)
    for name, fresh in (
        ("FeedForward", ot.FeedForward(4, 6, "silu", gated=True)),
        ("PReLU", ot.PReLU(4)),
    ):
        module, y = stored["modules"][name]
        fresh.load_state_dict(module.state_dict())
        torch.testing.assert_close(fresh(stored["x"]), y)
