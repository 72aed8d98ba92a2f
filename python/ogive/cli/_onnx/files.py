"""Reads a model and checks it, and writes one whole or not at all."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx_ir.passes.common import InlinePass

from ogive.cli import _files
from ogive.cli._onnx.values import all_values, label, operator

# Protobuf holds less than 2 GiB, and the graph needs some of that.
_MOST_BYTES_INSIDE = 2**31 - 2**27
_PAGE = 4096


def _tensors(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    for graph in model.graphs():
        yield from (x.const_value for x in graph.initializers.values() if x.const_value is not None)
        for node in graph:
            attributes = node.attributes.values()
            yield from (a.as_tensor() for a in attributes if a.type == ir.AttributeType.TENSOR)


def _check_graph(model: ir.Model) -> None:
    """ONNX's own checker would refuse the operators that ONNX Runtime adds to the main domain."""
    if not (model.opset_imports and model.graph.outputs):
        raise ValueError("it has no graph")
    defined = set(all_values(model))
    for graph in model.graphs():
        for value in (*graph.outputs, *(x for node in graph for x in node.inputs if x)):
            if value not in defined:
                raise ValueError(f"nothing defines the value {value.name!r}")
    for node in model.graph.all_nodes():
        if not node.outputs or node.domain not in model.opset_imports:
            raise ValueError(f"a {operator(node)} node has no output, or its domain no version")
        version = model.opset_imports[node.domain]
        if onnx.defs.has(node.op_type, version, node.domain):
            schema = onnx.defs.get_schema(node.op_type, version, node.domain)
            if not schema.min_input <= len(node.inputs) <= schema.max_input:
                raise ValueError(f"the {node.op_type} for {label(node)!r} has the wrong inputs")
    model.graph.sort()


def load(path: Path) -> ir.Model:
    """The model, with its nodes in order and its functions inlined. Weights are not yet read."""
    _files.require_file(path)
    for library in ("onnx_ir", "onnxscript"):  # they log what they go on to raise or to mend
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        # With an absolute path, the library keeps external data within the model's folder.
        model = ir.load(path.absolute(), format="protobuf")
        if model.functions:
            # The runtime has kernels for its own operators, and they beat the functions' bodies.
            InlinePass(lambda function: function.domain != "com.microsoft")(model)
        _check_graph(model)
    except (DecodeError, RuntimeError, TypeError, ValueError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ValueError(f"{path}: it is damaged, or not an ONNX model ({cause})") from None
    if model.ir_version < 4:  # there, every constant had to be listed as an input
        model.ir_version = 4
        for value in [x for x in model.graph.inputs if x.is_initializer()]:
            model.graph.inputs.remove(value)
    return model


def check_weights(model: ir.Model, path: Path) -> None:
    for tensor in _tensors(model):
        try:
            tensor.numpy()
        except (AssertionError, OSError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path}: the tensor {tensor.name!r} cannot be read ({error})"
            ) from None


def data_files(model: ir.Model) -> set[Path]:
    return {Path(t.path).resolve() for t in _tensors(model) if isinstance(t, ir.ExternalTensor)}


def data_file_of(path: Path) -> Path:
    """Where the weights of a model that is written to `path` go, if they go outside it."""
    target = path.resolve()
    return target.with_name(f"{target.name}.data")


@contextlib.contextmanager
def saving(model: ir.Model, path: Path, external: bool) -> Iterator[Path]:
    """Yields a draft of the file, which takes the place of `path` only if the block succeeds."""
    data = data_file_of(path)
    external = external or sum(tensor.nbytes for tensor in _tensors(model)) > _MOST_BYTES_INSIDE
    if external and data.exists() and not data.is_file():
        raise OSError(f"{data}: it is not a file")
    with _files.replacing(path) as draft:
        ir.save(
            model,
            draft,
            format="protobuf",
            external_data=data.name if external else None,
            size_threshold_bytes=1024,  # the runtime's shape inference reads only inline tensors
            alignment=_PAGE,  # the runtime maps the file, and the kernels read it in place
            align_threshold=_PAGE,
            convert_attributes=True,
        )
        yield draft
        if (draft_data := draft.with_name(data.name)).exists():
            with draft_data.open("rb") as written:
                os.fsync(written.fileno())
            # Two files cannot be replaced in one step, and an old graph must not meet new weights.
            path.resolve().unlink(missing_ok=True)
            draft_data.replace(data)


def save(model: ir.Model, path: Path) -> None:
    with saving(model, path, external=bool(data_files(model))):
        pass
