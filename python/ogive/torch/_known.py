"""The functions whose work we know, and may therefore do in their place. All other code runs.

A row names a function of some library. Given the function's other arguments, or the module for a
`forward`, it says what that call computes, or gives None. The tests check each against its library.
"""

import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, Literal, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F


class Activation(NamedTuple):
    name: str
    #: What the original keeps for backward. A formula keeps the results of several steps.
    saves: Literal["input", "output", "steps"] = "steps"
    inplace: bool = False
    parameter: float | None = None
    #: The child that the input goes through first.
    after: str | None = None


class Product(NamedTuple):
    """The input times the module's `weight`, plus its `bias`."""

    in_out: bool


def _gelu(approximate: object = "none") -> Activation | None:
    name = "gelu" if approximate == "none" else "gelu_tanh" if approximate == "tanh" else None
    return None if name is None else Activation(name, "input")


def _elu(alpha: object = 1.0, inplace: bool = False) -> Activation | None:
    in_range = isinstance(alpha, int | float) and abs(alpha) <= 1024
    return Activation("elu", "input", inplace, alpha) if in_range else None  # type: ignore[arg-type]


_NN, _HF = "torch.nn.modules.activation:", "transformers.activations:"
_TIMM = "timm.layers.activations:"
_PLAIN_CALLS: dict[str, Callable[..., Activation | None]] = {
    "torch.nn.functional:gelu": _gelu,
    "torch.nn.functional:elu": _elu,
    "torch.nn.functional:silu": lambda inplace=False: Activation("silu", "input", inplace),
    "torch.nn.functional:mish": lambda inplace=False: Activation("mish", "input", inplace),
}
ROWS: dict[str, Callable[..., Activation | Product | None]] = {
    **_PLAIN_CALLS,
    _NN + "GELU.forward": lambda m: _gelu(m.approximate),
    _NN + "ELU.forward": lambda m: _elu(m.alpha, m.inplace),
    _NN + "SiLU.forward": lambda m: Activation("silu", "input", m.inplace),
    _NN + "Mish.forward": lambda m: Activation("mish", "input", m.inplace),
    _NN + "Sigmoid.forward": lambda _: Activation("sigmoid", "output"),
    _NN + "Tanh.forward": lambda _: Activation("tanh", "output"),
    _HF + "GELUActivation.forward": lambda m: of_function(m.act),
    _HF + "GELUActivation._gelu_python": lambda: Activation("gelu"),
    _HF + "GELUTanh.forward": lambda m: of_function(m.act),
    _HF + "GELUTanh._gelu_tanh_python": lambda: Activation("gelu_tanh"),
    _HF + "NewGELUActivation.forward": lambda _: Activation("gelu_tanh"),
    _HF + "FastGELUActivation.forward": lambda _: Activation("gelu_tanh"),
    _HF + "AccurateGELUActivation.forward": lambda m: (
        Activation("gelu_tanh") if m.precomputed_constant == 0.7978845608028654 else None
    ),
    _HF + "QuickGELUActivation.forward": lambda _: Activation("gelu_sigmoid"),
    _HF + "SiLUActivation.forward": lambda _: Activation("silu", "input"),
    _HF + "MishActivation.forward": lambda m: of_function(m.act),
    _HF + "ReLUSquaredActivation.forward": lambda _: Activation("relu2"),
    "transformers.models.bloom.modeling_bloom:BloomGelu.forward": lambda _: Activation("gelu_tanh"),
    _TIMM + "GELU.forward": lambda _: _gelu(),
    _TIMM + "GELUTanh.forward": lambda _: _gelu("tanh"),
    _TIMM + "QuickGELU.forward": lambda _: Activation("gelu_sigmoid"),
    _TIMM + "Swish.forward": lambda m: Activation("silu", inplace=m.inplace),
    _TIMM + "Mish.forward": lambda _: Activation("mish"),
    "open_clip.layers:QuickGELU.forward": lambda _: Activation("gelu_sigmoid"),
    "diffusers.models.activations:ApproximateGELU.forward": lambda _: Activation(
        "gelu_sigmoid", after="proj"
    ),
    "torch.nn.modules.linear:Linear.forward": lambda _: Product(in_out=False),
    "transformers.pytorch_utils:Conv1D.forward": lambda _: Product(in_out=True),
    "transformers.models.falcon.modeling_falcon:FalconLinear.forward": lambda _: Product(False),
    "timm.layers.linear:Linear.forward": lambda _: Product(in_out=False),
}

#: The names of the functions that a module's own code may call to reach our kernels.
PLAIN_CALLS = frozenset(name.partition(":")[2] for name in _PLAIN_CALLS)

#: A function that another one calls: where it is looked up, its name, and what was found there.
_Binding = tuple[Any, str, Any]

# The rows of the libraries that have been imported, by the function itself.
_loaded: dict[Any, tuple[Callable[..., Any], tuple[_Binding, ...]]] = {}


def _is_original(function: object, name: str, libraries: set[str]) -> bool:
    """Whether nobody has replaced it. A wrapper can copy `__name__`, but not its code's name."""
    if isinstance(function, FunctionType):
        library = function.__globals__.get("__name__", "").partition(".")[0]
        return library in libraries and function.__code__.co_qualname == name
    return isinstance(function, BuiltinFunctionType) and function.__name__ == name


def _bindings(function: Any) -> Iterator[_Binding]:
    """The functions that it may call by name, among its own library's and PyTorch's."""
    if not isinstance(function, FunctionType) or function.__globals__ is vars(F):
        return
    for holder in (sys.modules[function.__globals__["__name__"]], torch, F):
        for name in function.__code__.co_names:
            if callable(value := vars(holder).get(name)) and not isinstance(
                value, type | nn.Module
            ):
                yield holder, name, value
                is_helper = holder not in (torch, F) and value is not function
                yield from _bindings(value) if is_helper else ()


def load() -> None:
    """Looks up the rows of the libraries that the program has imported. It imports none."""
    for name, row in ROWS.items():
        module, _, qualified = name.partition(":")
        try:
            function = pkgutil.resolve_name(name) if module in sys.modules else None
        except AttributeError:  # in another version of the library
            continue
        libraries = {"torch", module.partition(".")[0]}
        if function not in _loaded and _is_original(function, qualified, libraries):
            bindings = tuple(_bindings(function))
            if all(_is_original(value, called, libraries) for _, called, value in bindings):
                _loaded[function] = row, bindings


def of_call(function: Any, *args: Any, **kwargs: Any) -> Any:
    """What a call computes, given all its arguments but the input, or None if that is not known."""
    if function not in _loaded or "out" in kwargs:
        return None
    row, bindings = _loaded[function]
    for holder, name, value in bindings:
        if getattr(holder, name) is not value:
            return None
    return row(*args, **kwargs)


def of_function(function: Any) -> Activation | None:
    """What a function of one tensor computes."""
    found: Activation | None = None
    if type(function) is functools.partial and not function.args:
        found = of_call(function.func, **function.keywords)
    elif type(function) in (BuiltinFunctionType, FunctionType):
        found = of_call(function)
    elif type(function) is MethodType and function.__func__.__name__ != "forward":
        found = of_call(function.__func__)
    return found
