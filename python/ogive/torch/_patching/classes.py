"""Patches a module by giving it a subclass of its class, which leaves its state as it was.

The subclass has the name of the original, since libraries save, shard and find modules by that.
Its forward offers the call to a `Change`, and runs the original forward whenever that declines.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from ogive.torch._patching.purity import Reads

_CHANGE, _BASE = "_ogive_change", "_ogive_base"


class Change(NamedTuple):
    #: What the original forward depends on. Once any of it differs, that forward runs.
    reads: Reads
    #: Given the finding, the module, its input and the original forward, the result or None.
    attempt: Callable[[Any, Any, Any, Any], Tensor | None]
    #: What the module was found to be.
    finding: Any
    #: Patches a copy of the module in the same way. It can be pickled.
    again: Callable[[nn.Module], object]
    #: The module as it is printed, in which {} stands for how it was.
    text: str


@functools.cache
def _metaclass(original: type) -> type:
    """Makes `type(module) == nn.Linear` true, and tables that are keyed by class work as before."""

    def equals(cls: type, other: Any) -> bool:
        return isinstance(other, type) and _original(cls) is _original(other)

    def hashed(cls: type) -> int:
        return type.__hash__(_original(cls))

    return type("Patched", (original,), {"__eq__": equals, "__hash__": hashed})


def _original(kind: type) -> type:
    base: type = vars(kind).get(_BASE, kind)
    return base


def _subclass(base: type, **members: Any) -> Any:
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__}
    # Dynamo finds a class among its bases by `==`, so one that calls `super` must not equal ours.
    kind = _metaclass(type(base)) if base.__module__.startswith("torch.nn.") else type(base)
    return kind(base.__name__, (base,), {**members, **names, _BASE: base})


def with_members(base: type[nn.Module], again: Callable[..., object], **members: Any) -> Any:
    """A subclass whose instances are pickled and copied as `base`, and then patched `again`."""

    def reduce(self: nn.Module, protocol: int) -> Any:
        if type(self) is not patched:  # a library has put its own subclass on top
            return base.__reduce_ex__(self, protocol)
        return unpickle, (base, again), self.__getstate__()

    def refuse(_: nn.Module) -> None:
        raise RuntimeError("torch.jit.script cannot compile a patched model: unpatch it first")

    patched = _subclass(base, __reduce_ex__=reduce, __prepare_scriptable__=refuse, **members)
    return patched


def unpickle(base: type[nn.Module], finish: Callable[[nn.Module], object]) -> nn.Module:
    """An empty module, which calls `finish` once it has its state. Stored files name this."""

    def set_state(self: nn.Module, state: Any) -> None:
        self.__class__ = base
        self.__setstate__(state)
        finish(self)

    module: nn.Module = object.__new__(_subclass(base, __setstate__=set_state))
    return module


def _patched_class(base: type[nn.Module], change: Change) -> Any:
    reads, attempt, finding = change.reads, change.attempt, change.finding

    @functools.wraps(base.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and reads.hold(self):
            y = attempt(finding, self, args[0], base.forward)
            if y is not None:
                return y
        return base.forward(self, *args, **kwargs)

    def text(self: nn.Module) -> str:
        return (change.text if reads.hold(self) else "{}").format(base.__repr__(self))

    return with_members(base, change.again, forward=forward, __repr__=text, **{_CHANGE: change})


# Modules that are alike share a class, so that each kind is examined and compiled only once.
_classes: dict[tuple[type, object], list[Any]] = {}


def patch(module: nn.Module, key: object, examine: Callable[[nn.Module], Change]) -> Change:
    """Applies the change that `examine` finds, or has found for such a module under this `key`."""
    restore(module)
    known = _classes.setdefault((type(module), key), [])
    alike = (kind for kind in known if vars(kind)[_CHANGE].reads.hold(module))
    kind = None if "forward" in vars(module) else next(alike, None)
    if kind is None:
        kind = _patched_class(type(module), examine(module))
        known.append(kind)
    module.__class__ = kind
    change: Change = vars(kind)[_CHANGE]
    return change


def change_of(module: object) -> Change | None:
    """Of a module, or of a function that has been swapped."""
    return getattr(module, _CHANGE, None)


def restore(module: nn.Module) -> None:
    kind = _without_ours(type(module))
    if kind is not type(module):
        module.__class__ = kind


def _without_ours(kind: type) -> Any:
    if _BASE in vars(kind) or not hasattr(kind, _BASE):
        return _original(kind)
    # A library has put its own subclass on top, as FSDP and parametrizations do.
    return type(kind.__name__, tuple(map(_without_ours, kind.__bases__)), dict(vars(kind)))
