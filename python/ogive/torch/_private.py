"""All that we take from PyTorch under names that it does not promise to keep.

Each name is looked up once. If it is gone, its stand-in gives the answer that is always safe, and
the feature that needed it falls back to PyTorch's operators.
"""

import pkgutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling


def _find(name: str, otherwise: Any = None) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return otherwise


def _yes() -> bool:
    return True


# Who is watching. Without an answer, every call goes through the dispatcher.

_dispatch_modes = _find("torch:_C._len_torch_dispatch_stack", _yes)
_has_function_modes = _find("torch:_C._is_torch_function_mode_enabled", _yes)
_count_function_modes = _find("torch:_C._len_torch_function_stack", _yes)
_function_modes = _find("torch.overrides:_get_current_function_mode_stack", lambda: [None])
_DefaultDevice = _find("torch.utils._device:DeviceContext", ())
_transforms = _find("torch:_C._are_functorch_transforms_active", _yes)
_has_dual_level = _find("torch.autograd.forward_ad:_current_level") is not None
_has_export_flag = _find("torch.compiler:_is_exporting_flag") is not None
_is_tracing = _find("torch:_C._is_tracing") or _find("torch.jit:is_tracing", lambda: False)
is_old_batched = _find("torch:_C._functorch.is_legacy_batchedtensor", lambda _: True)
FakeTensor = _find("torch._subclasses:FakeTensor", Tensor)
has_amx = _find("torch.cpu:_is_amx_tile_supported", _yes)


def is_transformed() -> bool:
    """Whether forward-mode differentiation or one of torch.func's transforms is under way."""
    return not _has_dual_level or forward_ad._current_level >= 0 or _transforms()


def is_tracing() -> bool:
    """Whether torch.jit.trace is under way."""
    return not is_dynamo_compiling() and _is_tracing()


def is_exporting() -> bool:
    """Reads the flag, because PyTorch 2.10 compiles its own function of this name to True."""
    if _has_export_flag:
        return bool(torch.compiler._is_exporting_flag)  # type: ignore[attr-defined]
    return torch.compiler.is_exporting()


def has_function_mode() -> bool:
    """Whether a mode may change what PyTorch's functions do. Setting a default device does not."""
    if is_dynamo_compiling():  # PyTorch 2.10 can compile only this form of the question
        return bool(_count_function_modes())
    return _has_function_modes() and not all(
        isinstance(mode, _DefaultDevice) for mode in _function_modes()
    )


class OurMode(torch.overrides.TorchFunctionMode):
    """One that a patched module turns on. A child that has kernels of its own steps out of it."""


def is_in_our_mode() -> bool:
    if is_dynamo_compiling() or not _has_function_modes():
        return False
    return any(isinstance(mode, OurMode) for mode in _function_modes()[-1:])


def outside_our_mode(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Has the mode make the call, which turns it off for that long."""
    return torch.overrides.handle_torch_function(function, (), *args, **kwargs)


def is_eager() -> bool:
    """Whether no compiler, tracer, transform or mode is watching."""
    return not (
        is_dynamo_compiling()
        or is_transformed()
        or _dispatch_modes()
        or _is_tracing()
        or has_function_mode()
    )


# Derivatives inside an operator. Without these, the dispatcher is given PyTorch's operators.

_SingleLevel = _find("torch.autograd.function:_SingleLevelFunction")
at_one_level = _find("torch._functorch.utils:enable_single_level_autograd_function")
_below_autograd = _find("torch:_C._AutoDispatchBelowAutograd")
_after_autograd = _find("torch:_C._after_autograd_keyset")
_is_forward_mode = _find("torch:_C._is_fwd_grad_enabled")
set_forward_mode = _find("torch.autograd.forward_ad:_set_fwd_grad_enabled")
_NEEDED = (_SingleLevel, at_one_level, _below_autograd, _after_autograd, _is_forward_mode)
CAN_REDISPATCH = all(name is not None for name in (*_NEEDED, set_forward_mode))


class Function(_SingleLevel or torch.autograd.Function):  # type: ignore[misc]
    """Recorded as PyTorch's own derivative formulas are: once for each transform of torch.func."""

    _compiled_autograd_key = staticmethod(_find("torch.autograd:Function._compiled_autograd_key"))


def beneath_autograd(operator: Any, keys: Any, arguments: Sequence[Any]) -> Callable[..., Tensor]:
    """The rest of an operator's dispatch, to be run inside an autograd function."""
    grad_mode, forward_mode = torch.is_grad_enabled(), _is_forward_mode()

    def compute(*_: object) -> Tensor:
        # The function turns both modes off, but the transforms outside this one need them.
        with torch.set_grad_enabled(grad_mode), set_forward_mode(forward_mode), _below_autograd():
            result: Tensor = operator.redispatch(keys & _after_autograd, *arguments)
        return result

    return compute


# Saved tensors. Without these, a patched model saves what the unpatched one does.

_hooks_allowed = _find("torch:_C._autograd._saved_tensors_hooks_is_enabled", lambda: False)
_top_hooks = _find("torch:_C._autograd._top_saved_tensors_default_hooks")
_assert_async = _find("torch:_assert_async")
_has_versions = _find("torch:Tensor._version") is not None


def saved_tensors_hooks(pack: Callable[[Tensor], Any], unpack: Callable[[Any], Tensor]) -> Any:
    """PyTorch's context of that name, or none where hooks are forbidden."""
    hooks = torch.autograd.graph.saved_tensors_hooks(pack, unpack)
    return hooks if _hooks_allowed() else nullcontext()


def current_saved_hooks() -> tuple[Callable[[Tensor], Any], Callable[[Any], Tensor]] | None:
    hooks: tuple[Any, Any] | None = _top_hooks(False)
    return hooks


def may_change_what_is_saved() -> bool:
    """False inside a checkpoint, whose two passes have to save the same tensors."""
    if _top_hooks is None or not _has_versions or not _hooks_allowed():
        return False
    hooks = current_saved_hooks()
    return hooks is None or getattr(hooks[0], "__module__", "") != "torch.utils.checkpoint"


def version(tensor: Tensor) -> int:
    """How many times it has been written to."""
    return tensor._version


def require(condition: bool | Tensor, message: str) -> None:
    """Raises RuntimeError unless it all holds. A GPU checks it without making the CPU wait."""
    if isinstance(condition, Tensor) and _assert_async is not None:
        _assert_async(condition.all(), message)
    elif not (condition.all() if isinstance(condition, Tensor) else condition):
        raise RuntimeError(message)


def saved(node: Any, name: str) -> Any:
    """An argument that one of PyTorch's backward nodes holds. Raises AttributeError without it."""
    return getattr(node, f"_saved_{name}")


def replace_saved(node: Any, name: str, recompute: Callable[[], Tensor]) -> None:
    """Frees that tensor. Raises RuntimeError if it already has hooks."""
    getattr(node, f"_raw_saved_{name}").register_hooks(lambda _: None, lambda _: recompute())


# Modules. Without these, `FeedForward` calls its layers, and patched layers are PyTorch's.

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [_find(f"torch.nn.modules.module:_global{name}", True) for name in _HOOKS]


def is_hooked(module: nn.Module) -> bool:
    """Whether calling the module runs anything besides its class's forward."""
    return (
        any(_GLOBAL_HOOKS)
        or any(getattr(module, name, True) for name in _HOOKS)
        or "forward" in module.__dict__
        or getattr(module, "_compiled_call_impl", True) is not None
    )


def own_parameters(module: nn.Module) -> dict[str, Any]:
    """The very table, which lacks any that a parametrization or a hook computes."""
    return getattr(module, "_parameters", {})


def children(module: nn.Module) -> dict[str, Any]:
    """By name, with any that is held twice, which `named_children` gives only once."""
    found = getattr(module, "_modules", None) or dict(module.named_children())
    return {name: child for name, child in found.items() if child is not None}


def table_of_children(module: nn.Module) -> dict[str, Any]:
    return getattr(module, "_modules", {})


# Tensor subclasses. PyTorch's own libraries are built on these, and `quantize` needs them.

make_subclass = _find("torch:Tensor._make_subclass")
make_wrapper = _find("torch:Tensor._make_wrapper_subclass")
without_subclasses = _find("torch:_C.DisableTorchFunctionSubclass")
no_torch_function = _find("torch:_C._disabled_torch_function_impl")
_forbid_access = _find("torch:_C._set_storage_data_ptr_access_error_msg", lambda *_: None)
map_only = _find("torch.utils._pytree:tree_map_only")
leaves = _find("torch.utils._pytree:tree_leaves")


def forbid_access(tensor: Tensor, message: str) -> None:
    """Makes whatever asks for the address of its storage raise, where it would have crashed.

    PyTorch 2.10 has no way to, for us or for its own subclasses.
    """
    with without_subclasses():
        _forbid_access(tensor.untyped_storage()._cdata, message)


def written_by(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that one of the dispatcher's operators writes to."""
    return [
        args[index] if index < len(args) else kwargs.get(argument.name)
        for index, argument in enumerate(operator._schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    ]
