"""Reads a model as ONNX Runtime does, which allows more than the standard and the libraries do."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError, Message
from onnx_ir.passes.common import InlinePass

from ogive._files import require_file
from ogive.onnx._values import DOMAIN, all_tensors, all_values, label


def _parts(message: Any) -> Iterator[Any]:
    """It, and every message within it down to the tensors."""
    yield message
    for field, value in () if isinstance(message, onnx.TensorProto) else message.ListFields():
        if field.message_type:
            for item in [value] if isinstance(value, Message) else value:
                yield from _parts(item)


def _dense(sparse: onnx.SparseTensorProto, folder: Path) -> onnx.TensorProto:
    values, at = (
        onnx.numpy_helper.to_array(t, str(folder)) for t in (sparse.values, sparse.indices)
    )
    dense = np.zeros(sparse.dims, values.dtype)
    dense.flat[at if at.ndim == 1 else np.ravel_multi_index(tuple(at.T), dense.shape)] = values
    return onnx.numpy_helper.from_array(dense, sparse.values.name)


def _follow_links(parts: list[Any], path: Path) -> Path:
    """The folder of the data files. In a cache of downloads, the model and they are all links."""
    folder, real = path.absolute().parent, path.resolve().parent
    tensors = (part for part in parts if isinstance(part, onnx.TensorProto))
    entries = [entry for t in tensors for entry in t.external_data if entry.key == "location"]
    if not all((folder / entry.value).resolve().is_relative_to(real) for entry in entries):
        return folder
    for entry in entries:
        entry.value = str((folder / entry.value).resolve().relative_to(real))
    return real


def _deserialize(proto: onnx.ModelProto, path: Path) -> ir.Model:
    """The library holds neither sparse tensors nor maps, such as a classifier's ZipMap gives."""
    folder, maps = _follow_links(parts := list(_parts(proto)), path), {}
    for part in parts:
        if isinstance(part, onnx.GraphProto):
            part.initializer.extend(_dense(sparse, folder) for sparse in part.sparse_initializer)
        elif isinstance(part, onnx.AttributeProto) and part.name == "sparse_value":
            part.CopyFrom(onnx.helper.make_attribute("value", _dense(part.sparse_tensor, folder)))
        elif isinstance(part, onnx.ValueInfoProto):
            if any(isinstance(inner, onnx.TypeProto.Map) for inner in _parts(part)):
                maps[part.name] = part.type.SerializeToString()
                part.ClearField("type")
        elif isinstance(part, onnx.OperatorSetIdProto) and part.domain == "ai.onnx":
            part.domain = ""
    model = ir.serde.deserialize_model(proto)
    model.meta["maps"] = maps  # `save` puts these types back
    if model.functions:
        for function in model.functions.values():  # the runtime ignores a function's own versions
            for domain in function.opset_imports.keys() & model.opset_imports.keys():
                function.opset_imports[domain] = model.opset_imports[domain]
        # The runtime has kernels for its own operators, and they beat the functions' bodies.
        InlinePass(lambda function: function.domain != "com.microsoft")(model)
    ir.external_data.set_base_dir(model.graph, folder)  # the library reads no file outside it
    return model


def _check_graph(model: ir.Model) -> None:
    """ONNX's own checker would refuse much that the runtime runs."""
    if not (model.opset_imports and model.graph.outputs):
        raise DecodeError("it has no graph")
    defined = set(all_values(model))
    for graph in model.graphs():
        for value in (*graph.outputs, *(x for node in graph for x in node.inputs if x)):
            if value not in defined:
                raise DecodeError(f"nothing defines the value {value.name!r}")
    for node in model.graph.all_nodes():
        if onnx.defs.has(
            node.op_type, version := model.opset_imports.get(node.domain, 0), node.domain
        ):
            schema = onnx.defs.get_schema(node.op_type, version, node.domain)
            if not (node.outputs and schema.min_input <= len(node.inputs) <= schema.max_input):
                raise DecodeError(f"the {node.op_type} for {label(node)!r} has the wrong inputs")


def load(path: Path) -> ir.Model:
    """The model, with its nodes in order and its functions inlined. Weights are not yet read."""
    require_file(path)
    if path.suffix.lower() == ".ort":
        raise ValueError(f"{path} is in the runtime's own format: start from the .onnx file")
    for library in ("onnx_ir", "onnxscript"):  # they log what they go on to raise or to mend
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        model = _deserialize(onnx.load(path, "protobuf", load_external_data=False), path)
        _check_graph(model)
        model.graph.sort()
    except DecodeError as error:
        raise ValueError(f"{path}: it is damaged, or not an ONNX model ({error})") from None
    except (IndexError, RuntimeError, TypeError, ValueError, onnx.checker.ValidationError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ValueError(f"{path}: its graph cannot be read ({cause})") from None
    if not any(node.domain == DOMAIN for node in model.graph.all_nodes()):
        model.opset_imports.pop(DOMAIN, None)  # a file that the runtime saves lists all it knows
    if model.ir_version < 4:  # there, every constant had to be listed as an input
        model.ir_version = 4
        for value in [x for x in model.graph.inputs if x.is_initializer()]:
            model.graph.inputs.remove(value)
    return model


def check_weights(model: ir.Model, path: Path) -> None:
    for tensor in all_tensors(model):
        try:
            tensor.numpy()
        except (AssertionError, OSError, TypeError, ValueError) as error:
            message = f"{path}: the tensor {tensor.name!r} cannot be read ({error})"
            raise ValueError(message) from None
