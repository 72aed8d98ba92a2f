"""`ogive bench torch`. Its times are not judged here."""

import pytest
import torch

from ogive._bench import tensors
from ogive.cli import main


@pytest.fixture
def bench(capsys, threads):
    def run(only):
        assert main(["bench", "torch", "--only", only, "--seconds", "0"]) == 0
        lines = [line.split("|") for line in capsys.readouterr().out.splitlines() if only in line]
        return [[float(cell) for cell in line[2:-1]] for line in lines]

    return run


def test_every_call_is_checked_and_timed(bench):
    assert [len(row) for row in bench("1 x 3072")] == [4] * 5


def test_it_measures_the_memory_that_is_saved(bench, monkeypatch):
    monkeypatch.setattr(tensors, "_TRAINING_TOKENS", 16)
    saved = [row[0] for row in bench("training 768x3072")]
    widths = (768 + 2 * 3072, 768 + 3072, 768)
    assert saved == pytest.approx([16 * 4 * width / 1e6 for width in widths], rel=0.01)


@pytest.mark.parametrize("wrong", [1.001, torch.nan])
def test_a_wrong_result_is_not_timed(wrong):
    with pytest.raises(RuntimeError, match="Ogive is off by"):
        tensors.check_all("Ogive", [torch.tensor([1, wrong])], [torch.ones(2)], 4)
