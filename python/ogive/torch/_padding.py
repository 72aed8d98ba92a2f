"""`skip_padding`: the int8 layers of known encoders do no work for padded tokens.

In these encoders, tokens meet only in attention, which gives a masked token a weight of exactly
zero. So no real token can tell what the padded ones hold, as long as that is finite.
"""

import contextvars
import functools
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from ogive.torch import _private
from ogive.torch._code import own_class

# Each encoder's class, by the name of the file in transformers that defines it and its parts.
_ENCODERS = {
    f"transformers.models.{family}.modeling_{family}": name
    for family, name in {
        "bert": "BertModel",
        "roberta": "RobertaModel",
        "xlm_roberta": "XLMRobertaModel",
        "distilbert": "DistilBertModel",
        "mpnet": "MPNetModel",
        "modernbert": "ModernBertModel",
    }.items()
}
# The other modules that such an encoder may hold. Each takes one token at a time.
_PER_TOKEN = (nn.Linear, nn.Embedding, nn.LayerNorm, nn.Dropout, nn.Identity, nn.ModuleList)
_ACTIVATIONS = ("transformers.activations", nn.GELU.__module__)

#: For the call of an encoder that this thread is in: a byte for each token, and its layers.
_current: contextvars.ContextVar[tuple[Tensor, set[nn.Module]] | None]
_current = contextvars.ContextVar("ogive_padding", default=None)


def mask_for(layer: nn.Module, x: Any) -> Tensor | None:
    """Which tokens of a layer's input to compute, if not all of them. It is for eager calls."""
    mask, layers = _current.get() or (None, ())
    if mask is None or layer not in layers or type(x) is not Tensor or x.is_nested:
        return None
    return mask if x.shape[:-1] == mask.shape else None


def _why_not(encoder: nn.Module) -> str | None:
    config, file = vars(encoder)["config"], type(encoder).__module__
    if getattr(config, "is_decoder", False) or getattr(config, "add_cross_attention", False):
        return "it is a decoder, with a cache or cross-attention"
    for path, module in encoder.named_modules():
        kind = own_class(type(module))
        is_activation = kind.__module__ in _ACTIVATIONS and not any(
            name in kind.__name__ for name in ("Soft", "Attention", "GLU")
        )
        if "forward" in vars(module):
            return f"the forward of {path or 'the encoder'} has been replaced"
        if kind.__module__ != file and kind not in _PER_TOKEN and not is_activation:
            return f"{path} is a {kind.__name__}, which may mix tokens"
    return None


def encoders(model: nn.Module) -> list[nn.Module]:
    """Those in the model. Raises ValueError if there is none, or if one cannot skip padding."""
    found = []
    for path, module in model.named_modules():
        if _ENCODERS.get(type(module).__module__) == own_class(type(module)).__name__:
            if reason := _why_not(module):
                raise ValueError(f"{path or 'the model'} cannot skip padding: {reason}")
            found.append(module)
    if not found:
        names = ", ".join(_ENCODERS.values())
        raise ValueError(f"skip_padding is for {names}, but {type(model).__name__} holds none")
    return found


def _kept(encoder: nn.Module, mask: Any) -> tuple[Tensor, set[nn.Module]] | None:
    attention = vars(encoder)["config"]._attn_implementation
    if type(mask) is not Tensor or mask.ndim != 2 or not mask.is_cpu or mask.numel() == 0:
        return None
    kept = mask.detach().to(torch.bool).numpy().copy(order="C")
    if kept.all() or attention not in ("eager", "sdpa") or _why_not(encoder):
        return None
    # A row with no real token attends to its padding, and poolers read the first position.
    kept[~kept.any(1)] = kept[:, 0] = True
    return torch.from_numpy(kept.view("uint8")), set(encoder.modules())


@functools.cache
def _class(base: type[nn.Module]) -> Any:
    from ogive.torch._patching import classes

    place = list(inspect.signature(base.forward).parameters).index("attention_mask") - 1

    # Not a hook, since sentence-transformers calls `forward` itself.
    @functools.wraps(base.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if not _private.is_eager():
            return base.forward(self, *args, **kwargs)
        mask = args[place] if len(args) > place else kwargs.get("attention_mask")
        token = _current.set(_kept(self, mask))
        try:
            return base.forward(self, *args, **kwargs)
        finally:
            _current.reset(token)

    return classes.with_members(base, skip_padding_in, forward=forward)


def skip_padding_in(encoder: nn.Module) -> None:
    """Stored files name this."""
    encoder.__class__ = _class(own_class(type(encoder)))
