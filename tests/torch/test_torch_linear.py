"""ogive.torch.linear."""

import pytest
import torch
from torch import func
from torch.nn import functional as F
from torch_forms import TEXTBOOK, assert_close, assert_same, events, value_and_gradients

import ogive
import ogive.torch as ot
from ogive.torch._kernels import PRODUCT_TYPES


def tensors(*shape, dtype=torch.float32, grad=False):
    shapes = ((*shape, 70), (37, 70), (37,))
    return [(torch.randn(each) / 3).to(dtype).requires_grad_(grad) for each in shapes]


def textbook(x, weight, bias):
    return TEXTBOOK["gelu"](F.linear(x, weight, bias))


def ours(x, weight, bias):
    return ot.linear(x, weight, bias, "gelu")


def int8(weight):
    return torch.from_numpy(ogive.quantize_weight(weight.numpy(), stored="out_in").data.copy())


@pytest.mark.parametrize("shape", [(), (1,), (2, 9), (0,), (2, 0)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("stored", ["out_in", "in_out"])
def test_inference(shape, dtype, stored):
    x, weight, bias = given = tensors(*shape, dtype=dtype)
    matrix = weight if stored == "out_in" else weight.T.contiguous()
    y = ot.linear(x, matrix, bias, "gelu", stored=stored)
    assert y.dtype == dtype
    assert_close(y.double(), textbook(*(t.double() for t in given)), 8 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", PRODUCT_TYPES, ids=str)
def test_it_is_one_kernel(dtype):
    ran = events(ours, *tensors(5, dtype=dtype))
    assert (ran["ogive::matmul"], ran["ogive::activation"], ran["aten::linear"]) == (1, 0, 0)


@pytest.mark.parametrize(
    "view", [lambda x: x.transpose(0, 1), lambda x: x[:, ::2], lambda x: x[:1].expand(3, 6, 70)]
)
def test_any_strides(view):
    x, weight, bias = tensors(3, 6)
    assert_close(ours(view(x), weight, bias), textbook(view(x), weight, bias), 1e-6)


def test_16_bit_weights_go_with_float32_tokens():
    x, weight, bias = tensors(5)
    weight = weight.bfloat16()
    expected = textbook(x, weight.float(), bias)
    assert_close(ours(x, weight, bias), expected, 1e-6)
    assert_close(ours(x.requires_grad_(), weight, bias), expected, 1e-6)


def test_the_activations_parameter():
    x, weight, _ = tensors(5)
    found = ot.linear(x, weight, activation="swish", beta=3)
    assert_close(found, ot.swish(F.linear(x, weight), 3), 1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: lambda *given: value_and_gradients(f, given),
        lambda f: func.vmap(f, (0, None, None)),
        lambda f: lambda *given: func.jvp(f, given, given),
    ],
    ids=["backward", "vmap", "jvp"],
)
def test_derivatives_and_transforms(wrap):
    given = tensors(2, 3, grad=True)
    assert_close(wrap(ours)(*given), wrap(textbook)(*given), 1e-5)


def test_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        assert ours(*tensors(5)).dtype == torch.bfloat16


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("quantized", [False, True])
def test_the_operator(quantized):
    x, weight, bias = tensors(2, 3)
    arguments = (x, int8(weight) if quantized else weight, bias, "gelu", None, False, None)
    assert set(torch.library.opcheck(torch.ops.ogive.linear.default, arguments).values()) == {
        "SUCCESS"
    }
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same(compiled(*arguments[:3]), ours(*arguments[:3]))


def test_an_exported_call_trains():
    class Layer(torch.nn.Module):
        forward = staticmethod(ours)

    program = torch.export.export(Layer(), tuple(tensors(3)))
    assert "ogive.linear" in program.graph_module.code
    given = tensors(3, grad=True)
    assert_close(*(value_and_gradients(f, given) for f in (program.module(), textbook)), 1e-5)


def test_int8_weights_give_numpys_bits_and_no_gradient():
    x, weight, bias = tensors(2, 3)
    stored = int8(weight)
    expected = ogive.linear(
        x.numpy(), ogive.QuantizedWeight(stored.numpy()), bias=bias.numpy(), activation="gelu"
    )
    assert_same(func.vmap(ours, (0, None, None))(x, stored, bias), torch.from_numpy(expected))
    for y in (ours(x, stored, bias), ours(x.requires_grad_(), stored, bias)):
        assert_same(y, torch.from_numpy(expected))
    with pytest.raises(RuntimeError, match="int8 weights are for inference"):
        y.sum().backward()


def test_traced_int8_weights_need_their_width():
    x, stored = (t.to("meta") for t in (torch.ones(2, 70), int8(torch.ones(37, 70))))
    assert ot.linear(x, stored, out_features=37).shape == (2, 37)
    with pytest.raises(ValueError, match="need out_features"):
        ot.linear(x, stored)


X, W = torch.ones(2, 4), torch.ones(3, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ot.linear([1.0], W), TypeError, "input must be a tensor, not list"),
        (lambda: ot.linear(X, None), TypeError, "weight must be a tensor, not NoneType"),
        (lambda: ot.linear(X.long(), W), TypeError, "input must hold floats"),
        (lambda: ot.linear(X, W[0]), ValueError, r"a matrix of floats.*\(4,\)"),
        (lambda: ot.linear(X, W.T), ValueError, r"\(4, 3\), takes 3 features, but input has 4"),
        (lambda: ot.linear(X, W, X[0]), ValueError, r"\(4,\), but the weight has 3 outputs"),
        (lambda: ot.linear(X, W, stored="rows"), ValueError, "stored must be"),
        (lambda: ot.linear(X, W, dropout=0.5), TypeError, "linear takes no option 'dropout'"),
        (lambda: ot.linear(X, W, None, "gleu"), ValueError, "unknown activation"),
        (lambda: ot.linear(X, torch.zeros(99, dtype=torch.uint8)), ValueError, "int8|quanti"),
        (lambda: ot.linear(X, int8(W.T)), ValueError, "4.*3|3.*4"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
