"""What users stored with release 0.2 still opens, and its int8 weights give the same bits.

The files are never written again. `outputs.npz` has their inputs, and what that release computed.
"""

import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from stored_checks import check_patched_model
from stored_models import OwnTransposed, ToQuantize
from torch import nn
from torch.nn import functional as F

import ogive
import ogive.onnx
import ogive.torch as ot
from ogive.torch import _quantize

STORED = Path(__file__).with_name("0.2")
OUTPUTS = dict(np.load(STORED / "outputs.npz"))


@pytest.mark.parametrize("pickled", [False, True])
def test_an_int8_weight(pickled):
    if pickled:
        weight = pickle.loads((STORED / "weight.pickle").read_bytes())
    else:
        weight = ogive.QuantizedWeight(np.fromfile(STORED / "weight.bin", np.uint8))
    assert np.array_equal(ogive.linear(OUTPUTS["weight_x"], weight), OUTPUTS["weight_y"])
    assert np.array_equal(weight.dequantize("out_in"), OUTPUTS["weight_values"])


def test_a_patched_model():
    model = check_patched_model(STORED, OUTPUTS)
    assert (model.act is F.silu, type(model.steps[0]) is nn.Linear) == (True, True)


def from_pickle():
    return torch.load(STORED / "quantized.pt", weights_only=False)


def from_state_dict(device):
    with torch.device(device):
        model = ToQuantize()
    with mock.patch.object(_quantize, "_LEAST_TABLE", 0):  # as if its float table were large
        ot.quantize(model)
    state = torch.load(STORED / "quantized-state-dict.pt")
    model.load_state_dict(state, assign=device == "meta")
    return model


def from_safetensors():
    with torch.device("meta"):
        model = ToQuantize()
    ot.load_quantized(model, STORED / "quantized.safetensors")
    return model


LOADERS = {
    "pickle": from_pickle,
    "pickled again": lambda: pickle.loads(pickle.dumps(from_pickle())),
    "state_dict": lambda: from_state_dict("cpu"),
    "state_dict on meta": lambda: from_state_dict("meta"),
    "safetensors": from_safetensors,
    "exported": lambda: torch.export.load(STORED / "quantized.pt2").module(),
}


@pytest.mark.parametrize("load", LOADERS.values(), ids=LOADERS)
@torch.no_grad()
def test_a_quantised_model(load, monkeypatch):
    model, ids, y = load(), torch.arange(20), torch.from_numpy(OUTPUTS["quantized_y"])
    torch.testing.assert_close(model(ids), y)
    # 0.2 began this layer's sums at its bias, where the layer's own code adds the bias last.
    monkeypatch.setattr(OwnTransposed, "forward", lambda m, x: torch.addmm(m.bias, x, m.weight))
    assert torch.equal(model(ids), y)


def test_a_converted_onnx_file():
    try:
        ogive.onnx.library_path()
    except RuntimeError as reason:
        pytest.skip(str(reason))
    y, z = ogive.onnx.session(STORED / "converted.onnx").run(None, {"x": OUTPUTS["onnx_x"]})
    assert np.array_equal(y, OUTPUTS["onnx_y"])
    np.testing.assert_array_max_ulp(z, OUTPUTS["onnx_z"], 7)  # each GELU is within 3.5 of the truth
