"""Write every constant in src/math/generated. Run it with `make coefficients`."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import mpmath as mp
from fitting import (
    DOUBLE,
    FLOAT,
    Fit,
    Function,
    Precision,
    centre_near,
    columns,
    exact,
    minimax,
    polynomial,
    rational_minimax,
    stand_in,
)

# A decay is held as scale * mantissa, with 2^HEADROOM moved from the second to the first.
HEADROOM = {FLOAT: 48, DOUBLE: 96}
EXP2_DEGREE = {FLOAT: 6, DOUBLE: 11}
EXPM1_DEGREE = {FLOAT: 6, DOUBLE: 12}
LOG_PIECES = 15  # of the tail in float32, around the integers. Past them, gelu(-a) rounds to zero.
BELL_DEGREE = {FLOAT: 5, DOUBLE: 8}

# The normal distribution in float64.
EIGHTH_DEGREE, TAIL_DEGREE, SLOPE_DEGREE = 7, 17, 18
# The density's exponent is counted in steps of about 2 ln 2, with digits few enough that any number
# of eighths is exact. Adding some steps to a^2 leaves it just eight binades.
STEP_DIGITS, OFFSET_STEPS = 39, 9

LOG2E = 1 / mp.log(2)
TANH_LINEAR = 2 * mp.sqrt(2 / mp.pi)
TANH_CUBIC = TANH_LINEAR * mp.mpf("0.044715")
SIGMOID_BETA = mp.mpf("1.702")
HALF = mp.mpf("0.501")  # a reduced argument can pass 1/2 by its low part

# Name: the tail t with f(-a) = -a * t(a), where t is taken as 0, where (a * t)' is, and for each
# number of pieces the degrees of the two.
FAST: dict[str, tuple[Function, str, str, dict[int, tuple[int, int]]]] = {
    "Gelu": (lambda a: mp.ncdf(-a), "5.11", "5.6", {32: (3, 4), 8: (6, 6)}),
    "GeluTanh": (
        lambda a: mp.sigmoid(-TANH_LINEAR * a - TANH_CUBIC * a**3),
        "4.85",
        "5.25",
        {32: (3, 4), 8: (6, 6)},
    ),
    "Silu": (lambda a: mp.sigmoid(-a), "15.6", "16.8", {32: (4, 4)}),
    "GeluSigmoid": (lambda a: mp.sigmoid(-SIGMOID_BETA * a), "9.17", "9.9", {32: (4, 4)}),
}
FAST_LIMIT = mp.mpf("5.6")  # where a rational tail reaches zero

Definition = tuple[str, str, float | None]  # a name, its value, and a fit's error


def last_power(p: Precision) -> int:
    """The n at which 2^(HEADROOM - n) has an exponent field of zero."""
    return p.largest_exponent + HEADROOM[p]


def shifted(function: Function, centre: mp.mpf) -> Function:
    """The function of the distance from `centre`."""
    return lambda x: function(centre + x)


def ramp_slope(tail: Function) -> Function:
    """The derivative of a * tail(a)."""
    return lambda a: mp.diff(lambda b: b * tail(b), a)


def exp2(p: Precision, sign: int, shift: int) -> tuple[str, float]:
    """2^(sign * x + shift) for |x| <= 1/2."""
    fit = minimax(f"2^({sign} * x)", (-HALF, HALF), EXP2_DEGREE[p], p, relative=True, fixed=[1])
    return polynomial(p, [mp.ldexp(c, shift) for c in fit.coefficients]), fit.error


def bell_height(p: Precision) -> mp.mpf:
    """The first number from 1 up whose multiples by 2^(k/8) hardly need rounding."""
    roots = [mp.root(2**k, 8) for k in range(1, 8)]
    height = mp.mpf(1)
    allowed = mp.ldexp(0.2, -p.digits)
    while any(abs(p.round(height * root) / (height * root) - 1) > allowed for root in roots):
        height += mp.ldexp(1, 1 - p.digits)
    return height


def exponential(p: Precision) -> Iterator[Definition]:
    """Constants for decay.hpp and the logistic activations."""

    def split(value: mp.mpf, high: mp.mpf | None = None) -> str:
        high = p.round(value) if high is None else high
        return f"Split<{p.name}>{p.braces([high, value - high])}"

    yield "kHeadroom", str(HEADROOM[p]), None
    yield "kDecay", *exp2(p, -1, -HEADROOM[p])
    yield "kGrowth", *exp2(p, 1, 0)
    yield "kLog2E", split(LOG2E), None
    yield "kLn2", split(mp.log(2), p.round(mp.log(2), p.digits - 8)), None
    reach = HALF * mp.log(2)
    fit = minimax("expm1(x)", (-reach, reach), EXPM1_DEGREE[p], p, relative=True, fixed=[0, 1])
    yield "kExpm1", polynomial(p, fit.coefficients[2:]), fit.error
    yield "kSigmoidFormBeta", split(SIGMOID_BETA), None
    # The high part is a multiple of the last place of linear + cubic * a^2, which stays under 64.
    linear, cubic = TANH_LINEAR * LOG2E, TANH_CUBIC * LOG2E
    yield "kTanhFormLinear", split(linear, p.round(linear, p.digits - 4)), None
    yield "kTanhFormCubic", split(cubic), None
    yield "kTanhFormSlope", polynomial(p, [TANH_LINEAR, 3 * TANH_CUBIC]), None
    limit = mp.findroot(lambda a: linear * a + cubic * a**3 - last_power(p), 10)
    yield "kTanhFormLimit", p.literal(limit), None


def normal() -> Iterator[Definition]:
    """Constants for normal.hpp."""
    p = DOUBLE
    step = p.round(2 * mp.log(2), STEP_DIGITS)
    offset = OFFSET_STEPS * step
    limit = p.round(mp.sqrt(last_power(p) * step))
    yield "kNormalStep", p.literal(step), None
    yield "kNormalOffsetSteps", str(OFFSET_STEPS), None
    yield "kNormalLimit", p.literal(limit), None
    height = bell_height(p)
    eighths = [[mp.ldexp(height * mp.root(2**k, 8), -HEADROOM[p])] for k in range(8)]
    yield "kNormalEighths", f"Pieces<{p.name}, 1>{{{columns(p, eighths)}}}", None
    reach = HALF * step / 8
    fall = f"2^(-x / {exact(step)})"
    fit = minimax(fall, (-reach, reach), EIGHTH_DEGREE, p, relative=True, fixed=[1])
    yield "kNormalExp", polynomial(p, fit.coefficients[1:]), fit.error
    yield "kNormalDrift", p.literal(mp.log(2) / step - mp.mpf(1) / 2), None

    def pieces(function: Function, degree: int, *, relative: bool) -> tuple[str, float]:
        first = int(mp.floor(mp.log(offset, 2)))
        centres, fits = {}, {}
        for binade in range(first, first + 8):
            low = mp.sqrt(max(0, 2**binade - offset))
            high = min(limit, mp.sqrt(2 ** (binade + 1) - offset))
            index = (binade + p.largest_exponent) % 8
            # The first piece is exact at zero, so that tiny inputs are simply halved.
            centre = centre_near(function, (low + high) / 2, p) if low else mp.mpf(0)
            centres[index] = centre
            span = (low - centre, high - centre)
            fits[index] = minimax(
                stand_in(shifted(function, centre), span, degree),
                span,
                degree,
                p,
                relative=relative,
                fixed=[] if low else [p.round(function(centre))],
            )
        table = columns(p, [fits[i].coefficients for i in range(8)])
        middle = p.braces([centres[i] for i in range(8)])
        worst = max(fit.error for fit in fits.values())
        return f"CentredPieces<{p.name}, {degree + 1}>{{{middle}, {table}}}", worst

    def bell(a: mp.mpf) -> mp.mpf:
        return height * 2 ** (-a * a / step)

    yield "kNormalTail", *pieces(lambda a: bell(a) / mp.ncdf(-a), TAIL_DEGREE, relative=True)
    slope = ramp_slope(lambda a: mp.ncdf(-a))
    yield "kGeluSlope", *pieces(lambda a: slope(a) / bell(a), SLOPE_DEGREE, relative=False)


def log_tail() -> Iterator[Definition]:
    """Constants for normal_tail.hpp in float32."""
    # What is left of the exponent: the rounding to an integer, and at most a parabola's drop.
    fit = minimax("2^(-x)", (-HALF, HALF + LOG2E / 2 * HALF**2), 6, FLOAT, relative=True, fixed=[1])
    scaled = [mp.ldexp(c, -HEADROOM[FLOAT]) for c in fit.coefficients]
    yield "kLogTailDecay", polynomial(FLOAT, scaled), fit.error

    def piece(centre: int) -> Fit:
        height, span = mp.ncdf(-centre), (mp.mpf(-0.5 if centre else 0), mp.mpf(0.5))
        fall = stand_in(lambda d: mp.log(mp.ncdf(-centre - d) / height, 2), span, 5)
        degree = 5 if centre < 8 else 4
        fit = minimax(fall, span, degree, FLOAT, relative=False, fixed=[0])
        return Fit(
            [*fit.coefficients[1:], *[0] * (5 - degree), mp.ldexp(height, HEADROOM[FLOAT])],
            fit.error,
        )

    fits = [piece(centre) for centre in range(LOG_PIECES)]
    rows = ", ".join(FLOAT.braces(fit.coefficients) for fit in fits)
    yield "kLogTail", f"Rows({{{rows}}})", max(fit.error for fit in fits)
    yield "kLogTailLimit", FLOAT.literal(mp.mpf(LOG_PIECES)), None
    # The most negative float32 at which gelu is a normal number. They are 2^-20 apart there.
    edge = mp.findroot(lambda a: mp.log(a * mp.ncdf(-a), 2) + 126, 13)
    yield "kGeluUnderflow", FLOAT.literal(-mp.ldexp(mp.floor(mp.ldexp(edge, 20)), -20)), None


def bell(p: Precision) -> Iterator[Definition]:
    """Constants for bell.hpp."""
    step = p.round(2 * mp.log(2), 16 if p is FLOAT else None)
    # In float32 the scale is zero at the limit, just inside the last piece. In float64 the estimate
    # rounds to a float32 zero there.
    halvings = int(LOG_PIECES**2 / step)
    shift = halvings - last_power(p) if p is FLOAT else 0
    limit = p.round(mp.sqrt(halvings * step) if p is FLOAT else LOG_PIECES - 0.5)
    yield "kBellStep", p.literal(step), None
    yield "kBellShift", str(shift), None
    yield "kBellLimit", p.literal(limit), None
    span = (-HALF * step, HALF * step)
    fit = minimax(f"2^(-x / {exact(step)})", span, BELL_DEGREE[p], p, relative=True, fixed=[1])
    scaled = [mp.ldexp(c, -HEADROOM[p]) for c in fit.coefficients]
    yield "kBellExp", polynomial(p, scaled), fit.error

    def over_bell(function: Function) -> Function:
        return lambda a: function(a) * 2 ** (a * a / step - shift)

    if p is DOUBLE:
        ratio = over_bell(lambda a: mp.ncdf(-a))
        table, error = rational_minimax(ratio, lambda a: 1 / ratio(a), limit, (6, 7), p)
        yield "kMills", f"Rational<double, 7, 8>{table}", error
        return
    slope = over_bell(lambda a: mp.ncdf(-a) - a * mp.npdf(a))
    fits = [
        minimax(
            stand_in(slope, span, 5),
            span,
            5,
            p,
            relative=span[0] >= 2,  # the slope changes sign before that
            fixed=[] if span[0] else [slope(mp.mpf(0))],
        )
        for span in pairwise(map(mp.mpf, (0, 0.5, 1, 2, 3, 5, 7, 11, LOG_PIECES)))
    ]
    # The low bits of the exponent number the pieces, and make the first of them 6.
    rows = ", ".join(p.braces(fit.coefficients) for fit in fits[2:] + fits[:2])
    yield "kRampSlope", f"Rows({{{rows}}})", None


def fast_rational() -> Iterator[Definition]:
    """The fast mode's tails without look-ups: squares of functions that are zero at FAST_LIMIT."""
    limit = FLOAT.round(FAST_LIMIT)

    def fit(tail: Function) -> tuple[str, float]:
        table, error = rational_minimax(
            lambda a: mp.sqrt(tail(a)) / (limit - a),
            lambda a: 2 * mp.sqrt(tail(a) + mp.mpf("3e-8")) * (limit - a) * min(a, 1),
            limit - mp.mpf("0.01"),
            (3, 5),
            FLOAT,
        )
        return f"SquaredRational<4, 6>{{{FLOAT.literal(limit)}, {table}}}", error

    for name in ("Gelu", "GeluTanh"):
        yield f"kRational{name}", *fit(FAST[name][0])


def even_pieces(function: Function, cut: mp.mpf, count: int, degree: int) -> tuple[str, float]:
    """Piece round(a * rate) of the function; the last, from `cut` on, is zero."""
    rate = FLOAT.round((count - mp.mpf("1.5")) / cut)

    def fit(i: int) -> Fit:
        low, high = mp.mpf(max(0, i - 0.5)), mp.mpf(i + 0.5)
        piece, span = function, (low / rate, high / rate)
        if count == 8:
            piece, span = (lambda t: function((i + t) / rate)), (low - i, high - i)
        return minimax(stand_in(piece, span, degree), span, degree, FLOAT, relative=False)

    fits = [fit(i) for i in range(count - 1)]
    table = columns(FLOAT, [f.coefficients for f in fits] + [[mp.mpf(0)] * (degree + 1)])
    head = f"{FLOAT.literal(rate)}, {FLOAT.literal((count - 1) / rate)}"
    return f"EvenPieces<{degree + 1}, {count}>{{{head}, {table}}}", max(f.error for f in fits)


def fast(count: int) -> Iterator[Definition]:
    """Constants for the fast mode."""
    for name, (tail, value_cut, slope_cut, degrees) in FAST.items():
        if count in degrees:
            value, slope = degrees[count]
            yield f"kFast{name}", *even_pieces(tail, mp.mpf(value_cut), count, value)
            derivative = ramp_slope(tail)
            yield f"kFast{name}Slope", *even_pieces(derivative, mp.mpf(slope_cut), count, slope)


def write(path: Path, parameter: str, variants: dict[str, Iterator[Definition]]) -> None:
    """Write a header with one variable template for each name."""
    blocks: dict[str, list[str]] = {}
    for argument, definitions in variants.items():
        for name, value, error in definitions:
            primary = f"template <{parameter}> OGIVE_CONSTANT auto {name} = nullptr;"
            lines = blocks.setdefault(name, [primary])
            if error is not None:
                lines.append(f"// Error of the fit: {error:.2e}")
            lines.append(f"template <> OGIVE_CONSTANT auto {name}<{argument}> = {value};")
    body = "\n\n".join("\n".join(lines) for lines in blocks.values())
    path.write_text(
        "// Written by tools/coefficients/generate.py. Run `make coefficients`; do not edit.\n"
        '#pragma once\n\n#include "math/tables.hpp"\n\n'
        f"namespace ogive {{\n\n{body}\n\n}}  // namespace ogive\n"
    )


def main(folder: Path) -> None:
    """Write all the headers."""
    for part in (exponential, bell):
        write(folder / f"{part.__name__}.hpp", "class T", {p.name: part(p) for p in HEADROOM})
    write(folder / "normal.hpp", "class T", {DOUBLE.name: normal()})
    write(folder / "log_tail.hpp", "class T", {FLOAT.name: log_tail()})
    write(folder / "fast_rational.hpp", "class T", {FLOAT.name: fast_rational()})
    write(folder / "fast.hpp", "int kPieces", {str(count): fast(count) for count in (32, 8)})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
