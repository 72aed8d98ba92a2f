import keras
import numpy as np
import pytest

import ogive.keras
from contract import NAMES, assert_accurate, assert_keeps_the_contract, inputs, truth

X = np.random.default_rng(0).standard_normal((64, 4), np.float32)


def numpy(tensor):
    return keras.ops.convert_to_numpy(tensor)


def block():
    keras.utils.set_random_seed(0)
    x = keras.Input((4,))
    hidden = keras.layers.Dense(16, activation=ogive.keras.gelu)(x)
    gate, up = (keras.layers.Dense(16)(ogive.keras.mish(hidden)) for _ in range(2))
    gated = ogive.keras.geglu(gate, up, "tanh") + ogive.keras.swiglu(up, gate)
    return keras.Model(x, keras.layers.Dense(1)(gated))


@pytest.mark.parametrize("name", NAMES)
def test_values(name):
    x = inputs(1 << 14)
    assert_keeps_the_contract(numpy(getattr(ogive.keras, name)(x)), name, 0)


def test_gated_forms_broadcast():
    up = keras.Variable([1.0, 2, 3, 4])
    for got, name in [
        (ogive.keras.geglu(X, up), "gelu"),
        (ogive.keras.geglu(X, up, "sigmoid"), "gelu_sigmoid"),
        (ogive.keras.swiglu(X, up), "silu"),
    ]:
        np.testing.assert_allclose(numpy(got), truth(name, X) * [1, 2, 3, 4], rtol=1e-6)


def test_a_step_of_training_follows_the_derivative():
    x = np.float32([[-10, -6, -1, 0, 2]])
    layer = keras.layers.Dense(5, ogive.keras.gelu, kernel_initializer="identity")
    model = keras.Sequential([keras.Input((5,)), layer])
    model.compile(keras.optimizers.SGD(1.0), lambda _, y: -keras.ops.sum(y))
    model.train_on_batch(x, x)
    assert_accurate(numpy(layer.bias), "gelu", x[0], 1)


def test_a_model_trains_and_is_saved(tmp_path):
    model, y = block(), X[:, :1] * X[:, 1:2]
    model.compile(keras.optimizers.Adam(0.02), "mse")
    losses = model.fit(X, y, batch_size=64, epochs=40, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 10
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[1].activation is ogive.keras.gelu
    np.testing.assert_array_equal(numpy(loaded(X)), numpy(model(X)))


def test_symbolic_shapes_and_mixed_precision():
    gate = keras.Input((None, 8), dtype="bfloat16")
    y = ogive.keras.swiglu(gate, gate)
    assert (y.shape, y.dtype) == ((None, None, 8), "bfloat16")
    layer = keras.layers.Dense(3, ogive.keras.silu, dtype="mixed_bfloat16")
    assert keras.ops.dtype(layer(X)) == "bfloat16"


def test_keras_does_not_fall_back_on_its_own_gelu(monkeypatch):
    config = keras.layers.Activation(ogive.keras.gelu).get_config()
    monkeypatch.delitem(keras.saving.get_custom_objects(), "ogive>gelu")
    with pytest.raises(TypeError, match="ogive>gelu"):
        keras.layers.Activation.from_config(config)


def test_a_saved_model_can_name_only_these_functions():
    with pytest.raises(ValueError, match="no function 'patch'"):
        ogive.keras.Function("patch")
