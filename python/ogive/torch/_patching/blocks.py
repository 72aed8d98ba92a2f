"""Finds a model's feed-forward blocks from the sizes, order and names of their parts.

Nothing is run, so nothing can change. What is found only chooses layers and names them in the
report, so a wrong guess is harmless.
"""

import contextlib
import inspect
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import nn

from ogive.torch._form import Form
from ogive.torch._modules import Configured
from ogive.torch._patching import activations, layers
from ogive.torch._patching.purity import Unrecognised, names_called
from ogive.torch._patching.report import Report, joined


class Layer(NamedTuple):
    name: str
    module: nn.Module
    inputs: int
    outputs: int


class Block(NamedTuple):
    holder: nn.Module  # of the first layers and the activation
    firsts: list[Layer]  # one, or the gate and up
    activation: Any  # a module, a function, or a function's name
    down: Layer | None


def _used(module: nn.Module, parts: dict[str, Any]) -> dict[str, Any]:
    """Those that its forward names, unless it reaches them all in some other way."""
    names = names_called(module)
    return {name: part for name, part in parts.items() if name in names} or parts


def _layers(module: nn.Module, path: str = "") -> list[Layer]:
    """Its own linear layers, in the order in which it was given them."""
    found = {name: child for name, child in module.named_children() if layers.looks_linear(child)}
    used = _used(module, found)
    return [Layer(joined(path, name), used[name], *layers.sizes(used[name])) for name in used]


def _feeds(first: Layer, down: Layer) -> bool:
    return first is not down and first.outputs in (down.inputs, 2 * down.inputs)


def _in_sequence(module: nn.Module) -> Iterator[Block]:
    linear = {layer.name: layer for layer in _layers(module)}
    acts = activations.held_by(module)
    first = activation = None
    for name, _ in module.named_modules(remove_duplicate=False):
        if name in linear and first and activation is not None and _feeds(first, linear[name]):
            yield Block(module, [first], activation, linear[name])
            first = activation = None
        elif name in linear:
            first, activation = linear[name], None
        elif name in acts:
            activation = acts[name]


def _own_block(module: nn.Module, path: str = "") -> Block | None:
    """One or two layers that widen, an activation and, unless it is half a block, a last layer."""
    linear, names = _layers(module, path), names_called(module)
    called = {name: name for name in activations.functions_called(module)}
    acts = _used(module, called | activations.held_by(module))
    attends = {"softmax", "scaled_dot_product_attention"}.intersection(names)
    if not acts or attends or "Attention" in type(module).__name__:
        return None
    act_name, activation = next(iter(acts.items()))
    for down in [*linear, None]:
        firsts = [layer for layer in linear if layer.inputs < layer.outputs]
        if down is not None:
            firsts = [first for first in firsts if _feeds(first, down)]
        if down is not None and not firsts and linear[1:] == [down] and _feeds(linear[0], down):
            firsts = linear[:1]  # as in a classifier's head, which does not widen
        if firsts:
            # In `up(x) * act(gate(x))`, the gate is the first to be named after the activation.
            after = names[names.index(act_name) :] if act_name in names else []
            order = [*after, *names, *(first.name for first in firsts)]
            firsts.sort(key=lambda first: order.index(first.name))
            return Block(module, firsts[:2], activation, down)
    return None


def _blocks(module: nn.Module) -> Iterator[Block]:
    if isinstance(module, nn.Sequential):
        yield from _in_sequence(module)
    elif (block := _own_block(module)) and block.down:
        yield block
    # As in BERT, one child may widen and activate, and the next hold the last layer.
    children = list(module.named_children())
    for (name, child), (next_name, following) in itertools.pairwise(children):
        half = None if isinstance(child, nn.Sequential | Configured) else _own_block(child, name)
        if half and not half.down:
            lasts = [*_layers(following, next_name), *_layers(module)]
            down = next((last for last in lasts if _feeds(half.firsts[0], last)), None)
            yield from [half._replace(down=down)] if down else []


def _options(block: Block, form: Form, packed: bool) -> Form:
    """What only the text of the forward tells. A packed gate is the half that a function takes."""
    source, layout = "", form.layout
    with contextlib.suppress(OSError, TypeError):
        source = inspect.getsource(type(block.holder).forward)
    if packed and not layout:
        halves = re.search(r"\b(\w+), (\w+) = .*(?:chunk|split)[\s\S]*?\w\((\1|\2)\)", source)
        second = halves and halves[3] == halves[2]
        layout = "gate_second" if second else "interleaved" if "::2" in source else "gate_first"
    is_tanh = block.activation == "gelu" and "tanh" in source
    return Form("gelu_tanh" if is_tanh else form.activation, form.parameter, layout, fast=form.fast)


def _patched(block: Block) -> str:
    """Patches its layers and returns its formula, or raises Unrecognised."""
    (first, *ups), down, form = block.firsts, block.down, activations.form_of(block.activation)
    assert down is not None
    if form is None:
        raise Unrecognised(
            f"its hidden tensor goes to {activations.label(block.activation).lower()}"
        )
    children = dict(block.holder.named_children())
    order = [name for name in names_called(block.holder) if name in children] or list(children)
    if first.name in order and down.name in order:
        start, end = sorted((order.index(first.name), order.index(down.name)))
        for name in order[start:end]:
            if "Norm" in type(children[name]).__name__:
                raise Unrecognised(f"its hidden tensor goes to {name}")
    for layer in (first, *ups, down):
        try:
            layers.patch_layer(layer.module)
        except Unrecognised as reason:
            raise Unrecognised(f"{layer.name} {reason}") from reason
    form = _options(block, form, packed=first.outputs != down.inputs)
    options = "".join(f", {name}={value!r}" for name, value in form.keywords().items())
    times = "".join(f" * {up.name}(x)" for up in ups)
    return f"{down.name}({form.activation}({first.name}(x){options}){times})"


def patch_blocks(model: nn.Module, report: Report) -> None:
    for path, module in model.named_modules():
        if isinstance(module, Configured):
            continue
        formulas = []
        for block in _blocks(module):
            try:
                formulas.append(_patched(block))
            except Unrecognised as reason:
                report.unfused[path] = str(reason)
        if formulas:
            report.fused[path] = " and ".join(formulas)
        matrices = sum(tensor.ndim > 1 for tensor in module.parameters(recurse=False))
        if matrices > 1 and (activations.held_by(module) or activations.functions_called(module)):
            report.unfused[path] = "its weights are not in linear layers"
