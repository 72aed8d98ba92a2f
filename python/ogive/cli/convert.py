"""Put Ogive's operators in an ONNX model.

ogive convert in.onnx out.onnx                       in float32
ogive convert in.onnx out.onnx --int8                with its linear layers in int8
ogive convert in.onnx out.onnx --inputs batch.npz    and compare the error and the speed
"""

import argparse
from pathlib import Path

import ogive.onnx


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="IN", help="a float32 model")
    add("target", type=Path, metavar="OUT", help="the model to write")
    add("--int8", action="store_true", help="store and multiply the linear layers in int8")
    add(
        "--layers",
        choices=("none", "blocks", "all", "fastest"),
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
    add("--skip-padding", action="store_true", help="do no work on an encoder's padded tokens")
    add("--fast", action="store_true", help="allow activations 2e-7 * max(1, |x|) of error")
    add(
        "--inputs",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="run both models on the named arrays of a .npz or .safetensors file, and fail on a "
        "gross error; may be repeated",
    )
    add("--threads", type=int, metavar="N", help="for --inputs (the runtime's default)")


def run(arguments: argparse.Namespace) -> None:
    print(ogive.onnx.convert(**vars(arguments)))
