"""Tiny data sets for --quick, in the real ones' formats. Each has a pattern to learn."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from studies.sources import CIFAR10

_WORDS = {
    "D": ["the", "a", "some"],
    "A": ["red", "slow", "tiny", "odd"],
    "N": ["curve", "tail", "kernel", "gate", "token"],
    "V": ["bends", "meets", "rounds", "skips"],
}
_PITCHES = {"h#": 0.0, "aa": 0.2, "iy": 0.6, "q": 1.0, "s": 2.0}  # radians a sample


def _write_idx(path: Path, array: NDArray[Any]) -> None:
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes(), 1, mtime=0))


def _write_recording(path: Path, random: np.random.Generator) -> None:
    """A noisy tone for each phone, as the licensed TIMIT stores it."""
    phones = random.permutation(list(_PITCHES))
    length = 2400  # samples of each
    tones = np.concatenate([np.sin(np.arange(length) * _PITCHES[phone]) for phone in phones])
    samples = (3000 * tones + random.normal(0, 300, len(tones))).astype(np.int16)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path.with_suffix(".WAV"), samples, 16_000, format="NIST")
    lines = (f"{at * length} {(at + 1) * length} {phone}\n" for at, phone in enumerate(phones))
    path.with_suffix(".PHN").write_text("".join(lines))


def write(folder: Path) -> None:
    random = np.random.default_rng(0)
    shapes = random.random((10, 28, 28)) < 0.2
    for part, count in (("train", 384), ("t10k", 64)):
        labels = random.integers(10, size=count)
        images = shapes[labels] * random.integers(128, 256, (count, 28, 28))
        _write_idx(folder / f"{part}-images-idx3-ubyte.gz", images)
        _write_idx(folder / f"{part}-labels-idx1-ubyte.gz", labels)

    def sentences(count: int) -> list[list[tuple[str, str]]]:
        return [[(random.choice(_WORDS[tag]), tag) for tag in "DANVDN"] for _ in range(count)]

    for part, count in (("train", 24), ("dev", 8), ("devtest", 8)):
        tweets = ("".join(f"{word}\t{tag}\n" for word, tag in row) for row in sentences(count))
        (folder / f"tweets-{part}.txt").write_text("\n".join(tweets))
    for name in ("input.txt", "test.txt"):
        lines = (" ".join(word for word, _ in row) for row in sentences(200))
        (folder / name).write_text("\n".join(lines))

    colours = random.integers(64, 192, (10, 3))
    for name in CIFAR10.members:
        labels = random.integers(10, size=30)
        planes = colours[labels].repeat(32 * 32, 1) + random.integers(-64, 64, (30, 3 * 32 * 32))
        np.column_stack([labels, planes]).astype(np.uint8).tofile(folder / name)
    for speaker in ("FAAA0", "FBBB0", "MAAA0", "MBBB0"):
        for sentence in ("SA1", "SI1", "SX1", "SX2"):
            _write_recording(folder / "TRAIN" / "DR1" / speaker / sentence, random)
