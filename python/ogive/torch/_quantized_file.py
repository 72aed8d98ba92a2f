"""A quantised model in a safetensors file, which fills a model built on the meta device.

The file is the `state_dict`, and the buffers that a `state_dict` leaves out. A tensor with several
names is written once, and the metadata maps its other names to that one.
"""

import json
import os

import safetensors
import safetensors.torch
from torch import Tensor, nn

from ogive.torch._int8_layer import Int8Layer, Matrix, check_stored, convert
from ogive.torch._patching import classes, patch
from ogive.torch._patching.report import joined
from ogive.torch._quantize import QuantizeReport, convertible, finish, identity

_VERSION = 1


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
    tensors = dict(model.named_buffers(remove_duplicate=False)) | model.state_dict(keep_vars=True)
    for path, layer in model.named_modules(remove_duplicate=False):
        if isinstance(layer, Int8Layer):
            del tensors[joined(path, "weight_int8")]  # the state_dict has it as the weight
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} is a {type(tensor).__name__}, which safetensors cannot hold")
    return tensors


def save_quantized(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Writes all the tensors of a quantised model to a safetensors file, for `load_quantized`."""
    tensors: dict[str, Tensor] = {}
    aliases: dict[str, str] = {}
    first_names: dict[object, str] = {}
    for name, tensor in _tensors(model).items():
        if tensor.is_meta:
            raise ValueError(f"{name} is on the meta device, so it has no values to save")
        if (first := first_names.setdefault(identity(tensor), name)) != name:
            aliases[name] = first
        elif tensor.nbytes != tensor.untyped_storage().nbytes():  # safetensors refuses overlaps
            tensors[name] = tensor.detach().clone().contiguous()
        else:
            tensors[name] = tensor.detach().contiguous()
    note = json.dumps({"version": _VERSION, "aliases": aliases})
    try:
        safetensors.torch.save_file(tensors, path, {"format": "pt", "ogive": note})
    except safetensors.SafetensorError as error:
        raise OSError(f"{path} could not be written: {error}") from None


def _read(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    """Maps the file. Each of a tensor's names gives the same object."""
    with safetensors.safe_open(path, "pt") as file:
        note = (file.metadata() or {}).get("ogive")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if note is None:
        raise ValueError("save_quantized did not write it")
    try:
        fields = json.loads(note)
        if fields["version"] <= _VERSION:
            return tensors | {name: tensors[first] for name, first in fields["aliases"].items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError("its metadata is damaged") from None
    raise ValueError(f"it is in version {fields['version']}, which is newer than this release")


def _match(model: nn.Module, found: dict[str, Tensor]) -> dict[str, tuple[nn.Module, Matrix]]:
    """Checks the file's tensors against the model's, and gives the layer for each in int8."""
    wanted = _tensors(model)
    for problem, names in (
        ("it lacks the model's", wanted.keys() - found.keys()),
        ("the model has no", found.keys() - wanted.keys()),
    ):
        if names:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            raise ValueError(f"{problem} {min(names)}{more}")
    matrices, layers = convertible(model), {}
    for path, layer in model.named_modules(remove_duplicate=False):
        name = joined(path, "weight")
        if isinstance(layer, Int8Layer):
            raise ValueError(f"{name} is int8 already, and the model has to be as it was built")
        if layer in matrices and not found[name].is_floating_point():
            try:
                check_stored(found[name], matrices[layer])
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            layers[name] = layer, matrices[layer]
    for name in sorted(wanted.keys() - layers.keys()):
        theirs, ours = found[name], wanted[name]
        if theirs.shape != ours.shape or theirs.is_floating_point() != ours.is_floating_point():
            raise ValueError(
                f"it has {name} as {theirs.dtype} of shape {tuple(theirs.shape)}, "
                f"but the model has {ours.dtype} of shape {tuple(ours.shape)}"
            )
    return layers


def load_quantized(
    model: nn.Module, path: str | os.PathLike[str], *, fast: bool = False
) -> QuantizeReport:
    """Makes a float model the quantised one that `save_quantized` wrote, and patches it.

    The model's own values are never read, so it can be built on the meta device. They are replaced
    only once the whole file has been checked. Floats keep the types that the model gives them.
    """
    patch(model, fast=fast, linear=True)
    try:
        found = _read(path)
        layers = _match(model, found)
    except (ValueError, safetensors.SafetensorError) as error:
        raise ValueError(f"{path} cannot be loaded: {error}") from None

    wanted, persistent = _tensors(model), model.state_dict().keys()
    before = sum({id(tensor): tensor.nbytes for tensor in wanted.values()}.values())
    copies: dict[int, Tensor] = {}  # of the mapped tensors, so that the file may change later
    for name, old in wanted.items():
        if id(found[name]) not in copies:
            copy = found[name].to("cpu", None if name in layers else old.dtype, copy=True)
            if isinstance(old, nn.Parameter) and name not in layers:
                copy = nn.Parameter(copy, old.requires_grad)
            copies[id(found[name])] = copy
    state = {name: copies[id(found[name])] for name in wanted}
    model.load_state_dict(
        {name: state[name] for name in persistent - layers.keys()}, strict=False, assign=True
    )
    for name in wanted.keys() - persistent:
        parent, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(parent), attribute, state[name])
    for name, (layer, matrix) in layers.items():
        if not isinstance(layer, Int8Layer):  # a layer with two names comes twice
            classes.restore(layer)
            convert(layer, matrix, state[name])
    return finish(model, fast, before, {})
