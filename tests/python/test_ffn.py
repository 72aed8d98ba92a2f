"""ogive.ffn against float64, and what it refuses. tests/cpp covers the edges of the tiles."""

import doctest
import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ogive
from oracle import BFLOAT16, DEFINITIONS, LAYOUTS, assert_same_bits, exact, normal, pack

MATRICES = ("gate", "up", "down")


def block(width=19, hidden=35, out=17, *, gated=False, dtype=np.float32):
    """Parameters by their keywords, with the matrices [in, out]."""
    shapes = {"up": (width, hidden), "down": (hidden, out)}
    if gated:
        shapes["gate"] = (width, hidden)
    parameters = {}
    for seed, (name, (inputs, outputs)) in enumerate(shapes.items(), 1):
        weight = normal(inputs, outputs, seed=seed) / (2 * math.sqrt(inputs + 1))
        parameters[name] = weight.astype(dtype)
        parameters[f"{name}_bias"] = (normal(outputs, seed=10 + seed) / 4).astype(dtype)
    return parameters


def stored_as(stored, parameters):
    turn = stored == "out_in"
    return {"stored": stored} | {
        name: array.T.copy() if turn and name in MATRICES else array
        for name, array in parameters.items()
    }


def reference(activate, x, parameters):
    wide = {name: array.astype(np.float64) for name, array in parameters.items()}

    def project(name, inputs):
        return inputs.astype(np.float64) @ wide[name] + wide.get(f"{name}_bias", 0)

    up = project("up", x)
    return project("down", activate(project("gate", x)) * up if "gate" in wide else activate(up))


gelu = np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2, otypes=[np.float64])


def assert_close(got, wanted):
    """Within 32 float32 roundings of the largest result, or two of a 16-bit type."""
    assert got.shape == wanted.shape
    rounding = {"float32": 2.0**-19, "float16": 2.0**-10, "bfloat16": 2.0**-7}[got.dtype.name]
    error = np.abs(got.astype(np.float64) - wanted)
    assert (error <= rounding * np.abs(wanted).max(initial=0)).all()


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16, np.float16])
@pytest.mark.parametrize("stored", ["out_in", "in_out"])
@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("tokens", [1, 3, 16, 77, 401])
def test_matches_float64(tokens, gated, stored, dtype):
    parameters = block(131, 517, 97, gated=gated, dtype=dtype)
    x = normal(tokens, 131, dtype=dtype)
    y = ogive.ffn("gelu", x, **stored_as(stored, parameters))
    assert y.dtype == dtype
    assert_close(y, reference(gelu, x, parameters))


def test_the_tolerance_tells_the_forms_of_gelu_apart():
    x, parameters = normal(9, 19), block()
    with pytest.raises(AssertionError):
        assert_close(
            ogive.ffn("gelu_tanh", x, stored="in_out", **parameters), reference(gelu, x, parameters)
        )


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in DEFINITIONS]
    + [("swish", {"beta": 1.5}), ("elu", {"alpha": 0.5}), ("leaky_relu", {"slope": 0.25})],
)
def test_applies_each_activation_to_the_gate(name, options):
    x, parameters = normal(5, 6), block(6, 9, 4, gated=True)
    y = ogive.ffn(name, x, stored="in_out", **parameters, **options)
    assert_close(y, reference(lambda z: exact(name, z, **options), x, parameters))


def test_clamps_and_offsets_as_the_gated_form_does():
    x, gate, up, down = normal(6, 8), normal(8, 12, seed=1), normal(8, 12, seed=2), normal(12, 5)
    options = {"beta": 1.702, "limit": 7.0, "up_offset": 1.0}
    hidden = ogive.gated("swish", x.astype(np.float64) @ gate, x.astype(np.float64) @ up, **options)
    y = ogive.ffn("swish", x, up, down, gate=gate, stored="in_out", **options)
    assert_close(y, hidden @ down)


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16, np.float16])
@pytest.mark.parametrize("stored", ["out_in", "in_out"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("tokens", [1, 70])
def test_reads_packed_gate_and_up(tokens, layout, stored, dtype):
    x, parameters = normal(tokens, 19, dtype=dtype), block(gated=True, dtype=dtype)
    wanted = reference(gelu, x, parameters)
    for suffix in ("", "_bias"):
        gate = parameters.pop(f"gate{suffix}")
        parameters[f"up{suffix}"] = pack(gate, parameters[f"up{suffix}"], layout)
    assert_close(ogive.ffn("gelu", x, layout=layout, **stored_as(stored, parameters)), wanted)


def test_float32_tokens_keep_their_precision_with_bfloat16_weights():
    x, parameters = normal(40, 19), block(dtype=BFLOAT16)
    y = ogive.ffn("gelu", x, stored="in_out", **parameters)
    assert y.dtype == np.float32
    assert_close(y, reference(gelu, x, parameters))


VIEWS = [
    lambda a: a,
    np.asfortranarray,
    lambda a: np.flip(np.flip(a).copy()),
    lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    lambda a: np.repeat(a, 2, axis=0)[::2],
    lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    lambda a: a.astype(a.dtype.newbyteorder()) if a.dtype == np.float32 else a,
]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.data())
def test_is_exact_on_small_integers_however_they_lie(data):
    """No product, sum or activation here needs rounding, even to bfloat16."""
    leading = data.draw(st.lists(st.integers(0, 9), max_size=3))
    width, hidden, out = (data.draw(st.integers(0, 70)) for _ in range(3))
    shapes = {"x": (*leading, width), "up": (width, hidden), "down": (hidden, out)}
    shapes |= {"up_bias": (hidden,), "down_bias": (out,)}
    random = np.random.default_rng(0)
    dtypes = data.draw(st.sampled_from([[np.float32], [BFLOAT16], [np.float32, BFLOAT16]]))
    arrays = {}
    for name, shape in shapes.items():
        values = random.integers(-1, 2, shape).astype(data.draw(st.sampled_from(dtypes)))
        arrays[name] = data.draw(st.sampled_from(VIEWS))(values)
    x = arrays.pop("x")
    y = ogive.ffn("relu", x, stored="in_out", **arrays)
    wanted = reference(lambda z: np.maximum(z, 0), x, arrays)
    np.testing.assert_array_equal(y, wanted.astype(y.dtype), strict=True)


def test_out_may_be_x_or_a_view_or_another_type():
    x, parameters = normal(3, 7, 19), stored_as("in_out", block(out=19))
    wanted = ogive.ffn("gelu", x, **parameters)
    whole = np.zeros((3, 9, 19), np.float32)
    for out in (whole[:, 1:8], np.empty(x.shape, BFLOAT16), x):
        assert ogive.ffn("gelu", x, out=out, **parameters) is out
        assert_same_bits(out.copy(), wanted.astype(out.dtype))
    assert not whole[:, ::8].any()


@pytest.mark.parametrize("stored", ["out_in", "in_out"])
@pytest.mark.parametrize("tokens", [1, 16, 100, 400])
def test_threads_change_no_bit(tokens, stored):
    x, parameters = normal(tokens, 300), stored_as(stored, block(300, 1100, 300))
    ogive.set_num_threads(1)
    alone = ogive.ffn("gelu", x, **parameters)
    ogive.set_num_threads(3)
    with ThreadPoolExecutor(2) as callers:
        for y in callers.map(lambda _: ogive.ffn("gelu", x, **parameters), range(4)):
            assert_same_bits(y, alone)


def test_memory_does_not_grow_with_tokens_or_hold_the_weights():
    parameters = stored_as("out_in", block(64, 16384, 64))
    ogive.set_num_threads(1)
    peaks = []
    for tokens in (200, 2000):
        x = normal(tokens, 64)
        tracemalloc.start()
        ogive.ffn("gelu", x, out=x, **parameters)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 10_000
    assert 0 < peaks[1] < parameters["up"].nbytes / 4


def test_sees_weights_that_were_edited_between_calls():
    x, parameters = normal(20, 19), block()
    ogive.ffn("gelu", x, stored="in_out", **parameters)
    parameters["up"] *= -1
    assert_close(
        ogive.ffn("gelu", x, stored="in_out", **parameters), reference(gelu, x, parameters)
    )


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": ones(2, 5)}, ValueError, "x has shape (2, 5) but up has shape (4, 6)"),
        ({"down": ones(7, 3)}, ValueError, "down has shape (7, 3) but up has shape (4, 6)"),
        ({"gate": ones(4, 5)}, ValueError, "gate has shape (4, 5) but up has shape (4, 6)"),
        ({"up_bias": ones(4)}, ValueError, "up_bias has shape (4,) but up has shape (4, 6)"),
        ({"down_bias": ones(3, 1)}, ValueError, "down_bias has shape (3, 1) but down has shape"),
        ({"out": ones(2, 4)}, ValueError, "out has shape (2, 4) but down has shape (6, 3)"),
        ({"out": ones(3, 3)}, ValueError, "out has shape (3, 3) but x has shape (2, 4)"),
        ({"stored": "out_in"}, ValueError, "matrices are [out, in]"),
        ({"stored": "rows"}, ValueError, "stored must be 'out_in' or 'in_out', not 'rows'"),
        ({"up": ones(6)}, ValueError, "up must be a matrix, but has shape (6,)"),
        ({"x": np.float32(1)}, ValueError, "x has no axes"),
        ({"layout": "gate_first"}, ValueError, "an input for each pair of outputs of up"),
        ({"layout": "interleaved", "up": ones(4, 5)}, ValueError, "an even number of outputs"),
        ({"layout": "gate_first", "gate": ones(4, 6)}, ValueError, "gate_bias must be left out"),
        ({"gate_bias": ones(6)}, ValueError, "there is no gate"),
        ({"limit": 7.0}, ValueError, "limit is for gated forms"),
        ({"beta": 2.0}, ValueError, "gelu takes no beta"),
        ({"x": ones(2, 4, dtype=np.float64)}, ValueError, "x is float64, but matrix products"),
        ({"down": ones(6, 3, dtype=np.float64)}, ValueError, "take float32, bfloat16 or float16"),
        ({"stored": None}, TypeError, "needs stored='out_in' or stored='in_out'"),
        ({"up": None}, TypeError, "up"),
        ({"bias": ones(6)}, TypeError, "unexpected keyword argument 'bias'"),
        ({"activation": "gleu"}, ValueError, "gleu"),
    ],
)
def test_names_the_fault_and_writes_nothing(change, error, message):
    call = {"activation": "gelu", "x": ones(2, 4), "up": ones(4, 6), "down": ones(6, 3)}
    call |= {"stored": "in_out", "out": ones(2, 3)} | change
    with pytest.raises(error) as caught:
        ogive.ffn(**call)
    assert message in str(caught.value)
    assert (call["out"] == 1).all()


def test_refuses_an_out_that_overlaps_what_it_reads():
    rows, up, down = ones(5, 4), ones(4, 4), ones(4, 4)
    with pytest.raises(ValueError, match="out partly overlaps x"):
        ogive.ffn("gelu", rows[:4], up, down, stored="in_out", out=rows[1:])
    with pytest.raises(ValueError, match="out overlaps down"):
        ogive.ffn("gelu", rows[:4], up, down, stored="in_out", out=down)


def test_the_samples_in_the_manual():
    failed, tried = doctest.testfile(
        str(Path(__file__).parents[2] / "docs/ffn.md"), False, encoding="utf-8"
    )
    assert failed == 0 < tried


@pytest.mark.parametrize("tokens", [5, 64, 192])
@pytest.mark.parametrize("stored", ["out_in", "in_out"])
def test_a_huge_term_swallows_only_its_own_run_of_the_sum(stored, tokens):
    """Adding 1 to 2^24 changes nothing in float32."""
    up, down = np.ones((3072, 1), np.float32), np.ones((8, 3072), np.float32)
    down[:, 0] = 2**24
    if stored == "in_out":
        up, down = up.T.copy(), down.T.copy()
    layer = ogive.linear(np.ones((tokens, 3072), np.float32), down, stored=stored)
    block = ogive.ffn("relu", np.ones((tokens, 1), np.float32), up, down, stored=stored)
    for y in (layer, block):
        assert np.abs(y.astype(np.float64) - (2**24 + 3071)).max() < 384
