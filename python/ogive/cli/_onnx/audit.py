"""Says which activations a model's graph holds."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import onnx_ir as ir

from ogive.cli._function import Function
from ogive.cli._onnx import activations, files, values
from ogive.cli._onnx.values import DOMAIN, attribute, label, operator
from ogive.cli._report import format_table

Report = dict[str, Any]

# What can be taken for one another. The others, such as a pooler's tanh, have other jobs.
_ALIKE = (*activations.GELU_FORMS, "silu", "swish", "mish")


def _stored_function(node: ir.Node) -> Function:
    parameter = attribute(node, "parameter")
    return Function(attribute(node, "activation"), parameter and float(f"{parameter:.7g}"))


def examine(path: Path) -> Report:
    model = files.load(path)
    values.infer(model)
    places: dict[tuple[Function, float, str], list[str]] = defaultdict(list)
    explained: set[ir.Node] = set()
    for graph in model.graphs():
        for found in activations.find(graph):
            spelling = ", ".join(map(operator, found.nodes))
            places[found.function, found.distance, spelling].append(label(found.nodes[-1]))
            explained.update(found.nodes)
        for node in graph:
            if node.domain == DOMAIN and attribute(node, "activation", "identity") != "identity":
                places[_stored_function(node), 0, operator(node)].append(label(node))
    rows = [
        {
            "activation": function.name,
            "parameters": function.keywords,
            "distance": distance,
            "operators": spelling,
            "results": names,
        }
        for (function, distance, spelling), names in places.items()
    ]
    others = (node for node in model.graph.all_nodes() if node not in explained)
    strays = [label(node) for node in others if "Gelu" in node.op_type or node.op_type == "Erf"]
    return {"target": str(path), "activations": rows, "unexplained": strays}


def _name(row: Report) -> str:
    function = Function(row["activation"], *row["parameters"].values())
    return f"nearly {function} (off by {row['distance']:.1e})" if row["distance"] else str(function)


def _summary(report: Report, among: tuple[str, ...]) -> list[str]:
    names = (_name(row) for row in report["activations"] if row["activation"] in among)
    return list(dict.fromkeys(names))


def failure(report: Report, expected: Function) -> str | None:
    """Why the model does not pass --expect."""
    held = _summary(report, (*_ALIKE, expected.name))
    if held == [str(expected)]:
        return None
    return f"{expected} was expected, but it holds {' and '.join(held) or 'nothing like it'}"


def as_text(report: Report) -> str:
    forms = _summary(report, activations.GELU_FORMS)
    lines = [f"{report['target']} holds {' and '.join(forms) or 'no GELU that can be named'}."]
    if strays := report["unexplained"]:
        lines.append(
            f"{len(strays)} Erf or GELU nodes are part of no known activation, such as the one "
            f"that gives {strays[0]!r}."
        )
    table = format_table(
        "Activations",
        ["Activation", "Count", "Spelled", "First result"],
        (
            [_name(row), len(row["results"]), row["operators"], row["results"][0]]
            for row in report["activations"]
        ),
    )
    return ("\n".join(lines) + "\n\n" + table).rstrip()
