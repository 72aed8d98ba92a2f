"""Writes a model so that, whenever the process ends, the path holds the old one or the new one.

Two files cannot be replaced in one step. So the weights go to a name that is free, and the rename
of the graph, which holds that name, replaces the model.
"""

import contextlib
import itertools
import mmap
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import onnx
import onnx_ir as ir

from ogive import _files
from ogive.onnx._values import all_tensors

# Protobuf holds less than 2 GiB, and the graph needs some of that.
_MOST_BYTES_INSIDE = 2**31 - 2**27
_PAGE = 4096
_MODEL_NAME = re.compile(r"\.onnx(?!.*data$)", re.IGNORECASE)  # such as model.onnx.bak


def data_files(model: ir.Model) -> set[Path]:
    return {Path(t.path).resolve() for t in all_tensors(model) if isinstance(t, ir.ExternalTensor)}


def _reads(model: Path, data: Path) -> bool:
    """Whether the file names that data file. It may be large or damaged, so it is not parsed."""
    if not (model.is_file() and model.stat().st_size):
        return False
    entry = onnx.StringStringEntryProto(key="location", value=data.name).SerializeToString()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(entry) >= 0


def _remove_unread(files: Iterable[Path], path: Path) -> None:
    """Removes each data file that neither `path` nor a model beside it, such as a copy, reads."""
    for data in files:
        with contextlib.suppress(OSError):  # in doubt, it stays
            others = (f for f in data.parent.iterdir() if _MODEL_NAME.search(f.name))
            if not any(_reads(model, data) for model in (path, *others)):
                data.unlink()


def _write(
    model: ir.Model, path: Path, data: list[Path], like: Path, check: Callable[[Path], object]
) -> None:
    """`data` is empty, or the data file and then any link to make to it."""
    with _files.replacing(path) as draft:
        copy = model.clone()
        if data:
            ir.external_data.unload_from_model(
                copy,
                draft.parent,
                data[0].name,
                size_threshold_bytes=1024,  # shape inference reads only inline tensors
                alignment=_PAGE,  # the runtime maps the file, and the kernels read it in place
                align_threshold=_PAGE,
                convert_attributes=True,
            )
        proto = ir.serde.serialize_model(copy)
        for info in (*proto.graph.input, *proto.graph.output):
            if map_type := model.meta.get("maps", {}).get(info.name):
                info.type.ParseFromString(map_type)
        onnx.save(proto, draft, format="protobuf")
        check(draft)
        if data and _reads(draft, data[0]):
            _files.put_in_place(draft.with_name(data[0].name), data[0], like)
            for link in data[1:]:
                link.symlink_to(data[0])


def save(model: ir.Model, path: Path, check: Callable[[Path], object] = bool) -> Path | None:
    """Returns the data file, if there is one. Nothing changes if `check` raises on the draft."""
    real, sources = path.resolve(), data_files(model)
    # If `path` is a link, the runtime looks for the data beside the link.
    folders = [f for f in dict.fromkeys([real.parent, path.parent.resolve()]) if f.is_dir()]
    ours = re.compile(rf"{re.escape(real.name)}(\.\d+)?\.data")
    beside = (file for folder in folders for file in sorted(folder.iterdir()))
    old = [f for f in beside if ours.fullmatch(f.name) and _reads(real, f)]
    old = [file for file in old if file.resolve() not in sources]

    def free_names() -> list[Path]:
        names = (f"{real.name}{f'.{n}' if n else ''}.data" for n in itertools.count())
        choices = ([folder / name for folder in folders] for name in names)
        return next(files for files in choices if not any(map(os.path.lexists, files)))

    is_large = sum(tensor.nbytes for tensor in all_tensors(model)) > _MOST_BYTES_INSIDE
    first, second = free_names() if sources or is_large else [], list[Path]()
    with _files.unwinding_when_killed():
        try:
            _write(model, path, first, next(iter(old), real), check)
            _remove_unread(old, real)
            if first and (second := free_names())[0].name == f"{real.name}.data":
                with contextlib.suppress(OSError):  # the model is in place, if by an odd name
                    _write(model, path, second, first[0], bool)
        finally:
            _remove_unread([*first, *second], real)
    return next((file for file in (*first[:1], *second[:1]) if file.exists()), None)
