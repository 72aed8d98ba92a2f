"""The benchmark suites for element-wise calls on the CPU."""

import copy
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

import ogive
from ogive import _core
from ogive.cli import _peers
from ogive.cli._report import Cell, print_table
from ogive.cli._timing import Contender, race
from ogive.cli._workload import Case, Workload, aligned_empty, normal, pre_activations
from ogive.cli.bench import Settings

_IN_CACHE = 2**17
_IN_RAM = 2**25
_FAST = {"fast": True}
_PRECISE = {"precise": True}
_PEERS = {"PyTorch": _peers.pytorch, "ONNX Runtime": _peers.onnx_runtime}
_TIMES = ("Ogive", *_PEERS)

_CACHE_CASES = (
    Case("gelu", "gelu"),
    Case("gelu, fast", "gelu", options=_FAST),
    Case("gelu_tanh", "gelu_tanh"),
    Case("silu", "silu"),
    Case("gelu backward", "gelu", backward=True),
    Case("mish", "mish"),
    Case("gelu, float64", "gelu", "float64"),
    Case("gelu, float16", "gelu", "float16"),
    Case("gelu_tanh, float16", "gelu_tanh", "float16"),
    Case("gelu, bfloat16", "gelu", "bfloat16"),
    Case("gelu_tanh, bfloat16", "gelu_tanh", "bfloat16"),
    Case("SwiGLU, bfloat16", "silu", "bfloat16", gated=True),
    Case("tanh GeGLU, bfloat16", "gelu_tanh", "bfloat16", gated=True),
)

_REAL_CASES = (
    Case("gelu", "gelu"),
    Case("gelu backward", "gelu", backward=True),
    Case("gelu, fast", "gelu", options=_FAST),
    Case("gelu, precise", "gelu", options=_PRECISE),
)

_RAM_CASES = (
    Case("gelu", "gelu"),
    Case("gelu, fast", "gelu", options=_FAST),
)

_FUSED_FORMS = (
    Case("bias + gelu", "gelu", bias=True),
    Case("gelu backward", "gelu", backward=True),
    Case("gelu backward + bias gradient", "gelu", backward=True, bias=True),
    Case("SwiGLU", "silu", gated=True),
    Case("GeGLU", "gelu", gated=True),
    Case("SwiGLU backward", "silu", gated=True, backward=True),
    Case("gelu + dropout", "gelu", options={"dropout": 0.1, "seed": 1}),
    Case("gelu to int8", "gelu", options={"dtype": "int8", "scale": 0.07}),
    Case(
        "SwiGLU to fp8 by row",
        "silu",
        gated=True,
        options={"dtype": "float8_e4m3fn", "scale": "row"},
    ),
    Case(
        "SwiGLU to fp8 by block",
        "silu",
        gated=True,
        options={"dtype": "float8_e4m3fn", "scale": "block"},
    ),
)


def _contenders(workload: Workload, threads: int) -> dict[str, Contender]:
    """Ogive and each peer that can compute the workload, all checked."""
    ogive.set_num_threads(threads)
    peers = {name: build(workload, threads) for name, build in _PEERS.items()}
    contenders = {"Ogive": workload.ours()} | {name: peer for name, peer in peers.items() if peer}
    for name, contender in contenders.items():
        workload.check(name, contender)
    return contenders


def _copier(workload: Workload, threads: int) -> Contender:
    """The C library's copy, on each thread's share."""
    y, x = workload.outputs[0], workload.inputs[0]
    if threads == 1:
        return partial(np.copyto, y, x)
    pool = ThreadPoolExecutor(threads)
    shares = np.split(y, threads), np.split(x, threads)
    return lambda: list(pool.map(np.copyto, *shares))


def _beside_floors(settings: Settings, case: Case, size: int, threads: int) -> dict[str, float]:
    """Nanoseconds per value, with those of a copy and of the faster of our ReLU and PyTorch's."""
    workload = Workload(case, size)
    floor = copy.copy(workload)
    floor.case = Case("relu", "relu", case.dtype)
    floor.inputs = workload.inputs[:1]
    contenders = _contenders(workload, threads)
    contenders |= {"ReLU": floor.ours(), "Copy": _copier(floor, threads)}
    if their_relu := _peers.pytorch(floor, threads):
        contenders["their ReLU"] = their_relu
    times = {name: time * 1e9 / size for name, time in race(contenders, settings.seconds).items()}
    times["ReLU"] = min(times["ReLU"], times.get("their ReLU", math.inf))
    return times


def _in_cache(settings: Settings, cases: Sequence[Case]) -> None:
    columns = (*_TIMES, "ReLU", "Copy")
    rows = []
    for case in cases:
        if settings.wants(case.name):
            times = _beside_floors(settings, case, _IN_CACHE, threads=1)
            speed = times["PyTorch"] / times["Ogive"] if "PyTorch" in times else None
            rows.append([case.name, *map(times.get, columns), speed])
    print_table(
        f"2^17 values, one thread, in ns per value. {_peers.versions()}.",
        ["Function", *columns, "Times PyTorch's speed"],
        rows,
    )


def cache(settings: Settings) -> None:
    _in_cache(settings, _CACHE_CASES)


def _call_each(calls: Sequence[Contender]) -> None:
    for each in calls:
        each()


def _real_rows(settings: Settings) -> Iterator[list[Cell]]:
    for case in _REAL_CASES:
        for model, arrays in pre_activations(_IN_CACHE).items():
            if not settings.wants(row := f"{model}, {case.name}"):
                continue
            workload = Workload(case, _IN_CACHE)
            calls: dict[str, list[Contender]] = {}
            for x in arrays:
                workload.inputs[0] = x
                for name, contender in _contenders(workload, threads=1).items():
                    calls.setdefault(name, []).append(contender)
            contenders = {name: partial(_call_each, each) for name, each in calls.items()}
            seconds = race(contenders, settings.seconds)
            times = {name: time * 1e9 / _IN_CACHE / len(arrays) for name, time in seconds.items()}
            speed = times["PyTorch"] / times["Ogive"] if "PyTorch" in times else None
            yield [row, *map(times.get, _TIMES), speed]


def real(settings: Settings) -> None:
    print_table(
        "Real pre-activations, twelve arrays of 2^17 in turn, one thread, in ns per value. "
        f"{_peers.versions()}.",
        ["Model and function", *_TIMES, "Times PyTorch's speed"],
        _real_rows(settings),
    )


def family(settings: Settings) -> None:
    cases = [
        Case(f"{name}{' backward' * backward}, {dtype}", name, dtype, backward=backward)
        for dtype in ("float32", "bfloat16", "float16", "float64")
        for backward in (False, True)
        for name in ogive.ACTIVATIONS
    ]
    _in_cache(settings, cases)


def ram(settings: Settings) -> None:
    columns = (*_TIMES, "ReLU", "Copy")
    rows = []
    for case in _RAM_CASES:
        if settings.wants(case.name):
            times = _beside_floors(settings, case, _IN_RAM, threads=2)
            ratio = times["Ogive"] / times["ReLU"]
            rows.append([case.name, *map(times.get, columns), ratio])
    print_table(
        f"2^25 values, two threads, in ns per value. {_peers.versions()}.",
        ["Function", *columns, "Times ReLU's time"],
        rows,
    )


def _fused_rows(settings: Settings) -> Iterator[list[Cell]]:
    for dtype in ("float32", "bfloat16"):
        for form in _FUSED_FORMS:
            case = replace(form, name=f"{form.name}, {dtype}", dtype=dtype)
            if not settings.wants(case.name):
                continue
            workload = Workload(case, _IN_RAM)
            contenders = _contenders(workload, threads=2)
            contenders["Loop"] = partial(_core.move_bytes, workload.inputs, workload.outputs)
            seconds = race(contenders, settings.seconds)
            times = {name: time * 1e9 / _IN_RAM for name, time in seconds.items()}
            ratio = times["Ogive"] / times["Loop"]
            yield [case.name, *map(times.get, _TIMES), times["Loop"], ratio]


def fused(settings: Settings) -> None:
    print_table(
        "Fused forms, 2^25 values, two threads, in ns per value. The loop only moves the same "
        f"bytes. {_peers.versions()}.",
        ["Form", *_TIMES, "Loop", "Times the loop's time"],
        _fused_rows(settings),
    )


def call(settings: Settings) -> None:
    x = normal((1, 16), "float32", 0)[0]
    y = np.empty_like(x)
    calls: dict[str, Contender] = {
        "gelu(x)": lambda: ogive.gelu(x),
        "gelu(x, out=y)": lambda: ogive.gelu(x, out=y),
        "forward('gelu', x)": lambda: ogive.forward("gelu", x),
        "backward('gelu', x, grad)": lambda: ogive.backward("gelu", x, x),
        "swiglu(gate, up)": lambda: ogive.swiglu(x, x),
        "gated_backward('silu', gate, up, grad)": lambda: ogive.gated_backward("silu", x, x, x),
    }
    rows = []
    for name, contender in calls.items():
        if settings.wants(name):
            times = race({"Ogive": contender, "NumPy": lambda: np.negative(x)}, settings.seconds)
            ours, theirs = times["Ogive"] * 1e9, times["NumPy"] * 1e9
            rows.append((name, ours, theirs, ours / theirs))
    print_table(
        "A call on 16 float32 values, in ns.",
        ["Call", "Ogive", "np.negative(x)", "Times NumPy's time"],
        rows,
    )


def _cliff_rows(settings: Settings, fills: Sequence[str]) -> Iterator[list[Cell]]:
    ordinary = normal((256, 4096), "float32", 0)
    y = aligned_empty(ordinary.shape, "float32")
    inputs = {"ordinary": ordinary} | {fill: aligned_empty(y.shape, "float32") for fill in fills}
    for fill in fills:
        inputs[fill][:] = float(fill)
    calls = {
        **{name: partial(ogive.forward, name) for name in ogive.ACTIVATIONS},
        "gelu, fast": partial(ogive.forward, "gelu", fast=True),
        "gelu, precise": partial(ogive.forward, "gelu", precise=True),
        "gelu, flush": partial(ogive.forward, "gelu", flush=True),
        "silu, flush": partial(ogive.forward, "silu", flush=True),
        "gelu backward": partial(ogive.backward, "gelu"),
        "SwiGLU": partial(ogive.gated, "silu", up=ordinary),
    }
    for name, function in calls.items():
        if settings.wants(name):
            contenders = {fill: partial(function, x, out=y) for fill, x in inputs.items()}
            times = race(contenders, settings.seconds)
            usual = times["ordinary"]
            yield [name, usual * 1e9 / y.size, *(times[fill] / usual for fill in fills)]


def cliffs(settings: Settings) -> None:
    ogive.set_num_threads(1)
    # Results are subnormal at -13.5 for gelu and at -100 for silu, and 1e-40 is so itself.
    fills = ("-100", "100", "nan", "inf", "-inf", "-13.5", "1e-40")
    print_table(
        "2^20 equal float32 values, one thread, in times the time for ordinary values.",
        ["Function", "Ordinary, ns", *fills],
        _cliff_rows(settings, fills),
    )
