"""The feed-forward block in int8, beside ONNX Runtime's, oneDNN's and our own float32."""

import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

import ogive
from ogive import _core
from ogive.cli import bench_ffn
from ogive.cli._report import Cell, print_table
from ogive.cli._timing import race
from ogive.cli.bench import Settings
from ogive.cli.bench_ffn import Block, Forward, Layer

_BLOCKS = bench_ffn._BLOCKS[:2]
# A call runs several blocks in turn, each with its own weights: enough to fill the rotation, or to
# make this many tokens in all. The other contenders' turns then clear the cache.
_TOKENS_PER_CALL = 1024
_NBITS_BLOCK = 128
# The root mean square of the error, relative to that of the results. Above this, a contender has
# been set up wrongly. Our own result is held to what rounding to int8 explains.
_LARGEST_ERROR, _OUR_LARGEST_ERROR = 0.3, 0.03


def _matrices(layer: Layer) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in layer.items() if tensor.dim() == 2}


def _rounded(groups: Tensor) -> tuple[Tensor, Tensor]:
    """Symmetric codes, and a scale for each run along the last axis."""
    scales = groups.abs().amax(-1) / 127
    return (groups / scales[..., None]).round().to(torch.int8), scales


def _in_turn(forwards: Sequence[Forward]) -> Forward:
    def forward(x: Any) -> Any:
        for each in forwards:
            y = each(x)
        return y

    return forward


def _ogive(layer: Layer) -> tuple[Forward, Forward]:
    """The block, and a loop that only reads its weights."""
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in layer.items()}
    weights = {name: ogive.quantize_weight(arrays[name], "out_in") for name in _matrices(layer)}

    def read(_: object) -> None:
        for weight in weights.values():
            _core.peak_reading(weight.data.view(np.float32))

    activation = "silu" if "gate" in layer else "gelu"
    arrays |= weights
    return functools.partial(ogive.ffn, activation, **arrays), read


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

    def forward(x: Tensor) -> Any:
        tokens = quantized(x)
        if "gate" in layer:
            hidden = linear(tokens, "gate", "swish").mul_(linear(tokens, "up"))
        else:
            hidden = linear(tokens, "up", "gelu")
        return linear(quantized(hidden), "down")

    return forward


# An ONNX Runtime operator for a weight and a bias: its name, its attributes, and its inputs but x.
Product = tuple[str, dict[str, int], list[Tensor | None]]


def _dynamic(weight: Tensor, bias: Tensor | None) -> Product:
    """What a session makes of onnxruntime.quantization.quantize_dynamic(per_channel=True)."""
    codes, scales = _rounded(weight)
    zero_points = torch.zeros(len(scales), dtype=torch.int8)
    return "DynamicQuantizeMatMul", {}, [codes.T.contiguous(), scales, zero_points, bias]


def _nbits(weight: Tensor, bias: Tensor | None) -> Product:
    codes, scales = _rounded(weight.unflatten(1, (-1, _NBITS_BLOCK)))
    outputs, inputs = weight.shape
    sizes = {"K": inputs, "N": outputs, "bits": 8, "block_size": _NBITS_BLOCK, "accuracy_level": 4}
    return "MatMulNBits", sizes, [codes.view(torch.uint8) ^ 128, scales, None, None, bias]


def _onnx_runtime(
    layer: Layer, count: int, threads: int, product: Callable[[Tensor, Tensor | None], Product]
) -> Forward:
    """One session that holds the block and `count` - 1 others like it."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []
    products = {name: product(w, layer.get(f"{name}_bias")) for name, w in _matrices(layer).items()}

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        name, domain = f"node{len(nodes)}", "" if operator == "Mul" else "com.microsoft"
        nodes.append(onnx.helper.make_node(operator, inputs, [name], domain=domain, **attributes))
        return name

    def constant(tensor: Tensor | None, shift: int) -> str:
        if tensor is None:
            return ""
        array = np.roll(tensor.numpy(), shift)  # a session would keep one copy of equal weights
        constants.append(onnx.numpy_helper.from_array(array, f"constant{len(constants)}"))
        return constants[-1].name

    def block(index: int, x: str) -> str:
        def linear(x: str, name: str) -> str:
            operator, attributes, tensors = products[name]
            return node(operator, x, *(constant(t, index) for t in tensors), **attributes)

        if "gate" not in layer:
            return linear(node("Gelu", linear(x, "up")), "down")
        gate = node("QuickGelu", linear(x, "gate"), alpha=1.0)
        return linear(node("Mul", gate, linear(x, "up")), "down")

    inputs = [f"x{index}" for index in range(count)]
    values = (
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
        for names in (inputs, list(itertools.starmap(block, enumerate(inputs))))
    )
    opsets = [onnx.helper.make_opsetid(*opset) for opset in (("", 21), ("com.microsoft", 1))]
    graph = onnx.helper.make_graph(nodes, "blocks", next(values), next(values), constants)
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls alone
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda x: session.run(None, dict.fromkeys(inputs, x))[0]


def _contenders(layer: Layer, count: int, threads: int) -> dict[str, Forward]:
    """Each runs `count` blocks on a NumPy array."""
    ours, readers = zip(*(_ogive(layer) for _ in range(2 * count)), strict=True)
    floats = ({name: tensor.clone() for name, tensor in layer.items()} for _ in range(count))
    contenders = {
        "Ogive": _in_turn(ours[:count]),
        "reading": _in_turn(readers[count:]),
        "float32": _in_turn([bench_ffn._ogive(copy) for copy in floats]),
        "ORT dynamic": _onnx_runtime(layer, count, threads, _dynamic),
        "MatMulNBits": _onnx_runtime(layer, count, threads, _nbits),
    }
    if "onednn" in torch.backends.quantized.supported_engines:
        rounded = {name: _rounded(weight) for name, weight in _matrices(layer).items()}
        blocks = _in_turn([_onednn(layer, rounded) for _ in range(count)])
        contenders["oneDNN"] = lambda x: blocks(torch.from_numpy(x))
    return contenders


_PEERS = ("float32", "ORT dynamic", "oneDNN", "MatMulNBits")


def _measure(layer: Layer, forwards: dict[str, Forward], tokens: int, seconds: float) -> list[Any]:
    """The seconds for a call of each contender, and its error."""
    x = torch.randn(tokens, layer["up"].shape[1])
    truth = bench_ffn._eager(layer)(x[:16])
    errors: dict[str, float] = {}

    def call(name: str) -> None:
        y = forwards[name](x.numpy())
        if name in errors or y is None:
            return
        errors[name] = error = float((torch.as_tensor(y[:16]) - truth).norm() / truth.norm())
        if not error <= (_OUR_LARGEST_ERROR if name == "Ogive" else _LARGEST_ERROR):
            raise RuntimeError(f"{name} is off by {error:.2g} of the results' size")

    # Each contender's first call, which is never timed, checks its result.
    calls = {name: functools.partial(call, name) for name in forwards}
    return [race(calls, seconds, 3, bench_ffn._settled, warm_each_turn=False), errors]


def _rows(settings: Settings, block: Block) -> Iterator[list[Cell]]:
    layer = functools.cache(lambda: bench_ffn._random_layer(block, "float32"))
    contenders = functools.lru_cache(1)(lambda *shape: _contenders(layer(), *shape))
    weights = (3 if block.gated else 2) * block.width * block.hidden
    for threads, tokens in itertools.product(bench_ffn._THREADS, bench_ffn._TOKENS):
        if not settings.wants(name := f"int8 {block.name}, {threads}t, {tokens} tokens"):
            continue
        ogive.set_num_threads(threads)
        torch.set_num_threads(threads)
        count = math.ceil(min(bench_ffn._ROTATION_BYTES / weights, _TOKENS_PER_CALL / tokens))
        times, errors = _measure(layer(), contenders(count, threads), tokens, settings.seconds)
        ours = times["Ogive"]
        yield [
            name,
            ours / count * 1e3,
            *(times[peer] / ours if peer in times else None for peer in _PEERS),
            f"{times['reading'] / ours:.0%}" if tokens == 1 else None,
            *(f"{errors[who]:.1%}" if who in errors else None for who in ("Ogive", *_PEERS[1:])),
        ]


@torch.inference_mode()
def int8(settings: Settings) -> None:
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "torch.quantize_per_tensor.* deprecated")
    header = ["Block, threads, tokens", "ms", *(f"x {peer}" for peer in _PEERS), "Of bandwidth"]
    print_table(
        f"The block in int8, against ONNX Runtime {onnxruntime.__version__} "
        f"and the oneDNN of PyTorch {torch.__version__}",
        header + [f"Error of {who}" for who in ("Ogive", *_PEERS[1:])],
        [row for block in _BLOCKS for row in _rows(settings, block)],
    )
