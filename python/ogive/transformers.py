"""Importing this lets transformers load Ogive's int8 checkpoints, and quantise while it loads."""

import functools
import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from transformers.core_model_loading import ConversionOps, WeightConverter
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

import ogive.torch
from ogive.torch import _hugging_face, _padding, _quantize
from ogive.torch._int8_layer import convert, is_int8
from ogive.torch._int8_weight import Int8Weight, Matrix, open_stored, quantize_matrix
from ogive.torch._patching import check_flags

__all__ = ["OgiveConfig"]


@register_quantization_config(_hugging_face.METHOD)
class OgiveConfig(QuantizationConfigMixin):
    """For `from_pretrained`'s `quantization_config`. The options are `ogive.torch.quantize`'s."""

    def __init__(
        self, *, skip: Iterable[str] = (), fast: bool = False, skip_padding: bool = False
    ) -> None:
        check_flags(fast=fast, skip_padding=skip_padding)
        self.quant_method: Any = _hugging_face.METHOD
        self.version, self.skip = _hugging_face.VERSION, _quantize.names_to_skip(skip)
        self.fast, self.skip_padding = fast, skip_padding

    def options(self) -> dict[str, Any]:
        return {"skip": self.skip, "fast": self.fast, "skip_padding": self.skip_padding}

    @classmethod
    def from_dict(cls, config_dict: Any, return_unused_kwargs: bool = False, **kwargs: Any) -> Any:
        options = {name: value for name, value in config_dict.items() if name != "quant_method"}
        if (version := options.pop("version", 1)) > _hugging_face.VERSION:
            raise ValueError(f"the checkpoint is in version {version}, which needs a newer Ogive")
        return super().from_dict(options, return_unused_kwargs, **kwargs)  # type: ignore[no-untyped-call]


class _Quantize(ConversionOps):
    """Converts a float weight as soon as it has been read."""

    def __init__(self, matrices: dict[str, Matrix], unchecked: set[str]) -> None:
        self.matrices, self.unchecked = matrices, unchecked

    def convert(self, input_dict: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        results = {}
        for name, value in input_dict.items():
            tensor, matrix = value[0] if isinstance(value, list) else value, self.matrices.get(name)
            if matrix is not None and tensor.shape == matrix.shape and tensor.is_cpu:
                tensor = quantize_matrix(tensor, matrix._replace(dtype=tensor.dtype)).as_parameter()
            elif tensor.ndim != 1:  # a wrong shape is for the loader to report or ignore
                self.unchecked.discard(name)
            results[name] = tensor
        return results


@register_quantizer(_hugging_face.METHOD)
class OgiveQuantizer(HfQuantizer):
    quantization_config: OgiveConfig

    def validate_environment(self, *_: Any, device_map: Any = None, **__: Any) -> None:
        places = device_map.values() if isinstance(device_map, dict) else [device_map]
        if any(place not in (None, "auto") and str(place) != "cpu" for place in places):
            raise ValueError(f"Ogive's int8 weights run on the CPU alone, not on {device_map}")

    def update_device_map(self, device_map: Any) -> Any:
        return None if device_map is None else {"": "cpu"}

    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        layers, skip = _quantize.convertible(model), self.quantization_config.skip
        chosen = {} if self.pre_quantized else _quantize.choose(model, skip)[0]
        tied = {name for pair in model.all_tied_weights_keys.items() for name in pair}
        self._keys: set[str] = set()
        self._to_quantize: dict[str, Matrix] = {}
        for path, layer in model.named_modules(remove_duplicate=False):
            if layer in layers:
                key = f"{path}.weight"
                self._keys.add(key)
                if layer in chosen and key not in tied:  # a tied one waits for its floats
                    self._to_quantize[key] = layers[layer]
                receive = functools.partial(_receive, model, layer, key, layers[layer])
                vars(layer)["register_parameter"] = receive

    def param_needs_quantization(self, model: Any, param_name: str, **_: Any) -> bool:
        """This also turns off the loader's check of the shape, which `_receive` makes instead."""
        return param_name in self._keys

    def get_quantize_ops(self) -> ConversionOps:
        return _Quantize(self._to_quantize, self._keys)

    def update_weight_conversions(self, weight_conversions: Any, model: Any) -> Any:
        """A quantised model is saved in its own layout, so no step may rearrange its own keys."""
        keys = list(model.state_dict()) if self.pre_quantized else []
        return [
            step
            for step in weight_conversions
            if not isinstance(step, WeightConverter)
            or not any(map(step.compiled_sources.search, keys))
        ]

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> None:
        for module in model.modules():
            vars(module).pop("register_parameter", None)
        config = self.quantization_config
        if self.pre_quantized and not any(map(is_int8, model.modules())):
            warnings.warn(
                "the config names Ogive, but no weight is int8. Was an older model.safetensors "
                "left beside the shards?",
                stacklevel=2,
            )
        if self.pre_quantized:
            _hugging_face.mark(model, **config.options())
            encoders = _padding.encoders(model) if config.skip_padding else []
            _quantize.finish(model, config.fast, encoders, 0)
        else:
            ogive.torch.quantize(model, **config.options(), progress=False)

    def is_serializable(self) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


def _receive(model: Any, layer: Any, key: str, matrix: Matrix, name: str, value: Tensor) -> None:
    """Takes the place of a layer's `register_parameter` while the model loads."""
    if name == "weight" and value.ndim == 1:
        # Unless the configuration named Ogive, the bytes have been converted to floats.
        try:
            value = open_stored(value.to(torch.uint8), matrix).as_parameter()
        except ValueError as error:
            raise ValueError(f"{key} cannot be loaded: {error}") from None
        value._is_hf_initialized = True
        model.all_tied_weights_keys.pop(key, None)  # it has weights of its own
    if name == "weight" and value.shape != matrix.shape:
        raise ValueError(f"{key} has shape {tuple(value.shape)}, but the model's is {matrix.shape}")
    if isinstance(value, Int8Weight):
        convert(layer, value)
    else:
        type(layer).register_parameter(layer, name, value)
