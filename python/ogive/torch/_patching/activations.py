"""Makes a model's activations run our kernels."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from ogive.torch import _kernels, _private, _route
from ogive.torch._form import Form
from ogive.torch._modules import Configured, module_for
from ogive.torch._patching import classes
from ogive.torch._patching.identify import FUNCTIONS, Identity, identify
from ogive.torch._patching.purity import Unrecognised, names_called, tests_identity
from ogive.torch._patching.report import Report, joined

_LOOKS_LIKE_ACTIVATION = re.compile(
    r"(?i:(^|_)act(_|\d|$)|activation|nonlin|elu|silu|swish|mish|sigmoid|tanh)|Act(?![a-z])"
)

# PyTorch computes these exactly, at the speed of memory, and with less overhead per call.
_NOTHING_TO_GAIN = ("relu", "leaky_relu", "identity")

# With fewer values, an autograd function in Python costs more than our kernels gain on one of
# PyTorch's.
_LEAST_TRAINED = 32_768


class _NoGain(Unrecognised):
    pass


def _attempt(found: Identity, _module: object, x: Any, _original: object) -> Tensor | None:
    """The activation on our kernel, or None where a caller could tell that from the original."""
    form = found.form
    if is_dynamo_compiling():
        # In training the compiler chooses what to save, and does better if it sees the formula.
        if found.inplace or not is_compiled_inference(x):
            return None
        return _route.activate(form, x)
    if not _private.is_eager():
        return None
    y: Tensor | None = None if found.inplace else _kernels.native.try_activate(form, x)
    if y is not None or x is None or not _kernels.native.plain(x):
        return y
    if not _kernels.needs_grad(x):
        return (_route.activate_in_place if found.inplace else _route.activate)(form, x)
    if found.saves == ("input",):  # as ours does
        return _route.direct(form, x) if x.numel() >= _LEAST_TRAINED else None
    if found.inplace or "output" in found.saves or not _private.may_change_what_is_saved():
        return None
    # If the original does not keep its input, the model is free to overwrite that.
    return _route.direct(form, x if "input" in found.saves else x.clone())


def is_compiled_inference(*tensors: Any) -> bool:
    """Whether a call that Dynamo is tracing may become an operator of ours.

    An exported program holds the model's own operators, so that it loads without Ogive.
    """
    return (
        not _private.is_exporting()
        and not _private.has_function_mode()
        and all(t is None or (_kernels.is_dense(t) and t.is_cpu) for t in tensors)
        and not _kernels.needs_grad(*tensors)
    )


def _examine(fast: bool, code: Callable[..., Any]) -> classes.Change:
    found, reads = identify(code)
    if found.form.activation in _NOTHING_TO_GAIN:
        raise _NoGain(found.form.activation)
    found = found._replace(form=found.form._replace(fast=fast, flush=True, flush_tail=True))
    text = repr(module_for(found.form, found.inplace))
    again = functools.partial(swap_again, fast)
    return classes.Change(reads, _attempt, found, again, text)


def _swap_module(fast: bool, module: nn.Module) -> classes.Change:
    return classes.patch(module, ("activation", fast), functools.partial(_examine, fast))


def swap_again(fast: bool, module: nn.Module) -> None:
    """Patches a copy, if it is still an activation. Stored files name this."""
    with contextlib.suppress(Unrecognised):
        _swap_module(fast, module)


class Swapped:
    """Stands for an activation function that a module holds as an attribute, and equals it."""

    def __init__(self, function: Callable[..., Any], fast: bool) -> None:
        self.__wrapped__, self._fast = function, fast
        self._ogive_change = _examine(fast, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and self._ogive_change.reads.hold(None):
            y = _attempt(self._ogive_change.finding, None, args[0], None)
            if y is not None:
                return y
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == getattr(other, "__wrapped__", other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return Swapped, (self.__wrapped__, self._fast)

    def __repr__(self) -> str:
        return self._ogive_change.text


def _unwrapped(value: Any) -> Any:
    value = value.__wrapped__ if isinstance(value, Swapped) else value
    return value.func if isinstance(value, functools.partial) else value


def is_swapped(value: object) -> bool:
    change = classes.change_of(value)
    return change is not None and type(change.finding) is Identity


def form_of(value: Any) -> Form | None:
    """The activation that a module, a function or a function's name stands for, if any."""
    if isinstance(value, str):
        return Form("sigmoid", layout="gate_second") if value == "glu" else Form(value)
    if isinstance(value, Configured):
        return value._form
    if is_swapped(value):
        return value._ogive_change.finding.form  # type: ignore[no-any-return]
    with contextlib.suppress(Unrecognised):  # one that was left, such as ReLU
        return identify(value)[0].form
    return form_of("glu") if type(value) is nn.GLU else None


def label(value: object) -> str:
    target = _unwrapped(value)
    return str(getattr(target, "__name__", type(target).__name__))


def _looks_like_activation(name: str, value: object) -> bool:
    """A guess from names. It decides only what is reported, and which functions are examined."""
    standard = type(value).__module__ == nn.GELU.__module__ and "Softmax" not in label(value)
    return standard or any(_LOOKS_LIKE_ACTIVATION.search(text) for text in (name, label(value)))


def functions_called(module: nn.Module) -> list[str]:
    return sorted({*FUNCTIONS, "glu"}.intersection(names_called(module)))


def held_by(module: nn.Module) -> dict[str, Any]:
    """Its children and attributes that are activations, or look like them."""
    return {
        name: value
        for name, value in _candidates(module)
        if is_swapped(value) or isinstance(value, Configured) or _looks_like_activation(name, value)
    }


def _candidates(parent: nn.Module) -> Iterator[tuple[str, Any]]:
    """The children that could be activations, and the attributes that could be their functions."""
    for name, child in _private.children(parent).items():
        if child is not None and not any(True for _ in child.children()):
            yield name, child
    for name, value in list(vars(parent).items()):
        is_function = callable(value) and not isinstance(value, type | nn.Module)
        if is_function and _looks_like_activation(name, value):
            yield name, value


def _swap(parent: nn.Module, name: str, value: Any, fast: bool) -> classes.Change:
    if isinstance(value, nn.Module):
        return _swap_module(fast, value)
    if tests_identity(type(parent), name):
        raise Unrecognised("its parent asks which function it is")
    vars(parent)[name] = swapped = Swapped(value, fast)
    return swapped._ogive_change


def swap_activations(model: nn.Module, fast: bool, report: Report) -> None:
    settled: set[int] = set()  # activations, whose insides are their own affair
    for path, parent in model.named_modules():
        if isinstance(parent, Configured) or id(parent) in settled:
            continue
        if isinstance(parent, torch.jit.ScriptModule):
            settled.update(map(id, parent.modules()))
            report.left[path] = "a TorchScript module cannot be changed"
            continue
        for name, value in _candidates(parent):
            if isinstance(value, Configured | torch.jit.ScriptModule):
                continue
            place = joined(path, name)
            try:
                report.swapped[place] = f"{label(value)} -> {_swap(parent, name, value, fast).text}"
            except _NoGain as found:
                if str(found) != "identity":
                    report.left[place] = f"{label(value)}: PyTorch's is already exact and as fast"
            except Unrecognised as reason:
                if _looks_like_activation(name, value):
                    report.left[place] = f"{label(value)}: {reason}"
                continue
            settled.add(id(value))
        called = [name for name in functions_called(parent) if not hasattr(parent, name)]
        if called and path not in report.left:
            inside = path or not _looks_like_activation("", model)
            where = "inside its forward" if inside else "and has no parent"
            report.left[path] = f"{label(parent)}: it calls {' and '.join(called)} {where}"


def restore_functions(module: nn.Module) -> None:
    for name, value in vars(module).items():
        if isinstance(value, Swapped):
            vars(module)[name] = value.__wrapped__
