"""The suites for element-wise calls on NumPy arrays."""

import copy
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import ogive
from ogive._bench import _loops, peers
from ogive._bench.runner import Cells, Row, Table, against, use_threads
from ogive._bench.timing import Contender, race
from ogive._bench.workload import Case, Workload, normal, pre_activations, repeated

_IN_CACHE, _IN_RAM = 2**17, 2**25
_CONTENDERS = ("Ogive", "PyTorch", "ONNX Runtime")
_FP8 = {"dtype": "float8_e4m3fn"}
# Results are subnormal at -13.5 for gelu and at -100 for silu, and 1e-40 is so itself.
_FILLS = ("-100", "100", "nan", "inf", "-inf", "-13.5", "1e-40")

_GELUS = {
    "gelu": Case("gelu"),
    "gelu, fast": Case("gelu", options={"fast": True}),
    "gelu backward": Case("gelu", backward=True),
    "gelu, float64": Case("gelu", "float64"),
}
_MAIN_KERNELS = {
    **_GELUS,
    **{name: Case(name) for name in ("gelu_tanh", "silu", "mish")},
    **{f"gelu, {dtype}": Case("gelu", dtype) for dtype in ("float16", "bfloat16")},
    **{f"gelu_tanh, {dtype}": Case("gelu_tanh", dtype) for dtype in ("float16", "bfloat16")},
    "SwiGLU, bfloat16": Case("silu", "bfloat16", gated=True),
    "tanh GeGLU, bfloat16": Case("gelu_tanh", "bfloat16", gated=True),
}
_FUSED_FORMS = {
    "bias + gelu": Case("gelu", bias=True),
    "gelu backward": Case("gelu", backward=True),
    "gelu backward + bias gradient": Case("gelu", backward=True, bias=True),
    "SwiGLU": Case("silu", gated=True),
    "GeGLU": Case("gelu", gated=True),
    "SwiGLU backward": Case("silu", gated=True, backward=True),
    "gelu + dropout": Case("gelu", options={"dropout": 0.1, "seed": 1}),
    "gelu to int8": Case("gelu", options={"dtype": "int8", "scale": 0.07}),
    "SwiGLU to fp8 by row": Case("silu", gated=True, options=_FP8 | {"scale": "row"}),
    "SwiGLU to fp8 by block": Case("silu", gated=True, options=_FP8 | {"scale": "block"}),
}


def _contenders(workload: Workload, threads: int) -> dict[str, Contender]:
    """Ogive and each peer that can compute the workload, all checked."""
    calls: list[Contender | None] = [workload.ours()]
    if set(workload.case.options) <= {"fast", "precise"}:
        calls += [peers.pytorch(workload), peers.onnx_runtime(workload, threads)]
    use_threads(threads)
    contenders = {name: call for name, call in zip(_CONTENDERS, calls, strict=False) if call}
    for name, contender in contenders.items():
        workload.check(name, contender)
    return contenders


def _nanoseconds(calls: Mapping[str, Contender], values: int, seconds: float) -> dict[str, float]:
    return {name: time * 1e9 / values for name, time in race(calls, seconds).items()}


def _table(title: str, rows: Mapping[str, Row]) -> Table:
    return Table(f"{title}, in ns per value. {peers.versions()}.", "Function", rows)


def _beside_floors(case: Case, size: int, threads: int, seconds: float) -> Cells:
    """The floors are the C library's copy, and the faster of our ReLU and PyTorch's."""
    workload = Workload(case, size)
    x, y = workload.inputs[0], workload.outputs[0]
    relu = copy.copy(workload)
    relu.case, relu.inputs = Case("relu", case.dtype), [x]
    calls = _contenders(workload, threads) | {"ReLU": partial(ogive.relu, x, out=y)}
    if their_relu := peers.pytorch(relu):
        calls["their ReLU"] = their_relu
    with ThreadPoolExecutor(threads) as pool:
        shares = np.split(y, threads), np.split(x, threads)
        calls["Copy"] = lambda: list((pool.map if threads > 1 else map)(np.copyto, *shares))
        times = _nanoseconds(calls, size, seconds)
    times["ReLU"] = min(times["ReLU"], times.pop("their ReLU", np.inf))
    ratios = {**against(times, "PyTorch"), "Times ReLU's time": times["Ogive"] / times["ReLU"]}
    return {**dict.fromkeys(_CONTENDERS), **times, **ratios}


def cache(cases: Mapping[str, Case] = _MAIN_KERNELS) -> Iterator[Table]:
    rows = {name: partial(_beside_floors, case, _IN_CACHE, 1) for name, case in cases.items()}
    yield _table("2^17 values, one thread", rows)


def family() -> Iterator[Table]:
    cases = {
        f"{name}{' backward' * backward}, {dtype}": Case(name, dtype, backward=backward)
        for dtype in ("float32", "bfloat16", "float16", "float64")
        for backward in (False, True)
        for name in ogive.ACTIVATIONS
    }
    return cache(cases)


def ram() -> Iterator[Table]:
    names = ("gelu", "gelu, fast")
    rows = {name: partial(_beside_floors, _GELUS[name], _IN_RAM, 2) for name in names}
    yield _table("2^25 values, two threads", rows)


def _real_row(model: str, case: Case, seconds: float) -> Cells:
    workload = Workload(case, _IN_CACHE)
    turns = []
    for x in pre_activations(_IN_CACHE)[model]:
        workload.inputs[0] = repeated(x, x.size, case.dtype)
        turns.append(_contenders(workload, threads=1))
    calls = {name: partial(lambda who: [turn[who]() for turn in turns], name) for name in turns[0]}
    times = _nanoseconds(calls, _IN_CACHE * len(turns), seconds)
    return {**dict.fromkeys(_CONTENDERS), **times, **against(times, "PyTorch")}


def real() -> Iterator[Table]:
    cases = _GELUS | {"gelu, precise": Case("gelu", options={"precise": True})}
    rows = {
        f"{model}, {name}": partial(_real_row, model, case)
        for name, case in cases.items()
        for model in pre_activations(_IN_CACHE)
    }
    yield _table("Real pre-activations, twelve arrays of 2^17 in turn, one thread", rows)


def _fused_row(case: Case, seconds: float) -> Cells:
    workload = Workload(case, _IN_RAM)
    arrays = ([a.view("uint8") for a in side] for side in (workload.inputs, workload.outputs))
    loop = partial(_loops.move_bytes, _IN_RAM, *arrays)
    plain = Workload(Case(case.activation), _IN_RAM).ours()
    beside: dict[str, Contender] = {"Loop": loop, "Plain": plain}
    times = _nanoseconds(_contenders(workload, threads=2) | beside, _IN_RAM, seconds)
    ratio = times["Ogive"] / max(times["Loop"], times["Plain"])
    return {**dict.fromkeys(_CONTENDERS), **times, "Times the slower's time": ratio}


def fused() -> Iterator[Table]:
    rows = {
        f"{name}, {dtype}": partial(_fused_row, case._replace(dtype=dtype))
        for dtype in ("float32", "bfloat16")
        for name, case in _FUSED_FORMS.items()
    }
    floors = "a loop that only moves the same bytes and the plain float32 activation"
    yield _table(f"2^25 values, two threads, beside {floors}", rows)


def call() -> Iterator[Table]:
    x, y = normal(_IN_CACHE, "float32", 0)[0, :16], np.empty(16, np.float32)
    calls = {
        "gelu(x)": lambda: ogive.gelu(x),
        "gelu(x, out=y)": lambda: ogive.gelu(x, out=y),
        "forward('gelu', x)": lambda: ogive.forward("gelu", x),
        "backward('gelu', x, grad)": lambda: ogive.backward("gelu", x, x),
        "swiglu(gate, up)": lambda: ogive.swiglu(x, x),
        "gated_backward('silu', gate, up, grad)": lambda: ogive.gated_backward("silu", x, x, x),
    }

    def row(ours: Contender, seconds: float) -> Cells:
        times = _nanoseconds({"Ogive": ours, "np.negative(x)": lambda: np.negative(x)}, 1, seconds)
        return times | {"Times NumPy's time": times["Ogive"] / times["np.negative(x)"]}

    rows = {name: partial(row, ours) for name, ours in calls.items()}
    yield Table("A call on 16 float32 values, in ns.", "Call", rows)


def cliffs() -> Iterator[Table]:
    ordinary, y = normal(2**20, "float32", 0), repeated(0, 2**20)
    inputs = {"ordinary": ordinary} | {fill: repeated(float(fill), y.size) for fill in _FILLS}
    calls = {
        **{name: partial(ogive.forward, name) for name in ogive.ACTIVATIONS},
        "gelu, fast": partial(ogive.forward, "gelu", fast=True),
        "gelu, precise": partial(ogive.forward, "gelu", precise=True),
        "gelu, flush": partial(ogive.forward, "gelu", flush=True),
        "silu, flush": partial(ogive.forward, "silu", flush=True),
        "gelu backward": partial(ogive.backward, "gelu"),
        "SwiGLU": partial(ogive.gated, "silu", up=ordinary),
    }

    def row(function: Callable[..., object], seconds: float) -> Cells:
        use_threads(1)
        contenders = {fill: partial(function, x, out=y) for fill, x in inputs.items()}
        usual, *times = _nanoseconds(contenders, y.size, seconds).values()
        return {"Ordinary, ns": usual} | {f: t / usual for f, t in zip(_FILLS, times, strict=True)}

    title = "2^20 equal float32 values, one thread, in times the time for ordinary values."
    yield Table(title, "Function", {name: partial(row, each) for name, each in calls.items()})
