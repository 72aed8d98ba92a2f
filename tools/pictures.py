"""Draw the manual's pictures again. Run it with `make pictures`."""

import re
import subprocess
import sys
from pathlib import Path

from ogive._figure import drawing

DOCS = Path(__file__).parents[1] / "docs"
IMAGES = DOCS / "images"
COMMANDS = {
    "family.png": "plot gelu silu mish elu relu --show value,first,second -o",
    "forms.png": "plot gelu gelu_tanh gelu_sigmoid --show value,gap -o",
    "audit.png": "audit torch.nn.functional:gelu --plot",
}
CHARTED = (
    *("gelu", "gelu, fast", "gelu_tanh", "gelu backward"),
    *("silu", "gelu, bfloat16", "gelu, float64"),
)


def draw_speed() -> None:
    """From the performance page's table, so that the two cannot differ."""
    page = (DOCS / "performance.md").read_text(encoding="utf-8").partition("## In cache")[2]
    rows = [re.findall(rf"^\| {name} \|(.+)\|$", page, re.M)[0].split("|") for name in CHARTED]
    with drawing(IMAGES / "speed.png", 1, inches=(6.4, 3.6)) as (axes,):
        for label, column, shift in (("AVX2", 2, -0.2), ("AVX-512", 5, 0.2)):
            places = [place + shift for place in range(len(rows))]
            bars = axes.barh(places, [float(row[column]) for row in rows], 0.38, label=label)
            axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set_yticks(range(len(rows)), CHARTED)
        axes.axvline(1, color="0.25", linewidth=1, linestyle="--")
        axes.set(xlabel="Times PyTorch's speed (one core of an Emerald Rapids Xeon, in cache)")
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        axes.legend()


if __name__ == "__main__":
    draw_speed()
    for name, line in COMMANDS.items():
        subprocess.run([sys.executable, "-m", "ogive", *line.split(), IMAGES / name], check=True)
