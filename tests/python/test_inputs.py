"""Inputs and outputs as a NumPy ufunc takes them."""

import array

import numpy as np
import pytest

import ogive
from oracle import BFLOAT16, E4M3, WIDE_TYPES, assert_same_bits, normal, operands


@pytest.mark.parametrize(
    "x",
    [
        -1.5,
        3,
        True,
        [],
        [[1, -2], [3, 4]],
        (0.5, -2),
        range(-3, 3),
        [np.float32(1), np.float32(-2)],
        array.array("f", [1, -2]),
        memoryview(array.array("d", [1, -2])),
        np.float16(-1),
        np.int32(2),
        np.array(1.5, np.float32),
        *(np.array([[0, 1], [3, 100]], code) for code in "?bBhHiIqQ"),
        *(np.array([-2, 0, 3], code) for code in (">f2", ">f4", ">f8", ">i2", ">i8")),
        np.ones((1,) * 40),
    ],
    ids=lambda x: repr(x).partition(" at 0x")[0],  # the same in every process
)
def test_the_result_has_the_type_that_a_ufunc_gives(x):
    model = np.tanh(x)
    got = ogive.gelu(x)
    assert type(got) is type(model)
    assert_same_bits(got, ogive.gelu(np.asarray(x).astype(model.dtype)))


def test_a_conversion_leaves_the_original_alone():
    row = np.float32([1, -2])
    for x in ([1.0, -2.0], [row], np.array([1, -2]), np.array([1, -2], ">f4")):
        before = np.array(x)
        ogive.gelu(x)
        np.testing.assert_array_equal(x, before)


def test_an_object_that_lends_its_array_is_not_written_to():
    class Lender(list):
        def __array__(self, dtype=None, copy=None):
            return values

    values = np.float64([1, -2])
    assert_same_bits(ogive.gelu(Lender()), ogive.gelu([1, -2]))
    assert values.tolist() == [1, -2]


@pytest.mark.parametrize("dtype", WIDE_TYPES)
def test_unaligned_and_read_only_arrays(dtype):
    x = normal(301, dtype=dtype)
    unaligned = np.frombuffer(b"." + x.tobytes(), dtype, offset=1)
    out = np.frombuffer(bytearray(x.nbytes + 1), dtype, offset=1)
    assert_same_bits(ogive.gelu(unaligned, out=out), ogive.gelu(x))


def test_a_field_of_a_record_array():
    records = np.zeros(50, [("tag", "u1"), ("x", "f4"), ("y", "f4")])
    records["x"] = normal(50)
    ogive.gelu(records["x"], out=records["y"])
    assert_same_bits(records["y"], ogive.gelu(normal(50)))
    assert not records["tag"].any()


@pytest.mark.parametrize("dtype", WIDE_TYPES)
def test_the_other_byte_order_in_out_and_in_place(dtype):
    x = normal(4, 9, dtype=dtype)
    swapped = x.byteswap().view(x.dtype.newbyteorder())
    assert_same_bits(ogive.gelu(swapped), ogive.gelu(x))
    assert ogive.gelu(swapped, out=swapped) is swapped
    assert_same_bits(swapped.view(dtype).byteswap(), ogive.gelu(x))


def test_the_result_keeps_the_order_of_the_axes():
    x = normal(3, 4, 5).transpose(2, 0, 1)
    assert ogive.gelu(x).strides == np.negative(x).strides


@pytest.mark.parametrize("wrap", [lambda out: out, lambda out: (out,)])
def test_out_is_returned(wrap):
    x = normal(6, 5)
    whole = np.zeros((6, 10), np.float32)
    out = whole[::-1, ::2]
    assert ogive.gelu(x, out=wrap(out)) is out
    assert_same_bits(out, ogive.gelu(x))
    assert not whole[:, 1::2].any()


def test_out_with_no_axes():
    out = np.zeros(())
    assert ogive.relu(2.0, out=out) is out
    assert out == 2


def test_out_and_dtype_set_the_type_of_the_result():
    x = normal(99)
    assert_same_bits(ogive.gelu(x, out=np.empty(99, np.float16)), ogive.gelu(x).astype(np.float16))
    assert_same_bits(ogive.gelu(x, dtype=float), ogive.gelu(x.astype(np.float64)))
    for dtype in ("bfloat16", BFLOAT16, np.dtype(BFLOAT16)):
        assert_same_bits(ogive.gelu(x, dtype=dtype), ogive.gelu(x).astype(BFLOAT16))


def test_a_memory_mapped_file(tmp_path):
    mapped = np.memmap(tmp_path / "x", np.float32, "w+", shape=50)
    mapped[:] = normal(50)
    assert ogive.gelu(mapped, out=mapped) is mapped
    assert_same_bits(np.asarray(mapped), ogive.gelu(normal(50)))


@pytest.mark.parametrize(
    ("gate", "up", "result"),
    [
        (np.float16, np.float32, np.float32),
        (np.float64, BFLOAT16, np.float64),
        (np.float16, BFLOAT16, np.float32),
        (E4M3, BFLOAT16, BFLOAT16),
        (np.int64, np.float32, np.float64),
    ],
)
def test_mixed_types_are_promoted(gate, up, result):
    a, b = normal(20, dtype=gate), normal(20, dtype=up, seed=1)
    assert_same_bits(ogive.swiglu(a, b), ogive.swiglu(a.astype(result), b.astype(result)))


@pytest.mark.parametrize("dtype", WIDE_TYPES)
def test_a_python_number_stands_for_every_element_and_keeps_the_type(dtype):
    x = normal(3, 20, dtype=dtype)
    full = np.full_like(x, 3)
    assert_same_bits(ogive.backward("gelu", x, 3), ogive.backward("gelu", x, full))
    assert_same_bits(ogive.swiglu(x, 3.0), ogive.swiglu(x, full))
    assert_same_bits(ogive.swiglu(3.0, x), ogive.swiglu(full, x))


def test_none_is_the_default_of_every_keyword():
    x, up = operands(2, 9)
    keywords = ["out", "bias", "dtype", "scale", "seed", "dropout", "beta", "limit", "layout"]
    assert_same_bits(ogive.gated("gelu", x, up, **dict.fromkeys(keywords)), ogive.geglu(x, up))
