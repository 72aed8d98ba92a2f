"""What `ogive convert` and `ogive audit` find in a graph, and what they leave."""

import json

import numpy as np
import onnx
import pytest
from graphs import ERF, SPELLINGS, TANH, build, constant, normal, operators, relative_error, run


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


def mel_filters(bins=201, bands=40):
    edges = 700 * np.expm1(np.linspace(0, np.log1p(8000 / 700), bands + 2)) * (bins - 1) / 8000
    triangles = [np.interp(range(bins), edges[i : i + 3], [0, 1, 0]) for i in range(bands)]
    return np.float32(triangles).T.copy()


@pytest.mark.parametrize(
    "matrix",
    [
        mel_filters(),
        -mel_filters(),
        np.triu(np.ones((64, 64))),
        np.eye(64) - np.eye(64, k=1),
    ],
    ids=["mel", "negative", "running sum", "differences"],
)
def test_a_filter_stays_in_float(convert, matrix):
    body = "y = MatMul(p, filters); z = MatMul(x, Up)"
    model = build(body, "float[] x, float[] p", "float[] y, float[] z", filters=np.float32(matrix))
    feed = {"x": normal(2, 32), "p": np.exp(5 * normal(3, len(matrix)))}
    assert convert(model, "--int8", **feed) == ["MatMul", "Linear:identity"]
    assert "not a learned layer" in convert.printed
    assert convert(model, **feed) == ["Linear:identity"] * 2


def test_a_pruned_layer_is_no_filter(convert):
    weight = normal(128, 96) * (normal(128, 96, seed=1) > 1.3)
    model = build("y = MatMul(x, w)", "float[] x", w=weight)
    assert convert(model, "--int8", x=normal(9, 128)) == ["Linear:identity"]


def test_a_spectrum_stays_in_float_up_to_its_logarithm(convert):
    fourier = np.fft.rfft(np.diag(np.hanning(400)))
    model = build(
        "a = MatMul(x, re); b = MatMul(x, im); c = Mul(a, a); d = Pow(b, #2); p = Add(c, d);"
        "m = MatMul(p, mel); g = Max(m, #1e-10); l = Log(g); y = MatMul(l, w)",
        "float[] x",
        **{"re": np.float32(fourier.real), "im": np.float32(fourier.imag)},
        **{"mel": mel_filters(), "w": normal(40, 32)},
    )
    tone = np.float32(np.sin(0.3 * np.arange(400)) + 1e-3 * normal(4, 400))
    assert [kind for kind in convert(model, "--int8", x=tone) if ":" in kind] == ["Linear:identity"]
    assert "a logarithm of the result" in convert.printed


@pytest.mark.parametrize("between", ["g = Softmax(h)", "r = Relu(h); g = Add(r, #1)"])
def test_a_logarithm_that_magnifies_nothing(convert, between):
    found = convert(build(f"h = MatMul(x, Up); {between}; y = Log(g)"), "--int8")
    assert found[0].startswith("Linear")


@pytest.mark.parametrize("axes", ["-1, -1", "?, ?", "B, T"])
def test_axes_that_are_declared_alike_may_differ(convert, axes):
    inputs = f"float[{axes}, 64] a, float[{axes}, 64] b"
    model = build("s = Sigmoid(a); g = Mul(a, s); y = Mul(g, b)", inputs)
    found = convert(model, a=normal(2, 1, 64), b=normal(2, 5, 64))
    assert found == (["Gated:silu"] if axes == "B, T" else ["Activation:silu", "Mul"])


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
    assert convert(build('y = Einsum<equation="btf,fo->bto">(x, Up)')) == ["Einsum"]
    assert "the weight is inside Einsum" in convert.printed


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
    assert len(onnx.load("out.onnx").graph.node[1].attribute[1].g.initializer) == 0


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
