"""The released Python interfaces and command line. Lines of interfaces.txt are never taken away.

After adding to them, write that file again with `python tests/torch/test_interfaces.py`.
"""

import argparse
import inspect
import typing
from pathlib import Path

import torch

import ogive
import ogive.cli
import ogive.onnx
import ogive.torch

RECORD = Path(__file__).with_name("interfaces.txt")


def signature(name, function):
    """One line for its parameters, and one for each keyword that `**options` stands for."""
    parameters = list(inspect.signature(function).parameters.values())
    named = [p.replace(annotation=p.empty) for p in parameters if p.kind != p.VAR_KEYWORD]
    yield f"{name}{inspect.Signature(named)}"
    for parameter in parameters:
        if parameter.kind == parameter.VAR_KEYWORD:
            keys = (key for t in typing.get_args(parameter.annotation) for key in t.__annotations__)
            yield f"{name}(**) {' '.join(sorted(keys)) or 'any'}"


def members(name, cls):
    ours = (base for base in cls.__mro__ if base.__module__.startswith("ogive"))
    keys = {key for base in ours for key in vars(base) if not key.startswith("_")}
    for member in sorted(keys - {"extra_repr"}):
        if inspect.isfunction(value := getattr(cls, member)):
            yield from signature(f"{name}.{member}", value)
        else:
            yield f"{name}.{member}"


def package(module):
    for key in module.__all__:
        name, value = f"{module.__name__}.{key}", getattr(module, key)
        yield from signature(name, value) if callable(value) else [f"{name} = {value!r}"]
        if inspect.isclass(value):
            yield from members(name, value)


def command_line():
    for command, module in ogive.cli._COMMANDS.items():
        module.add_arguments(parser := argparse.ArgumentParser(add_help=False))
        for action in parser._actions:
            name = "/".join(action.option_strings) or action.metavar
            choices = action.choices if action.choices != ogive.ACTIVATIONS else ["ACT"]
            facts = {"nargs": action.nargs, "default": action.default, "of": list(choices or ())}
            given = (f"{key}={fact}" for key, fact in facts.items() if fact not in (None, []))
            yield " ".join(["ogive", command, name, *given])


def operators():
    """Exported programs hold calls of these."""
    schemas = map(str, torch._C._jit_get_all_schemas())
    return sorted(schema for schema in schemas if schema.startswith("ogive::"))


def interfaces():
    packages = (line for module in (ogive, ogive.torch, ogive.onnx) for line in package(module))
    return [*packages, *operators(), *command_line()]


def test_nothing_has_changed():
    assert interfaces() == RECORD.read_text().splitlines()


def test_nothing_else_looks_public():
    for module in (ogive, ogive.torch):
        extra = {key for key in vars(module) if not key.startswith("_")} - set(module.__all__)
        assert extra <= {"cli", "onnx", "torch"}


if __name__ == "__main__":
    RECORD.write_text("\n".join(interfaces()) + "\n")
