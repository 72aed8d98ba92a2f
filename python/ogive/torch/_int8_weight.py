"""int8 weights as a tensor with the shape and type of the floats that they replace.

It has no memory of its own. A matrix product runs the kernel, any other read is given the
dequantised values, and every write raises.
"""

import copy
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ogive
from ogive import _core
from ogive.torch import _kernels, _linear, _operators, _private

TYPES = (torch.float32, torch.bfloat16, torch.float16)

_NO_MEMORY = "int8 weights have no floats in memory to share: weight.dequantize() gives a copy"

aten = torch.ops.aten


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


# Quantising and loading use NumPy, so that they start none of PyTorch's threads in a server that
# will fork. LLVM's OpenMP can be set not to survive that.


def as_array(tensor: Tensor) -> Any:
    """A view of float32, bfloat16 or float16 values on the CPU."""
    bits = tensor.detach().view(torch.int32 if tensor.itemsize == 4 else torch.int16)
    return bits.numpy().view(_core.numpy_dtype(tensor.dtype))


@torch.inference_mode(False)
def quantize_matrix(weight: Tensor, matrix: Matrix) -> "Int8Weight":
    """A weight on the meta device has no values, so it gets no bytes."""
    if weight.is_meta:
        return Int8Weight(torch.empty(0, dtype=torch.uint8, device="meta"), matrix)
    try:
        quantized = ogive.quantize_weight(as_array(weight), "in_out" if matrix.in_out else "out_in")
    except ValueError as error:
        raise ValueError(f"{matrix.layer}: {error}") from None
    return Int8Weight(torch.from_numpy(quantized.data), matrix)


@torch.inference_mode(False)
def open_stored(stored: object, matrix: Matrix) -> "Int8Weight":
    """A copy of stored bytes. Raises ValueError unless they are sound weights of that shape."""
    if not isinstance(stored, Tensor) or stored.dtype != torch.uint8 or stored.ndim != 1:
        kind = stored.dtype if isinstance(stored, Tensor) else type(stored).__name__
        raise ValueError(f"it holds {kind}, and not the bytes of int8 weights")
    own = torch.empty(stored.shape, dtype=torch.uint8, device="cpu")  # on a cache line
    np.copyto(own.numpy(), stored.detach().cpu().numpy())
    weight = ogive.QuantizedWeight(own.numpy())
    if (weight.inputs, weight.outputs) != (matrix.inputs, matrix.outputs):
        raise ValueError(
            f"it has {weight.inputs} inputs and {weight.outputs} outputs, "
            f"but the layer has {matrix.inputs} and {matrix.outputs}"
        )
    return Int8Weight(own, matrix)


_dequantize = _operators.define(
    "dequantize",
    "(Tensor stored, int outputs, int inputs) -> Tensor",
    lambda stored, *_: torch.from_numpy(ogive.QuantizedWeight(stored.numpy()).dequantize("out_in")),
    lambda stored, *shape: stored.new_empty(shape, dtype=torch.float32),
)


def _look_up(stored: Tensor, indices: Tensor, width: int) -> Tensor:
    rows = _core.look_up(stored.numpy(), indices.numpy().astype(np.int64).ravel())
    return torch.from_numpy(rows).view(*indices.shape, width)


_rows = _operators.define(
    "rows",
    "(Tensor stored, Tensor indices, int width) -> Tensor",
    _look_up,
    lambda stored, indices, width: stored.new_empty((*indices.shape, width), dtype=torch.float32),
)


def _embedded(
    input: Any, weight: Any, padding_idx: Any = None, max_norm: Any = None, **_: Any
) -> Any:
    """What a call of F.embedding gives, or None if it is no plain look-up in int8 weights."""
    if not isinstance(weight, Int8Weight) or weight.matrix.in_out != weight.transposed:
        return None
    if max_norm is not None or input.dtype not in (torch.int64, torch.int32):
        return None
    weight.check_loaded(input)
    is_direct = _private.is_eager() and type(input) is Tensor and input.is_cpu
    rows = (_look_up if is_direct else _rows)(weight.stored, input, weight.matrix.inputs)
    return rows.to(weight.dtype)


class _ReadOnly(Tensor):
    """What int8 weights and the views of them have in common."""

    matrix: Matrix

    def _values(self) -> Tensor:
        raise NotImplementedError

    def _read(self) -> Tensor:
        return self._values()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise RuntimeError(f"the int8 weights of {self.matrix.layer} cannot be changed in place")

    def _no_memory(self, *_: object, **__: object) -> NoReturn:
        raise RuntimeError(_NO_MEMORY)

    @property
    def data(self) -> Tensor:
        """With real memory, which `other.data = weight.data` takes without asking."""
        return Int8View(self._values(), self.matrix)

    @data.setter
    def data(self, values: Tensor) -> None:
        self._replace(values)

    def _replace(self, values: Tensor) -> None:
        self._refuse()

    __setitem__ = apply_ = map_ = map2_ = _refuse
    numpy = data_ptr = __dlpack__ = _no_memory

    def tolist(self) -> list[Any]:
        return self._read().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = np.array(self._read().numpy(), dtype)
        array.flags.writeable = bool(copy)
        return array

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Int8Weight(size={tuple(self.shape)}, dtype={self.dtype})"

    __torch_function__ = _private.no_torch_function

    @classmethod
    def __torch_dispatch__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if func is aten.copy_.default and args[0] is args[1]:
            return args[0]
        for target in _private.leaves(_private.written_by(func, args, kwargs)):
            if isinstance(target, _ReadOnly):
                target._refuse()
        ours = next(t for t in _private.leaves((args, kwargs)) if isinstance(t, _ReadOnly))
        if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
            return result  # in inference mode, functions such as `reshape` arrive whole
        if isinstance(ours, Int8Weight) and (flips := _flips(func, args)) is not None:
            return Int8Weight(ours.stored, ours.matrix, ours.transposed != flips)
        read = _ReadOnly._shape_alone if func in _LIKE else lambda tensor: tensor._read()
        args, kwargs = _private.map_only(_ReadOnly, read, (args, kwargs))
        result = func(*args, **kwargs)
        if func.is_view:
            return _private.map_only(Tensor, lambda view: Int8View(view, ours.matrix), result)
        return result

    def _shape_alone(self) -> Tensor:
        return torch.empty_strided(self.shape, self.stride(), dtype=self.dtype, device=self.device)


# These need no values.
_LIKE = {
    getattr(aten, name).default
    for kind in ("empty", "zeros", "ones", "full")
    for name in (f"{kind}_like", f"new_{kind}")
}


def _flips(func: Any, args: Any) -> bool | None:
    """Whether a view of the whole matrix transposes it, or None for any other operator."""
    if func is aten.transpose.int:
        return bool(args[1] % 2 != args[2] % 2)
    if func is aten.permute.default:
        return bool(args[1][0] % 2 == 1)
    return {aten.t.default: True, aten.detach.default: False, aten.alias.default: False}.get(func)


@torch.inference_mode(False)  # so that it serves in every mode, as a parameter does
def _wrapper(kind: type, inner: Tensor, shape: Any, strides: Any, dtype: torch.dtype) -> Any:
    wrapper = _private.make_wrapper(kind, shape, strides, dtype=dtype, device=inner.device)
    if type(inner) is Tensor and inner.is_cpu:  # `other.data = wrapper` takes its storage unasked
        _private.forbid_access(wrapper, _NO_MEMORY)
    return wrapper


class Int8View(_ReadOnly):
    """Part of a dequantised copy. Writing to it would not reach the weights, so that raises."""

    floats: Tensor

    def __new__(cls, floats: Tensor, matrix: Matrix) -> Any:
        if type(floats) is Tensor:
            with torch.inference_mode(False):
                return _private.make_subclass(cls, floats)
        return _wrapper(cls, floats, floats.shape, floats.stride(), floats.dtype)

    def __init__(self, floats: Tensor, matrix: Matrix) -> None:
        self.floats, self.matrix = floats, matrix

    def dequantize(self) -> Tensor:
        return self.floats.clone()

    def _values(self) -> Tensor:
        return self.floats

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.dequantize().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.dequantize()

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return ["floats"], self.matrix

    @staticmethod
    def __tensor_unflatten__(inner: Any, matrix: Matrix, *_: object) -> "Int8View":
        return Int8View(inner["floats"], matrix)


class Int8Weight(_ReadOnly):
    """A layer's weight, or its transpose."""

    stored: Tensor
    transposed: bool

    def __new__(cls, stored: Tensor, matrix: Matrix, transposed: bool = False) -> Any:
        order = -1 if transposed else 1
        shape, strides = matrix.shape[::order], (matrix.shape[1], 1)[::order]
        return _wrapper(cls, stored, shape, strides, matrix.dtype)

    def __init__(self, stored: Tensor, matrix: Matrix, transposed: bool = False) -> None:
        self.stored, self.matrix, self.transposed = stored, matrix, transposed

    def as_parameter(self) -> Any:
        return self if isinstance(self, nn.Parameter) else nn.Parameter(self, requires_grad=False)

    def dequantize(self) -> Tensor:
        """The values that the codes stand for, as a new tensor."""
        matrix = self.matrix
        values: Tensor = _dequantize(self.stored, matrix.outputs, matrix.inputs)
        values = (values.T.contiguous() if matrix.in_out else values).to(matrix.dtype)
        return values.T if self.transposed else values

    def _read(self) -> Tensor:
        warnings.warn(
            f"the weight of {self.matrix.layer} is being read directly, so it is dequantised each "
            "time. If the model does this as it runs, name that layer in quantize's `skip`.",
            RuntimeWarning,
            stacklevel=2,
        )
        return self._values()

    def _values(self) -> Tensor:
        with torch.inference_mode(False):  # or no view of it could be made outside that mode
            return self.dequantize()

    def successor(self, key: object, make: Callable[[], Any]) -> Any:
        """The parameter that replaces this one, made once so that layers go on sharing it."""
        made, key = vars(self).setdefault("_successors", {}), (key, id(self.stored))
        return made[key] if key in made else made.setdefault(key, make())

    def check_loaded(self, x: Tensor) -> None:
        if self.stored.is_meta and not x.is_meta:
            raise RuntimeError(f"the int8 weights of {self.matrix.layer} have not been loaded")

    def _replace(self, values: Tensor) -> None:
        """A new number of rows is no write but a new table, as `resize_token_embeddings` makes."""
        if not isinstance(self, nn.Parameter) or values.shape == self.shape:
            self._refuse()
        torch.utils.swap_tensors(self, nn.Parameter(values.detach(), requires_grad=False))

    def product(self, x: Any, bias: Tensor | None, mask: Tensor | None = None) -> Tensor:
        """The layer's product, whichever way round this tensor is. The mask may be ignored."""
        stored, matrix = self.stored, self.matrix
        if mask is not None:
            y: Tensor = _kernels.native.try_linear(
                _linear.IDENTITY, x, stored, bias, False, (), mask
            )
            if y is not None:
                return y
        if isinstance(x, Tensor):
            self.check_loaded(x)
            if x.is_nested and x.layout == torch.strided:
                return torch.nested.as_nested_tensor([self.product(t, bias) for t in x.unbind()])
            if x.is_nested or x.dtype == torch.float64:  # which the kernels do not take
                values = self.dequantize()
                return F.linear(x, values.T if matrix.in_out != self.transposed else values, bias)
        y = _linear.apply(_linear.IDENTITY, x, stored, bias, False, matrix.outputs)
        return y.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else y

    @classmethod
    def __torch_function__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.embedding and (rows := _embedded(*args, **kwargs)) is not None:
            return rows
        product = _linear.as_product(func, args, kwargs)
        if product is not None and not isinstance(product.x, _ReadOnly):
            x, weight, bias, in_out = product
            if isinstance(weight, cls) and in_out == (weight.matrix.in_out != weight.transposed):
                return weight.product(x, bias)
        with _private.without_subclasses():
            return func(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _rebuilt, (self.stored, self.matrix, self.transposed, isinstance(self, nn.Parameter))

    def __deepcopy__(self, memo: Any) -> Any:
        rebuild, arguments = self.__reduce_ex__(None)
        return rebuild(*copy.deepcopy(arguments, memo))

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return ["stored"], (self.matrix, self.transposed)

    @staticmethod
    def __tensor_unflatten__(inner: Any, fields: Any, *_: object) -> "Int8Weight":
        return Int8Weight(inner["stored"], *fields)


def _rebuilt(stored: Tensor, matrix: Matrix, transposed: bool, is_parameter: bool) -> Any:
    """Stored files name this, and `Matrix`."""
    weight = Int8Weight(stored, matrix, transposed)
    return weight.as_parameter() if is_parameter else weight


# An exported program pickles its int8 weights, and PyTorch loads only the names listed.
torch.serialization.add_safe_globals([_rebuilt, Matrix])
