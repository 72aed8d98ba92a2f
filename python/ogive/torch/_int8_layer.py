"""A linear layer or a table with an `Int8Weight`, which it saves and loads as the stored bytes.

The layer stays the same object, with its hooks and attributes, and gets a subclass of its class.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ogive.torch import _hugging_face, _known, _padding, _private, _stored
from ogive.torch._code import names_called, own_class
from ogive.torch._int8_weight import Int8Weight, Matrix, open_stored


def known_product(layer: nn.Module) -> _known.Product | None:
    """What a layer's original forward computes, if we know that it is just the product."""
    _known.load()
    kind: Any = own_class(type(layer))
    found = _known.of_call(kind.forward, layer)
    is_plain = kind.__getattr__ is nn.Module.__getattr__
    is_plain = is_plain and kind.__getattribute__ is object.__getattribute__
    has_bias = "bias" in _private.own_parameters(layer)
    return found if isinstance(found, _known.Product) and is_plain and has_bias else None


def matrix_of(path: str, layer: nn.Module) -> Matrix:
    """For code that we do not know the layout is a guess. A wrong one is slow, but still right."""
    weight, found = layer.get_parameter("weight"), known_product(layer)
    transposes = {"linear", "T", "mT", "t", "transpose"}.intersection(names_called(layer))
    in_out = not (transposes or isinstance(layer, nn.Embedding)) if found is None else found.in_out
    inputs, outputs = weight.shape if in_out else weight.shape[::-1]
    return Matrix(path or "the model", inputs, outputs, in_out, weight.dtype)


def is_int8(layer: object) -> bool:
    """An `Int8Layer` is not, once its weight has been resized or parametrized."""
    return isinstance(layer, Int8Layer) and isinstance(
        _private.own_parameters(layer).get("weight"), Int8Weight
    )


def _fits(value: object, weight: Tensor) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.shape == weight.shape


class Int8Layer(nn.Module):
    """What a quantised layer's class adds to its original class."""

    weight: Any
    _float_class: type[nn.Module]
    _is_known: bool

    @property
    def weight_int8(self) -> Tensor:
        stored: Tensor = self.weight.stored
        return stored

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if _private.is_in_our_mode():
            return _private.outside_our_mode(Int8Layer.forward, self, *args, **kwargs)
        parameters = _private.own_parameters(self)
        weight, bias = parameters.get("weight"), parameters.get("bias", False)
        if (
            self._is_known
            and len(args) == 1
            and not kwargs
            and isinstance(weight, Int8Weight)
            and bias is not False
            and not torch.is_autocast_enabled("cpu")
            and (found := _known.of_call(self._float_class.forward, self)) is not None
            and found.in_out == (weight.matrix.in_out != weight.transposed)
        ):
            mask = _padding.mask_for(self, args[0]) if _private.is_eager() else None
            return weight.product(args[0], bias, mask)
        return super().forward(*args, **kwargs)

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        super().register_parameter(name, param)
        is_outermost = "_float_class" in vars(type(self))  # a parametrization has its own class
        if name == "weight" and not isinstance(param, Int8Weight) and is_outermost:
            self.__class__ = self._float_class  # type: ignore[assignment]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """What `to`, `cuda`, `half` and their like call."""
        parameters, weight = _private.own_parameters(self), self.weight
        if not is_int8(self):
            return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        probe = fn(weight.stored.new_empty(0, dtype=weight.dtype))
        if not probe.is_cpu and not probe.is_meta:
            raise RuntimeError(
                f"{weight.matrix.layer} has int8 weights, which run on the CPU alone and cannot "
                f"move to {probe.device}. model.cpu() brings back any layers that have moved."
            )
        parameters["weight"] = None
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            parameters["weight"] = weight
        stored = fn(weight.stored)
        stored = stored if stored.dtype == torch.uint8 else weight.stored  # `type` converts it too
        if stored is not weight.stored or probe.dtype != weight.dtype:
            matrix = weight.matrix._replace(dtype=probe.dtype)
            new = Int8Weight(stored, matrix, weight.transposed).as_parameter()
            self.weight = weight.successor((probe.dtype, probe.device), lambda: new)
        return self

    # The bytes are saved under the float weight's key. Loading them into a float model is then an
    # error, where a key of their own would let a lenient loader keep its random weights.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if is_int8(self) and not _private.is_exporting():  # that wants the parameters themselves
            _hugging_face.check_saving()
            destination[f"{prefix}weight"] = self.weight.stored

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *others: Any) -> None:
        key, old, errors = f"{prefix}weight", self.weight, others[-1]
        if is_int8(self) and _fits(state.get(key), old):  # it was saved in float
            room = functools.partial(torch.empty, old.shape, dtype=old.dtype, device="cpu")
            self.weight = old.successor("float", lambda: nn.Parameter(room()))
            return self._load_from_state_dict(state, prefix, metadata, *others)
        if is_int8(self) and key in state:
            try:
                new = open_stored(state[key], old.matrix)
            except ValueError as error:
                errors.append(f"{key} cannot be loaded: {error}")
                return
            if old.is_meta or metadata.get("assign_to_params_buffers", False):
                self.weight = new.as_parameter()
            else:
                old.stored = new.stored  # for the layers that share it too
            state[key] = self.weight
        super()._load_from_state_dict(state, prefix, metadata, *others)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return empty_layer, (self._float_class,), self.__getstate__()  # type: ignore[no-untyped-call]

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(_stored.upgrade_int8_layer(state))  # type: ignore[no-untyped-call]
        if is_int8(self):
            convert(self, self.weight)
        else:
            self.__class__ = self._float_class  # type: ignore[assignment]

    def __prepare_scriptable__(self) -> None:
        raise RuntimeError("torch.jit.script cannot compile int8 layers: use torch.export")


@functools.cache
def _int8_class(base: type[nn.Module], is_known: bool) -> Any:
    members = {"_float_class": base, "_is_known": is_known, "__module__": __name__}
    return type(f"Int8{base.__name__}", (Int8Layer, base), members)


def empty_layer(base: Any) -> Int8Layer:
    """Stored files name this."""
    layer: Int8Layer = object.__new__(_int8_class(base, False))
    return layer


def convert(layer: nn.Module, weight: Int8Weight) -> None:
    """Puts int8 weights in the place of a layer's own. That ends any patch of it."""
    base = own_class(type(layer))
    layer.__class__ = _int8_class(base, known_product(layer) is not None)
    _private.own_parameters(layer)["weight"] = weight.as_parameter()
