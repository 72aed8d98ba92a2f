"""Each way to install, in a new environment that has no CMake, make or PyTorch.

pip fetches the build tools and dependencies. The tests share a ccache, CI's if there is one,
so that at most the first spends minutes on the kernels. `make test-packaging` builds the wheel
beforehand.
"""

import os
import re
import shutil
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WHEELS = ROOT / "build/wheel/tested"
BUILD_TOOLS = ["gcc", "g++", "as", "ld", "ar", "ranlib", "strip", "uname", "git", "ccache"]

USE = """
import importlib.util, pathlib, subprocess, sys
import numpy as np, ogive, safetensors.numpy

package = pathlib.Path(ogive.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
assert importlib.util.find_spec("torch") is None
assert abs(ogive.gelu(np.float32(-6)) / -5.91952587e-9 - 1) < 1e-6
assert float(ogive.swiglu(0.5, 3, dtype="bfloat16")) == 0.93359375

x = np.linspace(-3, 3, 100)
np.save("in.npy", x)
subprocess.run(["ogive", "apply", "gelu", "in.npy", "out.safetensors"], check=True)
assert np.array_equal(safetensors.numpy.load_file("out.safetensors")["in"], ogive.gelu(x))
"""


class Environment:
    def __init__(self, folder, cache, tools):
        self.folder = folder
        venv.create(folder / "venv", with_pip=True, symlinks=True)
        programs = folder / "venv/bin"
        for program in tools:
            found = shutil.which(program)
            assert found, f"these tests need {program}"
            (programs / program).symlink_to(found)
        unwanted = ("PYTHON", "CMAKE_", "SKBUILD_", "VIRTUAL_ENV", "CC", "CXX")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        self.variables |= {
            "PATH": str(programs),
            "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
            "CCACHE_DIR": str(cache),
            # With these, the cache sees the same command as from `make package` in every copy.
            "CCACHE_BASEDIR": "/",
            "SKBUILD_BUILD_DIR": "build/python",
            "CC": "gcc",
            "CXX": "g++",
        }

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install_and_use(self, requirement):
        self.run("pip", "install", requirement)
        self.run("python", "-c", USE)
        assert "ogive.gelu" in self.run("ogive", "demo")
        assert "PyTorch is not installed" in self.run("ogive", "bench", "cache", "--seconds", "0")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    cache = os.environ.get("CCACHE_DIR") or tmp_path_factory.mktemp("ccache")
    return lambda tools=BUILD_TOOLS: Environment(
        tmp_path_factory.mktemp("environment"), cache, tools
    )


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as it stands, committed to a new repository."""
    folder = tmp_path_factory.mktemp("source")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    settings = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "Copy", "--no-verify"]:
        subprocess.run([*git, *command], cwd=folder, check=True)
    return folder


def run_the_readme(user):
    # PyTorch and the runtime are borrowed from this environment, to save gigabytes of downloads.
    (packages,) = user.folder.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    download = "hf_hub_download('Xenova/all-MiniLM-L6-v2', 'onnx/model.onnx')"
    user.run(
        "python",
        "-c",
        f"import shutil; from huggingface_hub import *; shutil.copy({download}, 'model.onnx')",
    )
    (conversion,) = re.findall(r"^ogive convert [^#\n]*", readme, re.MULTILINE)
    user.run(*conversion.split())
    samples = re.findall(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
    assert samples
    ours = "import sys, ogive; assert ogive.__file__.startswith(sys.prefix)"
    printed = user.run("python", "-c", "\n".join([*samples, ours]))
    assert "Feed-forward blocks patched: 12" in printed


def test_from_a_folder(clean, source):
    user = clean()
    user.variables["CMAKE_PREFIX_PATH"] = str(ROOT / "build/onnxruntime")
    user.install_and_use(source)
    run_the_readme(user)


def test_from_git(clean, source):
    clean().install_and_use(f"git+{source.as_uri()}")


@pytest.fixture(scope="module")
def wheel():
    version = sysconfig.get_config_var("py_version_nodot")
    (found,) = WHEELS.glob(f"ogive-*-cp{version}-manylinux_2_28_*.whl")
    return found


def test_a_wheel_holds_the_package_alone(wheel):
    with zipfile.ZipFile(wheel) as archive:
        assert all(name.startswith(("ogive/", "ogive-")) for name in archive.namelist())


def test_from_a_wheel_with_no_compiler(clean, wheel):
    user = clean(tools=[])
    user.install_and_use(wheel)
    run_the_readme(user)
