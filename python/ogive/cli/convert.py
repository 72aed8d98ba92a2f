"""Put Ogive's operators in an ONNX model.

ogive convert in.onnx out.onnx                       in float32
ogive convert in.onnx out.onnx --int8                with its linear layers in int8
ogive convert in.onnx out.onnx --inputs batch.npz    and compare the error and the speed
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ogive.cli._report import print_table

if TYPE_CHECKING:
    import onnx_ir as ir

    from ogive.cli._onnx.rewrite import Settings
    from ogive.cli._onnx.samples import Trial

_LAYERS = ("none", "blocks", "all")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="IN", help="a float32 model")
    add("target", type=Path, metavar="OUT", help="the model to write")
    add("--int8", action="store_true", help="store and multiply the linear layers in int8")
    add(
        "--layers",
        choices=(*_LAYERS, "fastest"),
        help="the linear layers to replace: none, those of feed-forward blocks, all, or whichever "
        "is fastest on --inputs (all with --int8, and otherwise none)",
    )
    add(
        "--skip",
        action="append",
        default=[],
        metavar="TEXT",
        help="leave a layer with this in the name of its module, node or weight; may be repeated",
    )
    add("--fast", action="store_true", help="allow activations 2e-7 * max(1, |x|) of error")
    add(
        "--inputs",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="run both models on the named arrays of a .npz or .safetensors file; may be repeated",
    )
    add("--threads", type=int, metavar="N", help="for --inputs (the runtime's default)")


def _changes(model: "ir.Model", int8: bool) -> Counter[tuple[str, str, str]]:
    """How many of Ogive's nodes there are with each operator, activation and type of weight."""
    from ogive.cli._onnx.values import DOMAIN, attribute, operand

    changes = Counter[tuple[str, str, str]]()
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN:
            kind = node.op_type + (", gated" if operand(node, 5) else "")
            has_weights = node.op_type in ("Linear", "FeedForward")
            weights = ("int8" if int8 else "float32") if has_weights else "-"
            changes[kind, attribute(node, "activation"), weights] += 1
    return changes


def _fastest(model: "ir.Model", settings: "Settings", trial: "Trial") -> "Settings | None":
    """The choice of layers that does best on its worst input, or None if the original wins."""
    from ogive.cli._onnx import files, rewrite

    speed_ups = {}
    for layers in _LAYERS:
        candidate = model.clone()
        rewrite.rewrite(candidate, replace(settings, layers=layers))
        with tempfile.TemporaryDirectory() as scratch:
            files.save(candidate, path := Path(scratch, "trial.onnx"))
            speed_ups[layers] = trial.run(path).least_speed_up
    print_table("Trials", ["--layers", "Least speed-up"], speed_ups.items())
    best = max(speed_ups, key=speed_ups.__getitem__)
    return replace(settings, layers=best) if speed_ups[best] > 1 else None


def _check(arguments: argparse.Namespace) -> None:
    if arguments.int8 and arguments.layers in ("none", "fastest"):
        raise ValueError("--int8 applies to linear layers: give it --layers blocks or all")
    if arguments.layers == "fastest" and not arguments.inputs:
        raise ValueError("--layers fastest needs --inputs to time the model on")
    if arguments.threads is not None and not (arguments.inputs and 0 < arguments.threads <= 1024):
        raise ValueError("--threads takes a count from 1 to 1024, and applies only with --inputs")


def run(arguments: argparse.Namespace) -> None:
    _check(arguments)
    from ogive.cli._onnx import files, rewrite, samples

    source, target, int8 = arguments.source, arguments.target, arguments.int8
    model = files.load(source)
    files.check_weights(model, source)
    rewrite.refuse_converted(model)
    data_files = files.data_files(model)
    if {target.resolve(), files.data_file_of(target)} & {source.resolve(), *data_files}:
        raise ValueError(f"{target} would overwrite the original or its weights: give another name")

    trial = None
    if arguments.inputs:
        trial = samples.Trial(source, arguments.inputs, arguments.threads or 0)
    settings = rewrite.Settings(int8, arguments.fast, arguments.layers, arguments.skip)
    chosen: Settings | None = settings
    if trial and arguments.layers == "fastest":
        chosen = _fastest(model, settings, trial)
    left = rewrite.rewrite(model, chosen) if chosen else {}
    changes = _changes(model, int8)
    print_table(
        "Put in",
        ["Operator", "Activation", "Weights", "Nodes"],
        ([*kind, count] for kind, count in changes.items()),
    )
    print_table(
        "Left as they were",
        ["Because", "Nodes", "First result"],
        ([reason, len(names), names[0]] for reason, names in left.items()),
    )
    if int8 and not any(weights == "int8" for *_, weights in changes):
        raise ValueError(f"{source} has no linear layer that can be put in int8")

    with files.saving(model, target, external=bool(data_files)) as draft:
        outcome = trial.run(draft) if trial else ""
        data = files.data_file_of(target).name
        written = f"{target} and {data}" if draft.with_name(data).exists() else target
    print(f"{outcome}Wrote {written}{'' if changes else ', with nothing replaced'}.")
