"""The samples in the manual's pages on PyTorch."""

import doctest
import re
from pathlib import Path

import pytest

import ogive.torch as ot

NAMES = ("torch.md", "torch-patch.md", "torch-quantize.md")
PAGES = [Path(__file__).parents[2] / "docs" / name for name in NAMES]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testfile(str(page), False, encoding="utf-8")
    assert (failed, tried) == (0, page.read_text(encoding="utf-8").count(">>> "))


def test_every_public_name_is_described():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [
        name for name in ot.__all__ if not re.search(rf"`(ogive\.torch\.)?{name}\b", text)
    ] == []
