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
ERF = "a = Div(x, #1.4142135); e = Erf(a); f = Add(e, #1); g = Mul(x, f); y = Mul(g, #0.5)"
TANH = (
    "h = Mul(x, #0.5); p = Pow(x, #3); q = Mul(p, #0.044715); s = Add(x, q);"
    "a = Mul(s, #0.7978846); t = Tanh(a); f = Add(t, #1); y = Mul(h, f)"
)
SPELLINGS = [
    ("gelu", "y = Gelu(x)"),
    ("gelu", "y = com.microsoft.Gelu(x)"),
    ("gelu", "s = Add(x, b32); y = Gelu(s)"),
    ("gelu", "y = com.microsoft.BiasGelu(x, b32)"),
    ("gelu", ERF),
    ("gelu", ERF.replace("1.4142135", "1.41421")),
    (
        "gelu",
        "a = Mul(#0.70710678, x); e = Erf(a); f = Mul(e, #0.5); g = Add(#0.5, f); y = Mul(g, x)",
    ),
    ("gelu", "two = CastLike(#2, x); r = Sqrt(two);" + ERF.replace("#1.4142135", "r")),
    ("gelu", "r = Constant<value_float=1.4142135>();" + ERF.replace("#1.4142135", "r")),
    ("gelu_tanh", 'y = Gelu<approximate="tanh">(x)'),
    ("gelu_tanh", "y = com.microsoft.FastGelu(x, b32)"),
    ("gelu_tanh", TANH),
    ("gelu_tanh", TANH.replace("p = Pow(x, #3)", "xx = Mul(x, x); p = Mul(xx, x)")),
    (
        "gelu_tanh",
        "a = Mul(x, x); b = Mul(a, #0.07135482); c = Add(b, #1.5957691); d = Mul(c, x);"
        "s = Sigmoid(d); y = Mul(s, x)",
    ),
    ("gelu_sigmoid", "a = Mul(x, #1.702); s = Sigmoid(a); y = Mul(x, s)"),
    ("gelu_sigmoid", "y = com.microsoft.QuickGelu(x)"),
    ("silu", "y = com.microsoft.QuickGelu<alpha=1.0>(x)"),
    ("silu", "s = Sigmoid(x); y = Mul(s, x)"),
    ("silu", "n = Neg(x); e = Exp(n); d = Add(e, #1); y = Div(x, d)"),
    ("swish", "a = Mul(x, #1.7); s = Sigmoid(a); y = Mul(x, s)"),
    ("mish", "s = Softplus(x); t = Tanh(s); y = Mul(x, t)"),
]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def constant(name):
    return normal(*CONSTANTS[name], seed=list(CONSTANTS).index(name)) / 6


def build(body, inputs="float[B, T, 32] x", outputs="float[] y", opset=20, more="", **arrays):
    """In `body`, a number after # is a float32 constant."""
    numbers = sorted(set(re.findall(r"#(-?[\d.]+(?:e-?\d+)?)", body)))
    body = re.sub(r"#(-?[\d.]+(?:e-?\d+)?)", lambda found: f"number{numbers.index(found[1])}", body)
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


def _long_domain(model):
    for part in (*model.opset_import, *model.graph.node):
        part.domain = part.domain or "ai.onnx"


def _sparse_weights(model):
    for index, tensor in enumerate(model.graph.initializer):
        dense = onnx.numpy_helper.to_array(tensor)
        if dense.ndim == 2:
            at = np.argwhere(dense) if index % 2 else np.flatnonzero(dense)
            parts = map(onnx.numpy_helper.from_array, (dense[dense != 0], at), (tensor.name, ""))
            model.graph.sparse_initializer.append(
                onnx.helper.make_sparse_tensor(*parts, dense.shape)
            )
    _keep(model.graph.initializer, lambda tensor: len(tensor.dims) != 2)


def _constant_nodes(model):
    for tensor in model.graph.initializer:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
        )
    for tensor in model.graph.sparse_initializer:
        node = onnx.helper.make_node("Constant", [], [tensor.values.name], sparse_value=tensor)
        model.graph.node.insert(0, node)
    del model.graph.initializer[:], model.graph.sparse_initializer[:]


def _keep(items, is_kept):
    for index in reversed(range(len(items))):
        if not is_kept(items[index]):
            del items[index]


#: Ways to write a model that the runtime accepts, though the standard or a library may not.
DIALECTS = {
    "ai.onnx": _long_domain,
    "sparse weights": _sparse_weights,
    "Constant nodes": _constant_nodes,
    "sparse Constant nodes": lambda model: (_sparse_weights(model), _constant_nodes(model)),
    "no import": lambda model: _keep(model.opset_import, lambda i: i.domain != "com.microsoft"),
    "imported twice": lambda model: model.opset_import.insert(0, onnx.helper.make_opsetid("", 11)),
    "our domain": lambda model: model.opset_import.add(domain="ogive", version=1000),
    "out of order": lambda model: model.graph.node.reverse(),
}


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
