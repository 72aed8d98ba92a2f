"""The chain rule for every form, in steps that can themselves be differentiated.

An ordinary backward pass is one fused kernel and does not come here. Forward mode, double backward
and torch.func do. They still get each activation and derivative from the kernels.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ogive.torch import _stock
from ogive.torch._form import Form, Operands


class Partials(NamedTuple):
    """The derivatives of each result with respect to its own gate, up and slope."""

    gate: Tensor
    up: Tensor | None
    slope: Tensor | None


def _forward(x: Tensor, seed: Tensor | None, form: Form) -> Tensor:
    y: Tensor = torch.ops.ogive.forward(*Operands(x), seed, *form)
    return y


def _first(gate: Tensor, slope: Tensor | None, seed: Tensor | None, form: Form) -> Tensor:
    if slope is not None:
        return torch.where(gate > 0, 1.0, _stock.per_column(slope, gate).to(gate.dtype))
    # The stochastic map's derivative is its mask, which is constant nearby.
    arguments = (gate.detach(), seed) if form.stochastic else (gate, None)
    first: Tensor = torch.ops.ogive.derivative(*arguments, form.activation, form.parameter, 1)
    return first


def _partials(operands: Operands, seed: Tensor | None, form: Form) -> Partials:
    free_gate, free_up = _stock.biased(operands, form, _stock.compute_type(operands))
    gate, up = (free_gate, None) if free_up is None else _stock.limited(free_gate, free_up, form)
    by_gate = _first(gate, operands.slope, seed, form)
    by_slope = None if operands.slope is None else torch.where(gate > 0, 0.0, gate)
    by_up = None
    if up is not None and free_up is not None:
        linear = form.stochastic or operands.slope is not None
        by_up = (
            gate * by_gate
            if linear
            else _forward(gate, None, Form(form.activation, form.parameter))
        )
        by_gate = by_gate * up
        by_slope = None if by_slope is None else by_slope * up
        if form.limit:
            by_gate = torch.where(free_gate > form.limit, 0.0, by_gate)
            by_up = torch.where(free_up.abs() > form.limit, 0.0, by_up)
    if not form.dropout:
        return Partials(by_gate, by_up, by_slope)
    keep = _forward(torch.ones_like(gate), seed, Form("identity", dropout=form.dropout))
    return Partials(by_gate * keep, *(None if p is None else p * keep for p in (by_up, by_slope)))


def _packed(gate: Tensor, up: Tensor, layout: str) -> Tensor:
    if layout == "interleaved":
        return torch.stack((gate, up), -1).reshape(*gate.shape[:-1], 2 * gate.shape[-1])
    return torch.cat((gate, up) if layout == "gate_first" else (up, gate), -1)


def _summed(gradient: Tensor | None, operand: Tensor | None) -> Tensor | None:
    if gradient is None or operand is None:
        return None
    if gradient.shape != operand.shape:
        gradient = gradient.unsqueeze(0).sum(tuple(range(max(gradient.ndim, 1))))
    return gradient.reshape(operand.shape).to(operand.dtype)


def gradients(
    grad: Tensor, operands: Operands, seed: Tensor | None, form: Form
) -> list[Tensor | None]:
    """The gradient of each operand, or None where it is absent."""
    x, up, slope = (None if p is None else grad * p for p in _partials(operands, seed, form))
    if form.layout is not None and x is not None and up is not None:
        x = _packed(x, up, form.layout)
    return [_summed(*pair) for pair in zip((x, up, x, up, slope), operands, strict=True)]


def tangent(tangents: Operands, operands: Operands, seed: Tensor | None, form: Form) -> Tensor:
    """The tangent of the result, given one for each operand that is present."""
    by = _partials(operands, seed, form)
    gate, up = _stock.biased(tangents, form, by.gate.dtype)
    total = by.gate * gate
    if by.up is not None and up is not None:
        total = total + by.up * up
    if by.slope is not None and tangents.slope is not None:
        total = total + by.slope * _stock.per_column(tangents.slope, gate)
    return total.to(_stock.result_type(operands))
