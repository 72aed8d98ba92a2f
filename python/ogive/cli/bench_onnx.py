"""MiniLM in ONNX Runtime, before and after `ogive convert`."""

import itertools
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from ogive.cli._onnx import files, rewrite
from ogive.cli._onnx.samples import Feed, cosines, timed_session
from ogive.cli._report import Cell, print_table
from ogive.cli._timing import race
from ogive.cli.bench import Settings

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_QUERY = "How long does it take to boil an egg?"  # 12 tokens

SENTENCES = [
    _QUERY,
    "The last train to the coast leaves at ten past nine.",
    "Please reset my password.",
    "Interest rates rose for the third quarter in a row, and mortgage applications fell sharply.",
    "A grey heron stood in the shallows all morning.",
    "error: cannot find module 'utils' (exit status 2)",
    "She tuned the cello, closed her eyes, and began the slow movement from memory.",
    "cheap flights to Lisbon in March",
    "The patient reported mild nausea, which passed within two days of lowering the dose.",
    "Thanks!",
    "Glaciers carve U-shaped valleys, whereas rivers cut narrow ones shaped like a V.",
    "The tenant shall give no less than sixty days' written notice before vacating the premises.",
    "He scored twice in the second half, but the match still ended 3-3.",
    "What is the difference between a virus and a bacterium?",
    "Whisk the flour into the melted butter and add the milk a little at a time.",
    "I ordered the blue one and you sent green, again, so I would like my money back.",
]


def download(name: str) -> Path:
    return Path(huggingface_hub.hf_hub_download(_REPOSITORY, name))


def encode(texts: Sequence[str]) -> Feed:
    """Padded to the longest, and cut at 128 tokens."""
    tokenizer = tokenizers.Tokenizer.from_file(str(download("tokenizer.json")))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(128)
    rows = tokenizer.encode_batch(list(texts))
    ids = np.array([row.ids for row in rows])
    mask = np.array([row.attention_mask for row in rows])
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def embed(session: onnxruntime.InferenceSession, feed: Feed) -> NDArray[Any]:
    """For each text, the mean of its tokens' results, with a length of 1."""
    total = (session.run(None, feed)[0] * feed["attention_mask"][..., None]).sum(1, np.float64)
    return np.asarray(total / np.linalg.norm(total, axis=1, keepdims=True))


def _models(folder: Path) -> dict[str, Path]:
    original = download("onnx/model.onnx")
    paths = {
        "Runtime, float32": original,
        "Ogive, float32": folder / "float32.onnx",
        "Runtime, int8": download("onnx/model_quantized.onnx"),
        "Ogive, int8": folder / "int8.onnx",
    }
    for name, int8 in (("Ogive, float32", False), ("Ogive, int8", True)):
        model = files.load(original)
        rewrite.rewrite(model, rewrite.Settings(int8))
        files.save(model, paths[name])
    return paths


def _accuracy(paths: dict[str, Path]) -> list[list[Cell]]:
    batch = encode(SENTENCES)
    lengths = batch["attention_mask"].sum(1)

    def part(rows: Any, tokens: int | None = None) -> Feed:
        return {name: array[rows, :tokens] for name, array in batch.items()}

    rows: list[list[Cell]] = []
    reference = None
    for name, path in paths.items():
        session = timed_session(path, 1)
        alone = np.vstack([embed(session, part([i], n)) for i, n in enumerate(lengths)])
        padded = np.vstack([embed(session, part([i])) for i in range(len(lengths))])
        together = embed(session, batch)
        reference = alone if reference is None else reference
        cosine = cosines(alone, reference)
        if name.startswith("Ogive") and not cosine.mean() > 0.999:
            raise RuntimeError(f"{name} gives wrong embeddings: a cosine of {cosine.mean():.4f}")
        moves = (np.linalg.norm(together - other, axis=1).max() for other in (padded, alone))
        megabytes = path.stat().st_size / 1e6
        rows.append([name, megabytes, f"{cosine.mean():.5f}", f"{cosine.min():.5f}", *moves])
    return rows


def onnx(settings: Settings) -> None:
    passages = [" ".join(np.roll(SENTENCES, start)) for start in range(32)]
    feeds = {"1 x 12 tokens": encode([_QUERY]), "32 x 128 tokens": encode(passages)}
    print(f"ONNX Runtime {onnxruntime.__version__}, with all its optimizations.\n")
    with tempfile.TemporaryDirectory() as folder:
        paths = _models(Path(folder))
        print_table(
            f"{_REPOSITORY}: embeddings of {len(SENTENCES)} sentences",
            ["Model", "MB", "Mean cosine", "Least", "Moved by the batch", "And by padding"],
            _accuracy(paths),
        )
        rows: list[list[Cell]] = []
        for (size, feed), threads in itertools.product(feeds.items(), (1, 2)):
            if settings.wants(row := f"{size}, {threads} thread{'s' * (threads > 1)}"):
                sessions = {name: timed_session(path, threads) for name, path in paths.items()}
                runs = {name: partial(s.run, None, feed) for name, s in sessions.items()}
                is_short = len(feed["input_ids"]) == 1
                times = race(runs, settings.seconds, min_rounds=3, warm_each_turn=is_short)
                a, b, c, d = (1e3 * time for time in times.values())
                rows.append([row, a, b, a / b, c, d, c / d])
    a_name, b_name, c_name, d_name = paths
    header = ["Input", a_name, b_name, "Speed-up", c_name, d_name, "Speed-up"]
    print_table("Milliseconds for the whole model", header, rows)
