"""`quantize`: int8 weights for a model's linear layers and embedding tables."""

import fnmatch
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ogive.torch import _hugging_face, _kernels, _padding, _private
from ogive.torch._code import names_called
from ogive.torch._int8_layer import Int8Layer, convert, is_int8, matrix_of
from ogive.torch._int8_weight import (
    TYPES,
    Int8Weight,
    Matrix,
    as_array,
    open_stored,
    quantize_matrix,
)
from ogive.torch._patching import check_arguments, patch, unpatch
from ogive.torch._patching.layers import looks_linear, why_not_plain
from ogive.torch._patching.report import Report, joined
from ogive.torch._weight_uses import multiplies, used_directly

_PROGRESS_DELAY_SECONDS = 2

# Inputs are padded to this many, and so few are often raw features, which need every digit.
_LEAST_INPUTS = 64

# Smaller tables, such as those of positions, save too little to be worth their error.
_LEAST_TABLE = 2**20

_ADAPTER = re.compile(r"(?i)(?<![a-z])(lora|adapters?|modules_to_save)(?![a-z]{2})")


@dataclass(repr=False)
class QuantizeReport(Report):
    """What `quantize` did. In `linear`, the text of each quantised layer starts with "int8"."""

    #: The bytes in the model's parameters and buffers. Those on the meta device have none.
    bytes_before: int = 0
    bytes_after: int = 0
    #: The large tensors that are not int8, with their sizes.
    tensors_left: dict[str, str] = field(default_factory=dict)

    def _sections(self) -> dict[str, dict[str, str]]:
        return {**super()._sections(), "Large tensors left": self.tensors_left}

    def __repr__(self) -> str:
        before, after = self.bytes_before / 1e6, self.bytes_after / 1e6
        memory = f"Memory: {before:,.1f} MB -> {after:,.1f} MB ({before - after:,.1f} MB saved)"
        return f"{super().__repr__()}\n{memory}"


def quantize(
    model: nn.Module,
    *,
    skip: Iterable[str] = (),
    fast: bool = False,
    skip_padding: bool = False,
    progress: bool = True,
) -> QuantizeReport:
    """Patches the model, and gives its linear layers and large tables int8 weights for the CPU.

    The float weights are freed, so this cannot be undone. `skip` names layers, or modules that hold
    layers, to keep as they are. A name may leave out its parents, and may have wildcards. `fast` is
    as in `patch`. With `skip_padding`, an encoder's layers do no work for padded tokens, whose
    results change. With `progress`, a bar appears on standard error if the work takes long.
    """
    from tqdm.auto import tqdm

    check_arguments(model, fast=fast, skip_padding=skip_padding)
    encoders = _padding.encoders(model) if skip_padding else []
    skip = names_to_skip(skip)
    layers, left = choose(model, skip)
    if layers:
        _hugging_face.check_unquantized(model)
    for layer, matrix in layers.items():
        _check_weight(matrix.layer, layer.get_parameter("weight"))

    before = _bytes(model)
    unpatch(model)
    sources = {layer: identity(layer.get_parameter("weight")) for layer in layers}
    made: dict[object, Int8Weight] = {}  # so that layers which share a weight go on sharing it
    if layers or any(map(is_int8, model.modules())):
        _hugging_face.mark(
            model, skip=skip, fast=fast, skip_padding=skip_padding
        )  # first, in case this is interrupted
    with tqdm(
        desc="Quantising",
        total=sum(matrix.inputs * matrix.outputs for matrix in layers.values()),
        unit=" weights",
        unit_scale=True,
        delay=_PROGRESS_DELAY_SECONDS,
        disable=not progress,
    ) as bar:
        for layer, matrix in layers.items():
            key = sources[layer], matrix.in_out
            if key not in made:
                made[key] = quantize_matrix(layer.get_parameter("weight"), matrix).as_parameter()
            convert(layer, made[key])
            bar.update(matrix.inputs * matrix.outputs)

    report = finish(model, fast, encoders, before)
    holders = {identity(tensor): name for name, tensor in model.named_parameters()}
    for path, layer in model.named_modules():
        if layer in left and path in report.linear:
            report.linear[path] += f", as {left[layer]}"
        elif layer in left and isinstance(layer, nn.Embedding):
            if (name := joined(path, "weight")) in report.tensors_left:
                report.tensors_left[name] += f", as {left[layer]}"
        elif layer in left:
            report.linear_left[path] = left[layer]
        elif sources.get(layer) in holders:
            report.linear[path] += f", and the floats remain as {holders[sources[layer]]}"
    return report


def names_to_skip(skip: Iterable[str]) -> list[str]:
    names = [skip] if isinstance(skip, str) else list(skip)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"skip takes the names of modules, not {type(name).__name__}")
    return names


def convertible(model: nn.Module) -> dict[nn.Module, Matrix]:
    """The float layers and tables that can hold int8 weights."""
    bypassed = {m.out_proj for m in model.modules() if isinstance(m, nn.MultiheadAttention)}
    found = {}
    for path, layer in model.named_modules():
        is_table = isinstance(layer, nn.Embedding) and layer.max_norm is None
        if (is_table or looks_linear(layer)) and layer not in bypassed and not why_not_plain(layer):
            weight = layer.get_parameter("weight")
            if _kernels.is_dense(weight) and weight.dtype in TYPES:
                found[layer] = matrix_of(path, layer)
    return found


def choose(
    model: nn.Module, skip: list[str]
) -> tuple[dict[nn.Module, Matrix], dict[nn.Module, str]]:
    """The layers to convert, and for the other convertible ones the reason not to."""
    layers, reasons = convertible(model), used_directly(model)
    for layer, matrix in layers.items():
        if _ADAPTER.search(matrix.layer):
            reasons[layer] = "it is an adapter"
        elif matrix.inputs < _LEAST_INPUTS:
            reasons[layer] = f"it has fewer than {_LEAST_INPUTS} inputs"
        elif isinstance(layer, nn.Embedding) and matrix.inputs * matrix.outputs < _LEAST_TABLE:
            reasons[layer] = "it is a small table"
        elif "topk" in names_called(layer):
            reasons[layer] = "it chooses experts"
        elif not isinstance(layer, nn.Linear) and not multiplies(layer):
            reasons[layer] = "its forward has no matrix product"
    for module in model.modules():  # PEFT's layers list their own
        for name in getattr(type(module), "adapter_layer_names", ()):
            adapters = _private.children(module).get(name, nn.Module())
            reasons |= dict.fromkeys(adapters.modules(), "it is an adapter")
    for module in _hugging_face.loaded_separately(model):
        reasons[module] = "sentence-transformers loads it by itself"
    reasons |= dict.fromkeys(_hugging_face.never_saved(model), "checkpoints do not hold it")
    for pattern in skip:
        matches = [
            module
            for path, module in model.named_modules(remove_duplicate=False)
            if fnmatch.fnmatchcase(f".{path}", f"*.{pattern}")
        ]
        if not matches:
            raise ValueError(f"skip has {pattern!r}, but the model has no module of that name")
        reasons |= {inner: "it was skipped" for module in matches for inner in module.modules()}
    # int8 would only add to a table whose floats another module keeps.
    stays = {
        identity(parameter): path
        for path, module in model.named_modules()
        if module in reasons or module not in layers
        for parameter in module.parameters(recurse=False)
    }
    for layer in layers:
        if isinstance(layer, nn.Embedding) and (holder := stays.get(identity(layer.weight))):
            reasons.setdefault(layer, f"{holder} keeps the same floats")
    left = {layer: reasons[layer] for layer in layers if layer in reasons}
    return {layer: matrix for layer, matrix in layers.items() if layer not in left}, left


def finish(model: nn.Module, fast: bool, encoders: list[nn.Module], before: int) -> QuantizeReport:
    """Patches the rest of a model whose int8 weights are in place, and reports on it all."""
    patched = patch(model, fast=fast, linear=True)
    for encoder in encoders:
        _padding.skip_padding_in(encoder)
    separate = _hugging_face.loaded_separately(model)
    for path, module in model.named_modules():
        if module in separate:  # it will be loaded unpatched, and must give the same bits then
            unpatch(module)
            patched.swapped.pop(path, None)
            if not isinstance(module, Int8Layer):
                patched.linear.pop(path, None)
    for layer in convertible(model):
        layer.register_load_state_dict_pre_hook(accept_int8)
    after = _bytes(model)
    left = {
        name: f"{tensor.nbytes / 1e6:,.2f} MB"
        for name, tensor in itertools.chain(model.named_parameters(), model.named_buffers())
        if _has_memory(tensor) and tensor.ndim > 1 and tensor.nbytes >= min(1e6, after / 100)
    }
    return QuantizeReport(
        **vars(patched), bytes_before=before, bytes_after=after, tensors_left=left
    )


def accept_int8(layer: nn.Module, state: Any, prefix: str, *others: Any) -> None:
    """Lets a layer or table that was left in float load int8 weights. Stored files name this.

    The `state_dict` may come from a model in which other layers were chosen.
    """
    key, errors = f"{prefix}weight", others[-1]
    if is_stored(state.get(key)) and layer in convertible(layer):
        try:
            convert(layer, open_stored(state[key], matrix_of(prefix.rstrip("."), layer)))
            state[key] = layer.weight
        except ValueError as error:
            errors.append(f"{key} cannot be loaded: {error}")


def is_stored(value: object) -> bool:
    """Whether a layer's weight in a file is meant as the bytes of int8 weights."""
    return isinstance(value, Tensor) and not value.is_floating_point()


def identity(tensor: Tensor) -> object:
    """Equal for tensors that are the same values in the same memory."""
    if not _has_memory(tensor):
        return id(tensor)
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _has_memory(tensor: Tensor) -> bool:
    ordinary = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return ordinary and not tensor.is_meta and not tensor.is_nested and tensor.numel() > 0


def _bytes(model: nn.Module) -> int:
    tensors = itertools.chain(model.parameters(), model.buffers())
    inner = (tensor.stored if isinstance(tensor, Int8Weight) else tensor for tensor in tensors)
    storages = (tensor.untyped_storage() for tensor in inner if _has_memory(tensor))
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def _check_weight(layer: str, weight: Tensor) -> None:
    """Refuses, before anything has changed, what would stop the conversion half-way."""
    name = joined(layer.removeprefix("the model"), "weight")
    if not weight.is_cpu and not weight.is_meta:
        raise ValueError(f"{name} is on {weight.device}, but int8 weights run on the CPU alone")
    if weight.is_cpu and not np.isfinite(as_array(weight)).all():
        raise ValueError(f"{name} holds a NaN or an infinity, so it cannot be quantised")
