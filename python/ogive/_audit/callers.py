"""Ways to call the function under audit. Each takes and returns a flat NumPy array."""

import ctypes
import importlib
import importlib.util
import operator
import os
import re
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import numpy as np

from ogive._audit.evidence import Array

_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll)$", re.IGNORECASE)
_MARGIN = 256  # elements after a C function's arrays, in case it works in whole vectors
_UNWRITTEN = 0xFF  # as every byte, a NaN in all the types


class AuditError(ValueError):
    """Its message is complete."""


def is_library(place: str) -> bool:
    return bool(_LIBRARY.search(place))


def _import(place: str) -> Any:
    if not place.lower().endswith(".py"):
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(place)
    path = Path(place).resolve()
    sys.path.insert(0, str(path.parent))
    loader = SourceFileLoader("_audited", str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def load_python(place: str, name: str) -> Any:
    return operator.attrgetter(name)(_import(place))


def with_keywords(found: Any, keywords: Mapping[str, Any], is_ours: bool) -> Callable[[Any], Any]:
    """A class is made with the keywords, and anything else is called with them."""
    if isinstance(found, type):
        found, keywords, is_ours = found(**keywords), {}, True
    if not callable(found):
        raise TypeError(f"it is a {type(found).__name__}, which cannot be called")
    if is_ours and (torch := sys.modules.get("torch")) and isinstance(found, torch.nn.Module):
        found.eval()  # the caller's own module stays in its mode
    return lambda x: found(x, **keywords)


def _checked(result: object, x: Array) -> Array:
    if not (hasattr(result, "__array__") or isinstance(result, list | float)):
        raise AuditError(f"it returned {type(result).__name__}, and not an array")
    y = np.array(result)
    if y.shape != x.shape:
        raise AuditError(f"it returned shape {y.shape} for an input of shape {x.shape}")
    if y.dtype.kind != "f" and y.dtype.name != "bfloat16":
        raise AuditError(f"it returned {y.dtype} data, and not floating-point numbers")
    return y


class NumpyCaller:
    strides = True

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.notes: list[str] = []
        self.returned = "numpy"  # the library of the last result

    def __call__(self, x: Array) -> Array:
        result = self.function(x)
        self.returned = type(result).__module__.partition(".")[0].replace("jaxlib", "jax")
        return _checked(result, x)


class TorchCaller(NumpyCaller):
    def _tensor(self, x: Array) -> Any:
        torch = importlib.import_module("torch")
        return torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))

    def _array(self, result: Any, x: Array) -> Array:
        torch = importlib.import_module("torch")
        if not isinstance(result, torch.Tensor):
            return _checked(result, x)
        y = result.detach().cpu()
        if y.dtype == torch.bfloat16:
            return _checked(y.view(torch.int16).numpy().view("bfloat16"), x)
        return _checked(y.numpy(), x)

    def __call__(self, x: Array) -> Array:
        with importlib.import_module("torch").no_grad():
            return self._array(self.function(self._tensor(x)), x)

    def gradient(self, x: Array) -> Array:
        torch = importlib.import_module("torch")
        with torch.enable_grad():
            leaf = self._tensor(x).requires_grad_()
            y = self.function(leaf.clone())  # which it may overwrite
        return self._array(torch.autograd.grad(y, leaf, torch.ones_like(y))[0], x)


class JaxCaller(NumpyCaller):
    strides = False  # its arrays have none

    def __call__(self, x: Array) -> Array:
        jax = importlib.import_module("jax")
        with jax.enable_x64(x.itemsize == 8 or jax.config.jax_enable_x64):
            return _checked(self.function(jax.numpy.asarray(x)), x)

    def gradient(self, x: Array) -> Array:
        grad = importlib.import_module("jax").grad(lambda x: self.function(x).sum())
        return JaxCaller(grad)(x)


class TensorFlowCaller(NumpyCaller):
    strides = False

    def __call__(self, x: Array) -> Array:
        return _checked(self.function(importlib.import_module("tensorflow").constant(x)), x)

    def gradient(self, x: Array) -> Array:
        tf = importlib.import_module("tensorflow")
        leaf = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch(leaf)
            y = self.function(leaf)
        return _checked(tape.gradient(y, leaf), x)


# By the `arrays` option: the words for such an array, and its caller.
CALLERS = {
    "numpy": ("a NumPy array", NumpyCaller),
    "torch": ("a PyTorch tensor", TorchCaller),
    "jax": ("a JAX array", JaxCaller),
    "tensorflow": ("a TensorFlow tensor", TensorFlowCaller),
}


class CCaller:
    """`signature` lists the arguments: the input x, the output y and the count n, in any order."""

    strides = False

    def __init__(self, place: str, name: str, signature: list[str], dtype: str) -> None:
        self.function = ctypes.CDLL(os.path.abspath(place) if Path(place).exists() else place)[name]
        self.signature = signature
        self.notes: list[str] = []
        if signature == ["x"]:
            self.function.restype = np.ctypeslib.as_ctypes_type(np.dtype(dtype))
            self.function.argtypes = [self.function.restype]
        else:
            self.function.restype = None

    def __call__(self, x: Array) -> Array:
        if self.signature == ["x"]:
            return np.array(list(map(self.function, x.tolist())), x.dtype)
        source, output = (_blank(len(x), x) for _ in range(2))
        source[: len(x)] = x
        if "y" not in self.signature:
            output = source
        arguments = {"x": source.ctypes, "y": output.ctypes, "n": ctypes.c_size_t(len(x))}
        self.function(*(arguments[name] for name in self.signature))
        written = output.view(np.uint8) != _UNWRITTEN
        if len(x) > _MARGIN and not written.any():
            raise AuditError(
                f"it wrote nothing when called as f({', '.join(self.signature)}). Give its "
                "arguments with `signature`, which is x for a function of one number"
            )
        if written[x.nbytes :].any() and not self.notes:
            self.notes.append(f"It wrote past the end of an array of {len(x)} elements.")
        return output[: len(x)]


def _blank(count: int, like: Array) -> Array:
    """Aligned to 64 bytes, as a kernel may assume."""
    size = (count + _MARGIN) * like.itemsize
    raw = np.full(size + 64, _UNWRITTEN, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(like.dtype)
