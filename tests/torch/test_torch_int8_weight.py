"""An int8 weight as a tensor: a read gives its values or raises, and a write raises."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_forms import events
from torch_int8 import assert_near, block, quantized
from transformers.pytorch_utils import Conv1D

MODES = pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad, torch.inference_mode])


def _as_data(weight):
    other = nn.Parameter(torch.zeros(()))
    other.data = weight
    return other + 0


READS = {
    "as another's data": lambda w: _as_data(w.data),
    "part as another's data": lambda w: _as_data(w.detach()[2:]),
    "transpose": lambda w: w.T,
    "cat": lambda w: torch.cat([w, w]),
    "slice": lambda w: w.data[3:],
    "slice of a transpose": lambda w: w.T[1:, ::2].contiguous(),
    "split": lambda w: w.chunk(2)[1],
    "reshape": lambda w: w.T.reshape(-1),
    "double": lambda w: w.double(),
    "clone": lambda w: w.clone(),
    "tensor": lambda w: torch.tensor(w),
    "set_": lambda w: torch.empty(0).set_(w.detach()),
    "copy_": lambda w: torch.empty(w.shape).copy_(w),
    "embedding": lambda w: F.embedding(torch.tensor([5, 0]), w),
    "list": lambda w: torch.tensor(w.tolist()),
    "array": lambda w: torch.from_numpy(np.array(w.detach())),
    "on the left": lambda w: w @ torch.eye(w.shape[1]),
    "times itself": lambda w: w @ w.T,
    "pickled": lambda w: pickle.loads(pickle.dumps(w)),
    "pickled slice": lambda w: pickle.loads(pickle.dumps(w.detach()[2])),
    "copied slice": lambda w: copy.deepcopy(w.detach()[2]),
}


@MODES
@pytest.mark.parametrize("read", READS.values(), ids=READS)
@pytest.mark.filterwarnings("ignore:To copy construct", "ignore:__array__", "ignore:the weight of")
def test_a_read_has_the_dequantised_values(mode, read):
    for layer in (nn.Linear(64, 8), Conv1D(8, 64)):
        weight = quantized(layer).weight
        assert_near(weight.dequantize(), layer.weight)
        with mode():
            assert torch.equal(read(weight), read(weight.dequantize()))


def test_a_read_warns_but_a_description_does_not(recwarn):
    weight = quantized(block())[2].weight
    assert (weight.shape, weight.stride(), weight.T.stride()) == ((64, 200), (200, 1), (1, 200))
    assert (weight.to("cpu", torch.float32) is weight, len(weight)) == (True, 64)
    assert not torch.zeros_like(weight).any()
    assert weight.new_ones(2).tolist() == [1, 1]
    assert "Int8Weight(size=(64, 200)" in repr(weight)
    assert not recwarn
    with pytest.warns(RuntimeWarning, match="weight of 2 is being read"):
        weight.sum()


@MODES
@pytest.mark.parametrize(
    "share",
    [
        *(_as_data, np.from_dlpack, torch.from_dlpack),
        *(lambda w: w.numpy(), lambda w: w.data_ptr(), lambda w: w.untyped_storage()[0]),
    ],
)
@pytest.mark.filterwarnings("ignore:the weight of")
def test_it_has_no_memory_to_share(mode, share):
    if share is _as_data and not hasattr(torch._C, "_set_storage_data_ptr_access_error_msg"):
        pytest.skip("this PyTorch lets `.data =` take any tensor's storage, and then reads it")
    weight = quantized(nn.Linear(64, 8)).weight
    with mode(), pytest.raises(RuntimeError, match=r"no floats in memory|not allocated"):
        share(weight)


WRITES = {
    "init": nn.init.normal_,
    "data": lambda w: w.data.mul_(2),
    "item": lambda w: w.__setitem__(0, 1),
    "new data": lambda w: setattr(w, "data", torch.ones(8, 64)),
    "out": lambda w: torch.ones(8, 64, out=w),
    "row": lambda w: w.data[0].zero_(),
    "view of a view": lambda w: w.T[3][:2].add_(1),
    "piece": lambda w: w.unbind()[1].zero_(),
    "flat": lambda w: w.view(-1).fill_(0),
    "item of a row": lambda w: w[0].__setitem__(0, 1),
    "list": lambda w: torch._foreach_mul_([w], 2),
    "copy_": lambda w: w.copy_(torch.ones(8, 64)),
    "shape": lambda w: w.t_(),
    "apply_": lambda w: w.apply_(abs),
    "array": lambda w: np.asarray(w).fill(0),
}


@MODES
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.filterwarnings("ignore:the weight of")
def test_a_write_raises(mode, write):
    weight = quantized(nn.Linear(64, 8)).weight
    before = weight.dequantize()
    with mode(), pytest.raises((RuntimeError, ValueError), match=r"changed in place|read-only"):
        write(weight)
    assert torch.equal(weight.dequantize(), before)


PRODUCTS = {
    "linear": lambda x, w, b: F.linear(x, weight=w.detach(), bias=b),
    "addmm": lambda x, w, b: torch.addmm(b, x, w.t()),
    "matmul": lambda x, w, b: torch.matmul(x, w.transpose(0, 1)) + b,
    "operator": lambda x, w, b: x @ w.to(x.dtype).T + b,
}


@MODES
@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
@pytest.mark.filterwarnings("error:the weight of")
def test_a_product_runs_the_kernel(mode, product):
    layer, x = quantized(nn.Linear(64, 64)), torch.randn(3, 64)
    with mode():
        torch.testing.assert_close(product(x, layer.weight, layer.bias), layer(x))
        assert events(product, x, layer.weight, layer.bias)["ogive::matmul_int8"] == 1


@pytest.mark.parametrize("use", [*PRODUCTS.values(), lambda x, w, b: x * w[3] + w.sum()])
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.filterwarnings("ignore:the weight of")
@torch.no_grad()
def test_as_an_argument_of_a_compiled_function(use, backend):
    layer, x = quantized(nn.Linear(64, 64)), torch.randn(3, 64)
    compiled = torch.compile(use, fullgraph=True, backend=backend)
    assert torch.equal(compiled(x, layer.weight, layer.bias), use(x, layer.weight, layer.bias))


def test_the_layer_keeps_a_parameter():
    model = block()
    ours = quantized(model)
    assert [(name, p.shape, p.dtype) for name, p in ours.named_parameters()] == [
        (name, p.shape, p.dtype) for name, p in model.named_parameters()
    ]
    assert isinstance(next(ours[2].parameters()), nn.Parameter)


def test_another_layer_may_take_the_weight():
    layer, other, x = (
        quantized(nn.Linear(64, 8, bias=False)),
        nn.Linear(64, 8, False),
        torch.ones(64),
    )
    other.weight = layer.weight
    assert torch.equal(other(x), layer(x))


def test_a_functional_call_uses_the_weight_that_it_is_given():
    layer, x, weight = quantized(nn.Linear(64, 8)), torch.randn(3, 64), torch.randn(8, 64)
    y = layer(x)
    result = torch.func.functional_call(layer, {"weight": weight}, x)
    assert torch.equal(result, F.linear(x, weight, layer.bias))
    assert torch.equal(layer(x), y)
