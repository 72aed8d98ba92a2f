"""Which activations `patch` swaps, and what it reports."""

import copy
import functools
import pickle
import re

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_forms import (
    TEXTBOOK,
    around,
    assert_close,
    assert_same,
    events,
    samples,
    value_and_gradients,
)

import ogive.torch as ot

pytestmark = pytest.mark.usefixtures("any_size")


class Nonlinearity(nn.Module):
    """Has a name that says nothing of what it computes."""

    def __init__(self, function):
        super().__init__()
        self.function = [function]

    def forward(self, x):
        return self.function[0](x)


KNOWN = [
    (nn.GELU(), "GELU(approximate='none')"),
    (nn.GELU("tanh"), "GELU(approximate='tanh')"),
    (nn.SiLU(inplace=True), "SiLU(inplace=True)"),
    (nn.Mish(), "Mish()"),
    (nn.ELU(0.3), "ELU(alpha=0.3)"),
    (nn.Tanh(), "Tanh()"),
    (nn.Sigmoid(), "Sigmoid()"),
]


@pytest.mark.parametrize(("activation", "name"), KNOWN, ids=[name for _, name in KNOWN])
def test_a_known_activation_is_swapped(activation, name):
    model, x = around(activation), samples()
    expected = value_and_gradients(model, [x])
    assert list(ot.patch(model).swapped) == ["1"]
    assert ("flush=True" in repr(model[1])) == (name not in ("Tanh()", "Sigmoid()"))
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


class _Guided(torch.autograd.Function):
    """A swish that lets only positive gradients through."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * (grad > 0) * x.sigmoid() * (1 + x * (1 - x.sigmoid()))


class ClippedGELU(nn.Module):
    def forward(self, x):
        return F.gelu(x).clamp(max=2) if x.ndim == 3 else F.silu(x)


LEFT = {
    "textbook": (lambda: Nonlinearity(TEXTBOOK["gelu"]), "name it in `activations`"),
    "guarded": (lambda: Nonlinearity(lambda x: x.sigmoid() + 1e-8), "formula is not known"),
    "shrunk": (lambda: Nonlinearity(lambda x: x.tanh() * (1 - 1e-7)), "formula is not known"),
    "own_gradient": (lambda: Nonlinearity(_StraightThrough.apply), "formula is not known"),
    "guided": (lambda: Nonlinearity(_Guided.apply), "formula is not known"),
    "learned": (LearnedSwish, "formula is not known"),
    "hardswish": (nn.Hardswish, "no kernel"),
    "relu": (nn.ReLU, "already exact"),
}


@pytest.mark.parametrize("ffn", [False, True])
@pytest.mark.parametrize(("build", "reason"), LEFT.values(), ids=LEFT)
def test_anything_else_is_left_untouched_with_a_reason(build, reason, ffn):
    activation = build()
    model, x = around(activation).eval(), samples()
    unpatched, kind, state = copy.deepcopy(model), type(activation), dict(vars(activation))
    report = ot.patch(model, ffn=ffn)
    assert not report.swapped
    assert reason in report.left["1"]
    assert (model[1], type(activation), vars(activation)) == (activation, kind, state)
    assert_same(value_and_gradients(model, [x]), value_and_gradients(unpatched, [x]))


@pytest.mark.parametrize("kind", [CountingGELU, RecordingGELU, TwoFacedGELU, ClippedGELU])
@pytest.mark.parametrize("training", [False, True])
def test_a_modules_own_code_runs_with_its_calls_exchanged(kind, training):
    model, x = around(kind()).train(training), samples()
    unpatched = copy.deepcopy(model)
    assert ot.patch(model).swapped["1"].startswith(f"{kind.__name__}: its calls of gelu")
    assert_close(value_and_gradients(model, [x]), value_and_gradients(unpatched, [x]))
    assert (getattr(model[1], "calls", 1), len(getattr(model[1], "seen", [0]))) == (1, 1)
    model[1].seen = []
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert events(each, x)["ogive::activation"] == 1


def test_a_formula_is_reported_whatever_its_name():
    class Squash(nn.Module):
        def forward(self, x):
            return x * torch.erf(x)

    assert "name it in `activations`" in ot.patch(nn.Sequential(Squash())).left["0"]


def test_a_sigmoid_keeps_its_subnormal_results():
    model = nn.Sequential(nn.Sigmoid())
    ot.patch(model)
    assert model(torch.tensor([-88.0])).log().item() == pytest.approx(-88)


class MyGelu(nn.Module):
    def forward(self, x):
        return TEXTBOOK["gelu_tanh"](x)


class DoubledGelu(MyGelu):
    def forward(self, x):
        return 2 * super().forward(x)


def test_its_author_can_vouch_for_a_formula(monkeypatch):
    model, x = nn.Sequential(MyGelu(), DoubledGelu()), samples()
    expected = value_and_gradients(model, [x])
    report = ot.patch(model, activations={MyGelu: "gelu_tanh"})
    assert report.swapped == {"0": "MyGelu -> ogive.GELU(approximate='tanh', flush=True)"}
    assert list(report.left) == ["1"]
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert events(each, x)["ogive::activation"] == 1
        assert_close(value_and_gradients(each, [x]), expected)
    monkeypatch.setattr(MyGelu, "forward", lambda _, x: -x)
    assert_same(model(x), 2 * x)
    assert not ot.patch(model).swapped


def test_a_wrapper_that_copies_a_known_name_is_not_known(monkeypatch):
    monkeypatch.setattr(nn.GELU, "forward", functools.wraps(nn.GELU.forward)(lambda _, x: -x))
    model, x = nn.Sequential(nn.GELU()), samples()
    ot.patch(model)
    assert_same(model(x), -x)


def test_a_block_that_calls_a_function_keeps_its_layers_kernels():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(4, 8), nn.Linear(8, 4)

        def forward(self, x):
            return self.down(F.gelu(self.up(x)))

    model, x = Block().requires_grad_(False), torch.randn(3, 4)
    expected = model(x)
    assert ot.patch(model, ffn=True).swapped == {"": "Block: its calls of gelu"}
    ran = events(model, x)
    assert (ran["ogive::activation"], ran["ogive::matmul"]) == (1, 2)
    assert_close(model(x), expected, 1e-6)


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
    assert list(report.swapped) == ["", "act", "other"]
    assert report.swapped["other"] == "gelu -> ogive.GELU(approximate='tanh', flush=True)"
    assert model.act is F.silu
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert events(each, x)["ogive::activation"] == 3
        assert_close(each(x), expected)
    ot.unpatch(model)
    assert (repr(model), events(model, x)["ogive::activation"]) == (printed, 0)


def test_a_model_may_ask_which_function_it_holds():
    class Asking(Functions):
        def forward(self, x):
            return self.act(x) if self.act is F.silu else x

    model, x = Asking(), samples()
    ot.patch(model)
    assert_close(model(x), F.silu(x))


@pytest.mark.parametrize("tanh", [nn.Tanh(), torch.tanh], ids=["module", "function"])
def test_a_swapped_function_can_be_set_again(tanh):
    model = Functions()
    ot.patch(model)
    model.act = tanh
    x = samples()
    assert_close(model(x), F.mish(x.tanh() + F.gelu(x, approximate="tanh")))


def test_the_report_groups_layers():
    model = nn.Sequential(*(around(nn.GELU()) for _ in range(3)), around(nn.Hardswish()))
    model[:2].float()
    assert str(ot.patch(model, ffn=True)).splitlines() == [
        "Activations swapped: 3",
        "  {0..2}.1: GELU -> ogive.GELU(approximate='none', flush=True)",
        "Activations left: 1",
        "  3.1: Hardswish: Ogive has no kernel for it",
        "Feed-forward blocks patched: 4",
        "  {0..2}: 0 -> gelu -> 2",
        "  3: 0 -> Hardswish -> 2",
        "Linear layers on Ogive's kernel: 4",
        "  {0,1}.{0,2}: float32",
        "Linear layers left: 4",
        "  {2,3}.{0,2}: the kernel is no faster than PyTorch's for torch.float64 on this processor",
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
        (lambda: ot.patch(nn.GELU(), activations={MyGelu(): "gelu"}), "maps module classes"),
        (lambda: ot.patch(nn.GELU(), linear=1), "linear must be True or False"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_vouching_for_an_unknown_function_changes_nothing():
    model = around(nn.GELU())
    with pytest.raises(ValueError, match="unknown activation 'gleu'"):
        ot.patch(model, activations={MyGelu: "gleu"})
    assert "ogive" not in repr(model)
