"""The activations that `ogive convert` and `ogive audit` find, and those that they leave."""

import json

import numpy as np
import onnx
import pytest
from graphs import ERF, SPELLINGS, TANH, build, normal, operators, run


@pytest.mark.parametrize(("name", "body"), SPELLINGS)
def test_each_spelling_is_found_and_keeps_its_form(convert, cli, name, body):
    assert convert(build(body)) == [f"Activation:{name}"]
    for path in ("in.onnx", "out.onnx"):
        (row,) = json.loads(cli(f"audit {path} --json"))["activations"]
        assert (row["activation"], row["distance"], row["results"]) == (name, 0, ["y"])
        assert row["parameters"] == ({"beta": 1.7} if name == "swish" else {})


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("relu", "y = Relu(h)"),
        ("relu", "y = Max(h, #0)"),
        ("relu2", "r = Relu(h); y = Mul(r, r)"),
        ("leaky_relu", "y = LeakyRelu<alpha=0.2>(h)"),
        ("elu", "y = Elu<alpha=0.5>(h)"),
        ("tanh", "y = Tanh(h)"),
        ("sigmoid", "y = Sigmoid(h)"),
    ],
)
def test_a_cheap_activation_is_taken_only_with_its_layer(convert, name, body):
    model = build("h = MatMul(x, Up);" + body)
    assert convert(model) == [f"Linear:{name}"]
    assert convert(model, "--layers none") == operators("in.onnx")


@pytest.mark.parametrize(
    ("body", "outputs", "reason"),
    [
        (TANH.replace("0.044715", "0.044"), "", "near gelu_tanh, but is not it"),
        (ERF.replace("1.4142135", "1.41"), "", "near gelu, but is not it"),
        (ERF, ", float[] e", "something else reads"),
        (ERF + "; z = Neg(f)", ", float[] z", "something else reads"),
        (ERF.replace("#0.5", "half"), "", "may add an axis"),
        (ERF.replace("#0.5", "b32"), "", "nothing replaced"),
        (ERF.replace("g = Mul(x, f)", "n = Neg(x); g = Mul(n, f)"), "", "nothing replaced"),
        ("h = Cast<to=10>(x); g = Gelu(h); y = Cast<to=1>(g)", "", "not known to be in float32"),
        ("i = Unsqueeze(x, axis); y = Gelu(i)", "", "between convolutions"),
    ],
)
def test_a_doubtful_activation_is_left(convert, body, outputs, reason):
    arrays = {"half": np.full((1, 1, 1, 1), 0.5, np.float32), "axis": np.int64([0])}
    assert convert(build(body, outputs="float[] y" + outputs, **arrays)) == operators("in.onnx")
    assert reason in convert.printed


def test_a_clip_after_gelu_stays(convert):
    model = build("g = Gelu(x); y = Clip(g, #-10, #1000)")
    assert convert(model, x=900 * normal(2, 5, 32)) == ["Activation:gelu", "Clip"]


@pytest.mark.parametrize("flags", ["--layers all", "--int8"])
@pytest.mark.parametrize(
    ("guarded", "x", "due"),
    [
        ("g = Clip(h, #1e-10); y = Log(g)", 0, -23.025851),
        ("g = Max(h, #1e-38); y = Log(g)", 0, -87.49823),
        ("a = Gelu(h); y = Add(a, #1e-7)", 0, 1e-7),
        ("a = Sigmoid(h); g = Add(a, #1e-30); y = Log(g)", -200, -69.077553),
        ("a = Sigmoid(h); b = Add(a, #1e-30); y = Mul(b, h)", -1e4, -1e-26),
        (
            "a = Clip(h, #-80, #80); b = Neg(a); c = Exp(b); d = Add(c, #1); y = Div(h, d)",
            -1e4,
            -1.8048513e-31,
        ),
        (
            ERF.replace("x", "h").replace("g = Mul(h, f)", "k = Add(f, #1e-30); g = Mul(h, k)"),
            -20,
            -1e-29,
        ),
        ("a = Tanh(h); g = Mul(a, #0.9999999); y = Atanh(g)", 100, 8.3177662),
        ("a = Relu(h); y = Min(a, #1e30)", 1e32, 1e30),
        ("a = Gelu(h); y = Clip(a, #-1, #3e38)", 3.2e38, 3e38),
    ],
)
def test_a_guard_is_kept(cli, guarded, x, due, flags):
    """The layer gives its bias alone, so int8 makes no error."""
    body = "l = MatMul(x, Square); h = Add(l, bias); z = MatMul(x, Up);" + guarded
    bias = np.full(32, x, np.float32)
    onnx.save(build(body, outputs="float[] y, float[] z", bias=bias), "in.onnx")
    cli(f"convert in.onnx out.onnx {flags}")
    y, _ = run("out.onnx", x=np.zeros((1, 2, 32), np.float32))
    np.testing.assert_allclose(y, due, rtol=1e-5)


def test_an_added_constant_must_be_exact(convert):
    model = build("a = Add(x, #1e-7); s = Sigmoid(a); y = Mul(x, s)")
    assert convert(model) == operators("in.onnx")


def test_a_term_that_no_probe_meets_is_kept(convert):
    bump = "d = Sub(x, #5.01); e = Mul(d, d); f = Sub(#1e-6, e); r = Relu(f); b = Mul(r, #1e6);"
    model = build(bump + "g = Gelu(x); y = Add(g, b)")
    assert convert(model, x=np.full((1, 1, 32), 5.01, np.float32))[-2:] == [
        "Activation:gelu",
        "Add",
    ]


@pytest.mark.parametrize(
    ("body", "due"),
    [
        ("y = Max(h)", ["Linear:identity", "Max"]),
        ("y = Max(h, #0, #-1)", ["Linear:relu"]),
        ("y = Max(h, #0, #1)", ["Linear:identity", "Max"]),
        ("y = Min(h, #0, h)", ["Linear:identity", "Min"]),
        ("a = Sigmoid(h); b = Sum(#0.25, #0.25, #0.5); y = Mul(a, b)", ["Linear:sigmoid"]),
        ("a = Max(#0); y = Max(h, a)", ["Linear:relu"]),
    ],
)
def test_variadic_operators(convert, body, due):
    found = convert(build("h = MatMul(x, Up);" + body))
    assert found[: len(due)] == due


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.Gelu()",
        'y = LeakyRelu<alpha="a">(x)',
        "y = com.microsoft.QuickGelu(x, x)",
        "y = local.Unknown(x)",
    ],
)
def test_a_node_that_is_not_understood_is_left(cli, body):
    onnx.save(build(body), "in.onnx")
    assert "nothing replaced" in cli("convert in.onnx out.onnx")
    assert operators("out.onnx") == operators("in.onnx")


@pytest.mark.parametrize("axes", ["-1, -1", "?, ?", "B, T"])
def test_axes_that_are_declared_alike_may_differ(convert, axes):
    inputs = f"float[{axes}, 64] a, float[{axes}, 64] b"
    model = build("s = Sigmoid(a); g = Mul(a, s); y = Mul(g, b)", inputs)
    found = convert(model, a=normal(2, 1, 64), b=normal(2, 5, 64))
    assert found == (["Gated:silu"] if axes == "B, T" else ["Activation:silu", "Mul"])


def test_one_activation_after_another(convert):
    model = build(ERF + '; z = Gelu<approximate="tanh">(y)', outputs="float[] z")
    assert convert(model) == ["Activation:gelu", "Activation:gelu_tanh"]


def test_the_audit_of_a_model(cli):
    onnx.save(build(ERF + "; z = Tanh(y)", outputs="float[] z"), "m.onnx")
    text = cli("audit m.onnx --expect gelu")
    assert text.startswith("m.onnx holds gelu.\n")
    assert "Div, Erf, Add, Mul, Mul" in text
    error = cli("audit m.onnx --expect gelu_tanh", fails=True)
    assert "gelu_tanh was expected, but it holds gelu" in error
    assert "--max-ulp does not apply to a model" in cli("audit m.onnx --max-ulp 4", fails=True)

    onnx.save(build(ERF + '; z = Gelu<approximate="tanh">(y)', outputs="float[] z"), "m.onnx")
    assert "it holds gelu and gelu_tanh" in cli("audit m.onnx --expect gelu", fails=True)

    onnx.save(build(TANH.replace("0.044715", "0.044")), "m.onnx")
    assert "holds nearly gelu_tanh (off by 4.2e-04)" in cli("audit m.onnx")
    cli("audit m.onnx --expect gelu_tanh", fails=True)

    onnx.save(build("y = Erf(x)"), "m.onnx")
    assert "holds no GELU that can be named.\n1 Erf or GELU" in cli("audit m.onnx")


@pytest.mark.parametrize(("name", "body"), [("gelu", ERF), ("gelu_tanh", TANH)])
def test_the_audit_allows_for_float16_constants(cli, name, body):
    model = build(body, "float16[N] x", "float16[N] y")
    for tensor in model.graph.initializer:
        rounded = onnx.numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))
    onnx.save(model, "m.onnx")
    assert cli("audit m.onnx").startswith(f"m.onnx holds {name}.\n")
