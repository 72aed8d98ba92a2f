"""Show the version, the processor, the instruction set in use and the state of CUDA."""

import argparse
import platform
from pathlib import Path

import numpy as np

import ogive
from ogive import _core, _os


def _cuda() -> str:
    try:
        _core.check_cuda()
    except RuntimeError as error:
        return f"unavailable: {str(error).removeprefix('CUDA: ')}"
    return "ready"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> None:
    activations = (
        name if parameter is None else f"{name}({parameter[0]}={parameter[1]:g})"
        for name, parameter in _core.activations().items()
    )
    facts = {
        "Ogive": f"{ogive.__version__}, in {Path(ogive.__file__).parent}",
        "Python": f"{platform.python_version()}, with NumPy {np.__version__}",
        "Processor": _os.processor_name(),
        "Instruction set": ogive.isa(),
        "Threads": ogive.get_num_threads(),
        "CUDA": _cuda(),
        "Activations": ", ".join(activations),
    }
    for name, fact in facts.items():
        print(f"{name:17}{fact}")
