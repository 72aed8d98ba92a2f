"""Draw the pictures that the manual's commands make. Run it with `make pictures`."""

import subprocess
import sys
from pathlib import Path

IMAGES = Path(__file__).parents[1] / "docs/images"
COMMANDS = {
    "family.png": "plot gelu silu mish elu relu --show value,first,second -o",
    "forms.png": "plot gelu gelu_tanh gelu_sigmoid --show value,gap -o",
    "audit.png": "audit torch.nn.functional:gelu --plot",
}

if __name__ == "__main__":
    for name, line in COMMANDS.items():
        subprocess.run([sys.executable, "-m", "ogive", *line.split(), IMAGES / name], check=True)
