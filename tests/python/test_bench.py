"""`ogive demo` and `ogive bench`. No test here judges a time."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import ogive
from ogive._bench import _loops, timing
from ogive._bench.workload import Case, Workload
from oracle import operands


def table_in(output):
    """Each row of the Markdown tables, as a dictionary, by the row's name."""
    lines = [line.split("|")[1:-1] for line in output.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line] for line in lines)
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_the_demo_measures_speed_and_error(cli):
    rows = table_in(cli("demo"))
    assert all(float(row["ns per value"]) > 0 for row in rows.values())
    assert 0.5 < float(rows["ogive.gelu"]["In ULP"]) <= 3.5
    assert float(rows["ogive.gelu, precise"]["In ULP"]) <= 0.5
    assert float(rows["Textbook x/2 (1 + erf), in C"]["In ULP"]) > 1000
    assert float(rows["Textbook x/2 (1 + erf), in C"]["Worst error"]) < 1e-6
    assert 4e-4 < float(rows["Textbook tanh form, in NumPy"]["Worst error"]) < 5e-4
    assert rows["ReLU"]["Worst error"] == "0.170"


@pytest.mark.parametrize(
    ("suite", "only", "row"),
    [
        ("cache", "", "SwiGLU, bfloat16"),
        ("family", "tanh", "tanh backward, float16"),
        ("real", "Whisper", "Whisper, gelu, precise"),
        ("ram", "fast", "gelu, fast"),
        ("fused", "float32", "SwiGLU to fp8 by block, float32"),
        ("call", "", "gelu(x)"),
        ("cliffs", "gelu", "gelu backward"),
    ],
)
def test_each_suite_passes_its_checks_and_prints_its_rows(cli, monkeypatch, suite, only, row):
    monkeypatch.setattr("ogive._bench.cpu._IN_RAM", 2**17)
    monkeypatch.setattr(timing, "_TURN_SECONDS", 0)
    rows = table_in(cli(f"bench {suite} --seconds 0 --only", only))
    assert all(only in name for name in rows)
    assert float(list(rows[row].values())[1]) > 0


def test_saved_results_are_those_printed(cli):
    printed = table_in(cli("bench call --seconds 0 --only swiglu --save run.json"))
    run = json.loads(Path("run.json").read_text())
    assert (run["isa"], run["suites"], run["only"]) == (ogive.isa(), ["call"], "swiglu")
    ((name, cells),) = run["tables"][0]["rows"].items()
    assert cells["Ogive"] == pytest.approx(float(printed[name]["Ogive"]), rel=0.01)


def test_a_failed_run_keeps_the_saved_results(cli, monkeypatch):
    Path("run.json").write_text("old")
    cli("bench call --only nothing --save run.json", fails=True)
    assert Path("run.json").read_text() == "old"
    monkeypatch.setattr("ogive._bench.cpu.race", None)
    assert "there is no folder" in cli("bench call --save absent/run.json", fails=True)


def test_bench_runs_without_peers(cli, monkeypatch):
    monkeypatch.setattr("ogive._bench.peers.installed", lambda name: None)
    output = cli("bench cache --seconds 0 --only mish")
    assert "PyTorch is not installed" in output
    assert table_in(output)["mish"]["PyTorch"] == "-"


@pytest.mark.parametrize(
    "contender",
    [lambda x, y: ogive.gelu_tanh(x, out=y), lambda x, y: y.fill(np.nan), lambda x, y: None],
)
def test_bench_refuses_to_time_a_wrong_result(contender):
    workload = Workload(Case("gelu"), 2**13)
    workload.check("Ogive", workload.ours())
    with pytest.raises(RuntimeError, match="a peer is off by"):
        workload.check("a peer", lambda: contender(workload.inputs[0], workload.outputs[0]))


def test_the_floor_of_the_fused_forms_moves_every_byte():
    a, b = operands(2, 64 * 7, dtype=np.float16)
    out = np.zeros(a.size, np.int8)
    ogive.set_num_threads(3)
    _loops.move_bytes(a.size, [a.view(np.uint8), b.view(np.uint8)], [out.view(np.uint8)])
    lines = (a.view(np.int8) ^ b.view(np.int8)).reshape(7, 2, 64)
    np.testing.assert_array_equal(out, (lines[:, 0] ^ lines[:, 1]).ravel())


def test_a_suite_without_its_packages_is_refused_before_any_runs(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.delitem(sys.modules, "ogive._bench.onnx", raising=False)
    monkeypatch.setattr("ogive._bench.cpu.race", None)
    assert "the onnx suite needs huggingface_hub to be" in cli("bench call onnx", fails=True)


@pytest.fixture
def small_blocks(monkeypatch):
    pytest.importorskip("torch")
    from ogive._bench import ffn, int8

    blocks = {
        "plain": ffn.Block(128, 256),
        "gated": ffn.Block(128, 256, ("gate", "up", "down")),
    }
    monkeypatch.setattr(int8, "_BLOCKS", blocks)
    monkeypatch.setattr(ffn, "BLOCKS", blocks | {"linear": ffn.Block(48, 80, ("up",), True)})
    monkeypatch.setattr(ffn, "ROTATION_BYTES", 100_000)
    monkeypatch.setattr(timing, "_SETTLE_SECONDS", 0)
    return ffn


@pytest.mark.parametrize("onednn", [True, False])
def test_each_block_is_checked_and_timed(cli, small_blocks, monkeypatch, onednn):
    if not onednn:
        monkeypatch.setattr(small_blocks, "_has_onednn", lambda dtype: False)
    lines = cli("bench ffn --seconds 0 --only", "1t, 16").splitlines()
    rows = [line.split("|")[2:5] for line in lines if "16 tokens" in line]
    assert len(rows) == 9
    for milliseconds, _, against_onednn in rows:
        assert float(milliseconds) > 0
        assert onednn or against_onednn.strip() == "-"


def test_each_int8_block_is_checked_and_timed(cli, small_blocks):
    rows = table_in(cli("bench int8 --seconds 0 --only", "1t, 16"))
    assert len(rows) == 2
    for row in rows.values():
        assert all(float(row[f"x {peer}"]) > 0 for peer in ("float32", "MatMulNBits"))
        assert 0 < float(row["Error of MatMulNBits"].removesuffix("%")) < 3


@pytest.mark.parametrize(("suite", "wrong"), [("ffn", "gelu_tanh"), ("int8", "relu")])
def test_a_wrong_block_is_not_timed(cli, small_blocks, monkeypatch, suite, wrong):
    right = ogive.ffn
    monkeypatch.setattr(ogive, "ffn", lambda _, *args, **more: right(wrong, *args, **more))
    error = cli(f"bench {suite} --seconds 0 --only", "1t, 16", fails=True)
    assert "plain, 1t, 16 tokens: Ogive is off by" in error
