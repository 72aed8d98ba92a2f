"""`quantize`, and the layers that it makes."""

import contextlib
import copy
import gc
import pickle
import subprocess
import sys
import warnings
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_forms import events
from torch_int8 import assert_near, block, is_int8, quantized
from transformers.pytorch_utils import Conv1D

import ogive
import ogive.torch as ot
from ogive.torch import _quantize

pytestmark = pytest.mark.filterwarnings("error:the weight of")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("in_out", [False, True])
def test_a_layer_gives_numpys_bits(dtype, in_out):
    layer = (Conv1D(37, 70) if in_out else nn.Linear(70, 37)).to(dtype)
    nn.init.normal_(layer.bias)
    x = torch.randn(2, 3, 70, dtype=dtype)
    arrays = [tensor.detach().float().numpy() for tensor in (x, layer.weight, layer.bias)]
    weight = ogive.quantize_weight(arrays[1], "in_out" if in_out else "out_in")
    expected = torch.from_numpy(ogive.linear(arrays[0], weight, bias=arrays[2])).to(dtype)
    ours = quantized(layer)
    assert torch.equal(ours(x), expected)
    with torch.inference_mode():
        assert torch.equal(ours(x[1, 2]), expected[1, 2])
    assert (ours.weight.shape, ours.weight.dtype) == (layer.weight.shape, dtype)


def test_the_report_and_the_memory():
    model = block(192)
    floats = weakref.ref(model[0].weight)
    report = ot.quantize(model)
    assert floats() is None
    assert (report.linear, list(report.swapped)) == ({"0": "int8", "2": "int8"}, ["1"])
    assert report.bytes_before == 4 * (2 * 192 * 200 + 200)
    assert report.bytes_after == 4 * 200 + sum(model[i].weight_int8.nbytes for i in (0, 2))
    assert not report.tensors_left
    assert "{0,2}: int8\nMemory: 0.3 MB -> 0.1 MB (0.2 MB saved)" in repr(report)


def test_a_dropped_model_is_freed_at_once():
    model = quantized(block())
    stored = weakref.ref(model[0].weight_int8)
    gc.disable()
    try:
        del model
        assert stored() is None
    finally:
        gc.enable()


def test_layers_keep_their_identity_hooks_and_class():
    model, seen = block(), []
    first = model[0]
    first.register_forward_hook(lambda layer, _, y: seen.append((layer, type(y))))
    ot.quantize(model)
    model(torch.ones(64))
    assert seen == [(first, torch.Tensor)]
    assert isinstance(first, nn.Linear)
    assert repr(first) == "Int8Linear(in_features=64, out_features=200, bias=True)"


def test_quantizing_patching_and_unpatching_again_leave_int8_alone():
    model = quantized(block(), skip=["2"])
    stored = model[0].weight_int8
    ot.unpatch(model)
    assert ot.patch(model, ffn=True, linear=True).linear["0"] == "int8"
    assert ot.quantize(model).linear == {"0": "int8", "2": "int8"}
    assert model[0].weight_int8 is stored


@pytest.mark.parametrize(
    ("skip", "kept"),
    [
        ("head", ["head"]),
        (["body.1"], ["body.1.0", "body.1.2"]),
        (["2"], ["body.0.2", "body.1.2"]),
        (iter(["body.*.0", "head"]), ["body.0.0", "body.1.0", "head"]),
    ],
)
def test_skip(skip, kept):
    model = nn.ModuleDict({"body": nn.Sequential(block(), block()), "head": nn.Linear(64, 3)})
    report = ot.quantize(model, skip=skip)
    layers = {path: m for path, m in model.named_modules() if isinstance(m, nn.Linear)}
    assert [path for path, layer in layers.items() if not is_int8(layer)] == kept
    assert [path for path in layers if report.linear.get(path) != "int8"] == kept


@pytest.mark.parametrize(
    ("skip", "value", "error", "message"),
    [
        (["lm_head"], 0, ValueError, "skip has 'lm_head', but the model has no module"),
        ([nn.Linear], 0, TypeError, "skip takes the names of modules"),
        ([], torch.nan, ValueError, "2.weight holds a NaN or an infinity"),
        ([], -torch.inf, ValueError, "2.weight holds a NaN or an infinity"),
    ],
)
def test_a_refusal_changes_nothing(skip, value, error, message):
    model = block()
    model[2].weight.data[5, 7] = value
    text = repr(model)
    with pytest.raises(error, match=message):
        ot.quantize(model, skip=skip)
    assert repr(model) == text


def test_tied_weights():
    model = nn.Sequential(nn.Embedding(64, 64), *(nn.Linear(64, 64) for _ in range(3)))
    model[3].weight, model[2].weight = model[0].weight, model[1].weight
    ids = torch.arange(64)
    table, truth = model[0].weight.clone(), model(ids)
    report = ot.quantize(model)
    assert_near(model(ids), truth)
    assert torch.equal(model[0].weight, table)
    assert model[1].weight_int8 is model[2].weight_int8
    assert report.linear == {
        "1": "int8",
        "2": "int8",
        "3": "int8, and the floats remain as 0.weight",
    }
    model[3].weight = model[0].weight
    assert type(model[3]) is nn.Linear
    assert torch.equal(model[3](table), F.linear(table, table, model[3].bias))


def test_a_model_quantised_in_inference_mode_loads_afterwards():
    saved, x = quantized(block()), torch.randn(5, 64)
    model = block()
    with torch.inference_mode():
        ot.quantize(model)
    model.load_state_dict(saved.state_dict())
    assert torch.equal(model(x), saved(x))


FORK = """
import os, tempfile, signal, torch, ogive.torch as ot
from torch import nn
torch.set_num_threads(2)
def build(dtype):
    with torch.device("meta"):
        model = nn.Sequential(nn.Embedding(2000, 512), nn.Linear(512, 2048), nn.GELU())
    return model.to(dtype).to_empty(device="cpu").requires_grad_(False)
model = build(torch.float32)
for parameter in model.parameters():
    parameter.numpy().fill(0.5)
ot.quantize(model)
model.load_state_dict({"1.weight": model[1].weight_int8}, strict=False)
with tempfile.TemporaryDirectory() as folder:
    ot.save_quantized(model, folder + "/model")
    ot.load_quantized(loaded := build(torch.bfloat16), folder + "/model")
def run():
    y = model(torch.arange(256)) + loaded(torch.arange(256))
    return y @ y.T
for _ in range(2):  # before and after the parent has started its threads
    if os.fork() == 0:
        signal.alarm(60)
        run()
        os._exit(torch.get_num_threads())
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 2
    assert torch.equal(run(), run())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_can_run_the_model(monkeypatch):
    monkeypatch.delenv("KMP_INIT_AT_FORK", raising=False)  # which importing scikit-learn sets
    subprocess.run([sys.executable, "-c", FORK], check=True)


@pytest.mark.parametrize(
    ("delay", "progress", "shown"), [(0, True, 1), (0, False, 0), (60, True, 0)]
)
def test_progress(capsys, monkeypatch, delay, progress, shown):
    monkeypatch.setattr(_quantize, "_PROGRESS_DELAY_SECONDS", delay)
    ot.quantize(block(), progress=progress)
    assert ("Quantising: 100%" in capsys.readouterr().err) == shown


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("skip", [[], ["layers.0"]])
@torch.no_grad()
def test_pytorchs_transformer(skip):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 2, 96, batch_first=True), 2).eval()
    x, padding = torch.randn(2, 5, 64), torch.arange(5) >= torch.tensor([[5], [3]])
    truth = model(x, src_key_padding_mask=padding)
    report = ot.quantize(model, skip=skip)
    too_small = {f"{layer}.linear{i}" for layer in skip for i in (1, 2)}
    assert set(report.linear_left) == {f"layers.{i}.self_attn.out_proj" for i in (0, 1)} | too_small
    for each in (model, copy.deepcopy(model)):
        assert_near(each(x, src_key_padding_mask=padding), truth)  # which is zero at the padding
    ran = events(model, x, src_key_padding_mask=padding)
    assert ran["ogive::matmul_int8"] > 0 == ran["ogive::dequantize"]


def test_our_own_block():
    model, x = ot.FeedForward(64, gated=True), torch.randn(5, 64)
    assert_near(quantized(model)(x), model(x))


def test_a_forward_that_is_replaced_later_runs(monkeypatch):
    layer, x = quantized(nn.Linear(64, 8)), torch.randn(3, 64)
    y = layer(x)
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: -F.linear(x, self.weight, self.bias))
    assert torch.equal(layer(x), -y)


def test_other_ways_to_call_a_layer_give_the_same_bits():
    layer, x = quantized(nn.Linear(64, 8)), torch.randn(3, 64)
    assert torch.equal(layer(input=x), layer(x))
    assert torch.equal(F.linear(x, layer.weight.detach(), bias=layer.bias), layer(x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("method", ["to", "type"])
def test_a_change_of_type(dtype, method):
    model, x = block(), torch.randn(5, 64)
    ours = getattr(quantized(model), method)(dtype)
    assert x.to(ours[2].weight).dtype == ours[2].weight.dtype == dtype
    assert_near(ours(x.to(dtype)), model.to(dtype)(x.to(dtype)))


@pytest.mark.parametrize("leave", [False, True])
def test_a_parametrization_that_is_removed_again(leave):
    warnings.filterwarnings("ignore", "the weight of")
    layer, x = quantized(nn.Linear(64, 8)), torch.randn(3, 64)
    y = layer(x)
    nn.utils.parametrize.register_parametrization(layer, "weight", nn.Tanh())
    assert_near(layer(x), y)
    with contextlib.suppress(RuntimeError):  # leaving it would write to the weight
        nn.utils.parametrize.remove_parametrizations(layer, "weight", leave)
    assert (layer(x) - y).norm() < 0.03 * y.norm()


def test_autocast():
    model, x = block(), torch.randn(5, 64)
    with torch.autocast("cpu"):
        assert_near(quantized(model)(x), model(x))


def test_training_is_refused_but_for_later_layers():
    model, x = quantized(block(), skip=["2"]), torch.randn(5, 64)
    with pytest.raises(RuntimeError, match="int8 weights are for inference"):
        model(x).sum().backward()
    model[0].requires_grad_(False)
    model(x).sum().backward()
    assert model[2].weight.grad.any()


def test_a_gpu_is_refused():
    model, x = quantized(block()), torch.randn(5, 64)
    y = model(x)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        with pytest.raises(RuntimeError, match=r"0 has int8 weights.*CPU alone.*cuda"):
            model._apply(lambda tensor: torch.empty(tensor.shape, device="cuda"))
        on_gpu = nn.Linear(64, 4, bias=False)
        on_gpu.weight = nn.Parameter(torch.empty(4, 64, device="cuda"))
    assert torch.equal(model(x), y)
    with pytest.raises(ValueError, match=r"weight is on cuda.*CPU alone"):
        ot.quantize(on_gpu)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies(duplicate):
    model, x = quantized(block()), torch.randn(5, 64)
    y, weight, twin = model(x), model[0].weight.dequantize(), duplicate(model)
    del model
    assert torch.equal(twin(x), y)
    assert torch.equal(twin[0].weight.dequantize(), weight)


class Casting(nn.Module):
    """Reads a weight's type and shape, as T5 does, and perhaps its values."""

    def __init__(self, reads_values=False):
        super().__init__()
        self.block, self.reads_values = block(), reads_values

    def forward(self, x):
        weight = getattr(self.block[0], "weight")  # noqa: B009 (so that quantize does not see it)
        y = self.block(x.to(weight.dtype)) * weight.shape[0]
        return y @ weight.T.abs() if self.reads_values else y


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
@pytest.mark.usefixtures("fresh_compiler")
def test_compile(mode):
    model = quantized(Casting())
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    x = torch.randn(5, 64)
    with mode():
        compiled(x)
        with torch.profiler.profile() as profile:
            y = compiled(x)
        assert torch.equal(y, model(x))
    names = [event.name for event in profile.events()]
    assert (names.count("ogive::matmul_int8"), names.count("ogive::dequantize")) == (2, 0)
    if y.requires_grad:
        with pytest.raises(RuntimeError, match="int8 weights are for inference"):
            y.sum().backward()


@pytest.mark.parametrize("reads_values", [False, True])
def test_export(tmp_path, reads_values, caplog):
    if reads_values:
        warnings.filterwarnings("ignore", "the weight of")
    model, x = quantized(Casting(reads_values)), torch.randn(7, 64)
    program = torch.export.export(model, (x[:3],), dynamic_shapes=({0: torch.export.Dim("n")},))
    assert program.graph_module.code.count("ogive.linear") == 2
    torch.export.save(program, tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    assert "weights_only" not in caplog.text
    ot.unpatch(model)  # an exported program has PyTorch's activations
    assert torch.equal(loaded(x), model(x))
