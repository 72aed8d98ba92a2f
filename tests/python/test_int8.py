"""int8 weights through NumPy. tests/cpp checks each kernel against an integer reference."""

import copy
import doctest
import math
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import ogive
from oracle import BFLOAT16, assert_same_bits, normal
from test_ffn import VIEWS, ones
from test_linear import layer, wide

ROOT = Path(__file__).parents[2]
STORED_SAMPLE = Path(__file__).parents[1] / "stored/0.2/weight.safetensors"


def relative_error(got, wanted):
    return np.linalg.norm(wide(got) - wanted) / np.linalg.norm(wanted)


# Rounding to 255 levels that span at most 3.5 deviations either way leaves an error of
# 3.5 / 127 / sqrt(12) deviations. A product has that from its weights and from its tokens.
ROUNDING = 3.5 / 127 / math.sqrt(12)


@pytest.mark.parametrize("tokens", [1, 7, 200])
def test_is_within_rounding_of_float64(tokens):
    x, (weight, bias) = normal(tokens, 500), layer(500, 333)
    y = ogive.linear(x, ogive.quantize_weight(weight, "in_out"), bias=bias)
    assert relative_error(y, wide(x) @ wide(weight) + bias) < math.sqrt(2) * ROUNDING


def test_a_huge_value_does_not_erase_its_neighbours():
    """With a scale of 300 / 127 and no rotation, most of them would round to zero."""
    x, (weight, _) = normal(20, 192) / 4, layer(192, 64)
    x[:, 5] = 300
    quantized = ogive.quantize_weight(weight, "in_out")
    error = ogive.linear(x, quantized) - wide(x) @ wide(quantized.dequantize("in_out"))
    unrotated = np.round(x / (300 / 127)) * (300 / 127)
    assert np.linalg.norm(error) < np.linalg.norm((unrotated - x) @ weight) / 4


def test_inputs_in_different_units_are_within_3_percent():
    units = np.random.default_rng(0).permutation(np.geomspace(1e-3, 1e3, 768, dtype=np.float32))
    x, weight = normal(64, 768) * units, layer(768, 256)[0] / units[:, None]
    y = ogive.linear(x, ogive.quantize_weight(weight, "in_out"))
    assert relative_error(y, wide(x) @ wide(weight)) < 0.03


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("tokens", [1, 5, 250])
def test_a_block_has_the_bits_of_its_layers(tokens, gated):
    x, (weight, up_bias), (last, down_bias) = normal(tokens, 70), layer(70, 2000), layer(2000, 33)
    gate, up, down = (ogive.quantize_weight(w, "in_out") for w in (-weight[::-1], weight, last))
    hidden = ogive.linear(x, up, bias=up_bias)
    hidden = ogive.swiglu(ogive.linear(x, gate), hidden) if gated else ogive.silu(hidden)
    options = {"up_bias": up_bias, "down_bias": down_bias, "gate": gate if gated else None}
    assert_same_bits(
        ogive.ffn("silu", x, up, down, **options), ogive.linear(hidden, down, bias=down_bias)
    )


def test_a_token_has_the_same_bits_in_any_batch_on_any_threads():
    x, quantized = normal(300, 400), ogive.quantize_weight(layer(400, 900)[0], "in_out")
    ogive.set_num_threads(1)
    whole = ogive.linear(x, quantized, activation="gelu")
    ogive.set_num_threads(3)
    for rows in (slice(0, 1), slice(17, 22), slice(3, None, 2), slice(None)):
        assert_same_bits(ogive.linear(x[rows], quantized, activation="gelu"), whole[rows])


@pytest.mark.parametrize("dtype", [BFLOAT16, np.float16])
def test_16_bit_tokens_are_widened_and_the_result_is_rounded_once(dtype):
    x, (weight, _) = normal(2, 9, 100, dtype=dtype), layer(100, 50, dtype)
    quantized = ogive.quantize_weight(weight, "in_out")
    wanted = ogive.linear(x.astype(np.float32), quantized).astype(dtype)
    assert_same_bits(ogive.linear(x, quantized), wanted)


@pytest.mark.parametrize("view", VIEWS)
def test_the_stored_form_does_not_depend_on_the_layout(view):
    weight, _ = layer(200, 37)
    wanted = ogive.quantize_weight(weight, "in_out").data
    assert np.array_equal(ogive.quantize_weight(view(weight), "in_out").data, wanted)
    assert np.array_equal(ogive.quantize_weight(view(weight.T.copy()), "out_in").data, wanted)


def test_dequantize_gives_the_weights_back_within_rounding():
    weight, _ = layer(300, 41)
    quantized = ogive.quantize_weight(weight, "in_out")
    assert (quantized.inputs, quantized.outputs) == (300, 41)
    assert relative_error(quantized.dequantize("in_out"), weight) < ROUNDING
    assert_same_bits(quantized.dequantize("out_in").T.copy(), quantized.dequantize("in_out"))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0)])
def test_takes_empty_weights(shape):
    bias = normal(shape[1])
    y = ogive.linear(ones(3, shape[0]), ogive.quantize_weight(ones(*shape), "in_out"), bias=bias)
    assert np.array_equal(y, np.tile(bias, (3, 1)))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("stored", ["out_in", "in_out"])
def test_refuses_weights_that_are_not_finite(stored, value):
    weight = ones(40, 600)
    weight[31, 555] = value
    for view in (weight, np.asfortranarray(weight)):
        with pytest.raises(ValueError, match=r"weight\[31, 555\] is not finite"):
            ogive.quantize_weight(view, stored)


def test_refuses_a_block_that_is_partly_quantised_or_packed():
    x, weight = ones(2, 4), ones(4, 4)
    quantized = ogive.quantize_weight(weight, "in_out")
    with pytest.raises(ValueError, match="all of a block's matrices are quantised, or none"):
        ogive.ffn("gelu", x, quantized, weight, stored="in_out")
    with pytest.raises(ValueError, match="quantise the gate and up separately"):
        ogive.ffn("gelu", x, quantized, quantized, layout="gate_first")
    with pytest.raises(ValueError, match=r"x has shape \(2, 5\) but weight has shape \(4, 4\)"):
        ogive.linear(ones(2, 5), quantized)


def test_survives_saving_mapping_and_pickling(tmp_path):
    x, quantized = normal(3, 200), ogive.quantize_weight(layer(200, 37)[0], "in_out")
    np.save(tmp_path / "weight.npy", quantized.data)
    save_file({"weight": quantized.data}, tmp_path / "weight.safetensors")
    for loaded in (
        ogive.QuantizedWeight(np.load(tmp_path / "weight.npy", mmap_mode="r")),
        ogive.QuantizedWeight(load_file(tmp_path / "weight.safetensors")["weight"]),
        ogive.QuantizedWeight(np.frombuffer(b"\0" + quantized.data.tobytes(), np.uint8, offset=1)),
        pickle.loads(pickle.dumps(quantized)),
        copy.deepcopy(quantized),
    ):
        assert_same_bits(ogive.linear(x, loaded), ogive.linear(x, quantized))


def test_version_1_opens_and_gives_its_stored_results():
    sample = load_file(STORED_SAMPLE)
    quantized = ogive.QuantizedWeight(sample["quantized"])
    assert_same_bits(ogive.linear(sample["x"], quantized), sample["y"])
    assert relative_error(quantized.dequantize("in_out"), sample["weight"]) < ROUNDING


@pytest.mark.parametrize("version", [1, 2])
def test_the_format_is_as_documented(version):
    """Reads the weights by docs/int8.md alone."""
    sample = load_file(STORED_SAMPLE)
    newest = ogive.quantize_weight(sample["weight"], "in_out").data
    data = sample["quantized"] if version == 1 else newest
    magic, number, inputs, outputs, *checksum = struct.unpack_from("<8sQqqQQ", data)
    assert (magic, number) == (b"OGIVEQ8\0", version)
    padded = math.ceil(inputs / 64) * 64
    i = np.arange(64)
    hadamard = (-1.0) ** np.bitwise_count(i[:, None] & i)
    if version == 1:
        at, means = 64, np.zeros(padded)
        factors = np.resize((-1.0) ** np.bitwise_count(i // 8 & i % 8) / 64, padded)
    else:
        at = 64 + 8 * padded
        factors, means = data[64:at].view("<f4").reshape(2, padded)
        sums = edited(data, slice(32, 48), 0).view("<u4").cumsum(dtype=np.uint64)
        assert checksum == [sums[-1], sums.sum()]
    weight = np.zeros((padded, math.ceil(outputs / 16) * 16))
    for output in range(0, outputs, 16):
        for first in range(0, padded, 192):
            depth = min(192, padded - first)
            scales, words = data[at : at + 64].view("<f4"), data[at + 64 : at + 128].view("<u4")
            codes = data[at + 128 : at + 128 + 16 * depth].view(np.int8).reshape(-1, 16, 4)
            runs = codes.transpose(0, 2, 1).reshape(-1, 64, 16)
            assert np.array_equal(runs.sum((0, 1)), words.astype(np.int16))
            if version == 2 and depth == 192:
                runs = runs - 2 / 3 * runs.sum(0)
            rows = slice(first, first + depth)
            values = factors[rows, None] * (hadamard @ runs).reshape(depth, 16) * wide(scales)
            if version == 2:
                values += means[rows, None] * wide((words & 0xFFFF0000).view("<f4"))
            weight[rows, output : output + 16] = values
            at += 128 + 16 * depth
    assert at == len(data)
    got = ogive.QuantizedWeight(data).dequantize("in_out")
    assert relative_error(got, weight[:inputs, :outputs]) < 2**-22


def edited(data, at, value):
    data = data.copy()
    data[at] = value
    return data


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda d: d[:-1], ValueError, "bytes, but 200 inputs by 19 outputs take"),
        (lambda d: np.append(d, d[:1]), ValueError, "bytes, but 200 inputs by 19 outputs take"),
        (lambda d: d[:63], ValueError, "its header alone takes 64"),
        (lambda d: edited(d, 0, 0), ValueError, "does not begin as Ogive's int8 weights do"),
        (lambda d: edited(d, 8, 3), ValueError, "version 3 of the format, which is newer"),
        (lambda d: edited(d, 23, 128), ValueError, "the header of the quantised weight is damaged"),
        (lambda d: edited(d, 64 + 7, 255), ValueError, "damaged at output 1"),
        (lambda d: edited(d, 64 + 128 + 8, d[64 + 128 + 8] ^ 1), ValueError, "damaged at output 2"),
        (lambda d: d.view(np.int8), TypeError, "contiguous uint8 array"),
        (lambda d: np.repeat(d, 2)[::2], TypeError, "contiguous uint8 array"),
    ],
)
def test_refuses_damaged_bytes(damage, error, message):
    with pytest.raises(error) as caught:
        ogive.QuantizedWeight(damage(load_file(STORED_SAMPLE)["quantized"]))
    assert message in str(caught.value)


@pytest.mark.parametrize("bit", [0, 23, 30])
def test_refuses_a_scale_with_one_bit_flipped(bit):
    data = ogive.quantize_weight(layer(64, 16)[0], "in_out").data
    data[64 + 8 * 64 :].view("<u4")[5] ^= 1 << bit
    with pytest.raises(ValueError, match="damaged: its checksum does not match"):
        ogive.QuantizedWeight(data)


def test_a_header_that_is_edited_later_cannot_reach_past_the_bytes():
    quantized = ogive.quantize_weight(ones(4, 4), "in_out")
    quantized.data[25] = 1
    with pytest.raises(ValueError, match="4 inputs by 260 outputs take"):
        ogive.linear(ones(1, 4), quantized)


def test_the_samples_in_the_manual():
    failed, tried = doctest.testfile(str(ROOT / "docs/int8.md"), False, encoding="utf-8")
    assert failed == 0 < tried
