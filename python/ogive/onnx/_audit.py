"""Says which activations a model's graph holds."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_ir as ir

from ogive._function import Function
from ogive._identify import GELU_FORMS
from ogive._tables import JsonReport, format_table
from ogive.onnx._activations import find
from ogive.onnx._reading import load
from ogive.onnx._values import DOMAIN, attribute, inferred, label, operator

# What can be taken for one another. The others, such as a pooler's tanh, have other jobs.
_ALIKE = (*GELU_FORMS, "silu", "swish", "mish")


def _name(row: dict[str, Any]) -> str:
    function = Function(row["activation"], *row["parameters"].values())
    return f"nearly {function} (off by {row['distance']:.1e})" if row["distance"] else str(function)


@dataclass
class Report(JsonReport):
    """docs/onnx.md describes the fields."""

    target: str
    activations: list[dict[str, Any]]
    unexplained: list[str]
    failure: str | None = None

    def held(self, among: tuple[str, ...]) -> str:
        names = (_name(row) for row in self.activations if row["activation"] in among)
        return " and ".join(dict.fromkeys(names))

    def __str__(self) -> str:
        lines = [f"{self.target} holds {self.held(GELU_FORMS) or 'no GELU that can be named'}."]
        if strays := self.unexplained:
            lines.append(
                f"{len(strays)} Erf or GELU nodes are part of no known activation, such as the one "
                f"that gives {strays[0]!r}."
            )
        rows = (
            (_name(row), len(row["results"]), row["operators"], row["results"][0])
            for row in self.activations
        )
        table = format_table(
            "Activations", ["Activation", "Count", "Spelled", "First result"], rows
        )
        return ("\n".join(lines) + "\n\n" + table).rstrip()


def examine(path: Path, expected: Function | None) -> Report:
    model = load(path)
    places: dict[tuple[Function, float, str], list[str]] = defaultdict(list)
    explained: set[ir.Node] = set()
    with inferred(model):
        for found in (found for graph in model.graphs() for found in find(graph)):
            spelling = ", ".join(map(operator, found.nodes))
            places[found.function, found.distance, spelling].append(label(found.nodes[-1]))
            explained.update(found.nodes)
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN and attribute(node, "activation", "identity") != "identity":
            stored = Function(attribute(node, "activation"), attribute(node, "parameter"))
            places[stored.abridged(), 0, operator(node)].append(label(node))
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
    report = Report(str(path), rows, strays)
    if expected and (held := report.held((*_ALIKE, expected.name))) != str(expected):
        report.failure = f"{expected} was expected, but it holds {held or 'nothing like it'}"
    return report
