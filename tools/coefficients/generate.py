"""Write every constant in src/math/generated. Run it with `make coefficients`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import mpmath as mp
from fitting import (
    DOUBLE,
    FLOAT,
    Fit,
    Function,
    Precision,
    columns,
    exact,
    linear_minimax,
    minimax,
    polynomial,
    rational_minimax,
    stand_in,
)

# A decay is held as scale * mantissa, with 2^HEADROOM moved from the second to the first.
HEADROOM = {FLOAT: 48, DOUBLE: 96}
EXP2_DEGREE = {FLOAT: 6, DOUBLE: 11}
EXPM1_DEGREE = {FLOAT: 6, DOUBLE: 12}

# The normal distribution is fitted in t = a / (1 + BEND * a), for a up to NORMAL_LIMIT. Well before
# that, gelu(-a) and its derivatives round to zero.
BEND = {FLOAT: FLOAT.round(1 / mp.mpf("2.65")), DOUBLE: mp.mpf(0.3125)}
NORMAL_LIMIT = {FLOAT: mp.mpf(15), DOUBLE: mp.mpf(39)}
BELL_DEGREE = {FLOAT: 6, DOUBLE: 12}
TAIL_TERMS = {FLOAT: 9, DOUBLE: 24}
SLOPE_TERMS = {FLOAT: 8, DOUBLE: 22}
CENTRE = mp.mpf(1.5)  # of t, in float64, whose many terms would cancel about zero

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


def ramp_slope(tail: Function) -> Function:
    """The derivative of a * tail(a)."""
    return lambda a: mp.diff(lambda b: b * tail(b), a)


def exp2(p: Precision, sign: int, shift: int) -> tuple[str, float]:
    """2^(sign * x + shift) for |x| <= 1/2."""
    fit = minimax(f"2^({sign} * x)", (-HALF, HALF), EXP2_DEGREE[p], p, relative=True, fixed=[1])
    return polynomial(p, [mp.ldexp(c, shift) for c in fit.coefficients]), fit.error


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


def normal(p: Precision) -> Iterator[Definition]:
    """Constants for normal.hpp."""
    bend, limit = BEND[p], NORMAL_LIMIT[p]
    # The step's multiples must be exact. Float64 adds its low part; in float32 the fits make up.
    step = p.round(2 * mp.log(2), p.digits - last_power(p).bit_length())
    low = 0 if p is FLOAT else 2 * mp.log(2) - step
    rate = mp.log(2) / (step + low)
    offset = mp.ldexp(1, -16) if p is FLOAT else 0
    yield "kNormalBend", p.literal(bend), None
    yield "kNormalLimit", p.literal(limit), None
    yield "kBellStep", f"Split<{p.name}>{p.braces([step, low])}", None
    yield "kBellOffset", p.literal(offset), None
    if p is DOUBLE:
        yield "kNormalCentre", p.literal(CENTRE), None
    else:
        # The most negative float32 at which gelu is a normal number. They are 2^-20 apart there.
        edge = mp.findroot(lambda a: mp.log(a * mp.ncdf(-a), 2) + 126, 13)
        yield "kGeluUnderflow", p.literal(-mp.ldexp(mp.floor(mp.ldexp(edge, 20)), -20)), None

    def bent(a: mp.mpf) -> mp.mpf:
        return a / (1 + bend * a)

    def half_bell(a: mp.mpf) -> mp.mpf:
        return mp.exp(-rate * a * a) / 2

    def terms(a: mp.mpf, count: int) -> list[mp.mpf]:
        if p is DOUBLE:
            return [(bent(a) - CENTRE) ** i for i in range(count)]
        return [*(bent(a) ** i for i in range(count - 1)), bent(a) ** (count - 2) * a]

    def unit(value: mp.mpf) -> mp.mpf:
        """What an error is relative to. Subnormal results have fewer digits."""
        return max(abs(value), min(abs(value) * 2**10, mp.ldexp(1, 1 - p.largest_exponent)))

    nodes = [bent(limit) * mp.sin(mp.pi / 2 * (i + 1) / 160) ** 2 for i in range(160)]
    points = [t / (1 - bend * t) for t in nodes]

    def decline(a: mp.mpf) -> mp.mpf:
        """The g for which a * Phi(-a) = t * half_bell(a) * exp(-rate * t * g)."""
        return mp.log(bent(a) * half_bell(a) / (a * mp.ncdf(-a))) / (rate * bent(a))

    def decline_weight(a: mp.mpf) -> mp.mpf:
        # Far out, the rounding of t cancels against g, which leaves more room for the fit.
        return rate * bent(a) * a * mp.ncdf(-a) / unit(a * mp.ncdf(-a)) * (0.7 if a > 4.5 else 1)

    fit = linear_minimax(
        lambda a: decline(a) - (p is DOUBLE),
        decline_weight,
        lambda a: terms(a, TAIL_TERMS[p]),
        points,
        p,
    )
    yield "kNormalDecline", polynomial(p, fit.coefficients), fit.error

    def slope(a: mp.mpf) -> mp.mpf:
        return mp.ncdf(-a) - a * mp.npdf(a)

    fit = linear_minimax(
        lambda a: (slope(a) / half_bell(a) - 1) / a,
        lambda a: a * half_bell(a) / (unit(slope(a)) if a > 3.9 else 0.5),
        lambda a: terms(a, SLOPE_TERMS[p]),
        points,
        p,
    )
    yield "kNormalSlope", polynomial(p, fit.coefficients), fit.error

    # The reduction takes t * g to be t, so what is left can pass half a step by their difference.
    excess = [0, *(bent(a) * (decline(a) - 1) for a in points)]
    span = (min(excess) - HALF * step, max(excess) + HALF * step)
    fall = f"exp({exact(rate)} * ({exact(offset)} - x))"
    at_zero = p.round(mp.exp(rate * offset))
    fit = minimax(fall, span, BELL_DEGREE[p], p, relative=True, fixed=[at_zero])
    halved = [mp.ldexp(c, -HEADROOM[p] - 1) for c in fit.coefficients]
    yield "kHalfBell", polynomial(p, halved), fit.error


def normal_estimate() -> Iterator[Definition]:
    """Constants for normal_estimate.hpp."""
    p = DOUBLE
    step, limit = p.round(2 * mp.log(2)), mp.mpf(14.5)  # where gelu(-a) is a float32 zero
    yield "kEstimateStep", p.literal(step), None
    yield "kEstimateLimit", p.literal(limit), None
    span = (-HALF * step, HALF * step)
    fit = minimax(f"2^(-x / {exact(step)})", span, 8, p, relative=True, fixed=[1])
    scaled = [mp.ldexp(c, -HEADROOM[p]) for c in fit.coefficients]
    yield "kEstimateBell", polynomial(p, scaled), fit.error

    def ratio(a: mp.mpf) -> mp.mpf:
        return mp.ncdf(-a) * 2 ** (a * a / step)

    table, error = rational_minimax(ratio, lambda a: 1 / ratio(a), limit, (6, 7), p)
    yield "kMills", f"Rational<double, 7, 8>{table}", error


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
    for part in (exponential, normal):
        write(folder / f"{part.__name__}.hpp", "class T", {p.name: part(p) for p in HEADROOM})
    write(folder / "normal_estimate.hpp", "class T", {DOUBLE.name: normal_estimate()})
    write(folder / "fast_rational.hpp", "class T", {FLOAT.name: fast_rational()})
    write(folder / "fast.hpp", "int kPieces", {str(count): fast(count) for count in (32, 8)})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
