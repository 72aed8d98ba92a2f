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

DOCS = Path(__file__).parents[2] / "docs"
PYTHON, CLI = ((DOCS / name).read_text(encoding="utf-8") for name in ("python.md", "cli.md"))


def test_the_python_samples():
    failed, tried = doctest.testfile(str(DOCS / "python.md"), False, encoding="utf-8")
    assert (failed, tried) == (0, PYTHON.count(">>> "))


def test_the_console_samples(cli):
    samples = re.findall(r"^\$ ogive (.*)\n([^$`]*)", CLI, re.MULTILINE)
    assert samples
    for line, output in samples:
        assert cli(line) == output


def test_every_public_name_and_suite_is_described():
    assert [name for name in ogive.__all__ if not re.search(rf"`(ogive\.)?{name}\b", PYTHON)] == []
    assert [name for name in SUITES if f"| `{name}`" not in CLI] == []


def test_the_shell_samples(cli):
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    x = np.float32([-6, 2])
    np.save("in.npy", x)
    safetensors.numpy.save_file({"hidden": x}, "in.safetensors")
    Path("my_kernels.py").write_text("from ogive import gelu")
    lines = re.findall(r"^ogive ((?:apply|table|plot|audit) [^#\n]*)", readme + CLI, re.MULTILINE)
    for line in dict.fromkeys(lines):
        cli(line)
    assert np.array_equal(np.load("out.npy"), ogive.gelu(x))
    (sample,) = re.findall(r"^```c\n(.*?)^```", CLI, re.MULTILINE | re.DOTALL)
    Path("main.c").write_text(sample + "int main(void) { return activate(20) != -86; }")
    subprocess.run("cc -std=c99 main.c && ./a.out", shell=True, check=True)


@pytest.mark.parametrize(
    "page", ["README.md", "studies/README.md", *sorted(f"docs/{p.name}" for p in DOCS.glob("*.md"))]
)
def test_every_link_leads_somewhere(page):
    page = DOCS.parent / page
    links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    assert links
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in (re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)
