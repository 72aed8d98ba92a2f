"""GELU, SiLU and their derivatives as `@triton.jit` functions, to call inside your own kernel.

Each takes a block of float32 or a narrower float, computes in float32 to within 8 ULP, and returns
the block's own type. Triton compiles source text, so each formula is run once on symbols that write
down its steps. `print(gelu.src)` shows the result.
"""

import linecache
from collections.abc import Callable
from dataclasses import dataclass

import triton
import triton.language as tl

from ogive._constants import Float
from ogive._formulas import Namespace, evaluate

__all__ = ["gelu", "gelu_grad", "gelu_tanh", "gelu_tanh_grad", "silu", "silu_grad"]

_SOURCE = """def {name}(x):
    "{summary}"
    tl.static_assert(x.dtype.is_floating() and not x.dtype.is_fp64(), "{refusal}")
    v0 = x.to(tl.float32)
{steps}    return {result}.to(x.dtype)
"""


def _step(template: str) -> Callable[..., "_Symbol"]:
    """An operation that writes itself down. Its first operand is a symbol."""

    def write(first: "_Symbol", *others: object) -> "_Symbol":
        result = _Symbol(f"v{len(first.steps) + 1}", first.steps)
        first.steps.append(f"    {result} = {template.format(first, *others)}\n")
        return result

    return write


@dataclass
class _Symbol:
    name: str
    steps: list[str]  # shared by the symbols of one function

    def __str__(self) -> str:
        return self.name

    __add__, __radd__ = _step("{0} + {1}"), _step("{1} + {0}")
    __sub__, __rsub__ = _step("{0} - {1}"), _step("{1} - {0}")
    __mul__, __rmul__ = _step("{0} * {1}"), _step("{1} * {0}")
    __lt__, __gt__ = _step("{0} < {1}"), _step("{0} > {1}")


_SYMBOLS = Namespace(
    constants=Float,
    abs=_step("tl.abs({})"),
    where=_step("tl.where({}, {}, {})"),
    divide=_step("tl.div_rn({}, {})"),  # a GPU's `/` may be 2 ULP off
    mask=_step("({}.to(tl.int32, bitcast=True) & {}).to(tl.float32, bitcast=True)"),
    shift_left=_step("({}.to(tl.int32, bitcast=True) << {}).to(tl.float32, bitcast=True)"),
)


def _jit(name: str, summary: str) -> triton.JITFunction:
    y = evaluate(name.removesuffix("_grad"), name.endswith("_grad"), _SYMBOLS, _Symbol("v0", []))
    refusal = f"{name} takes float32 or a narrower float"
    source = _SOURCE.format(
        name=name, summary=summary, refusal=refusal, steps="".join(y.steps), result=y
    )
    # Triton reads a function's source through `inspect`, and so from this cache.
    path, scope = f"<{__name__}.{name}>", {"__name__": __name__, "tl": tl}
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    exec(compile(source, path, "exec"), scope)
    return triton.jit(scope[name])


gelu = _jit("gelu", "x * Phi(x), where Phi is the normal distribution function.")
gelu_grad = _jit("gelu_grad", "The derivative of `gelu` at x.")
gelu_tanh = _jit("gelu_tanh", "x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))")
gelu_tanh_grad = _jit("gelu_tanh_grad", "The derivative of `gelu_tanh` at x.")
silu = _jit("silu", "x * sigmoid(x)")
silu_grad = _jit("silu_grad", "The derivative of `silu` at x.")
