"""What `ogive convert` and `ogive audit` find in a graph, and what they leave."""

import json

import numpy as np
import onnx
import pytest
from graphs import build, constant, normal, operators, relative_error, run

ERF = "a = Div(x, #1.4142135); e = Erf(a); f = Add(e, #1); g = Mul(x, f); y = Mul(g, #0.5)"
TANH = (
    "h = Mul(x, #0.5); p = Pow(x, #3); q = Mul(p, #0.044715); s = Add(x, q);"
    "a = Mul(s, #0.7978846); t = Tanh(a); f = Add(t, #1); y = Mul(h, f)"
)
SPELLINGS = [
    ("gelu", "y = Gelu(x)"),
    ("gelu", "y = com.microsoft.Gelu(x)"),
    ("gelu", "s = Add(x, b32); y = Gelu(s)"),
    ("gelu", "y = com.microsoft.BiasGelu(x, b32)"),
    ("gelu", ERF),
    ("gelu", ERF.replace("1.4142135", "1.41421")),
    (
        "gelu",
        "a = Mul(#0.70710678, x); e = Erf(a); f = Mul(e, #0.5); g = Add(#0.5, f); y = Mul(g, x)",
    ),
    ("gelu", "two = CastLike(#2, x); r = Sqrt(two);" + ERF.replace("#1.4142135", "r")),
    ("gelu", "r = Constant<value_float=1.4142135>();" + ERF.replace("#1.4142135", "r")),
    ("gelu_tanh", 'y = Gelu<approximate="tanh">(x)'),
    ("gelu_tanh", "y = com.microsoft.FastGelu(x, b32)"),
    ("gelu_tanh", TANH),
    ("gelu_tanh", TANH.replace("p = Pow(x, #3)", "xx = Mul(x, x); p = Mul(xx, x)")),
    (
        "gelu_tanh",
        "a = Mul(x, x); b = Mul(a, #0.07135482); c = Add(b, #1.5957691); d = Mul(c, x);"
        "s = Sigmoid(d); y = Mul(s, x)",
    ),
    ("gelu_sigmoid", "a = Mul(x, #1.702); s = Sigmoid(a); y = Mul(x, s)"),
    ("gelu_sigmoid", "y = com.microsoft.QuickGelu(x)"),
    ("silu", "y = com.microsoft.QuickGelu<alpha=1.0>(x)"),
    ("silu", "s = Sigmoid(x); y = Mul(s, x)"),
    ("silu", "n = Neg(x); e = Exp(n); d = Add(e, #1); y = Div(x, d)"),
    ("swish", "a = Mul(x, #1.7); s = Sigmoid(a); y = Mul(x, s)"),
    ("mish", "s = Softplus(x); t = Tanh(s); y = Mul(x, t)"),
]


@pytest.fixture
def convert(cli):
    """Converts a model, checks that its results are the same, and returns its operators."""

    def run_both(model, flags="--layers all", **feed):
        onnx.save(model, "in.onnx")
        run_both.printed = cli(f"convert in.onnx out.onnx {flags}")
        feed = feed or {"x": 2 * normal(2, 5, 32)}
        for got, due in zip(run("out.onnx", **feed), run("in.onnx", **feed), strict=True):
            assert relative_error(got, due) < (0.03 if "--int8" in flags else 2e-6)
        return operators("out.onnx")

    return run_both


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


def test_one_activation_after_another(convert):
    model = build(ERF + '; z = Gelu<approximate="tanh">(y)', outputs="float[] z")
    assert convert(model) == ["Activation:gelu", "Activation:gelu_tanh"]


LAYERS = [
    ("y = MatMul(x, Up)", ["Linear:identity"]),
    ("h = MatMul(x, Up); y = Add(b96, h)", ["Linear:identity"]),
    ("w = Transpose(UpT); v = Identity(w); y = MatMul(x, v)", ["Linear:identity"]),
    ("h = MatMul(x, Up); y = com.microsoft.BiasGelu(h, b96)", ["Linear:gelu"]),
    (
        "h = MatMul(x, Up); s = Add(h, c96); y = com.microsoft.BiasGelu(s, b96)",
        ["Linear:identity", "Activation:gelu"],
    ),
    ("h = MatMul(x, Square); y = Add(h, x)", ["Linear:identity", "Add"]),
    ("h = MatMul(x, Square); s = Add(h, b32); y = Add(s, c32)", ["Linear:identity", "Add"]),
    ("h = MatMul(x, Up); y = Add(h, #1)", ["Linear:identity", "Add"]),
    (
        "h = MatMul(x, Up); s = Add(h, b96); g = Gelu(s); d = MatMul(g, Down); y = Add(d, b32)",
        ["FeedForward:gelu"],
    ),
    (
        "h = MatMul(x, Gate); a = Add(h, c96); s = Sigmoid(a); g = Mul(a, s); u = MatMul(x, Up);"
        "v = Add(u, b96); m = Mul(v, g); y = MatMul(m, Down)",
        ["FeedForward:silu"],
    ),
    (
        "h = MatMul(x, Gate); g = Gelu(h); u = MatMul(x, Up); m = Mul(g, u); y = MatMul(m, Down)",
        ["FeedForward:gelu"],
    ),
    (  # The two layers read different tensors.
        "h = MatMul(x, Gate); g = Gelu(h); n = Neg(x); u = MatMul(n, Up); m = Mul(g, u);"
        "y = MatMul(m, Down)",
        ["Linear:gelu", "Neg", "Linear:identity", "Mul", "Linear:identity"],
    ),
    (  # The hidden tensor has another reader.
        "h = MatMul(x, Square); g = Gelu(h); d = MatMul(g, Square); y = Add(d, g)",
        ["Linear:gelu", "Linear:identity", "Add"],
    ),
    (
        "h = MatMul(x, Square); g = Gelu(h); y = Sub(g, h)",
        ["Linear:identity", "Activation:gelu", "Sub"],
    ),
    (
        "h = MatMul(x, Up); a, b = Split<axis=-1, num_outputs=2>(h); g = Gelu(a); y = Mul(b, g)",
        ["Linear:identity", "Split", "Gated:gelu"],
    ),
]


@pytest.mark.parametrize("flags", ["--layers all", "--int8"])
@pytest.mark.parametrize(("body", "due"), LAYERS)
def test_layers_and_blocks(convert, body, due, flags):
    assert convert(build(body), flags) == due


@pytest.mark.parametrize(
    ("body", "is_taken"),
    [
        ("y = Gemm(x, Up)", True),
        ("y = Gemm<transB=1>(x, UpT, b96)", True),
        ("y = Gemm(x, Up, row)", True),
        ("y = Gemm<alpha=2.0>(x, Up, b96)", False),
        ("y = Gemm<beta=2.0>(x, Up, b96)", False),
        ("y = Gemm<transA=1>(x, Up)", False),
        ("y = Gemm(x, Up, Gate)", False),
        ("y = Gemm(x, Square, column)", False),
        ("y = MatMul(UpT, x)", False),
        ("y = MatMul(x, stack)", False),
        ("y = MatMul(x, narrow)", False),
    ],
)
def test_products(convert, body, is_taken):
    shapes = {"row": (1, 96), "column": (32, 1), "stack": (2, 32, 32), "narrow": (32, 2)}
    model = build(
        body, "float[N, 32] x", **{name: normal(*shape) for name, shape in shapes.items()}
    )
    found = convert(model, x=normal(32, 32))
    assert found == (["Linear:identity"] if is_taken else operators("in.onnx"))


def test_a_weight_inside_another_operator_is_reported(convert):
    assert convert(build("y = com.microsoft.FusedMatMul<alpha=0.5>(x, Up)")) == ["FusedMatMul"]
    assert "the weight is inside com.microsoft.FusedMatMul" in convert.printed


def test_a_bias_that_adds_an_axis_is_not_one(convert):
    model = build("h = MatMul(x, Up); y = Add(h, b)", b=normal(1, 1, 1, 96))
    assert convert(model) == ["Linear:identity", "Add"]


def test_a_gated_activation_takes_both_biases_but_does_not_broadcast(convert):
    body = "a = Add(x, b32); g = Gelu(a); u = Add(c32, up); y = Mul(u, g)"
    for shape, due in (("B, T", ["Gated:gelu"]), ("B, 1", ["Activation:gelu", "Add", "Mul"])):
        model = build(body, f"float[B, T, 32] x, float[{shape}, 32] up")
        up = normal(2, 5 if "T" in shape else 1, 32, seed=1)
        assert convert(model, x=normal(2, 5, 32), up=up) == due
    assert convert(build("g = Gelu(x); y = Mul(g, g)")) == ["Activation:gelu", "Mul"]


def test_a_reshape_that_regroups_the_hidden_tensor_is_kept(convert):
    body = (
        "h = Gemm(x, Up); r = Reshape(h, there); g = Gelu(r); f = Reshape(g, back);"
        "y = Gemm(f, Square)"
    )
    model = build(body, "float[N, 32] x", there=np.int64([2, -1, 96]), back=np.int64([-1, 32]))
    due = ["Linear:gelu", "Reshape", "Reshape", "Linear:identity"]
    assert convert(model, x=normal(6, 32)) == due


def test_the_choice_of_layers(convert):
    model = build("a = MatMul(x, Square); h = MatMul(a, Up); g = Gelu(h); y = MatMul(g, Down)")
    assert convert(model, "--layers none") == ["MatMul", "MatMul", "Activation:gelu", "MatMul"]
    assert convert(model, "--layers blocks") == ["MatMul", "FeedForward:gelu"]
    assert convert(model, "--layers blocks --int8") == ["MatMul", "FeedForward:gelu"]
    assert convert(model, "--int8 --skip Dow") == ["Linear:identity", "Linear:gelu", "MatMul"]


@pytest.mark.parametrize("flags", ["--layers all", "--int8"])
def test_a_shared_weight_is_stored_once(convert, flags):
    model = build("a = MatMul(x, Square); w = Identity(Square); y = MatMul(a, w)")
    assert convert(model, flags) == ["Linear:identity"] * 2
    assert len(onnx.load("out.onnx").graph.initializer) == 1


def test_a_tied_embedding_is_read_in_place(convert):
    model = build("e = Gather(UpT, x); w = Transpose(UpT); y = MatMul(e, w)", "int64[T] x")
    assert convert(model, x=np.int64([3, 1, 4])) == ["Gather", "Linear:identity"]
    assert [tensor.name for tensor in onnx.load("out.onnx").graph.initializer] == ["UpT"]
    assert convert(model, "--int8", x=np.int64([3, 1, 4])) == ["Gather", "Linear:identity"]


def test_a_weight_that_a_caller_may_replace_is_left(convert):
    model = build("y = MatMul(x, Up)", "float[B, T, 32] x, float[32, 96] Up")
    assert convert(model, x=normal(2, 5, 32), Up=normal(32, 96)) == ["MatMul"]
    assert "a caller may replace" in convert.printed
    model.ir_version, model.opset_import[0].version = 3, 8  # there, it was a constant
    assert convert(model) == ["Linear:identity"]


@pytest.mark.parametrize("flags", ["--layers all", "--int8"])
@pytest.mark.parametrize("branch", [True, False])
def test_subgraphs(convert, branch, flags):
    model = build(
        "outer = MatMul(x, Square); y = If(c) <"
        "then_branch = a () => (float[] t) { h = MatMul(x, Up); g = Gelu(h); t = MatMul(g, Down) },"
        "else_branch = b () => (float[] e) { s = Add(outer, b32); g = Gelu(s);"
        "e = MatMul(g, own) }>",
        "float[B, T, 32] x, bool c",
    )
    own = onnx.numpy_helper.from_array(constant("Square").T.copy(), "own")
    model.graph.node[1].attribute[1].g.initializer.append(own)
    found = convert(model, flags, x=normal(2, 5, 32), c=np.array(branch))
    assert found == [
        *("Linear:identity", "If", "FeedForward:gelu", "Activation:gelu", "Linear:identity")
    ]
    assert len(onnx.load("out.onnx").graph.node[1].attribute[1].g.initializer) == 1


def test_a_value_that_a_subgraph_reads_is_kept(convert):
    model = build(
        "h = MatMul(x, Square); g = Gelu(h); y = If(c) <"
        "then_branch = a () => (float[] t) { t = Add(h, g) },"
        "else_branch = b () => (float[] e) { e = Neg(g) }>",
        "float[B, T, 32] x, bool c",
    )
    found = convert(model, x=normal(2, 5, 32), c=np.array(True))
    assert found[:2] == ["Linear:identity", "Activation:gelu"]


def test_functions(convert):
    function = (
        '<domain: "local", opset_import: ["": 20]> Mlp (x, u, d) => (y) '
        "{ h = MatMul(x, u) g = Gelu(h) y = MatMul(g, d) }"
    )
    assert convert(build("y = local.Mlp(x, Up, Down)", more=function)) == ["FeedForward:gelu"]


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
