"""What `ogive convert` keeps, prints and refuses."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from graphs import build, constant, normal, operators, relative_error, run

from ogive.cli._onnx import files, samples

BLOCK = "h = MatMul(x, Up); s = Add(h, b96); g = Gelu(s); y = MatMul(g, Down)"
X = normal(2, 5, 32)


@pytest.fixture(autouse=True)
def _a_model(cli):
    onnx.save(build(BLOCK), "in.onnx")


def save_with_external_data(path, location):
    onnx.save(build(BLOCK), path, save_as_external_data=True, location=location, size_threshold=0)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refusal(cli):
    """The message of a conversion that fails, which must leave every file as it was."""

    def fail(words="in.onnx out.onnx --int8"):
        Path("out.onnx").write_text("an earlier result")
        before = contents()
        message = cli(f"convert {words}", fails=True)
        assert contents() == before
        return message

    return fail


def test_names_axes_and_metadata_are_kept(cli):
    model = build("n = Neg(x);" + BLOCK.replace("(x", "(n"), outputs="float[B, ?, 32] y")
    model.doc_string, model.producer_name, model.model_version = "café ☕", "someone", 7
    model.graph.doc_string = "the graph"
    model.graph.node[0].name, model.graph.node[1].name = "first", "layer/0"
    onnx.helper.set_model_props(model, {"labels": '["ja", "nein"]', "": "empty"})
    onnx.save(model, "in.onnx")
    cli("convert in.onnx out.onnx --int8")
    converted = onnx.load("out.onnx")
    for field in ("doc_string", "producer_name", "model_version", "ir_version"):
        assert getattr(converted, field) == getattr(model, field)
    for field in ("name", "doc_string", "input", "output"):
        assert getattr(converted.graph, field) == getattr(model.graph, field)
    assert sorted(map(str, converted.metadata_props)) == sorted(map(str, model.metadata_props))
    assert [node.name for node in converted.graph.node] == ["first", "layer/0"]
    assert {(o.domain, o.version) for o in converted.opset_import} == {("", 20), ("ogive", 1)}


def test_the_same_model_gives_the_same_file(cli):
    cli("convert in.onnx a.onnx --int8")
    cli("convert in.onnx b.onnx --int8")
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()
    assert Path("a.onnx").stat().st_size < 0.5 * Path("in.onnx").stat().st_size


@pytest.mark.parametrize("flags", ["--layers none", "--layers all", "--int8"])
def test_external_data(cli, flags):
    (due,) = run("in.onnx", x=X)
    os.makedirs("from/weights")
    os.mkdir("to")
    save_with_external_data("from/in.onnx", "weights/all.bin")
    for _ in range(2):  # the second replaces both files
        assert "to/out.onnx and out.onnx.data" in cli(f"convert from/in.onnx to/out.onnx {flags}")
    shutil.rmtree("from")
    os.rename("to", "moved")
    assert sorted(os.listdir("moved")) == ["out.onnx", "out.onnx.data"]
    assert relative_error(run("moved/out.onnx", x=X)[0], due) < (0.03 if "int8" in flags else 1e-6)


def test_a_model_too_large_for_one_file_gets_external_data(cli, monkeypatch):
    monkeypatch.setattr(files, "_MOST_BYTES_INSIDE", 10_000)
    assert "out.onnx and out.onnx.data" in cli("convert in.onnx out.onnx --layers all")
    assert relative_error(run("out.onnx", x=X)[0], run("in.onnx", x=X)[0]) < 1e-6


def test_the_report(cli):
    np.savez("a.npz", x=X)
    safetensors.numpy.save_file({"x": X[:1]}, "b.safetensors")
    text = cli("convert in.onnx out.onnx --int8 --inputs a.npz --inputs b.safetensors --threads 1")
    rows = [re.split(r" *\| *", line)[1:-1] for line in text.splitlines() if "|" in line]
    assert ["FeedForward", "gelu", "int8", "1"] in rows
    errors, times = (row for row in rows if row[0] == "a.npz")
    (got,), (due,) = run("out.onnx", x=X), run("in.onnx", x=X)
    assert float(errors[3]) == pytest.approx(np.abs(got - due).max(), rel=0.01)
    assert 0.999 < float(errors[4]) < 1
    assert float(times[1]) / float(times[2]) == pytest.approx(float(times[3]), rel=0.02)
    assert sum(row[0] == "b.safetensors" for row in rows) == 2


@pytest.mark.parametrize(
    ("times", "due"),
    [  # after conversion, on each input, for none, blocks and all; the original takes 1
        ([0.9, 0.9, 0.8, 0.8, 0.1, 1.1], ["MatMul", "FeedForward:gelu"]),
        ([0.9, 0.9, 0.8, 0.8, 0.7, 0.7], ["Linear:identity", "FeedForward:gelu"]),
        ([0.9, 1.1, 1.1, 0.8, 1.1, 1.1], ["MatMul", "MatMul", "Add", "Gelu", "MatMul"]),
    ],
)
def test_the_fastest_layers_lose_on_no_input(cli, monkeypatch, times, due):
    onnx.save(build("a = MatMul(x, Square);" + BLOCK.replace("(x", "(a")), "in.onnx")
    np.savez("a.npz", x=X)
    np.savez("b.npz", x=X[:1])
    readings = iter([*times, 1, 1])
    monkeypatch.setattr(samples, "race", lambda *_, **__: {"before": 1, "after": next(readings)})
    cli("convert in.onnx out.onnx --layers fastest --inputs a.npz --inputs b.npz")
    assert operators("out.onnx") == due
    assert relative_error(run("out.onnx", x=X)[0], run("in.onnx", x=X)[0]) < 1e-6


@pytest.mark.parametrize("damage", [lambda b: b[:5000], lambda b: b"", lambda b: b"version 1\n"])
def test_a_damaged_file(refusal, cli, damage):
    Path("in.onnx").write_bytes(damage(Path("in.onnx").read_bytes()))
    assert "in.onnx: it is damaged, or not an ONNX model" in refusal()
    assert "it is damaged" in cli("audit in.onnx", fails=True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MatMul(x, missing)", "nothing defines the value 'missing'"),
        ("y = MatMul(x)", "the MatMul for 'y' has the wrong inputs"),
        ("a = Neg(y); y = Add(a, x)", "cycle"),
        ("q, s, z = DynamicQuantizeLinear(x); y = DequantizeLinear(q, s, z)", "already quantized"),
        ('y = ogive.Activation<activation="gelu">(x)', "already converted"),
        ("y = Gelu(x)", "no linear layer that can be put in int8"),
    ],
)
def test_a_graph_that_cannot_be_converted(refusal, body, message):
    onnx.save(build(body), "in.onnx")
    assert message in refusal()


def test_damaged_weights(refusal):
    model = build(BLOCK)
    model.graph.initializer[0].raw_data = bytes(100)
    onnx.save(model, "in.onnx")
    assert "the tensor 'Up' cannot be read" in refusal()
    onnx.save(build(BLOCK, Up=np.where(constant("Up") > 0.4, np.inf, constant("Up"))), "in.onnx")
    assert "the weight 'Up'" in refusal()

    save_with_external_data("in.onnx", "weights.bin")
    os.truncate("weights.bin", 20_000)
    assert "cannot be read" in refusal()
    os.remove("weights.bin")
    assert "weights.bin" in refusal()


def test_external_data_must_lie_in_the_models_folder(refusal, monkeypatch):
    save_with_external_data("in.onnx", "weights.bin")
    model = onnx.load("in.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = "../weights.bin"
    os.mkdir("inner")
    monkeypatch.chdir("inner")
    Path("in.onnx").write_bytes(model.SerializeToString())
    assert "../weights.bin" in refusal()


def test_the_original_is_never_overwritten(refusal):
    assert "would overwrite the original" in refusal("in.onnx ./in.onnx")
    save_with_external_data("in.onnx", "out.onnx.data")
    assert "would overwrite the original" in refusal()


def test_wrong_arguments(refusal):
    np.savez("names.npz", z=X)
    np.savez("shape.npz", x=X[..., :31])
    Path("text.npz").write_text("text")
    for words, message in {
        "none.onnx out.onnx": "there is no such file",
        "in.onnx nowhere/out.onnx": "there is no folder",
        "in.onnx out.onnx --int8 --skip lm_head": "'lm_head' names no linear layer",
        "in.onnx out.onnx --int8 --layers none": "give it --layers blocks or all",
        "in.onnx out.onnx --layers fastest": "needs --inputs",
        "in.onnx out.onnx --threads 2": "only with --inputs",
        "in.onnx out.onnx --inputs names.npz": "does not run on names.npz",
        "in.onnx out.onnx --inputs shape.npz": "does not run on shape.npz",
        "in.onnx out.onnx --inputs text.npz": "not a .npz",
    }.items():
        assert message in refusal(words)


def test_a_failure_while_writing(refusal, monkeypatch):
    def fill_the_disk(model, path, **options):
        Path(path).write_bytes(b"half")
        raise OSError("No space left on device")

    save_with_external_data("in.onnx", "weights.bin")
    Path("out.onnx.data").write_text("earlier weights")
    monkeypatch.setattr(onnx, "save", fill_the_disk)
    assert "No space left" in refusal()
