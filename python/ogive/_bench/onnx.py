"""MiniLM in ONNX Runtime, before and after `ogive convert`."""

import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from ogive._bench.runner import THREADS, Cells, Row, Table, check
from ogive._bench.timing import race
from ogive.onnx import convert
from ogive.onnx._samples import Feed, cosines, timed_session

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_QUERY = "How long does it take to boil an egg?"  # 12 tokens
_PUBLISHED = {"Runtime, float32": "onnx/model.onnx", "Runtime, int8": "onnx/model_quantized.onnx"}
_MODELS = ("Runtime, float32", "Ogive, float32", "Runtime, int8", "Ogive, int8")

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


def pool(results: Any, feed: Feed) -> NDArray[Any]:
    """For each text, the mean of its tokens' results, with a length of 1."""
    total = np.where(feed["attention_mask"][..., None], results, 0).sum(1, np.float64)
    return np.asarray(total / np.linalg.norm(total, axis=1, keepdims=True))


def embed(session: onnxruntime.InferenceSession, feed: Feed) -> NDArray[Any]:
    return pool(session.run(None, feed)[0], feed)


def _file(folder: str, name: str) -> Path:
    if name in _PUBLISHED:
        return download(_PUBLISHED[name])
    path = Path(folder, f"{name}.onnx")
    convert(download("onnx/model.onnx"), path, int8=name.endswith("int8"))
    return path


def _alone(session: onnxruntime.InferenceSession) -> NDArray[Any]:
    return np.vstack([embed(session, encode([sentence])) for sentence in SENTENCES])


def _error_row(file: Callable[[str], Path], name: str, _seconds: float) -> Cells:
    session, batch = timed_session(file(name), 1), encode(SENTENCES)
    rows = ({key: array[[i]] for key, array in batch.items()} for i in range(len(SENTENCES)))
    alone, together = _alone(session), embed(session, batch)
    padded = np.vstack([embed(session, row) for row in rows])
    cosine = cosines(alone, _alone(timed_session(file(_MODELS[0]), 1)))
    return {
        "MB": file(name).stat().st_size / 1e6,
        "Mean cosine": f"{cosine.mean():.5f}",
        "Least": f"{cosine.min():.5f}",
        "Moved by the batch": np.linalg.norm(together - padded, axis=1).max(),
        "And by padding": np.linalg.norm(together - alone, axis=1).max(),
    }


def _speed_row(file: Callable[[str], Path], feed: Feed, threads: int, seconds: float) -> Cells:
    sessions = {name: timed_session(file(name), threads) for name in _MODELS}
    truth = embed(sessions[_MODELS[0]], feed)
    for name in sessions.keys() - _PUBLISHED:
        check(name, 1 - cosines(embed(sessions[name], feed), truth).mean(), 0.001)
    runs = {name: partial(session.run, None, feed) for name, session in sessions.items()}
    times = race(runs, seconds, min_rounds=3, warm_each_turn=len(truth) == 1)
    return {name: 1e3 * time for name, time in times.items()} | {
        f"Speed-up in {kind}": times[f"Runtime, {kind}"] / times[f"Ogive, {kind}"]
        for kind in ("float32", "int8")
    }


def suite() -> Iterator[Table]:
    passages = [" ".join(np.roll(SENTENCES, start)) for start in range(32)]
    feeds = {"1 x 12 tokens": encode([_QUERY]), "32 x 128 tokens": encode(passages)}
    with tempfile.TemporaryDirectory() as folder:
        file = functools.cache(partial(_file, folder))
        rows: dict[str, Row] = {name: partial(_error_row, file, name) for name in _MODELS}
        yield Table(f"{_REPOSITORY}: embeddings of {len(SENTENCES)} sentences", "Model", rows)
        rows = {
            f"{size}, {n} thread{'s' * (n > 1)}": partial(_speed_row, file, feed, n)
            for size, feed in feeds.items()
            for n in THREADS
        }
        runtime = f"ONNX Runtime {onnxruntime.__version__}, with all its optimizations"
        yield Table(f"Milliseconds for the whole model in {runtime}", "Input", rows)
