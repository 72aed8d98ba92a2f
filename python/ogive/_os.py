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


def address_in_torch(torch: ModuleType, name: str) -> int:
    """Where a C function of PyTorch's libraries lies, or 0 if there is none of that name."""
    # Elsewhere a search goes on into the libraries that the extension module has loaded.
    library = "torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__
    return ctypes.cast(getattr(ctypes.CDLL(library), name, None) or 0, ctypes.c_void_p).value or 0


def copy_ownership(source: Path, target: Path) -> None:
    """Only root may give a file away, but others can still keep a group that they are in."""
    if sys.platform != "win32":
        status = source.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(target, owner, group)


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    name = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return name[1] if name else platform.processor() or platform.machine()
