"""The benchmark suite for CUDA, on PyTorch's tensors."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import ogive
import ogive.torch
from ogive import _core
from ogive.cli._report import Cell, print_table
from ogive.cli._timing import Contender, race
from ogive.cli.bench import Settings

_DEVICE = "cuda"
_TENSOR_BYTES = 256 * 2**20
_COLUMNS = 4096
_TOKENS = 16384
# The name, the widths outside and inside, the activation and whether it is gated.
_BLOCKS = (("BERT-base", 768, 3072, "gelu", False), ("TinyLlama", 2048, 5632, "silu", True))
# Relative to max(1, |value|). Peers round more than once, yet float32's tells GELU's forms apart.
_TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 2**-5}
_PEERS = ("PyTorch eager", "torch.compile", "cuDNN")

Function = Callable[..., Any]


@dataclass(frozen=True)
class Row:
    name: str
    inputs: int
    traffic: float  # the fewest tensors that it can read and write
    ours: Function
    formula: Function  # in PyTorch's operators
    cudnn: Function | None = None  # adds the formula to a graph
    trains: bool = False  # forward and then backward, with the last input as the gradient
    columns: int = _COLUMNS
    dtype: torch.dtype | None = None  # the only one that it is for
    # What to compare, given a contender's results and the right ones.
    compared: Callable[[Any, Any], Any] = lambda results, _: results
    tolerance: float = 0  # where the type's own is too tight


def _geglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.gelu(gate) * up


def _swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def _bias_gradient(x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    x_grad = torch.ops.aten.gelu_backward(grad, x)
    return x_grad, x_grad.sum(0)


def _scale_sum(results: Any, _expected: Any) -> tuple[Tensor, Tensor]:
    """A sum's rounding errors grow as the root of its length."""
    return results[0], results[1] / len(results[0]) ** 0.5


def _fill_dropped(y: Tensor, expected: Tensor) -> Tensor:
    """Each contender draws its own mask."""
    return torch.where((y == 0) | (expected == 0), expected, y)


def _clamped(packed: Tensor) -> Tensor:
    gate, up = packed[:, ::2].clamp(max=7), packed[:, 1::2].clamp(-7, 7)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


def _swiglu_to_fp8(gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    blocks = _swiglu(gate, up).float().unflatten(1, (-1, 128))
    scales = blocks.abs().amax(2, keepdim=True) / 448
    return (blocks / scales).to(torch.float8_e4m3fn).flatten(1), scales.squeeze(2)


def _dequantise(results: Any, _expected: Any) -> Tensor:
    values: Tensor = results[0].float() * results[1].repeat_interleave(128, 1)
    return values


def _our_step(activation: str, gate: Tensor, up: Tensor, grad: Tensor) -> tuple[Any, ...]:
    return ogive.gated(activation, gate, up), *ogive.gated_backward(activation, gate, up, grad)


def _autograd_step(formula: Function, *operands: Tensor) -> tuple[Tensor, ...]:
    leaves = [operand.detach().requires_grad_() for operand in operands[:-1]]
    y = formula(*leaves)
    return y.detach(), *torch.autograd.grad(y, leaves, operands[-1])


_ROWS = (
    Row("gelu", 1, 2, ogive.gelu, functional.gelu, lambda g, x: g.gelu(x)),
    Row(
        "gelu, fast", 1, 2, partial(ogive.gelu, fast=True), functional.gelu, lambda g, x: g.gelu(x)
    ),
    Row(
        "gelu_tanh",
        1,
        2,
        ogive.gelu_tanh,
        lambda x: functional.gelu(x, approximate="tanh"),
        lambda g, x: g.gelu_approx_tanh(x),
    ),
    Row("silu", 1, 2, ogive.silu, functional.silu, lambda g, x: g.swish(x)),
    Row(
        "gelu backward",
        2,
        3,
        partial(ogive.backward, "gelu"),
        lambda x, grad: torch.ops.aten.gelu_backward(grad, x),
        lambda g, x, grad: g.gelu_backward(grad, x),
    ),
    Row("SwiGLU", 2, 3, ogive.swiglu, _swiglu, lambda g, gate, up: g.mul(g.swish(gate), up)),
    Row("GeGLU", 2, 3, ogive.geglu, _geglu, lambda g, gate, up: g.mul(g.gelu(gate), up)),
    Row("SwiGLU forward + backward", 3, 8, partial(_our_step, "silu"), _swiglu, trains=True),
    Row("GeGLU forward + backward", 3, 8, partial(_our_step, "gelu"), _geglu, trains=True),
    Row(
        "gelu, precise",
        1,
        2,
        partial(ogive.gelu, precise=True),
        functional.gelu,
        dtype=torch.float32,
    ),
    Row(
        "gelu backward + bias gradient of 768",
        2,
        3,
        partial(ogive.backward, "gelu", bias_grad=True),
        _bias_gradient,
        columns=768,
        compared=_scale_sum,
    ),
    Row(
        "gelu + dropout",
        1,
        2,
        partial(ogive.gelu, dropout=0.1, seed=1),
        lambda x: functional.dropout(functional.gelu(x), 0.1),
        compared=_fill_dropped,
    ),
    Row(
        "clamped SwiGLU, interleaved",
        1,
        1.5,
        partial(ogive.gated, "swish", layout="interleaved", beta=1.702, limit=7, up_offset=1),
        _clamped,
    ),
    Row(
        "SwiGLU to fp8, with block scales",
        2,
        2.5,
        partial(ogive.swiglu, dtype="float8_e4m3fn", scale="block"),
        _swiglu_to_fp8,
        dtype=torch.bfloat16,
        compared=_dequantise,
        tolerance=2**-3 + 2**-5,  # a step of fp8 more
    ),
    Row(
        "gelu, misaligned (general kernel)",
        1,
        2,
        lambda x: ogive.gelu(x[:, 1:]),
        lambda x: functional.gelu(x[:, 1:]),
    ),
)


def _cudnn(build: Function, operands: Sequence[Tensor]) -> Contender | None:
    """None unless nvidia-cudnn-frontend is installed and has an engine for the graph."""
    if find_spec("cudnn") is None:
        return None
    cudnn = importlib.import_module("cudnn")
    y = torch.empty_like(operands[0])
    # Its pointwise engines want four axes, with the channels adjacent.
    *inputs, output = (t.view(1, -1, 1, _COLUMNS).permute(0, 3, 1, 2) for t in (*operands, y))
    wide = cudnn.data_type.FLOAT
    stored = wide if y.dtype == torch.float32 else cudnn.data_type.BFLOAT16
    graph = cudnn.pygraph(io_data_type=stored, intermediate_data_type=wide, compute_data_type=wide)
    nodes = [graph.tensor_like(tensor) for tensor in inputs]
    result = build(graph, *nodes)
    result.set_output(True).set_data_type(stored)
    try:
        graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    except cudnn.cudnnGraphNotSupportedError:
        return None
    workspace = y.new_empty(max(1, graph.get_workspace_size()), dtype=torch.uint8)
    tensors = dict(zip((*nodes, result), (*inputs, output), strict=True))

    def execute() -> Tensor:
        graph.execute(tensors, workspace)
        return y

    return execute


def _check(what: str, results: Any, expected: Any, tolerance: float) -> None:
    if isinstance(results, Tensor):
        results, expected = [results], [expected]
    for got, wanted in zip(results, expected, strict=True):
        if not ((got - wanted).abs() <= tolerance * wanted.abs().clamp_min(1)).all():
            raise RuntimeError(f"wrong results from {what}")


def _contenders(row: Row, operands: Sequence[Tensor]) -> dict[str, Contender]:
    """Ogive and its peers, each checked against PyTorch's operators in float32."""
    torch.compiler.reset()
    eager, compiled = row.formula, torch.compile(row.formula, dynamic=False)
    if row.trains:
        eager, compiled = partial(_autograd_step, eager), partial(_autograd_step, compiled)
    functions = {"Ogive": row.ours, "PyTorch eager": eager, "torch.compile": compiled}
    contenders: dict[str, Contender] = {
        name: partial(function, *operands) for name, function in functions.items()
    }
    if row.cudnn and (contender := _cudnn(row.cudnn, operands)):
        contenders["cuDNN"] = contender
    dtype = operands[0].dtype
    reference = eager(*(operand.float() for operand in operands))
    expected = row.compared(reference, reference)
    for name, contender in contenders.items():
        results = row.compared(contender(), reference)
        what = f"{name} for {row.name} in {dtype}"
        _check(what, results, expected, row.tolerance or _TOLERANCE[dtype])
    return contenders


def _device_clock(contender: Contender, calls: int) -> float:
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    contender()  # keeps the device busy while the first timed call is launched
    start.record()
    for _ in range(calls):
        contender()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def _measure(settings: Settings, dtype: torch.dtype) -> Iterator[list[Cell]]:
    shape = (_TENSOR_BYTES // dtype.itemsize // _COLUMNS, _COLUMNS)
    torch.manual_seed(0)
    tensors = [1.5 * torch.randn(shape, dtype=dtype, device=_DEVICE) for _ in range(3)]
    x, y = tensors[0], torch.empty_like(tensors[0])
    floors: dict[str, Contender] = {
        "Copy": partial(y.copy_, x),
        "our ReLU": partial(ogive.relu, x, out=y),
        "their ReLU": partial(torch.clamp_min, x, 0, out=y),
    }
    for row in _ROWS:
        name = f"{row.name}, {str(dtype).removeprefix('torch.')}"
        if row.dtype not in (None, dtype) or not settings.wants(name):
            continue
        count = x.numel() // row.columns * row.columns
        operands = [tensor.view(-1)[:count].view(-1, row.columns) for tensor in tensors]
        contenders = _contenders(row, operands[: row.inputs])
        times = race(contenders | floors, settings.seconds, stopwatch=_device_clock)
        speed = {
            key: (2 if key in floors else row.traffic) * _TENSOR_BYTES / seconds / 1e9
            for key, seconds in times.items()
        }
        speed["ReLU"] = max(speed["our ReLU"], speed["their ReLU"])
        ratios = (speed["Ogive"] / speed[key] for key in ("Copy", "ReLU", *_PEERS[:2]))
        yield [name, *map(speed.get, ("Ogive", "Copy", "ReLU", *_PEERS)), *ratios]


def _training_step(block: Function, x: Tensor, grad: Tensor, weights: Sequence[Tensor]) -> Any:
    return torch.autograd.grad(block(x), [x, *weights], grad)


def _stock_block(block: Any, activation: Function, x: Tensor) -> Any:
    up = block.up(x)
    return block.down(activation(up) if block.gate is None else activation(block.gate(x)) * up)


def _measure_blocks(settings: Settings) -> Iterator[list[Cell]]:
    for model, width, hidden, activation, gated in _BLOCKS:
        name = f"FeedForward step, {model}"
        if not settings.wants(name):
            continue
        torch.compiler.reset()
        place: dict[str, Any] = {"device": _DEVICE, "dtype": torch.bfloat16}
        ours = ogive.torch.FeedForward(
            width, hidden, activation, gated=gated, bias=not gated, **place
        )
        stock = partial(_stock_block, ours, getattr(functional, activation))
        blocks: dict[str, Callable[..., Any]] = {"Ogive": ours, "PyTorch eager": stock}
        blocks["torch.compile"] = torch.compile(stock)
        x = torch.randn(_TOKENS, width, requires_grad=True, **place)
        operands = (x, torch.randn_like(x), list(ours.parameters()))
        steps = {key: partial(_training_step, block, *operands) for key, block in blocks.items()}
        expected = steps["PyTorch eager"]()
        for key, step in steps.items():
            for got, wanted in zip(step(), expected, strict=True):
                size = wanted.abs().max()
                _check(f"{key} for {name}", got / size, wanted / size, _TOLERANCE[x.dtype])
        times = race(steps, settings.seconds, stopwatch=_device_clock)
        ratios = (times[key] / times["Ogive"] for key in _PEERS[:2])
        yield [name, *(1e3 * seconds for seconds in times.values()), *ratios]


def cuda(settings: Settings) -> None:
    _core.check_cuda()
    if not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch {torch.__version__} finds no GPU")
    note = "" if find_spec("cudnn") else " cuDNN needs nvidia-cudnn-frontend to be installed."
    print_table(
        f"256 MB tensors on {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}. "
        f"GB/s of the bytes that each form must move, and then Ogive's ratio to each.{note}",
        ["Form", "Ogive", "Copy", "ReLU", *_PEERS, "/ copy", "/ ReLU", "/ eager", "/ compile"],
        (cells for dtype in _TOLERANCE for cells in _measure(settings, dtype)),
    )
    print_table(
        f"Forward and backward on {_TOKENS} tokens of bfloat16. Milliseconds, and then Ogive's "
        "speed as a ratio to each.",
        ["Block", "Ogive", *_PEERS[:2], "/ eager", "/ compile"],
        _measure_blocks(settings),
    )
