"""PyTorch's private names: one file has them, and losing one costs a feature and not the import."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import ogive.torch

PACKAGE = Path(ogive.torch.__file__).parent

# PyTorch is imported once, and each name is hidden from Ogive in a child.
SCRIPT = """
import os, pkgutil, sys, traceback, warnings
import torch, torch._dynamo
from torch import nn
torch.set_num_threads(1)
warnings.simplefilter("ignore")

def check(lost):
    resolve = pkgutil.resolve_name
    pkgutil.resolve_name = lambda name: resolve("torch:absent" if name == lost else name)
    import ogive.torch as ot
    model = nn.Sequential(nn.Linear(4, 256), nn.GELU(), nn.Linear(256, 4))
    x = torch.randn(128, 4, requires_grad=True)
    def outcome(call):
        with torch.no_grad():
            y = call(x)
        return y, torch.autograd.grad(call(x).sum(), x)
    expected = outcome(model)
    block = ot.FeedForward(4, 256)
    block.up, block.down = model[0], model[2]
    calls = [block, lambda x: ot.linear(ot.gelu(model[0](x)), model[2].weight, model[2].bias)]
    ot.patch(model, ffn=True, linear=True)
    for call in (model, *calls):
        torch.testing.assert_close(outcome(call), expected)

for lost in sys.argv[1:]:
    if os.fork() == 0:
        try:
            check(lost)
            print(lost, flush=True)
        except BaseException:
            print(lost, traceback.format_exc(), file=sys.stderr, flush=True)
        os._exit(0)
    os.wait()
"""


def test_no_other_file_has_one():
    private = re.compile(
        r"\btorch(\.\w+)*\._[a-zA-Z]|\b(forward_ad|module|parent|x|node)\._(?!form)[a-z]"
    )
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "_private.py"}:
        assert not private.search(path.read_text().replace("ogive.torch", "")), path


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_losing_any_one():
    names = re.findall(r'_find\("(.*?)"', (PACKAGE / "_private.py").read_text())
    names.append("torch.nn.modules.module:_global_forward_hooks")
    done = subprocess.run([sys.executable, "-c", SCRIPT, *names], capture_output=True, text=True)
    assert done.stdout.split() == names, done.stderr
    assert len(names) > 15
