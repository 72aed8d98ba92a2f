"""The way to CUDA, with a stand-in for CuPy whose arrays claim a GPU but lie in host memory."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import ogive
from ogive import _core, _dlpack
from oracle import assert_same_bits, normal, operands

STREAM = 0x5EED


class Foreign:
    """A CUDA array of some library that Ogive does not know."""

    def __init__(self, host, device=0):
        self.host, self.device, self.shape = host, device, host.shape
        self.streams = []  # that it was exported to

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return self.host.__dlpack__(max_version=max_version)


class Array(Foreign):
    """cupy.ndarray"""


class OldArray(Array):
    """One from before DLPack 1."""

    def __dlpack__(self, *, stream=None):
        return self.host.__dlpack__()


class CopiedArray(Array):
    def __dlpack__(self, *, stream=None, max_version=None):
        return self.host.__dlpack__(max_version=max_version, copy=True)


@pytest.fixture
def devices(monkeypatch):
    """Installs the stand-in, and returns its stack of current devices."""
    stack = [0]

    @contextlib.contextmanager
    def select(number):
        stack.append(number)
        try:
            yield
        finally:
            stack.pop()

    cupy = SimpleNamespace(
        ndarray=Array,
        empty=lambda shape, dtype: Array(np.empty(shape, dtype), stack[-1]),
        empty_like=lambda like, dtype: Array(np.empty_like(like.host, dtype), stack[-1]),
        cuda=SimpleNamespace(Device=select, get_current_stream=lambda: SimpleNamespace(ptr=STREAM)),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return stack


@pytest.fixture
def _on_the_cpu(devices, monkeypatch):
    """With no stream to launch on, the CPU's kernels do the work."""
    monkeypatch.setattr(_dlpack._CuPy, "stream", None)


@pytest.fixture
def _no_gpu(devices):
    with contextlib.suppress(RuntimeError):
        _core.check_cuda()
        pytest.skip("a real launch would be given host memory")


@pytest.mark.usefixtures("_on_the_cpu")
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_every_result_is_allocated_by_the_library_on_the_inputs_device(dtype, devices):
    packed, grad, bias = (normal(*shape, dtype=dtype) for shape in [(8, 5), (5, 4), (8,)])

    def call(wrap):
        options = {"layout": "interleaved", "bias_grad": True, "output": True}
        return ogive.gated_backward(
            "gelu", wrap(packed.T), grad=wrap(grad), bias=wrap(bias[::-1]), **options
        )

    got = call(lambda host: Array(host, device=3))
    assert [result.device for result in got] == [3, 3, 3]
    assert_same_bits([result.host for result in got], call(np.asarray))
    assert devices == [0]


@pytest.mark.usefixtures("_on_the_cpu")
def test_quantised_arrays():
    x = normal(3, 200)
    codes, scales = ogive.gelu(Array(x), dtype="int8", scale="block")
    assert_same_bits((codes.host, scales.host), ogive.gelu(x, dtype="int8", scale="block"))
    got = ogive.silu(ogive.Quantized(codes, 0.1, 2))
    assert_same_bits(got.host, ogive.silu(ogive.Quantized(codes.host, 0.1, 2)))


@pytest.mark.usefixtures("_on_the_cpu")
def test_out_is_returned_and_every_export_is_released():
    x, out = Array(normal(9)), Array(np.zeros(9, np.float32))
    counts = [sys.getrefcount(x.host), sys.getrefcount(out.host)]
    assert ogive.gelu(x, out=out) is out
    with pytest.raises(ValueError, match="takes no beta"):
        ogive.gelu(x, out=out, beta=2)
    with pytest.raises(ValueError, match="dropout must be"):
        ogive.gelu(x, out=out, dropout=2, seed=1)
    after = [sys.getrefcount(x.host), sys.getrefcount(out.host)]
    assert after == counts
    assert_same_bits(out.host, ogive.gelu(x.host))


@pytest.mark.usefixtures("_on_the_cpu")
def test_a_read_only_array_is_read_and_never_written():
    x = normal(9)
    x.flags.writeable = False
    assert_same_bits(ogive.gelu(Array(x)).host, ogive.gelu(x))
    with pytest.raises(ValueError, match="out is read-only"):
        ogive.gelu(Array(x), out=Array(x))
    assert_same_bits(x, normal(9))


@pytest.mark.usefixtures("_on_the_cpu")
def test_an_array_that_is_exported_as_a_copy_is_no_out():
    x = CopiedArray(normal(9))
    assert_same_bits(ogive.gelu(x).host, ogive.gelu(x.host))
    with pytest.raises(ValueError, match="out was exported as a copy"):
        ogive.gelu(x, out=x)


@pytest.mark.usefixtures("_on_the_cpu")
def test_a_library_from_before_dlpack_1():
    x, out = OldArray(normal(9)), OldArray(np.zeros(9, np.float32))
    ogive.gelu(x, out=out)
    assert_same_bits(out.host, ogive.gelu(x.host))


@pytest.mark.parametrize(
    ("kinds", "waits"),
    [
        ((Array, Array, Array), []),
        ((Array, Foreign, Array), [STREAM]),
        ((Array, Array, Foreign), [STREAM]),
        ((Foreign, Foreign, Foreign), [0]),
    ],
)
def test_a_call_with_a_foreign_array_has_finished_when_it_returns(
    kinds, waits, devices, monkeypatch
):
    events = []

    def launch(activation, gate, up, grad, options, library):
        for array in (gate, up, options["out"]):
            library.export(array, "an operand")
        events.append("launch")

    monkeypatch.setattr(_core, "gated", launch)
    monkeypatch.setattr(_core, "synchronize", events.append)
    gate, up, out = (kind(normal(9)) for kind in kinds)
    ogive.gated("silu", gate, up, out=out)
    assert events == ["launch", *waits]


@pytest.mark.usefixtures("_no_gpu")
def test_a_failed_wait_is_an_error():
    with pytest.raises(RuntimeError, match=r"^CUDA: "):
        _core.synchronize(0)


@pytest.mark.usefixtures("_no_gpu")
def test_the_call_goes_to_cuda_and_only_other_libraries_wait_for_its_stream(devices):
    gate, up, out = Array(normal(9), 1), Foreign(normal(9), 1), Array(np.zeros(9, np.float32), 1)
    with pytest.raises(RuntimeError, match=r"^CUDA: "):
        ogive.swiglu(gate, up, out=out)
    assert (gate.streams, up.streams, out.streams) == ([-1], [STREAM], [-1])
    assert not out.host.any()
    assert devices == [0]


@pytest.mark.usefixtures("_no_gpu")
def test_an_unknown_library_needs_out_and_uses_the_default_stream():
    x, out = map(Foreign, operands(2, 9))
    with pytest.raises(TypeError, match="but not for Foreign: pass out"):
        ogive.gelu(x)
    with pytest.raises(RuntimeError, match=r"^CUDA: "):
        ogive.gelu(x, out=out)
    assert out.streams == [1]


@pytest.mark.usefixtures("_on_the_cpu")
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"up": normal(4)}, ValueError, "up is on the CPU, but the first operand is on CUDA"),
        ({"bias": [1, 2, 3, 4]}, ValueError, "bias is on the CPU"),
        ({"out": normal(4)}, ValueError, "out is on the CPU"),
        ({"up": Array(normal(4), 1)}, ValueError, "up is on CUDA device 1, but .* device 0"),
        ({"up": Array(normal(5))}, ValueError, r"up has shape \(5,\)"),
        ({"up": Array(np.ones(4, np.int8))}, TypeError, "up holds integers"),
        ({"up": Array(np.ones(4, complex))}, TypeError, "convert it to real floats"),
    ],
)
def test_operands_that_do_not_go_together(options, error, message):
    with pytest.raises(error, match=message):
        ogive.swiglu(Array(normal(4)), **{"up": Array(normal(4)), **options})
