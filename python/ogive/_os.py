"""All that the package does differently from one operating system to another."""

import contextlib
import ctypes
import os
import platform
import re
import signal
import sys
from pathlib import Path
from types import ModuleType

ONNX_LIBRARY = "libogive_onnx.dll" if sys.platform == "win32" else "libogive_onnx.so"

# PyTorch's matrix products run there on a unit that only Apple's Accelerate can use.
HAS_PRIVATE_MATRIX_UNIT = sys.platform == "darwin"

# The signals that end a process without unwinding it, and that it can catch.
ENDING_SIGNALS = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]

_OMP_PAUSE_SOFT = 1


def address_in_torch(torch: ModuleType, name: str) -> int:
    """Where a C function of PyTorch's libraries lies, or 0 if there is none of that name."""
    # Elsewhere a search goes on into the libraries that the extension module has loaded.
    library = "torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__
    return ctypes.cast(getattr(ctypes.CDLL(library), name, None) or 0, ctypes.c_void_p).value or 0


def end_openmp_threads_before_forks(torch: ModuleType) -> None:
    """A child would wait for ever on GNU OpenMP's threads. Each process starts new ones at need."""
    if sys.platform != "win32" and (address := address_in_torch(torch, "omp_pause_resource_all")):
        pause = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(address)
        os.register_at_fork(before=lambda: pause(_OMP_PAUSE_SOFT))


def copy_ownership(source: Path, target: Path) -> None:
    """Only root may give a file away, but others can still keep a group that they are in."""
    if sys.platform != "win32":
        status = source.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(target, owner, group)


def _processor_fact(key: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fact = re.search(rf"^(?:{key})\s*: (.+)", text, re.MULTILINE)
    return fact[1] if fact else ""


def processor_name() -> str:
    return _processor_fact("model name") or platform.processor() or platform.machine()


def processor_features() -> list[str]:
    """By Linux's names. Other systems give none."""
    return _processor_fact("flags|Features").split()
