"""Finds a model's feed-forward blocks from the sizes and order of their parts.

What is found only chooses layers and names them in the report, so a wrong guess is harmless.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from torch import nn

from ogive.torch._code import names_called
from ogive.torch._int8_layer import matrix_of
from ogive.torch._modules import Configured
from ogive.torch._patching import activations, layers
from ogive.torch._patching.report import Report, joined


class Layer(NamedTuple):
    name: str
    module: nn.Module
    inputs: int
    outputs: int


#: The layers before the activation, its name, and the layer after it.
Block = tuple[list[Layer], str, Layer]


def _sizes(layer: nn.Module) -> tuple[int, int]:
    if hasattr(layer, "in_features") and hasattr(layer, "out_features"):
        return layer.in_features, layer.out_features  # type: ignore[return-value]
    for inner in filter(layers.looks_linear, layer.children()):  # a wrapper has its first layer's
        return _sizes(inner)
    return (0, 0) if layers.why_not_plain(layer) else matrix_of("", layer)[1:3]


def _layers(module: nn.Module, path: str = "") -> list[Layer]:
    """Its own linear layers: those that its forward names, if it names any."""
    found = {name: m for name, m in module.named_children() if layers.looks_linear(m)}
    used = [name for name in found if name in names_called(module)] or list(found)
    return [Layer(joined(path, name), found[name], *_sizes(found[name])) for name in used]


def _activations(module: nn.Module) -> dict[str, str]:
    """What it holds or calls, each with the name that the report gives it."""
    held, names = activations.held_by(module), names_called(module)
    called = {name: name for name in activations.functions_called(module)}
    found = {name: activations.found_in(part) for name, part in held.items()}
    texts = {name: f.name if f else activations.label(held[name]) for name, f in found.items()}
    return {name: texts[name] for name in texts if name in names} or called or texts


def _block(firsts: list[Layer], activation: str, downs: list[Layer]) -> Iterator[Block]:
    """The first of `downs` that takes the hidden values, which may be half of a packed pair."""
    for down in downs:
        if feeding := [f for f in firsts if f != down and f.outputs / (down.inputs or 1) in (1, 2)]:
            yield feeding, activation, down
            return


def _blocks(module: nn.Module) -> Iterator[Block]:
    own, acts = _layers(module), _activations(module)
    attends = {"softmax", "scaled_dot_product_attention"}.intersection(names_called(module))
    if isinstance(module, nn.Sequential):
        order = [name for name, _ in module.named_modules(remove_duplicate=False)]
        for first, down in itertools.pairwise(own):
            between = order[order.index(first.name) : order.index(down.name)]
            for name in [name for name in between if name in acts][:1]:
                yield from _block([first], acts[name], [down])
    elif acts and not attends and "Attention" not in type(module).__name__:
        widening = [layer for layer in own if layer.inputs < layer.outputs]
        yield from _block(widening or own[: len(own) == 2], next(iter(acts.values())), own)
    # As in BERT, one child may widen and activate, and the next hold the last layer.
    for (name, child), (next_name, following) in itertools.pairwise(module.named_children()):
        firsts = [] if isinstance(child, nn.Sequential | Configured) else _layers(child, name)
        if firsts and all(f.inputs < f.outputs for f in firsts) and (acts := _activations(child)):
            downs = [*_layers(following, next_name), *own]
            yield from _block(firsts, next(iter(acts.values())), downs)


def patch_blocks(model: nn.Module, report: Report) -> None:
    for path, module in model.named_modules():
        texts = []
        for firsts, activation, down in () if isinstance(module, Configured) else _blocks(module):
            for layer in (*firsts, down):
                if why := layers.why_not_plain(layer.module):
                    report.unfused[path] = f"{layer.name} {why}"
                layers.patch_again(layer.module)
            texts.append(f"{' and '.join(f.name for f in firsts)} -> {activation} -> {down.name}")
        if sum(t.ndim > 1 for t in module.parameters(recurse=False)) > 1 and _activations(module):
            report.unfused[path] = "its weights are not in linear layers"
        if texts and path not in report.unfused:
            report.fused[path] = "; ".join(texts)
