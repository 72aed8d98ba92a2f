"""opcheck, torch.compile, torch.export, tracing and ONNX."""

import io

import pytest
import torch
from torch import nn
from torch_forms import CASES, FUSED, PLAIN, assert_close, assert_same, each, value_and_gradients

import ogive.torch as ot
from ogive.torch._form import Form

pytestmark = pytest.mark.usefixtures("fresh_compiler")


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def _tensor(*shape, grad=True):
    return torch.randn(shape, requires_grad=grad)


def _samples():
    x, none, seed = _tensor(3, 4), (None,) * 5, torch.tensor(5)
    packed = Form("silu", layout="interleaved", limit=1.0)
    last = torch.randn(2, 4, 3, 6).to(memory_format=torch.channels_last).requires_grad_()
    weights = _tensor(6, 4), _tensor(6, 4), _tensor(4, 6), _tensor(6), None, _tensor(4)
    fixed = [None if t is None else t.detach() for t in (x, *weights)]
    gradient = (*(_tensor(3, 4, grad=False) for _ in range(3)), fixed[-1], *none[:3])
    return {
        "plain": ("forward", (x, *none, *Form("gelu"))),
        "packed": ("forward", (last, None, _tensor(6), *none[:3], *packed)),
        "dropout": ("forward", (x, _tensor(3, 4), *none[:3], seed, *Form("mish", dropout=0.5))),
        "backward": ("backward", (*gradient, *Form("gelu")[:-2], True)),
        "derivative": ("derivative", (x, None, "swish", 2.0, 1)),
        "training": ("feed_forward", (x, *weights, None, *Form("silu"))),
        "inference": ("feed_forward", (*fixed, None, *Form("silu"))),
    }


@pytest.mark.parametrize("sample", _samples())
def test_opcheck(sample):
    name, arguments = _samples()[sample]
    results = torch.library.opcheck(getattr(torch.ops.ogive, name).default, arguments)
    assert set(results.values()) == {"SUCCESS"}


def _all_forms(x, up, row):
    packed = ot.swiglu(x, beta=1.702, layout="interleaved", bias=row, limit=1.5, up_offset=1.0)
    gated = ot.geglu(x.T, up.T, "tanh").T + ot.prelu(x, row)
    return torch.cat([ot.gelu(x, bias=row), packed, gated, ot.silu(up * 2, inplace=True)], 1)


def test_inductor_compiles_one_graph_for_all_shapes():
    compiled = torch.compile(_all_forms, fullgraph=True, dynamic=True)
    for stance, rows, cols in (("default", 3, 8), ("fail_on_recompile", 17, 12)):
        inputs = _tensor(rows, cols), _tensor(rows, cols), _tensor(cols)
        with torch.compiler.set_stance(stance):
            found = value_and_gradients(compiled, inputs)
        assert_close(found, value_and_gradients(_all_forms, inputs), 1e-5)


@each(["gelu", *FUSED])
def test_compiling_changes_no_bit(case):
    inputs = case.inputs(torch.float32)
    compiled = torch.compile(case.ours, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same(value_and_gradients(compiled, inputs), value_and_gradients(case.ours, inputs))


@pytest.mark.parametrize("dynamic", [None, True])
def test_each_compiled_call_uses_its_own_scalar(dynamic):
    def clamped(x, limit):
        return ot.swiglu(x, x, limit=limit)

    x, compiled = 3 * torch.randn(20), torch.compile(clamped, fullgraph=True, dynamic=dynamic)
    for limit in (0.5, 1.0, 2.0, 0.5):
        assert_same(compiled(x, limit), clamped(x, limit))


def test_a_compiled_module_follows_its_attributes():
    module, x = ot.ELU(), torch.randn(9)
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    for module.alpha in (1.0, 2.0, 3.0):
        assert_same(compiled(x), ot.elu(x, module.alpha))


def test_compiled_dropout_draws_afresh_and_backward_uses_the_same_mask():
    module = ot.Activation("identity", dropout=0.5)
    compiled, x = torch.compile(module, fullgraph=True), torch.ones(200, requires_grad=True)
    torch.manual_seed(1)
    first, second = compiled(x), compiled(x)
    assert not torch.equal(first, second)
    assert_same(torch.autograd.grad(first.sum(), x)[0], first)
    torch.manual_seed(1)
    assert_same(compiled(x), first)
    assert_same(compiled.eval()(x), x)


def test_compiling_a_transform():
    x = torch.randn(4, 5, dtype=torch.float64)
    ours, theirs = (
        torch.func.vmap(torch.func.grad(lambda x, f=f: f(x).sum())) for f in CASES["gelu"][:2]
    )
    assert_close(torch.compile(ours, fullgraph=True, backend="aot_eager")(x), theirs(x))


@pytest.mark.parametrize("strict", [False, True])
def test_export_saves_loads_and_trains(strict):
    rows = {0: torch.export.Dim("rows")}
    example = tuple(torch.randn(shape) for shape in ((3, 8), (3, 8), (8,)))
    program = torch.export.export(
        Calls(_all_forms), example, dynamic_shapes=((rows, rows, None),), strict=strict
    )
    assert "ogive.forward" in program.graph_module.code
    file = io.BytesIO()
    torch.export.save(program, file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    inputs = _tensor(7, 8), _tensor(7, 8), _tensor(8)
    assert_same(value_and_gradients(loaded, inputs), value_and_gradients(_all_forms, inputs))


@pytest.mark.parametrize("tracer", ["fx", "jit"])
def test_tracers_record_the_call(tracer):
    if tracer == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this version of PyTorch has no torch.jit.trace")
    model = nn.Sequential(ot.GELU("tanh"), ot.SiLU(inplace=True), ot.FeedForward(4, gated=True))
    x = torch.randn(5, 4)
    traced = torch.fx.symbolic_trace(model) if tracer == "fx" else torch.jit.trace(model, x[:2])
    assert_close(traced(x), model(x), 1e-6)


def _in_onnx_runtime(module, example, inputs, **options):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    program = torch.onnx.export(module.eval(), example, dynamo=True, verbose=False, **options)
    model = program.model_proto
    assert {node.domain for node in model.graph.node} == {""}
    session = runtime.InferenceSession(model.SerializeToString())
    feed = {name.name: x.numpy() for name, x in zip(session.get_inputs(), inputs, strict=True)}
    return model, [torch.from_numpy(y) for y in session.run(None, feed)]


@each(PLAIN)
def test_onnx_keeps_each_activation(case):
    inputs = case.inputs(torch.float32, requires_grad=False)
    _, (found,) = _in_onnx_runtime(Calls(case.ours), inputs, inputs)
    assert_close(found, case.ours(*inputs), 2e-6)


def test_onnx_keeps_every_fused_form():
    cases = {"gelu": PLAIN["gelu"], **FUSED}
    inputs = {name: case.inputs(torch.float32, requires_grad=False) for name, case in cases.items()}
    flat = tuple(tensor for tensors in inputs.values() for tensor in tensors)

    def everything(*tensors):
        given = iter(tensors)
        return [case.ours(*[next(given) for _ in case.shapes]) for case in cases.values()]

    model, found = _in_onnx_runtime(Calls(everything), flat, flat)
    assert_close(found, everything(*flat), 2e-6)
    gelus = [node for node in model.graph.node if node.op_type == "Gelu"]
    assert {node.attribute[0].s for node in gelus} == {b"none", b"tanh"}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_onnx_takes_blocks_and_dynamic_shapes(mode):
    patched = nn.Sequential(nn.Linear(4, 8), nn.GELU("tanh"), nn.Linear(8, 4))
    assert ot.patch(patched, ffn=True).fused
    model, x = nn.Sequential(patched, ot.FeedForward(4, gated=True)), 3 * torch.randn(9, 4)
    with mode():
        _, found = _in_onnx_runtime(model, (x[:3],), (x,), dynamic_shapes=({0: "rows"},))
        assert_close(found[0], model(x), 2e-6)
