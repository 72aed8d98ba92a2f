"""`ogive.jax` and `ogive.tensorflow` beside each framework's own functions, all compiled by XLA."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

import ogive
from ogive._bench.runner import TOLERANCE, Cells, Table, against, check, worst_error
from ogive._bench.timing import Contender, race
from ogive._bench.workload import Array, normal

_SIZE = 2**20

Function = Callable[[Any], Any]
# Given a function and x, a compiled call that waits for its result: the value, or the gradient.
Compile = Callable[[Function, Array, bool], Contender]


def _table(peer: str, ours: ModuleType, theirs: dict[str, Function], compile: Compile) -> Table:
    def row(name: str, backward: bool, seconds: float) -> Cells:
        x = normal(_SIZE, "float32", 0)
        functions = {"Ogive": getattr(ours, name), peer: theirs[name]}
        calls = {who: compile(function, x, backward) for who, function in functions.items()}
        truth = (ogive.backward if backward else ogive.forward)(name, x.astype(np.float64))
        for who, call in calls.items():
            check(who, worst_error(np.asarray(call()), truth), TOLERANCE["float32"])
        times = {who: time * 1e9 / _SIZE for who, time in race(calls, seconds).items()}
        return {**times, **against(times, peer)}

    rows = {
        name + " backward" * backward: partial(row, name, backward)
        for name in theirs
        for backward in (False, True)
    }
    version = import_module(peer.lower()).__version__
    return Table(f"2^20 values on all cores, in ns per value. {peer} {version}.", "Function", rows)


def jax() -> Iterator[Table]:
    import jax

    def compile(function: Function, x: Array, backward: bool) -> Contender:
        compiled = jax.jit(jax.grad(lambda x: function(x).sum()) if backward else function)
        on_device = jax.numpy.asarray(x)
        return lambda: compiled(on_device).block_until_ready()

    theirs: dict[str, Function] = {
        "gelu": partial(jax.nn.gelu, approximate=False),
        "gelu_tanh": jax.nn.gelu,
        "silu": jax.nn.silu,
        "mish": jax.nn.mish,
    }
    return iter([_table("JAX", import_module("ogive.jax"), theirs, compile)])


def tensorflow() -> Iterator[Table]:
    import tensorflow as tf

    def compile(function: Function, x: Array, backward: bool) -> Contender:
        step = (lambda x: tf.gradients(function(x), x)[0]) if backward else function
        compiled, on_device = tf.function(step, jit_compile=True, autograph=False), tf.constant(x)
        return lambda: (compiled(on_device), tf.test.experimental.sync_devices())[0]

    theirs = {
        "gelu": tf.nn.gelu,
        "gelu_tanh": partial(tf.nn.gelu, approximate=True),
        "silu": tf.nn.silu,
    }
    return iter([_table("TensorFlow", import_module("ogive.tensorflow"), theirs, compile)])
