"""MiniLM in int8 on a batch of sentences of many lengths, with and without `skip_padding`."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

import ogive.torch as ot
from ogive._bench.models import MANUAL, MINILM, VERSIONS, sentences, twin
from ogive._bench.onnx import download, encode, pool
from ogive._bench.peers import installed
from ogive._bench.runner import THREADS, Cells, Row, Table, check, use_threads
from ogive._bench.timing import race, settled_clock
from ogive.onnx import convert
from ogive.onnx._samples import Feed, cosines, timed_session

ctranslate2 = installed("ctranslate2")

Call = Callable[[], Any]  # it gives the results for each token of the batch
_OURS = {"Ogive, skipping": True, "Ogive": False}
_FIRST = next(iter(_OURS))


def _in_runtime(path: Path, feed: Feed, threads: int) -> Call:
    session = timed_session(path, threads)
    return lambda: session.run(None, feed)[0]


def _in_ctranslate2(path: Path, feed: Feed, threads: int) -> Call:
    """It takes the texts without their padding."""
    encoder = ctranslate2.Encoder(str(path), compute_type="int8", intra_threads=threads)
    lengths = feed["attention_mask"].sum(1)
    ids = [row[:length].tolist() for row, length in zip(feed["input_ids"], lengths, strict=True)]
    return lambda: encoder.forward_batch(ids).last_hidden_state


def _file(folder: str, name: str) -> Path:
    path = Path(folder, name)
    if name in _OURS:
        convert(download("onnx/model.onnx"), path, int8=True, skip_padding=_OURS[name])
    else:
        converter = ctranslate2.converters.TransformersConverter(MINILM.checkpoint)
        converter.convert(str(path), quantization="int8")
    return path


def _served(file: Callable[[str], Path], feed: Feed, threads: int) -> dict[str, Call]:
    calls = {name: _in_runtime(file(name), feed, threads) for name in _OURS}
    calls["Runtime"] = _in_runtime(download("onnx/model_quantized.onnx"), feed, threads)
    if ctranslate2:
        calls["CTranslate2"] = _in_ctranslate2(file("CTranslate2"), feed, threads)
    return calls


def _in_torch(feed: Feed, threads: int) -> dict[str, Call]:
    use_threads(threads)
    original = MINILM._replace(loader="AutoModel").load()
    tensors = {name: torch.from_numpy(array) for name, array in feed.items()}

    def call(skip_padding: bool) -> Call:
        ot.quantize(net := twin(original), skip_padding=skip_padding, progress=False)
        return lambda: net(**tensors)[0]

    return {name: call(skip_padding) for name, skip_padding in _OURS.items()}


@torch.no_grad()
def _row(
    contenders: Callable[[Feed, int], dict[str, Call]], feed: Feed, threads: int, seconds: float
) -> Cells:
    truth = pool(_in_runtime(download("onnx/model.onnx"), feed, threads)(), feed)
    calls = contenders(feed, threads)
    found = {name: cosines(pool(call(), feed), truth).mean() for name, call in calls.items()}
    for name, cosine in found.items():
        check(name, 1 - cosine, 0.001 if name in _OURS else 0.05)
    times = race(calls, seconds, min_rounds=3, stopwatch=settled_clock, warm_each_turn=False)
    cells = {name: f"{1e3 * times[name]:.0f} ({found[name]:.5f})" for name in calls}
    return cells | {f"x {name}": times[name] / times[_FIRST] for name in calls if name != _FIRST}


def suite(text: str | None) -> Iterator[Table]:
    feed = encode(sentences(MANUAL if text is None else text, 32))
    mask = feed["attention_mask"]
    title = (
        f"Milliseconds in int8, and the cosine with float32, for {len(mask)} sentences of "
        f"{np.sum(mask)} tokens in all, padded to {mask.size}"
    )
    peer = f"CTranslate2 {ctranslate2.__version__}" if ctranslate2 else "no CTranslate2 installed"
    versions = f"ONNX Runtime {onnxruntime.__version__}, and {peer}"
    with tempfile.TemporaryDirectory() as folder:
        served = partial(_served, functools.cache(partial(_file, folder)))
        for host, contenders, software in (
            ("ONNX Runtime", served, versions),
            ("PyTorch", _in_torch, VERSIONS),
        ):
            rows: dict[str, Row] = {
                f"{host}, {n}t": partial(_row, contenders, feed, n) for n in THREADS
            }
            yield Table(f"{title}, with {software}", "Ogive's host", rows)
