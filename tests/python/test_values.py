"""Each name reaches the right function, within the contract's bound, in every type."""

import math

import ml_dtypes
import numpy as np
import pytest

import ogive
from oracle import (
    BFLOAT16,
    DEFINITIONS,
    E4M3,
    E5M2,
    WIDE_TYPES,
    assert_same_bits,
    assert_within,
    exact,
    normal,
    operands,
)

FUNCTIONS = [
    *((name, {}) for name in DEFINITIONS),
    ("swish", {"beta": 0.75}),
    ("elu", {"alpha": 1.5}),
    ("leaky_relu", {"slope": -0.25}),
]
POINTS = np.concatenate([normal(30), np.linspace(-12, 12, 20)])


@pytest.mark.parametrize(("dtype", "ulps"), list(zip(WIDE_TYPES, [4, 3.5, 0.5, 0.5], strict=True)))
@pytest.mark.parametrize(("name", "parameter"), FUNCTIONS)
def test_value(name, parameter, dtype, ulps):
    x = POINTS.astype(dtype)
    y = ogive.forward(name, x, **parameter)
    assert y.dtype == dtype
    assert_within(y, exact(name, x, **parameter), ulps)
    if name in ogive.__all__:  # a new activation needs no function of its own
        assert_same_bits(getattr(ogive, name)(x, **parameter), y)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("dtype", "absolute"), [(np.float32, 2**-22), (np.float64, 2**-51)])
@pytest.mark.parametrize(("name", "parameter"), FUNCTIONS)
def test_derivative(name, parameter, dtype, absolute, order):
    x = POINTS.astype(dtype)
    got = ogive.backward(name, x, order=order, **parameter)
    # The oracle's differences leave about 1e-80 where the truth is zero.
    assert_within(got, exact(name, x, order, **parameter), 8, (abs(x) <= 4) * absolute + 1e-75)
    assert_same_bits(
        ogive.backward(name, x, np.full_like(x, 4), order=order, **parameter)[:30], 4 * got[:30]
    )


@pytest.mark.parametrize("name", DEFINITIONS)
def test_fast_mode_keeps_its_bound(name):
    x = POINTS.astype(np.float32)
    if name != "relu2":  # whose one rounding is all of its error, and grows as x**2
        bound = 2e-7 * np.maximum(1, abs(x))
        assert_within(ogive.forward(name, x, fast=True), exact(name, x), 0, bound)
    assert_within(ogive.backward(name, x, fast=True), exact(name, x, 1), 0, 1e-6)


def test_fast_reaches_another_kernel():
    x = normal(1000)
    assert (ogive.gelu(x, fast=True) != ogive.gelu(x)).any()
    assert_same_bits(ogive.forward("gelu", x, fast=True), ogive.gelu(x, fast=True))


@pytest.mark.parametrize(
    ("approximate", "name"), [("none", "gelu"), ("tanh", "gelu_tanh"), ("sigmoid", "gelu_sigmoid")]
)
def test_approximate_picks_the_form(approximate, name):
    x, up = operands(2, 50)
    assert_same_bits(ogive.gelu(x, approximate), ogive.forward(name, x))
    assert_same_bits(ogive.geglu(x, up, approximate), ogive.gated(name, x, up))


def finite_codes(dtype):
    size = np.dtype(dtype).itemsize
    codes = np.arange(256**size).astype(f"u{size}").view(dtype)
    with np.errstate(invalid="ignore"):
        return codes[np.isfinite(codes.astype(np.float32))]


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_16_bit_gelu_is_the_nearest_value_for_every_input(dtype):
    x = finite_codes(dtype)
    wanted = [value / 2 * math.erfc(-value / math.sqrt(2)) for value in x.astype(float).tolist()]
    assert_within(ogive.gelu(x), np.array(wanted), 0.5)


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_fp8_is_the_nearest_value_for_every_input(name, dtype):
    x = finite_codes(dtype)
    largest = float(ml_dtypes.finfo(dtype).max)
    assert_within(ogive.forward(name, x), exact(name, x).clip(-largest, largest), 0.5)
    scaled = ogive.forward(name, ogive.Quantized(x, 0.375), dtype=dtype, scale=0.25)
    wanted = exact(name, x.astype(float) * 0.375) / 0.25
    assert_within(scaled, wanted.clip(-largest, largest), 0.5)


@pytest.mark.parametrize(("dtype", "zero_in", "zero_out"), [(np.int8, 3, -100), (np.uint8, 130, 9)])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_integers_with_scales_get_the_nearest_code(name, dtype, zero_in, zero_out):
    codes = np.arange(256, dtype=np.uint8).view(dtype)
    scale_in, scale_out = float(np.float32(0.047)), float(np.float32(0.021))
    x = ogive.Quantized(codes, scale_in, zero_in)
    real = exact(name, (codes.astype(float) - zero_in) * scale_in)
    got = ogive.forward(name, x, dtype=dtype, scale=scale_out, zero_point=zero_out)
    wanted = (real / scale_out + zero_out).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert got.dtype == dtype
    assert np.abs(got - wanted).max() <= 0.5
    # Unless told otherwise, the result is float32.
    dequantised = (codes.astype(np.float32) - zero_in) * np.float32(scale_in)
    assert_same_bits(ogive.forward(name, x), ogive.forward(name, dequantised))


@pytest.mark.parametrize("dtype", WIDE_TYPES)
@pytest.mark.parametrize("name", ogive.ACTIVATIONS)
def test_nan_and_only_nan_gives_nan(name, dtype):
    info = ml_dtypes.finfo(dtype)
    edges = [np.inf, float(info.max), 1e4, 100, float(info.smallest_subnormal), 0.0]
    x = np.array([np.nan, *edges, *(-edge for edge in edges)]).astype(dtype)
    for y in ogive.forward(name, x), ogive.backward(name, x), ogive.backward(name, x, order=2):
        assert np.isnan(y.astype(float)).tolist() == [True] + [False] * 12
