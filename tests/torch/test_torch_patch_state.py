"""A patched model keeps its modules, hooks and state, and `unpatch` restores it."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_forms import (
    around,
    assert_close,
    assert_same,
    samples,
    value_and_gradients,
)

import ogive.torch as ot

pytestmark = pytest.mark.usefixtures("any_size")


def test_only_that_instance_changes():
    patched, other = around(nn.GELU()), around(nn.GELU())
    ot.patch(patched, ffn=True, linear=True)
    assert type(other[0]) is nn.Linear
    assert "ogive" not in repr(other) + repr(around(nn.GELU()))


def test_the_model_keeps_its_very_modules_and_their_state():
    model = around(nn.GELU())
    before = [(module, dict(vars(module))) for module in model.modules()]
    ot.patch(model, ffn=True, linear=True)
    assert [(module, vars(module)) for module in model.modules()] == before


@pytest.mark.filterwarnings("ignore")
def test_tools_that_look_layers_up_by_class_find_them():
    model = around(nn.GELU()).float()
    ot.patch(model, linear=True)
    assert {nn.Linear: "found"}[type(model[0])] == "found"
    quantized = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    assert "DynamicQuantizedLinear" in repr(quantized)


def test_unpatching_beneath_a_parametrization():
    model, x = around(nn.GELU()), samples()
    ot.patch(model, linear=True)
    nn.utils.parametrizations.weight_norm(model[0])
    expected = model(x)
    ot.unpatch(model)
    assert "ogive" not in repr(model)
    assert_close(model(x), expected)
    nn.utils.parametrize.remove_parametrizations(model[0], "weight")
    assert type(model[0]) is nn.Linear


def test_a_shared_activation_stays_shared():
    shared = nn.GELU()
    model = nn.Sequential(shared, nn.ModuleDict({"inner": shared}), shared)
    assert list(ot.patch(model).swapped) == ["0", "1.inner", "2"]
    assert model[0] is model[1]["inner"] is model[2]
    ot.unpatch(model)
    assert model[0] is model[1]["inner"] is model[2] is shared


@pytest.mark.parametrize("ffn", [False, True])
def test_hooks_and_their_handles_go_on_working(ffn):
    model, x, seen = around(nn.GELU()), samples(), []
    handles = [
        model[1].register_forward_pre_hook(lambda *_: seen.append("pre")),
        model[1].register_forward_hook(lambda _, __, y: 2 * y),
        model[1].register_full_backward_hook(lambda *_: seen.append("backward")),
    ]
    expected = value_and_gradients(model, [x])
    assert ot.patch(model, ffn=ffn).swapped
    assert_close(value_and_gradients(model, [x]), expected)
    for handle in handles:
        handle.remove()
    model[1].register_forward_hook(lambda *_: seen.append("added while patched"))
    ot.unpatch(model)
    assert_close(model(x), model[2](F.gelu(model[0](x))))
    assert seen == ["pre", "backward"] * 2 + ["added while patched"]


@pytest.mark.parametrize("ffn", [False, True])
def test_patching_is_idempotent_and_unpatch_restores(ffn):
    model, x = around(nn.GELU()), samples()
    modules, keys, printed, y = [*model.modules()], [*model.state_dict()], repr(model), model(x)
    report, patched = ot.patch(model, ffn=ffn), repr(model)
    assert (ot.patch(model, ffn=ffn), repr(model)) == (report, patched)
    assert list(model.state_dict()) == keys
    model.eval()
    for _ in range(2):
        ot.unpatch(model)
        assert (list(model.modules()), repr(model), type(model)) == (
            modules,
            printed,
            nn.Sequential,
        )
    assert not model[1].training
    assert_same(model(x), y)


def test_the_latest_options_hold():
    model = around(nn.GELU())
    ot.patch(model, ffn=True, fast=True)
    assert "fast=True" in repr(model)
    ot.patch(model)
    assert "fast" not in repr(model)
    assert "ogive.Linear" not in repr(model)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_patched_and_independent(duplicate):
    model, x = around(nn.GELU("tanh")), samples()
    printed = repr(model)
    ot.patch(model, ffn=True)
    other, expected = duplicate(model), model(x)
    nn.init.zeros_(model[0].weight)
    assert repr(other) == repr(model)
    assert_same(other(x), expected)
    ot.unpatch(other)
    assert repr(other) == printed != repr(model)


@pytest.mark.parametrize(
    "mode",
    [
        torch.enable_grad,
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
    ],
)
def test_patching_works_in_any_mode_and_draws_no_random_numbers(mode):
    with mode():
        model = around(nn.Mish())
        state = torch.get_rng_state()
        report = ot.patch(model, ffn=True)
    assert (list(report.swapped), list(report.fused)) == (["1"], [""])
    assert_same(torch.get_rng_state(), state)


def test_the_default_type_does_not_matter():
    torch.set_default_dtype(torch.float16)
    try:
        report = ot.patch(around(nn.GELU("tanh")), ffn=True)
    finally:
        torch.set_default_dtype(torch.float32)
    assert report.fused == {"": "0 -> gelu_tanh -> 2"}
