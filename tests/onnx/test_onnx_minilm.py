"""A published model, which these tests download."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graphs import operators, relative_error, session
from onnxruntime.transformers.optimizer import optimize_model

import ogive.onnx
from ogive._bench.onnx import SENTENCES, download, embed, encode
from ogive.cli import main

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


def test_the_manuals_samples(cli, original):
    page, batch = (ROOT / "docs/onnx.md").read_text(encoding="utf-8"), encode(SENTENCES[:2])
    shutil.copy(original, "model.onnx")
    np.savez("batch.npz", **batch)
    (sample,) = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    exec(sample, scope := {})
    (line,) = re.findall(r"^ogive (.*)", page, re.MULTILINE)
    assert "batch.npz" in cli(line)
    assert np.array_equal(embed(scope["session"], batch), embed(session("int8.onnx"), batch))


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


def test_a_graph_with_fused_attention_converts_as_the_plain_one(original, int8, tmp_path):
    fused, target = str(tmp_path / "fused.onnx"), tmp_path / "int8.onnx"
    optimize_model(original, "bert", num_heads=12, hidden_size=384).save_model_to_file(fused)
    assert operators(fused).count("Attention") == 6
    report = ogive.onnx.convert(fused, target, int8=True)
    assert Counter(k for k in operators(target) if ":" in k) == Counter(
        kind for kind in operators(int8) if ":" in kind
    )
    assert [r.reason for r in report.left] == [
        "the weight is inside com.microsoft.EmbedLayerNormalization"
    ]
    ours, due = (embed(session(path), encode(SENTENCES)) for path in (target, original))
    assert np.vecdot(ours, due).mean() > 0.999


def test_the_file_is_a_quarter_of_the_size(original, int8):
    assert operators(int8).count("Embedding") == 1
    assert os.path.getsize(int8) < 0.28 * os.path.getsize(original)


def test_skipping_padding_changes_no_embedding(original, int8, tmp_path):
    ogive.onnx.convert(original, target := tmp_path / "skips.onnx", int8=True, skip_padding=True)
    batch = encode(SENTENCES)
    assert np.array_equal(embed(session(target), batch), embed(session(int8), batch))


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
    assert "| Ogive, int8 | " in cli("bench onnx --only", "Ogive, int8")


@pytest.mark.parametrize(("host", "peer"), [("Runtime", "CTranslate2"), ("PyTorch", "Ogive")])
def test_the_benchmark_of_a_padded_batch(cli, host, peer):
    text = cli("bench padding --seconds 0 --only", f"{host}, 1t")
    assert f"| x {peer} |" in text
    assert f"{host}, 1t " in text
