"""Tells which activation a module computes, by what it does and not by what it is called.

Numbers alone cannot give certainty: a clip at 10, a branch on the shape or a counter could escape
any set of samples. So the code must first be pure, and one fixed expression in element-wise
arithmetic. Then its values and gradients must match a candidate's in float64.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ogive.torch._form import PARAMETERS, Form, check_form
from ogive.torch._patching.purity import Reads, Unrecognised, reads_of
from ogive.torch._private import saved_tensors_hooks
from ogive.torch._route import activate

#: PyTorch's activation functions, under the names that they have here too.
FUNCTIONS = frozenset(PARAMETERS) - {"identity"}
_ELEMENTWISE = FUNCTIONS | {
    *("add", "sub", "mul", "div", "truediv", "neg", "pow", "square", "reciprocal", "clone"),
    *("rsub", "rdiv", "rpow", "exp", "expm1", "log", "log1p", "softplus", "erf", "erfc"),
    *("special_erf", "special_erfc", "special_expit", "special_ndtr", "sqrt", "tensor"),
}

# Models write sqrt(2 / pi) to as few as seven digits, which is still within float32's rounding.
# The two closest forms of GELU are 5e-4 apart.
_TOLERANCE = 1e-7


class Identity(NamedTuple):
    form: Form
    inplace: bool
    #: What the original keeps for backward: "input", "output" or "other", for each tensor.
    saves: tuple[str, ...]


class _Steps(TorchFunctionMode):
    """Notes each operation on tensors, and the numbers that it is given."""

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []
        self.numbers: list[float] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.append(function.__name__.strip("_"))
        if self.names[-1] not in _ELEMENTWISE:
            raise Unrecognised(f"it uses {self.names[-1]}")
        given = (*args, *(kwargs or {}).values())
        self.numbers += [float(value) for value in given if isinstance(value, float | int)]
        return function(*args, **(kwargs or {}))


@contextmanager
def undisturbed() -> Iterator[None]:
    """Sets aside the caller's modes for a probe."""
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False), torch.device("cpu"):
        yield


def _samples() -> Tensor:
    sizes = torch.cat([torch.linspace(0.01, 25, 400), torch.logspace(-6, 30, 100)]).double()
    return torch.stack([sizes, -sizes])


class _Probe:
    """The values and gradients at the samples, and what else a caller could notice."""

    def __init__(self, function: Callable[[Tensor], Tensor], steps: _Steps | None = None) -> None:
        leaf = _samples().requires_grad_()
        x = leaf.clone()
        kept: list[Tensor] = []

        def keep(tensor: Tensor) -> int:
            kept.append(tensor)
            return len(kept) - 1

        with saved_tensors_hooks(keep, kept.__getitem__), steps or torch.enable_grad():
            y = function(x)
        if not isinstance(y, Tensor) or y.shape != x.shape or y.dtype != x.dtype:
            raise Unrecognised("it does not return one tensor like its input")
        self.inplace = y is x
        if not self.inplace and not torch.equal(x, leaf):
            raise Unrecognised("it changes its input")
        places = {x.data_ptr(): "input", y.data_ptr(): "output"}
        self.saves = tuple(places.get(tensor.data_ptr(), "other") for tensor in kept)
        self.values, self.gradients = y.detach(), torch.autograd.grad(y.sum(), leaf)[0]
        kept.clear()

    def matches(self, other: "_Probe") -> bool:
        # A textbook formula's gradient overflows far out, where the values suffice.
        near = _samples().abs() < 100
        close = functools.partial(torch.allclose, rtol=_TOLERANCE, atol=_TOLERANCE)
        return close(self.values, other.values) and close(
            self.gradients[near], other.gradients[near]
        )


def _candidates(numbers: list[float]) -> Iterator[Form]:
    yield from (Form(name) for name, spec in PARAMETERS.items() if spec is None)
    for name, spec in PARAMETERS.items():
        for value in () if spec is None else (spec[1], *numbers, *(-n for n in numbers)):
            try:
                check_form(Form(name, value), gated=False)
            except ValueError:
                continue  # out of the parameter's range
            yield Form(name, value)


@functools.lru_cache(maxsize=64)
def _expected(form: Form) -> _Probe:
    return _Probe(functools.partial(activate, form))


def _examine(function: Callable[[Tensor], Tensor]) -> Identity:
    steps = _Steps()
    try:
        probe = _Probe(function, steps)
    except (RuntimeError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
        raise Unrecognised(f"it cannot be tried on float64 numbers: {error}") from error
    for form in _candidates(steps.numbers):
        if probe.matches(_expected(form)):
            return Identity(form, probe.inplace, probe.saves)
    raise Unrecognised("it is none of the activations that Ogive has")


def identify(code: Callable[..., Any]) -> tuple[Identity, Reads]:
    """What a module or function computes. Raises Unrecognised unless that is certain."""
    if isinstance(code, nn.Module) and any(True for _ in (*code.parameters(), *code.buffers())):
        raise Unrecognised("it has parameters or buffers")
    reads = reads_of(code, _ELEMENTWISE)
    with undisturbed():
        return _examine(code.forward if isinstance(code, nn.Module) else code), reads
