"""The studies on made-up data, and the harness around them."""

import contextlib
import dataclasses
import functools
import gzip
import hashlib
import http.server
import json
import math
import signal
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import pytest
import torch
from scipy import stats

from studies import (
    classifier,
    dense,
    forms,
    gating,
    images,
    readers,
    sources,
    speech,
    summary,
    tagger,
)
from studies.__main__ import main
from studies.harness import Journal

ROOT = Path(__file__).parents[2]


def results_in(folder):
    results = {path.name: json.loads(path.read_text()) for path in folder.glob("*.json")}
    return {name: {**result, "seconds": None} for name, result in results.items()}


def quick(study, out, capsys):
    assert main([study, "--quick", "--out", str(out), "--jobs", "2"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith((out / f"{study}-quick.md").read_text(encoding="utf-8"))
    assert "nan" not in printed.partition("Wrote")[0]
    assert (out / f"{study}-quick.png").read_bytes().startswith(b"\x89PNG")
    return printed, list(results_in(out / f"{study}-quick").values())


def test_classifier(tmp_path, capsys):
    printed, results = quick("classifier", tmp_path, capsys)
    assert [printed.count(f"| {name} ") for name in dense.ACTIVATIONS] == [4] * 5
    plain = [r for r in results if (r["activation"], r["dropout"]) == ("GELU", 0)]
    chosen = min((r for r in plain if r["seed"] == 0), key=lambda r: r["valid_error"])
    assert [r["rate"] for r in plain if r["seed"] == 1] == [chosen["rate"]]
    assert chosen["test_error"] < 50
    assert chosen["noisy_errors"][0] == chosen["test_error"] < chosen["noisy_errors"][-1]


@pytest.mark.parametrize(
    ("study", "key", "trials"),
    [
        ("autoencoder", "train", 6),
        ("tagger", "valid_error", 9),
        ("speech", "valid_error", 9),
        ("images", "test_error", 6),
        ("gating", "loss", 16),
    ],
)
def test_training_learns(tmp_path, capsys, study, key, trials):
    _, results = quick(study, tmp_path, capsys)
    assert len(results) == trials
    first, last = (sum(result["history"][at][key] for result in results) for at in (0, -1))
    assert last < first
    if study == "gating":
        assert len({result["parameters"] for result in results}) == 1
        assert len({result["loss"] for result in results}) == trials


def test_forms(tmp_path, capsys):
    _, results = quick("forms", tmp_path, capsys)
    for result in results:
        own = {"GPT-2": "gelu_tanh", "BERT": "gelu"}[result["model"]]
        windows = result["history"]
        gaps = {name: max(abs(w[name] - w["as published"]) for w in windows) for name in windows[0]}
        (other,) = {"gelu", "gelu_tanh"} - {own}
        assert max(gaps[own], gaps[f"{own}, fast"]) < gaps[other] < gaps["gelu_sigmoid"]
        assert gaps["gelu_sigmoid"] < gaps["relu"]


class Interrupted(Exception):
    pass


def interrupt(rounds):
    raise Interrupted


@pytest.mark.parametrize(
    ("study", "experiment", "trial"),
    [
        (classifier, classifier.classify, dense.DenseTrial(1, 2, "Stochastic", 0.5)),
        (tagger, tagger.tag, tagger.TaggerTrial(1, 2, "ELU", 0.2)),
        (speech, speech.label_frames, speech.SpeechTrial(1, 2, "GELU", width=16, batch=64)),
        (images, images.label_images, images.ImagesTrial(1, 2, "GELU", width=2, whitening=None)),
        (gating, gating.model_text, gating.GatingTrial(1, 2, "SwiGLU", 3, 24, 1, 16, 4)),
        (forms, forms.swap_forms, forms.FormsTrial(1, 2, "BERT", 32, False)),
    ],
)
def test_a_resumed_trial_ends_as_an_unbroken_one(data, tmp_path, study, experiment, trial):
    def run(name, advance):
        torch.manual_seed(trial.seed)
        journal = Journal(tmp_path / name, trial.rounds, advance)
        return experiment(trial, study.SOURCE.find(data), journal), journal.history

    with pytest.raises(Interrupted):
        run("broken", interrupt)
    assert torch.load(tmp_path / "broken")[0] == 1
    assert run("broken", int) == run("whole", int)


def test_an_interrupted_command_keeps_its_finished_trials(tmp_path, capsys):
    command = [sys.executable, "-m", "studies", "autoencoder", "--quick", "--jobs=1", "--out"]
    folder = tmp_path / "autoencoder-quick"
    with subprocess.Popen(
        [*command, tmp_path],
        cwd=ROOT,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (done := list(folder.glob("*.json"))) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        error = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "carries on" in error
    assert "Traceback" not in error
    written = done[0].stat().st_mtime_ns
    assert len(quick("autoencoder", tmp_path, capsys)[1]) == 6
    assert done[0].stat().st_mtime_ns == written


def test_dead_units_are_counted():
    model = dense.network([2, 4, 1], dense.DenseTrial(0, 1, "GELU"))
    with torch.no_grad():
        model[0].weight.copy_(torch.tensor([[1.0, 0], [0, 0], [-9, 0], [0, 0]]))
        model[0].bias.copy_(torch.tensor([0.0, -9, 0, -2]))
    # The second unit is flat on both inputs, and the third on one.
    assert classifier.flat_shares(model, torch.eye(2)) == (25, 37.5)


def test_the_interval_is_students():
    a, b = [1.0, 2.5, 2.0, 4.0], [0.5, 2.0, 2.25, 3.0]
    mean, margin = summary.paired(a, b)
    assert (mean - margin, mean + margin) == pytest.approx(
        stats.ttest_rel(a, b).confidence_interval()
    )
    assert str(summary.paired(a, b)) == "+0.44 ± 0.82, in the noise"
    assert str(summary.paired([1.0, 1.1, 0.9], [2.0] * 3)) == "-1.00 ± 0.25"
    assert str(summary.paired(a, a)) == "+0 ± 0, in the noise"
    assert math.isnan(summary.paired([1.0, math.nan], b[:2]).mean)


def test_files_as_windows_saves_them(data, tmp_path):
    clean, saved = data / "tweets-dev.txt", tmp_path / "tweets.txt"
    saved.write_bytes(b"\xef\xbb\xbf\r\n" + clean.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert readers.tweets(saved) == readers.tweets(clean)
    assert [len(tweet) for tweet in readers.tweets(clean)] == [6] * 8


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\tD\nb N\n", "line 2: expected a word, a tab and a tag"),
        (b"\n\n", "holds no tweets"),
        ("a\tD\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tweets(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        readers.tweets(tmp_path / "t")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda packed: packed[:-9], "truncated"),
        (gzip.decompress, "not a gzip file"),
        (lambda packed: gzip.compress(gzip.decompress(packed)[:-1]), "whole 3-dimensional"),
    ],
)
def test_bad_images(data, tmp_path, spoil, message):
    files, name = sources.MNIST.find(data), "t10k-images-idx3-ubyte.gz"
    (tmp_path / name).write_bytes(spoil(files[name].read_bytes()))
    with pytest.raises(ValueError, match=message):
        readers.digits({**files, name: tmp_path / name}, "t10k")


def test_bad_data_is_named(tmp_path, capsys):
    command = ["gating", "--data", str(tmp_path), "--out", str(tmp_path / "out"), "--jobs", "1"]
    assert main(command) == 1
    assert "found no input.txt in" in capsys.readouterr().err
    (tmp_path / "input.txt").write_text("Too short.")
    assert main(command) == 1
    assert "input.txt needs 650 characters" in capsys.readouterr().err


@contextlib.contextmanager
def serving(folder, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_download_is_checked(data, tmp_path, monkeypatch):
    content = (data / "input.txt").read_bytes()
    with serving(data, monkeypatch) as home:
        wrong = dataclasses.replace(sources.SHAKESPEARE, home=home)
        right = dataclasses.replace(
            wrong, checksums={"input.txt": hashlib.sha256(content).hexdigest()}
        )
        with pytest.raises(ValueError, match="does not match"):
            wrong.download(tmp_path)
        assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
        assert right.download(tmp_path)["input.txt"].read_bytes() == content
    assert right.download(tmp_path)["input.txt"].read_bytes() == content
    with pytest.raises(OSError, match="name it with --data"):
        right.download(tmp_path / "empty")


def test_an_archive_is_unpacked(data, tmp_path, monkeypatch):
    archive, expected = tmp_path / "cifar.tar.gz", sources.CIFAR10.find(data)
    with tarfile.open(archive, "w:gz") as packing:
        for name, path in expected.items():
            packing.add(path, f"cifar-10-batches-bin/{name}")
    checksums = {archive.name: hashlib.sha256(archive.read_bytes()).hexdigest()}
    with serving(tmp_path, monkeypatch) as home:
        source = dataclasses.replace(sources.CIFAR10, home=home, checksums=checksums)
        files = source.download(tmp_path / "cache")
    # As an interrupt would leave it.
    files["test_batch.bin"].write_bytes(expected["test_batch.bin"].read_bytes()[:3073])
    assert source.download(tmp_path / "cache") == files
    assert all(files[name].read_bytes() == path.read_bytes() for name, path in expected.items())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tagger --quick --full", "are for speech and images only"),
        ("gating --quick --gpu", "are for speech and images only"),
        ("images --quick --full", "not allowed with argument --quick"),
    ],
)
def test_options_that_do_not_fit(capsys, words, message):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert message in capsys.readouterr().err


def test_a_missing_gpu_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main(["images", "--quick", "--gpu", "--out", str(tmp_path)]) == 1
    assert "--gpu needs a CUDA device" in capsys.readouterr().err
