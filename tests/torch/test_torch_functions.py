"""Values, types, layouts, threads and errors."""

import inspect
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional as F
from torch_forms import CASES, PLAIN, assert_close, assert_same, each, value_and_gradients

import ogive
import ogive.torch as ot

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def test_every_activation_has_a_case():
    assert set(PLAIN) == set(ogive.ACTIVATIONS)


@each(CASES)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_and_gradients_are_rounded_once(case, dtype):
    inputs = case.inputs(dtype)
    exact = value_and_gradients(case.theirs, [t.detach().double().requires_grad_() for t in inputs])
    found = value_and_gradients(case.ours, inputs)
    assert {tensor.dtype for tensor in found} == {dtype}
    eps = torch.finfo(dtype).eps
    if dtype.itemsize == 2:
        torch.testing.assert_close(found[0].double(), exact[0], rtol=0.501 * eps, atol=1e-7)
    # The weights of the gradient are rounded to the type too.
    assert_close([t.double() for t in found], exact, eps * (2 if dtype.itemsize == 2 else 32))


@pytest.mark.parametrize("name", ogive.ACTIVATIONS)
@pytest.mark.parametrize("fast", [False, True])
def test_the_bits_are_numpys(name, fast):
    x = (4 * torch.randn(1000)).requires_grad_()
    y = ot.forward(name, x, fast=fast)
    y.backward(x.detach())
    array = x.detach().numpy()
    assert_same(y, torch.from_numpy(ogive.forward(name, array, fast=fast)))
    assert_same(x.grad, torch.from_numpy(ogive.backward(name, array, array, fast=fast)))


@pytest.mark.usefixtures("fresh_compiler")
def test_precise_values_have_the_default_gradient():
    x = (4 * torch.randn(1000)).requires_grad_()
    expected = torch.from_numpy(ogive.gelu(x.detach().numpy(), precise=True))
    default, gradient = value_and_gradients(ot.gelu, [x])
    assert not torch.equal(expected, default)
    module = ot.GELU(precise=True)
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    for call in (lambda x: ot.gelu(x, precise=True), module, compiled):
        assert_same(value_and_gradients(call, [x]), (expected, gradient))
        assert_same(call(x.detach()), expected)


def test_the_forms_of_gelu_are_told_apart():
    x = torch.tensor(-2.75)
    found = [float(ot.gelu(x, form)) for form in ("none", "tanh", "sigmoid")]
    assert found == pytest.approx([-0.008194348896, -0.007723144074, -0.02527016771], rel=5e-7)


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        (ot.gelu, -6.0, -5.91952587e-9),
        (ot.gelu, -13.0, -7.952313719e-38),
        (ot.gelu, torch.inf, torch.inf),
        (ot.gelu, -torch.inf, 0.0),
        (ot.gelu, 3e38, 3e38),
        (ot.silu, -90.0, -7.374611362e-38),
        (lambda x: ot.swiglu(x, layout="gate_first"), [1.0, 2.0], 1.462117157),
        (lambda x: ot.swiglu(x, layout="gate_second"), [1.0, 2.0], 1.761594156),
        (lambda x: ot.swiglu(x, layout="gate_first", limit=10), [20.0, 30.0], 99.99546021),
        (
            lambda x: ot.swiglu(x, layout="interleaved", limit=7, beta=1.702, up_offset=1),
            [20.0, 30.0],
            55.99962503,
        ),
    ],
)
def test_hard_values(call, x, expected):
    assert call(torch.tensor(x)).item() == pytest.approx(expected, rel=5e-7, abs=0)


def test_a_gated_form_is_not_rounded_twice():
    gate, up = torch.tensor([0.5, 3.0], dtype=torch.bfloat16)
    assert ot.swiglu(gate, up).item() == 0.93359375


@pytest.mark.parametrize("name", ["gelu", "silu", "mish", "elu", "relu", "leaky_relu", "glu"])
def test_pytorchs_keywords_work(name):
    keywords = {
        "gelu": {"approximate": "tanh"},
        "elu": {"alpha": 2.0, "inplace": False},
        "leaky_relu": {"negative_slope": 0.3, "inplace": False},
        "glu": {"dim": 0},
    }.get(name, {"inplace": False})
    x = torch.randn(4, 6, dtype=torch.float64)
    assert_close(getattr(ot, name)(input=x, **keywords), getattr(F, name)(input=x, **keywords))
    assert list(inspect.signature(getattr(ot, name)).parameters)[:-1] == ["input", *keywords]


VIEWS = {
    "half": lambda: torch.randn(4, 2304)[:, 1152:],
    "transposed": lambda: torch.randn(38, 51).T,
    "channels_last": lambda: torch.randn(2, 6, 5, 4).to(memory_format=torch.channels_last),
    "stepped": lambda: torch.randn(9, 40)[::2, 1::4],
    "expanded": lambda: torch.randn(1, 6).expand(5, 6),
    "negated": lambda: torch.randn(5, 6, dtype=torch.complex64).conj().imag,
    "off_by_one": lambda: torch.randn(131, dtype=torch.bfloat16)[1:],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "call",
    [ot.gelu, lambda x: ot.swiglu(x, x), lambda x: ot.geglu(x, layout="gate_second")],
    ids=["plain", "gated", "packed"],
)
def test_a_view_gives_the_bits_of_a_dense_copy(view, call):
    x = VIEWS[view]().requires_grad_()
    dense = x.detach().resolve_neg().contiguous().requires_grad_()
    assert_same(value_and_gradients(call, [x]), value_and_gradients(call, [dense]))


@pytest.mark.parametrize("view", VIEWS)
def test_the_memory_format_is_kept_as_pytorch_keeps_it(view):
    x = VIEWS[view]()
    assert ot.gelu(x).stride() == ot.swiglu(x, x).stride() == torch.sin(x).stride()


@pytest.mark.parametrize("call", [lambda x: ot.glu(x, 1), lambda x: ot.prelu(x, x[0, :, 0, 0])])
def test_forms_along_channels_stay_channels_last(call):
    assert call(VIEWS["channels_last"]()).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("width", [3420, 7, 1])
def test_a_misaligned_second_half(width):
    x = torch.randn(3, 2 * width, dtype=torch.float16)
    gate, up = (half.contiguous() for half in x.chunk(2, -1))
    assert_same(ot.swiglu(x, layout="gate_first"), ot.swiglu(gate, up))


@pytest.mark.parametrize("shape", [(0,), (0, 4096), (3, 0)])
def test_empty_input(shape):
    x, bias = torch.empty(shape, requires_grad=True), torch.ones(shape[-1], requires_grad=True)
    y = ot.geglu(x, x, bias=bias)
    y.sum().backward()
    assert y.shape == x.grad.shape == shape
    assert_same(bias.grad, torch.zeros(shape[-1]))


def test_a_float32_bias_goes_with_a_16_bit_input():
    x = torch.randn(50, 8, dtype=torch.bfloat16, requires_grad=True)
    bias = torch.randn(8, requires_grad=True)
    y, x_grad, bias_grad = value_and_gradients(lambda x, b: ot.gelu(x, bias=b), [x, bias])
    assert_same(y, ot.gelu(x.float() + bias).bfloat16())
    assert (x_grad.dtype, bias_grad.dtype) == (torch.bfloat16, torch.float32)


def test_gate_and_up_promote():
    gate, up = torch.randn(5, dtype=torch.float16), torch.randn(5)
    assert_same(ot.swiglu(gate, up), ot.swiglu(gate.float(), up))


def test_the_thread_count_changes_no_bit(threads):
    inputs = torch.randn(300, 1001, requires_grad=True), torch.randn(1001, requires_grad=True)
    results = []
    for count in (1, 2, 3):
        threads(count)
        results.append(value_and_gradients(lambda x, b: ot.gelu(x, bias=b), inputs))
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_it_runs_on_pytorchs_threads():
    script = """
import os, torch, ogive.torch
count = lambda: len(os.listdir("/proc/self/task"))
x = torch.empty(1 << 22)
torch.set_num_threads(3)
before = count()
ogive.torch.gelu(x)
ours = count()
x.sin()
assert before + 2 == ours == count(), (before, ours, count())
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_python_threads_may_call_at_once():
    inputs = torch.randn(8, 100_000)
    with ThreadPoolExecutor(4) as pool:
        assert_same(torch.stack(list(pool.map(ot.gelu, inputs))), ot.gelu(inputs))


class _Activated(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return ot.gelu(torch.ones(1 << 20))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_data_loader_finishes_after_a_threaded_call():
    expected = _Activated()[0]
    loader = torch.utils.data.DataLoader(
        _Activated(), batch_size=None, num_workers=1, multiprocessing_context="fork"
    )
    assert_same(next(iter(loader)), expected)


def test_a_subclass_keeps_its_type():
    class Tagged(torch.Tensor):
        pass

    x = torch.randn(5)
    y = ot.gelu(x.as_subclass(Tagged))
    assert type(y) is Tagged
    assert_same(y.as_subclass(torch.Tensor), ot.gelu(x))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
def test_nested_tensors(layout):
    parts = [torch.randn(length, 4, dtype=torch.float64) for length in (2, 5)]
    y = ot.gelu(torch.nested.nested_tensor(parts, layout=layout), "tanh")
    assert_close(list(y.unbind()), [ot.gelu_tanh(part) for part in parts])


X = torch.ones(2, 4)
REFUSED = [
    (lambda: ot.gelu([1.0]), TypeError, "x must be a tensor, not list"),
    (lambda: ot.gelu(None), TypeError, "x must be a tensor, not NoneType"),
    (lambda: ot.silu(None, inplace=True), TypeError, "x must be a tensor, not NoneType"),
    (lambda: ot.gelu(X.long()), TypeError, "not torch.int64"),
    (lambda: ot.gelu(X, "erf"), ValueError, "approximate must be"),
    (lambda: ot.gelu(X, beta=2), TypeError, "gelu takes no option 'beta'"),
    (lambda: ot.gelu(X, limit=2), TypeError, "only to gated forms"),
    (lambda: ot.gelu(X, bias=torch.ones(3)), ValueError, r"\(3,\).*\(2, 4\)"),
    (lambda: ot.gelu(X, bias=1.0), TypeError, "bias must be a tensor"),
    (lambda: ot.gelu(X, bias=X[0].to("meta")), ValueError, "bias is on meta, but x is on cpu"),
    (lambda: ot.gelu(X, dropout=1.5), ValueError, "dropout must be from 0 to 1"),
    (lambda: ot.gelu(X, dropout=1.5, training=False), ValueError, "dropout must be from 0 to 1"),
    (lambda: ot.gelu(X, fast="yes"), TypeError, "fast must be True or False"),
    (lambda: ot.gelu(X, precise=True, fast=True), ValueError, "precise"),
    (lambda: ot.gelu(X, precise=True, bias=X[0]), ValueError, "precise"),
    (lambda: ot.SwiGLU(precise=True), ValueError, "precise"),
    (lambda: ot.FeedForward(4, precise=True), TypeError, "precise"),
    (lambda: ot.gelu(X, flush_tail=True), TypeError, "takes no option"),
    (lambda: ot.silu(X, stochastic=True), ValueError, "stochastic is for gelu"),
    (lambda: ot.swish(X, torch.tensor(2.0)), TypeError, "beta must not be a tensor"),
    (lambda: ot.swish(X, torch.nan), ValueError, "beta"),
    (lambda: ot.forward("gleu", X), ValueError, "unknown activation 'gleu'"),
    (lambda: ot.prelu(X, torch.ones(3)), ValueError, "4 channels"),
    (lambda: ot.swiglu(X), ValueError, "one packed tensor with its layout"),
    (lambda: ot.swiglu(X, X, layout="gate_first"), ValueError, "leave out up"),
    (lambda: ot.swiglu(X, layout="first"), ValueError, "layout must be"),
    (lambda: ot.swiglu(X[:, :3], layout="gate_first"), ValueError, "even length, not 3"),
    (lambda: ot.swiglu(X, X[0]), ValueError, r"\(4,\).*\(2, 4\)"),
    (lambda: ot.swiglu(X, X, limit=0), ValueError, "limit must be positive"),
    (lambda: ot.swiglu(X.to("meta"), X.T.to("meta")), ValueError, r"\(4, 2\).*\(2, 4\)"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSED)
def test_bad_input_is_refused_with_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.slow
def test_more_than_2_to_the_32_elements():
    y = ot.gelu(torch.tensor([1.0, -1.0], dtype=torch.bfloat16).expand(2**31 + 3, 2))
    assert_same(y[-3:], y[:3])
    assert y[-1].tolist() == [0.83984375, -0.158203125]
