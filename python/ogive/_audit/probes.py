"""The inputs of an audit."""

import math

import numpy as np

import ogive
from ogive._audit.evidence import Array, rounded
from ogive._function import Floats
from ogive._identify import limits

#: The probes begin with this many ordinary values, and end with copies of them. It is a prime, so
#: that each copy lies otherwise in a vector.
ORDINARY = 257
_COPIES = 7
_PER_BINADE = 256


def special(dtype: str) -> Floats:
    info = limits(dtype)
    squares_to_infinity = 2 * math.sqrt(float(info.max))
    sizes = (math.inf, float(info.max), squares_to_infinity, float(info.smallest_subnormal), 0.0)
    return rounded(
        np.array([math.nan, *(sign * size for size in sizes for sign in (1, -1))]), dtype
    )


def _spread(dtype: str, random: np.random.Generator) -> Array:
    info = limits(dtype)
    if info.bits == 16:
        return np.arange(2**16, dtype=np.uint16).view(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp).repeat(_PER_BINADE)
    sizes = np.ldexp(random.uniform(1, 1.999, len(exponents)), exponents)
    # Out to where the logistic tail underflows.
    reach = -1.25 * math.log(float(info.smallest_subnormal))
    ranges = (random.uniform(-16, 16, 2**19), random.uniform(-reach, reach, 2**16))
    return np.concatenate([sizes, -sizes, *ranges])


def inputs(dtype: str) -> Array:
    """Every number of a 16-bit type. Of a wider one, a fixed sample of all sizes."""
    random = np.random.default_rng(0)
    ordinary = random.uniform(-6, 6, ORDINARY)
    spread = ogive.identity(_spread(dtype, random), dtype="float64")
    body = np.concatenate([ordinary, special(dtype), spread[np.isfinite(spread)]])
    # One short of a whole number of vectors, so that a kernel's last loop has the most to do.
    filler = np.resize(ordinary, _COPIES * ORDINARY + (63 - len(body) - _COPIES * ORDINARY) % 64)
    return ogive.identity(np.concatenate([body, filler]), dtype=dtype)
