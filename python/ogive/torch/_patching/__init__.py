"""`patch` and `unpatch`.

Each change is right by itself, whatever the model does around it: an activation or a linear layer
runs our kernel on the tensor that it is given, or else its own forward.
"""

import functools
from typing import Any

import torch
from torch import nn

from ogive.torch._patching import activations, classes, fuse
from ogive.torch._patching.blocks import patch_blocks
from ogive.torch._patching.layers import patch_layers
from ogive.torch._patching.report import Report


def _check(model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
    if isinstance(model, torch.jit.ScriptModule):
        raise TypeError("a TorchScript module cannot be changed: patch the module it was made from")


def patch(
    model: nn.Module, *, ffn: bool = False, fast: bool = False, linear: bool = False
) -> Report:
    """Makes the model's activations run Ogive's kernels, and reports what it did and did not.

    With `ffn`, so do the linear layers of feed-forward blocks, and with `linear` all the linear
    layers. With `fast`, the activations run in fast mode. The model keeps its very modules, and
    their state. Patching again leaves it as the latest call's options say.
    """
    _check(model)
    for name, flag in (("ffn", ffn), ("fast", fast), ("linear", linear)):
        if not isinstance(flag, bool):
            raise TypeError(f"{name} must be True or False, not {flag!r}")
    unpatch(model)
    report = Report()
    activations.swap_activations(model, fast, report)
    if ffn:
        patch_blocks(model, report)
    patch_layers(model, linear, report)
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and (
            activations.is_swapped(module.activation) or classes.change_of(module.linear1)
        ):
            call_children(module)
    return report


def unpatch(model: nn.Module) -> None:
    """Undoes `patch`."""
    _check(model)
    for module in list(model.modules()):
        classes.restore(module)
        activations.restore_functions(module)
        fuse.restore(module)


def call_children(layer: nn.Module) -> None:
    """Turns off nn.TransformerEncoderLayer's inference operator. Stored files name this."""
    base: Any = type(layer)
    layer.__class__ = _calling_children(base)


@functools.cache
def _calling_children(base: type[nn.Module]) -> Any:
    # The layer notes which activation it was built with, and 0 means one that the operator lacks.
    name = "activation_relu_or_gelu"
    note = property(lambda _: 0, lambda self, value: vars(self).update({name: value}))
    return classes.with_members(base, call_children, **{name: note})
