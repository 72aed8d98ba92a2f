"""A quantised model in a safetensors file, which fills a model built on the meta device.

The file is the `state_dict`, and the buffers that a `state_dict` leaves out. A tensor with several
names is written once, and the metadata maps its other names to that one.
"""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from ogive import _files
from ogive.torch import _hugging_face, _padding, _private
from ogive.torch._int8_layer import Int8Layer, convert
from ogive.torch._int8_weight import Int8Weight, open_stored
from ogive.torch._patching import check_arguments, unpatch
from ogive.torch._patching.report import joined
from ogive.torch._quantize import QuantizeReport, convertible, finish, identity, is_stored

_VERSION = 1

# PyTorch copies this many values without starting its threads, which a forked child would wait for.
_SERIAL_VALUES = 16_384


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    check_arguments(model)
    tensors = dict(model.named_buffers(remove_duplicate=False)) | model.state_dict(keep_vars=True)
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
    configs = _hugging_face.generation_configs(model)
    generation = {name: json.loads(config.to_json_string()) for name, config in configs.items()}
    note = json.dumps({"version": _VERSION, "aliases": aliases, "generation_configs": generation})
    with _files.replacing(Path(path)) as draft:
        try:
            safetensors.torch.save_file(tensors, draft, {"format": "pt", "ogive": note})
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from None


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The mapped tensors, each the same object under all its names, and the generation configs."""
    with safetensors.safe_open(path, "pt") as file:
        note = (file.metadata() or {}).get("ogive")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if note is None:
        raise ValueError("save_quantized did not write it")
    try:
        fields = json.loads(note)
        if fields["version"] <= _VERSION:
            tensors |= {name: tensors[first] for name, first in fields["aliases"].items()}
            return tensors, {k: dict(v) for k, v in fields.get("generation_configs", {}).items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError("its metadata is damaged") from None
    raise ValueError(f"it is in version {fields['version']}, which is newer than this release")


def _check_nothing_is_left_empty(model: nn.Module) -> None:
    ordinary = vars(nn.Module())
    for path, module in model.named_modules():
        for name, value in vars(module).items():
            # PyTorch derives these from parameters: for an RNN, pruning and `weight_norm`.
            sources = {f"{name}_orig", f"{name}_v"} & _private.own_parameters(module).keys()
            is_derived = sources or (isinstance(module, nn.RNNBase) and "flat_weight" in name)
            parts = () if name in ordinary or is_derived else _private.leaves(value)
            if any(isinstance(part, Tensor) and part.is_meta for part in parts):
                raise ValueError(
                    f"{joined(path, name)} is on the meta device, and no file holds it since it is "
                    "neither a parameter nor a buffer. Make it a buffer, or build the model on "
                    "the CPU"
                )


def _match(model: nn.Module, found: dict[str, Tensor]) -> dict[str, tuple[nn.Module, Int8Weight]]:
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
    opened: dict[object, Int8Weight] = {}
    for path, layer in model.named_modules(remove_duplicate=False):
        name = joined(path, "weight")
        if isinstance(layer, Int8Layer):
            raise ValueError(f"{name} is int8 already, and the model has to be as it was built")
        if layer in matrices and is_stored(found[name]):
            key = id(found[name]), matrices[layer]._replace(layer="")
            try:
                if key not in opened:
                    opened[key] = open_stored(found[name], matrices[layer]).as_parameter()
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            layers[name] = layer, opened[key]
    for name in sorted(wanted.keys() - layers.keys()):
        theirs, ours = found[name], wanted[name]
        if theirs.shape != ours.shape or theirs.is_floating_point() != ours.is_floating_point():
            raise ValueError(
                f"it has {name} as {theirs.dtype} of shape {tuple(theirs.shape)}, "
                f"but the model has {ours.dtype} of shape {tuple(ours.shape)}"
            )
    return layers


def _copy(source: Tensor, like: Tensor) -> Tensor:
    """Of a mapped tensor, so that the file may change later."""
    copy = torch.empty(source.shape, dtype=like.dtype, device="cpu")
    for start in range(0, copy.numel(), _SERIAL_VALUES):
        piece = slice(start, start + _SERIAL_VALUES)
        copy.view(-1)[piece] = source.view(-1)[piece]
    return nn.Parameter(copy, like.requires_grad) if isinstance(like, nn.Parameter) else copy


def load_quantized(
    model: nn.Module,
    path: str | os.PathLike[str],
    *,
    fast: bool = False,
    skip_padding: bool = False,
) -> QuantizeReport:
    """Makes a float model the quantised one that `save_quantized` wrote, and patches it.

    The model's own values are never read, so it can be built on the meta device. They are replaced
    only once the whole file has been checked. Floats keep the types that the model gives them.
    """
    check_arguments(model, fast=fast, skip_padding=skip_padding)
    encoders = _padding.encoders(model) if skip_padding else []
    configs = _hugging_face.generation_configs(model)
    try:
        found, stored_configs = _read(path)
        layers = _match(model, found)
        _check_nothing_is_left_empty(model)
        restored = {k: configs[k].from_dict(v) for k, v in stored_configs.items() if k in configs}
    except (ValueError, safetensors.SafetensorError) as error:
        raise ValueError(f"{path} cannot be loaded: {error}") from None
    if configs.keys() - restored.keys():
        warnings.warn(
            f"{path} has no generation_config, so the model keeps the one that it was built with",
            stacklevel=2,
        )

    wanted, persistent = _tensors(model), model.state_dict().keys()
    before = sum({id(tensor): tensor.nbytes for tensor in wanted.values()}.values())
    copies: dict[int, Tensor] = {}
    state = {}
    for name in (name for name in wanted if name not in layers):
        if id(found[name]) not in copies:
            copies[id(found[name])] = _copy(found[name], wanted[name])
        state[name] = copies[id(found[name])]
    unpatch(model)
    model.load_state_dict({k: state[k] for k in state if k in persistent}, False, assign=True)
    for name in state.keys() - persistent:
        parent, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(parent), attribute, state[name])
    for layer, weight in layers.values():
        convert(layer, weight)
    for name, config in restored.items():
        model.get_submodule(name).generation_config = config
    if layers:
        _hugging_face.mark(model, fast=fast, skip_padding=skip_padding)
    return finish(model, fast, encoders, before)
