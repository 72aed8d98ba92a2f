"""The activations as modules.

None derives from its namesake in torch.nn: `nn.TransformerEncoderLayer` takes any `nn.GELU` for the
exact form, and in inference computes that itself.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Unpack

import torch
from torch import Tensor, nn

from ogive.torch import _functional
from ogive.torch._form import GELU_FORMS, Form, check_form, gelu_form, make_form
from ogive.torch._functional import Approximation, GateSettings, Settings
from ogive.torch._route import activate, activate_in_place


class Configured(nn.Module):
    """A module with a form, whose random part applies only in training."""

    #: Whether the class's name says which activation it is.
    _named: ClassVar[bool] = True

    def __init__(self, activation: str, options: dict[str, Any], gated: bool) -> None:
        super().__init__()
        self._form = make_form(activation, options)
        if not gated:
            _functional.check_plain(self._form)
        check_form(self._form, gated)

    def _current_form(self) -> Form:
        return (
            self._form if self.training or not self._form.is_random() else self._form.evaluating()
        )

    def _keywords(self) -> dict[str, Any]:
        return self._form.keywords()

    def __prepare_scriptable__(self) -> None:
        raise RuntimeError("torch.jit.script cannot compile Ogive's modules: use torch.jit.trace")

    def _get_name(self) -> str:
        name = type(self).__name__
        return f"ogive.{name}" if type(self).__module__.startswith("ogive.") else name

    def extra_repr(self) -> str:
        keywords = [f"{name}={value!r}" for name, value in self._keywords().items()]
        return ", ".join(keywords if self._named else [repr(self._form.activation), *keywords])


def _parameter(name: str) -> Any:
    """The activation's parameter as an attribute that can be read and set, as in torch.nn."""

    def get(module: Configured) -> float | None:
        return module._form.parameter

    def put(module: Configured, value: float) -> None:
        changed = make_form(module._form.activation, {**module._form.keywords(), name: value})
        check_form(changed, isinstance(module, Gated))
        module._form = changed

    return property(get, put)


class _Approximated(Configured):
    @property
    def approximate(self) -> str:
        return next(key for key, name in GELU_FORMS.items() if name == self._form.activation)

    @approximate.setter
    def approximate(self, approximate: str) -> None:
        self._form = self._form._replace(activation=gelu_form(approximate))

    def _keywords(self) -> dict[str, Any]:
        return {"approximate": self.approximate, **super()._keywords()}


class _Plain(Configured):
    def __init__(self, activation: str, inplace: bool = False, **options: Any) -> None:
        super().__init__(activation, options, gated=False)
        self.inplace = inplace

    def forward(self, input: Tensor, bias: Tensor | None = None) -> Tensor:
        """act(input + bias)"""
        run = activate_in_place if self.inplace else activate
        return run(self._current_form(), input, None, bias)

    def _keywords(self) -> dict[str, Any]:
        return {**super()._keywords(), **({"inplace": True} if self.inplace else {})}


class Activation(_Plain):
    """An activation given by name, with `beta`, `alpha` or `slope` if it takes one."""

    _named = False


class GELU(_Approximated, _Plain):
    def __init__(self, approximate: Approximation = "none", **options: Unpack[Settings]) -> None:
        super().__init__(gelu_form(approximate), **options)


class SiLU(_Plain):
    def __init__(self, inplace: bool = False, **options: Unpack[Settings]) -> None:
        super().__init__("silu", inplace, **options)


class Swish(_Plain):
    beta = _parameter("beta")

    def __init__(self, beta: float = 1.0, **options: Unpack[Settings]) -> None:
        super().__init__("swish", beta=beta, **options)


class Mish(_Plain):
    def __init__(self, inplace: bool = False, **options: Unpack[Settings]) -> None:
        super().__init__("mish", inplace, **options)


class ELU(_Plain):
    alpha = _parameter("alpha")

    def __init__(
        self, alpha: float = 1.0, inplace: bool = False, **options: Unpack[Settings]
    ) -> None:
        super().__init__("elu", inplace, alpha=alpha, **options)


class ReLU(_Plain):
    def __init__(self, inplace: bool = False, **options: Unpack[Settings]) -> None:
        super().__init__("relu", inplace, **options)


class ReLU2(_Plain):
    def __init__(self, **options: Unpack[Settings]) -> None:
        super().__init__("relu2", **options)


class LeakyReLU(_Plain):
    negative_slope = _parameter("slope")

    def __init__(
        self, negative_slope: float = 0.01, inplace: bool = False, **options: Unpack[Settings]
    ) -> None:
        super().__init__("leaky_relu", inplace, slope=negative_slope, **options)

    def _keywords(self) -> dict[str, Any]:
        given = super()._keywords()
        return {"negative_slope": given.pop("slope", self.negative_slope), **given}


class Sigmoid(_Plain):
    def __init__(self, **options: Unpack[Settings]) -> None:
        super().__init__("sigmoid", **options)


class Tanh(_Plain):
    def __init__(self, **options: Unpack[Settings]) -> None:
        super().__init__("tanh", **options)


class PReLU(Configured):
    """A leaky ReLU that learns one slope, or one for each channel along axis 1."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        **options: Unpack[Settings],
    ) -> None:
        super().__init__("leaky_relu", {**options}, gated=False)
        self.num_parameters = num_parameters
        self.init = init
        self.weight = nn.Parameter(torch.empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant_(self.weight, self.init)

    def forward(self, input: Tensor, bias: Tensor | None = None) -> Tensor:
        return _functional.prelu(input, self.weight, bias=bias, **self._current_form().keywords())

    def _keywords(self) -> dict[str, Any]:
        return {"num_parameters": self.num_parameters, **super()._keywords()}


class Gated(Configured):
    """act(gate) * up for an activation given by name: of two tensors or, with a layout, of one."""

    _named = False

    def __init__(self, activation: str, **options: Any) -> None:
        super().__init__(activation, options, gated=True)

    def forward(
        self,
        gate: Tensor,
        up: Tensor | None = None,
        bias: Tensor | None = None,
        up_bias: Tensor | None = None,
    ) -> Tensor:
        _functional.check_gating(up, up_bias, self._form)
        return activate(self._current_form(), gate, up, bias, up_bias)


class GeGLU(_Approximated, Gated):
    _named = True

    def __init__(
        self, approximate: Approximation = "none", **options: Unpack[GateSettings]
    ) -> None:
        super().__init__(gelu_form(approximate), **options)


class SwiGLU(Gated):
    _named = True

    def __init__(self, beta: float | None = None, **options: Unpack[GateSettings]) -> None:
        if beta is None:
            super().__init__("silu", **options)
        else:
            super().__init__("swish", beta=beta, **options)


class ReGLU(Gated):
    _named = True

    def __init__(self, **options: Unpack[GateSettings]) -> None:
        super().__init__("relu", **options)


class GLU(Configured):
    """The first half along `dim` times the sigmoid of the second, as in torch.nn."""

    def __init__(self, dim: int = -1, **options: Unpack[GateSettings]) -> None:
        super().__init__("sigmoid", {**options}, gated=True)
        self.dim = dim

    def forward(self, input: Tensor, bias: Tensor | None = None) -> Tensor:
        return _functional.glu(input, self.dim, bias=bias, **self._current_form().keywords())

    def _keywords(self) -> dict[str, Any]:
        return {"dim": self.dim, **super()._keywords()}


_CLASSES: dict[str, Callable[[], _Plain]] = {
    **dict.fromkeys(GELU_FORMS.values(), GELU),
    "silu": SiLU,
    "swish": Swish,
    "mish": Mish,
    "elu": ELU,
    "relu2": ReLU2,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
}


def module_for(form: Form, inplace: bool) -> Configured:
    """The module that applies a plain form."""
    module = (
        _CLASSES[form.activation]() if form.activation in _CLASSES else Activation(form.activation)
    )
    module._form, module.inplace = form, inplace
    return module
