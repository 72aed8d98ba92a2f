"""The feed-forward block in int8, beside ONNX Runtime's, oneDNN's and our own float32."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx  # noqa: F401, so that the suite is refused at once without it
import onnxruntime
import torch
from torch import Tensor

import ogive
from ogive._bench import ffn, peers
from ogive._bench.ffn import Block, Forward, Layer, matrices
from ogive._bench.runner import Cells, Table, against, check, use_threads
from ogive._bench.tensors import rms_error
from ogive._bench.timing import race, settled_clock

_BLOCKS = {name: ffn.BLOCKS[name] for name in ("768x3072", "gated 2048x5632")}
_PEERS = ("float32", "ORT dynamic", "oneDNN", "MatMulNBits")
# A call runs several blocks in turn, each with its own weights: enough to fill the rotation, or to
# make this many tokens in all. The other contenders' turns then clear the cache.
_TOKENS_PER_CALL = 1024
_NBITS_BLOCK = 128
# Above the first error, a peer has been set up wrongly. Ours is held to what rounding explains.
_LARGEST_ERROR, _OUR_LARGEST_ERROR = 0.3, 0.03

# An ONNX Runtime operator with its attributes, and its inputs after x.
Product = tuple[str, list[Tensor | None]]


def _rounded(groups: Tensor) -> tuple[Tensor, Tensor]:
    """Symmetric codes, and a scale for each run along the last axis."""
    scales = groups.abs().amax(-1) / 127
    return (groups / scales[..., None]).round().to(torch.int8), scales


def _in_turn(forwards: Sequence[Forward]) -> Forward:
    return lambda x: [forward(x) for forward in forwards].pop()


def _onednn(layer: Layer, rounded: dict[str, tuple[Tensor, Tensor]]) -> Forward:
    """What torch.compile makes of a dynamically quantised block: one scale for each tensor."""
    packed = {}
    for name, (codes, scales) in rounded.items():
        zero_points = torch.zeros(len(scales), dtype=torch.int64)
        weights = torch.ops.onednn.qlinear_prepack(codes.clone(), None)
        packed[name] = weights, scales, zero_points, layer.get(f"{name}_bias")

    def quantized(x: Tensor) -> tuple[Tensor, float, int]:
        codes = torch.quantize_per_tensor_dynamic(x, torch.quint8, reduce_range=False)
        return codes.int_repr(), codes.q_scale(), codes.q_zero_point()

    def linear(x: tuple[Tensor, float, int], name: str, then: str = "none") -> Any:
        result: tuple[Any, ...] = 1.0, 0, torch.float32, then, [], "none" if then == "gelu" else ""
        return torch.ops.onednn.qlinear_pointwise.default(*x, *packed[name], *result)

    def forward(x: Any) -> Any:
        x = quantized(torch.from_numpy(x))
        if "gate" in layer:
            return linear(quantized(linear(x, "gate", "swish").mul_(linear(x, "up"))), "down")
        return linear(quantized(linear(x, "up", "gelu")), "down")

    return forward


def _dynamic(weight: Tensor, bias: Tensor | None) -> Product:
    """What a session makes of onnxruntime.quantization.quantize_dynamic(per_channel=True)."""
    codes, scales = _rounded(weight)
    zero_points = torch.zeros(len(scales), dtype=torch.int8)
    return "DynamicQuantizeMatMul", [codes.T.contiguous(), scales, zero_points, bias]


def _nbits(weight: Tensor, bias: Tensor | None) -> Product:
    codes, scales = _rounded(weight.unflatten(1, (-1, _NBITS_BLOCK)))
    sizes = f"N={len(weight)}, K={len(weight.T)}, block_size={_NBITS_BLOCK}"
    inputs = [codes.view(torch.uint8) ^ 128, scales, None, None, bias]
    return f"MatMulNBits<{sizes}, bits=8, accuracy_level=4>", inputs


def _onnx_runtime(layer: Layer, count: int, threads: int, make: Callable[..., Product]) -> Forward:
    """One session that holds the block and `count` - 1 others like it."""
    products = {name: make(w, layer.get(f"{name}_bias")) for name, w in matrices(layer).items()}
    constants = {}

    def linear(name: str, i: int, x: str) -> str:
        operator, tensors = products[name]
        names = ['""' if t is None else f"{name}{i}_{place}" for place, t in enumerate(tensors)]
        for key, tensor in zip(names, tensors, strict=True):
            if tensor is not None:
                constants[key] = np.roll(tensor.numpy(), i)  # or equal weights would be shared
        return f"{name}{i} = com.microsoft.{operator}({x}{i}, {', '.join(names)})"

    def block(i: int) -> str:
        middle = f"h{i} = com.microsoft.Gelu(up{i})"
        if "gate" in layer:
            silu = f"a{i} = com.microsoft.QuickGelu<alpha=1.0>(gate{i})"
            middle = f"{linear('gate', i, 'x')} {silu} h{i} = Mul(a{i}, up{i})"
        return f"{linear('up', i, 'x')} {middle} {linear('down', i, 'h')}"

    ends = (", ".join(f"float[?,?] {name}{i}" for i in range(count)) for name in ("x", "down"))
    graph = f"({next(ends)}) => ({next(ends)}) {{ {' '.join(map(block, range(count)))} }}"
    session = peers.onnx_session(graph, threads, **constants)
    return lambda x: session.run(None, {f"x{i}": x for i in range(count)})[0]


@functools.lru_cache(1)
def _contenders(block: Block, count: int, threads: int) -> tuple[Layer, dict[str, Forward]]:
    """A layer, and functions that each run `count` copies of it on a NumPy array."""
    layer = block.random_layer("float32")
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in layer.items()}
    copies = [
        {name: ogive.quantize_weight(arrays[name], "out_in") for name in block.matrices}
        for _ in range(2 * count)
    ]
    ours = functools.partial(ogive.ffn, "silu" if "gate" in layer else "gelu", **arrays)
    floats = ({name: tensor.clone() for name, tensor in layer.items()} for _ in range(count))
    forwards = {
        "Ogive": _in_turn([functools.partial(ours, **weights) for weights in copies[:count]]),
        "read": ffn.reader([q.data for weights in copies[count:] for q in weights.values()]),
        "float32": _in_turn([ffn.ours(each) for each in floats]),
        "ORT dynamic": _onnx_runtime(layer, count, threads, _dynamic),
        "MatMulNBits": _onnx_runtime(layer, count, threads, _nbits),
    }
    if "onednn" in torch.backends.quantized.supported_engines:
        rounded = {name: _rounded(weight) for name, weight in matrices(layer).items()}
        forwards["oneDNN"] = _in_turn([_onednn(layer, rounded) for _ in range(count)])
    return layer, forwards


@torch.inference_mode()
def _row(block: Block, threads: int, tokens: int, seconds: float) -> Cells:
    use_threads(threads)
    count = math.ceil(min(ffn.ROTATION_BYTES / block.weights, _TOKENS_PER_CALL / tokens))
    layer, forwards = _contenders(block, count, threads)
    x = torch.randn(tokens, block.width)
    calls = {name: functools.partial(forward, x.numpy()) for name, forward in forwards.items()}
    truth = ffn.eager(layer, x[:16])
    errors = {name: rms_error(call()[:16], truth) for name, call in calls.items() if name != "read"}
    for name, error in errors.items():
        check(name, error, _OUR_LARGEST_ERROR if name == "Ogive" else _LARGEST_ERROR)
    times = race(calls, seconds, 3, settled_clock, warm_each_turn=False)
    return {
        "ms": times["Ogive"] / count * 1e3,
        **against(times, *_PEERS),
        "Of bandwidth": f"{times['read'] / times['Ogive']:.0%}" if tokens == 1 else None,
        **{f"Error of {name}": f"{errors[name]:.1%}" for name in errors if name != "float32"},
    }


def suite() -> Iterator[Table]:
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "torch.quantize_per_tensor.* deprecated")
    versions = f"ONNX Runtime {onnxruntime.__version__} and PyTorch {torch.__version__}'s oneDNN"
    rows = ffn.block_rows("int8", _BLOCKS, _row)
    yield Table(f"The block in int8, against {versions}", "Block", rows)
    _contenders.cache_clear()
