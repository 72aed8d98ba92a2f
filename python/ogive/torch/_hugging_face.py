"""What lets Hugging Face's libraries save a quantised model. None of them is imported here."""

import inspect
from typing import Any, NoReturn

from torch import nn

#: The `quant_method` in a checkpoint's configuration, and the version of what it describes.
METHOD, VERSION = "ogive", 1

_CANNOT_LOAD = ("diffusers", "huggingface_hub")


def _is_from(library: str, value: object) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(value).__mro__)


def _configs(model: nn.Module) -> list[Any]:
    found = (vars(module).get("config") for module in model.modules())
    return [config for config in found if _is_from("transformers", config)]


def _quantization(config: Any) -> dict[str, Any]:
    """Its `quantization_config`, which may be an object, a dictionary or absent."""
    return dict(getattr(config, "quantization_config", None) or {})


def check_unquantized(model: nn.Module) -> None:
    """A configuration has room for one method."""
    for config in _configs(model):
        method = _quantization(config).get("quant_method", METHOD)
        if method != METHOD:
            name = getattr(method, "value", method)
            raise ValueError(f"the model is already quantised, by {name}")


def refuse_to_save(*_: object, **__: object) -> NoReturn:
    """Stored files name this."""
    raise RuntimeError(
        "this library's from_pretrained cannot read int8 weights: use ogive.torch.save_quantized"
    )


def check_saving() -> None:
    """Stops a `save_pretrained` from replacing float weights with a file that cannot be loaded.

    `quantize` cannot see a model around the part that it is given, so this looks up the stack.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "save_pretrained":
        frame = frame.f_back
    library = "" if frame is None else frame.f_globals.get("__name__", "").partition(".")[0]
    if library in _CANNOT_LOAD:
        refuse_to_save()
    if frame is not None and library == "transformers":
        model = frame.f_locals["self"]
        is_marked = _quantization(model.config).get("quant_method") == METHOD
        if not is_marked and not getattr(model, "peft_config", None):  # that saves adapters
            raise RuntimeError(
                f"this {type(model).__name__} has int8 weights, but its config does not say so. "
                "Call ogive.torch.quantize on the whole model, with skip=['*'] to convert no more"
            )


def mark(model: nn.Module, **options: object) -> None:
    """Makes `save_pretrained` write what `ogive.transformers` reads."""
    for config in _configs(model):
        config.quantization_config = {"quant_method": METHOD, "version": VERSION, **options}
    for module in (module for module in model.modules() if hasattr(module, "save_pretrained")):
        if _is_from("transformers", module):
            # Saving undoes the steps that loaded the model. Those that split, join or transpose
            # tensors would scramble the bytes, so only the renaming ones are kept.
            steps = vars(module).get("_weight_conversions") or []
            vars(module)["_weight_conversions"] = [s for s in steps if not hasattr(s, "operations")]
        elif module.save_pretrained.__module__.partition(".")[0] in _CANNOT_LOAD:
            vars(module)["save_pretrained"] = refuse_to_save  # before it deletes a config.json


def never_saved(model: nn.Module) -> set[nn.Module]:
    """The layers whose weight transformers leaves out of a checkpoint, and builds again."""
    found = set()
    for owner in model.modules():
        if keys := getattr(owner, "_keys_to_ignore_on_save", None):
            found |= {module for path, module in owner.named_modules() if f"{path}.weight" in keys}
    return found


def loaded_separately(model: nn.Module) -> set[nn.Module]:
    """The modules that sentence-transformers builds and loads itself, such as `Dense`."""
    found: set[nn.Module] = set()
    for module in model.modules():
        if _is_from("sentence_transformers", module) and hasattr(module, "save_torch_weights"):
            inside = set(module.modules())
            found |= set() if any(_is_from("transformers", m) for m in inside) else inside
    return found


def generation_configs(model: nn.Module) -> dict[str, Any]:
    """By the name of their module. `from_config` does not restore them."""
    found = {path: vars(m).get("generation_config") for path, m in model.named_modules()}
    return {path: config for path, config in found.items() if _is_from("transformers", config)}
