"""PyTorch's own transformer encoder, whose fast paths look past its layers."""

import functools
from typing import Any

import torch
from torch import nn

from ogive.torch import _private
from ogive.torch._int8_layer import is_int8
from ogive.torch._int8_weight import Int8Weight
from ogive.torch._patching import classes
from ogive.torch._patching.activations import found_in
from ogive.torch._patching.layers import is_patched


def patch_encoders(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and (
            found_in(module.activation) or is_patched(module.linear1) or _has_int8(module)
        ):
            call_children(module)
        elif isinstance(module, nn.TransformerEncoder) and _has_int8(module):
            nest_padded(module)


def _has_int8(module: nn.Module) -> bool:
    return any(map(is_int8, module.modules()))


def nest_padded(encoder: nn.Module) -> None:
    """Keeps nn.TransformerEncoder's zeros at padded positions. Stored files name this."""
    base: Any = type(encoder)
    encoder.__class__ = _nesting(base)


@functools.cache
def _nesting(base: type[nn.Module]) -> Any:
    # It drops the padding, and later fills in zeros, only if it sees no tensor subclass.
    @functools.wraps(base.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        tensors = [*args, *kwargs.values(), *self.parameters()]
        others = [tensor for tensor in tensors if not isinstance(tensor, Int8Weight)]
        if not _private.is_eager() or torch.overrides.has_torch_function(others):
            return base.forward(self, *args, **kwargs)
        with _private.without_subclasses():
            return base.forward(self, *args, **kwargs)

    return classes.with_members(base, nest_padded, forward=forward)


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
