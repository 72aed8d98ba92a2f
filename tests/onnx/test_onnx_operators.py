"""The operator library, against the NumPy interface. This file also runs in an older runtime."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graphs import build, constant, normal, options, relative_error, run, session

import ogive
import ogive.onnx

STORED = Path(__file__).parents[1] / "stored/0.2"
X = normal(3, 50, 32)
UP, GATE, DOWN = (np.ascontiguousarray(constant(name).T) for name in ("Up", "Gate", "Down"))
B96, C96, B32 = map(constant, ("b96", "c96", "b32"))
BLOCK = 'y = ogive.FeedForward<activation="silu">(x, u, d, b96, b32, g, c96)'


def int8(weight):
    return ogive.quantize_weight(weight, stored="out_in")


def test_the_runtime_is_the_one_asked_for():
    assert onnxruntime.__version__.startswith(os.environ.get("OGIVE_TEST_RUNTIME", "1."))


@pytest.mark.parametrize("name", ogive.ACTIVATIONS)
@pytest.mark.parametrize("threads", [1, 3])
def test_activations(name, threads):
    x, up = 6 * normal(8, 600, 32), normal(8, 600, 32, seed=1)
    model = build(
        f'y = ogive.Activation<activation="{name}">(x, b32);'
        f'z = ogive.Gated<activation="{name}">(x, up, "", c32)',
        "float[] x, float[] up",
        "float[] y, float[] z",
    )
    y, z = run(model, threads, x=x, up=up)
    tiny = {"rtol": 0, "atol": np.finfo(np.float32).tiny * 8}  # subnormal results may be flushed
    np.testing.assert_allclose(y, ogive.forward(name, x, bias=B32), **tiny)
    np.testing.assert_allclose(z, ogive.gated(name, x, up, up_bias=constant("c32")), **tiny)


@pytest.mark.parametrize(
    ("gate", "up"),
    [
        ((2, 1, 32), (2, 5, 32)),
        ((3, 1, 4, 1), (5, 1, 33)),
        ((), (2, 7)),
        ((1, 7), (7,)),
        ((0, 1), (1, 7)),
        ((2, 0), (1,)),
    ],
)
def test_the_gated_operator_broadcasts(gate, up):
    model = build('y = ogive.Gated<activation="gelu">(a, b)', "float[] a, float[] b")
    a, b = np.asarray(normal(*gate)), normal(*up, seed=1)
    for first, second in ((a, b), (b, a)):
        due = ogive.gated("gelu", *np.broadcast_arrays(first, second))
        assert np.array_equal(run(model, a=first, b=second)[0], due)


def test_the_attributes():
    (y,) = run(build('y = ogive.Activation<activation="swish", parameter=1.5>(x)'), x=X)
    assert np.array_equal(y, ogive.swish(X, beta=1.5))
    (y,) = run(build('y = ogive.Activation<activation="gelu", fast=1>(x)'), x=X)
    assert np.array_equal(y, ogive.gelu(X, fast=True))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "shape", [(32,), (1, 32), (2, 7, 32), (2, 3, 100, 32), (0, 32), (2, 0, 32)]
)
def test_layers(shape, threads):
    x = normal(*shape)
    linear = 'y = ogive.Linear<activation="gelu">(x, u, b96)'
    wide = x.astype(np.float64)
    hidden = ogive.silu(wide @ GATE.T + C96) * (wide @ UP.T + B96)

    (y,) = run(build(linear, "float[] x", u=UP), threads, x=x)
    np.testing.assert_allclose(y, ogive.gelu(wide @ UP.T + B96), rtol=0, atol=5e-6)
    (y,) = run(build(BLOCK, "float[] x", u=UP, d=DOWN, g=GATE), threads, x=x)
    np.testing.assert_allclose(y, hidden @ DOWN.T + B32, rtol=0, atol=1e-5)

    u, d, g = int8(UP), int8(DOWN), int8(GATE)
    (y,) = run(build(linear, "float[] x", u=u.data), threads, x=x)
    assert np.array_equal(y, ogive.linear(x, u, bias=B96, activation="gelu"))
    (y,) = run(build(BLOCK, "float[] x", u=u.data, d=d.data, g=g.data), threads, x=x)
    due = ogive.ffn("silu", x, u, d, gate=g, up_bias=B96, gate_bias=C96, down_bias=B32)
    assert np.array_equal(y, due)


def test_a_session_runs_on_several_threads_at_once():
    block = session(build(BLOCK, u=int8(UP).data, d=int8(DOWN).data, g=int8(GATE).data), 2)
    feeds = [{"x": normal(2, tokens, 32)} for tokens in range(1, 400, 10)]
    due = [block.run(None, feed)[0] for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        got = pool.map(lambda feed: block.run(None, feed)[0], feeds)
    assert all(map(np.array_equal, got, due))


def test_no_threads_are_started_besides_the_runtimes():
    block = session(build(BLOCK, u=UP, d=DOWN, g=GATE), 2)
    x = normal(8, 2000, 32)
    before = set(os.listdir("/proc/self/task"))
    block.run(None, {"x": x})
    assert set(os.listdir("/proc/self/task")) <= before


BUSY_THREADS = """
import os, sys, numpy as np, onnxruntime, ogive.onnx
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
session = ogive.onnx.session(sys.stdin.buffer.read(), options)
def seconds():
    tasks = os.listdir("/proc/self/task")
    return np.array([int(open(f"/proc/self/task/{t}/schedstat").read().split()[0]) for t in tasks])
x, before = np.ones((8, 2000, 32), np.float32), seconds()
for _ in range(30):
    session.run(None, {"x": x})
print(len(before), (seconds() > before).sum())
"""


def test_the_threads_are_the_runtimes_whatever_openmp_is_told():
    model = build(BLOCK, u=UP, d=DOWN, g=GATE).SerializeToString()
    variables = os.environ | {"OMP_NUM_THREADS": "1", "OGIVE_NUM_THREADS": "1"}
    command = [sys.executable, "-c", BUSY_THREADS]
    printed = subprocess.check_output(command, input=model, env=variables)
    threads, busy = map(int, printed.split())
    assert busy >= min(threads, 2)


def test_options_serve_again():
    model = build('y = ogive.Activation<activation="gelu">(x)').SerializeToString()
    settings = options()
    for threads in (1, 2, 0):
        settings.intra_op_num_threads = threads
        (y,) = ogive.onnx.session(model, settings).run(None, {"x": X})
        assert np.array_equal(y, ogive.gelu(X))
        assert settings.get_session_config_entry("ogive.intra_op_num_threads") == str(threads)
    assert np.array_equal(ogive.onnx.session(model).run(None, {"x": X})[0], y)


def test_a_wrong_thread_count_is_refused():
    settings = options()
    settings.add_session_config_entry("ogive.intra_op_num_threads", "2x")
    with pytest.raises(Exception, match="must be a count, not '2x'"):
        settings.register_custom_ops_library(ogive.onnx.library_path())


def damaged():
    data = int8(UP).data.copy()
    data[len(data) // 2 :] = 0xFF
    return data


LINEAR = 'y = ogive.Linear<activation="gelu">(x, u)'


@pytest.mark.parametrize(
    ("body", "weight", "message"),
    [
        ("y = ogive.Activation(x)", UP, "activation"),
        ('y = ogive.Activation<activation="gelo">(x)', UP, "gelo"),
        ('y = ogive.Activation<activation="gelu", parameter=2.0>(x)', UP, "parameter"),
        (LINEAR, UP.astype(np.float64), "must be float32 with two axes"),
        (LINEAR, UP[0], "must be float32 with two axes"),
        (LINEAR, int8(UP).data[:-1], "ogive.Linear: "),
        (LINEAR, np.zeros(4096, np.uint8), "ogive.Linear: "),
        (LINEAR, damaged(), "ogive.Linear: "),
        ('y = ogive.Attention<activation="gelu">(x)', UP, "not a registered"),
    ],
)
def test_a_wrong_node_is_refused_on_loading(body, weight, message):
    with pytest.raises(Exception, match=message):
        session(build(body, u=weight))


@pytest.mark.parametrize(
    ("body", "shape", "message"),
    [
        (LINEAR, (2, 31), "31"),
        (LINEAR, (), "axis of features"),
        ('y = ogive.Linear<activation="gelu">(x, u, b32)', (2, 32), "bias"),
        ('y = ogive.Activation<activation="gelu">(x, b96)', (2, 32), "bias"),
        ('y = ogive.Gated<activation="gelu">(x, u)', (32, 96), r"\[32, 96\] but up has \[96, 32\]"),
        ('y = ogive.FeedForward<activation="gelu">(x, u, u)', (2, 32), "down"),
    ],
)
def test_wrong_shapes_are_refused_on_running(body, shape, message):
    loaded = session(build(body, "float[] x", u=UP))
    with pytest.raises(Exception, match=message):
        loaded.run(None, {"x": np.ones(shape, np.float32)})


def test_a_weight_that_comes_as_an_input_is_verified_too():
    loaded = session(build(LINEAR, "float[] x, uint8[N] u"))
    good, bad = int8(UP), damaged()
    (y,) = loaded.run(None, {"x": X, "u": good.data})
    assert np.array_equal(y, ogive.linear(X, good, activation="gelu"))
    with pytest.raises(Exception, match=r"ogive\.Linear: "):
        loaded.run(None, {"x": X, "u": bad})


@pytest.mark.parametrize("weights", ["float32", "int8"])
def test_a_stored_model_gives_what_it_gave(weights):
    """These files stand for users' own. Never write them again: add others beside them."""
    with np.load(STORED / "operators.npz") as stored:
        loaded = session(STORED / f"operators-{weights}.onnx")
        results = loaded.run(None, {"x": stored["x"]})
        for output, got in zip(loaded.get_outputs(), results, strict=True):
            assert relative_error(got, stored[f"{weights} {output.name}"]) < 1e-6


def test_a_build_without_the_library_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setattr(ogive._core, "__file__", str(tmp_path / "_core.so"))
    for call in (ogive.onnx.library_path, lambda: ogive.onnx.session("model.onnx")):
        with pytest.raises(RuntimeError, match=r"make onnx.*CMAKE_PREFIX_PATH"):
            call()


def test_the_library_exports_its_entry_point_and_links_to_no_runtime():
    path = ogive.onnx.library_path()
    listing = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
    assert [line.split()[2] for line in listing.splitlines()] == ["RegisterCustomOps"]
    assert "onnxruntime" not in subprocess.check_output(["readelf", "-d", path], text=True)
