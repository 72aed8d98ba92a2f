import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import ogive.tensorflow
from contract import (
    NAMES,
    NARROW_TYPES,
    assert_accurate,
    assert_keeps_the_contract,
    every,
    inputs,
    truth,
    wide_inputs,
)

MODES = {
    "eager": lambda function: function,
    "graph": tf.function,
    "xla": tf.function(jit_compile=True),
}
X = np.linspace(-12, 12, 96, dtype=np.float32).reshape(8, 12)


def with_derivatives(function):
    def all_three(x):
        x = tf.convert_to_tensor(x)
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = function(x)
            first = inner.gradient(y, x)
        return y, first, outer.gradient(first, x)

    return all_three


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", NAMES)
def test_float32(name, mode):
    results = MODES[mode](with_derivatives(getattr(ogive.tensorflow, name)))(inputs())
    for order, got in enumerate(results):
        assert_keeps_the_contract(got, name, order)


@pytest.mark.parametrize("name", NAMES)
def test_float64(name):
    for order, got in enumerate(with_derivatives(getattr(ogive.tensorflow, name))(wide_inputs())):
        assert_accurate(got, name, wide_inputs(), order)


@pytest.mark.parametrize("dtype", NARROW_TYPES)
def test_every_16_bit_input_is_rounded_once(dtype):
    value, first, _ = with_derivatives(ogive.tensorflow.gelu)(every(dtype))
    assert_accurate(value, "gelu", every(dtype))
    assert_accurate(first, "gelu", every(dtype), 1)


def test_a_gated_form_is_rounded_once():
    assert ogive.tensorflow.swiglu(tf.constant(0.5, tf.bfloat16), 3.0) == 0.93359375


@pytest.mark.parametrize("mode", MODES)
def test_gated_forms_broadcast_and_have_both_gradients(mode):
    gate, up = tf.Variable(X / 4), tf.Variable(np.arange(12, dtype=np.float32) + 1)

    def run():
        with tf.GradientTape() as tape:
            y = ogive.tensorflow.geglu(gate, up, "tanh")
        return y, *tape.gradient(y, [gate, up])

    y, gate_grad, up_grad = MODES[mode](run)()
    np.testing.assert_allclose(y, truth("gelu_tanh", gate) * up.numpy(), rtol=1e-6)
    np.testing.assert_allclose(gate_grad / up, truth("gelu_tanh", gate, 1), atol=1e-6)
    np.testing.assert_allclose(up_grad, truth("gelu_tanh", gate).sum(0), rtol=1e-6)


def test_forward_mode_and_vectorized_map():
    x = tf.constant(X)
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as forward:
        y = ogive.tensorflow.gelu(x)
    assert_accurate(forward.jvp(y), "gelu", X, 1)
    assert_accurate(tf.vectorized_map(ogive.tensorflow.gelu, x), "gelu", X)


def test_a_saved_model_needs_only_tensorflow(tmp_path):
    module = tf.Module()
    module.gelu = tf.function(ogive.tensorflow.gelu, input_signature=[tf.TensorSpec([None])])
    tf.saved_model.save(module, tmp_path / "model")
    np.save(tmp_path / "x.npy", inputs())
    script = """if True:
        import sys, numpy as np, tensorflow as tf
        model, x = tf.saved_model.load("model"), tf.Variable(np.load("x.npy"))
        with tf.GradientTape() as tape:
            y = model.gelu(x)
        np.save("y.npy", [y, tape.gradient(y, x)])
        assert "ogive" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for order, got in enumerate(np.load(tmp_path / "y.npy")):
        assert_keeps_the_contract(got, "gelu", order)


def test_bad_arguments():
    with pytest.raises(TypeError, match="takes floating-point numbers, not int32"):
        ogive.tensorflow.gelu([1, 2])
    with pytest.raises(ValueError, match="float16"):
        ogive.tensorflow.swiglu(X, tf.constant(X, tf.float16))
    with pytest.raises((TypeError, ValueError), match="None"):
        ogive.tensorflow.swiglu(X, None)


def test_the_auditor_reads_the_gradient():
    report = ogive.audit(ogive.tensorflow.gelu, expect="gelu", max_ulp=8, x_range=(-13, -1e-30))
    assert report.failure is None
    assert report.gradient["max_abs"] < 2**-22


def test_the_benchmark_checks_and_times_both(cli):
    output = cli("bench tensorflow --seconds 0 --only", "gelu back")
    assert "| gelu backward |" in " ".join(output.split())
