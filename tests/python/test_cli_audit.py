"""`ogive audit` on NumPy functions, C functions and files."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import ogive
from oracle import BFLOAT16, exact, ulp

KERNELS = """
import math, os, sys, time
import numpy as np

def tanh_form(x):
    print("chatter")
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

def in_place(x, beta):
    x /= 1 + np.exp(-beta * x)
    return x

class Leaky:
    def __init__(self, slope): self.slope = slope
    def __call__(self, x): return np.where(x > 0, x, self.slope * x)

def short(x): return x[:-1]
def nothing(x): pass
def signs(x): return x > 0
def raises(x): raise KeyError("no kernel")
def quits(x): sys.exit(0)
def dies(x): os._exit(3)
def hangs(x): print(os.getpid(), flush=True); time.sleep(600)
value = 3
"""

LIBRARY = """
#include <math.h>
#include <stddef.h>
#include <signal.h>
float one(float x) { return x == -INFINITY ? -0.0f : (float)(0.5 * x * erfc(-x / sqrt(2.0))); }
void array(const float* x, float* y, size_t n) { while (n--) y[n] = one(x[n]); }
void in_place(int n, float* x) { array(x, x, n); }
void drops_tail(const float* x, float* y, size_t n) { array(x, y, n / 8 * 8); }
void overruns(const float* x, float* y, size_t n) { array(x, y, n); y[n] = 0; }
void crashes(void) { raise(SIGSEGV); }
"""


@pytest.fixture
def audit(cli):
    Path("kernels.py").write_text(KERNELS)

    def strict(constant):
        raise AssertionError(f"{constant} is not JSON")

    return lambda line: json.loads(cli(f"audit --json {line}"), parse_constant=strict)


@pytest.fixture
def saved(audit):
    def run(x, y, options=""):
        np.save("x.npy", x)
        np.save("y.npy", y)
        return audit(f"x.npy y.npy {options}")

    return run


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "libkernels.so"
    command = ["cc", "-shared", "-fPIC", "-O1", "-xc", "-", "-o", path, "-lm"]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return path


def inputs(dtype=np.float32):
    return np.random.default_rng(1).uniform(-12, 12, 20000).astype(dtype)


def verdicts(summary):
    return {str(row["x"]): row["verdict"] for row in summary["special"]}


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, BFLOAT16])
@pytest.mark.parametrize("name", ogive.ACTIVATIONS)
def test_each_activation_is_named(saved, name, dtype):
    x, wide = inputs(dtype), np.float32 if dtype == BFLOAT16 else dtype
    keywords = {"swish": {"beta": 1.5}, "elu": {"alpha": 0.7}, "leaky_relu": {"slope": 0.2}}
    y = ogive.forward(name, x, **keywords.get(name, {}))
    report = saved(x.astype(wide), y.astype(wide), f"--dtype {x.dtype} --max-ulp 3.5")
    assert (report["activation"], report["parameters"]) == (name, keywords.get(name, {}))


OTHERS = {
    "relu capped at 5": lambda x: np.clip(x, 0, 5),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "softplus": lambda x: np.logaddexp(0, x),
    "clipped": lambda x: np.minimum(ogive.gelu(x), 10),
    "scaled": lambda x: 1.001 * ogive.gelu(x),
    "shifted": lambda x: ogive.gelu(x) + 1e-3,
    "mistyped": lambda x: x / 2 * (1 + np.tanh(0.7978846 * (x + 0.44715 * x**3))),
    "reversed": lambda x: ogive.gelu(x)[::-1],
    "zero": np.zeros_like,
    "nan": lambda x: x * np.nan,
    "huge": lambda x: x * 1e37,
}


@pytest.mark.parametrize("name", OTHERS)
def test_another_function_is_not(saved, cli, name):
    report = saved(inputs(), OTHERS[name](inputs()))
    assert (report["activation"], report["fits"]) == (None, [])
    assert "no activation fits" in cli("audit x.npy y.npy")
    assert "no activation fits" in cli("audit x.npy y.npy --max-ulp 1e30", fails=True)


@pytest.mark.parametrize("name", ["gelu", "gelu_tanh", "gelu_sigmoid"])
def test_a_form_is_seen_through_a_half_precision_table(saved, name):
    x = inputs()
    report = saved(x, ogive.forward(name, x.astype(np.float16)).astype(np.float32))
    assert report["activation"] == name
    assert report["value"]["max_ulp"] > 4096


def test_outputs_that_leave_it_open(saved):
    x = np.float32([1, 2, 3])
    report = saved(x, x)
    assert report["activation"] is None
    assert {"relu", "identity"} <= set(report["fits"])
    assert report["position_dependent"] is None
    assert saved(x, x, "--expect relu --max-ulp 0")["reference"] == "relu"


def test_too_few_outputs(saved):
    assert saved(np.float32(1), np.float32(0.8413447))["activation"] == "gelu"
    far = np.float32([100.1, 200.1])
    assert "No input lies between -32 and 32" in saved(far, far)["notes"][0]


def test_an_expected_function_may_go_by_another_name(saved):
    x = inputs()
    assert saved(x, ogive.silu(x), "--expect swish")["activation"] == "silu"
    beta = 1.23456789012
    assert saved(x, ogive.swish(x, beta), f"--expect swish --beta {beta}")["as_expected"]


def test_a_planted_error_is_found_and_gated(saved, cli):
    x = np.linspace(-7, 7, 200, dtype=np.float32)
    true = exact("gelu", x)
    y = true.astype(np.float32)
    y[20] += 40 * ulp(true[20], np.float32)
    report = saved(x, y, "--max-ulp 41")
    error = abs(y[20] - true[20])
    assert report["value"]["max_ulp"] == pytest.approx(error / ulp(true[20], np.float32))
    assert report["value"]["max_ulp_at"] == x[20]
    (bad,) = (row for row in report["value"]["ranges"] if row["max_ulp"] > 0.5)
    assert (bad["low"], bad["high"]) == (-8, -4)
    assert sum(row["count"] for row in report["value"]["ranges"]) == len(x)
    assert f"the error at {x[20]:.9g} is " in cli("audit x.npy y.npy --max-ulp 39", fails=True)
    saved(x, y, "--max-ulp 0.5 --range -4 inf")
    assert "gelu_tanh was expected, but it is gelu" in cli(
        "audit x.npy y.npy --expect gelu_tanh", fails=True
    )


@pytest.mark.parametrize(
    ("dtype", "name"), [("float32", "x.npy"), ("bfloat16", "x.npy"), ("float16", "x.safetensors")]
)
def test_the_probes_make_a_round_trip(audit, cli, dtype, name):
    cli(f"audit --write-inputs {name} --dtype {dtype}")
    cli(f"apply gelu_tanh {name} y.safetensors --dtype {dtype}")
    report = audit(f"{name} y.safetensors --max-ulp {3.5 if dtype == 'float32' else 0.5}")
    assert (report["activation"], report["dtype"]) == ("gelu_tanh", dtype)
    assert list(verdicts(report["value"]).values()) == ["right"] * 11
    assert report["position_dependent"] is False


def test_files_as_they_are_really_saved(saved):
    x = inputs().reshape(100, 200)
    y = ogive.silu(x)
    clean = saved(x, y)
    assert saved(np.asfortranarray(x), y.astype(">f4")) == clean
    assert saved(x, y[None]) == saved(x, y.ravel()) == clean
    assert saved(x, y.astype(np.float64))["value"] == clean["value"]
    assert "more digits than float32" in saved(x + np.float64(1e-9), y)["notes"][0]


def test_a_nan_at_infinity_fails_the_gate(saved, cli):
    x = np.append(inputs(), np.float32(-np.inf))
    y = ogive.gelu(x)
    y[-1] = np.nan
    assert verdicts(saved(x, y, "--max-ulp 3.5 --range -1e38 inf")["value"]) == {"-inf": "wrong"}
    assert "at -inf is inf ULP" in cli("audit x.npy y.npy --max-ulp 3.5", fails=True)


def test_a_textbook_formula(audit):
    Path("kernels.py").rename("$a_{b$.py")
    report = audit("$a_{b$.py:tanh_form --plot errors.svg")
    assert (report["activation"], report["gradient"]) == ("gelu_tanh", None)
    tail = next(row for row in report["value"]["ranges"] if row["low"] == -8)
    assert tail["max_ulp"] > 1e6
    assert tail["max_abs"] < 1e-6
    special = verdicts(report["value"])
    assert (special["-inf"], special["inf"], special["nan"]) == ("wrong", "right", "right")
    assert "$a_{b$.py:tanh_form against" in "".join(
        ElementTree.parse("errors.svg").getroot().itertext()
    )


def test_keywords_classes_and_overwritten_inputs(audit):
    assert audit("kernels:in_place --keyword beta=1.702")["activation"] == "gelu_sigmoid"
    report = audit("kernels:Leaky --keyword slope=0.3 --dtype float16")
    assert (report["activation"], report["parameters"]) == ("leaky_relu", {"slope": 0.3})


@pytest.mark.parametrize("function", ["array", "one --signature x", "in_place --signature n,x"])
def test_c_functions(audit, library, function):
    report = audit(f"{library}:{function} --max-ulp 0.501")
    assert (report["activation"], report["position_dependent"]) == ("gelu", False)
    assert report["notes"] == []


def test_faults_of_c_functions(audit, cli, library):
    report = audit(f"{library}:drops_tail")
    assert (report["activation"], report["value"]["max_ulp"]) == ("gelu", "inf")
    assert report["position"][0]["changed"] > 0
    assert "wrote past the end" in audit(f"{library}:overruns")["notes"][0]
    assert "Segmentation fault" in cli(f"audit {library}:crashes", fails=True)
    assert "with --signature" in cli(f"audit {library}:one", fails=True)
    assert "undefined symbol: absent" in cli(f"audit {library}:absent", fails=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a function as module:function"),
        ("x.npy", "a file of inputs and a file of outputs"),
        ("absent:f", "could not be loaded (ModuleNotFoundError: No module named 'absent')"),
        ("kernels:absent", "has no attribute 'absent'"),
        ("kernels:value", "cannot be called"),
        ("kernels:short", "returned shape"),
        ("kernels:nothing", "returned NoneType"),
        ("kernels:signs", "returned bool data"),
        ("kernels:raises --arrays numpy", "it raised KeyError: 'no kernel'"),
        ("kernels:quits --arrays numpy", "it raised SystemExit"),
        ("kernels:dies", "exit status 3"),
        ("kernels:short --signature x", "only to a C function"),
        ("a.so:f --signature x,y", "'x,y' is not"),
        ("a.so:f --signature x --dtype float16", "float32 or float64"),
        ("kernels:short --max-ulp nan", "zero or more"),
        ("kernels:short --plot a.pdf", ".png or .svg"),
        ("kernels:short --range 0 1", "only with --max-ulp or --plot"),
        ("--write-inputs p.npy --max-ulp 0", "does not apply"),
        ("x.npy absent.npy", "no such file"),
        ("x.npy turned.npy", "has shape (3, 2) but x.npy has shape (2, 3)"),
        ("x.npy codes.npy", "holds int8 data"),
        ("empty.npy empty.npy", "holds no numbers"),
    ],
)
def test_refusals(audit, cli, line, message):
    x = np.ones((2, 3), np.float32)
    for name, array in {"x": x, "turned": x.T, "codes": np.int8(x), "empty": x[:0]}.items():
        np.save(name, array)
    assert message in cli(f"audit {line}", fails=True)


def test_float32_verdicts_see_ties_that_float64_cannot(saved):
    least = np.finfo(np.float32).smallest_subnormal
    x = np.append(np.linspace(-6, 6, 999, dtype=np.float32), [least, 5 * least])
    y = ogive.gelu(x, precise=True)
    right = saved(x, y, "--expect gelu --max-ulp 0.5")["value"]
    assert (right["misrounded"], right["max_ulp"]) == (0, 0.5)
    y[-2:] = ogive.gelu(x[-2:].astype(np.float64))  # ties to even, where gelu is just above them
    wrong = saved(x, y, "--expect gelu")["value"]
    assert wrong["misrounded"] == 2
    assert wrong["max_ulp"] > 0.5


def test_a_function_that_hangs_is_given_up(audit, cli):
    assert "had not finished after 0.5 s" in cli("audit kernels.py:hangs --timeout 0.5", fails=True)
    assert "--timeout must be" in cli("audit kernels.py:hangs --timeout inf", fails=True)


def test_ending_the_auditor_ends_the_function(audit):
    command = [sys.executable, "-m", "ogive", "audit", "kernels.py:hangs"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as auditor:
        child = int(auditor.stderr.readline())
        auditor.terminate()
        assert auditor.wait() == 143
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


@pytest.mark.parametrize(("cubic", "low", "high"), [(0.044715, 1e-7, 1e-6), (0.04715, 1e-3, 2e-3)])
def test_the_report_leads_with_the_absolute_error(cli, cubic, low, high):
    x = inputs()
    np.save("x.npy", x)
    np.save("y.npy", x / 2 * (1 + np.tanh(0.7978845608 * (x + cubic * x**3))))
    second_line = cli("audit x.npy y.npy").splitlines()[1]
    assert low < float(re.search(r"worst absolute error .* is (\S+),", second_line)[1]) < high


def test_max_abs_passes_a_function_that_gives_up_the_tail(cli):
    x = inputs()
    np.save("x.npy", x)
    np.save("y.npy", np.where(x < -5, 0, ogive.gelu(x)))  # gelu(-5) is -1.43e-6
    cli("audit x.npy y.npy --max-abs 1.5e-6")
    assert "over 1.4e-06" in cli("audit x.npy y.npy --max-abs 1.4e-6", fails=True)
    cli("audit x.npy y.npy --max-abs 1e-6 --range -4 4")


def test_a_suffix_may_be_in_either_case(audit, library):
    Path("kernels.py").rename("K.PY")
    Path("LIBK.SO").write_bytes(library.read_bytes())
    assert audit("K.PY:tanh_form --dtype float16")["activation"] == "gelu_tanh"
    assert audit("LIBK.SO:array")["activation"] == "gelu"


def test_the_function_returns_what_the_command_prints(audit, cli):
    report = ogive.audit("kernels:Leaky", dtype="float16", keywords={"slope": 0.25})
    line = "kernels:Leaky --dtype float16 --keyword slope=0.25"
    assert f"{report}\n" == cli(f"audit {line}")
    assert json.loads(report.json()) == audit(line)


def test_a_function_that_is_given_itself(cli):
    report = ogive.audit(lambda x: x / (1 + np.exp(-2 * x)), expect="swish", beta=2, max_ulp=4)
    assert (report.target, report.activation) == ("<lambda>", "swish")
    assert report.failure.endswith("ULP, over 4")
    assert ogive.audit(ogive.gelu, expect="gelu", max_ulp=3.5).failure is None
    report.plot("errors.png", x_range=(-3, 3))
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="len: it returned int"):
        ogive.audit(len)
    with pytest.raises(TypeError, match="no option 'max_error'"):
        ogive.audit(ogive.gelu, max_error=1)


def test_arrays_that_are_given_themselves():
    x = inputs()
    assert ogive.audit(x, ogive.mish(x)).activation == "mish"


def test_a_script_needs_no_main_guard(audit):
    Path("check.py").write_text(
        "import ogive\nprint(ogive.audit('ogive:silu', dtype='float16').activation)"
    )
    assert subprocess.check_output([sys.executable, "check.py"], text=True) == "silu\n"
