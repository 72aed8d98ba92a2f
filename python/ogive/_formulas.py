"""The activations and two derivatives in plain array operations, for other people's compilers.

Each is a ramp x * F(x), built from the tail of F at a = |x| so that nothing cancels. A compiler may
or may not fuse a product and a sum, so a product that must not be rounded is one of short numbers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ogive._constants import Decay, Double, Float

Array = Any


class Namespace(NamedTuple):
    """What the formulas need of a framework besides arithmetic, for one floating-point type."""

    constants: type[Float | Double]
    abs: Callable[[Array], Array]
    where: Callable[[Array, Array, Array], Array]
    divide: Callable[[Array, Array], Array]
    # Both act on a float's bits, give a float, and have no gradient.
    mask: Callable[[Array, int], Array]
    shift_left: Callable[[Array, int], Array]


def _horner(c: tuple[float, ...], x: Array) -> Array:
    return c[0] if len(c) == 1 else c[0] + x * _horner(c[1:], x)


def _magnitude(xp: Namespace, x: Array, decay: Decay) -> Array:
    """|x|, up to where the tail vanishes. A NaN stays one."""
    a = xp.abs(x)
    return xp.where(a > decay.limit, decay.limit, a)


def _minus(xp: Namespace, total: Array, large: float) -> Array:
    """(y + large) - large rounds y. The mask changes nothing, but stops XLA cancelling the two."""
    return xp.mask(total, xp.constants.size_bits) - large


def _ramp(xp: Namespace, x: Array, tail: Array) -> Array:
    """x * F(x), given a * F(-a). The mask gives -0, for which Triton has no literal."""
    return xp.where(x < 0, xp.mask(x, xp.constants.sign_bit), x) - tail


def _step(xp: Namespace, x: Array, tail: Array) -> Array:
    """The ramp's slope at x, given its slope at -a."""
    return xp.where(x < 0, tail, 1 - tail)


class _Exp:
    """exp(-rate * v), where v is exactly high + low, and is close to `near`.

    It is held as a power of two that is too large by a headroom, and a mantissa that is too small.
    So each step of `times` is normal wherever the result is: many devices flush subnormal numbers.
    """

    def __init__(self, xp: Namespace, decay: Decay, near: Array, high: Array, low: Array) -> None:
        # The sum's lowest bits are the scale's exponent field.
        exponent = xp.constants.origin - near * (1 / (decay.step + decay.step_low))
        n = _minus(xp, exponent, xp.constants.origin)
        self.scale = xp.shift_left(exponent, xp.constants.fraction_digits)
        self.mantissa = _horner(decay.exp, (n * -decay.step - high) + (n * -decay.step_low - low))
        self.value = self.scale * self.mantissa

    def times(self, factor: Array) -> Array:
        return factor * self.scale * self.mantissa


class _Gelu:
    """x * Phi(x). Phi(-a) is the bell exp(-a^2 / 2) times a rational function."""

    def __init__(self, xp: Namespace, x: Array) -> None:
        k, a = xp.constants, _magnitude(xp, x, xp.constants.gelu)
        short = xp.mask(a, k.short_bits)
        square = short * short
        self.xp, self.x, self.a = xp, x, a
        self.bell = _Exp(xp, k.gelu, square, square, (a - short) * (a + short))
        # Far out the ratio is 1 / (a * sqrt(2 pi)), and the rounding errors of `above` cancel.
        self.above = _horner(k.mills_q, a)
        self.below = a * self.above * k.mills_slope + _horner(k.mills_p, a)

    def value(self) -> Array:
        factor = self.xp.divide(self.a * self.above, self.below)
        return _ramp(self.xp, self.x, self.bell.times(factor))

    def first(self) -> Array:
        factor = self.xp.divide(self.above, self.below) - self.a * self.xp.constants.density
        return _step(self.xp, self.x, self.bell.times(factor))

    def second(self) -> Array:
        return self.bell.times((2 - self.a * self.a) * self.xp.constants.density)


def _square_of_1_plus(y: Array) -> Array:
    """Without doubling the rounding error of 1 + y."""
    return 1 + y * (2 + y)


def _cube_of_1_plus(y: Array) -> Array:
    return 1 + y * (3 + y * (3 + y))


class _Logistic:
    """x * sigmoid(u), where u = rate * v(x) is odd. Here v is x itself. e is exp(-u) at a."""

    def __init__(self, xp: Namespace, x: Array, decay: Decay) -> None:
        self.xp, self.x, self.a, self.rate = xp, x, _magnitude(xp, x, decay), decay.rate
        self.e, self.dv, self.a_ddv = self.logit(decay)

    def logit(self, decay: Decay) -> tuple[_Exp, Array, Array]:
        """e, v' and a * v''."""
        return _Exp(self.xp, decay, self.a, self.a, 0.0), 1.0, 0.0

    def value(self) -> Array:
        return _ramp(self.xp, self.x, self.e.times(self.xp.divide(self.a, 1 + self.e.value)))

    def first(self) -> Array:
        e = self.e.value
        factor = self.xp.divide((1 - self.a * self.rate * self.dv) + e, _square_of_1_plus(e))
        return _step(self.xp, self.x, self.e.times(factor))

    def second(self) -> Array:
        e, rise = self.e.value, (2 * self.dv + self.a_ddv) * self.rate
        fall = self.a * self.rate**2 * self.dv * self.dv
        return self.e.times(self.xp.divide((rise - fall) + e * (rise + fall), _cube_of_1_plus(e)))


class _GeluTanh(_Logistic):
    """v = a^3 + linear * a reaches the thousands, so it is expanded about a short number."""

    def logit(self, decay: Decay) -> tuple[_Exp, Array, Array]:
        k, a = self.xp.constants, self.a
        short = _minus(self.xp, a + k.sixteenths, k.sixteenths)
        d, slope = a - short, 3 * short * short + k.tanh_linear
        high = short * (short * short + k.tanh_linear)
        low = d * slope + (d * d * (2 * short + a) + a * k.tanh_linear_low)
        dv = slope + (3 * d * (a + short) + k.tanh_linear_low)
        return _Exp(self.xp, decay, high + low, high, low), dv, 6 * a * a


class _Mish:
    """x * F(x), where F is rational in e = exp(-a), with the denominator 1 + d."""

    def __init__(self, xp: Namespace, x: Array) -> None:
        self.xp, self.x, self.a = xp, x, _magnitude(xp, x, xp.constants.silu)
        self.e = _Exp(xp, xp.constants.silu, self.a, self.a, 0.0)
        z = xp.where(x < 0, self.e.value, 2 * self.e.value)
        self.d = z + 0.5 * z * z

    def ratio(self, left: Array, right: Array, below: Array) -> Array:
        return self.xp.divide(self.xp.where(self.x < 0, left, right), below)

    def value(self) -> Array:
        ratio = self.ratio(1 + 0.5 * self.e.value, 1 + 2 * self.e.value, 1 + self.d)
        return self.xp.where(self.x < 0, self.e.times(-self.a * ratio), self.x * ratio)

    def first(self) -> Array:
        a, e = self.a, self.e.value
        left = (1 - a) + e * ((1.5 - a) + e * (1 + 0.25 * e))
        right = e * ((2 - 4 * a) + 4 * e * ((1 - a) + e))
        factor = self.ratio(left, right, _square_of_1_plus(self.d))
        return _step(self.xp, self.x, self.e.times(factor))

    def second(self) -> Array:
        a, e = self.a, self.e.value
        left = (2 - a) + e * ((4 - a) + e * ((3 + 1.5 * a) + e * (1 + a)))
        right = 8 * e * ((1 - a) + e * ((3 - 1.5 * a) + e * ((4 + a) + e * (2 + a))))
        return self.e.times(self.ratio(left, right, _cube_of_1_plus(self.d)))


_FORMULAS: dict[str, Callable[[Namespace, Array], _Gelu | _Logistic | _Mish]] = {
    "gelu": _Gelu,
    "gelu_tanh": lambda xp, x: _GeluTanh(xp, x, xp.constants.gelu_tanh),
    "gelu_sigmoid": lambda xp, x: _Logistic(xp, x, xp.constants.gelu_sigmoid),
    "silu": lambda xp, x: _Logistic(xp, x, xp.constants.silu),
    "mish": _Mish,
}


def evaluate(name: str, order: int, xp: Namespace, x: Array) -> Array:
    """An activation, or its first or second derivative."""
    formula = _FORMULAS[name](xp, x)
    return (formula.value, formula.first, formula.second)[order]()
