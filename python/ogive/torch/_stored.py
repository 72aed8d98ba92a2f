"""Opens modules that earlier releases pickled. The names that their files use must go on resolving.

Those that today's pickles still use are marked "Stored files name this" where they are defined.
"""

import sys
from collections import namedtuple
from typing import Any

from torch import nn

from ogive.torch import _private
from ogive.torch._int8_weight import Int8Weight

# 0.2 kept an int8 layer's bytes in a buffer, and had no parameter for its weight.


def upgrade_int8_layer(state: dict[str, Any]) -> dict[str, Any]:
    if "_matrix" in state:
        weight = Int8Weight(state["_buffers"].pop("weight_int8"), state.pop("_matrix"))
        state["_non_persistent_buffers_set"].discard("weight_int8")
        state["_parameters"] = {"weight": weight.as_parameter(), **state["_parameters"]}
    return state


# 0.1 exchanged activations for modules of ours, and gave each block a plan.

sys.modules["ogive.torch._patching.fuse"] = sys.modules[__name__]

_ORIGINAL, _NOTE, _PLAN = "_ogive_original", "_ogive_note", "_ogive_plan"
Part = namedtuple("Part", "kind parts transposed opens")
Plan = namedtuple("Plan", "parts formula fast features weights")


def _new_fused(base: type[nn.Module]) -> nn.Module:
    from ogive.torch._patching import classes

    return classes.unpickle(base, _patch_afresh)


def _patch_afresh(module: nn.Module) -> None:
    from ogive.torch._patching import patch

    plan = vars(module).pop(_PLAN, None)
    if plan is not None:
        patch(module, ffn=True, fast=plan.fast)


def restore_0_1(parent: nn.Module) -> None:
    """Puts back the activations that 0.1 exchanged for modules of ours."""
    children = _private.table_of_children(parent)
    for name, child in list(children.items()):
        original = getattr(child, "__dict__", {}).get(_ORIGINAL)
        if isinstance(original, nn.Module):  # it shares its hooks with the child
            children[name] = original.train(child.training)
        elif original is not None:
            del children[name]
            vars(parent)[name] = original
    if _NOTE in vars(parent):
        vars(parent)["activation_relu_or_gelu"] = vars(parent).pop(_NOTE)
