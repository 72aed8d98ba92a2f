"""Opens models that were patched and pickled by release 0.1, whose files name what is here."""

from collections import namedtuple

from torch import nn

from ogive.torch import _private
from ogive.torch._patching import classes

_ORIGINAL, _NOTE, _PLAN = "_ogive_original", "_ogive_note", "_ogive_plan"


Part = namedtuple("Part", "kind parts transposed opens")
Plan = namedtuple("Plan", "parts formula fast features weights")


def _new_fused(base: type[nn.Module]) -> nn.Module:
    return classes.unpickle(base, _patch_afresh)


def _patch_afresh(module: nn.Module) -> None:
    from ogive.torch._patching import patch

    plan = vars(module).pop(_PLAN, None)
    if plan is not None:
        patch(module, ffn=True, fast=plan.fast)


def restore(parent: nn.Module) -> None:
    """Puts back the activations that 0.1 exchanged for modules of ours."""
    children = _private.children(parent)
    for name, child in list(children.items()):
        original = getattr(child, "__dict__", {}).get(_ORIGINAL)
        if isinstance(original, nn.Module):  # it shares its hooks with the child
            children[name] = original.train(child.training)
        elif original is not None:
            del children[name]
            vars(parent)[name] = original
    if _NOTE in vars(parent):
        vars(parent)["activation_relu_or_gelu"] = vars(parent).pop(_NOTE)
