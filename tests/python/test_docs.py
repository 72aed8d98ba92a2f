"""The samples in the manual's pages on Python and the command line."""

import doctest
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import ogive
from ogive._bench.runner import SUITES
from tools.results import write

DOCS = Path(__file__).parents[2] / "docs"
PYTHON, CLI, AUDIT = (
    (DOCS / f"{name}.md").read_text(encoding="utf-8") for name in ("python", "cli", "audit")
)


def test_the_python_samples():
    failed, tried = doctest.testfile(str(DOCS / "python.md"), False, encoding="utf-8")
    assert (failed, tried) == (0, PYTHON.count(">>> "))


def test_the_auditors_samples(cli):
    (sample,) = re.findall(r"^```python\n(.*?)^```", AUDIT, re.MULTILINE | re.DOTALL)
    exec(sample, scope := {})
    assert scope["report"].activation == "gelu_tanh"
    pytest.importorskip("torch")
    cli(re.search(r"^ogive (audit torch.*)", AUDIT, re.MULTILINE)[1])
    assert Path("errors.png").exists()


def test_the_benchmarks_sample(cli, monkeypatch):
    monkeypatch.setattr("ogive._bench.cpu._IN_RAM", 2**17)
    cli(re.search(r"^ogive (bench \w.*)", CLI, re.MULTILINE)[1], "--seconds", "0")
    assert Path("run.json").exists()


@pytest.mark.parametrize("page", write.PAGES, ids=lambda page: page.name)
def test_the_figures_are_those_saved(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- saved: " in text
    assert write.filled(text) == text


def test_the_console_samples(cli):
    samples = re.findall(r"^\$ ogive (.*)\n([^$`]*)", CLI, re.MULTILINE)
    assert samples
    for line, output in samples:
        assert cli(line) == output


def test_every_public_name_and_suite_is_described():
    assert [name for name in ogive.__all__ if not re.search(rf"`(ogive\.)?{name}\b", PYTHON)] == []
    assert [name for name in SUITES if f" `{name}`" not in CLI] == []


def test_the_shell_samples(cli):
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    x = np.float32([-6, 2])
    np.save("in.npy", x)
    safetensors.numpy.save_file({"hidden": x}, "in.safetensors")
    Path("kernels.py").write_text("from ogive import gelu")
    pattern = r"^ogive ((?:apply|table|plot|audit kernels)[^#\n]*)"
    lines = re.findall(pattern, readme + CLI + AUDIT, re.MULTILINE)
    for line in dict.fromkeys(lines):
        cli(line)
    assert np.array_equal(np.load("out.npy"), ogive.gelu(x))
    (sample,) = re.findall(r"^```c\n(.*?)^```", CLI, re.MULTILINE | re.DOTALL)
    Path("main.c").write_text(sample + "int main(void) { return activate(20) != -86; }")
    subprocess.run("cc -std=c99 main.c && ./a.out", shell=True, check=True)


@pytest.mark.parametrize(
    "page",
    sorted([*DOCS.glob("*.md"), *DOCS.parent.glob("*.md"), DOCS.parent / "studies/README.md"]),
    ids=lambda page: str(page.relative_to(DOCS.parent)),
)
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    assert links
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in (re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)
