"""The steps of `ogive.onnx.convert`, and its report."""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx_ir as ir

from ogive._tables import format_table
from ogive.onnx._reading import check_weights, load
from ogive.onnx._rewrite import Settings, rewrite
from ogive.onnx._rules import OPERANDS, Refusal
from ogive.onnx._samples import Difference, Samples, Timing
from ogive.onnx._values import DOMAIN, attribute, operand
from ogive.onnx._writing import data_files, save

_GATE = OPERANDS["FeedForward"].index("gate")
_QUANTIZED = re.compile("Quantize|Dequantize|QLinear|Integer|NBits|Bnb4|QAttention|QGemm")


@dataclass
class Report:
    """docs/onnx.md describes the fields."""

    target: Path
    data: Path | None = None
    put_in: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    left: list[Refusal] = field(default_factory=list)
    unmerged: list[Refusal] = field(default_factory=list)
    trials: dict[str, float] = field(default_factory=dict)
    errors: list[Difference] = field(default_factory=list)
    times: list[Timing] = field(default_factory=list)

    def __str__(self) -> str:
        firsts = {refusal.reason: refusal.result for refusal in reversed(self.left)}
        reasons = Counter(refusal.reason for refusal in self.left)
        left = ((reason, count, firsts[reason]) for reason, count in reasons.items())
        put_in = ((*kind, count) for kind, count in self.put_in.items())
        errors = ((*row[:-1], row.cosine and f"{row.cosine:.6f}") for row in self.errors)
        sizes = ["Largest value", "Largest error", "Least cosine"]
        tables = (
            format_table("Trials", ["Layers", "Least speed-up"], self.trials.items()),
            format_table("Put in", ["Operator", "Activation", "Weights", "Nodes"], put_in),
            format_table("Left as they were", ["Because", "Nodes", "First result"], left),
            format_table("Error", ["Inputs", "Output", *sizes], errors),
            format_table("Time", ["Inputs", "Before, ms", "After, ms", "Speed-up"], self.times),
        )
        written = f"{self.target} and {self.data.name}" if self.data else self.target
        return (
            f"{''.join(tables)}Wrote {written}{'' if self.put_in else ', with nothing replaced'}."
        )


def load_original(source: Path, target: Path) -> ir.Model:
    model = load(source)
    check_weights(model, source)
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN:
            raise ValueError("the model is already converted: start from the original")
        if _QUANTIZED.search(node.op_type):
            raise ValueError(
                f"the model is already quantized (it has a {node.op_type} node): start from the "
                "float32 original"
            )
    if target.resolve() in {source.resolve(), *data_files(model)}:
        raise ValueError(f"{target} would overwrite the original or its weights: give another name")
    return model


def _speed_up(model: ir.Model, settings: Settings, samples: Samples) -> float:
    """On the input where it is least."""
    rewrite(candidate := model.clone(), settings)
    with tempfile.TemporaryDirectory() as scratch:
        save(candidate, path := Path(scratch, "trial.onnx"))
        return min(timing.speed_up for timing in samples.compare(path, settings)[1])


def convert(model: ir.Model, target: Path, settings: Settings, samples: Samples | None) -> Report:
    report = Report(target)
    if samples and settings.layers == "fastest":
        for layers in ("none", "blocks", "all"):
            report.trials[layers] = _speed_up(model, replace(settings, layers=layers), samples)
        settings = replace(settings, layers=max(report.trials, key=report.trials.__getitem__))
    if not report.trials or report.trials[settings.layers] > 1:
        report.left, report.unmerged = rewrite(model, settings)
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN:
            is_gated = node.op_type.endswith("FeedForward") and operand(node, _GATE) is not None
            has_weights = node.op_type not in ("Activation", "Gated")
            weights = ("int8" if settings.int8 else "float32") if has_weights else "-"
            kind = node.op_type + ", gated" * is_gated
            report.put_in[kind, attribute(node, "activation", "-"), weights] += 1
    if settings.int8 and not any(weights == "int8" for *_, weights in report.put_in):
        reasons = (refusal.reason for refusal in report.left if refusal.rule.endswith("Linear"))
        why = "".join(f"\n  A product was left because {text}." for text in dict.fromkeys(reasons))
        raise ValueError(
            "the model has no linear layer that can be put in int8. Without `int8`, convert still "
            f"works, and replaces its activations.{why}"
        )

    def check(draft: Path) -> None:
        if samples:
            report.errors, report.times = samples.compare(draft, settings)

    report.data = save(model, target, check)
    return report
