"""Minimax polynomials and rational functions with machine coefficients, spelled in C++."""

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import mpmath as mp

mp.mp.prec = 256

Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Precision:
    """A floating-point type."""

    name: str
    digits: int
    largest_exponent: int

    def round(self, value: mp.mpf, digits: int | None = None) -> mp.mpf:
        """The nearest number of this type, or the nearest with fewer digits."""
        with mp.workprec(digits or self.digits):
            return +mp.mpf(value)

    def literal(self, value: mp.mpf) -> str:
        """The value as an exact C++ literal."""
        fraction, exponent = float(self.round(value)).hex().split("p")
        suffix = "F" if self.name == "float" else ""
        return f"{fraction.rstrip('0').rstrip('.')}p{exponent}{suffix}"

    def braces(self, values: Sequence[mp.mpf]) -> str:
        """The values as a C++ list."""
        return "{" + ", ".join(self.literal(value) for value in values) + "}"


FLOAT = Precision("float", 24, 127)
DOUBLE = Precision("double", 53, 1023)


@dataclass(frozen=True)
class Fit:
    """Coefficients from the constant up, and the worst error of the exact polynomial."""

    coefficients: list[mp.mpf]
    error: float


def exact(value: mp.mpf) -> str:
    """The value as Sollya reads it without rounding."""
    sign, mantissa, exponent, _ = mp.mpf(value)._mpf_
    return f"({'-' * sign}{mantissa}b{exponent})"


def minimax(
    function: str,
    interval: tuple[mp.mpf, mp.mpf],
    degree: int,
    precision: Precision,
    *,
    relative: bool,
    fixed: Sequence[mp.mpf] = (),
) -> Fit:
    """Fit a Sollya expression in x. `fixed` gives the lowest coefficients."""
    free = range(len(fixed), degree + 1)
    if fixed and interval[0] == 0:  # the free powers all vanish there, which stalls the exchange
        interval = (mp.ldexp(interval[1], -30), interval[1])
    known = " + ".join(f"{exact(c)} * x^{i}" for i, c in enumerate(fixed)) or "0"
    script = f"""
        prec = 256!; verbosity = 0!; display = powers!; points = 101!;
        f = {function}; span = [{exact(interval[0])}; {exact(interval[1])}];
        p = fpminimax(f, [|{", ".join(map(str, free))}|], [|{precision.digits}...|], span,
                      {"relative" if relative else "absolute"}, floating, {known});
        for i from 0 to {degree} do print(coeff(p, i));
        print(round(dirtyinfnorm({"p / f - 1" if relative else "p - f"}, span), 20, RU));
        quit;"""
    run = subprocess.run(["sollya"], input=script, capture_output=True, text=True, check=True)
    if "error" in run.stdout:
        raise ArithmeticError(f"Sollya found no fit for:{script}")
    numbers = []
    for line in run.stdout.splitlines():
        mantissa, _, exponent = line.partition(" * 2^")
        numbers.append(mp.ldexp(int(mantissa), int(exponent.strip("()") or 0)))
    return Fit(numbers[:-1], float(numbers[-1]))


def rational_minimax(
    function: Function,
    weight: Function,
    end: mp.mpf,
    degrees: tuple[int, int],
    precision: Precision,
) -> tuple[str, float]:
    """The C++ polynomials whose ratio has the least weighted error on [0, end], and that error.

    Each step is a linear least-squares fit, weighted by the last step's denominator and errors
    (Lawson's iteration). The ratio is exact at zero, up to rounding.
    """
    count = 120
    points = [end * mp.sin(mp.pi / 2 * (i + 1) / count) ** 2 for i in range(count)]
    values, weights = [function(x) for x in points], [weight(x) for x in points]
    constant = precision.round(function(mp.mpf(0)))
    above, below = (range(1, degree + 1) for degree in degrees)
    emphasis, denominators = [mp.mpf(1)] * count, [mp.mpf(1)] * count
    for step in range(40):
        scales = [
            w * mp.sqrt(e) / d for w, e, d in zip(weights, emphasis, denominators, strict=True)
        ]
        rows = list(zip(points, values, scales, strict=True))
        basis = [[s * x**i for x, _, s in rows] for i in above]
        basis += [[-s * y * x**i for x, y, s in rows] for i in below]
        target = [s * (y - constant) for _, y, s in rows]
        solution = _least_squares(basis, target, precision if step == 39 else None)
        numerator, denominator = [constant, *solution[: len(above)]], [1, *solution[len(above) :]]
        denominators = [mp.polyval(denominator[::-1], x) for x in points]
        errors = [
            abs(mp.polyval(numerator[::-1], x) / d - y) * w
            for x, y, w, d in zip(points, values, weights, denominators, strict=True)
        ]
        if step >= 5:  # by now the denominator has settled
            emphasis = [e * error / max(errors) for e, error in zip(emphasis, errors, strict=True)]
    both = f"{{{precision.braces(numerator)}}}, {{{precision.braces(denominator)}}}"
    return f"{{{both}}}", float(max(errors))


def linear_minimax(
    function: Function,
    weight: Function,
    terms: Callable[[mp.mpf], list[mp.mpf]],
    points: Sequence[mp.mpf],
    precision: Precision,
) -> Fit:
    """The sum of multiples of the terms with the least weighted error, by Lawson's iteration."""
    rows = [(terms(x), function(x), weight(x)) for x in points]
    emphasis = [mp.mpf(1)] * len(rows)
    for step in range(40):
        scales = [w * mp.sqrt(e) for (_, _, w), e in zip(rows, emphasis, strict=True)]
        scaled = [[s * v for v in (*row, y)] for (row, y, _), s in zip(rows, scales, strict=True)]
        *basis, target = map(list, zip(*scaled, strict=True))
        solution = _least_squares(basis, target, precision if step == 39 else None)
        errors = [abs(mp.fdot(solution, row) - y) * w for row, y, w in rows]
        worst = max(errors)
        emphasis = [e * error / worst for e, error in zip(emphasis, errors, strict=True)]
    return Fit(solution, float(worst))


def _least_squares(
    basis: list[list[mp.mpf]], target: list[mp.mpf], precision: Precision | None
) -> list[mp.mpf]:
    """With a precision, each unknown is rounded in turn, and the later ones make up for it."""
    gram = mp.matrix([[mp.fdot(a, b) for b in basis] for a in basis])
    right = mp.matrix([mp.fdot(a, target) for a in basis])
    if precision is None:
        return list(mp.lu_solve(gram, right))
    solution = []
    for i in range(len(basis)):
        solution.append(precision.round(mp.lu_solve(gram[i:, i:], right[i:, 0])[0]))
        right -= gram[:, i] * solution[-1]
    return solution


def stand_in(function: Function, interval: tuple[mp.mpf, mp.mpf], degree: int) -> str:
    """A Sollya polynomial far closer to the function than any of that degree.

    Sollya takes minutes over each fit of an expression with erfc in it, and a moment over this.
    """
    highest_first = mp.chebyfit(cache(function), interval, 2 * degree + 8)
    return (
        "horner("
        + " + ".join(f"{exact(c)} * x^{i}" for i, c in enumerate(highest_first[::-1]))
        + ")"
    )


def polynomial(precision: Precision, coefficients: Sequence[mp.mpf]) -> str:
    """A C++ Polynomial."""
    return f"Polynomial<{precision.name}, {len(coefficients)}>{{{precision.braces(coefficients)}}}"


def columns(precision: Precision, pieces: Sequence[Sequence[mp.mpf]]) -> str:
    """The pieces' coefficients as one C++ table for each power."""
    return "{" + ", ".join(precision.braces(power) for power in zip(*pieces, strict=True)) + "}"
