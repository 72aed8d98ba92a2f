"""Reads the data sets' files."""

import gzip
import itertools
import math
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ogive._files import read_text
from studies.sources import CIFAR10, Files

Tweet = list[tuple[str, str]]  # each word with its tag


def _idx(path: Path, rank: int) -> Tensor:
    try:
        data = gzip.decompress(path.read_bytes())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated, or not a gzip file: {error}") from None
    start = 4 + 4 * rank
    shape = [int.from_bytes(data[at : at + 4], "big") for at in range(4, start, 4)]
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) != start + math.prod(shape) or 0 in shape:
        raise ValueError(f"{path} does not hold a whole {rank}-dimensional IDX array of bytes")
    return torch.from_numpy(np.frombuffer(data, np.uint8, offset=start).reshape(shape).copy())


def digits(files: Files, part: str) -> tuple[Tensor, Tensor]:
    """MNIST's "train" or "t10k" part: rows of pixels in [0, 1], and their labels."""
    images, labels = files[f"{part}-images-idx3-ubyte.gz"], files[f"{part}-labels-idx1-ubyte.gz"]
    x, y = _idx(images, 3), _idx(labels, 1)
    if x.shape != (len(y), 28, 28) or y.max() > 9:
        raise ValueError(f"{images} and {labels} must hold a 28 x 28 image for each digit")
    return x.flatten(1) / 255, y.long()


def photographs(files: Files, part: str) -> tuple[Tensor, Tensor]:
    """CIFAR-10's "data" or "test" batches: bytes by image, row, column and colour, and labels."""
    batches = []
    size = 1 + 3 * 32 * 32  # a label, and then a plane of each colour
    for path in (path for name, path in files.items() if name.startswith(part)):
        data = np.fromfile(path, np.uint8)
        if not data.size or data.size % size or data[::size].max() > 9:
            raise ValueError(
                f"{path} must hold whole records of {size:,} bytes, each a label from 0 to 9 and "
                f"an image. {CIFAR10.origin}"
            )
        batches.append(torch.from_numpy(data).view(-1, size))
    records = torch.cat(batches)
    return records[:, 1:].unflatten(1, (3, 32, 32)).permute(0, 2, 3, 1), records[:, 0].long()


def tweets(path: Path) -> list[Tweet]:
    """Each line is a word, a tab and a tag, and a blank line ends a tweet."""
    rows = [line.strip(" \t").split("\t") for line in read_text(path).split("\n")]
    for number, row in enumerate(rows, 1):
        if len(row) != 2 and row != [""]:
            raise ValueError(f"{path}, line {number}: expected a word, a tab and a tag")
    runs = itertools.groupby(rows, lambda row: len(row) == 2)
    found = [[(word.strip(), tag.strip()) for word, tag in run] for full, run in runs if full]
    if not found:
        raise ValueError(f"{path} holds no tweets")
    return found
