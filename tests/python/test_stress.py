"""Real limits and signals, each in a process of its own."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from oracle import normal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

PRELUDE = """
import os, resource, signal, sys, threading
import numpy as np
import ogive, ogive.cli

def cap_memory(spare):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, used + spare))
"""


@pytest.fixture
def run(tmp_path):
    def run(code):
        command = [sys.executable, "-c", PRELUDE + code]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def untouched(tmp_path):
    """Makes in.npy, and checks afterwards that the folder is as it was."""
    np.save(tmp_path / "in.npy", normal(2**22))
    names = ["old.h", "old.npy", "old.png", "old.safetensors"]
    for name in names:
        (tmp_path / name).write_text("old")
    yield
    assert sorted(os.listdir(tmp_path)) == ["in.npy", *names]
    assert {(tmp_path / name).read_text() for name in names} == {"old"}


@pytest.mark.parametrize(
    "line",
    [
        "apply gelu in.npy old.npy",
        "apply gelu in.npy old.safetensors",
        "table gelu old.h --in-scale 1 --out-scale 1",
        "plot gelu -o old.png",
        "audit --write-inputs old.npy",
    ],
)
def test_a_disk_that_fills(run, untouched, line):
    done = run(
        "import matplotlib.font_manager\n"  # which writes a cache the first time
        "import sys; sys.dont_write_bytecode = True\n"  # or Python would cache half a module
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        f"sys.exit(ogive.cli.main({line.split()}))"
    )
    assert done.returncode == 1
    assert "it could not be written" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_write(run, untouched, number):
    done = run(
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        f"os.fsync = lambda file: signal.raise_signal({int(number)})\n"
        "sys.exit(ogive.cli.main('apply gelu in.npy old.npy'.split()))"
    )
    assert (done.returncode, done.stderr) == (128 + number, "")


@pytest.mark.parametrize(
    ("output", "megabytes"), [("old.npy", 8), ("old.npy", 24), ("old.safetensors", 24)]
)
def test_a_command_without_enough_memory(run, untouched, output, megabytes):
    done = run(
        "import safetensors.numpy\n"
        f"cap_memory({megabytes} << 20)\n"
        f"sys.exit(ogive.cli.main('apply gelu in.npy {output}'.split()))"
    )
    assert done.returncode == 1
    assert "allocate" in done.stderr
    assert "Traceback" not in done.stderr


def test_calls_with_no_room_for_a_result_or_a_thread(run):
    done = run(
        "ogive.set_num_threads(1)\n"
        "x, w = np.ones((2048, 2048), 'f4'), np.ones((2048, 8), 'f4')\n"
        "wanted = ogive.gelu(np.float32(1))\n"
        "ogive.set_num_threads(8)\n"
        "cap_memory(1 << 20)\n"
        "block = lambda x: ogive.ffn('gelu', x, w, w.T, stored='in_out', out=x)\n"
        "for call in ogive.gelu, block:\n"
        "    try:\n"
        "        call(x)\n"
        "    except MemoryError:\n"
        "        print('refused')\n"
        "ogive.gelu(x, out=x)\n"
        "print(x.min() == x.max() == wanted)"
    )
    assert done.stdout.split() == ["refused", "refused", "True"], done.stderr


def test_forks_while_other_threads_call(run):
    done = run(
        "ogive.set_num_threads(3)\n"
        "x = np.linspace(-9, 9, 200_000).astype('f2')\n"
        "def busy():\n"
        "    while True:\n"
        "        for name in ogive.ACTIVATIONS: ogive.forward(name, x)\n"
        "threading.Thread(target=busy, daemon=True).start()\n"
        "for _ in range(10):\n"
        "    if os.fork() == 0:\n"
        "        signal.alarm(60)\n"
        "        got = [ogive.forward(name, x) for name in ogive.ACTIVATIONS]\n"
        "        wide = [ogive.forward(name, x.astype('f8')) for name in ogive.ACTIVATIONS]\n"
        "        os._exit(not np.allclose(got, wide, 1e-3, 1e-7))\n"
        "    print(os.wait()[1], flush=True)\n"
    )
    assert (done.stdout.split(), done.returncode) == (["0"] * 10, 0), done.stderr


@pytest.mark.parametrize(
    "call",
    [
        "ogive.gelu(x)",
        "ogive.gelu(x.view('i4'))",
        "ogive.gelu(x, bias=x.view('i4')[0])",
        "ogive.ffn('gelu', x, x.T[:, :4], x[:4], stored='in_out')",
    ],
)
def test_an_exit_while_a_daemon_thread_calls(run, call):
    done = run(
        "x, going = np.ones((64, 4096), 'f4'), threading.Event()\n"
        "def busy():\n"
        f"    while True: {call}; going.set()\n"
        "for _ in range(4): threading.Thread(target=busy, daemon=True).start()\n"
        "going.wait()\n"
    )
    assert (done.returncode, done.stderr) == (0, "")
