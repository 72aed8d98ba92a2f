"""Write the constants of the code that other people's compilers build: portable.py MODULE HEADER

The header's are the library's own, so `make coefficients` runs this after generate.py.
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import mpmath as mp
from fitting import DOUBLE, FLOAT, Function, Precision, exact, minimax, rational_minimax

HEADROOM = {FLOAT: 48, DOUBLE: 96}
EXP_DEGREE = {FLOAT: 6, DOUBLE: 11}
MILLS_DEGREE = {FLOAT: 4, DOUBLE: 10}

# The tanh form's logit is TANH_RATE * (a^3 + TANH_LINEAR * a).
TANH_LINEAR = 1 / mp.mpf("0.044715")
TANH_RATE = mp.sqrt(8 / mp.pi) / TANH_LINEAR
# Name: the rate and v(a), for a tail that falls as exp(-rate * v).
DECAYS = {
    "gelu": (mp.mpf(0.5), lambda a: a**2),
    "gelu_tanh": (TANH_RATE, lambda a: a**3 + TANH_LINEAR * a),
    "gelu_sigmoid": (mp.mpf("1.702"), lambda a: a),
    "silu": (mp.mpf(1), lambda a: a),
}
# The library's names. A fit is in t, but its highest power may have a for one of its t's.
HEADER_NUMBERS = ["NormalLimit", "NormalBend", "BellStep", "BellOffset", "Log2E"]
HEADER_NUMBERS += ["TanhFormLimit", "TanhFormLinear", "TanhFormCubic"]
HEADER_FITS = {"NormalDecline": "a", "NormalSlope": "a", "HalfBell": "t"}
HEADER_FITS |= {"Growth": "t", "TanhFormSlope": "t"}

Decay = tuple[float, float, float, float, tuple[float, ...]]

ARRAY_PREFACE = '''"""Written by `make coefficients`; do not edit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Decay:
    """For a tail that falls as exp(-rate * v(a))."""

    limit: float  # the a at which it has vanished
    rate: float
    step: float  # ln 2 / rate, cut short so that its multiples are exact
    step_low: float
    exp: tuple[float, ...]  # exp(rate * r) within about half a step, over the headroom


# fmt: off'''


def literals(text: str) -> tuple[float, ...]:
    """The hexadecimal numbers in some C++."""
    return tuple(map(float.fromhex, re.findall(r"-?0x[\da-f.]+p[+-]\d+", text)))


def decay(p: Precision, rate: mp.mpf, v: Function) -> Decay:
    """The constants for exp(-rate * v(a))."""
    step = mp.log(2) / rate
    # At the limit every derivative rounds to zero, and the scale is still a normal number.
    limit = mp.findroot(lambda a: v(a) / step - (p.largest_exponent + HEADROOM[p] - 5), 20)
    # GELU's reduction ignores the low part of a^2.
    span = (-step * (0.6 if p is FLOAT else 0.501), step * 0.501)
    fit = minimax(f"exp({exact(rate)} * x)", span, EXP_DEGREE[p], p, relative=True, fixed=[1])
    high = p.round(step, 16)
    exp = tuple(float(mp.ldexp(c, -HEADROOM[p])) for c in fit.coefficients)
    return float(p.round(limit, 10)), float(rate), float(high), float(step - high), exp


def array_constants(p: Precision) -> Iterator[tuple[str, object]]:
    """What python/ogive/_formulas.py needs for one type."""
    sign = (p.largest_exponent + 1) << p.digits
    yield "fraction_digits", p.digits - 1
    yield "sign_bit", -sign
    yield "size_bits", sign - 1
    yield "short_bits", -1 << (p.digits - p.digits // 2)
    yield "origin", 2.0 ** (p.digits - 1) + p.largest_exponent + HEADROOM[p]
    yield "sixteenths", 2.0 ** (p.digits - 5)  # a sum with it is rounded to sixteenths
    decays = {name: decay(p, *row) for name, row in DECAYS.items()}
    for name, fields in decays.items():
        yield name, f"Decay{fields}"
    high = p.round(TANH_LINEAR, 13)
    yield "tanh_linear", float(high)
    yield "tanh_linear_low", float(TANH_LINEAR - high)
    yield "density", float(mp.npdf(0))

    def mills(a: mp.mpf) -> mp.mpf:
        return mp.ncdf(-a) * mp.exp(a * a / 2)

    # Mills' ratio is 1 / (slope * a + p / q).
    slope, degree = p.round(mp.sqrt(2 * mp.pi)), MILLS_DEGREE[p]
    ratio, _ = rational_minimax(
        lambda a: 1 / mills(a) - slope * a, mills, decays["gelu"][0], (degree - 1, degree), p
    )
    yield "mills_slope", float(slope)
    yield "mills_p", literals(ratio)[:degree]
    yield "mills_q", literals(ratio)[degree:]


def write_array_constants(path: Path) -> None:
    """Write the Python module."""
    lines = [ARRAY_PREFACE]
    for p in (FLOAT, DOUBLE):
        lines += ["", "", f"class {p.name.title()}:"]
        for name, value in array_constants(p):
            lines += textwrap.wrap(f"    {name} = {value}", 100, subsequent_indent=" " * 8)
    path.write_text("\n".join(lines) + "\n")


def header_constants(library: str) -> Iterator[str]:
    """The library's own float32 constants, as inline.h spells them."""

    def find(name: str) -> tuple[str, list[str]]:
        """The name in snake case, and its numbers as decimals, since C++14 has no others."""
        (definition,) = re.findall(rf"k{name}<float> = (.*)", library)
        numbers = [f"{number}F" for number in literals(definition)]
        return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(), numbers

    for name, numbers in map(find, HEADER_NUMBERS):
        yield f"#define OGIVE_{name.upper()}_ ({numbers[0]})"
        if numbers[1:] not in ([], ["0.0F"]):
            yield f"#define OGIVE_{name.upper()}_LOW_ ({numbers[1]})"
    for (name, numbers), top in zip(map(find, HEADER_FITS), HEADER_FITS.values(), strict=True):
        parameters = ", ".join(f"OGIVE_REAL_ {variable}" for variable in dict.fromkeys([top, "t"]))
        yield f"\nOGIVE_INLINE_ OGIVE_REAL_ ogive_{name}_({parameters}) {{"
        yield f"  OGIVE_REAL_ y = OGIVE_FMA_({numbers.pop()}, {top}, {numbers.pop()});"
        yield from (f"  y = OGIVE_FMA_(y, t, {number});" for number in reversed(numbers))
        yield "  return y;\n}"


def write_header_constants(path: Path) -> None:
    """Rewrite the marked part of inline.h, from the library's generated headers."""
    generated = Path(__file__).parents[2] / "src/math/generated"
    library = "".join(header.read_text() for header in generated.glob("*.hpp"))
    before, start, rest = path.read_text().partition("`make coefficients`, from here\n")
    constants = "\n".join(header_constants(library))
    path.write_text(f"{before}{start}{constants}\n{rest[rest.index('// to here.') :]}")


if __name__ == "__main__":
    write_array_constants(Path(sys.argv[1]))
    write_header_constants(Path(sys.argv[2]))
