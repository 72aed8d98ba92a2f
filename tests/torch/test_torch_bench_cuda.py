"""The CUDA suite's rows and checks, on small CPU tensors."""

import pytest
import torch

from ogive._bench import cuda
from ogive.cli import main


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setattr(cuda, "_DEVICE", "cpu")
    monkeypatch.setattr(cuda, "_TENSOR_BYTES", 2**16)
    monkeypatch.setattr(cuda, "_TOKENS", 32)
    monkeypatch.setattr(
        cuda, "_BLOCKS", {name: (16, 64, gated) for name, (*_, gated) in cuda._BLOCKS.items()}
    )
    monkeypatch.setattr(cuda, "_cudnn", lambda *_: None)
    monkeypatch.setattr(cuda, "race", lambda contenders, *_, **__: dict.fromkeys(contenders, 1.0))
    monkeypatch.setattr(cuda._core, "check_cuda", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "no GPU")
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)


def test_every_row_passes_its_check(capsys):
    assert main(["bench", "cuda", "--seconds", "0"]) == 0
    printed = capsys.readouterr().out
    assert all(f"| {name}, " in printed for name in cuda._FORMS)
    assert printed.count("FeedForward step") == 2


@pytest.mark.parametrize("form", cuda._FORMS.values(), ids=cuda._FORMS)
def test_each_check_notices_wrong_results(form):
    wrong = form._replace(ours=lambda x, *others: form.ours(-x, *others))
    with pytest.raises(RuntimeError, match="Ogive is off by"):
        cuda._form_row(wrong, form.types[-1], 0)
