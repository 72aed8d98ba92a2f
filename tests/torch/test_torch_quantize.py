"""`quantize`, and the layers that it makes."""

import contextlib
import copy
import gc
import pickle
import weakref

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F
from transformers.pytorch_utils import Conv1D

import ogive
import ogive.torch as ot
from ogive.torch import _quantize

pytestmark = pytest.mark.filterwarnings("error:the weight of")


def block(width=64):
    return nn.Sequential(nn.Linear(width, 200), nn.GELU(), nn.Linear(200, width, bias=False))


def quantized(model, **options):
    ot.quantize(model := copy.deepcopy(model), **options)
    return model


def assert_near(result, truth):
    """Each rounding to int8 is off by under 1 % of a product's size. A wrong weight is by 100 %."""
    assert (result.shape, result.dtype) == (truth.shape, truth.dtype)
    assert 0 < (result - truth).double().norm() < 0.03 * truth.double().norm()


def is_int8(layer):
    return hasattr(layer, "weight_int8")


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


@pytest.mark.parametrize(
    ("delay", "progress", "shown"), [(0, True, 1), (0, False, 0), (60, True, 0)]
)
def test_progress(capsys, monkeypatch, delay, progress, shown):
    monkeypatch.setattr(_quantize, "_PROGRESS_DELAY_SECONDS", delay)
    ot.quantize(block(), progress=progress)
    assert ("Quantising: 100%" in capsys.readouterr().err) == shown


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_what_is_not_a_plain_product_is_left():
    model = nn.Sequential(Doubling(8, 8), *(nn.Linear(8, 8) for _ in range(3)))
    model[1].forward = lambda x: x
    nn.utils.parametrizations.weight_norm(model[2])
    model[3].double().register_forward_pre_hook(lambda _, inputs: inputs[0].double())
    x = torch.randn(3, 8)
    truth = model(x)
    assert list(ot.quantize(model).linear_left) == ["0", "1", "2", "3"]
    assert torch.equal(model(x), truth)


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
    assert_near(model(x, src_key_padding_mask=padding)[~padding], truth[~padding])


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


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "read", [lambda w: w.T, lambda w: torch.cat([w, w]), lambda w: w.data[3:], lambda w: w.double()]
)
def test_a_weight_that_is_read_has_its_values(mode, read):
    model = nn.Sequential(nn.Linear(64, 8), Conv1D(64, 8))
    for index, (ours, theirs) in enumerate(zip(quantized(model), model, strict=True)):
        with mode(), pytest.warns(RuntimeWarning, match=f"weight of {index} is being read"):
            assert_near(read(ours.weight), read(theirs.weight))
        assert_near(ours.weight.dequantize(), theirs.weight)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "write",
    [
        nn.init.normal_,
        lambda w: w.data.mul_(2),
        lambda w: w.__setitem__(0, 1),
        lambda w: setattr(w, "data", torch.ones(8, 64)),
        lambda w: torch.ones(8, 64, out=w),
    ],
)
def test_a_weight_cannot_be_written(mode, write):
    layer = quantized(nn.Linear(64, 8))
    with mode(), pytest.raises(RuntimeError, match="cannot be changed in place"):
        write(layer.weight)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("method", ["to", "type"])
def test_a_change_of_type(dtype, method):
    model, x = block(), torch.randn(5, 64)
    ours = getattr(quantized(model), method)(dtype)
    assert x.to(ours[2].weight).dtype == ours[2].weight.dtype == dtype
    assert_near(ours(x.to(dtype)), model.to(dtype)(x.to(dtype)))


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
        on_gpu = nn.Linear(4, 4, bias=False)
        on_gpu.weight = nn.Parameter(torch.empty(4, 4, device="cuda"))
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


SIZES = {"vocab_size": 96, "bos_token_id": 0, "eos_token_id": None, "pad_token_id": 0}
CONFIGS = {
    "gpt2": {"n_embd": 64, "n_layer": 1, "n_head": 2},
    "llama": {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "head_dim": 2},
    "t5": {"d_model": 64, "d_ff": 96, "num_layers": 1, "decoder_start_token_id": 0},
}


def tiny(family):
    config = transformers.AutoConfig.for_model(family, **SIZES, **CONFIGS[family])
    kind = "AutoModelForSeq2SeqLM" if family == "t5" else "AutoModelForCausalLM"
    return getattr(transformers, kind).from_config(config).eval()


@pytest.mark.parametrize("family", CONFIGS)
def test_generate(family):
    model, ids = tiny(family), torch.tensor([[5, 17, 42]])
    options = {"max_new_tokens": 4, "return_dict_in_generate": True, "output_logits": True}
    truth = model.generate(ids, **options)
    report = ot.quantize(model)
    assert not report.linear_left
    assert all(text.startswith("int8") for text in report.linear.values())
    result = model.generate(ids, **options)
    assert_near(result.logits[0], truth.logits[0])
    assert len(result.logits) == 4


class Casting(nn.Module):
    """Reads a weight's type and shape, as T5 does, and perhaps its values."""

    def __init__(self, reads_values=False):
        super().__init__()
        self.block, self.reads_values = block(), reads_values

    def forward(self, x):
        weight = self.block[0].weight
        y = self.block(x.to(weight.dtype)) * weight.shape[0]
        return y @ weight.T if self.reads_values else y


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
def test_export(tmp_path, reads_values):
    model, x = quantized(Casting(reads_values)), torch.randn(7, 64)
    with pytest.warns(RuntimeWarning) if reads_values else contextlib.nullcontext():
        program = torch.export.export(model, (x[:3],), dynamic_shapes=({0: torch.export.Dim("n")},))
        ot.unpatch(model)  # an exported program has PyTorch's activations
        y = model(x)
    assert program.graph_module.code.count("ogive.linear") == 2
    assert ("ogive.dequantize" in program.graph_module.code) == reads_values
    torch.export.save(program, tmp_path / "model.pt2")
    assert torch.equal(torch.export.load(tmp_path / "model.pt2").module()(x), y)
