"""A workload as PyTorch and ONNX Runtime compute it, into arrays that already exist."""

import functools
import importlib
from functools import partial
from importlib.util import find_spec
from typing import Any

from ogive._bench.timing import Contender
from ogive._bench.workload import Workload

# From `z` to `a`, in ONNX's text format. The runtime fuses what it can.
_ONNX_NODES = {
    "gelu_tanh": 'a = Gelu<approximate = "tanh">(z)',
    "silu": "s = Sigmoid(z) a = Mul(z, s)",
    "leaky_relu": "a = LeakyRelu(z)",
    **{op.lower(): f"a = {op}(z)" for op in ("Gelu", "Mish", "Elu", "Relu", "Sigmoid", "Tanh")},
}
_ONNX_TYPES = {"float32": "float", "float16": "float16"}


@functools.cache
def installed(name: str) -> Any:
    return importlib.import_module(name) if find_spec(name) else None


def versions() -> str:
    torch, runtime = installed("torch"), installed("onnxruntime")
    first = f"PyTorch {torch.__version__}" if torch else "PyTorch is not installed"
    if runtime and not installed("onnx"):
        return f"{first}; ONNX Runtime is left out until the onnx package is installed"
    return f"{first}; ONNX Runtime {runtime.__version__ if runtime else 'is not installed'}"


def _torch_operator(torch: Any, activation: str, backward: bool) -> Any:
    # The functions behind torch.nn.functional, which unlike most of its own take `out`.
    nn, aten = torch._C._nn, torch.ops.aten
    if backward:
        return {
            "gelu": aten.gelu_backward.grad_input,
            "gelu_tanh": partial(aten.gelu_backward.grad_input, approximate="tanh"),
            "silu": aten.silu_backward.grad_input,
            "relu": partial(aten.threshold_backward.grad_input, threshold=0),
        }.get(activation)
    return {
        "gelu_tanh": partial(nn.gelu, approximate="tanh"),
        "relu": partial(torch.clamp_min, min=0),
        **{name: getattr(nn, name) for name in ("gelu", "silu", "mish", "elu", "leaky_relu")},
        **{name: getattr(torch, name) for name in ("sigmoid", "tanh")},
    }.get(activation)


def pytorch(workload: Workload) -> Contender | None:
    torch, case = installed("torch"), workload.case
    operator = torch and _torch_operator(torch, case.activation, case.backward)
    if not operator or (case.backward and (case.gated or case.bias)):
        return None
    tensors: list[Any] = [
        a if a is None else torch.from_numpy(a.view("uint8")).view(getattr(torch, case.dtype))
        for a in (workload.outputs[0], workload.bias, *workload.inputs)
    ]
    y, bias, x, *others = tensors
    if case.backward:
        return partial(operator, others[0], x, grad_input=y)

    def forward() -> None:
        operator(x if bias is None else torch.add(x, bias, out=y), out=y)
        if case.gated:
            y.mul_(others[0])

    return forward


def onnx_session(graph: str, threads: int, **constants: Any) -> Any:
    """Of a graph in ONNX's text format, with NumPy arrays for its initializers."""
    runtime, onnx = installed("onnxruntime"), installed("onnx")
    header = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} bench {graph}")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants.values(), constants))
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin through the other contenders' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def onnx_runtime(workload: Workload, threads: int) -> Contender | None:
    runtime, case = installed("onnx") and installed("onnxruntime"), workload.case
    known = case.activation in _ONNX_NODES and case.dtype in _ONNX_TYPES
    if not runtime or not known or case.backward or case.bias:
        return None
    kind = f"{_ONNX_TYPES[case.dtype]}{list(workload.inputs[0].shape)}"
    inputs = dict(zip(("z", "up"), workload.inputs, strict=False))
    result, product = ("y", "y = Mul(a, up)") if case.gated else ("a", "")
    signature = f"({', '.join(f'{kind} {name}' for name in inputs)}) => ({kind} {result})"
    session = onnx_session(f"{signature} {{ {_ONNX_NODES[case.activation]} {product} }}", threads)
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_ortvalue_input(name, runtime.OrtValue.ortvalue_from_numpy(array))
    binding.bind_ortvalue_output(result, runtime.OrtValue.ortvalue_from_numpy(workload.outputs[0]))
    return partial(session.run_with_iobinding, binding)
