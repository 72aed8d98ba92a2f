"""Runs one scenario on a model and on its patched twin, and compares all that a user could see."""

import torch
from torch import nn

import ogive.torch as ot

# Large enough for every one of `patch`'s changes to be in use.
TOKENS, WIDTH, HIDDEN = 256, 128, 512

MODES = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "training": torch.enable_grad,
}


def flatten(value):
    if isinstance(value, dict):
        return [*value, *flatten(list(value.values()))]
    if isinstance(value, list | tuple):
        return [len(value), *(leaf for item in value for leaf in flatten(item))]
    return [value]


def state(model):
    """Its weights, their gradients, and what its forward or its hooks have stored."""
    ordinary = vars(nn.Module())
    stored = [
        {
            name: value
            for name, value in vars(m).items()
            if name not in ordinary and not callable(value)
        }
        for m in model.modules()
    ]
    return [dict(model.state_dict()), [p.grad for p in model.parameters()], stored]


def observe(build, scenario, patch):
    torch.manual_seed(0)
    model = build()
    if patch is not None:
        ot.patch(model, **patch)
    try:
        seen = scenario(model)
    except RuntimeError as error:
        # After a failed backward, the gradients depend on the order in which it went.
        return [type(error), "inplace operation" in str(error)]
    return flatten([seen, state(model), torch.rand(1).item()])


def assert_twins_agree(build, scenario, **patch):
    """Returns whether the scenario ran to its end."""
    expected, found = (observe(build, scenario, each) for each in (None, patch))
    assert [type(value) for value in found] == [type(value) for value in expected], found[:2]
    for ours, theirs in zip(found, expected, strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert ours.requires_grad == theirs.requires_grad
        ours, theirs = (t.dequantize() if t.is_quantized else t.detach() for t in (ours, theirs))
        # Sums of a few hundred float32 terms. The forms of GELU are 30 times as far apart.
        assert (ours - theirs).double().norm() <= 5e-6 * theirs.double().norm()
    return not isinstance(expected[0], type)


def step(call, mode, *arguments, tokens=TOKENS, width=WIDTH):
    """One call on new data, with its backward pass in training."""
    with MODES[mode]():
        x = torch.randn(tokens, width, requires_grad=mode == "training")
        y = call(x * 2, *arguments)
        if y.requires_grad:
            y.backward(torch.randn(y.shape))
    return y, x.grad
