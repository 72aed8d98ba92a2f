"""The commands other than `apply`. No test here judges a time."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ogive
from ogive import _core
from oracle import assert_within, exact


def test_eval_takes_negative_numbers_in_every_spelling(cli):
    numbers = ["1", "-2.5", "-1e-8", "-.5", "-3E1", "+2"]
    printed = cli("eval gelu", *numbers).split()
    assert_within(np.array(printed, float), exact("gelu", np.array(numbers, float)), 4)
    assert cli("eval gelu -inf inf -0 nan -Infinity") == "-0.0\ninf\n-0.0\nnan\n-0.0\n"


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("leaky_relu --slope -0.5 -2", "1.0"),
        ("relu2 3 --derivative 1 -2", "6.0 0.0"),
        ("relu2 --derivative 2 -- 3", "2.0"),
        ("identity 0.1 --dtype float32", "0.1"),
        ("gelu 1 --dtype bfloat16", "0.83984375"),
        ("identity 448 --dtype float8_e4m3fn", "448.0"),
    ],
)
def test_eval_options(cli, line, wanted):
    assert cli(f"eval {line}").split() == wanted.split()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("gelu 1", "invalid choice"),
        ("eval gelu", "required: X"),
        ("eval gelu 1,5", "'1,5'"),
        ("eval gelu 1 --beta 2", "gelu takes no beta"),
        ("eval gelu 1e5 --dtype float16", "beyond float16, whose largest value is 65504"),
        ("eval gelu 1e400", "1e400 is beyond float64"),
        ("eval gelu -1e400 --dtype float32", "-1e400 is beyond float64"),
        ("eval gelu 500 --dtype float8_e4m3fn", "beyond float8_e4m3fn"),
        ("table gelu t.h --in-scale 1", "required: --out-scale"),
        ("table gelu t.h --in-scale 0 --out-scale 1", "--in-scale must be positive and finite"),
        ("table gelu t.h --in-scale 1 --out-scale nan", "--out-scale must be positive and finite"),
        ("table gelu t.h --in-scale 1 --out-scale 1 --in-zero-point 128", "input is 128"),
        ("table gelu t.h --in-scale 1 --out-scale 1 --name a*/b", "must be a C identifier"),
        ("table gelu . --in-scale 1 --out-scale 1", "it is not a file"),
        ("bench gpu", "unknown suite 'gpu'; choose from cache"),
        ("bench call --only nothing", "no row's name holds 'nothing'"),
        ("bench --seconds -1", "invalid time value"),
    ],
)
def test_bad_command_lines(cli, line, message):
    assert message in cli(line, fails=True)
    assert os.listdir() == []


@pytest.mark.parametrize("command", ["", "apply", "eval", "table", "info", "demo", "bench"])
def test_help(cli, command):
    assert cli(f"{command} --help").startswith(f"usage: ogive {command}")


def test_info(cli):
    ogive.set_num_threads(7)
    facts = {line[:17].strip(): line[17:] for line in cli("info").splitlines()}
    assert (facts["Instruction set"], facts["Threads"]) == (ogive.isa(), "7")
    assert "swish(beta=1)" in facts["Activations"]
    assert cli("--version") == f"ogive {ogive.__version__}\n"


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "ogive", "eval", "gelu", "1"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(shutil.which("cc") is None, reason="there is no C compiler")
def test_tables_compile_side_by_side_and_hold_the_nearest_codes(cli):
    cli("table gelu --in-scale 0.0625 --out-scale 0.03125 --out-zero-point -120 a.h")
    Path("b.h").write_text(
        cli(
            "table elu --alpha 2 --name b --dtype uint8 --in-scale 0.03125 --in-zero-point 128 "
            "--out-dtype float8_e4m3fn --out-scale 0.5"
        )
    )
    Path("main.c").write_text(
        '#include "a.h"\n#include "a.h"\n#include "b.h"\n#include <stdio.h>\n'
        "int main(void) {\n"
        "  for (int q = -128; q < 128; ++q)\n"
        '    printf("%d %d\\n", gelu_int8_lookup((int8_t)q), b_lookup((uint8_t)(q + 128)));\n'
        "}\n"
    )
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wconversion", "-Werror"]
    subprocess.run(["cc", *flags, "main.c", "-o", "main"], check=True)
    a, b = np.array(subprocess.check_output("./main").split(), int).reshape(256, 2).T
    q = np.arange(-128, 128)
    np.testing.assert_array_equal(a, (exact("gelu", q / 16) * 32 - 120).round().clip(-128, 127))
    codes = b.astype(np.uint8).view(_core.numpy_dtype("float8_e4m3fn"))
    assert_within(codes, exact("elu", q / 32, alpha=2) * 2, 0.5)
