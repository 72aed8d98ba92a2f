"""Captures the inputs to GELU inside four models, for `ogive demo` and `ogive bench`.

apt-get install espeak-ng && pip install scipy torch transformers && python tools/capture_samples.py
"""

import io
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from matplotlib.cbook import get_sample_data
from numpy.typing import NDArray
from PIL import Image
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import AutoFeatureExtractor, AutoModel, AutoTokenizer

Inputs = Mapping[str, torch.Tensor]
Layers = list[NDArray[np.float32]]

TEXT = (
    "The river had been rising since Tuesday, and by Friday morning the lower road was closed. "
    "Engineers from the county measured the flow at 412 cubic metres a second, which is nearly "
    "three times the average for March. Most of the town carried on as usual. The bakery opened at "
    "six, the school bus took the long way round, and somebody tied a rowing boat to the sign "
    'outside the library. "We get this every ten years or so," said the woman at the post office. '
    '"You move the boxes upstairs, and then you move them down again."'
)
FOLDER = Path(__file__).parents[1] / "python/ogive/_bench"
DEMO_VALUES_PER_LAYER = 2048
# The benchmark keeps adjacent values together, since a kernel branches on groups of them.
RUNS_PER_LAYER, RUN = 128, 32


def text(checkpoint: str) -> Inputs:
    return dict(AutoTokenizer.from_pretrained(checkpoint)(TEXT, return_tensors="pt"))


def photograph(checkpoint: str) -> Inputs:
    """Matplotlib's sample photograph, scaled to [-1, 1] as ViT expects."""
    image = Image.open(get_sample_data("grace_hopper.jpg")).resize((224, 224))
    return {"pixel_values": torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1}


def speech(checkpoint: str) -> Inputs:
    """The text, read out by a synthesiser."""
    wave = subprocess.run(["espeak-ng", "--stdout", TEXT], capture_output=True, check=True).stdout
    rate, samples = wavfile.read(io.BytesIO(wave))
    audio = resample_poly(samples / 2**15, 16000, rate)
    extractor = AutoFeatureExtractor.from_pretrained(checkpoint)
    return dict(extractor(audio, sampling_rate=16000, return_tensors="pt"))


MODELS: dict[str, tuple[str, Callable[[str], Inputs]]] = {
    "GPT-2": ("openai-community/gpt2", text),
    "BERT": ("google-bert/bert-base-uncased", text),
    "ViT": ("google/vit-base-patch16-224", photograph),
    "Whisper": ("openai/whisper-tiny", speech),
}


@torch.no_grad()
def pre_activations(checkpoint: str, inputs: Inputs) -> Layers:
    """The output of the first linear layer of each feed-forward block."""
    model = AutoModel.from_pretrained(checkpoint, dtype=torch.float32)
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    layers: Layers = []
    for name, module in model.named_modules():
        if name.endswith(("c_fc", "fc1", "intermediate.dense")):
            module.register_forward_hook(lambda _, __, y: layers.append(y.numpy().ravel().copy()))
    model(**inputs)
    return layers


def main() -> None:
    layers = {name: pre_activations(path, read(path)) for name, (path, read) in MODELS.items()}
    # A row for each layer, drawn evenly from all its tokens and neurons.
    random = np.random.default_rng(0)
    rows = [random.choice(x, DEMO_VALUES_PER_LAYER, replace=False) for x in layers["GPT-2"]]
    np.save(FOLDER / "gpt2_sample.npy", np.stack(rows))
    runs = {
        name: np.array(
            [random.choice(x.reshape(-1, RUN), RUNS_PER_LAYER, replace=False) for x in xs],
            np.float16,
        )
        for name, xs in layers.items()
    }
    np.savez_compressed(FOLDER / "pre_activations.npz", **runs)


if __name__ == "__main__":
    main()
