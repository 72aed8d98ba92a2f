"""Follows the manual's recipe for a new activation in a copy of the source, and tests the result.

To save time, it is a small build, and only the new activation's own tests run.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RECIPE = (ROOT / "docs/contributing.md").read_text("utf-8").partition("## Adding an activation")[2]


def follow_recipe(source):
    (path,) = re.findall(r"write `(src/activations/\w+\.hpp)`", RECIPE)
    (code,) = re.findall(r"^```cpp\n(.*?)^```", RECIPE, re.MULTILINE | re.DOTALL)
    (source / path).write_text(code)
    rows = re.findall(r"^\| `([\w/.]+)` \|[^|]*\| `(.+)` \|$", RECIPE, re.MULTILINE)
    assert len(rows) == 4
    for path, row in rows:
        joint = " \\\n  " if path.endswith(".h") else "\n    "
        last_row = r'^ +(X\(\d+, IDENTITY|"identity": ).*'
        text = (source / path).read_text("utf-8")
        end = re.search(last_row, text, re.MULTILINE).end()
        (source / path).write_text(text[:end] + joint + row + text[end:], "utf-8")


def test_the_recipe(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "dist"))
    follow_recipe(source)

    def python(*arguments):
        variables = os.environ | {"PYTHONPATH": str(installed)}
        subprocess.run([sys.executable, *arguments], cwd=source, env=variables, check=True)

    python(
        *("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", installed, "."),
        "-Ccmake.define.OGIVE_SMALL=ON",
        "-Ccmake.build-type=None",  # so that only the kernels are optimised
    )
    python("-c", "import ogive; assert ogive.forward('relu6', [-1, 2, 7.0]).tolist() == [0, 2, 6]")
    python("-m", "pytest", "-k", "relu6 or every_activation_has", "tests/python", "tests/torch")
