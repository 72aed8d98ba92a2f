"""A linear layer and the block, beside PyTorch and oneDNN, with weights that come from memory."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import ogive
from ogive._bench import _loops
from ogive._bench.runner import THREADS, Cells, Row, Table, against, check, use_threads, worst_error
from ogive._bench.timing import Contender, race, settled_clock
from ogive.torch._int8_weight import as_array

# Each contender walks through this many bytes of weights before it meets the same ones again.
ROTATION_BYTES = 256 << 20
# The error allowed, relative to the root mean square of the results.
_TOLERANCE = {"float32": 2e-5, "bfloat16": 4e-2, "float16": 5e-3}

# By the names that ogive.ffn uses. A matrix is indexed [out, in], however it lies in memory.
Layer = dict[str, Tensor]
Forward = Callable[[Any], Any]


class Block(NamedTuple):
    """Gated with SiLU and no biases, or plain with GELU and biases, or `up` and its bias alone."""

    width: int
    hidden: int
    matrices: tuple[str, ...] = ("up", "down")
    in_out: bool = False

    def random_layer(self, dtype: str) -> Layer:
        layer = {}
        for name in self.matrices:
            shape = (self.width, self.hidden) if name == "down" else (self.hidden, self.width)
            weight = torch.randn(shape) / math.sqrt(shape[1])
            layer[name] = weight.T.contiguous().T if self.in_out else weight
            if "gate" not in self.matrices:
                layer[f"{name}_bias"] = torch.randn(shape[0]) / 10
        return {name: tensor.to(getattr(torch, dtype)) for name, tensor in layer.items()}

    @property
    def weights(self) -> int:
        return len(self.matrices) * self.width * self.hidden


BLOCKS = {
    "768x3072": Block(768, 3072),
    "gated 2048x5632": Block(2048, 5632, ("gate", "up", "down")),
    "in_out 768x3072": Block(768, 3072, in_out=True),
    "linear 768x768": Block(768, 768, ("up",)),
    "linear in_out 768x2304": Block(768, 2304, ("up",), in_out=True),
}


def block_rows(kind: str, blocks: Mapping[str, Block], row: Callable[..., Cells]) -> dict[str, Row]:
    return {
        f"{kind} {name}, {threads}t, {tokens} tokens": partial(row, blocks[name], threads, tokens)
        for name, threads, tokens in itertools.product(blocks, THREADS, (1, 16, 128, 2048))
    }


def matrices(layer: Layer) -> Layer:
    return {name: tensor for name, tensor in layer.items() if tensor.dim() == 2}


def ours(layer: Layer) -> Forward:
    arrays = {name: as_array(tensor) for name, tensor in layer.items()}
    if "down" not in layer:
        return partial(ogive.linear, weight=arrays["up"], stored="out_in", bias=arrays["up_bias"])
    return partial(ogive.ffn, "silu" if "gate" in layer else "gelu", stored="out_in", **arrays)


def eager(layer: Layer, x: Tensor) -> Tensor:
    up = F.linear(x, layer["up"], layer.get("up_bias"))
    if "down" not in layer:
        return up
    hidden = F.silu(F.linear(x, layer["gate"])) * up if "gate" in layer else F.gelu(up)
    return F.linear(hidden, layer["down"], layer.get("down_bias"))


def _has_onednn(dtype: str) -> bool:
    asks = {"bfloat16": "_is_mkldnn_bf16_supported", "float16": "_is_mkldnn_fp16_supported"}
    return torch._C._has_mkldnn and (dtype == "float32" or getattr(torch.ops.mkldnn, asks[dtype])())


def _onednn(layer: Layer, tokens: int) -> Forward:
    """What torch.compile makes of a frozen block: packed weights, and fused element-wise steps."""
    linear, pack = torch.ops.mkldnn._linear_pointwise, torch.ops.mkldnn._reorder_linear_weight
    packed = {name: pack(weight.contiguous(), tokens) for name, weight in matrices(layer).items()}

    def forward(x: Tensor) -> Any:
        if "down" not in layer:
            return linear.default(x, packed["up"], layer["up_bias"], "none", [], "")
        if "gate" in layer:
            gate = linear.default(x, packed["gate"], None, "swish", [], "")
            hidden = linear.binary(x, gate, packed["up"], None, "mul")
        else:
            hidden = linear.default(x, packed["up"], layer["up_bias"], "gelu", [], "none")
        return linear.default(hidden, packed["down"], layer.get("down_bias"), "none", [], "")

    return forward


def reader(arrays: Sequence[Any]) -> Forward:
    """A loop that only reads the weights."""
    flat = [array.ravel("K").view("uint8") for array in arrays]
    return lambda _: _loops.read_bytes(flat)


def _rotating(forwards: Sequence[Forward], x: Any) -> Contender:
    turns = itertools.cycle(forwards)
    return lambda: next(turns)(x)


@functools.lru_cache(1)
def _copies(block: Block, dtype: str) -> list[Layer]:
    layer = block.random_layer(dtype)
    count = 3 * math.ceil(ROTATION_BYTES / (block.weights * layer["up"].itemsize))
    return [{name: tensor.clone() for name, tensor in layer.items()} for _ in range(count)]


@torch.inference_mode()
def _row(dtype: str, block: Block, threads: int, tokens: int, seconds: float) -> Cells:
    use_threads(threads)
    layers = _copies(block, dtype)
    x = torch.randn(tokens, block.width).to(getattr(torch, dtype))
    truth = eager({name: t.double() for name, t in layers[0].items()}, x[-16:].double()).numpy()
    # Those that share the weights get a third of the layers each, so none warms another's cache.
    calls: dict[str, Any] = {
        "Ogive": _rotating([ours(layer) for layer in layers[0::3]], as_array(x)),
        "PyTorch": _rotating([partial(eager, layer) for layer in layers[1::3]], x),
    }
    if _has_onednn(dtype):
        calls["oneDNN"] = _rotating([_onednn(layer, tokens) for layer in layers[0::3]], x)
    for name, call in calls.items():
        result = (call() if name == "Ogive" else as_array(call()))[-16:].astype("float64")
        check(name, worst_error(result, truth, (truth**2).mean() ** 0.5), _TOLERANCE[dtype])
    readers = [reader([as_array(w) for w in matrices(layer).values()]) for layer in layers[2::3]]
    multiply: Any = partial(_loops.multiply_at_peak, dtype == "bfloat16")
    limits = {"read": _rotating(readers, x), "multiply": multiply}
    times = race(calls | limits, seconds, stopwatch=settled_clock, warm_each_turn=False)
    peak = multiply() / times["multiply"]
    at_peak = 2 * tokens * block.weights / peak
    return {
        "ms": times["Ogive"] * 1e3,
        **against(times, "PyTorch", "oneDNN"),
        "Peak GFLOP/s": peak / 1e9,
        **{f"{name} of peak": f"{at_peak / times[name]:.0%}" for name in calls},
        "Ogive of bandwidth": f"{times['read'] / times['Ogive']:.0%}",
    }


def suite() -> Iterator[Table]:
    torch.manual_seed(0)
    for dtype in _TOLERANCE:
        title = f"Blocks and linear layers in {dtype}, against PyTorch {torch.__version__}"
        yield Table(title, "Block", block_rows(dtype, BLOCKS, partial(_row, dtype)))
    _copies.cache_clear()
