"""Makes a model's activations run our kernels."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from torch import jit, nn
from torch.nn import functional as F

from ogive.torch import _known, _private, _stock
from ogive.torch._code import names_called
from ogive.torch._form import PARAMETERS
from ogive.torch._int8_layer import Int8Layer
from ogive.torch._known import Activation
from ogive.torch._modules import Configured, module_for
from ogive.torch._patching import calls, classes, own_code
from ogive.torch._patching.report import Report, joined

_LOOKS_LIKE_ACTIVATION = re.compile(
    r"(?i:(^|_)act(_|\d|$)|activation|nonlin|elu|silu|swish|mish|sigmoid|tanh)|Act(?![a-z])"
)
# PyTorch computes these exactly, at the speed of memory, and with less overhead per call.
_NOTHING_TO_GAIN = (nn.ReLU.forward, nn.LeakyReLU.forward, F.relu, F.leaky_relu)
# These only ever call their `activation`, so it can be wrapped.
_CALLERS = (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)


def _text(found: Activation, fast: bool) -> str:
    return repr(module_for(calls.form_of(found, fast), found.inplace))


@functools.cache
def _class(base: type[nn.Module], vouched: Any, fast: bool, _forward: object = None) -> Any:
    def read(self: nn.Module) -> Any:
        if vouched is None:
            return _known.of_call(base.forward, self)
        holds = base.forward is _forward and not getattr(self, "inplace", False)
        return Activation(vouched) if holds else None

    @functools.wraps(base.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if _private.is_in_our_mode():
            return _private.outside_our_mode(forward, self, *args, **kwargs)
        found, y = read(self) if len(args) == 1 and not kwargs else None, None
        if found is not None:
            x = args[0] if found.after is None else getattr(self, found.after)(args[0])
            y = calls.activate(found, fast, x)
            if y is None and found.after is not None:  # the child must not run twice
                y = _stock.FORMULAS[found.name](x)
        return base.forward(self, *args, **kwargs) if y is None else y

    def text(self: nn.Module) -> str:
        found = read(self)
        return base.__repr__(self) if found is None or found.after else _text(found, fast)

    again = functools.partial(swap_again, fast, vouched=vouched)
    return classes.with_members(base, again, forward=forward, __repr__=text, _ogive_read=read)


def swap_again(fast: bool, module: nn.Module, vouched: str | None = None) -> None:
    """Patches a module whose forward is known or vouched for. Stored files name this."""
    _known.load()
    base = type(module)
    if vouched is not None:
        module.__class__ = _class(base, vouched, fast, base.forward)  # type: ignore[arg-type]
    elif isinstance(_known.of_call(base.forward, module), Activation):
        module.__class__ = _class(base, None, fast)  # type: ignore[arg-type]


class Swapped:
    """Stands for the activation function of one of `_CALLERS`, and equals it."""

    def __init__(self, function: Callable[..., Any], fast: bool) -> None:
        _known.load()
        self.__wrapped__, self._fast = function, fast

    def _ogive_read(self) -> Activation | None:
        return _known.of_function(self.__wrapped__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        found = self._ogive_read() if len(args) == 1 and not kwargs else None
        y = None if found is None else calls.activate(found, self._fast, args[0])
        return self.__wrapped__(*args, **kwargs) if y is None else y

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == getattr(other, "__wrapped__", other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return Swapped, (self.__wrapped__, self._fast)


def found_in(value: Any) -> Activation | None:
    """What a swapped module or a known function computes."""
    return value._ogive_read() if hasattr(value, "_ogive_read") else _known.of_function(value)


def label(value: object) -> str:
    target = value.func if isinstance(value, functools.partial) else value
    return str(getattr(target, "__name__", type(target).__name__))


def held_by(parent: nn.Module) -> dict[str, Any]:
    """Its children and functions that are activations or, going by their names, may be."""
    children = _private.children(parent)
    parts = {name: m for name, m in children.items() if found_in(m) or not _private.children(m)}
    parts |= {name: f for name, f in vars(parent).items() if callable(f) and type(f) is not type}
    return {
        name: part
        for name, part in parts.items()
        if found_in(part)
        or (type(part).__module__ == nn.GELU.__module__ and "Softmax" not in label(part))
        or isinstance(part, Configured)
        or _LOOKS_LIKE_ACTIVATION.search(f"{name} {label(part)}".replace(" ", "_"))
    }


def functions_called(module: nn.Module) -> list[str]:
    """The activations that its code calls by name."""
    names = {*PARAMETERS, "glu"}.intersection(names_called(module)) - {"identity"}
    return sorted(name for name in names if name not in _private.children(module))


def _swap(path: str, module: nn.Module, fast: bool, vouched: str | None, report: Report) -> None:
    classes.restore(module)  # it may have come before, under another name
    restore_functions(module)
    swap_again(fast, module, vouched)
    if found := found_in(module):
        report.swapped[path] = f"{label(module)} -> {_text(found, fast)}"
        return
    functions = {name: f for name, f in vars(module).items() if _known.of_function(f)}
    called = functions_called(module)
    exchanged = sorted(_known.PLAIN_CALLS.intersection(called))
    # The mode slows every other call a little, so it is for leaves and for blocks of leaves.
    if type(module) in _CALLERS and "activation" in functions:
        vars(module)["activation"] = Swapped(functions["activation"], fast)
    elif (functions or exchanged) and not any(map(_private.children, module.children())):
        own_code.patch(fast, False, module)
        if exchanged:
            report.swapped[path] = f"{label(module)}: its calls of {' and '.join(exchanged)}"
        called = [name for name in called if name not in exchanged]
    else:
        functions = {}
    for name, function in functions.items():
        found = _known.of_function(function)
        assert found is not None
        report.swapped[joined(path, name)] = f"{label(function)} -> {_text(found, fast)}"
    is_formula = {"erf", "erfc", "tanh", "sigmoid"}.intersection(names_called(module))
    if is_formula and not _private.own_parameters(module) and not _private.children(module):
        report.left[path] = f"{label(module)}: {_why_left(module)}"
    elif called and path not in report.swapped:
        report.left[path] = f"{label(module)}: it calls {' and '.join(called)} inside its forward"


def _why_left(value: Any) -> str:
    if any(getattr(type(value), "forward", value) is each for each in _NOTHING_TO_GAIN):
        return "PyTorch's is already exact and as fast"
    if not isinstance(value, nn.Module):
        return "it is a function in a larger module" if found_in(value) else "it is not known"
    if "forward" in vars(value):
        return "its forward has been replaced"
    if type(value).__module__.startswith("torch.nn."):
        return "Ogive has no kernel for it"
    return "its formula is not known. If Ogive has that function, name it in `activations`"


def swap_activations(
    model: nn.Module, fast: bool, vouched: Mapping[type, str], report: Report
) -> None:
    modules = {}
    for path, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, jit.ScriptModule):
            report.left[path] = "a TorchScript module cannot be changed"
        elif not isinstance(module, Configured | Int8Layer) and "forward" not in vars(module):
            modules[path] = module
            _swap(path, module, fast, vouched.get(type(module)), report)
    for path, parent in modules.items():
        for name, value in {} if found_in(parent) else held_by(parent).items():
            is_ours = hasattr(value, "_ogive_read") or hasattr(value, "_ogive_mode")
            is_idle = isinstance(value, Configured | nn.Identity | nn.Dropout | jit.ScriptModule)
            if not is_ours and not is_idle and joined(path, name) not in report.swapped:
                report.left[joined(path, name)] = f"{label(value)}: {_why_left(value)}"


def restore_functions(module: nn.Module) -> None:
    for name, value in vars(module).items():
        if isinstance(value, Swapped):
            vars(module)[name] = value.__wrapped__
