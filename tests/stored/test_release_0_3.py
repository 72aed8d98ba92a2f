"""What users stored with release 0.3 still opens, and its int8 weights give the same bits.

The files are never written again. `outputs.npz` has their inputs, and what that release computed.
"""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from stored_checks import check_patched_model
from stored_models import ToQuantize

import ogive
import ogive.onnx
import ogive.torch as ot
import ogive.transformers

STORED = Path(__file__).with_name("0.3")
OUTPUTS = dict(np.load(STORED / "outputs.npz"))
FEED = {name: OUTPUTS[name] for name in ("input_ids", "attention_mask")}


def test_an_int8_weight():
    weight = ogive.QuantizedWeight(np.fromfile(STORED / "weight.bin", np.uint8))
    assert np.array_equal(ogive.linear(OUTPUTS["weight_x"], weight), OUTPUTS["weight_y"])


def test_a_patched_model():
    check_patched_model(STORED, OUTPUTS)


def from_safetensors():
    with torch.device("meta"):
        model = ToQuantize()
    ot.load_quantized(model, STORED / "quantized.safetensors")
    return model


def from_state_dict():
    ot.quantize(model := ToQuantize())
    model.load_state_dict(torch.load(STORED / "quantized-state-dict.pt"))
    return model


LOADERS = {
    "pickle": lambda: torch.load(STORED / "quantized.pt", weights_only=False),
    "state_dict": from_state_dict,
    "safetensors": from_safetensors,
    "exported": lambda: torch.export.load(STORED / "quantized.pt2").module(),
}


@pytest.mark.parametrize("load", LOADERS.values(), ids=LOADERS)
@torch.no_grad()
def test_a_quantised_model(load):
    assert np.array_equal(load()(torch.arange(20)), OUTPUTS["quantized_y"])


@torch.no_grad()
def test_a_hugging_face_checkpoint():
    """Its table and tied head are int8, and it skips padding. Attention's bits are PyTorch's."""
    model = transformers.AutoModelForMaskedLM.from_pretrained(STORED / "checkpoint")
    assert model.get_output_embeddings().weight is model.get_input_embeddings().weight
    logits = model(**{name: torch.from_numpy(array) for name, array in FEED.items()}).logits
    truth = OUTPUTS["checkpoint_logits"]
    assert np.linalg.norm(logits.numpy() - truth) < 2e-3 * np.linalg.norm(truth)


def test_a_converted_onnx_file():
    """It has Embedding, MaskedLinear and MaskedFeedForward, and no arithmetic but Ogive's."""
    try:
        ogive.onnx.library_path()
    except RuntimeError as reason:
        pytest.skip(str(reason))
    (y,) = ogive.onnx.session(STORED / "converted.onnx").run(None, FEED)
    assert np.array_equal(y, OUTPUTS["onnx_y"])
