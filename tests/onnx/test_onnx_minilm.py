"""A published model, which these tests download."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graphs import operators, relative_error, session

import ogive.onnx
from ogive.cli import main
from ogive.cli.bench_onnx import SENTENCES, download, embed, encode

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def original():
    return str(download("onnx/model.onnx"))


@pytest.fixture(scope="module")
def int8(original, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("minilm") / "int8.onnx")
    assert main(["convert", original, path, "--int8"]) == 0
    return path


@pytest.mark.parametrize("name", ["model", "model_quantized"])
def test_the_audit(cli, name):
    assert " holds gelu.\n" in cli("audit", str(download(f"onnx/{name}.onnx")))


def test_the_quantized_model_is_refused(cli):
    path = str(download("onnx/model_quantized.onnx"))
    assert "already quantized" in cli("convert", path, "out.onnx", fails=True)
    assert os.listdir() == []


def test_float32_differs_in_rounding_alone(cli, original):
    cli("convert", original, "out.onnx")
    batch = encode(SENTENCES[:4])
    got, due = (session(path).run(None, batch)[0] for path in ("out.onnx", original))
    assert relative_error(got, due) < 5e-6
    assert "Erf" not in operators("out.onnx")


def test_int8_keeps_the_embeddings(original, int8):
    found = Counter(kind for kind in operators(int8) if ":" in kind)
    assert found == {"FeedForward:gelu": 6, "Linear:identity": 24}
    batch = encode(SENTENCES)
    published = download("onnx/model_quantized.onnx")
    ours, theirs, due = (embed(session(path), batch) for path in (int8, published, original))
    assert np.vecdot(ours, due).mean() > 0.999
    assert (1 - np.vecdot(ours, due) < (1 - np.vecdot(theirs, due)) / 10).all()


def test_in_int8_a_sentence_ignores_the_rest_of_its_batch(int8):
    batch = encode(SENTENCES)
    first, others = ({k: array[rows] for k, array in batch.items()} for rows in ([0, 1], [0, 5]))
    assert np.array_equal(embed(session(int8), first)[0], embed(session(int8), others)[0])


def test_the_cpp_example(int8, tmp_path):
    (headers,) = ROOT.glob("build/onnxruntime/include/**/onnxruntime_cxx_api.h")
    (runtime,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    program, source = tmp_path / "onnx_session", ROOT / "examples/onnx_session.cpp"
    flags = ["-std=c++17", "-Wall", "-Werror", "-isystem", headers.parent, f"-Wl,-rpath,{tmp_path}"]
    subprocess.run(["c++", *flags, source, runtime, "-o", program], check=True)
    printed = subprocess.check_output([program, ogive.onnx.library_path(), int8], text=True)
    (due,) = session(int8, 2).run(None, encode(["hello world"]))
    assert np.array_equal(np.float32(printed.split()), due[0, 0, :3])


def test_the_benchmark(cli):
    text = cli("bench onnx --seconds 0 --only", "12 tokens, 1 thread")
    assert "| 1 x 12 tokens, 1 thread |" in text
    assert "| Ogive, int8 " in text
