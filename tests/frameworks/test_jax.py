import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ogive.jax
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

X = np.linspace(-12, 12, 96, dtype=np.float32).reshape(8, 12)


def with_derivatives(name):
    value = getattr(ogive.jax, name)
    first = jax.grad(value)
    return jax.jit(jax.vmap(lambda x: (value(x), first(x), jax.grad(first)(x))))


@pytest.mark.parametrize("name", NAMES)
def test_float32(name):
    for order, got in enumerate(with_derivatives(name)(inputs())):
        assert_keeps_the_contract(got, name, order)


@pytest.mark.parametrize("name", NAMES)
def test_float32_where_no_product_is_fused(name):
    with jax.disable_jit():
        value = getattr(ogive.jax, name)
        for order, function in enumerate([value, jax.grad(value), jax.grad(jax.grad(value))]):
            assert_keeps_the_contract(jax.vmap(function)(inputs()), name, order)


@pytest.mark.parametrize("name", NAMES)
def test_float64(name):
    with jax.enable_x64():
        for order, got in enumerate(with_derivatives(name)(wide_inputs())):
            assert_accurate(got, name, wide_inputs(), order)


@pytest.mark.parametrize("dtype", NARROW_TYPES)
def test_every_16_bit_input_is_rounded_once(dtype):
    for name in "gelu", "mish":
        value, first, _ = with_derivatives(name)(every(dtype))
        assert_accurate(value, name, every(dtype))
        assert_accurate(first, name, every(dtype), 1)


def test_a_gated_form_is_rounded_once():
    assert ogive.jax.swiglu(jnp.bfloat16(0.5), jnp.bfloat16(3)) == 0.93359375


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (ogive.jax.geglu, "gelu"),
        (lambda gate, up: ogive.jax.geglu(gate, up, "tanh"), "gelu_tanh"),
        (ogive.jax.swiglu, "silu"),
    ],
)
def test_gated_forms_broadcast_and_have_both_gradients(function, name):
    gate, up = X / 4, np.arange(12, dtype=np.float32) + 1
    y, pull = jax.vjp(function, gate, up)
    gate_grad, up_grad = pull(jnp.ones_like(y))
    np.testing.assert_allclose(y, truth(name, gate) * up, rtol=1e-6)
    np.testing.assert_allclose(gate_grad / up, truth(name, gate, 1), atol=1e-6)
    np.testing.assert_allclose(up_grad, truth(name, gate).sum(0), rtol=1e-6)


def test_forward_mode():
    def slope(x):
        return jax.jvp(ogive.jax.gelu, [x], [jnp.ones_like(x)])[1]

    first, second = jax.jvp(slope, [X], [np.ones_like(X)])
    assert_accurate(first, "gelu", X, 1)
    assert_accurate(second, "gelu", X, 2)


@pytest.mark.parametrize("name", ["gelu", "gelu_tanh", "mish"])
def test_third_derivatives_come_from_the_formulas(name):
    x = np.float32([-6, -1, 0, 0.5, 3])
    third = jax.jit(jax.vmap(jax.grad(jax.grad(jax.grad(getattr(ogive.jax, name))))))
    wanted = (truth(name, np.float64(x) + 1e-6, 2) - truth(name, np.float64(x) - 1e-6, 2)) / 2e-6
    np.testing.assert_allclose(third(x), wanted, atol=2e-6)


def test_types_follow_jax():
    assert ogive.jax.gelu(np.arange(3)).dtype == jnp.float32
    assert ogive.jax.gelu(-6.0) == pytest.approx(-5.91952587e-9, rel=1e-6, abs=0)
    assert ogive.jax.swiglu(jnp.bfloat16(1), 2.0).dtype == jnp.bfloat16
    assert ogive.jax.swiglu(jnp.bfloat16(1), jnp.float32(2)).dtype == jnp.float32
    assert ogive.jax.silu(np.zeros((0, 4), np.float32)).shape == (0, 4)


def test_bad_arguments():
    with pytest.raises(TypeError, match="takes real numbers, not complex64"):
        ogive.jax.gelu(np.complex64(1))
    with pytest.raises(ValueError, match="approximate must be 'none', 'tanh' or 'sigmoid'"):
        ogive.jax.gelu(X, approximate=True)
    with pytest.raises((TypeError, ValueError), match="None"):
        ogive.jax.swiglu(X, None)


def test_shards_stay_where_they_are():
    mesh = Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("tokens", "features"))
    sharding = NamedSharding(mesh, PartitionSpec("tokens", "features"))
    x = jax.device_put(X, sharding)
    both = jax.jit(lambda x: jax.jvp(ogive.jax.gelu, [x], [jnp.ones_like(x)])).lower(x).compile()
    assert "all-gather" not in both.as_text()
    by_shard = jax.shard_map(
        ogive.jax.gelu, mesh=mesh, out_specs=sharding.spec, in_specs=sharding.spec
    )
    for order, got in [*enumerate(both(x)), (0, by_shard(x))]:
        assert got.sharding == sharding
        assert_accurate(got, "gelu", X, order)


def test_export_for_accelerators_with_any_batch_size():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("tokens, 12"), jnp.float32)
    exported = jax.export.export(jax.jit(ogive.jax.gelu), platforms=["cpu", "cuda", "tpu"])(shape)
    assert set(re.findall(r"custom_call @(\w+)", exported.mlir_module())) == {"shape_assertion"}
    assert_accurate(exported.call(X), "gelu", X)
    assert_accurate(jax.grad(lambda x: exported.call(x).sum())(X), "gelu", X, 1)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_the_auditor_passes_ours_and_reads_its_gradient(dtype):
    report = ogive.audit(
        ogive.jax.gelu, dtype=dtype, expect="gelu", max_ulp=16, x_range=(-13, -1e-30)
    )
    assert report.failure is None
    assert report.gradient["max_abs"] < 4 * jnp.finfo(dtype).eps


def test_the_auditor_tells_jaxs_forms_apart():
    assert ogive.audit(jax.nn.gelu).activation == "gelu_tanh"
    only_for_jax = lambda x: jax.nn.gelu(x.at[:].get(), approximate=False)  # noqa: E731
    assert ogive.audit(only_for_jax, arrays="jax").activation == "gelu"


def test_the_benchmark_checks_and_times_both(cli):
    assert "| gelu backward |" in " ".join(cli("bench jax --seconds 0 --only", "gelu back").split())


def test_the_manuals_samples():
    page = (Path(__file__).parents[2] / "docs/frameworks.md").read_text(encoding="utf-8")
    for_jax, for_keras = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    scope = {}
    exec(for_jax + for_keras, scope)
    assert scope["model"].output_shape == (None, 1536)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_every_input_where_the_functions_curve(name):
    function, block = with_derivatives(name), np.arange(1 << 16, dtype=np.uint32)
    for start in range(*np.float32([2**-8, 128]).view(np.uint32), len(block)):
        for x in np.float32([[1], [-1]]) * (block + start).view(np.float32):
            for order, got in enumerate(function(x)):
                assert_accurate(got, name, x, order)
