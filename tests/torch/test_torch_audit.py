"""`ogive audit` on PyTorch and ONNX Runtime, and the manual's table of models' forms."""

import json
import re
from pathlib import Path

import pytest
from torch import nn

import ogive
import ogive.torch as ot
from ogive.cli import main
from ogive.torch._patching.activations import found_in

transformers = pytest.importorskip("transformers")

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "gelu.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| `(\w+)` \| ([^|]+) \| (`.*`) \|$", PAGE, re.MULTILINE)

WRONG_BACKWARD = """
import torch
def gelu(x):
    slope_from = torch.nn.functional.gelu(x, approximate="tanh")
    return torch.nn.functional.gelu(x).detach() + (slope_from - slope_from.detach())
"""


@pytest.fixture
def audit(capsys):
    def run(*words):
        assert main(["audit", "--json", *words]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_our_own_module_in_bfloat16(audit):
    options = "--keyword approximate=tanh --dtype bfloat16 --max-ulp 0.5"
    report = audit("ogive.torch:GELU", *options.split())
    assert (report["activation"], report["position_dependent"]) == ("gelu_tanh", False)
    assert report["gradient"]["max_ulp"] < 0.501
    assert len(report["position"]) == 4


def test_a_backward_of_another_form_shows(audit, tmp_path):
    (tmp_path / "mixed.py").write_text(WRONG_BACKWARD)
    report = audit(f"{tmp_path / 'mixed.py'}:gelu")
    assert report["activation"] == "gelu"
    middle = next(row for row in report["gradient"]["ranges"] if row["low"] == -4)
    assert 8e-4 < middle["max_abs"] < 9e-4


def test_a_users_module_is_left_as_it_was():
    module = nn.PReLU(init=0.25)
    report = ogive.audit(module)
    assert (report.target, report.fits) == ("PReLU", ["leaky_relu(slope=0.25)"])
    assert report.gradient["max_ulp"] == 0
    assert module.training
    assert module.weight.grad is None


def test_onnx_runtime(audit):
    report = audit(f"{ROOT / 'examples' / 'onnx_runtime.py'}:Gelu", "--keyword", "approximate=tanh")
    assert (report["activation"], report["gradient"]) == ("gelu_tanh", None)


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "gelu_sigmoid", "silu"])
def test_which_models_use_which(activation):
    ((models, names),) = (row[1:] for row in ROWS if row[0] == activation)
    names = re.findall(r"`(\w+)`", names)
    for name in names:
        holder = nn.Sequential(transformers.activations.ACT2FN[name])
        assert list(ot.patch(holder).swapped) == ["0"]
        assert found_in(holder[0]).name == activation
    for model in models.split(", "):
        kind = model.lower().replace("-", "_" if model == "GPT-NeoX" else "")
        config = transformers.AutoConfig.for_model(kind).get_text_config().to_dict()
        keys = ("hidden_act", "hidden_activation", "activation", "activation_function")
        assert next(config[key] for key in keys if key in config) in names, model
