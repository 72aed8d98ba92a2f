"""CIFAR-10's files, and the network and training that the paper gives it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import linalg

import ogive.torch as ot
from studies import images, readers
from studies.__main__ import main
from studies.harness import Journal
from studies.sources import CIFAR10

PAPERS = images.ImagesTrial(0, 200, "GELU")


def test_a_record_is_a_label_and_three_planes(tmp_path):
    records = np.zeros((2, 3073), np.uint8)
    records[1, 0], records[1, 1 + 2 * 1024 + 5 * 32 + 7] = 9, 200
    records.tofile(tmp_path / "batch")
    x, y = readers.photographs({"test_batch.bin": tmp_path / "batch"}, "test")
    assert y.tolist() == [0, 9]
    assert x.nonzero().tolist() == [[1, 5, 7, 2]]


@pytest.mark.parametrize("content", [b"", bytes(3073 + 3072), b"\x0a" * 3073], ids=len)
def test_damage_is_named(tmp_path, content):
    (tmp_path / "batch").write_bytes(content)
    with pytest.raises(ValueError, match=r"batch must hold whole records.*cifar-10-binary"):
        readers.photographs({"test_batch.bin": tmp_path / "batch"}, "test")


def test_missing_data_says_where_to_get_it(tmp_path, capsys):
    assert main(["images", "--data", str(tmp_path), "--out", str(tmp_path)]) == 1
    error = capsys.readouterr().err
    assert "found no data_batch_1.bin" in error
    assert CIFAR10.home in error


def test_the_papers_layers_run_channels_last():
    model, seen = images.network(PAPERS), []
    for layer in model:
        if isinstance(layer, ot.Activation):
            layer.register_forward_hook(lambda _, x, y: seen.append((x[0], y)))
    assert model(torch.randn(2, 32, 32, 3)).shape == (2, 10)
    # The fourth and the eighth are dropout.
    shapes = [(96, 32)] * 3 + [(96, 16)] + [(192, 16)] * 3 + [(192, 8)] + [(192, 6)] * 3
    assert [y.shape[1:3] for _, y in seen] == shapes
    assert all(t.is_contiguous(memory_format=torch.channels_last) for pair in seen for t in pair)


def test_whitening_is_the_inverse_square_root_of_the_training_covariance():
    random = np.random.default_rng(0)
    train, test = np.split(random.normal(3, 1, (2600, 12)) @ random.normal(size=(12, 12)), [2500])
    root = linalg.sqrtm(np.cov(train.T, bias=True) + 0.1 * np.eye(12))
    parts = (torch.tensor(x).float().view(-1, 2, 2, 3) for x in (train, test))
    for x, found in zip((train, test), images.whitened(*parts, 0.1), strict=True):
        expected = linalg.solve(root, (x - train.mean(0)).T).T
        np.testing.assert_allclose(found.flatten(1), expected, atol=1e-4)


def test_the_optimiser_follows_the_papers_schedule(data, tmp_path):
    trial = replace(PAPERS, rounds=4, width=1, whitening=None, validating=True)
    used = []

    def note(rounds):
        (group,) = torch.load(tmp_path / "journal")[-1][1]["param_groups"]
        used.append((group["lr"], group["betas"][0]))

    result = images.label_images(trial, CIFAR10.find(data), Journal(tmp_path / "journal", 4, note))
    assert used == [(1e-3, 0.9), (1e-3, 0.9), (1e-3, 0.5), (5e-4, 0.5)]
    assert result["counts"] == [100, 15]  # one whole batch, and a tenth of 150
    assert "test_error" not in result


def test_full_chooses_each_rate_and_then_trains_on_every_image():
    best = {"GELU": 1e-3, "ReLU": 1e-4, "ELU": 1e-5}

    def run(experiment, trials):
        return [
            {"valid_error": t.rate != best[t.activation]} if t.validating else t for t in trials
        ]

    assert images.conduct(SimpleNamespace(run=run, full=True, quick=False, device="cpu")) == [
        replace(PAPERS, seed=seed, activation=name, rate=rate)
        for seed in range(3)
        for name, rate in best.items()
    ]
