"""`patch` and `unpatch`.

Each change is right by itself, whatever the model does around it: an activation or a linear layer
runs our kernel on the tensor that it is given, or else its own forward.
"""

from collections.abc import Mapping

import torch
from torch import nn

from ogive.torch import _stored
from ogive.torch._code import own_class
from ogive.torch._form import make_form
from ogive.torch._int8_layer import Int8Layer, is_int8
from ogive.torch._patching import classes
from ogive.torch._patching.activations import restore_functions, swap_activations
from ogive.torch._patching.blocks import patch_blocks
from ogive.torch._patching.encoders import call_children, patch_encoders
from ogive.torch._patching.layers import patch_layers
from ogive.torch._patching.report import Report

# Stored files name `call_children` here.
__all__ = ["call_children", "check_arguments", "check_flags", "patch", "unpatch"]


def check_arguments(model: nn.Module, **flags: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
    if isinstance(model, torch.jit.ScriptModule):
        raise TypeError("a TorchScript module cannot be changed: patch the module it was made from")
    check_flags(**flags)


def check_flags(**flags: object) -> None:
    for name, flag in flags.items():
        if not isinstance(flag, bool):
            raise TypeError(f"{name} must be True or False, not {flag!r}")


def patch(
    model: nn.Module,
    *,
    ffn: bool = False,
    fast: bool = False,
    linear: bool = False,
    activations: Mapping[type[nn.Module], str] | None = None,
) -> Report:
    """Makes the model's activations run Ogive's kernels, and reports what it did and did not.

    With `ffn`, so do the linear layers of feed-forward blocks, and with `linear` all the linear
    layers. With `fast`, the activations run in fast mode. `activations` vouches for classes that
    Ogive does not know, by naming the function that each computes. The model keeps its very
    modules, and their state. Patching again leaves it as the latest call's options say.
    """
    check_arguments(model, ffn=ffn, fast=fast, linear=linear)
    for kind, name in dict(activations or {}).items():
        if not (isinstance(kind, type) and issubclass(kind, nn.Module) and isinstance(name, str)):
            raise TypeError(f"activations maps module classes to names, not {kind!r} to {name!r}")
        make_form(name, {})
    unpatch(model)
    report = Report()
    swap_activations(model, fast, dict(activations or {}), report)
    if ffn:
        patch_blocks(model, report)
    patch_layers(model, linear, report)
    patch_encoders(model)
    return report


def unpatch(model: nn.Module) -> None:
    """Undoes `patch`."""
    check_arguments(model)
    for module in list(model.modules()):
        if isinstance(module, Int8Layer) and not is_int8(module):
            module.__class__ = own_class(type(module))
        classes.restore(module)
        restore_functions(module)
        _stored.restore_0_1(module)
