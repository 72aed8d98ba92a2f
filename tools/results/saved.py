"""The runs of `ogive bench` in bench/results, which has a folder for each processor."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "bench/results"

Cells = dict[str, Any]

_PEER = re.compile(
    r"(?:PyTorch|ONNX Runtime|transformers|CTranslate2|JAX|TensorFlow) \d+(?:\.\d+)+"
)


class Run:
    def __init__(self, path: Path) -> None:
        self.folder = path.parent.name
        self.machine = self.folder.replace("_", " ")
        self._saved = json.loads(path.read_text(encoding="utf-8"))
        self.rows: dict[str, Cells] = {
            name: cells for table in self._saved["tables"] for name, cells in table["rows"].items()
        }

    @property
    def processor(self) -> str:
        features = self._saved["features"]
        isa = {"avx512": "AVX-512"}.get(self._saved["isa"], self._saved["isa"].upper())
        vnni = "VNNI" if any("vnni" in feature for feature in features) else "no VNNI"
        more = f", {vnni}" * ("avx2" in features) + ", AMX" * ("amx_int8" in features)
        return f"{self.machine} ({self._saved['processor']}, {isa}{more})"

    @property
    def command(self) -> str:
        only = ["--only", self._saved["only"]] if self._saved["only"] else []
        text = ["--text", self._saved["text"]] if self._saved["text"] else []
        seconds = ["--seconds", f"{self._saved['seconds']:g}"]
        return shlex.join(["ogive", "bench", *self._saved["suites"], *only, *text, *seconds])

    @property
    def peers(self) -> list[str]:
        """With their versions."""
        titles = " ".join(table["title"] for table in self._saved["tables"])
        return list(dict.fromkeys(_PEER.findall(titles)))


def runs(name: str) -> list[Run]:
    """From each processor that has it."""
    return [Run(path) for path in sorted(RESULTS.glob(f"*/{name}.json"))]
