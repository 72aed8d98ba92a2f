"""Real PyTorch and CuPy arrays. What runs on a GPU runs on PyTorch's CPU tensors too.

On a GPU machine: pytest tests/python/test_dlpack.py -m gpu
"""

import numpy as np
import pytest

import ogive
from ogive import _core

gpu = pytest.mark.gpu
NUMPY_TYPES = ["float64", "float32", "float16"]
TYPES = [*NUMPY_TYPES, "bfloat16", "float8_e4m3fn", "float8_e5m2"]
RANDOM = {"dropout": 0.25, "seed": 7, "offset": 3}

# Each takes three arrays of one shape, and a vector as long as their rows.
CALLS = {
    "forward": lambda name, x, up, grad, row: ogive.forward(name, x),
    "transposed": lambda name, x, up, grad, row: ogive.forward(name, x.T),
    "misaligned": lambda name, x, up, grad, row: ogive.forward(name, x[1:, 1::3]),
    "empty": lambda name, x, up, grad, row: ogive.backward(name, x[:0], grad[:0], bias_grad=True),
    "bias": lambda name, x, up, grad, row: ogive.forward(name, x, row),
    "dropout": lambda name, x, up, grad, row: ogive.gated(name, x, up, **RANDOM),
    "stochastic": lambda name, x, up, grad, row: ogive.gelu(x, stochastic=True, seed=1),
    "second": lambda name, x, up, grad, row: ogive.backward(name, x, grad, order=2),
    "sums": lambda name, x, up, grad, row: ogive.backward(
        "prelu", x, grad, bias=row, slope=row, bias_grad=True, slope_grad=True
    ),
    "clamped": lambda name, x, up, grad, row: ogive.gated_backward(
        name, x, up, grad, limit=2, up_offset=1, output=True
    ),
    "packed": lambda name, x, up, grad, row: ogive.gated_backward(
        name, x, grad=grad[:, :131], bias=row, layout="gate_second", bias_grad=True
    ),
    "interleaved": lambda name, x, up, grad, row: ogive.gated_backward(
        name, x.reshape(-1)[:9600], grad=grad.reshape(-1)[:4800], layout="interleaved", limit=2
    ),
    "to fp8": lambda name, x, up, grad, row: ogive.gated(
        name, x, up, dtype="float8_e4m3fn", scale="block"
    ),
    "int8": lambda name, x, up, grad, row: ogive.forward(
        name, ogive.Quantized(ogive.identity(x, dtype="int8", scale=0.1), 0.1, 3)
    ),
}


def operands(dtype="float32"):
    values = 2 * np.random.default_rng(0).standard_normal((3, 37, 262))
    return [*values.astype(_core.numpy_dtype(dtype)), values[0, 0].astype(np.float32)]


def results(call, name, arrays):
    result = CALLS[call](name, *arrays)
    return result if isinstance(result, tuple) else (result,)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=gpu)])
def tensor(request, torch):
    """Copies a NumPy array to a tensor on each device."""

    def copy(array):
        raw = torch.tensor(array.view(np.uint8), device=request.param)
        return raw.view(getattr(torch, array.dtype.name))

    return copy


def assert_holds(got, wanted):
    """That a tensor has the type, shape and bits of a NumPy array."""
    assert str(got.dtype) == f"torch.{wanted.dtype.name}"
    bits = got.cpu().double().numpy().view(np.uint64)
    np.testing.assert_array_equal(bits, wanted.astype(float).view(np.uint64), strict=True)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("call", CALLS)
def test_tensors_get_what_numpy_arrays_get(tensor, call, dtype):
    if dtype not in NUMPY_TYPES or call == "to fp8":
        pytest.importorskip("ml_dtypes")
    arrays = operands(dtype)
    tensors = list(map(tensor, arrays))
    for name in ogive.ACTIVATIONS:
        pairs = zip(results(call, name, tensors), results(call, name, arrays), strict=True)
        for got, wanted in pairs:
            assert got.device == tensors[0].device
            assert_holds(got, wanted)


def test_the_memory_format_is_kept(tensor):
    x = tensor(np.ones((2, 5, 7, 3), np.float32)).permute(0, 3, 1, 2)
    assert ogive.gelu(x).stride() == x.stride()


def test_out_is_returned_and_autograd_hears_of_it(tensor):
    values = operands()[0]
    x = tensor(values)
    loss = (tensor(values).requires_grad_() * x).sum()
    assert ogive.gelu(x, out=x) is x
    assert_holds(x, ogive.gelu(values))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode(tensor, torch):
    values = operands()[0]
    with torch.inference_mode():
        x = tensor(values)
        assert_holds(ogive.gelu(x, out=x), ogive.gelu(values))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ogive.gelu(x.detach().requires_grad_()), ValueError, "use ogive.torch"),
        (lambda x: ogive.gelu(x.long()), TypeError, "x holds torch.int64 data"),
        (lambda x: ogive.gelu(x.char()), TypeError, "wrap it in ogive.Quantized"),
        (lambda x: ogive.gelu(x.cfloat()), TypeError, "x holds torch.complex64 data"),
        (lambda x: ogive.gelu(x.cfloat().conj().imag), ValueError, "negated view"),
        (lambda x: ogive.gelu(x[1:], out=x[:-1]), ValueError, "out partly overlaps x"),
        (lambda x: ogive.swiglu(x, x.T, out=x), ValueError, r"up has shape \(262, 37\)"),
    ],
)
def test_bad_tensors(tensor, call, error, message):
    values = operands()[0]
    x = tensor(values)
    with pytest.raises(error, match=message):
        call(x)
    assert_holds(x, values)


def test_precise_values(tensor):
    values = operands()[0]
    for name in ogive.ACTIVATIONS:
        got = ogive.forward(name, tensor(values), precise=True)
        assert_holds(got, ogive.forward(name, values, precise=True))


@gpu
def test_a_graph_captured_on_a_side_stream_replays(torch):
    x, _, grad, bias = arrays = operands()
    static = [torch.zeros(array.shape, device="cuda") for array in arrays]
    ogive.backward("gelu", static[0], static[2], bias=static[3], bias_grad=True)  # loads kernels
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # fails if the call synchronises or uses another stream
        got = ogive.backward("gelu", static[0], static[2], bias=static[3], bias_grad=True)
    for target, array in zip(static, arrays, strict=True):
        target.copy_(torch.from_numpy(array))
    graph.replay()
    for pair in zip(got, ogive.backward("gelu", x, grad, bias=bias, bias_grad=True), strict=True):
        assert_holds(*pair)


@gpu
@pytest.mark.parametrize("dtype", NUMPY_TYPES)
@pytest.mark.parametrize("call", [call for call in CALLS if call != "to fp8"])
def test_cupy_arrays_on_a_side_stream(cupy, call, dtype):
    arrays = operands(dtype)
    with cupy.cuda.Stream(non_blocking=True):
        got = results(call, "gelu", list(map(cupy.asarray, arrays)))
        for result, wanted in zip(got, results(call, "gelu", arrays), strict=True):
            np.testing.assert_array_equal(result.get(), wanted, strict=True)


@gpu
def test_a_tensor_and_a_cupy_array_in_one_call(torch, cupy):
    gate, up = operands()[:2]
    got = ogive.swiglu(torch.tensor(gate, device="cuda"), cupy.asarray(up))
    assert_holds(got, ogive.swiglu(gate, up))


@gpu
def test_another_librarys_stream_finds_its_out_written(torch, cupy):
    x = torch.ones(2**26, device="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        out = cupy.zeros(2**26, "float32")
        for _ in range(100):  # so that the call has to queue
            x.mul_(1)
        ogive.relu(x, out=out)
        assert out.min() == 1
