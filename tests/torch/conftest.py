import pytest
import torch

from ogive import _core
from ogive.torch._patching import calls, recompute


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        if not torch.cuda.is_available():
            pytest.skip("needs a GPU, and a CUDA build of PyTorch")
        try:
            _core.check_cuda()
        except RuntimeError as reason:
            pytest.skip(str(reason))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def any_size(monkeypatch):
    """Gives tiny patched models the kernels that only larger ones gain from."""
    monkeypatch.setattr(recompute, "_LEAST_VALUES", 0)
    for name in ("_LEAST_TRAINED", "_LEAST_WEIGHTS", "_LEAST_SIDE", "_LEAST_COMPILED"):
        monkeypatch.setattr(calls, name, 0)


@pytest.fixture
def fresh_compiler():
    """Also traces afresh: the cache on disk does not notice changes to Ogive's backward."""
    torch.compiler.reset()
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield


@pytest.fixture
def threads():
    """Sets PyTorch's thread count for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
