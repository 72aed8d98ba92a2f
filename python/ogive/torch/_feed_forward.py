"""The feed-forward block as a module."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting
from torch.utils.checkpoint import checkpoint

from ogive.torch import _block, _route
from ogive.torch._kernels import is_dense
from ogive.torch._modules import Configured
from ogive.torch._private import is_hooked, is_transformed

# Enough for the matrix products to run at full speed on a CPU.
_CHUNK_TOKENS = 1024

_LINEAR_FORWARD = nn.Linear.forward


def _check_positive(**sizes: object) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int) or isinstance(size, bool) or size < 1:
            raise ValueError(f"{name} must be a positive integer, not {size!r}")


def gated_width(hidden_features: int, multiple_of: int = 1) -> int:
    """The width at which a gated block has as many weights as a plain one of `hidden_features`.

    That is two thirds of it, here rounded down and then up to a multiple of `multiple_of`.
    """
    _check_positive(hidden_features=hidden_features, multiple_of=multiple_of)
    return -(-max(2 * hidden_features // 3, 1) // multiple_of) * multiple_of


class FeedForward(Configured):
    """down(act(up(x))) or, if `gated`, down(act(gate(x)) * up(x)), where each is an `nn.Linear`.

    The hidden width defaults to four times the input's or, if gated, to the `gated_width` of that.
    Backward needs only x and the pre-activations. With `recompute` it needs x alone, and both
    passes take `chunk_tokens` tokens at a time. The other keywords are the activation's.
    """

    _named = False

    def __init__(
        self,
        in_features: int,
        hidden_features: int | None = None,
        activation: str = "gelu",
        *,
        gated: bool = False,
        out_features: int | None = None,
        bias: bool = True,
        recompute: bool = False,
        chunk_tokens: int | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        if "layout" in options:
            raise TypeError("FeedForward takes no layout: its gate and up are separate layers")
        if options.get("precise"):
            raise TypeError("precise is for an activation's plain value, and not for FeedForward")
        if chunk_tokens is not None and not recompute:
            raise ValueError("chunk_tokens applies only with recompute=True")
        super().__init__(activation, options, gated)
        _check_positive(in_features=in_features)
        if hidden_features is None:
            hidden_features = gated_width(4 * in_features, 8) if gated else 4 * in_features
        out_features = in_features if out_features is None else out_features
        self.recompute = recompute
        self.chunk_tokens = _CHUNK_TOKENS if chunk_tokens is None else chunk_tokens
        _check_positive(
            hidden_features=hidden_features,
            out_features=out_features,
            chunk_tokens=self.chunk_tokens,
        )
        linear = partial(nn.Linear, bias=bias, device=device, dtype=dtype)
        self.gate = linear(in_features, hidden_features) if gated else None
        self.up = linear(in_features, hidden_features)
        self.down = linear(hidden_features, out_features)

    def forward(self, x: Tensor) -> Tensor:
        # torch.func cannot recompute, and chunks would tie an exported graph to one length.
        # Nor can PyTorch 2.10 when it compiles, and its is_exporting is then true.
        recompute = self.recompute and torch.is_grad_enabled() and isinstance(x, Tensor)
        recompute = recompute and not is_transformed() and not is_exporting()
        if self._must_call_layers(x):  # once each, since a sharded one gathers its weight
            if not recompute:
                return self._by_layer(x)
            y: Tensor = checkpoint(self._by_layer, x, use_reentrant=False)
            return y
        if not recompute or x.ndim < 2 or x.shape[:-1].numel() <= self.chunk_tokens:
            return self._block(x, recompute)
        chunks = x.flatten(0, -2).split(self.chunk_tokens)
        y = torch.cat([self._block(chunk, recompute=True) for chunk in chunks])
        return y.unflatten(0, x.shape[:-1])  # type: ignore[no-any-return]

    def _must_call_layers(self, x: Tensor) -> bool:
        """Whether a layer has been wrapped, sharded, quantised or hooked."""
        layers = [layer for layer in (self.gate, self.up, self.down) if layer is not None]
        return (
            not is_dense(x)
            or any(
                type(layer) != nn.Linear  # noqa: E721 (a patched layer's class equals its own)
                or is_hooked(layer)
                or not is_dense(layer.weight)
                for layer in layers
            )
            or nn.Linear.forward is not _LINEAR_FORWARD
        )

    def _block(self, x: Tensor, recompute: bool) -> Tensor:
        gate, up, down = self.gate, self.up, self.down
        gate_weight, gate_bias = (None, None) if gate is None else (gate.weight, gate.bias)
        weights = _block.Weights(gate_weight, up.weight, down.weight, gate_bias, up.bias, down.bias)
        form = self._current_form()
        run = _block.recomputed if recompute else _block.feed_forward
        return run(x, weights, _route.draw_seed(form), form)

    def _by_layer(self, x: Tensor) -> Tensor:
        operands = (self.up(x),) if self.gate is None else (self.gate(x), self.up(x))
        y: Tensor = self.down(_route.activate(self._current_form().flushing(), *operands))
        return y

    def _keywords(self) -> dict[str, Any]:
        recompute = {"recompute": True, "chunk_tokens": self.chunk_tokens} if self.recompute else {}
        return {**super()._keywords(), **recompute}
