"""FeedForward, beside the same layers called one after another."""

import copy
import pickle
import sys

import pytest
import torch
from torch import func, nn
from torch.nn import functional as F
from torch.profiler import profile
from torch_forms import (
    TEXTBOOK,
    assert_close,
    assert_same,
    events,
    saved_tensors,
    value_and_gradients,
)

import ogive.torch as ot
from ogive._bench.tensors import megabytes
from ogive.torch import _kernels

KINDS = {
    "plain": {},
    "gated": {"activation": "silu", "gated": True, "bias": False},
    "gated_biases": {"activation": "gelu_tanh", "gated": True, "out_features": 5},
    "recomputed": {"recompute": True, "chunk_tokens": 4},
    "gated_recomputed": {"gated": True, "recompute": True, "chunk_tokens": 4},
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def build(kind, dtype=torch.float64):
    """A block, and the textbook function of the same parameters."""
    block = ot.FeedForward(6, 10, dtype=dtype, **KINDS[kind])
    act = TEXTBOOK[KINDS[kind].get("activation", "gelu")]

    def textbook(x):
        hidden = act(block.up(x)) if block.gate is None else act(block.gate(x)) * block.up(x)
        return block.down(hidden)

    return block, textbook


def everything(function, block, x):
    trained = [tensor for tensor in (x, *block.parameters()) if tensor.requires_grad]
    return value_and_gradients(function, [x], trained)


@each_kind
@pytest.mark.parametrize("shape", [(6,), (3, 6), (2, 7, 6), (0, 6), (2, 0, 6)], ids=str)
def test_training(kind, shape):
    block, textbook = build(kind)
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    assert_close(everything(block, block, x), everything(textbook, block, x))


@each_kind
@pytest.mark.parametrize("trained", ["x", "up.weight", "down.weight", "down"])
def test_training_a_part(kind, trained):
    block, textbook = build(kind)
    for name, parameter in block.named_parameters():
        parameter.requires_grad_(name.startswith(trained))
    x = torch.randn(9, 6, dtype=torch.float64, requires_grad=trained == "x")
    assert_close(everything(block, block, x), everything(textbook, block, x))


@each_kind
@pytest.mark.parametrize("tokens", [0, 1, 7, 70])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_inference(kind, tokens, dtype):
    block, textbook = build(kind, dtype)
    x = torch.randn(6, tokens, 2, dtype=dtype).permute(2, 1, 0)
    with torch.inference_mode():
        found = block(x)
    assert found.dtype == dtype
    block.double()
    assert_close(found.double(), textbook(x.double()), 4 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("amx", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_16_bits_are_left_to_pytorch_on_a_processor_with_amx(amx, dtype, monkeypatch):
    monkeypatch.setattr(_kernels, "has_amx", lambda: amx)
    monkeypatch.setattr(_kernels._core, "isa", lambda: "avx512")
    monkeypatch.setattr(_kernels, "PRODUCT_TYPES", _kernels._product_types())
    block, _ = build("plain", dtype)
    with torch.no_grad():
        ran = events(block, torch.ones(3, 6, dtype=dtype))
    theirs = amx or sys.platform == "darwin"
    assert (ran["aten::linear"], ran["ogive::ffn"]) == ((2, 0) if theirs else (0, 1))


@each_kind
def test_the_result_may_be_overwritten(kind):
    block, textbook = build(kind)
    x = torch.randn(1, 3, 6, dtype=torch.float64, requires_grad=True)
    ours, theirs = (everything(lambda x, f=f: f(x).add_(1), block, x) for f in (block, textbook))
    assert_close(ours, theirs)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_an_exported_block_follows_autocast(mode):
    block, _ = build("gated_biases", torch.float32)
    x = torch.randn(9, 6, requires_grad=True)
    exported = torch.export.export(block, (x.detach(),)).module()
    with mode(), torch.autocast("cpu", torch.bfloat16):
        found, expected = exported(x), block(x)
    assert found.dtype == torch.bfloat16
    assert_same(found, expected)
    if found.requires_grad:
        assert_same(*(torch.autograd.grad(y.sum(), x) for y in (found, expected)))


def test_a_replaced_forward_of_the_class_is_called(monkeypatch):
    block, textbook = build("plain")
    monkeypatch.setattr(nn.Linear, "forward", lambda m, x: -F.linear(x, m.weight, m.bias))
    x = torch.randn(9, 6, dtype=torch.float64)
    assert_close(block(x), textbook(x))


def test_the_activations_options_apply():
    block = ot.FeedForward(6, 10, "swish", gated=True, beta=1.702, limit=0.5, up_offset=1.0)
    x = torch.randn(9, 6)
    gate, up = block.gate(x).clamp(max=0.5), block.up(x).clamp(-0.5, 0.5)
    expected = block.down(gate * torch.sigmoid(1.702 * gate) * (up + 1))
    assert_close(block(x), expected, 1e-6)
    with torch.no_grad():
        assert_close(block(x), expected, 1e-6)


@each_kind
def test_higher_derivatives(kind):
    block, _ = build(kind)
    x = torch.randn(5, 6, dtype=torch.float64, requires_grad=True)
    names = [name for name, _ in block.named_parameters()]

    def call(x, *parameters):
        return func.functional_call(block, dict(zip(names, parameters, strict=True)), x)

    inputs = (x, *block.parameters())
    assert torch.autograd.gradcheck(call, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(call, inputs, check_fwd_over_rev=True, fast_mode=True)


@each_kind
@pytest.mark.parametrize("transform", [func.vmap, func.jacrev, func.jacfwd, func.hessian])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_torch_func(kind, transform, mode):
    block, textbook = build(kind)
    x = torch.randn(2, 3, 6, dtype=torch.float64)
    with mode():
        assert_close(transform(block)(x), transform(textbook)(x), 1e-10)


@pytest.mark.usefixtures("fresh_compiler")
@each_kind
def test_compiling(kind):
    block, _ = build(kind, torch.float32)
    backend = "inductor" if kind == "gated" else "aot_eager"
    compiled = torch.compile(block, fullgraph=True, dynamic=True, backend=backend)
    for tokens in (5, 7):
        x = torch.randn(2, tokens, 6, requires_grad=True)
        assert_close(everything(compiled, block, x), everything(block, block, x), 1e-5)
        with torch.no_grad():
            assert_same(compiled(x), block(x))


@pytest.mark.parametrize("kind", ["plain", "gated", "gated_recomputed"])
def test_export_takes_any_number_of_tokens(kind):
    block, textbook = build(kind)
    x = torch.randn(9, 6, dtype=torch.float64, requires_grad=True)
    shapes = ({0: torch.export.Dim("tokens")},)
    exported = torch.export.export(block, (x[:3].detach(),), dynamic_shapes=shapes).module()
    assert_close(value_and_gradients(exported, [x]), value_and_gradients(textbook, [x]))


@each_kind
def test_autocast(kind):
    block, textbook = build(kind, torch.float32)
    x = torch.randn(9, 6, requires_grad=True)
    exact = everything(textbook, block, x)
    with torch.autocast("cpu", torch.bfloat16):
        with torch.no_grad():
            inferred = block(x)
        torch.clear_autocast_cache()
        y = block(x)
    found = everything(lambda _: y, block, x)
    assert y.dtype == inferred.dtype == torch.bfloat16
    assert {gradient.dtype for gradient in found[1:]} == {torch.float32}
    for ours, theirs in zip((inferred, *found), (exact[0], *exact), strict=True):
        assert (ours - theirs).norm() < 2 * torch.finfo(torch.bfloat16).eps * theirs.norm()


@pytest.mark.parametrize("recompute", [False, True])
def test_dropout_keeps_its_mask_for_backward(recompute):
    block = ot.FeedForward(6, 10, dropout=0.5, recompute=recompute, dtype=torch.float64)
    x = torch.randn(5, 6, dtype=torch.float64, requires_grad=True)
    assert not torch.equal(block(x), block(x))
    assert torch.autograd.gradcheck(lambda x: (torch.manual_seed(1), block(x))[1], [x])
    assert_close(block.eval()(x), block.down(F.gelu(block.up(x))))


def _saved_values(function, block, x):
    weights = {parameter.data_ptr() for parameter in block.parameters()}
    storages = [tensor.untyped_storage() for tensor in saved_tensors(function, x)]
    sizes = {s.data_ptr(): s.nbytes() for s in storages if s.data_ptr() not in weights}
    return sum(sizes.values()) // x.itemsize


@pytest.mark.parametrize(("gated", "hidden_tensors"), [(False, 1), (True, 2)])
def test_it_saves_half_of_the_hidden_values_that_pytorch_does(gated, hidden_tensors):
    block, x = ot.FeedForward(6, 10, gated=gated), torch.randn(50, 6, requires_grad=True)

    def eager(x):
        return block.down(F.gelu(block.gate(x)) * block.up(x) if gated else F.gelu(block.up(x)))

    assert _saved_values(block, block, x) == 50 * (6 + 10 * hidden_tensors)
    assert _saved_values(eager, block, x) == 50 * (6 + 20 * hidden_tensors)
    block.recompute = True
    assert _saved_values(block, block, x) == 50 * 6


@pytest.mark.parametrize(("gated", "hidden_tensors"), [(False, 2), (True, 4)])
def test_the_most_hidden_tensors_that_backward_holds(gated, hidden_tensors):
    block, x = ot.FeedForward(2, 1000, gated=gated), torch.randn(250, 2, requires_grad=True)
    _, peak = megabytes(lambda: block(x).sum().backward())  # each of them is one megabyte
    assert peak == pytest.approx(hidden_tensors, abs=0.1)


def test_recomputing_never_makes_a_whole_hidden_tensor():
    block = ot.FeedForward(4, 512, gated=True, recompute=True, chunk_tokens=16)
    x = torch.randn(100, 4, requires_grad=True)
    with profile(profile_memory=True) as profiler:
        block(x).sum().backward()
    assert max(event.self_cpu_memory_usage for event in profiler.events()) <= 2 * 16 * 512 * 4


def test_recomputing_repeats_only_the_first_product():
    counts = []
    for recompute in (False, True):
        block, x = ot.FeedForward(4, recompute=recompute), torch.randn(9, 4, requires_grad=True)
        y = block(x).sum()
        with profile() as profiler:
            y.backward()
        counts.append(sum(event.name.endswith("mm") for event in profiler.events()))
    assert counts == [4, 5]


@pytest.mark.parametrize("kind", ["gated", "recomputed"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_hooked_or_wrapped_layer_is_called(kind, mode):
    block, textbook = build(kind)
    x = torch.randn(9, 6, dtype=torch.float64)
    with mode():
        with block.up.register_forward_hook(lambda _, __, y: 2 * y):
            assert_close(block(x), textbook(x))
        nn.utils.parametrizations.weight_norm(block.down)
        assert_close(block(x), textbook(x))


@each_kind
def test_copies_and_meta_tensors(kind):
    block, _ = build(kind)
    x = torch.randn(9, 6, dtype=torch.float64)
    for other in (copy.deepcopy(block), pickle.loads(pickle.dumps(block))):
        assert_same(other(x), block(x))
    expected = [tensor.shape for tensor in everything(block, block, x)]
    assert [
        tensor.shape for tensor in everything(block.to("meta"), block, x.to("meta"))
    ] == expected


def test_the_width_rule():
    assert ot.gated_width(3072) == 2048
    assert ot.gated_width(4 * 4096, 256) == 11008  # Llama 2's
    assert ot.gated_width(4 * 2048, 256) == 5632
    assert ot.FeedForward(768).up.out_features == 3072
    assert ot.FeedForward(768, gated=True).up.out_features == 2048


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ot.gated_width(10, 0), ValueError, "multiple_of must be a positive integer"),
        (lambda: ot.FeedForward(4, 2.5), ValueError, "hidden_features must be a positive integer"),
        (lambda: ot.FeedForward(4, 8, "swiglu"), ValueError, "unknown activation 'swiglu'"),
        (lambda: ot.FeedForward(4, 8, nn.GELU()), ValueError, "unknown activation GELU"),
        (lambda: ot.FeedForward(4, limit=1.0), TypeError, "only to gated forms"),
        (lambda: ot.FeedForward(4, chunk_tokens=8), ValueError, "only with recompute"),
        (lambda: ot.FeedForward(4)(torch.ones(2, 5)), ValueError, r"\(2, 5\).*\(16, 4\)"),
        (lambda: ot.FeedForward(4)(torch.ones(4).double()), RuntimeError, "dtype"),
        (lambda: ot.FeedForward(4, recompute=True)([1.0]), TypeError, "must be .*ensor, not list"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
