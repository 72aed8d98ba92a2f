"""Runs the benchmarks behind docs/results.md, and saves them in bench/results/MACHINE.

Run it on an idle machine, with `make measure MACHINE="Zen 2"`.
"""

import argparse
import os
import shlex
import subprocess
import sys

from tools.results.saved import RESULTS, ROOT

# The name of each saved file, and the arguments of `ogive bench`.
RUNS = {
    "real": "real --seconds 1",
    "cache": "cache --seconds 1",
    "ram": "ram --seconds 2",
    "fused": "fused --seconds 1",
    "torch": "torch --seconds 0.7",
    "jax": "jax --seconds 1.5",
    "tensorflow": "tensorflow --seconds 1.5",
    "ffn": "ffn --only float32 --seconds 1",
    "int8": "int8 --seconds 1",
    "onnx": "onnx --seconds 5",
    "padding": "padding --seconds 8",
    "models": "models --only eager --seconds 3",
    "int8-speed": "int8-models --only speed --seconds 3",
    "int8-error": "int8-models --only error",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machine", help="the name that the page gives this processor")
    parser.add_argument("runs", nargs="*", default=list(RUNS), help=", ".join(RUNS))
    arguments = parser.parse_args()
    if not arguments.machine.strip() or not set(arguments.runs) <= set(RUNS):
        parser.error(f"name the machine, and then any of: {', '.join(RUNS)}")
    folder = RESULTS / arguments.machine.replace(" ", "_")
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.runs:
        # Other packages would import TensorFlow, so only its own run can see it.
        extra = {"PYTHONPATH": str(ROOT / "build/tensorflow")} if name == "tensorflow" else {}
        bench = [sys.executable, "-m", "ogive", "bench", *shlex.split(RUNS[name])]
        save = ["--save", str(folder / f"{name}.json")]
        subprocess.run([*bench, *save], env=os.environ | extra, check=True)


if __name__ == "__main__":
    main()
