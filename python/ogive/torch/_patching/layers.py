"""Makes a model's linear layers run our kernel."""

import functools
import re
from typing import Any

from torch import Tensor, jit, nn
from torch.nn.parameter import is_lazy

from ogive.torch import _kernels, _known, _private
from ogive.torch._int8_layer import Int8Layer, known_product
from ogive.torch._modules import Configured
from ogive.torch._patching import calls, classes, own_code
from ogive.torch._patching.recompute import saving_less
from ogive.torch._patching.report import Report


def looks_linear(module: object) -> bool:
    """A guess, which takes in wrapped and quantised layers."""
    if not isinstance(module, nn.Module) or isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return False
    if any(isinstance(m, Configured) or hasattr(m, "_ogive_read") for m in module.children()):
        return False
    weight, name = _private.own_parameters(module).get("weight"), type(module).__name__
    return (
        isinstance(module, nn.Linear)
        or ("in_features" in vars(module) and "weight" in dir(module))
        or (weight is not None and not is_lazy(weight) and weight.ndim == 2 and "Norm" not in name)
        or re.search("Linear(?!Att|Act)|L[oO][rR][aA]", name) is not None
    )


def why_not_plain(layer: nn.Module) -> str | None:
    """Why a layer cannot be patched or quantised, if it cannot."""
    kind, weight = type(layer), _private.own_parameters(layer).get("weight")
    if nn.utils.parametrize.is_parametrized(layer) or any(
        vars(layer).get(name) is not None or hasattr(kind, name) for name in ("bias", "weight")
    ):
        return "wraps other layers" if weight is None and _wraps(layer) else "computes its weights"
    if _wraps(layer) or isinstance(layer, jit.ScriptModule):
        return "wraps other layers"
    if weight is None or is_lazy(weight) or weight.ndim != 2 or not weight.is_floating_point():
        return "has no matrix of floats as its weight"
    return "has had its forward replaced" if "forward" in vars(layer) else None


def _wraps(layer: nn.Module) -> bool:
    return bool(_private.children(layer).keys() - {"parametrizations"})


def is_patched(layer: nn.Module) -> bool:
    mode = getattr(layer, "_ogive_mode", None)
    return hasattr(layer, "_ogive_multiplies") or (mode is not None and mode.products)


@functools.cache
def _class(base: type[nn.Module], large: bool) -> Any:
    @functools.wraps(base.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if _private.is_in_our_mode():
            return _private.outside_our_mode(forward, self, *args, **kwargs)
        found = _known.of_call(base.forward, self) if len(args) == 1 and not kwargs else None
        if found is None:
            return base.forward(self, *args, **kwargs)
        x, parameters = args[0], _private.own_parameters(self)
        weight, bias = parameters.get("weight"), parameters.get("bias", False)
        if large and (y := calls.multiply(x, weight, bias, found.in_out)) is not None:
            return y
        if not _private.is_eager() or type(x) is not Tensor or not x.requires_grad:
            return base.forward(self, x)
        with saving_less(x):
            return base.forward(self, x)

    def text(self: nn.Module) -> str:
        return f"ogive.{base.__repr__(self)}"

    members = {"forward": forward, "__repr__": text, "_ogive_multiplies": True}
    return classes.with_members(base, patch_again, **members)


def patch_again(layer: nn.Module) -> None:
    """Patches a layer if it is plain. Stored files name this."""
    if why_not_plain(layer) or isinstance(layer, Int8Layer):
        return
    fast = getattr(getattr(layer, "_ogive_mode", None), "fast", False)
    classes.restore(layer)
    if known_product(layer) is None:
        own_code.patch(fast, True, layer)
    else:
        layer.__class__ = _class(type(layer), calls.is_large(layer.get_parameter("weight")))  # type: ignore[arg-type]


def _why_not_ours(weight: Tensor) -> str | None:
    """Why a patched layer does not run our kernel now. It may once it is moved or converted."""
    if not _kernels.is_dense(weight):
        return f"its weight is a {type(weight).__name__} with layout {weight.layout}"
    if not weight.is_cpu:
        return f"its weight is on {weight.device.type}, and the kernel is for the CPU"
    if weight.dtype not in _kernels.PRODUCT_TYPES:
        return f"the kernel is no faster than PyTorch's for {weight.dtype} on this processor"
    return None if calls.is_large(weight) else "it is too small for the kernel to be faster"


def patch_layers(model: nn.Module, every: bool, report: Report) -> None:
    """Patches `every` linear layer, if told to, and reports on all that are patched."""
    bypassed = {id(m.out_proj) for m in model.modules() if isinstance(m, nn.MultiheadAttention)}
    for path, layer in model.named_modules():
        if isinstance(layer, Int8Layer):
            report.linear[path] = "int8"
        elif not looks_linear(layer) or not (every or is_patched(layer)):
            continue
        elif id(layer) in bypassed:
            report.linear_left[path] = "nn.MultiheadAttention takes its weight, and never calls it"
        elif why := why_not_plain(layer):
            report.linear_left[path] = f"it {why}"
        else:
            patch_again(layer)
            weight = layer.get_parameter("weight")
            own = ", in calls that its own forward makes" if hasattr(layer, "_ogive_mode") else ""
            if why := _why_not_ours(weight):
                report.linear_left[path] = why
            else:
                report.linear[path] = str(weight.dtype).removeprefix("torch.") + own
