"""What an element-wise call computes, and what it computes it on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from ogive import _core

#: Each activation's parameter, as its name and default, or None.
PARAMETERS = _core.activations()

_KEYWORDS = (
    *("layout", "limit", "up_offset", "dropout", "stochastic"),
    *("fast", "flush", "precise"),
)

GELU_FORMS = {"none": "gelu", "tanh": "gelu_tanh", "sigmoid": "gelu_sigmoid"}


class Form(NamedTuple):
    """Everything about a call but its tensors. The operators' schemas have the same order."""

    activation: str
    parameter: float | None = None
    layout: str | None = None
    limit: float = 0.0
    up_offset: float = 0.0
    dropout: float = 0.0
    stochastic: bool = False
    fast: bool = False
    flush: bool = False
    precise: bool = False
    #: For `patch` alone: GELU's results far below any that PyTorch's gives become zero.
    flush_tail: bool = False

    def is_random(self) -> bool:  # PyTorch 2.10 cannot compile a named tuple's property
        return self.dropout != 0 or self.stochastic

    def evaluating(self) -> "Form":
        """The mean of this form: what a module computes after `eval()`."""
        return self._with(dropout=0.0, stochastic=False)

    def flushing(self) -> "Form":
        """This form for results that go into a matrix product, which subnormals would stall."""
        return self._with(flush=True)

    def _with(self, **changes: Any) -> "Form":  # PyTorch 2.10 cannot compile `_replace`
        return Form(**{**dict(zip(self._fields, self, strict=True)), **changes})

    def keywords(self) -> dict[str, Any]:
        """The options that differ from their defaults, under the names that users give them."""
        given = {name: getattr(self, name) for name in _KEYWORDS if getattr(self, name)}
        spec = PARAMETERS[self.activation]
        if spec is None or self.parameter in (None, spec[1]):
            return given
        return {spec[0]: self.parameter, **given}


class Operands(NamedTuple):
    """The inputs of a call. With a layout, `x` and `bias` hold both halves."""

    x: Tensor
    up: Tensor | None = None
    bias: Tensor | None = None
    up_bias: Tensor | None = None
    slope: Tensor | None = None


#: Each activation with no option.
DEFAULT_FORMS = {activation: Form(activation) for activation in PARAMETERS}


def gelu_form(approximate: str) -> str:
    """The activation that `approximate` stands for."""
    if approximate not in GELU_FORMS:
        raise ValueError(f"approximate must be 'none', 'tanh' or 'sigmoid', not {approximate!r}")
    return GELU_FORMS[approximate]


def make_form(activation: str, options: Mapping[str, Any]) -> Form:
    """Reads a user's keywords. The library checks their values when the form is used."""
    if activation not in PARAMETERS:
        raise ValueError(f"unknown activation {activation!r}: choose from {', '.join(PARAMETERS)}")
    if not options:
        return DEFAULT_FORMS[activation]
    spec = PARAMETERS[activation]
    fields = {}
    for keyword, value in options.items():
        is_parameter = spec is not None and keyword == spec[0]
        if not is_parameter and keyword not in _KEYWORDS:
            raise TypeError(f"{activation} takes no option {keyword!r}")
        if isinstance(value, Tensor):  # its gradient would be lost
            raise TypeError(f"{keyword} must not be a tensor")
        if keyword == "limit" and value == 0:
            raise ValueError("limit must be positive, not 0")
        if value is not None:
            fields["parameter" if is_parameter else keyword] = value
    return Form(activation, **fields)


def check_form(form: Form, gated: bool) -> None:
    """Raises what the library would for a call with this form."""
    _core.Tensors.check(form, gated)


def halves(packed: Tensor, layout: str) -> tuple[Tensor, Tensor]:
    """Views of the gate and up halves of the last axis."""
    if layout == "interleaved":
        return packed[..., 0::2], packed[..., 1::2]
    width = packed.shape[-1] // 2
    first, second = packed.narrow(-1, 0, width), packed.narrow(-1, width, width)
    return (first, second) if layout == "gate_first" else (second, first)
