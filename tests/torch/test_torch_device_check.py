"""The check of a GPU against the CPU, with CPU tensors standing in for the GPU's."""

import contextlib
import warnings
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode

from ogive import _core
from ogive.torch import _device_check, _kernels
from ogive.torch._device_check import first_difference, passes


@pytest.fixture(autouse=True)
def _unchecked(monkeypatch):
    monkeypatch.setattr(_device_check, "_verdicts", {})


@pytest.fixture
def gpu(monkeypatch):
    """`gpu.copy` makes a device's tensors, and `gpu.used` lists the devices that got any."""
    state = SimpleNamespace(copy=torch.clone, used=[], capturing=False)

    def cuda(tensor, index):
        state.used.append(index)
        return state.copy(tensor)

    monkeypatch.setattr(torch.Tensor, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: state.capturing)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "Stream", object)
    monkeypatch.setattr(_core, "check_cuda", lambda: None)
    monkeypatch.setattr(_device_check, "_TABLE_COPIES", 2)
    return state


def test_each_device_is_checked_once_and_no_random_number_is_drawn(gpu):
    random_state = torch.get_rng_state()
    with warnings.catch_warnings(action="error"):
        assert passes(1)
        gpu.used.clear()
        assert passes(1)
        assert not gpu.used
        assert passes(0)
    assert set(gpu.used) == {0}
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("mode", [FakeTensorMode, lambda: torch.device("meta")])
def test_the_callers_modes_do_not_reach_the_check(gpu, mode):
    gpu.copy = torch.neg
    with pytest.warns(RuntimeWarning, match="differs from the CPU's"), mode():
        assert not passes(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_the_sign_of_one_zero_is_a_difference(dtype):
    def lose_sign(tensor):
        return tensor + 0.0 if tensor.dtype == dtype else tensor

    assert first_difference(lose_sign).startswith(f"its gelu in {dtype} differs")


@pytest.mark.parametrize(
    ("spoilt", "error", "name"),
    [
        (lambda form, operands: operands.slope is not None, 1e-7, "PReLU in torch.float32"),
        (lambda form, operands: form.precise, 1e-7, "precise gelu"),
        (lambda form, operands: form.fast, 1e-6, "fast gelu"),
        (lambda form, operands: form.fast, 1e-7, None),
    ],
)
def test_a_fault_in_one_mode_of_the_models_own_route_is_found(spoilt, error, name, monkeypatch):
    class OnDevice(torch.Tensor):
        pass

    def run_forward(form, operands, seed, y):
        native.run_forward(form, operands, seed, y)
        if isinstance(operands.x, OnDevice) and spoilt(form, operands):
            y += error

    native = _kernels.native
    faulty = SimpleNamespace(run_forward=run_forward, run_backward=native.run_backward)
    monkeypatch.setattr(_kernels, "native", faulty)
    monkeypatch.setattr(_device_check, "_TABLE_COPIES", 2)
    found = first_difference(lambda tensor: tensor.as_subclass(OnDevice))
    assert found is None if name is None else found.startswith(f"its {name} differs")


def _fail(*_):
    raise RuntimeError("CUDA: it went wrong")


@pytest.mark.parametrize("stage", ["probe", "launch"])
def test_a_failure_warns_once_and_refuses_the_device(gpu, stage, monkeypatch):
    where = (_core, "check_cuda") if stage == "probe" else (_kernels, "backward")
    monkeypatch.setattr(*where, _fail)
    with pytest.warns(RuntimeWarning, match="PyTorch's operators on cuda:2: it went wrong"):
        assert not passes(2)
    with warnings.catch_warnings(action="error"):
        assert not passes(2)


def test_a_graph_capture_puts_the_check_off(gpu):
    gpu.capturing = True
    with warnings.catch_warnings(action="error"):
        assert not passes(0)
        assert not gpu.used
        gpu.capturing = False
        assert passes(0)
        gpu.capturing = True
        assert passes(0)


@pytest.mark.gpu
def test_this_gpu_passes():
    with warnings.catch_warnings(action="error"):
        assert passes(torch.cuda.current_device())
