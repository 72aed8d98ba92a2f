"""Apply an activation to the arrays in a .npy or .safetensors file.

  ogive apply gelu in.npy out.npy

The output appears whole or not at all, and may be the input itself.
"""

import argparse
from pathlib import Path

from ogive import _files
from ogive.cli import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_function(parser)
    parser.add_argument("input", type=Path, metavar="IN", help="a .npy or .safetensors file")
    parser.add_argument("output", type=Path, metavar="OUT", help="likewise")
    parser.add_argument(
        "--tensor",
        action="append",
        metavar="NAME",
        help="a tensor to change in a .safetensors file; may be repeated (all that hold floats)",
    )
    parser.add_argument(
        "--dtype",
        choices=_options.FLOAT_TYPES,
        metavar="TYPE",
        help="the type of the results: %(choices)s (that of the input)",
    )
    _options.add_modes(parser)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more


def _choose(contents: _files.Contents, path: Path, wanted: list[str] | None) -> list[str]:
    """The names of the arrays to change."""
    names = list(contents.arrays)
    if _files.format_of(path) == _files.NPY:
        if wanted:
            raise ValueError(f"--tensor is for {_files.SAFETENSORS} input, and {path} is not that")
        return names
    if not names:
        raise ValueError(f"{path} holds no tensors")
    for name in wanted or ():
        if name not in names:
            raise ValueError(f"{path} has no tensor {name!r}; it has {_listed(names)}")
    # Among named tensors, integers are indices, masks or quantised codes. FP4 and FP6 need scales.
    chosen = wanted or [
        name
        for name, array in contents.arrays.items()
        if array.dtype.kind not in "biu" and not array.dtype.metadata
    ]
    if not chosen:
        raise ValueError(
            f"no tensor of {path} holds floats; choose from {_listed(names)} with --tensor"
        )
    return list(dict.fromkeys(chosen))


def run(arguments: argparse.Namespace) -> None:
    contents = _files.read(arguments.input)
    output_format = _files.format_of(arguments.output)
    names = _choose(contents, arguments.input, arguments.tensor)
    if output_format == _files.NPY:
        if len(names) > 1:
            raise ValueError(
                f"{_files.NPY} holds one array: choose from {_listed(names)} with --tensor"
            )
        contents.arrays = {name: contents.arrays[name] for name in names}
    for name in names:
        kind = _files.type_name(contents.arrays[name])
        if contents.arrays[name].dtype.kind not in "biu" and kind not in _options.FLOAT_TYPES:
            raise ValueError(
                f"{arguments.input}: {name!r} holds {kind} data, but the types supported are "
                f"{', '.join(_options.FLOAT_TYPES)}, integers and booleans"
            )

    with _files.replacing(arguments.output) as draft:
        for name in names:
            contents.arrays[name] = _options.compute(arguments, contents.arrays[name])
        _files.write(contents, draft, output_format)
    if copied := [name for name in contents.arrays if name not in names]:
        print(f"Copied unchanged: {_listed(copied)}")
