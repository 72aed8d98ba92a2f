"""The suite for CUDA, on PyTorch's tensors."""

import importlib
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

import ogive.torch
from ogive import _core
from ogive._bench.runner import TOLERANCE, Cells, Row, Table, against, check, worst_error
from ogive._bench.tensors import Function, step, stock_block
from ogive._bench.timing import Contender, race
from ogive._bench.workload import COLUMNS

_DEVICE = "cuda"
_TENSOR_BYTES = 256 * 2**20
_TOKENS = 16384
# The widths outside and inside, and whether it is gated.
_BLOCKS = {"BERT-base": (768, 3072, False), "TinyLlama": (2048, 5632, True)}
_PEERS = ("PyTorch eager", "torch.compile")
_TYPES = ("float32", "bfloat16")


class Form(NamedTuple):
    ours: Function
    formula: Function  # in PyTorch's operators
    cudnn: Function | None = None  # adds the formula to a graph
    inputs: int = 1
    traffic: float = 2  # the fewest tensors of an input's size that it can read and write
    trains: bool = False  # forward and then backward, with the last input as the gradient
    columns: int = COLUMNS
    types: tuple[str, ...] = _TYPES
    # What to compare, given a contender's results and the right ones.
    compared: Function = lambda results, _: results
    slack: float = 0  # beyond the type's tolerance


def _gated(name: str, gate: Tensor, up: Tensor) -> Any:
    return getattr(F, name)(gate) * up


def _gelu_grad(x: Tensor, grad: Tensor, bias_grad: bool = False) -> Any:
    x_grad = torch.ops.aten.gelu_backward(grad, x)
    return (x_grad, x_grad.sum(0)) if bias_grad else x_grad


def _clamped(packed: Tensor) -> Tensor:
    gate, up = packed[:, ::2].clamp(max=7), packed[:, 1::2].clamp(-7, 7)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


def _swiglu_to_fp8(gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    blocks = _gated("silu", gate, up).float().unflatten(1, (-1, 128))
    scales = blocks.abs().amax(2, keepdim=True) / 448
    return (blocks / scales).to(torch.float8_e4m3fn).flatten(1), scales.squeeze(2)


def _our_step(name: str, gate: Tensor, up: Tensor, grad: Tensor) -> Any:
    return ogive.gated(name, gate, up), *ogive.gated_backward(name, gate, up, grad)


def _their_step(formula: Function, *operands: Tensor) -> Any:
    leaves = [operand.detach().requires_grad_() for operand in operands[:-1]]
    return step(formula, leaves, leaves, operands[-1])


_swiglu, _geglu = partial(_gated, "silu"), partial(_gated, "gelu")
_gelu_tanh, _our_grad = partial(F.gelu, approximate="tanh"), partial(ogive.backward, "gelu")
_FORMS = {
    "gelu": Form(ogive.gelu, F.gelu, lambda g, x: g.gelu(x)),
    "gelu, fast": Form(partial(ogive.gelu, fast=True), F.gelu, lambda g, x: g.gelu(x)),
    "gelu_tanh": Form(ogive.gelu_tanh, _gelu_tanh, lambda g, x: g.gelu_approx_tanh(x)),
    "silu": Form(ogive.silu, F.silu, lambda g, x: g.swish(x)),
    "gelu backward": Form(_our_grad, _gelu_grad, lambda g, x, dy: g.gelu_backward(dy, x), 2, 3),
    "SwiGLU": Form(ogive.swiglu, _swiglu, lambda g, gate, up: g.mul(g.swish(gate), up), 2, 3),
    "GeGLU": Form(ogive.geglu, _geglu, lambda g, gate, up: g.mul(g.gelu(gate), up), 2, 3),
    "SwiGLU forward + backward": Form(partial(_our_step, "silu"), _swiglu, None, 3, 8, trains=True),
    "GeGLU forward + backward": Form(partial(_our_step, "gelu"), _geglu, None, 3, 8, trains=True),
    "gelu, precise": Form(partial(ogive.gelu, precise=True), F.gelu, types=("float32",)),
    "gelu backward + bias gradient of 768": Form(
        partial(_our_grad, bias_grad=True),
        partial(_gelu_grad, bias_grad=True),
        inputs=2,
        traffic=3,
        columns=768,
        # A sum's rounding errors grow as the root of its length.
        compared=lambda results, _: (results[0], results[1] / len(results[0]) ** 0.5),
    ),
    "gelu + dropout": Form(
        partial(ogive.gelu, dropout=0.1, seed=1),
        lambda x: F.dropout(F.gelu(x), 0.1),
        compared=lambda y, truth: torch.where((y == 0) | (truth == 0), truth, y),  # masks differ
    ),
    "clamped SwiGLU, interleaved": Form(
        partial(ogive.gated, "swish", layout="interleaved", beta=1.702, limit=7, up_offset=1),
        _clamped,
        traffic=1.5,
    ),
    "SwiGLU to fp8, with block scales": Form(
        partial(ogive.swiglu, dtype="float8_e4m3fn", scale="block"),
        _swiglu_to_fp8,
        inputs=2,
        traffic=2.5,
        types=("bfloat16",),
        compared=lambda results, _: results[0].float() * results[1].repeat_interleave(128, 1),
        slack=2**-3,  # a step of fp8
    ),
    "gelu, misaligned (general kernel)": Form(
        lambda x: ogive.gelu(x[:, 1:]), lambda x: F.gelu(x[:, 1:])
    ),
}


def _cudnn(build: Function, operands: Sequence[Tensor]) -> Contender | None:
    """None unless nvidia-cudnn-frontend is installed and has an engine for the graph."""
    if find_spec("cudnn") is None:
        return None
    cudnn = importlib.import_module("cudnn")
    y = torch.empty_like(operands[0])
    # Its pointwise engines want four axes, with the channels adjacent.
    *inputs, output = (t.view(1, -1, 1, COLUMNS).permute(0, 3, 1, 2) for t in (*operands, y))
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
    return lambda: (graph.execute(tensors, workspace), y)[1]


def _device_clock(contender: Contender, calls: int) -> float:
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    contender()  # keeps the device busy while the first timed call is launched
    start.record()
    for _ in range(calls):
        contender()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def _form_row(form: Form, dtype: str, seconds: float) -> Cells:
    """Each contender is checked against PyTorch's operators in float32."""
    torch.compiler.reset()
    element = getattr(torch, dtype)
    shape = (_TENSOR_BYTES // element.itemsize // form.columns, form.columns)
    operands = [1.5 * torch.randn(shape, dtype=element, device=_DEVICE) for _ in range(form.inputs)]
    peers = [form.formula, torch.compile(form.formula, dynamic=False)]
    peers = [partial(_their_step, peer) if form.trains else peer for peer in peers]
    functions = zip(("Ogive", *_PEERS), (form.ours, *peers), strict=True)
    calls: dict[str, Contender] = {name: partial(each, *operands) for name, each in functions}
    if form.cudnn and (cudnn := _cudnn(form.cudnn, operands)):
        calls["cuDNN"] = cudnn
    reference = peers[0](*(operand.float() for operand in operands))
    for name, call in calls.items():
        results, truths = form.compared(call(), reference), form.compared(reference, reference)
        for result, truth in zip(tree_leaves(results), tree_leaves(truths), strict=True):
            check(name, worst_error(result, truth), TOLERANCE[dtype] + form.slack)
    x, y = operands[0], torch.empty_like(operands[0])
    floors: dict[str, Contender] = {
        "Copy": partial(y.copy_, x),
        "ReLU": partial(ogive.relu, x, out=y),
        "their ReLU": partial(torch.clamp_min, x, 0, out=y),
    }
    speeds = {
        name: (2 if name in floors else form.traffic) * x.nbytes / time / 1e9
        for name, time in race(calls | floors, seconds, stopwatch=_device_clock).items()
    }
    speeds["ReLU"] = max(speeds["ReLU"], speeds.pop("their ReLU"))
    ratios = {f"x {name}": speeds["Ogive"] / speeds[name] for name in ("Copy", "ReLU", *_PEERS)}
    return {**dict.fromkeys(("Ogive", "Copy", "ReLU", *_PEERS, "cuDNN")), **speeds, **ratios}


def _block_row(width: int, hidden: int, gated: bool, seconds: float) -> Cells:
    torch.compiler.reset()
    place: dict[str, Any] = {"device": _DEVICE, "dtype": torch.bfloat16}
    activation = "silu" if gated else "gelu"
    ours = ogive.torch.FeedForward(width, hidden, activation, gated=gated, bias=not gated, **place)
    stock = partial(stock_block, ours)
    blocks: dict[str, Function] = {"Ogive": ours, _PEERS[0]: stock, _PEERS[1]: torch.compile(stock)}
    x = torch.randn(_TOKENS, width, requires_grad=True, **place)
    operands = [x], [x, *ours.parameters()], torch.randn_like(x)
    steps = {name: partial(step, block, *operands) for name, block in blocks.items()}
    for name, each in steps.items():
        for result, truth in zip(each(), steps["PyTorch eager"](), strict=True):
            check(name, worst_error(result, truth, truth.abs().max()), TOLERANCE["bfloat16"])
    times = race(steps, seconds, stopwatch=_device_clock)
    return {**{name: 1e3 * time for name, time in times.items()}, **against(times, *_PEERS)}


def suite() -> Iterator[Table]:
    _core.check_cuda()
    if not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch {torch.__version__} finds no GPU")
    torch.manual_seed(0)
    note = "" if find_spec("cudnn") else " cuDNN needs nvidia-cudnn-frontend to be installed."
    rows: dict[str, Row] = {
        f"{name}, {dtype}": partial(_form_row, form, dtype)
        for dtype in _TYPES
        for name, form in _FORMS.items()
        if dtype in form.types
    }
    title = f"256 MB tensors on {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}"
    yield Table(f"{title}, in GB/s of the bytes that each form must move.{note}", "Form", rows)
    rows = {f"FeedForward step, {name}": partial(_block_row, *b) for name, b in _BLOCKS.items()}
    yield Table(f"Forward and backward on {_TOKENS} tokens of bfloat16, in ms.", "Block", rows)
