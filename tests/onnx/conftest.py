import onnx
import pytest
from graphs import normal, operators, relative_error, run

from tests.python.conftest import cli  # noqa: F401


@pytest.fixture
def convert(cli):  # noqa: F811
    """Converts a model, checks that its results are the same, and returns its operators."""

    def run_both(model, flags="--layers all", **feed):
        onnx.save(model, "in.onnx")
        run_both.printed = cli(f"convert in.onnx out.onnx {flags}")
        feed = feed or {"x": 2 * normal(2, 5, 32)}
        for got, due in zip(run("out.onnx", **feed), run("in.onnx", **feed), strict=True):
            assert relative_error(got, due) < (0.03 if "--int8" in flags else 2e-6)
        return operators("out.onnx")

    return run_both
