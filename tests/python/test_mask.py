"""The token mask of linear and ffn, and looking up rows of int8 weights."""

import numpy as np
import pytest

import ogive

RANDOM = np.random.default_rng(0)
X, UP, DOWN = (RANDOM.standard_normal(s, np.float32) for s in ((3, 40, 70), (90, 70), (70, 90)))
KEEP = np.arange(40) < np.array([[40], [0], [13]])


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("block", [False, True])
@pytest.mark.parametrize("mask", [KEEP, 256 * KEEP, np.asfortranarray(KEEP), KEEP.tolist()])
def test_kept_tokens_give_what_they_would_alone(int8, block, mask):
    up, down = (ogive.quantize_weight(w, "out_in") if int8 else w for w in (UP, DOWN))

    def call(x, **options):
        if block:
            return ogive.ffn("silu", x, up, down, gate=up, stored="out_in", **options)
        return ogive.linear(x, up, "out_in", UP[:, 0], "sigmoid", **options)

    x = np.where(KEEP[..., None], X, np.nan)
    y = call(x, mask=mask)
    assert np.array_equal(y[KEEP], call(X[KEEP]))
    assert not y[~KEEP].any()
    if block:
        assert np.array_equal(call(x, mask=mask, out=x), y)


def test_a_single_token():
    assert not ogive.linear(X[0, 0], UP, "out_in", mask=False).any()
    assert ogive.linear(X[0, 0], UP, "out_in", mask=True).all()


@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        (KEEP.T, ValueError, r"mask has shape \(40, 3\), but needs a value for each token"),
        (KEEP[0], ValueError, r"mask has shape \(40,\)"),
        (np.where(KEEP, 0, -np.inf), TypeError, "booleans or integers, not float64"),
    ],
)
def test_a_wrong_mask_is_refused(mask, error, message):
    with pytest.raises(error, match=message):
        ogive.linear(X, UP, "out_in", mask=mask)


@pytest.mark.parametrize("indices", [5, [], [[89, 0], [3, 3]], np.arange(90, dtype=np.uint8)[::-7]])
def test_rows(indices):
    table = ogive.quantize_weight(UP, "out_in")
    assert np.array_equal(table.rows(indices), table.dequantize("out_in")[indices])


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        ([0, 90], IndexError, "index 90 is out of range for a table of 90 rows"),
        ([-1], IndexError, "index -1 is out of range"),
        ([1.0], TypeError, "indices must be integers"),
        ([True], TypeError, "indices must be integers"),
    ],
)
def test_wrong_indices_are_refused(indices, error, message):
    with pytest.raises(error, match=message):
        ogive.quantize_weight(UP, "out_in").rows(indices)
