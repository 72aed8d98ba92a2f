"""A model of one block, which the tests of files convert."""

import onnx
import pytest
from graphs import build, normal

BLOCK = "h = MatMul(x, Up); s = Add(h, b96); g = Gelu(s); y = MatMul(g, Down)"
X = normal(2, 5, 32)


@pytest.fixture(autouse=True)
def a_model(cli):
    onnx.save(build(BLOCK), "in.onnx")


def save_with_external_data(path, location):
    onnx.save(build(BLOCK), path, save_as_external_data=True, location=location, size_threshold=0)
