"""What a module's code mentions. That only chooses what to change, and never what to skip."""

import functools
import inspect
from types import CodeType, FunctionType
from typing import Any

from torch import nn


def names_in(code: CodeType) -> list[str]:
    """The attributes and globals that it names, in the order of their first mention."""
    inner = (names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]


@functools.lru_cache(maxsize=1024)
def _reachable(kind: type, _forward: object) -> list[FunctionType]:
    """The forward is an argument so that replacing it is noticed."""
    names, found = ["forward"], []
    for name in names:
        is_new = name == "forward" or not hasattr(nn.Module, name)
        for owner in filter(lambda each: own_class(each) is each, kind.__mro__ if is_new else ()):
            member = vars(owner).get(name)
            method: Any = member.fget if isinstance(member, property) else member
            method = inspect.unwrap(method) if inspect.isfunction(method) else None
            if not inspect.isfunction(method) or owner is nn.Module:
                continue
            found.append(method)
            mentioned = names_in(method.__code__)
            names += [new for new in dict.fromkeys(mentioned) if new not in names]
            if name not in mentioned:  # or it may call the one that it overrides
                break
    return found


def own_class(kind: type) -> Any:
    """The class from which `patch` or `quantize` has made this one, or else this one."""
    return vars(kind).get("_ogive_base") or vars(kind).get("_float_class") or kind


def methods_called(module: nn.Module) -> list[FunctionType]:
    """Its class's forward, and those of its own methods that forward may lead to."""
    return _reachable(kind := own_class(type(module)), kind.forward)


def names_called(module: nn.Module) -> list[str]:
    return [name for method in methods_called(module) for name in names_in(method.__code__)]
