"""Lets a linear layer that is given an activation's result recompute it, and not save it.

The graph stays PyTorch's own, node for node. Only the storage behind a saved tensor changes, and on
the CPU only after the recomputed tensor has been seen to have the very bits of the given one.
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


def _watched(tensor: Tensor, recipe: Recipe | None = None) -> Recipe:
    """Gives the tensor, or what a recipe makes in its place, unless it has been written to.

    Hooks turn off autograd's own check of that. An alias shares the tensor's version.
    """
    alias, version = tensor.detach(), _private.version(tensor)
    if recipe is not None:
        alias.data = alias.new_empty(0)

    def give() -> Tensor:
        if _private.version(alias) != version:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                "inplace operation: a linear layer's operand, or its activation's"
            )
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


def _gives(recipe: Recipe, tensor: Tensor) -> bool:
    if _private.version(tensor) != 0:
        return False
    # A write through `.data` or NumPy leaves the version alone. Looking for one on a GPU would
    # make the CPU wait.
    return not tensor.is_cpu or _kernels.native.same_bytes(recipe(), tensor)


def _gated(node: Any, hidden: Tensor) -> Recipe | None:
    """For act(gate) * up. It also frees the activation's result, which the product has saved."""
    sources = dict(zip(("self", "other"), (s for s, _ in node.next_functions), strict=True))
    for gate, other in (("self", "other"), ("other", "self")):
        activation = _activation(sources[gate]) if sources[other] is not None else None
        if activation is None or not _gives(activation, saved(node, gate)):
            continue
        up = _operand(functools.partial(saved, node, other))
        if not _gives(lambda: saved(node, gate).detach() * up(), hidden):  # noqa: B023
            return None
        with contextlib.suppress(RuntimeError):  # it has hooks already
            give = _watched(saved(node, gate), activation)
            _private.replace_saved(node, gate, functools.partial(_unpack(), give))
        return lambda: activation() * up()
    return None


def _recipe(hidden: Tensor) -> Recipe | None:
    try:
        if type(hidden.grad_fn).__name__ == "MulBackward0":
            return _gated(hidden.grad_fn, hidden)
        recipe = _activation(hidden.grad_fn)
        return recipe if recipe is not None and _gives(recipe, hidden) else None
    except (RuntimeError, AttributeError):  # what it needs is overwritten, freed or renamed
        return None


def saving_less(hidden: Tensor) -> Any:
    """A context in which saving `hidden` for backward keeps only a way to make it again."""
    worthwhile = torch.is_grad_enabled() and _kernels.native.plain(hidden)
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
