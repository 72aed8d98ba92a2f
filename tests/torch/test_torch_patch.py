"""patch and unpatch on activations."""

import copy
import functools
import pickle
import re

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_forms import TEXTBOOK, assert_close, assert_same, events, value_and_gradients

import ogive.torch as ot

pytestmark = pytest.mark.usefixtures("any_size")


class Nonlinearity(nn.Module):
    """Has a name that says nothing of what it computes."""

    def __init__(self, function):
        super().__init__()
        self.function = [function]

    def forward(self, x):
        return self.function[0](x)


def around(activation):
    return nn.Sequential(nn.Linear(4, 8), activation, nn.Linear(8, 4)).double()


def samples():
    return 5 * torch.randn(2, 9, 4, dtype=torch.float64, requires_grad=True)


KNOWN = [
    (nn.GELU(), "GELU(approximate='none')"),
    (nn.GELU("tanh"), "GELU(approximate='tanh')"),
    (nn.SiLU(inplace=True), "SiLU(inplace=True)"),
    (nn.Mish(), "Mish()"),
    (nn.ELU(0.3), "ELU(alpha=0.3)"),
    (nn.Tanh(), "Tanh()"),
    (nn.Sigmoid(), "Sigmoid()"),
    (Nonlinearity(TEXTBOOK["gelu"]), "GELU(approximate='none')"),
    (Nonlinearity(TEXTBOOK["gelu_tanh"]), "GELU(approximate='tanh')"),
    (Nonlinearity(TEXTBOOK["gelu_sigmoid"]), "GELU(approximate='sigmoid')"),
    (Nonlinearity(lambda x: x * x.sigmoid()), "SiLU()"),
    (Nonlinearity(lambda x: x * torch.sigmoid(1.7 * x)), "Swish(beta=1.7)"),
    (Nonlinearity(lambda x: F.relu(x) ** 2), "ReLU2()"),
]


@pytest.mark.parametrize(("activation", "name"), KNOWN, ids=[name for _, name in KNOWN])
def test_an_activation_is_known_by_what_it_computes(activation, name):
    model, x = around(activation), samples()
    expected = value_and_gradients(model, [x])
    assert list(ot.patch(model).swapped) == ["1"]
    assert "flush=True" in repr(model[1])
    assert f"(1): ogive.{name}" in re.sub(", flush=True|flush=True(, )?", "", repr(model))
    assert_close(value_and_gradients(model, [x]), expected)
    with torch.no_grad():
        assert events(model, x)["ogive::activation"] == 1
        assert_close(model(x), expected[0])


class CountingGELU(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return F.gelu(x)


class RecordingGELU(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = []

    def forward(self, x):
        self.seen.append(x)
        return F.gelu(x)


class TwoFacedGELU(nn.GELU):
    def forward(self, x):
        return F.gelu(x, approximate="tanh" if self.training else "none")


class LearnedSwish(nn.Module):
    def __init__(self):
        super().__init__()
        self.beta = nn.Parameter(torch.ones(()))

    def forward(self, x):
        return x * torch.sigmoid(self.beta * x)


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return F.gelu(x)

    @staticmethod
    def backward(ctx, grad):
        return grad


SETTINGS = {"scale": 1}
UNCERTAIN = {
    "clipped": (lambda: Nonlinearity(lambda x: F.gelu(x).clamp(max=1e35)), "it uses clamp"),
    "scaled": (lambda: Nonlinearity(lambda x: 1.00001 * F.gelu(x)), "none of the activations"),
    "by_shape": (lambda: Nonlinearity(lambda x: F.gelu(x) if x.ndim < 3 else x), "it uses ndim"),
    "by_value": (lambda: Nonlinearity(lambda x: F.gelu(x) * (x < 1e35)), "it uses lt"),
    "by_mode": (lambda: Nonlinearity(lambda x: F.gelu(x) * torch.is_grad_enabled()), "is_grad"),
    "by_setting": (lambda: Nonlinearity(lambda x: SETTINGS["scale"] * F.gelu(x)), "could change"),
    "printing": (lambda: Nonlinearity(lambda x: print(end="") or F.gelu(x)), "it uses print"),
    "casting": (lambda: Nonlinearity(lambda x: F.gelu(x.float()).double()), "it uses float"),
    "own_gradient": (lambda: Nonlinearity(_StraightThrough.apply), "none of the activations"),
    "counting": (CountingGELU, "keeps a record"),
    "recording": (RecordingGELU, "seen, a list, which could change"),
    "two_faced": (TwoFacedGELU, "between training and evaluation"),
    "learned": (LearnedSwish, "has parameters"),
    "hardswish": (nn.Hardswish, "it uses hardswish"),
    "relu": (nn.ReLU, "already exact"),
}


@pytest.mark.parametrize("ffn", [False, True])
@pytest.mark.parametrize(("build", "reason"), UNCERTAIN.values(), ids=UNCERTAIN)
def test_anything_else_is_left_untouched_with_a_reason(build, reason, ffn):
    activation = build()
    model, x = around(activation).eval(), samples()
    unpatched, state = copy.deepcopy(model), dict(vars(activation))
    report = ot.patch(model, ffn=ffn)
    assert not report.swapped
    assert reason in report.left["1"]
    assert model[1] is activation
    assert vars(activation) == state
    assert not getattr(activation, "seen", [])
    assert_close(value_and_gradients(model, [x]), value_and_gradients(unpatched, [x]))
    assert getattr(activation, "calls", 1) == 1


class Functions(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = F.silu
        self.other = functools.partial(F.gelu, approximate="tanh")
        self.log = print

    def forward(self, x):
        return self._finish(self.act(x) + self.other(x))

    def _finish(self, x):
        return F.mish(x)


def test_functions_held_as_attributes_are_swapped_and_restored(capsys):
    model, x = Functions(), samples()
    expected, printed = model(x), repr(model)
    report = ot.patch(model)
    assert capsys.readouterr().out == ""
    assert list(report.swapped) == ["act", "other"]
    assert report.left == {"": "Functions: it calls mish inside its forward"}
    assert repr(model.other) == "ogive.GELU(approximate='tanh', flush=True)"
    assert (model.act, model.act.__name__, list(model.children())) == (F.silu, "silu", [])
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert events(each, x)["ogive::activation"] == 2
        assert_close(each(x), expected)
    assert_same(model.other(x, approximate="none"), F.gelu(x))
    ot.unpatch(model)
    assert model.act is F.silu
    assert repr(model) == printed


def test_a_function_is_left_if_the_model_asks_which_it_is():
    class Asking(Functions):
        def forward(self, x):
            return self.act(x) if self.act is F.silu else x

    model = Asking()
    assert "asks which function" in ot.patch(model).left["act"]
    assert model.act is F.silu


@pytest.mark.parametrize("tanh", [nn.Tanh(), torch.tanh], ids=["module", "function"])
def test_a_swapped_function_can_be_set_again(tanh):
    model = Functions()
    ot.patch(model)
    model.act = tanh
    x = samples()
    assert_close(model(x), F.mish(x.tanh() + F.gelu(x, approximate="tanh")))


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
    assert list(ot.patch(model).swapped) == ["0", "2", "1.inner"]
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
        model = around(Nonlinearity(TEXTBOOK["mish"]))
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
    assert report.fused == {"": "2(gelu_tanh(0(x)))"}


def test_the_report_groups_layers():
    model = nn.Sequential(*(around(nn.GELU()) for _ in range(3)), around(nn.Hardswish()))
    model[:2].float()
    assert str(ot.patch(model, ffn=True)).splitlines() == [
        "Activations swapped: 3",
        "  {0..2}.1: GELU -> ogive.GELU(approximate='none', flush=True)",
        "Activations left: 1",
        "  3.1: Hardswish: it uses hardswish",
        "Feed-forward blocks fused: 3",
        "  {0..2}: 2(gelu(0(x)))",
        "Feed-forward blocks left: 1",
        "  3: its hidden tensor goes to hardswish",
        "Linear layers on Ogive's kernel: 4",
        "  {0,1}.{0,2}: float32",
        "Linear layers left: 2",
        "  2.{0,2}: the kernel is no faster than PyTorch's for torch.float64 on this processor",
    ]


def test_the_report_names_no_layer_that_it_does_not_mean():
    model = nn.ModuleList(
        nn.Sequential(*pair) for pair in [[nn.GELU(), nn.Flatten()], [nn.Flatten(), nn.GELU()]]
    )
    assert [line.split(":")[0] for line in str(ot.patch(model)).splitlines()[1:]] == [
        "  0.0",
        "  1.1",
    ]


@pytest.mark.parametrize("ffn", [False, True])
@pytest.mark.parametrize("activation", ["gelu", "relu", F.silu, nn.GELU("tanh")])
def test_pytorchs_transformer(activation, ffn):
    model = nn.Transformer(8, 2, 2, 1, 16, 0.0, activation, batch_first=True).double().eval()
    source, target = torch.randn(2, 2, 5, 8, dtype=torch.float64)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
    expected = model(source, target, **masks)
    report = ot.patch(model, ffn=ffn)
    assert len(report.fused) == 3 * ffn
    for each in (model, copy.deepcopy(model)):
        assert_close(each(source, target, **masks), expected)
        with torch.no_grad():  # where PyTorch has a fast path, with nested tensors
            assert_close(each(source, target, **masks), expected)


def test_an_encoder_layer_runs_the_swapped_activation_in_inference():
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True).eval()
    before = dict(vars(layer))
    ot.patch(layer)
    with torch.no_grad(), torch.profiler.profile() as profiler:
        layer(torch.randn(2, 3, 8))
    assert not [e.name for e in profiler.events() if "gelu" in e.name or "encoder" in e.name]
    assert "ogive::activation" in [e.name for e in profiler.events()]
    ot.unpatch(layer)
    assert vars(layer) == before
    assert type(layer) is nn.TransformerEncoderLayer


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ot.patch(nn.GELU), "must be an nn.Module, not type"),
        (lambda: ot.unpatch({}), "must be an nn.Module, not dict"),
        (lambda: ot.patch(nn.GELU(), ffn="yes"), "ffn must be True or False"),
        (lambda: ot.patch(nn.GELU(), linear=1), "linear must be True or False"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(TypeError, match=message):
        call()
