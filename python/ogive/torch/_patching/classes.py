"""Patches a module by giving it a subclass of its class, which leaves its state as it was.

The subclass has the name of the original, since libraries save, shard and find modules by that.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import nn

_BASE = "_ogive_base"


@functools.cache
def _metaclass(meta: type) -> type:
    """Makes `type(module) == nn.Linear` true, and tables that are keyed by class work as before."""

    def equals(cls: type, other: Any) -> bool:
        return isinstance(other, type) and original(cls) is original(other)

    def hashed(cls: type) -> int:
        return type.__hash__(original(cls))

    return type("Patched", (meta,), {"__eq__": equals, "__hash__": hashed})


def original(kind: type) -> type:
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


def restore(module: nn.Module) -> None:
    kind = _without_ours(type(module))
    if kind is not type(module):
        module.__class__ = kind


def _without_ours(kind: type) -> Any:
    if _BASE in vars(kind) or not hasattr(kind, _BASE):
        return original(kind)
    # A library has put its own subclass on top, as FSDP and parametrizations do.
    return type(kind.__name__, tuple(map(_without_ours, kind.__bases__)), dict(vars(kind)))
