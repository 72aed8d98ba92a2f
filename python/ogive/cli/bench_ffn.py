"""A linear layer and the block, beside PyTorch and oneDNN, with weights that come from memory."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

import ogive
from ogive import _core
from ogive.cli._report import Cell, print_table
from ogive.cli._timing import Contender, race, wall_clock
from ogive.cli.bench import Settings

_TOKENS = (1, 16, 128, 2048)
_THREADS = (1, 2)
# Each contender walks through this many bytes of weights before it meets the same ones again.
_ROTATION_BYTES = 256 << 20
# OpenMP's threads spin for some milliseconds after PyTorch's turn, on cores that the next needs.
_SETTLE_SECONDS = 0.025
# The error allowed, relative to the root mean square of the results.
_TOLERANCE = {"float32": 2e-5, "bfloat16": 4e-2, "float16": 5e-3}


@dataclass(frozen=True)
class Block:
    name: str
    width: int
    hidden: int
    gated: bool  # with SiLU and no biases, or else with GELU and biases
    stored: Literal["out_in", "in_out"] = "out_in"
    first_layer_only: bool = False  # then with a bias and no activation


_BLOCKS = (
    Block("768x3072", 768, 3072, gated=False),
    Block("gated 2048x5632", 2048, 5632, gated=True),
    Block("in_out 768x3072", 768, 3072, gated=False, stored="in_out"),
    Block("linear 768x768", 768, 768, gated=False, first_layer_only=True),
    Block("linear in_out 768x2304", 768, 2304, gated=False, stored="in_out", first_layer_only=True),
)

# By the names that ogive.ffn uses. A matrix is indexed [out, in], however it lies in memory.
Layer = dict[str, Tensor]
Forward = Callable[[Any], Any]


def _random_layer(block: Block, dtype: str) -> Layer:
    shapes = {"up": (block.hidden, block.width), "down": (block.width, block.hidden)}
    if block.gated:
        shapes["gate"] = shapes["up"]
    if block.first_layer_only:
        del shapes["down"]
    layer = {}
    for name, (outputs, inputs) in shapes.items():
        weight = torch.randn(outputs, inputs) / math.sqrt(inputs)
        layer[name] = weight if block.stored == "out_in" else weight.T.contiguous().T
        if not block.gated:
            layer[f"{name}_bias"] = torch.randn(outputs) / 10
    return {name: tensor.to(getattr(torch, dtype)) for name, tensor in layer.items()}


def _array(tensor: Tensor) -> Any:
    bits = tensor.view(torch.int32 if tensor.itemsize == 4 else torch.int16)
    return bits.numpy().view(_core.numpy_dtype(tensor.dtype))


def _ogive(layer: Layer) -> Forward:
    arrays = {name: _array(tensor) for name, tensor in layer.items()}
    if "down" not in layer:
        weight, bias = arrays["up"], arrays["up_bias"]
        return functools.partial(ogive.linear, weight=weight, stored="out_in", bias=bias)
    activation = "silu" if "gate" in layer else "gelu"
    return functools.partial(ogive.ffn, activation, stored="out_in", **arrays)


def _eager(layer: Layer) -> Forward:
    def forward(x: Tensor) -> Tensor:
        up = functional.linear(x, layer["up"], layer.get("up_bias"))
        if "down" not in layer:
            return up
        if "gate" in layer:
            hidden = functional.silu(functional.linear(x, layer["gate"])) * up
        else:
            hidden = functional.gelu(up)
        return functional.linear(hidden, layer["down"], layer.get("down_bias"))

    return forward


def _has_onednn(dtype: str) -> bool:
    return torch._C._has_mkldnn and (
        dtype == "float32"
        or (dtype == "bfloat16" and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported()))
        or (dtype == "float16" and bool(torch.ops.mkldnn._is_mkldnn_fp16_supported()))
    )


def _onednn(layer: Layer, tokens: int) -> Forward:
    """What torch.compile makes of a frozen block: packed weights, and fused element-wise steps."""
    linear = torch.ops.mkldnn._linear_pointwise
    packed = {
        name: torch.ops.mkldnn._reorder_linear_weight(tensor.contiguous(), tokens)
        for name, tensor in layer.items()
        if tensor.dim() == 2
    }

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


def _reader(layer: Layer) -> Forward:
    matrices = [_array(tensor).ravel("K") for tensor in layer.values() if tensor.dim() == 2]

    def read(_: Tensor) -> None:
        for matrix in matrices:
            _core.peak_reading(matrix)

    return read


def _rotating(forwards: Sequence[Forward], x: Any) -> Contender:
    turns = itertools.cycle(forwards)
    return lambda: next(turns)(x)


def _settled(contender: Contender, calls: int) -> float:
    """Times calls once the contender has had the cores to itself for a while."""
    spent = wall_clock(contender, 1)
    if spent > 10 * _SETTLE_SECONDS:  # too long for the start to matter
        return spent * calls
    while spent < _SETTLE_SECONDS:
        spent += wall_clock(contender, 1)
    return wall_clock(contender, calls)


def _check(name: str, result: Any, truth: Tensor, tolerance: float) -> None:
    if not isinstance(result, Tensor):
        result = torch.from_numpy(result.astype("float32"))
    error = (result[-len(truth) :].double() - truth).abs().max() / truth.square().mean().sqrt()
    if not error <= tolerance:
        raise RuntimeError(f"{name} is off by {error:.2g} of the results' size")


def _measure(layers: list[Layer], dtype: str, tokens: int, seconds: float) -> list[Cell]:
    first = layers[0]
    x = torch.randn(tokens, first["up"].shape[1]).to(first["up"].dtype)
    truth = _eager({name: tensor.double() for name, tensor in first.items()})(x[-16:].double())
    # Those that share the weights get a part of the layers each, so none warms another's cache.
    contenders: dict[str, Contender] = {
        "Ogive": _rotating([_ogive(layer) for layer in layers[0::3]], _array(x)),
        "PyTorch": _rotating([_eager(layer) for layer in layers[1::3]], x),
    }
    if _has_onednn(dtype):
        contenders["oneDNN"] = _rotating([_onednn(layer, tokens) for layer in layers[0::3]], x)
    for name, contender in contenders.items():
        _check(name, contender(), truth, _TOLERANCE[dtype])
    contenders["reading"] = _rotating([_reader(layer) for layer in layers[2::3]], x)
    contenders["arithmetic"] = functools.partial(_core.peak_arithmetic, dtype)
    times = race(contenders, seconds, stopwatch=_settled, warm_each_turn=False)

    ours = times["Ogive"]
    peak = _core.peak_arithmetic(dtype) / times["arithmetic"]
    operations = 2 * tokens * sum(tensor.numel() for tensor in first.values() if tensor.dim() == 2)
    shares = {name: f"{operations / peak / time:.0%}" for name, time in times.items()}
    return [
        ours * 1e3,
        times["PyTorch"] / ours,
        times["oneDNN"] / ours if "oneDNN" in times else None,
        peak / 1e9,
        *(shares.get(name) for name in ("Ogive", "PyTorch", "oneDNN")),
        f"{times['reading'] / ours:.0%}",
    ]


def _rows(settings: Settings, block: Block, dtype: str) -> list[list[Cell]]:
    layers: list[Layer] = []
    rows: list[list[Cell]] = []
    for threads, tokens in itertools.product(_THREADS, _TOKENS):
        name = f"{dtype} {block.name}, {threads}t, {tokens} tokens"
        if not settings.wants(name):
            continue
        if not layers:
            layer = _random_layer(block, dtype)
            count = 3 * math.ceil(_ROTATION_BYTES / sum(t.nbytes for t in layer.values()))
            layers = [{key: t.clone() for key, t in layer.items()} for _ in range(count)]
        ogive.set_num_threads(threads)
        torch.set_num_threads(threads)
        rows.append([name, *_measure(layers, dtype, tokens, settings.seconds)])
    return rows


def ffn(settings: Settings) -> None:
    header = ["Block, threads, tokens", "ms", "x PyTorch", "x oneDNN", "Peak GFLOP/s"]
    header += ["Ogive of peak", "PyTorch of peak", "oneDNN of peak", "Ogive of bandwidth"]
    torch.manual_seed(0)
    with torch.inference_mode():
        for dtype in _TOLERANCE:
            print_table(
                f"Blocks and linear layers in {dtype}, against PyTorch {torch.__version__}",
                header,
                [row for block in _BLOCKS for row in _rows(settings, block, dtype)],
            )
