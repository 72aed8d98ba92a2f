"""A workload as PyTorch and ONNX Runtime compute it, into arrays that already exist."""

import functools
import importlib
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from ogive.cli._timing import Contender
from ogive.cli._workload import Array, Workload


@functools.cache
def _installed(name: str) -> Any:
    return importlib.import_module(name) if find_spec(name) else None


def versions() -> str:
    torch, runtime = _installed("torch"), _installed("onnxruntime")
    first = f"PyTorch {torch.__version__}" if torch else "PyTorch is not installed"
    if runtime and not _installed("onnx"):
        return f"{first}; ONNX Runtime is left out until the onnx package is installed"
    return f"{first}; ONNX Runtime {runtime.__version__ if runtime else 'is not installed'}"


def _is_plain(workload: Workload) -> bool:
    """Whether it is a form that the peers have operators for."""
    case = workload.case
    return set(case.options) <= {"fast", "precise"} and not (
        case.backward and (case.gated or case.bias)
    )


def _torch_operator(activation: str, backward: bool) -> Callable[..., object] | None:
    torch = _installed("torch")
    # The functions behind torch.nn.functional, which unlike most of its own take `out`.
    nn, aten = torch._C._nn, torch.ops.aten
    if backward:
        return {
            "gelu": aten.gelu_backward.grad_input,
            "gelu_tanh": functools.partial(aten.gelu_backward.grad_input, approximate="tanh"),
            "silu": aten.silu_backward.grad_input,
            "relu": functools.partial(aten.threshold_backward.grad_input, threshold=0),
        }.get(activation)
    return {
        "gelu": nn.gelu,
        "gelu_tanh": functools.partial(nn.gelu, approximate="tanh"),
        "silu": nn.silu,
        "mish": nn.mish,
        "elu": nn.elu,
        "relu": functools.partial(torch.clamp_min, min=0),
        "leaky_relu": nn.leaky_relu,
        "sigmoid": torch.sigmoid,
        "tanh": torch.tanh,
    }.get(activation)


def _tensor(array: Array) -> Any:
    torch = _installed("torch")
    return torch.from_numpy(array.view("uint8")).view(getattr(torch, array.dtype.name))


def pytorch(workload: Workload, threads: int) -> Contender | None:
    torch, case = _installed("torch"), workload.case
    if not torch or not _is_plain(workload):
        return None
    operator = _torch_operator(case.activation, case.backward)
    if operator is None:
        return None
    torch.set_num_threads(threads)
    x, *others = map(_tensor, workload.inputs)
    y = _tensor(workload.outputs[0])
    if case.backward:
        return functools.partial(operator, others[0], x, grad_input=y)
    bias = None if workload.bias is None else _tensor(workload.bias)

    def forward() -> None:
        operator(x if bias is None else torch.add(x, bias, out=y), out=y)
        if case.gated:
            y.mul_(others[0])

    return forward


# From `z` to `a`, in ONNX's text format. The runtime fuses what it can.
_ONNX_NODES = {
    "gelu": "a = Gelu(z)",
    "gelu_tanh": 'a = Gelu<approximate = "tanh">(z)',
    "silu": "s = Sigmoid(z) a = Mul(z, s)",
    "mish": "a = Mish(z)",
    "elu": "a = Elu(z)",
    "relu": "a = Relu(z)",
    "leaky_relu": "a = LeakyRelu(z)",
    "sigmoid": "a = Sigmoid(z)",
    "tanh": "a = Tanh(z)",
}
_ONNX_TYPES = {"float32": "float", "float16": "float16"}


def onnx_runtime(workload: Workload, threads: int) -> Contender | None:
    runtime, onnx, case = _installed("onnxruntime"), _installed("onnx"), workload.case
    if not (runtime and onnx and _is_plain(workload)) or case.backward or case.bias:
        return None
    if case.activation not in _ONNX_NODES or case.dtype not in _ONNX_TYPES:
        return None
    kind = f"{_ONNX_TYPES[case.dtype]}{list(workload.inputs[0].shape)}"
    inputs = dict(zip(("z", "up"), workload.inputs, strict=False))
    result, product = ("y", "y = Mul(a, up)") if case.gated else ("a", "")
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 20]>'
        f"bench ({', '.join(f'{kind} {name}' for name in inputs)}) => ({kind} {result})"
        f"{{ {_ONNX_NODES[case.activation]} {product} }}"
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin through the other contenders' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = runtime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_ortvalue_input(name, runtime.OrtValue.ortvalue_from_numpy(array))
    binding.bind_ortvalue_output(result, runtime.OrtValue.ortvalue_from_numpy(workload.outputs[0]))
    return functools.partial(session.run_with_iobinding, binding)
