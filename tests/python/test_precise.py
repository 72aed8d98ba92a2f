"""The correctly rounded mode, from NumPy and the command line."""

import numpy as np
import pytest

import ogive
from oracle import assert_same_bits, assert_within, exact, normal


@pytest.mark.parametrize("name", ogive.ACTIVATIONS)
def test_values_are_the_nearest_floats(name):
    x = 3 * normal(300)
    assert_within(ogive.forward(name, x, precise=True), exact(name, x), 0.5)


def test_layout_and_threads_change_nothing():
    ogive.set_num_threads(3)
    x = 3 * normal(300, 400)
    y = ogive.gelu(x, precise=True)
    assert (y != ogive.gelu(x)).any()
    assert_same_bits(ogive.gelu(x[::-1, ::3], precise=True), y[::-1, ::3])
    assert_same_bits(ogive.gelu(x, out=x, precise=True), y)


def test_narrow_types_are_correctly_rounded_already():
    x = normal(1000).astype(np.float16)
    assert_same_bits(ogive.gelu(x, precise=True), ogive.gelu(x))
    widened = ogive.gelu(x, dtype="float32", precise=True)
    assert_same_bits(widened, ogive.gelu(x.astype(np.float32), precise=True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, **o: ogive.gelu(x, fast=True, **o), "precise and fast"),
        (lambda x, **o: ogive.gelu(x, bias=x, **o), "plain value"),
        (lambda x, **o: ogive.backward("gelu", x, **o), "plain value"),
        (lambda x, **o: ogive.swiglu(x, x, **o), "plain value"),
        (lambda x, **o: ogive.prelu(x, x, **o), "plain value"),
        (lambda x, **o: ogive.gelu(x, dtype="float16", **o), "from float32 to float16"),
        (lambda x, **o: ogive.gelu(1.0, **o), "from float64 to float64"),
        (lambda x, **o: ogive.elu(x, 2, **o), "alpha to be 1, not 2"),
    ],
)
def test_a_form_that_cannot_keep_it_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(normal(4), precise=True)


def test_apply(cli):
    x = 3 * normal(1000)
    np.save("in.npy", x)
    cli("apply gelu in.npy out.npy --precise")
    assert_same_bits(np.load("out.npy"), ogive.gelu(x, precise=True))
    assert "precise and fast" in cli("apply gelu in.npy out.npy --precise --fast", fails=True)
