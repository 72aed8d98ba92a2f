"""Write an activation's exact 8-bit table as a C header.

  ogive table gelu gelu.h --in-scale 0.05 --out-scale 0.025 --out-zero-point -120

A code q stands for (q - zero point) * scale.
"""

import argparse
import re
from pathlib import Path

import numpy as np

import ogive
from ogive import _core, _files
from ogive.cli import _options

# C has no fp8 type, so those tables hold bit patterns.
_C_TYPES = {"int8": "int8", "uint8": "uint8", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}

_HEADER = """\
/* {function}, correctly rounded for each of the 256 inputs. Written by `ogive table`.
 *
 * A code q stands for (q - zero point) * scale. An fp8 code is held as its bit pattern.
 * Input:  {input}
 * Output: {output} */
#ifndef OGIVE_TABLE_{name}
#define OGIVE_TABLE_{name}

#include <stdint.h>

/* Indexed by the input's bit pattern. */
static const {out_type}_t {name}_table[256] = {{
{rows}
}};

static inline {out_type}_t {name}_lookup({in_type}_t x) {{ return {name}_table[(uint8_t)x]; }}

#endif
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_function(parser)
    parser.add_argument("output", nargs="?", type=Path, metavar="OUT", help="(standard output)")
    parser.add_argument(
        "--dtype", choices=_C_TYPES, default="int8", metavar="TYPE", help="%(choices)s (int8)"
    )
    parser.add_argument("--out-dtype", choices=_C_TYPES, metavar="TYPE", help="(as --dtype)")
    for side in ("in", "out"):
        parser.add_argument(f"--{side}-scale", type=float, required=True, metavar="X")
        parser.add_argument(f"--{side}-zero-point", type=int, default=0, metavar="N", help="(0)")
    parser.add_argument("--name", help="define NAME_table and NAME_lookup (ACT_TYPE)")


def _describe(dtype: str, scale: float, zero_point: int) -> str:
    return f"{dtype}, scale {np.float32(scale)!s} (as a float32), zero point {zero_point}"


def _header(arguments: argparse.Namespace) -> str:
    name = f"{arguments.activation}_{arguments.dtype}" if arguments.name is None else arguments.name
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"--name must be a C identifier, not {name!r}")
    out_dtype = arguments.out_dtype or arguments.dtype
    parameters = _options.parameters(arguments)
    codes = np.arange(256, dtype=np.uint8).view(_core.numpy_dtype(arguments.dtype))
    try:
        table = ogive.forward(
            arguments.activation,
            ogive.Quantized(codes, arguments.in_scale, arguments.in_zero_point),
            dtype=out_dtype,
            scale=arguments.out_scale,
            zero_point=arguments.out_zero_point,
            **parameters,
        )
    except ValueError as error:
        # The library names its own arguments.
        message = re.sub(r"^(scale|zero_point)", r"--out-\1", str(error))
        message = message.replace("Quantized.", "--in-").replace("zero_point", "zero-point")
        raise ValueError(re.sub(r"\bx\b", "the input", message)) from None
    rows = table.view(_C_TYPES[out_dtype]).reshape(16, 16)
    return _HEADER.format(
        function=arguments.activation + "".join(f" with {k} {v}" for k, v in parameters.items()),
        input=_describe(arguments.dtype, arguments.in_scale, arguments.in_zero_point),
        output=_describe(out_dtype, arguments.out_scale, arguments.out_zero_point),
        name=name,
        in_type=_C_TYPES[arguments.dtype],
        out_type=_C_TYPES[out_dtype],
        rows="\n".join(" " + "".join(f"{code:5}," for code in row) for row in rows),
    )


def run(arguments: argparse.Namespace) -> None:
    header = _header(arguments)
    if arguments.output is None:
        print(header, end="")
        return
    with _files.replacing(arguments.output) as draft:
        draft.write_text(header)
