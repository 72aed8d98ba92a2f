"""Tells from a function's outputs which activation it is.

`identify` is for measured outputs. Rounding noise in a narrow type is larger than the gap between
two forms of GELU, so a candidate is judged by its bias: the mean error over each short stretch of
x, in which noise cancels. `identify_formula` is for a formula that was evaluated in float64 and is
about to be replaced, so it holds the same candidates to a far stricter test.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

import ogive
from ogive._function import PARAMETERS, Floats, Function

GELU_FORMS = ("gelu", "gelu_tanh", "gelu_sigmoid")

# Errors of measured outputs are divided by max(1, |x|).
REACH = 32  # far enough to see a clip at 6, 10 or 20
_STRETCH = 0.25
_BIAS = 1e-4  # about half of the gap between GELU and its tanh form
_NOISE = 2**-6  # that of a formula worked in bfloat16
_STRAYS = 1e-3  # the share of outputs that may be anything, as from a kernel that skips its tail
_MARGIN = 2  # by which the best candidate's bias must beat the next one's
_FEWEST_FITTED = 5  # with fewer inputs, some parameter fits by chance
_FITTED_POINTS = 4096
_MOST_POINTS = 2**18

# A formula's distance is its largest error, divided by max(1, |result|). GELU and its tanh form are
# 4e-4 apart. The first bound admits 1.41421 for √2, and the second constants in float16.
_SAME, _SAME_IN_16_BITS, _NEAR = 1e-6, 1e-4, 0.02
_SIZES = np.concatenate([np.geomspace(1e-6, 1e3, 128), np.geomspace(1e3, 1e100, 32)])
#: Where a formula is evaluated. The ends lie beyond any bound that float32 can hold.
FORMULA_PROBES = np.concatenate([np.linspace(-12, 12, 769), _SIZES, -_SIZES])


@dataclass(frozen=True)
class Verdict:
    closest: Function | None
    fits: list[Function]  # those that the outputs cannot tell apart
    as_expected: bool = False


def limits(dtype: str) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def spacing(values: Floats, dtype: str) -> Floats:
    """The unit in the last place of each value."""
    info = limits(dtype)
    sizes = np.clip(np.abs(values), float(info.smallest_normal), float(info.max))
    return np.asarray(np.ldexp(1.0, np.frexp(sizes)[1] - 1 - info.nmant))


def _scaled(error: Floats, x: Floats) -> Floats:
    return np.asarray(error / np.maximum(1, np.abs(x)))


def _fit(name: str, x: Floats, y: Floats) -> Function:
    """Gauss-Newton on the parameter, and then its fewest digits that do about as well."""
    x, y = (array[:: -(-len(x) // _FITTED_POINTS)] for array in (x, y))

    def residual(value: float) -> Floats:
        return _scaled(y - Function(name, value)(x), x)

    value, kept = PARAMETERS[name][1], np.ones(len(x), bool)
    for _ in range(20):
        error, step = residual(value), 1e-6 * max(abs(value), 1e-2)
        slope = (error - residual(value + step)) / step
        if not (weight := slope[kept] @ slope[kept]):
            break
        better = float(value + slope[kept] @ error[kept] / weight)
        value = max(better, value / 2) if name == "swish" else better  # beta must stay positive
        sizes = np.abs(residual(value))
        kept = sizes <= np.quantile(sizes, 0.99, method="higher")
    least = np.linalg.norm(residual(value)[kept])
    shorter = (round(value, digits) for digits in range(18))
    allowed = (short for short in shorter if short > 0 or name != "swish")
    good = (s for s in allowed if np.linalg.norm(residual(s)[kept]) <= _MARGIN * least)
    return Function(name, next(good, value) + 0.0)


def _candidates(x: Floats, y: Floats) -> Iterator[Function]:
    """Those without a parameter come first."""
    plain = [Function(name) for name in ogive.ACTIVATIONS if name not in PARAMETERS]
    yield from plain
    if len(np.unique(x)) < _FEWEST_FITTED:
        return
    grid = np.linspace(-4, 4, 64)
    for name in PARAMETERS:
        with contextlib.suppress(ValueError):  # the parameter has left its range
            fitted = _fit(name, x, y)
            # It may go by another name, as swish with a beta of 1 does.
            if not any(np.allclose(fitted(grid), other(grid), 0, 1e-9) for other in plain):
                yield fitted


def _bias(function: Function, x: Floats, y: Floats, dtype: str) -> tuple[float, bool]:
    """Its root mean square, and whether the candidate fits."""
    true = function(x)
    beyond_rounding = np.maximum(np.abs(y - true) - spacing(true, dtype) / 2, 0)
    error = _scaled(np.copysign(beyond_rounding, y - true), x)
    ceiling = np.quantile(np.abs(error), 1 - _STRAYS, method="higher")
    kept = np.abs(error) <= ceiling
    _, stretches = np.unique(np.floor(x[kept] / _STRETCH), return_inverse=True)
    counts = np.bincount(stretches)
    means, squares = (np.bincount(stretches, error[kept] ** power) / counts for power in (1, 2))
    # Rounding on the way leaves a bias too, of up to about twice its noise.
    noise = np.sqrt(np.maximum(squares - means**2, 0))
    allowed = np.maximum(2 * noise, max(_BIAS, float(limits(dtype).eps)))
    fits = ceiling <= _NOISE and (np.abs(means) <= allowed).all()
    return float(np.sqrt(np.mean(means**2))), bool(fits)


def identify(x: Floats, y: Floats, dtype: str, expected: Function | None) -> Verdict:
    near = np.abs(x) <= REACH
    # An overflow is a fault of the function, and says nothing of which one it is.
    usable = np.flatnonzero(near & (np.abs(y) < 1e30))
    if 4 * len(usable) <= near.sum():
        return Verdict(None, [])
    x, y = (array[usable[:: -(-len(usable) // _MOST_POINTS)]] for array in (x, y))
    biases = {function: _bias(function, x, y, dtype) for function in _candidates(x, y)}
    ranked = sorted(biases, key=lambda function: (not biases[function][1], biases[function][0]))
    # The reference's own error is a few units of float64.
    limit = _MARGIN * biases[ranked[0]][0] + 1e-15
    fits = [f for f in ranked if biases[f][1] and biases[f][0] <= limit]
    # A fitted parameter can follow the noise, so it must do better than a function without one.
    fits = [function for function in fits if function.parameter is None] or fits
    # It may be a fitting one under another name, or with more digits.
    bias, suits = _bias(expected, x, y, dtype) if expected else (0.0, False)
    return Verdict((fits or ranked)[0], fits, suits and bias <= limit)


def _differs_in_multipliers_alone(function: Function, y: Floats, rounding: float) -> bool:
    """Whether it is that function in relative terms, so that no guard such as + 1e-10 is lost."""
    x = FORMULA_PROBES
    due = function(x)
    # If f(x) is x g(x), a multiplier of x inside g that is off by a share d moves f by d x² g'(x).
    moved = rounding * np.abs(x * function(x, 1) - due)
    # Terms such as 1 + erf cancel even in float64. At zero and far out, none of this can show.
    slack = np.where((x != 0) & (np.abs(x) < 1e3), moved + 1e-14, 0)
    return bool((np.abs(y - due) <= 1e-14 * np.abs(due) + slack).all())


def identify_formula(y: Floats, in_16_bits: bool) -> tuple[Function, float] | None:
    """The activation that gives `y` at FORMULA_PROBES, and 0; or a near GELU and its distance."""

    def distance(function: Function) -> float:
        due = function(FORMULA_PROBES)
        return float(np.max(np.abs(y - due) / np.maximum(1, np.abs(due))))

    if not np.isfinite(y).all():
        return None
    same, near = _SAME_IN_16_BITS if in_16_bits else _SAME, np.abs(FORMULA_PROBES) <= REACH
    for candidate in _candidates(FORMULA_PROBES[near], y[near]):
        with contextlib.suppress(ValueError):  # the parameter is beyond float32
            function = candidate.in_float32()
            if distance(function) <= same and _differs_in_multipliers_alone(function, y, 10 * same):
                return function.abridged(), 0
    form = min(map(Function, GELU_FORMS), key=distance)
    return (form, distance(form)) if distance(form) <= _NEAR else None
