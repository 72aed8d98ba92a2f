"""What users stored with release 0.1 still opens. The files are never written again."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

import ogive.torch as ot

STORED = Path(__file__).with_name("0.1")


def load(name):
    return torch.load(STORED / name, weights_only=False)


def test_pickled_modules():
    stored = load("modules.pt")
    for name, (module, y) in stored["modules"].items():
        torch.testing.assert_close(module(stored["x"]), y, msg=name)
    patched, y = stored["modules"]["patched"]
    assert repr(patched).count("ogive.Linear") == 2
    ot.unpatch(patched)
    assert type(patched[1]) is nn.GELU
    torch.testing.assert_close(patched(stored["x"]), y)


def test_patched_models():
    stored = load("patched.pt")
    x, (layer, _), (swapped, _) = stored["x"], stored["layer"], stored["activations"]
    for model, y in (stored["layer"], stored["activations"]):
        with torch.no_grad(), torch.profiler.profile() as profiler:
            model(x)
        assert [event.name for event in profiler.events()].count("ogive::activation") == 1
        torch.testing.assert_close(model(x), y)
        ot.unpatch(model)
        torch.testing.assert_close(model(x), y)
        assert not [name for m in model.modules() for name in vars(m) if "ogive" in name]
    assert layer.activation is F.gelu
    assert (layer.activation_relu_or_gelu, type(swapped[1])) == (2, nn.SiLU)


def test_an_exported_program():
    stored, program = load("patched.pt"), torch.export.load(STORED / "exported.pt2")
    assert "ogive.feed_forward" in program.graph_module.code
    torch.testing.assert_close(program.module()(stored["x"]), stored["exported"])


def test_state_dicts():
    stored = load("modules.pt")
    for name, fresh in (
        ("FeedForward", ot.FeedForward(4, 6, "silu", gated=True)),
        ("PReLU", ot.PReLU(4)),
    ):
        module, y = stored["modules"][name]
        fresh.load_state_dict(module.state_dict())
        torch.testing.assert_close(fresh(stored["x"]), y)
