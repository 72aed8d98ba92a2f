"""Graphs that ONNX Runtime's optimizer has seen."""

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import build, normal, operators, options, relative_error, run

import ogive.onnx

X = normal(3, 7, 32)
KEEP = np.int32(np.arange(7) < [[7], [3], [1]])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def converted(**feed):
    """The operators that in.onnx becomes, and the reasons for what is left."""
    for settings, bound in (({"int8": True}, 0.03), ({"layers": "all"}, 2e-6)):
        report = ogive.onnx.convert("in.onnx", "out.onnx", **settings)
        for got, due in zip(run("out.onnx", **feed), run("in.onnx", **feed), strict=True):
            assert relative_error(got, due) < bound
    return operators("out.onnx"), [refusal.reason for refusal in report.left]


@pytest.mark.parametrize(
    ("body", "fused", "due"),
    [
        ("h = Gemm(x, Up, b96); y = Tanh(h)", "FusedGemm", ["Linear:tanh"]),
        ("h = Gemm(x, Up); y = LeakyRelu<alpha=0.2>(h)", "FusedGemm", ["Linear:leaky_relu"]),
        ("h = Gemm(x, Up); g = Relu(h); y = Gemm(g, Down)", "FusedGemm", ["FeedForward:relu"]),
        ("h = MatMul(x, Up); y = Div(h, #8)", "FusedMatMul", ["Linear:identity", "Mul"]),
    ],
)
def test_fused_products(body, fused, due):
    settings = options()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath = "in.onnx"
    onnxruntime.InferenceSession(build(body, "float[N, 32] x").SerializeToString(), settings)
    assert operators("in.onnx")[0].startswith(fused)
    assert converted(x=X[0]) == (due, [])


def save_attention(operands, settings="", inputs="", before="", outputs="y"):
    """With a plain layer too, so that there is always something to put in int8."""
    body = f"{before} {outputs} = com.microsoft.Attention<num_heads=2{settings}>(h, Up{operands})"
    model = build("h = MatMul(x, Square);" + body, f"float[B, T, 32] x{inputs}", outputs)
    onnx.save(model, "in.onnx")


@pytest.mark.parametrize(
    "settings",
    [
        "",
        ", unidirectional=1",
        ", scale=0.125, mask_filter_value=-3.0",
        ", qkv_hidden_sizes=[40, 40, 16]",
    ],
)
@pytest.mark.parametrize(
    ("operands", "inputs", "before", "m"),
    [
        (", b96", "", "", None),
        (", b96, m", ", int32[B, T] m", "", KEEP),
        (", b96, m", ", int32[B, T] m", "", KEEP[:, ::-1] * np.int32([[1], [1], [0]])),
        (", b96, m", ", int32[B, T, T] m", "", KEEP[:, None] | np.eye(7, dtype=np.int32)),
        (
            ", b96, n",
            ", int32[B, T] m",
            "a = Constant<value_ints=[1]>(); n = ReduceSum<keepdims=0>(m, a);",
            KEEP,
        ),
        (', b96, "", "", m', ", float[1, 2, T, T] m", "", normal(1, 2, 7, 7)),
    ],
    ids=["no mask", "right padding", "left padding", "pairs", "lengths", "bias on the scores"],
)
def test_attention(operands, inputs, before, m, settings):
    save_attention(operands, settings, inputs, before)
    found, reasons = converted(x=X, **{} if m is None else {"m": m})
    assert [kind for kind in found if kind != "ReduceSum"] == [
        *["Linear:identity"] * 4,
        "MultiHeadAttention",
    ]
    assert reasons == []


@pytest.mark.parametrize(
    ("operands", "inputs", "outputs", "m", "reason"),
    [
        (", b96, m", ", int32[N] m", "y", np.int32([7, 5, 6, 0, 2, 1]), "kind of mask"),
        (", b96, m", ", int32[B, 1] m", "y", np.ones((3, 1), np.int32), "kind of mask"),
        (", m", ", float[96] m", "y", normal(96), "bias may change"),
        (', b96, "", m', ", float[] m", "y, present", normal(2, 3, 2, 4, 16), "Attention"),
    ],
)
def test_an_attention_that_is_left(operands, inputs, outputs, m, reason):
    save_attention(operands, inputs=inputs, outputs=outputs)
    found, (given,) = converted(x=X, m=m)
    assert found == ["Linear:identity", "Attention"]
    assert reason in given


@pytest.mark.parametrize("opset", [11, 20])
@pytest.mark.parametrize("operands", ["h, x, b32", "x, h, b32, c32, c32", "h, x, c32, b32, b32"])
@pytest.mark.parametrize("outputs", ["y", 'y, "", "", total', "y, mean, deviation, total"])
def test_a_layer_gets_its_bias_back_from_a_normalisation(operands, outputs, opset):
    body = f"h = MatMul(x, Square); {outputs} = com.microsoft.SkipLayerNormalization({operands})"
    onnx.save(
        build(body, outputs="y, total" if "total" in outputs else "y", opset=opset), "in.onnx"
    )
    for x in (X, 1e-4 * X):  # where epsilon counts
        assert converted(x=x) == (["Linear:identity", "Add", "LayerNormalization"], [])
