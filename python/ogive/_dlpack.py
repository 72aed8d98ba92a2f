"""What DLPack leaves to each array library: the current stream and device, and allocation."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ogive import _core
from ogive._types import Quantized

_CUDA_DEVICE_TYPES = (2, 13)  # kDLCUDA and kDLCUDAManaged
# In DLPack's notation, where CUDA's own 0 is not allowed.
_DEFAULT_STREAM = 1
_NO_SYNCHRONISATION = -1
_VERSION = (1, 1)  # the first with 8-bit floats


class Library:
    """Any library that speaks DLPack. Calls run on the current device's default stream."""

    def __init__(self, device: int | None) -> None:
        self.device = device  # the CUDA device's number, or None for the CPU
        self.has_foreign = False  # whether the call has a CUDA array that `owns` denies

    @property
    def stream(self) -> int | None:
        """The cudaStream_t to launch on, or None for the CPU."""
        return 0

    def on_device(self) -> AbstractContextManager[object]:
        """Makes the arrays' device the current one."""
        return nullcontext()

    @contextmanager
    def selected(self) -> Iterator[None]:
        """Surrounds one call.

        DLPack makes our stream wait for an array's own, but has no way back. So a call with a
        foreign array has finished when it returns: its library may then read or reuse the memory.
        """
        with self.on_device():
            yield
            if self.has_foreign and (stream := self.stream) is not None:
                _core.synchronize(stream)

    def owns(self, array: object) -> bool:
        """Whether the array is this library's, so that work on it is ordered on `stream`."""
        return False

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> object:
        raise TypeError(
            f"results can be allocated for CuPy and PyTorch, but not for {type(like).__name__}: "
            "pass out"
        )

    def export(self, array: Any, name: str) -> object:
        """A DLPack capsule that is safe to use on `stream`, or None to go through NumPy."""
        device = _cuda_device(array)
        if device != self.device:
            raise ValueError(
                f"{name} is on {_place(device)}, but the first operand is on {_place(self.device)}"
            )
        if device is None:
            return _capsule(array, None) if self.owns(array) else None
        if self.owns(array):
            return _capsule(array, _NO_SYNCHRONISATION)
        self.has_foreign = True
        return _capsule(array, self.stream or _DEFAULT_STREAM)

    def written(self, array: object) -> None:
        """Tells the library that a call has changed one of the caller's arrays."""


class _PyTorch(Library):
    @property
    def stream(self) -> int | None:
        if self.device is None:
            return None
        return int(sys.modules["torch"].cuda.current_stream(self.device).cuda_stream)

    def on_device(self) -> Any:
        return (
            nullcontext() if self.device is None else sys.modules["torch"].cuda.device(self.device)
        )

    def owns(self, array: object) -> bool:
        return _is_instance(array, "torch", "Tensor")

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> object:
        torch = sys.modules["torch"]
        if self.owns(like) and like.shape == shape:
            return torch.empty_like(like, dtype=getattr(torch, dtype))
        device = "cpu" if self.device is None else f"cuda:{self.device}"
        return torch.empty(shape, dtype=getattr(torch, dtype), device=device)

    def export(self, array: Any, name: str) -> object:
        if self.owns(array) and array.requires_grad:
            raise ValueError(f"{name} requires a gradient: use ogive.torch, or detach it")
        if self.owns(array) and array.is_neg():  # DLPack would drop the sign
            raise ValueError(f"{name} is a negated view: call resolve_neg() on it")
        return super().export(array, name)

    def written(self, array: object) -> None:
        if self.owns(array):  # autograd may have saved its old values
            sys.modules["torch"].autograd.graph.increment_version(array)


class _CuPy(Library):
    @property
    def stream(self) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def on_device(self) -> Any:
        return sys.modules["cupy"].cuda.Device(self.device)

    def owns(self, array: object) -> bool:
        return _is_instance(array, "cupy", "ndarray")

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> object:
        cupy = sys.modules["cupy"]
        if self.owns(like) and like.shape == shape:
            return cupy.empty_like(like, dtype=_core.numpy_dtype(dtype))
        return cupy.empty(shape, dtype=_core.numpy_dtype(dtype))


def _capsule(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:  # how a library from before DLPack 1 declines
        return array.__dlpack__(stream=stream)


def _is_instance(value: object, module: str, name: str) -> bool:
    # A library that nobody has imported has made no arrays.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _cuda_device(array: Any) -> int | None:
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _CUDA_DEVICE_TYPES else None


def _place(device: int | None) -> str:
    return "the CPU" if device is None else f"CUDA device {device}"


def library_of(operand: object) -> Library | None:
    """The library of a CUDA array or a PyTorch tensor, or None for what NumPy is to read."""
    array: Any = operand.values if isinstance(operand, Quantized) else operand
    if not hasattr(array, "__dlpack_device__"):
        return None
    device = _cuda_device(array)
    if _is_instance(array, "torch", "Tensor"):
        if not (array.is_cpu or device is not None):
            raise ValueError(f"tensors must be on the CPU or on CUDA, not on {array.device}")
        return _PyTorch(device)
    if device is None:
        return None
    return _CuPy(device) if _is_instance(array, "cupy", "ndarray") else Library(device)
