"""Reads a function's bytecode, to learn all that its result depends on before it is ever run.

Code that passes writes to nothing, and calls only the operations that it was allowed. So running it
leaves no trace, and it goes on computing the same function for as long as its `Reads` hold.
"""

import dis
import functools
import inspect
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import nn

_CONSTANTS = (bool, int, float, str, type(None))
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_WRITES = ("STORE", "DELETE"), ("ATTR", "GLOBAL", "SUBSCR", "SLICE", "DEREF")
_HARMLESS = {"save_for_backward", "saved_tensors"}
_BUILTINS = ("super", "float", "int", "pow")
_LIBRARIES = ("torch", "math", "numpy", "_operator")


class Unrecognised(Exception):
    """Says why something has to be left as it is."""


class Reads(NamedTuple):
    """What some code takes from outside its arguments, and the values that it found there."""

    attributes: tuple[tuple[str, Any], ...]  # of the module, as `_snapshot` gives them
    bindings: tuple[tuple[Any, str, Any], ...]  # globals, closures, and members of classes

    def hold(self, module: object) -> bool:
        for holder, name, value in self.bindings:
            if getattr(holder, name, None) is not value:
                return False
        for name, value in self.attributes:
            if _snapshot(getattr(module, name, self), module) != value:
                return False
        return True


def _snapshot(value: Any, module: object) -> Any:
    """Something that is equal for a module and its copies, and for nothing that acts otherwise."""
    kind = type(value)
    if kind in _CONSTANTS or kind in (FunctionType, BuiltinFunctionType):
        return kind, value
    if kind is MethodType:
        return value.__func__, value.__self__ is module or value.__self__
    if kind is functools.partial:
        return _snapshot((value.func, value.args, *value.keywords.items()), module)
    if kind in (tuple, list):
        return [_snapshot(item, module) for item in value]
    return None


class _Globals:
    """A function's globals as attributes."""

    def __init__(self, function: FunctionType) -> None:
        self.__dict__ = function.__globals__


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


class _Reader:
    def __init__(self, module: nn.Module | None, allowed: frozenset[str], branches: bool) -> None:
        self._module, self._allowed, self._branches = module, allowed | _HARMLESS, branches
        self._seen: set[FunctionType] = set()
        self.attributes: dict[str, Any] = {}
        self.bindings: list[tuple[Any, str, Any]] = []

    def value(self, value: Any, name: str) -> None:
        """Takes in something that the code can call, or compute with."""
        if type(value) in _CONSTANTS:
            return
        if type(value) is functools.partial:
            self.value((value.func, *value.args, *value.keywords.values()), name)
        elif type(value) is tuple:
            for item in value:
                self.value(item, name)
        elif type(value) is MethodType and value.__self__ is self._module:
            self.value(value.__func__, name)
        elif _is_autograd_function(getattr(value, "__self__", None)):
            for method in ("forward", "backward"):
                self.value(self.bind(value.__self__, method), method)
        elif type(value) is FunctionType and not _is_functional(value):
            self._function(value)
        elif inspect.isroutine(value) and _library(value) in _LIBRARIES:
            self._allow(value.__name__)
        else:
            raise Unrecognised(f"it uses {name}, a {type(value).__name__}, which could change")

    def bind(self, holder: Any, name: str) -> Any:
        value = getattr(holder, name, None)
        if getattr(holder, name, None) is value:  # unlike a class method, which is made afresh
            self.bindings.append((holder, name, value))
        return value

    def _allow(self, name: str) -> None:
        if name.strip("_") not in self._allowed:
            raise Unrecognised(f"it uses {name}")

    def _function(self, function: FunctionType) -> None:
        if function in self._seen:
            return
        self._seen.add(function)
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self.value(defaults, "a default")
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        found: Any = None  # what the latest steps have loaded, if they spell a dotted name
        last = ""
        for step in _instructions(function.__code__):
            operation, name = step.opname, step.argval
            if operation in _ATTRIBUTE_LOADS and isinstance(found, ModuleType | type):
                found, last = self.bind(found, name), name
                continue
            if not (isinstance(found, type) and isinstance(self._module, found)):  # for `super`
                self.value(found, last)
            found, last = None, name
            verb, _, target = operation.partition("_")
            if verb in _WRITES[0] and target in _WRITES[1]:
                raise Unrecognised("it keeps a record of its calls")
            if verb == "IMPORT":
                raise Unrecognised(f"it imports {name}")
            if not self._branches and operation.endswith(("IF_TRUE", "IF_FALSE", "_OR_POP")):
                raise Unrecognised("it branches")
            if operation in _ATTRIBUTE_LOADS:
                self._member(name)
            elif operation == "LOAD_DEREF" and name in cells:
                found = self.bind(cells[name], "cell_contents")
            elif operation == "LOAD_GLOBAL" and name in function.__globals__:
                found = self.bind(_Globals(function), name)
            elif operation == "LOAD_GLOBAL" and name not in _BUILTINS:
                raise Unrecognised(f"it uses {name}")

    def _member(self, name: str) -> None:
        """An attribute of a local variable, which may be the module or a tensor."""
        module = self._module
        if name == "training":
            raise Unrecognised("it may differ between training and evaluation")
        is_own = name in getattr(module, "__dict__", ()) or hasattr(type(module), name)
        if not is_own or (hasattr(nn.Module, name) and name != "forward"):
            self._allow(name)
            return
        if inspect.isfunction(getattr(type(module), name, None)):
            for kind in type(module).__mro__:  # `super` may reach any of them
                if name in vars(kind) and kind is not nn.Module:
                    self.value(self.bind(kind, name), name)
            if name == "forward":
                return
        if isinstance(inspect.getattr_static(module, name), property):
            raise Unrecognised(f"it uses {name}, a property")
        value = getattr(module, name)
        is_functions = type(value) is list and value and all(map(callable, value))
        self.value(tuple(value) if is_functions else value, name)
        self.attributes[name] = _snapshot(value, module)


def _is_autograd_function(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, torch.autograd.Function)


def _is_functional(function: FunctionType) -> bool:
    return function.__globals__ is vars(nn.functional)


def _library(routine: Any) -> str:
    owner = getattr(routine, "__objclass__", routine)
    return str(owner.__module__).partition(".")[0]


def reads_of(code: Callable[..., Any], allowed: frozenset[str], branches: bool = True) -> Reads:
    """What a module's forward, or a function, reads. Raises Unrecognised unless it is pure."""
    if not isinstance(code, nn.Module):
        reader = _Reader(None, allowed, branches)
        reader.value(code, "a function")
    elif "forward" in vars(code):
        raise Unrecognised("its forward has been replaced")
    else:
        reader = _Reader(code, allowed, branches)
        reader.value(reader.bind(type(code), "forward"), "forward")
    return Reads(tuple(reader.attributes.items()), tuple(reader.bindings))


def _methods_called(kind: type) -> list[CodeType]:
    """The code of a class's forward, and of those of its own methods that forward leads to."""
    names, methods = ["forward"], []
    for name in names:
        method = inspect.getattr_static(kind, name, None)
        if inspect.isfunction(method) and (name == "forward" or not hasattr(nn.Module, name)):
            methods.append(getattr(inspect.unwrap(method), "__code__", method.__code__))
            names += [named for named in methods[-1].co_names if named not in names]
    return methods


def names_called(module: nn.Module) -> list[str]:
    """The names in those methods, in the order of their first mention."""
    return [name for code in _methods_called(type(module)) for name in code.co_names]


def tests_identity(kind: type, name: str) -> bool:
    """Whether a class's forward may ask if its attribute `is` some object other than None."""
    for code in _methods_called(kind):
        recent: list[Any] = []
        for step in _instructions(code):
            if step.opname == "IS_OP" and name in recent[-5:] and recent[-1] is not None:
                return True
            recent.append(step.argval)
    return False
