"""patch(model, ffn=True) on blocks that are written in many ways."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import func, nn
from torch.nn import functional as F
from torch.nn.utils import prune
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch_forms import assert_close, held_values, products, saved_tensors, value_and_gradients

import ogive.torch as ot

pytestmark = pytest.mark.usefixtures("any_size")


class Block(nn.Module):
    """Has the parts for many blocks, and no forward."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.packed = nn.Linear(4, 6), nn.Linear(4, 6, False), nn.Linear(4, 12)
        self.act, self.norm, self.drop = nn.GELU("tanh"), nn.LayerNorm(6), nn.Dropout(0.5)
        self.down = nn.Linear(6, 4)


def build(steps):
    return type("Block", (Block,), {"forward": steps})()


def plain(m, x):
    return m.down(m.act(m.a(x)))


def gated(m, x):
    return m.down(m.act(m.a(x)) * m.b(x))


def gate_first(m, x):
    gate, up = m.packed(x).chunk(2, dim=-1)
    return m.down(up * m.act(gate))


def gate_second(m, x):
    up, gate = torch.split(m.packed(x), 6, dim=-1)
    return m.down(up * m.act(gate))


def interleaved(m, x):
    both = m.packed(x)
    return m.down(m.act(both[..., ::2]) * both[..., 1::2])


def pair(steps, dtype=torch.float64):
    """A patched block, the report, and an unpatched copy."""
    block = build(steps).to(dtype).eval()
    original = copy.deepcopy(block)
    return block, ot.patch(block, ffn=True), original


def outcome(model, call=None):
    torch.manual_seed(1)
    x = torch.randn(2, 5, 4, dtype=[*model.parameters()][-1].dtype, requires_grad=True)
    model.zero_grad()
    y = (model if call is None else call)(x * 3)
    y.sin().sum().backward()
    with torch.no_grad():
        inferred = (model if call is None else call)(x * 3)
    return y, inferred, x.grad, [parameter.grad for parameter in model.parameters()]


def kept(m, x):
    hidden = m.hidden = m.act(m.a(x))
    return m.down(hidden)


def overwritten(m, x):
    x = x.clone()
    hidden = m.act(m.a(x.detach().clone() if torch.is_grad_enabled() else x))
    x.zero_()
    return m.down(hidden)


def reused(m, x):
    hidden = m.act(m.a(x))
    return m.down(hidden) + hidden.mean()


def functional(m, x):
    return m.down(F.silu(m.b(x), inplace=True).mul(m.a(x)))


def stock(m, x):
    return m.down(F.gelu(m.a(x), approximate="tanh"))


def glu(m, x):
    return m.down(F.glu(m.packed(x)))


def up_first(m, x):
    return m.down(m.a(x) * m.act(m.b(x)))


def dropout(m, x):
    return m.down(m.drop(m.act(m.a(x))))


def residual(m, x):
    return x + 0.5 * m.down(m.act(m.a(F.layer_norm(x if x.ndim == 3 else x[None], (4,)))))


def normalised(m, x):
    return m.down(m.norm(m.act(m.a(x))))


TEXTS = {
    **dict.fromkeys([plain, kept, overwritten, reused], "a -> gelu_tanh -> down"),
    **dict.fromkeys([dropout, residual, normalised], "a -> gelu_tanh -> down"),
    **dict.fromkeys([gated, up_first], "a and b -> gelu_tanh -> down"),
    **dict.fromkeys([gate_first, gate_second, interleaved], "packed -> gelu_tanh -> down"),
    stock: "a -> gelu -> down",
    functional: "a and b -> silu -> down",
    glu: "packed -> glu -> down",
}


@pytest.mark.parametrize("steps", TEXTS)
def test_a_patched_block_computes_what_it_did(steps):
    block, report, original = pair(steps)
    assert report.fused == {"": TEXTS[steps]}
    assert_close(outcome(block), outcome(original))
    assert_close(outcome(block.train()), outcome(original.train()))
    x = torch.randn(2, 5, 4)
    assert products(block.eval().float(), x) == len(report.linear_left) > 1
    with torch.no_grad():
        assert_close(block(x), original.eval()(x.double()).float(), 1e-6)


def test_a_wrong_guess_is_harmless():
    block, report, original = pair(lambda m, x: m.down(m.act(m.a(x)) * 2 + m.b(-x)), torch.float32)
    assert list(report.linear) == ["a", "b", "down"]
    assert_close(outcome(block), outcome(original), 1e-5)


def test_a_block_with_no_source_is_known_by_its_sizes():
    scope = {}
    exec("def forward(self, x): return self.down(self.act(self.up(x)))", scope)
    block = type("Typed", (nn.Module,), {"forward": scope["forward"]})()
    block.down, block.up, block.act = nn.Linear(6, 4), nn.Linear(4, 6), nn.GELU()
    assert ot.patch(block, ffn=True).fused == {"": "up -> gelu -> down"}


def test_attention_is_not_listed_as_a_block():
    class Mixer(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.gate, self.proj = nn.Linear(4, 12), nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            mixed = F.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1))
            return self.proj(mixed * self.gate(x).sigmoid())

    report = ot.patch(Mixer(), ffn=True)
    assert report.fused == report.unfused == report.linear == {}


class LowRank(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.in_features = base, base.in_features
        self.update = nn.Parameter(torch.ones_like(base.weight))

    @property
    def weight(self):
        return self.base.weight

    def forward(self, x):
        return self.base(x) + F.linear(x, self.update)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Quantised(nn.Linear):
    def forward(self, x):
        return F.linear(x, self.weight.to(x.dtype), self.bias)


def quantise(m):
    m.a.__class__ = Quantised
    m.a.weight = nn.Parameter((9 * m.a.weight).to(torch.int8), requires_grad=False)


CHANGES = {
    "low_rank": (lambda m: setattr(m, "a", LowRank(m.a)), "a wraps other layers"),
    "subclass": (lambda m: setattr(m.down, "__class__", Doubled), None),
    "quantised": (quantise, "a has no matrix of floats"),
    "own_forward": (lambda m: setattr(m.a, "forward", m.b.forward), "has had its forward replaced"),
    "pruned": (lambda m: prune.l1_unstructured(m.a, "weight", 0.5), "a computes its weight"),
    "pruned_bias": (lambda m: prune.l1_unstructured(m.a, "bias", 0.5), "a computes its weight"),
    "weight_norm": (lambda m: nn.utils.parametrizations.weight_norm(m.b), "b computes its weight"),
    "hook": (lambda m: m.b.register_forward_hook(lambda _, __, y: -y), None),
    "pre_hook": (lambda m: m.down.register_forward_pre_hook(lambda _, x: -x[0]), None),
    "hooked_activation": (lambda m: m.act.register_forward_hook(lambda *a: -a[2]), None),
}


@pytest.mark.parametrize(("change", "reason"), CHANGES.values(), ids=CHANGES)
def test_a_changed_layer_is_always_called(change, reason):
    block, _, original = pair(gated, torch.float32)
    change(block)
    change(original)
    assert_close(outcome(block), outcome(original), 1e-5)
    report = ot.patch(block, ffn=True)
    assert reason in report.unfused[""] if reason else report.fused
    assert_close(outcome(block), outcome(original), 1e-5)


EDITS = {
    "in_place": lambda m: m.a.weight.data.mul_(2),
    "new_parameter": lambda m: setattr(m.down, "weight", nn.Parameter(m.b.weight.detach().T)),
    "new_bias": lambda m: setattr(m.b, "bias", m.a.bias),
    "new_layer": lambda m: setattr(m, "a", m.b),
    "new_activation": lambda m: setattr(m, "act", nn.Softplus()),
    "new_form": lambda m: setattr(m.act, "approximate", "none"),
    "loaded": lambda m: m.load_state_dict({k: -v for k, v in m.state_dict().items()}, assign=True),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_later_edits_take_effect(edit):
    block, _, original = pair(gated, torch.float32)
    outcome(block)
    edit(block)
    edit(original)
    assert_close(outcome(block), outcome(original), 1e-5)


def test_a_model_on_meta_can_be_patched_and_then_loaded():
    with torch.device("meta"):
        block = build(gated)
    assert ot.patch(block, ffn=True).fused
    original = build(gated).double()
    block.load_state_dict(copy.deepcopy(original).state_dict(), assign=True)
    assert_close(outcome(block), outcome(original))


def test_a_global_hook_sees_every_layer():
    block, seen = pair(plain)[0], []
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        block(torch.ones(4, dtype=torch.float64))
    assert seen == [block.a, block.act, block.down, block]


@pytest.mark.parametrize(
    ("steps", "hidden"), [(plain, 6), (stock, 6), (gated, 12), (gate_first, 12)]
)
def test_training_keeps_only_the_pre_activations(steps, hidden):
    block, _, original = pair(steps)
    x = torch.randn(50, 4, dtype=torch.float64, requires_grad=True)
    assert held_values(block, x) == 50 * hidden
    assert held_values(original, x) == 50 * 2 * hidden


@pytest.mark.parametrize(("steps", "layer"), [(plain, "a"), (gated, "a"), (gated, "b")])
@pytest.mark.parametrize("write", [torch.zero_, torch.neg_, lambda t: t.copy_(t.flip(-1))])
def test_backward_notices_a_write_that_autograd_cannot_see(steps, layer, write):
    block, results = pair(steps)[0], []
    getattr(block, layer).register_forward_hook(lambda _, __, y: results.append(y))
    y = block(torch.randn(50, 4, dtype=torch.float64))
    write(results[0].data)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_users_hooks_are_not_given_the_hidden_tensor():
    block, _, original = pair(plain)
    x = torch.randn(50, 4, dtype=torch.float64, requires_grad=True)
    assert [t.shape[1] for t in saved_tensors(block, x) if len(t) == 50] == [4, 6]
    with torch.autograd.graph.save_on_cpu():
        assert_close(outcome(block), outcome(original))


@pytest.mark.parametrize("steps", [plain, gated])
def test_second_derivatives_through_a_recomputed_tensor(steps):
    block, x = pair(steps)[0], torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    names = [name for name, _ in block.named_parameters()]

    def call(x, *parameters):
        return func.functional_call(block, dict(zip(names, parameters, strict=True)), x)

    assert torch.autograd.gradgradcheck(call, (x, *block.parameters()), fast_mode=True)


WRAPPERS = {
    "vmap": func.vmap,
    "jvp": lambda f: lambda x: func.jvp(f, (x,), (x.cos(),))[1],
    "grad": lambda f: func.grad(lambda x: f(x).square().sum()),
    "checkpoint": lambda f: lambda x: checkpoint(f, x, use_reentrant=False),
    "compile": lambda f: torch.compile(f, fullgraph=True, dynamic=True, backend="aot_eager"),
    "export": lambda f: torch.export.export(f, (torch.ones(2, 5, 4),)).module(),
    "fx": torch.fx.symbolic_trace,
}


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("steps", [plain, gate_first])
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_transforms(steps, wrap):
    block, _, original = pair(steps, torch.float32)
    assert_close(outcome(block, wrap(block)), outcome(original, wrap(original)), 1e-5)


@pytest.mark.usefixtures("fresh_compiler")
def test_compiled_inference_runs_our_kernels_and_training_the_compilers():
    (block, _, original), graphs = pair(gated, torch.float32), []
    compiled = torch.compile(block, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    assert_close(outcome(compiled), outcome(original), 1e-5)
    assert [graph.code.count("ops.ogive.") for graph in graphs] == [0, 4]


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("edit", ["new_parameter", "new_activation", "new_form"])
def test_edits_after_compiling_take_effect(edit):
    block, _, original = pair(gated, torch.float32)
    compiled = torch.compile(block, fullgraph=True, backend="eager")
    outcome(compiled)
    EDITS[edit](block)
    EDITS[edit](original)
    assert_close(outcome(compiled), outcome(original), 1e-5)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_autocast(mode):
    block, _, original = pair(gated)
    x = torch.randn(50, 4)
    with mode(), torch.autocast("cpu", torch.bfloat16):
        y = block.float()(x)
    assert y.dtype == torch.bfloat16
    assert_close(y.double(), original(x.double()), 2 * torch.finfo(y.dtype).eps)


def test_a_default_device_leaves_our_kernels_on():
    block, x = pair(plain, torch.float32)[0], torch.randn(3, 4)
    with torch.device("cpu"):
        assert products(block, x) == 2


@pytest.mark.parametrize("base", [TorchFunctionMode, TorchDispatchMode])
def test_a_mode_sees_what_it_would_in_the_unpatched_model(base):
    def note(self, function, _, args=(), kwargs=None):
        seen[-1].append(str(function))
        return function(*args, **(kwargs or {}))

    name = "__torch_function__" if base is TorchFunctionMode else "__torch_dispatch__"
    (block, _, original), x, seen = pair(gated, torch.float32), torch.randn(3, 4), []
    for model in (block, original):
        seen.append([])
        with torch.no_grad(), type("Noting", (base,), {name: note})():
            model(x)
    assert seen[0] == seen[1]


def test_threads_may_share_a_model():
    block, inputs = pair(gated)[0], torch.randn(64, 9, 4, dtype=torch.float64)
    with ThreadPoolExecutor(4) as pool:
        assert_close(torch.stack(list(pool.map(block, inputs))), block(inputs))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
def test_a_call_leaves_nothing_for_the_garbage_collector(mode):
    block, x = pair(gate_first, torch.float32)[0], torch.randn(9, 4)
    references = [weakref.ref(each) for each in (x.untyped_storage(), block, block.down)]
    gc.disable()
    try:
        with mode():
            block(x)
        del x, block
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_a_deep_sequence_is_patched_block_by_block():
    layers = [m for _ in range(4) for m in (nn.Linear(4, 4), nn.SiLU(inplace=True))]
    model, x = nn.Sequential(*layers), torch.randn(3, 4, requires_grad=True)
    expected = value_and_gradients(model, [x])
    assert ot.patch(model, ffn=True).fused == {"": "0 -> silu -> 2; 2 -> silu -> 4; 4 -> silu -> 6"}
    assert products(model, x) == 4
    assert_close(value_and_gradients(model, [x]), expected, 1e-6)
    assert_close(model[:3](x), layers[2](F.silu(layers[0](x))), 1e-6)
