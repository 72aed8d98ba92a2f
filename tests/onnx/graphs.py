"""Small models written in ONNX's text syntax, and ways to run and read them."""

import re

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import ogive.onnx

#: The shapes of the random constants that a model gets by naming them.
CONSTANTS = {
    **dict.fromkeys(["Up", "Gate"], (32, 96)),
    "Down": (96, 32),
    "UpT": (96, 32),
    "Square": (32, 32),
    **dict.fromkeys(["b96", "c96"], (96,)),
    **dict.fromkeys(["b32", "c32"], (32,)),
}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def constant(name):
    return normal(*CONSTANTS[name], seed=list(CONSTANTS).index(name)) / 6


def build(body, inputs="float[B, T, 32] x", outputs="float[] y", opset=20, more="", **arrays):
    """In `body`, a number after # is a float32 constant."""
    numbers = sorted(set(re.findall(r"#(-?[\d.]+)", body)))
    body = re.sub(r"#(-?[\d.]+)", lambda found: f"number{numbers.index(found[1])}", body)
    arrays |= {f"number{i}": np.float32(text) for i, text in enumerate(numbers)}
    named = {name: constant(name) for name in CONSTANTS if re.search(rf"\b{name}\b", body)}
    domains = "".join(f', "{d}": 1' for d in ("com.microsoft", "ogive", "local") if f"{d}." in body)
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}{domains}]>'
        f"model ({inputs}) => ({outputs}) {{ {body.replace(';', ' ')} }} {more}"
    )
    for name, array in (named | arrays).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def options(threads=1):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 4
    return settings


def session(model, threads=1):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ogive.onnx.session(source, options(threads))


def run(model, threads=1, **feed):
    return session(model, threads).run(None, feed)


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def operators(path):
    """Each node but the constants, as "Add" or, for one of Ogive's, "Linear:gelu"."""
    return [
        node.op_type + "".join(f":{a.s.decode()}" for a in node.attribute if a.name == "activation")
        for node in nodes(onnx.load(path, load_external_data=False).graph)
        if node.op_type != "Constant"
    ]


def relative_error(got, due):
    assert got.shape == due.shape
    return np.linalg.norm(got - due) / np.linalg.norm(due)
