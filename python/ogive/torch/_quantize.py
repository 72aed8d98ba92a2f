"""`quantize`: int8 weights for a model's linear layers."""

import fnmatch
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ogive.torch import _kernels, _private
from ogive.torch._int8_layer import TYPES, Matrix, convert, quantize_matrix
from ogive.torch._patching import classes, patch
from ogive.torch._patching.activations import is_swapped
from ogive.torch._patching.layers import looks_linear
from ogive.torch._patching.report import Report, joined

_PROGRESS_DELAY_SECONDS = 2


@dataclass(repr=False)
class QuantizeReport(Report):
    """What `quantize` did. In `linear`, the text of each quantised layer starts with "int8"."""

    #: The bytes in the model's parameters and buffers. Those on the meta device have none.
    bytes_before: int = 0
    bytes_after: int = 0

    def __repr__(self) -> str:
        before, after = self.bytes_before / 1e6, self.bytes_after / 1e6
        memory = f"Memory: {before:,.1f} MB -> {after:,.1f} MB ({before - after:,.1f} MB saved)"
        return f"{super().__repr__()}\n{memory}"


def quantize(
    model: nn.Module, *, skip: Iterable[str] = (), fast: bool = False, progress: bool = True
) -> QuantizeReport:
    """Gives the model's linear layers int8 weights, for inference on the CPU, and patches it.

    The float weights are freed, so this cannot be undone. `skip` names layers, or modules that hold
    layers, to keep as they are. A name may leave out its parents, and may have wildcards. `fast` is
    as in `patch`. With `progress`, a bar appears on standard error if the work takes long.
    """
    from tqdm.auto import tqdm

    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
    skipped = _skipped(model, skip)
    for path, layer in model.named_modules():
        if looks_linear(layer) and layer not in skipped:
            _check_weight(joined(path, "weight"), _private.own_parameters(layer).get("weight"))

    before = _bytes(model)
    patch(model, fast=fast, linear=True)
    layers = {layer: matrix for layer, matrix in convertible(model).items() if layer not in skipped}
    sources = {layer: identity(layer.get_parameter("weight")) for layer in layers}
    made: dict[object, Tensor] = {}  # so that layers which share a weight go on sharing it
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
                made[key] = quantize_matrix(layer.get_parameter("weight"), matrix.in_out)
            classes.restore(layer)
            convert(layer, matrix, made[key])
            bar.update(matrix.inputs * matrix.outputs)

    holders = {identity(tensor): name for name, tensor in model.named_parameters()}
    notes = dict.fromkeys(skipped, ", as it was skipped")
    for layer, source in sources.items():
        if source in holders:
            notes[layer] = f", and the floats remain as {holders[source]}"
    return finish(model, fast, before, notes)


def convertible(model: nn.Module) -> dict[nn.Module, Matrix]:
    """The layers that `patch` has found to be a matrix product and nothing else."""
    found = {}
    for path, layer in model.named_modules():
        change = classes.change_of(layer)
        if change is None or is_swapped(layer):
            continue
        weight, in_out = layer.get_parameter("weight"), change.finding
        if _kernels.is_dense(weight) and weight.dtype in TYPES:
            inputs, outputs = weight.shape if in_out else weight.shape[::-1]
            found[layer] = Matrix(path or "the model", inputs, outputs, in_out, weight.dtype)
    return found


def finish(
    model: nn.Module, fast: bool, before: int, notes: dict[nn.Module, str]
) -> QuantizeReport:
    """Patches the model again, to learn what runs now."""
    patched = patch(model, fast=fast, linear=True)
    report = QuantizeReport(**vars(patched), bytes_before=before, bytes_after=_bytes(model))
    for path, layer in model.named_modules():
        if path in report.linear:
            report.linear[path] += notes.get(layer, "")
    return report


def identity(tensor: Tensor) -> object:
    """Equal for tensors that are the same values in the same memory."""
    if not _has_memory(tensor):
        return id(tensor)
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _has_memory(tensor: Tensor) -> bool:
    ordinary = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return ordinary and not tensor.is_meta and not tensor.is_nested and tensor.numel() > 0


def _bytes(model: nn.Module) -> int:
    tensors = filter(_has_memory, itertools.chain(model.parameters(), model.buffers()))
    storages = (tensor.untyped_storage() for tensor in tensors)
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def _skipped(model: nn.Module, skip: Iterable[str]) -> set[nn.Module]:
    skipped: set[nn.Module] = set()
    for pattern in [skip] if isinstance(skip, str) else skip:
        if not isinstance(pattern, str):
            raise TypeError(f"skip takes the names of modules, not {type(pattern).__name__}")
        matches = [
            module
            for path, module in model.named_modules(remove_duplicate=False)
            if fnmatch.fnmatchcase(f".{path}", f"*.{pattern}")
        ]
        if not matches:
            raise ValueError(f"skip has {pattern!r}, but the model has no module of that name")
        skipped.update(inner for module in matches for inner in module.modules())
    return skipped


def _check_weight(name: str, weight: Tensor | None) -> None:
    """Refuses, before anything has changed, what would stop the conversion half-way."""
    if weight is None or not _kernels.is_dense(weight) or weight.is_meta or weight.numel() == 0:
        return
    if not weight.is_cpu:
        raise ValueError(f"{name} is on {weight.device}, but int8 weights run on the CPU alone")
    if not all(extreme.isfinite() for extreme in torch.aminmax(weight.detach())):
        raise ValueError(f"{name} holds a NaN or an infinity, so it cannot be quantised")
