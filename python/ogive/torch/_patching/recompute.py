"""Lets a linear layer that is given an activation's result recompute it, and not save it.

The graph stays PyTorch's own, node for node. Only the storage behind a saved tensor changes.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ogive.torch import _kernels, _private, _route
from ogive.torch._form import Form
from ogive.torch._private import saved

Recipe = Callable[[], Tensor]

# Smaller tensors are not worth the time that Python takes over this.
_LEAST_VALUES = 32_768

_OVERWRITTEN = (
    "one of the variables needed for gradient computation has been modified by an inplace "
    "operation: a linear layer's operand, or its activation's"
)


def _watched(tensor: Tensor, recipe: Recipe | None = None) -> Recipe:
    """Gives the tensor, or what a recipe makes in its place, unless it has been written to.

    Hooks turn off autograd's own check of that. An alias shares the tensor's version.
    """
    alias, version = tensor.detach(), _private.version(tensor)
    if recipe is not None:
        alias.data = alias.new_empty(0)

    def give() -> Tensor:
        _private.require(_private.version(alias) == version, _OVERWRITTEN)
        return alias if recipe is None else recipe()

    return give


@functools.cache
def _unpack() -> Any:
    """Compiled autograd would trace the hook, and read versions that are not the real ones."""
    return torch.compiler.disable(lambda give: give())


def _operand(read: Recipe) -> Recipe:
    """A tensor that a node has saved. If the user's hooks have it, it must stay with them."""
    return (lambda: read().detach()) if _private.current_saved_hooks() else _watched(read())


def _activation(node: Any) -> Recipe | None:
    form, name = getattr(node, "form", None), type(node).__name__
    # The node of an autograd function is its `ctx`. It has saved a seed and then the operands.
    if isinstance(form, Form) and sum(t is not None for t in node.saved_tensors) == 1:
        function, read = functools.partial(_route.activate, form), lambda: node.saved_tensors[1]
    elif name in ("GeluBackward0", "SiluBackward0"):
        options = {"approximate": saved(node, "approximate")} if name == "GeluBackward0" else {}
        function = functools.partial(F.gelu if options else F.silu, **options)
        read = functools.partial(saved, node, "self")
    else:
        return None
    x = _operand(read)
    return lambda: function(x())


def _fingerprint(tensor: Tensor) -> Any:
    if tensor.is_cpu:
        return tensor.shape, _kernels.native.checksum(tensor.detach().contiguous())
    return tensor.detach().sum(-1, dtype=torch.float32).view(torch.int32)  # which stays there


def _verified(recipe: Recipe, tensor: Tensor) -> Recipe | None:
    """The recipe, if it gives this tensor now. It raises if it later gives another.

    That is for writes through `.data` or NumPy, which leave the version alone. On a GPU only the
    later check is made, since the first would make the CPU wait.
    """
    expected = _fingerprint(tensor)
    if _private.version(tensor) != 0 or (tensor.is_cpu and _fingerprint(recipe()) != expected):
        return None

    def again() -> Tensor:
        result = recipe()
        _private.require(_fingerprint(result) == expected, _OVERWRITTEN)
        return result

    return again


def _gated(node: Any, hidden: Tensor) -> Recipe | None:
    """For act(gate) * up. It also frees the activation's result, which the product has saved."""
    sources = dict(zip(("self", "other"), (s for s, _ in node.next_functions), strict=True))
    for gate, other in (("self", "other"), ("other", "self")):
        activation = _activation(sources[gate]) if sources[other] is not None else None
        if activation is None or not (checked := _verified(activation, saved(node, gate))):
            continue
        up = _operand(functools.partial(saved, node, other))
        recipe = _verified(lambda: activation() * up(), hidden)  # noqa: B023
        with contextlib.suppress(RuntimeError):  # it has hooks already
            give = _watched(saved(node, gate), checked)
            _private.replace_saved(node, gate, functools.partial(_unpack(), give))
        return recipe
    return None


def _recipe(hidden: Tensor) -> Recipe | None:
    try:
        if type(hidden.grad_fn).__name__ == "MulBackward0":
            return _gated(hidden.grad_fn, hidden)
        recipe = _activation(hidden.grad_fn)
        return None if recipe is None else _verified(recipe, hidden)
    except (RuntimeError, AttributeError):  # what it needs is overwritten, freed or renamed
        return None


def saving_less(hidden: Tensor) -> Any:
    """A context in which saving `hidden` for backward keeps only a way to make it again."""
    worthwhile = _kernels.native.plain(hidden) and _kernels.needs_grad(hidden)
    worthwhile = worthwhile and hidden.numel() >= _LEAST_VALUES and hidden.is_contiguous()
    recipe = _recipe(hidden) if worthwhile and _private.may_change_what_is_saved() else None
    if recipe is None:
        return contextlib.nullcontext()
    outer = _private.current_saved_hooks()
    extent = hidden.data_ptr(), hidden.nbytes  # and not the tensor, which the hooks would keep

    def pack(tensor: Tensor) -> Recipe:
        if (tensor.data_ptr(), tensor.nbytes) == extent and tensor.is_contiguous():
            shape = tensor.shape
            return _watched(tensor, lambda: recipe().view(shape))
        return _watched(tensor) if outer is None else functools.partial(outer[1], outer[0](tensor))

    return _private.saved_tensors_hooks(pack, _unpack())
