"""The CUDA suite's rows and checks, on small CPU tensors."""

import dataclasses

import pytest
import torch

from ogive.cli import bench_cuda
from ogive.cli.bench import Settings


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setattr(bench_cuda, "_DEVICE", "cpu")
    monkeypatch.setattr(bench_cuda, "_TENSOR_BYTES", 2**16)
    monkeypatch.setattr(bench_cuda, "_TOKENS", 32)
    monkeypatch.setattr(
        bench_cuda, "_BLOCKS", [(name, 16, 64, *rest) for name, _, _, *rest in bench_cuda._BLOCKS]
    )
    monkeypatch.setattr(bench_cuda, "_cudnn", lambda *_: None)
    monkeypatch.setattr(
        bench_cuda, "race", lambda contenders, *_, **__: dict.fromkeys(contenders, 1.0)
    )
    monkeypatch.setattr(bench_cuda._core, "check_cuda", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "no GPU")
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)


def test_every_row_passes_its_check(capsys):
    bench_cuda.cuda(Settings(seconds=0))
    printed = capsys.readouterr().out
    assert all(row.name in printed for row in bench_cuda._ROWS)
    assert printed.count("FeedForward step") == 2


@pytest.mark.parametrize("row", bench_cuda._ROWS, ids=lambda row: row.name)
def test_each_check_notices_wrong_results(row):
    wrong = dataclasses.replace(row, ours=lambda x, *others: row.ours(-x, *others))
    operands = list(torch.randn(row.inputs, 4, row.columns, dtype=row.dtype or torch.bfloat16))
    with pytest.raises(RuntimeError, match="wrong results from Ogive"):
        bench_cuda._contenders(wrong, operands)
