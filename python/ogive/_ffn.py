"""The transformer's feed-forward block."""

from typing import Any, Unpack

from numpy.typing import ArrayLike, NDArray

from ogive import _core
from ogive._linear import LinearOptions, QuantizedWeight, Stored
from ogive._types import Layout


class FfnOptions(LinearOptions, total=False):
    gate: ArrayLike | QuantizedWeight | None
    layout: Layout | None
    gate_bias: ArrayLike | None
    up_bias: ArrayLike | None
    down_bias: ArrayLike | None
    limit: float | None
    up_offset: float | None


def ffn(
    activation: str,
    x: ArrayLike,
    up: ArrayLike | QuantizedWeight,
    down: ArrayLike | QuantizedWeight,
    *,
    stored: Stored | None = None,
    out: NDArray[Any] | None = None,
    **options: Unpack[FfnOptions],
) -> NDArray[Any]:
    """The feed-forward block on the CPU, applied along the last axis of x.

        plain:  act(x @ up + up_bias) @ down + down_bias
        gated:  (act(x @ gate + gate_bias) * (x @ up + up_bias)) @ down + down_bias

    The matrices are all float or all quantised. The types, `stored` and `out` are as in `linear`.

    Further keywords:
        gate: makes the block gated.
        layout: says that `up` and `up_bias` hold the gate's outputs too, and where: "gate_first",
            "gate_second" or "interleaved".
        gate_bias, up_bias, down_bias: a value for each output of that matrix.
        mask: as in `linear`.
        fast, beta, alpha, slope, limit, up_offset: as in `gated`, with a single slope.
    """
    return _core.ffn(activation, x, up, down, stored, out, options)
