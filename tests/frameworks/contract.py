"""What every framework's functions must give. The reference is the library's own float64."""

import ml_dtypes
import numpy as np

import ogive
from tests.python.oracle import ulp

NAMES = ["gelu", "gelu_tanh", "gelu_sigmoid", "silu", "mish"]
NARROW_TYPES = [np.float16, ml_dtypes.bfloat16]
# An input, then the value and the two derivatives of every activation there.
LIMITS = np.float32(
    [
        [np.inf, np.inf, 1, 0],
        [3e38, 3e38, 1, 0],
        [1e20, 1e20, 1, 0],
        [-1e20, -0.0, 0, 0],
        [-3e38, -0.0, 0, 0],
        [-np.inf, -0.0, 0, 0],
        [np.nan, np.nan, np.nan, np.nan],
    ]
)


def _spread(low, high, count):
    ends = np.float32([low, high]).view(np.uint32)
    return np.linspace(*ends, count).astype(np.uint32).view(np.float32)


def inputs(count=1 << 18):
    """Mostly where the functions curve, then the least normal numbers, all the rest, and LIMITS."""
    eighth = count // 16
    sizes = [_spread(2**-8, 128, 6 * eighth), _spread(2**-126, 2**-122, eighth)]
    sizes += [_spread(0, 3e38, eighth - 4)]
    sizes = np.concatenate(sizes)
    return np.concatenate([sizes, -sizes, np.float32([1]), LIMITS[:, 0]])


def every(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


@np.errstate(invalid="ignore")
def truth(name, x, order=0):
    x = np.asarray(x, np.float64)
    return ogive.backward(name, x, order=order) if order else ogive.forward(name, x)


@np.errstate(invalid="ignore")
def assert_accurate(got, name, x, order=0):
    """Within 8 ULP of float32 before any rounding to a narrower type, or 16 of float64."""
    got, wanted = np.asarray(got), truth(name, x, order)
    assert (got.dtype, got.shape) == (x.dtype, x.shape)
    computed, ulps = (np.finfo(np.float64), 16) if x.itemsize == 8 else (np.finfo(np.float32), 8)
    unit = ulp(wanted, computed.dtype)
    if order:  # near where the derivatives change sign, the bound is absolute
        unit = np.where(np.abs(x) <= 4, np.maximum(unit, computed.eps / 4), unit)
    least = computed.smallest_normal
    allowed = np.where(np.abs(wanted) < least, least, ulps * unit)
    if x.itemsize < 4:
        allowed += ulp(wanted, x.dtype) / 2
    got = got.astype(np.float64)
    good = (np.abs(got - wanted) <= allowed) | (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    assert good.all(), f"at {x[~good][:3]}: got {got[~good][:3]}, wanted {wanted[~good][:3]}"


def assert_keeps_the_contract(got, name, order):
    """For the results on inputs()."""
    got = np.asarray(got)
    x = inputs(len(got))
    assert_accurate(got, name, x, order)
    np.testing.assert_array_equal(got[-len(LIMITS) :], LIMITS[:, 1 + order])
    if order == 0:
        np.testing.assert_array_equal(np.signbit(got[:-1]), np.signbit(x[:-1]))


def wide_inputs():
    """float64, as far as any result is left, and beyond."""
    sizes = np.concatenate(
        [np.linspace(0, 40, 20_000), np.linspace(40, 800, 9_000), [1e300, np.inf]]
    )
    return np.concatenate([sizes, -sizes, [1e-300, np.nan]])
