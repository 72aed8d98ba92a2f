"""Large tables in int8."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import build, normal, operators, run

import ogive

TABLE = normal(2**14, 64) / 8
IDS = np.int64([[0, 5, 2**14 - 1], [-1, 5, -(2**14)]])
LOOK_UP = "e = Gather(table, x);"


def convert(cli, body, flags="--int8", inputs="int64[B, T] x", **arrays):
    onnx.save(build(body, inputs, **{"table": TABLE, **arrays}), "in.onnx")
    return cli(f"convert in.onnx out.onnx {flags}")


@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_a_look_up(cli, dtype):
    convert(cli, "y = Gather(table, x)", inputs=f"{dtype}[] x")
    weight = ogive.quantize_weight(TABLE, stored="out_in")
    for ids in (IDS, IDS[0, 1], IDS[:0]):
        (y,) = run("out.onnx", x=np.asarray(ids, dtype))
        assert np.array_equal(y, weight.rows(ids % len(TABLE)))
        np.testing.assert_allclose(y, TABLE[ids], rtol=0, atol=0.01)
    for wrong in (2**14, -(2**14) - 1):
        with pytest.raises(Exception, match=f"ogive.Embedding: .*{wrong}"):
            run("out.onnx", x=np.array([wrong], dtype))


@pytest.mark.parametrize(
    "body",
    [
        LOOK_UP + "w = Transpose(table); y = MatMul(e, w)",
        LOOK_UP + "y = MatMul(e, copy)",
        "t = Transpose(copy); e = Gather(t, x); y = MatMul(e, copy)",
    ],
)
def test_a_tied_head_and_its_table_are_one_copy(cli, body):
    convert(cli, body, copy=TABLE.T.copy())
    assert operators("out.onnx") == ["Embedding", "Linear:identity"]
    assert Path("out.onnx").stat().st_size < 0.35 * TABLE.nbytes
    np.testing.assert_allclose(*(run(f"{n}.onnx", x=IDS)[0] for n in ("in", "out")), atol=0.03)


ANGLES = np.arange(2**14)[:, None] * 1e4 ** -np.linspace(0, 1, 64)


@pytest.mark.parametrize(
    ("rest", "flags", "table", "reason"),
    [
        ("y = Neg(e)", "--skip table", TABLE, "among those to skip"),
        ("w = Transpose(table); y = MatMul(e, w)", "--skip y", TABLE, "needs the table in float32"),
        ("y = Neg(e)", "", np.float32(np.cos(ANGLES)), "as positions do"),
        ("y = Neg(e)", "", np.eye(1024, dtype=np.float32), "a filter"),
        ("y = Neg(e)", "", TABLE[1:], ""),
    ],
    ids=["skipped", "tied to a skipped head", "rotary", "one-hot", "small"],
)
def test_a_table_that_is_left(cli, rest, flags, table, reason):
    body = f"{LOOK_UP} {rest}; z = MatMul(v, Up)"
    onnx.save(build(body, "int64[B, T] x, float[] v", "y, z", table=table), "in.onnx")
    assert reason in cli(f"convert in.onnx out.onnx --int8 {flags}")
    assert operators("out.onnx")[0] == "Gather"
