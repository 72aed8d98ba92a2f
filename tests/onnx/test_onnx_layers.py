"""The layers and blocks that `ogive convert` finds, and those that it leaves."""

import numpy as np
import onnx
import pytest
from graphs import build, constant, normal, operators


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
