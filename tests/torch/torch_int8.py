"""What the tests of quantised models share."""

import copy

from torch import nn

import ogive.torch as ot


def block(width=64):
    return nn.Sequential(nn.Linear(width, 200), nn.GELU(), nn.Linear(200, width, bias=False))


def quantized(model, **options):
    ot.quantize(model := copy.deepcopy(model), **options)
    return model


def assert_near(result, truth):
    """Each rounding to int8 is off by under 1 % of a product's size. A wrong weight is by 100 %."""
    assert (result.shape, result.dtype) == (truth.shape, truth.dtype)
    assert 0 < (result - truth).double().norm() < 0.03 * truth.double().norm()


def is_int8(layer):
    return hasattr(layer, "weight_int8")
