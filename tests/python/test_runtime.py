"""Memory, the GIL, instruction sets and imports."""

import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library
from importlib.metadata import version

import numpy as np
import pytest

import ogive
from oracle import assert_same_bits, normal


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "call",
    [
        ogive.gelu,
        lambda x: ogive.gelu(x.T),
        lambda x: ogive.gelu(x[::-1, ::2], bias=x[0, ::2], dtype="float16"),
        lambda x: ogive.gelu(x.view(">f4")),
        lambda x: ogive.gelu(x.view(np.int32)),
        lambda x: ogive.swiglu(x, layout="interleaved"),
        lambda x: ogive.backward("gelu", x, 2.0),
    ],
)
def test_no_memory_is_used_beyond_the_result(call):
    x = normal(1024, 1024)
    tracemalloc.start()
    result = call(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 <= peak - result.nbytes < 100_000  # NumPy's casts have a small buffer


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss counts kilobytes on Linux")
def test_the_compiled_code_takes_no_memory_either():
    # tracemalloc cannot see malloc. The array is 64 MB.
    done = python(
        "import numpy, ogive, resource\n"
        "peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss\n"
        "ogive.set_num_threads(2)\n"
        "x = numpy.ones((4096, 4096), 'f4')\n"
        "before = peak()\n"
        "ogive.gelu(x.T, out=x.T)\n"
        "ogive.backward('gelu', x, x, bias=x[0].copy(), bias_grad=True, out=(x, None))\n"
        "print(peak() - before)"
    )
    assert int(done.stdout) < 4096


def test_calls_keep_no_references():
    x, out, bias = normal(2, 4), normal(2, 4), normal(4)
    counts = list(map(sys.getrefcount, (x, out, bias)))
    for _ in range(10):
        ogive.gelu(x, bias=bias, out=out)
        ogive.gated_backward("silu", x, grad=1.0, bias=bias, layout="gate_first", bias_grad=True)
        with pytest.raises(ValueError, match="shape"):
            ogive.gelu(x, bias=x, out=out)
    assert list(map(sys.getrefcount, (x, out, bias))) == counts


def test_other_threads_run_during_a_call():
    ogive.set_num_threads(1)
    x = np.broadcast_to(np.ones(4096), (2048, 4096))
    # Only a thread that holds the GIL during the call can see the output half written.
    for _ in range(50):
        out = np.zeros(x.shape, np.float16)
        worker = threading.Thread(target=ogive.mish, args=[x], kwargs={"out": out})
        worker.start()
        seen = False
        while worker.is_alive() and not seen:
            seen = out[0, 0] != 0 and out[-1, -1] == 0
        worker.join()
        if seen:
            break
    assert seen


def test_calls_from_many_threads_at_once():
    ogive.set_num_threads(3)
    inputs = [normal(100_000, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert_same_bits(list(pool.map(ogive.gelu, inputs)), tuple(map(ogive.gelu, inputs)))


def test_the_thread_count():
    ogive.set_num_threads(np.int64(5))
    assert ogive.get_num_threads() == 5


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the affinity")
@pytest.mark.parametrize(
    ("ours", "openmp", "count"),
    [("", "", 1), ("", "3", 3), ("", "4,2", 4), ("5", "3", 5), ("0", "3", 3), ("x", "-1", 1)],
)
def test_the_default_thread_count_on_one_processor(ours, openmp, count):
    code = (
        "import os, ogive\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "print(ogive.get_num_threads())"
    )
    assert int(python(code, OGIVE_NUM_THREADS=ours, OMP_NUM_THREADS=openmp).stdout) == count


@pytest.mark.skipif(not find_library("gomp"), reason="there is no OpenMP runtime")
def test_an_openmp_runtime_that_pins_the_main_thread_does_not_shrink_the_pool():
    code = (
        "import ctypes, ogive\n"
        f"ctypes.CDLL({find_library('gomp')!r}, ctypes.RTLD_GLOBAL)\n"  # as PyTorch loads it
        "print(ogive.get_num_threads())"
    )
    unset = {"OGIVE_NUM_THREADS": "", "OMP_NUM_THREADS": ""}
    free, pinned = (python(code, OMP_PROC_BIND=bind, **unset).stdout for bind in ("false", "true"))
    assert int(pinned) == int(free)


def test_sums_and_scales_on_a_small_stack():
    done = python(
        "import numpy, ogive, os, threading\n"
        "x = numpy.ones((8, 5000), 'f4')\n"
        "def work():\n"
        "    ogive.backward('gelu', x, x, bias=x[0], bias_grad=True, dropout=0.5, seed=1)\n"
        "    print(ogive.swiglu(x, x, limit=3, dtype='int8', scale='row')[0].max())\n"
        "threading.stack_size(max(65536, os.sysconf('SC_THREAD_STACK_MIN')))\n"
        "threading.Thread(target=work).start()"
    )
    assert (done.returncode, done.stdout) == (0, "127\n")


def test_every_instruction_set_gives_the_same_bits():
    code = (
        "import hashlib, numpy, ogive\n"
        "x = numpy.arange(-5000, 5000, dtype='f4') / 256\n"
        "calls = ogive.forward, ogive.backward\n"
        "y = numpy.array([call(name, x) for call in calls for name in ogive.ACTIVATIONS])\n"
        "print(ogive.isa(), hashlib.sha256(y).hexdigest())"
    )
    runs = [python(code, OGIVE_ISA=isa).stdout.split() for isa in ("scalar", "avx2", "avx512")]
    assert runs[0][0] == "scalar"
    assert runs[1][0] != "avx512"
    assert runs[0][1] == runs[1][1] == runs[2][1]


def test_a_bad_instruction_set_is_named():
    assert "OGIVE_ISA is 'sse9'" in python("import ogive; ogive.gelu(1)", OGIVE_ISA="sse9").stderr


def test_the_package_and_the_demo_need_numpy_alone():
    done = python(
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'ml_dtypes', 'safetensors', 'scipy']))\n"
        "import ogive.cli\n"
        "sys.exit(ogive.cli.main(['demo']))"
    )
    assert done.returncode == 0, done.stderr
    assert "ogive.gelu" in done.stdout


def test_the_library_and_the_package_have_one_version():
    assert ogive.__version__ == version("ogive")
