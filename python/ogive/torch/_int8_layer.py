"""A linear layer whose weight has been replaced by the stored form of int8 weights.

The layer stays the same object, with its hooks and attributes, and gets a subclass of its class.
"""

import functools
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn import functional as F

import ogive
from ogive import _core
from ogive.torch import _linear, _operators, _private

TYPES = (torch.float32, torch.bfloat16, torch.float16)


class Matrix(NamedTuple):
    """The float weight that a layer had."""

    layer: str  # its name in the model, for messages
    inputs: int
    outputs: int
    in_out: bool
    dtype: torch.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return (self.inputs, self.outputs) if self.in_out else (self.outputs, self.inputs)


def quantize_matrix(weight: Tensor, in_out: bool) -> Tensor:
    """The stored form. A weight on the meta device has no values, so it gets no bytes."""
    if weight.is_meta:
        return weight.new_empty(0, dtype=torch.uint8)
    bits = weight.detach().view(torch.int32 if weight.itemsize == 4 else torch.int16)
    array = bits.numpy().view(_core.numpy_dtype(weight.dtype))
    return torch.from_numpy(ogive.quantize_weight(array, "in_out" if in_out else "out_in").data)


def check_stored(stored: object, matrix: Matrix) -> None:
    """Raises ValueError unless these are sound int8 weights of that matrix's shape."""
    if not isinstance(stored, Tensor) or stored.dtype != torch.uint8 or stored.ndim != 1:
        kind = stored.dtype if isinstance(stored, Tensor) else type(stored).__name__
        raise ValueError(f"it holds {kind}, and not the bytes of int8 weights")
    weight = ogive.QuantizedWeight(stored.cpu().contiguous().numpy())
    if (weight.inputs, weight.outputs) != (matrix.inputs, matrix.outputs):
        raise ValueError(
            f"it has {weight.inputs} inputs and {weight.outputs} outputs, "
            f"but the layer has {matrix.inputs} and {matrix.outputs}"
        )


_dequantize = _operators.define(
    "dequantize",
    "(Tensor stored, int outputs, int inputs) -> Tensor",
    lambda stored, *_: torch.from_numpy(ogive.QuantizedWeight(stored.numpy()).dequantize("out_in")),
    lambda stored, *shape: stored.new_empty(shape, dtype=torch.float32),
)


class Int8Layer(nn.Module):
    """What a quantised layer's class adds to its original class."""

    weight_int8: Tensor
    _matrix: Matrix
    _float_class: type[nn.Module]
    _float_forward: Callable[..., Any]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and self._float_class.forward is type(self)._float_forward:
            return self._multiply(args[0], self.bias)
        return super().forward(*args, **kwargs)

    def _multiply(self, x: Any, bias: Any) -> Tensor:
        stored, matrix = self.weight_int8, self._matrix
        if isinstance(x, Tensor):
            if stored.is_meta and not x.is_meta:
                raise RuntimeError(f"the int8 weights of {matrix.layer} have not been loaded")
            if x.is_nested or x.dtype == torch.float64:  # which the kernels do not take
                weight = self._dequantized()
                return F.linear(x, weight.T if matrix.in_out else weight, bias)
        y = _linear.apply(_linear.IDENTITY, x, stored, bias, False, matrix.outputs)
        return y.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else y

    def _dequantized(self) -> Tensor:
        matrix = self._matrix
        weight: Tensor = _dequantize(self.weight_int8, matrix.outputs, matrix.inputs)
        return (weight.T.contiguous() if matrix.in_out else weight).to(matrix.dtype)

    @property
    def weight(self) -> Tensor:
        # A compiler drops the values if nothing reads them.
        return self._dequantized() if is_dynamo_compiling() else _weights[self]

    def _describe(self, matrix: Matrix) -> None:
        self._matrix = matrix
        nan = torch.full((), torch.nan, dtype=matrix.dtype, device=self.weight_int8.device)
        _weights[self] = weight = nan.expand(matrix.shape).as_subclass(Int8Weight)
        weight.layer = weakref.proxy(self)  # type: ignore[assignment]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":  # as when transformers ties weights again: it is a float layer now
            if not isinstance(value, nn.Parameter) or isinstance(value, Int8Weight):
                raise TypeError(f"the weight of {self._matrix.layer} must be a float nn.Parameter")
            del self.weight_int8, self._matrix, _weights[self]
            self.__class__ = self._float_class  # type: ignore[assignment]
        nn.Module.__setattr__(self, name, value)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """What `to`, `cuda`, `half` and their like call."""
        stored = self.weight_int8
        probe = fn(stored.new_empty(0, dtype=self._matrix.dtype))
        if not probe.is_cpu and not probe.is_meta:
            raise RuntimeError(
                f"{self._matrix.layer} has int8 weights, which run on the CPU alone and cannot "
                f"move to {probe.device}. model.cpu() brings back any layers that have moved."
            )
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.weight_int8.dtype != torch.uint8:  # `type` converts integers too
            self.weight_int8 = stored
        self._describe(self._matrix._replace(dtype=probe.dtype))
        return self

    # The bytes are saved under the float weight's key. Loading them into a float model is then an
    # error, where a key of their own would let a lenient loader keep its random weights.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}weight"] = self.weight_int8
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *others: Any) -> None:
        _strict, missing, _unexpected, errors = others
        key = f"{prefix}weight"
        if key not in state:
            missing.append(key)
        else:
            try:
                self._load(state.pop(key), metadata.get("assign_to_params_buffers", False))
            except ValueError as error:
                errors.append(f"{key} cannot be loaded: {error}")
                return
        super()._load_from_state_dict(state, prefix, metadata, *others)

    def _load(self, stored: Tensor, assign: bool) -> None:
        check_stored(stored, self._matrix)
        if assign or self.weight_int8.shape != stored.shape or self.weight_int8.is_meta:
            self.weight_int8 = stored.to("cpu", copy=True)  # on a cache line, unlike a mapped file
            self._describe(self._matrix)
        else:
            self.weight_int8.copy_(stored)  # which other layers may share

    def __reduce_ex__(self, protocol: Any) -> Any:
        return empty_layer, (self._float_class,), self.__getstate__()  # type: ignore[no-untyped-call]

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._describe(self._matrix)

    def __prepare_scriptable__(self) -> None:
        raise RuntimeError("torch.jit.script cannot compile int8 layers: use torch.export")


# Each layer's `weight`. As an attribute it would be pickled, copied and exported.
_weights: weakref.WeakKeyDictionary[Int8Layer, "Int8Weight"] = weakref.WeakKeyDictionary()

# The methods that need no values, and those that need none of any tensor but the first.
_DESCRIBING = frozenset(
    (
        *("size", "dim", "ndimension", "numel", "nelement", "element_size", "is_floating_point"),
        *("is_complex", "__len__", "__hash__", "new_empty", "new_full", "new_ones", "new_zeros"),
    )
)
_CONVERTING = ("to", "type_as")


class Int8Weight(Tensor):
    """Has the shape and type of a layer's float weight, and computes its values when asked."""

    layer: Int8Layer

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__":
            name = getattr(func.__self__, "__name__", "")
            if name not in ("data", "T", "mT", "H", "mH", "real"):
                return _call_on_placeholder(func, args, kwargs)
        if name in _DESCRIBING or (name in _CONVERTING and not isinstance(args[0], cls)):
            return _call_on_placeholder(func, args, kwargs)
        if name in ("data", "detach"):
            return args[0]
        if name == "dequantize":
            return args[0].layer._dequantized()
        if func is F.linear and len(args) > 1 and isinstance(args[1], cls):
            layer = args[1].layer
            if not layer._matrix.in_out:
                return layer._multiply(args[0], args[2] if len(args) > 2 else kwargs.get("bias"))
        return _call_with_values(func, args, kwargs)


def _call_on_placeholder(func: Any, args: Sequence[Any], kwargs: Any) -> Any:
    # A Parameter's handler is the one that calls the function and leaves its result alone.
    return nn.Parameter.__torch_function__(func, (), args, kwargs)


def _call_with_values(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls a function on dequantised copies of the int8 weights among its arguments."""
    copies: list[tuple[str, Tensor, int]] = []

    def values(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(values, item))
        if not isinstance(item, Int8Weight):
            return item
        with torch.inference_mode(False):  # whose tensors do not count their writes
            copy = item.layer._dequantized()
        copies.append((item.layer._matrix.layer, copy, _private.version(copy)))
        return copy

    result = func(*map(values, args), **{key: values(item) for key, item in kwargs.items()})
    for layer, copy, version in copies:
        if func.__name__ == "__set__" or _private.version(copy) != version:
            raise RuntimeError(f"the int8 weights of {layer} cannot be changed in place")
        warnings.warn(
            f"the weight of {layer} is being read directly, so it is dequantised each time. "
            "If the model does this as it runs, name that layer in quantize's `skip`.",
            RuntimeWarning,
            stacklevel=3,
        )
    return result


@functools.cache
def _int8_class(base: type[nn.Module], forward: Callable[..., Any]) -> Any:
    members = {"_float_class": base, "_float_forward": forward, "__module__": __name__}
    return type(f"Int8{base.__name__}", (Int8Layer, base), members)


def empty_layer(base: Any) -> Int8Layer:
    """Stored files name this, and `Matrix`."""
    layer: Int8Layer = object.__new__(_int8_class(base, base.forward))
    return layer


def convert(layer: Any, matrix: Matrix, stored: Tensor) -> None:
    """Puts int8 weights in the place of an unpatched layer's own."""
    layer.register_buffer("weight_int8", stored, persistent=False)
    del layer.weight
    base: Any = type(layer)
    layer.__class__ = _int8_class(base, base.forward)
    layer._describe(matrix)
