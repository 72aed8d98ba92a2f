"""Habits of real models, each of which a patch could break. The unpatched model is always right."""

import importlib

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from torch_forms import TEXTBOOK, assert_close, events, held_values
from torch_twins import HIDDEN, MODES, TOKENS, WIDTH, assert_twins_agree, step

import ogive.torch as ot
from ogive.torch import _kernels


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.act, self.fc2 = nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH)

    def forward(self, x):
        return self.fc2(self.act(self.fc1(x)))

    def use(self, call, mode):
        return [step(call, mode) for _ in range(2)]


class HookStoresFeatures(Block):
    def __init__(self):
        super().__init__()
        self.stem, self.features = nn.Identity(), None
        self.stem.register_forward_hook(lambda _, __, y: setattr(self, "features", y))

    def forward(self, x):
        self.stem(x)
        return self.fc2(self.act(self.fc1(self.features)))


class MakesItsHead(Block):
    def forward(self, x):
        if not hasattr(self, "head"):
            self.head = nn.Linear(WIDTH, 3)
        return self.head(self.fc2(self.act(self.fc1(x))))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return -grad


class ReversesTheGradient(Block):
    def forward(self, x):
        return self.fc2(Reverse.apply(self.act(self.fc1(x))))


class OverwritesItsInput(Block):
    def forward(self, x, position=None):
        hidden = self.act(self.fc1(x))
        if position is not None:
            x += position
        return self.fc2(hidden) + x

    def use(self, call, mode):
        self.fc1.weight.requires_grad_(False)  # or PyTorch needs x
        return step(call, mode, torch.randn(WIDTH))


class KeepsTheHiddenTensor(Block):
    def forward(self, x, kept=None):
        hidden = self.act(self.fc1(x))
        if kept is not None:
            kept.append(hidden)
        return self.fc2(hidden)

    def use(self, call, mode):
        step(call, mode, kept := [])
        with torch.no_grad():
            self.fc1.weight.mul_(2)
        return kept


class ReplacesLinearForward(Block):
    def use(self, call, mode):
        first = step(call, mode)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(nn.Linear, "forward", lambda m, x: F.linear(x, m.weight, m.bias) + 1)
            torch.compiler.reset()  # PyTorch does not notice by itself
            return first, step(call, mode)


class ReplacesTheFunctions(Block):
    def use(self, call, mode):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(F, "linear", lambda x, w, b: x @ w.T - b)
            patch.setattr(F, "gelu", lambda x, approximate: x.relu())
            return step(self, mode)


class Adapted(nn.Linear):
    scale = 0.0

    def forward(self, x):
        return super().forward(x) * (1 + self.scale)


class SwitchesOnAnAdapter(Block):
    def __init__(self):
        super().__init__()
        self.fc1 = Adapted(WIDTH, HIDDEN)

    def use(self, call, mode):
        first, self.fc1.scale = step(call, mode), 0.5
        return first, step(call, mode)


CALLS = []


class KeepsRecords(Block):
    def __init__(self):
        super().__init__()
        self.records = {"inputs": []}

    def forward(self, x):
        self.records["inputs"].append(x)
        CALLS.append(x)
        return self.fc2(self.act(self.fc1(x)))

    def use(self, call, mode):
        step(call, mode)
        return [CALLS.pop() for _ in list(CALLS)]


class RemovesAHookInACheckpoint(Block):
    def use(self, call, mode):
        handles = [m.register_forward_hook(lambda *a: a[2].clone()) for m in (self.fc1, self.act)]
        x = torch.randn(TOKENS, WIDTH, requires_grad=True)
        y = checkpoint(self, x, use_reentrant=False)
        for handle in handles:
            handle.remove()
        y.backward(torch.randn(y.shape))
        return y, x.grad


class Swish(nn.Module):
    def __init__(self):
        super().__init__()
        self.beta = 1.5

    def forward(self, x):
        return x * torch.sigmoid(self.beta * x)


class CountsOnePassOfACheckpoint(Block):
    def __init__(self):
        super().__init__()
        self.act = Swish()

    def use(self, call, mode):
        x = torch.randn(TOKENS, WIDTH, requires_grad=True)
        with FlopCounterMode(display=False) as counter:
            y = checkpoint(self, x, use_reentrant=False)
        y.backward(torch.randn(y.shape))
        return y, x.grad, counter.get_total_flops()


class ChangesBeta(Block):
    def __init__(self):
        super().__init__()
        self.act = Swish()

    def use(self, call, mode):
        first, self.act.beta = step(call, mode), 4
        second, self.act.beta = step(call, mode), nn.Parameter(torch.tensor(1.5))
        return first, second, step(call, mode)


class SavesTheClassByName(Block):
    def use(self, call, mode):
        kinds = [type(m) for m in (self.act, self.fc1)]
        loaded = [getattr(importlib.import_module(k.__module__), k.__name__) for k in kinds]
        return [kind is stock for kind, stock in zip(loaded, (nn.GELU, nn.Linear), strict=True)]


class AddsToItsActivationsInput(Block):
    def __init__(self):
        super().__init__()
        self.act = nn.Tanh()

    def forward(self, x):
        hidden = self.fc1(x)
        hidden += self.act(hidden)
        return self.fc2(hidden)


class Textbook(nn.Module):
    def forward(self, x):
        return x * 0.5 * (1 + torch.erf(x / 2**0.5))


class AddsToATextbookInput(AddsToItsActivationsInput):
    def __init__(self):
        super().__init__()
        self.act = Textbook()


class AddsToItsResult(Block):
    def forward(self, x):
        x = x.view(2, -1, WIDTH)
        y = super().forward(x)
        y += x
        return y


class WritesThroughData(Block):
    def forward(self, x):
        hidden = self.act(self.fc1(x))
        hidden.data[:, ::2] = 1
        return self.fc2(hidden)


class HooksTheHiddenGradient(Block):
    def forward(self, x):
        hidden = self.act(self.fc1(x)) * self.fc1(-x)
        if hidden.requires_grad:
            hidden.register_hook(torch.neg)
        return self.fc2(hidden)


HABITS = [
    *(HookStoresFeatures, MakesItsHead, ReversesTheGradient, OverwritesItsInput),
    *(KeepsTheHiddenTensor, ReplacesLinearForward, SwitchesOnAnAdapter, KeepsRecords),
    *(ChangesBeta, AddsToItsActivationsInput, AddsToItsResult),
]
EAGER_HABITS = [
    *(ReplacesTheFunctions, RemovesAHookInACheckpoint, CountsOnePassOfACheckpoint),
    *(SavesTheClassByName, AddsToATextbookInput, WritesThroughData, HooksTheHiddenGradient),
]


@pytest.mark.parametrize("habit", HABITS + EAGER_HABITS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("linear", [False, True])
def test_a_habit(habit, mode, linear):
    assert assert_twins_agree(
        habit, lambda m: m.use(m, mode), ffn=True, linear=linear, activations={Textbook: "gelu"}
    )


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("mode", ["no_grad", "training"])
def test_a_compiled_habit(habit, mode):
    def scenario(model):
        torch.compiler.reset()
        return model.use(torch.compile(model, backend="eager"), mode)

    assert assert_twins_agree(habit, scenario, ffn=True, linear=True)


@pytest.mark.parametrize("target", ["hidden", "weight"])
def test_overwriting_what_backward_needs_is_still_an_error(target):
    def scenario(model):
        y = model(torch.randn(TOKENS, WIDTH), kept := [])
        with torch.no_grad():
            (kept[0] if target == "hidden" else model.fc2.weight).mul_(2)
        y.sum().backward()

    assert not assert_twins_agree(KeepsTheHiddenTensor, scenario, ffn=True)


@pytest.mark.parametrize(
    "x", [torch.ones(3, 5), torch.ones(()), torch.ones(3, WIDTH).double(), torch.ones(WIDTH).long()]
)
def test_a_wrong_input_raises_pytorchs_error(x):
    with torch.no_grad():
        assert not assert_twins_agree(Block, lambda model: model(x), ffn=True)


@pytest.mark.filterwarnings("ignore:.*quantized")
def test_tensors_that_only_the_stock_modules_take():
    def scenario(model):
        integers = torch.arange(-3, 4)
        quantised = torch.quantize_per_tensor(integers.float(), 0.1, 128, torch.quint8)
        return model[0](quantised), [activation(integers) for activation in model[1:]]

    assert assert_twins_agree(
        lambda: nn.Sequential(nn.GELU(), nn.Sigmoid(), nn.Tanh(), nn.ReLU()), scenario
    )


@pytest.fixture
def patched():
    block = Block()
    ot.patch(block, ffn=True)
    return block


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript(patched):
    model, x = nn.Sequential(patched, ot.FeedForward(WIDTH), ot.GELU()), torch.randn(TOKENS, WIDTH)
    assert_close(torch.jit.trace(model, x, check_trace=True)(x), model(x), 1e-6)
    with pytest.raises(RuntimeError, match="unpatch it first"):
        torch.jit.script(patched)
    with pytest.raises(RuntimeError, match="cannot compile Ogive's modules"):
        torch.jit.script(model[2])
    ot.unpatch(patched)
    assert_close(torch.jit.script(patched)(x), patched(x), 1e-6)


@pytest.mark.usefixtures("fresh_compiler")
def test_compiled_autograd_after_an_eager_pass(patched):
    x = torch.randn(TOKENS, WIDTH, requires_grad=True)
    (expected,) = torch.autograd.grad(TEXTBOOK["gelu"](patched(x)).sum(), x)
    loss = ot.gelu(patched(x)).sum()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: loss.backward(), backend="aot_eager")()
    assert_close(x.grad, expected, 1e-5)


def test_the_profiler_sees_our_kernels(patched):
    inferred, trained = (
        events(step, patched, mode, tokens=n) for mode, n in (("no_grad", 12), ("training", TOKENS))
    )
    assert (inferred["ogive::matmul"], inferred["ogive::activation"]) == (2, 1)
    assert trained["ogive::activation_backward"] == 1
    assert not [name for name in (*inferred, *trained) if "gelu" in name]


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs MKL")
@pytest.mark.parametrize(
    ("maker", "isa", "tokens", "ours"),
    [
        *(("Intel", "avx512", 128, 1), ("Intel", "avx512", 129, 0)),
        *(("AMD", "avx2", 256, 1), ("AMD", "avx2", 257, 0), ("AMD", "avx512", 257, 1)),
    ],
)
def test_long_inputs_are_left_to_mkl_where_it_is_faster(monkeypatch, maker, isa, tokens, ours):
    monkeypatch.setattr(_kernels._os, "processor_name", lambda: maker)
    monkeypatch.setattr(_kernels._core, "isa", lambda: isa)
    monkeypatch.setattr(_kernels, "_MOST_TOKENS", _kernels._most_tokens())
    layer = nn.Linear(WIDTH, HIDDEN).requires_grad_(False)
    ot.patch(layer, linear=True)
    ran = events(layer, torch.randn(tokens, WIDTH))
    assert (ran["ogive::matmul"], ran["aten::linear"]) == (ours, 1 - ours)


def test_the_report_says_which_layers_run_our_kernel():
    sizes = [(WIDTH, HIDDEN), (HIDDEN, 2), (2, WIDTH)]
    model = nn.Sequential(*(nn.Linear(*each) for each in sizes))
    report = ot.patch(model, linear=True)
    assert report.linear == {"0": "float32"}
    assert report.linear_left == dict.fromkeys("12", "it is too small for the kernel to be faster")
    assert events(step, model, "no_grad", tokens=12)["ogive::matmul"] == 1


def test_training_keeps_half_of_the_hidden_values(patched):
    x = torch.randn(TOKENS, WIDTH, requires_grad=True)
    assert (held_values(patched, x), held_values(Block(), x)) == (
        TOKENS * HIDDEN,
        2 * TOKENS * HIDDEN,
    )
