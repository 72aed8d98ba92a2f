"""ogive.linear with float weights, and what it refuses. tests/cpp covers each kernel's edges."""

import math
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ogive
from oracle import BFLOAT16, DEFINITIONS, assert_same_bits, exact, normal
from test_ffn import VIEWS, assert_close, ones

TYPES = [np.float32, BFLOAT16, np.float16]


def layer(inputs, outputs, dtype=np.float32):
    weight = normal(inputs, outputs, seed=1) / math.sqrt(inputs + 1)
    return weight.astype(dtype), normal(outputs, seed=2).astype(dtype)


def wide(array):
    return array.astype(np.float64)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("stored", ["out_in", "in_out"])
@pytest.mark.parametrize("tokens", [1, 3, 16, 77, 401])
def test_matches_float64(tokens, stored, dtype):
    x, (weight, bias) = normal(tokens, 131, dtype=dtype), layer(131, 1117, dtype)
    y = ogive.linear(x, weight.T.copy() if stored == "out_in" else weight, stored, bias)
    assert y.dtype == dtype
    assert_close(y, wide(x) @ wide(weight) + wide(bias))


@pytest.mark.parametrize(
    ("name", "options"), [(name, {}) for name in DEFINITIONS] + [("swish", {"beta": 1.5})]
)
def test_applies_each_activation(name, options):
    x, (weight, bias) = normal(5, 6), layer(6, 9)
    y = ogive.linear(x, weight, "in_out", bias, name, **options)
    assert_close(y, exact(name, wide(x) @ wide(weight) + bias, **options))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.data())
def test_is_exact_on_small_integers_however_they_lie(data):
    leading = data.draw(st.lists(st.integers(0, 9), max_size=3))
    inputs, outputs = data.draw(st.integers(0, 70)), data.draw(st.integers(0, 70))
    random = np.random.default_rng(0)
    x, weight, bias = (
        data.draw(st.sampled_from(VIEWS))(
            random.integers(-1, 2, shape).astype(data.draw(st.sampled_from(TYPES)))
        )
        for shape in [(*leading, inputs), (inputs, outputs), (outputs,)]
    )
    y = ogive.linear(x, weight, "in_out", bias)
    wanted = wide(x) @ wide(weight) + wide(bias)
    np.testing.assert_array_equal(y, wanted.astype(y.dtype), strict=True)


@pytest.mark.parametrize("tokens", [1, 40, 500])
def test_works_in_place_on_any_number_of_threads(tokens):
    x, (weight, bias) = normal(tokens, 700), layer(700, 700)
    ogive.set_num_threads(1)
    alone = ogive.linear(x, weight, "in_out", bias, "gelu")
    ogive.set_num_threads(3)
    assert ogive.linear(x, weight, "in_out", bias, "gelu", out=x) is x
    assert_same_bits(x, alone)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": ones(2, 5)}, ValueError, "x has shape (2, 5) but weight has shape (4, 3)"),
        ({"bias": ones(4)}, ValueError, "bias has shape (4,) but weight has shape (4, 3)"),
        ({"out": ones(2, 4)}, ValueError, "out has shape (2, 4) but weight has shape (4, 3)"),
        ({"stored": "out_in"}, ValueError, "matrices are [out, in]"),
        ({"stored": None}, TypeError, "needs stored='out_in' or stored='in_out'"),
        ({"weight": ones(4)}, ValueError, "weight must be a matrix"),
        ({"weight": ones(4, 3, dtype=np.float64)}, ValueError, "weight is float64"),
        ({"beta": 2.0}, ValueError, "identity takes no beta"),
        ({"limit": 7.0}, TypeError, "unexpected keyword argument 'limit'"),
        ({"precise": True}, TypeError, "unexpected keyword argument 'precise'"),
    ],
)
def test_names_the_fault_and_writes_nothing(change, error, message):
    call = {"x": ones(2, 4), "weight": ones(4, 3), "stored": "in_out", "out": ones(2, 3)} | change
    with pytest.raises(error) as caught:
        ogive.linear(**call)
    assert message in str(caught.value)
    assert (call["out"] == 1).all()


def interrupt(call):
    """Sends Ctrl-C once the call has run for a twentieth of a second."""
    ogive.set_num_threads(1)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_a_long_call_can_be_interrupted():
    """It has 10^11 products to do, which is many slices."""
    x, weight = np.broadcast_to(np.float32(1), (100_000, 4096)), ones(256, 4096)
    out = np.zeros((100_000, 256), np.float16)
    interrupt(lambda: ogive.linear(x, weight, "out_in", out=out))
    assert (out[0] == 4096).all()
    assert not out[-1].any()


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("block", [False, True])
def test_an_interrupted_call_replaces_all_of_an_input(block, dtype):
    """It has 1.7 * 10^10 products to do, which would be two slices."""
    x, weight = np.ones((2000 if block else 4000, 2048), dtype), ones(2048, 2048)
    if block:
        interrupt(lambda: ogive.ffn("relu", x, weight, weight, stored="out_in", out=x))
    else:
        interrupt(lambda: ogive.linear(x, weight, "out_in", out=x))
    assert (x.min(), x.max()) in ((1, 1), (2048**2, 2048**2) if block else (2048, 2048))


def test_a_call_in_slices_computes_every_token():
    x = np.broadcast_to(np.arange(4001, dtype=np.float32)[:, None], (4001, 2048))
    ogive.set_num_threads(1)
    y = ogive.linear(x, np.eye(2048, dtype=np.float32), "out_in")
    assert np.array_equal(y, x)
