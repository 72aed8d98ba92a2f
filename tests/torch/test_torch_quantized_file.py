"""Saving and loading quantised models."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest
import safetensors
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn

import ogive.torch as ot
from ogive.torch import _quantize

# `Model` after `quantize`, written by save_quantized in version 1 of the format.
SAMPLE = Path(__file__).parents[1] / "stored/0.2/tied.safetensors"
IDS = torch.arange(20)


class Model(nn.Module):
    """Has tied weights, a layer with two names, and a buffer that a state_dict leaves out."""

    def __init__(self, width=70):
        super().__init__()
        self.table = nn.Embedding(20, width)
        self.up, self.down = nn.Linear(width, 24), nn.Linear(24, width, bias=False)
        self.head = nn.Linear(width, 20, bias=False)
        self.head.weight, self.again = self.table.weight, self.up
        self.register_buffer("offset", torch.arange(width) / 64, persistent=False)
        for parameter in self.parameters():
            steps = torch.arange(parameter.numel()).view(parameter.shape)
            parameter.data = (steps * steps % 61 - 30) / 64

    def forward(self, ids):
        return self.head(self.down(self.up(self.table(ids) + self.offset).relu()))


def quantized(**options):
    """With int8 weights in its narrow layer too, as the sample has."""
    with mock.patch.object(_quantize, "_LEAST_INPUTS", 0):
        ot.quantize(model := Model(), **options)
    return model


def unloaded(**options):
    with torch.device("meta"):
        return Model(**options)


@pytest.mark.parametrize("skip", [[], ["head"]])
def test_a_file_fills_a_model_on_the_meta_device(tmp_path, skip):
    path, saved, model = tmp_path / "model.safetensors", quantized(skip=skip), unloaded()
    ot.save_quantized(saved, path)
    report = ot.load_quantized(model, path)
    path.write_bytes(b"")
    assert torch.equal(model(IDS), saved(IDS))
    is_float = report.linear.get("head") != "int8"
    assert is_float == (model.head.weight is model.table.weight) == bool(skip)
    assert report.bytes_before == sum(t.nbytes for t in (*Model().parameters(), model.offset))


def test_the_stored_sample(tmp_path):
    ot.load_quantized(model := unloaded(), SAMPLE)
    truth = Model()(IDS)
    assert (model(IDS) - truth).norm() < 0.03 * truth.norm()


def test_floats_take_the_models_type(tmp_path):
    ot.save_quantized(quantized(), path := tmp_path / "model.safetensors")
    ot.load_quantized(model := unloaded().bfloat16(), path)
    assert torch.equal(model(IDS), quantized().bfloat16()(IDS))


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_transformers_on_the_meta_device(tmp_path, family):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=20, num_hidden_layers=1, is_decoder=True, **sizes
    )
    saved = transformers.AutoModelForCausalLM.from_config(config).eval()
    ot.quantize(saved)
    ot.save_quantized(saved, tmp_path / "model.safetensors")
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    ot.load_quantized(model, tmp_path / "model.safetensors")
    assert torch.equal(model(IDS[None]).logits, saved(IDS[None]).logits)


@pytest.mark.parametrize("way", ["copy", "assign", "to_empty"])
def test_a_state_dict(way):
    saved, model = quantized(), Model() if way == "copy" else unloaded()
    nn.init.normal_(model.down.weight)
    ot.quantize(model)
    if way == "to_empty":
        model.to_empty(device="cpu")
    state = saved.state_dict()
    assert list(state) == list(Model().state_dict())
    model.load_state_dict(state, assign=way == "assign")
    model.offset = saved.offset
    assert torch.equal(model(IDS), saved(IDS))
    assert len(state) == len(saved.state_dict())


def test_weights_that_were_never_loaded_are_refused(tmp_path):
    ot.quantize(model := unloaded())
    with pytest.raises(RuntimeError, match="int8 weights of up have not been loaded"):
        model.up(torch.ones(70))
    with pytest.raises(RuntimeError, match=r"Missing key.*up\.weight"):
        model.load_state_dict({})
    with pytest.raises(ValueError, match="is on the meta device"):
        ot.save_quantized(model, tmp_path / "model.safetensors")


@pytest.mark.parametrize("attribute", [lambda: torch.ones(3), lambda: {"a": [torch.ones(3)]}])
def test_a_tensor_that_no_file_holds_is_refused_by_name(attribute):
    with torch.device("meta"):
        model = Model()
        model.up.scale = attribute()
    with pytest.raises(ValueError, match=r"up\.scale is on the meta device"):
        ot.load_quantized(model, SAMPLE)
    assert all(parameter.is_meta for parameter in model.parameters())


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_tensors_that_pytorch_derives_from_parameters_are_restored(tmp_path):
    def build():
        normed = nn.utils.weight_norm(nn.Linear(64, 64))
        return nn.Sequential(nn.Linear(64, 64), normed, nn.LSTM(64, 8))

    ot.quantize(saved := build())
    ot.save_quantized(saved, tmp_path / "file")
    with torch.device("meta"):
        model = build()
    ot.load_quantized(model, tmp_path / "file")
    x = torch.randn(3, 64)
    assert torch.equal(model(x)[0], saved(x)[0])


@pytest.mark.skipif(os.name != "posix", reason="has no file modes")
def test_a_file_has_the_usual_mode_or_keeps_its_own(tmp_path):
    path, other = tmp_path / "model.safetensors", tmp_path / "other"
    other.touch()
    ot.save_quantized(quantized(), path)
    assert path.stat().st_mode == other.stat().st_mode
    path.chmod(0o640)
    ot.save_quantized(quantized(), path)
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_float_model_refuses_int8_weights():
    with pytest.raises(RuntimeError, match=r"size mismatch for up\.weight"):
        Model().load_state_dict(quantized().state_dict(), strict=False)


def changed(stored, index):
    stored = stored.clone()
    stored[index] += 1
    return stored


DAMAGE = {
    "truncated": (lambda state: state["down.weight"][:-1], r"has \d+ bytes, but"),
    "empty": (lambda state: state["down.weight"][:0], "has 0 bytes"),
    "newer": (lambda state: changed(state["down.weight"], 8), "version 3.*newer"),
    "a wrong code": (lambda state: changed(state["down.weight"], 900), "damaged at output"),
    "another layer's": (lambda state: state["up.weight"].clone(), "70 inputs.*layer has 24 and 70"),
    "integers": (lambda state: state["down.weight"].int(), "int32, and not the bytes"),
}


@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_damaged_weights_are_refused(tmp_path, damage, message):
    model = quantized()
    y, state = model(IDS), model.state_dict()
    with pytest.raises(RuntimeError, match=rf"down\.weight cannot be loaded: .*{message}"):
        model.load_state_dict(state | {"down.weight": damage(state)})
    assert torch.equal(model(IDS), y)

    with safetensors.safe_open(SAMPLE, "pt") as file:
        tensors = load_file(SAMPLE) | {"down.weight": damage(state).clone()}
        save_file(tensors, tmp_path / "bad", file.metadata())
    assert_refused(Model(), tmp_path / "bad", rf"down\.weight: .*{message}")


def assert_refused(model, path, message):
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    with pytest.raises(ValueError, match=f"cannot be loaded: .*{message}"):
        ot.load_quantized(model, path)
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "save_quantized did not write it"),
        ({"ogive": json.dumps({"version": 2})}, "version 2, which is newer"),
        ({"ogive": json.dumps({"version": 1, "aliases": {"a": "b"}})}, "metadata is damaged"),
        ({"ogive": "["}, "metadata is damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, metadata, message):
    save_file(load_file(SAMPLE), tmp_path / "bad", metadata)
    assert_refused(Model(), tmp_path / "bad", message)


@pytest.mark.parametrize("length", [0, 20, -1])
def test_a_truncated_file_is_refused(tmp_path, length):
    (tmp_path / "bad").write_bytes(SAMPLE.read_bytes()[:length])
    assert_refused(Model(), tmp_path / "bad", "header")


def test_another_model_is_refused():
    larger, smaller, longer = Model(), Model(), Model()
    larger.norm, smaller.again, longer.table = nn.LayerNorm(3), None, nn.Embedding(21, 70)
    assert_refused(larger, SAMPLE, r"it lacks the model's norm\.bias and 1 more")
    assert_refused(smaller, SAMPLE, r"the model has no again\.bias and 1 more")
    assert_refused(longer, SAMPLE, r"table\.weight as .*\(20, 70\), but the model has .*\(21, 70\)")
    assert_refused(Model(width=64), SAMPLE, "70 inputs and 24 outputs, but the layer has 64 and 24")
    assert_refused(quantized(), SAMPLE, r"up\.weight is int8 already")


def test_saving_never_writes_into_an_existing_file(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_text("old")
    with path.open() as old:
        ot.save_quantized(quantized(), path)
        assert old.read() == "old"
    with pytest.raises(OSError, match="there is no folder"):
        ot.save_quantized(quantized(), tmp_path / "absent" / "model.safetensors")
