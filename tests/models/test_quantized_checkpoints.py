"""quantize on pretrained models, which these tests download from the Hugging Face Hub."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import ogive.torch as ot
from ogive.cli import main


@pytest.mark.parametrize(
    ("model", "limit"), [("MiniLM", 0.0005), ("GPT-2", 0.002), ("flan-t5-small", 0.002)]
)
def test_every_layer_in_int8_is_as_accurate_as_with_q8_0(capsys, model, limit):
    row = f"error of {model}"
    assert main(["bench", "int8-models", "--only", row]) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if row in line)
    ours, theirs = (float(re.match(r" *([^ ]+)", cell)[1]) for cell in line.split("|")[2:4])
    assert 0 < ours <= min(theirs, limit)


@pytest.mark.filterwarnings("error:the weight of")
def test_t5_translates_as_before_once_saved_and_loaded(tmp_path):
    checkpoint = "google/flan-t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    inputs = tokenizer("Translate to German: The house is small.", return_tensors="pt")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint)
    truth = model.generate(**inputs, max_new_tokens=12)
    report = ot.quantize(model)
    assert report.bytes_after < 0.5 * report.bytes_before
    ot.save_quantized(model, tmp_path / "model.safetensors")
    with torch.device("meta"):
        loaded = transformers.AutoModelForSeq2SeqLM.from_config(model.config).eval()
    ot.load_quantized(loaded, tmp_path / "model.safetensors")
    assert torch.equal(loaded.generate(**inputs, max_new_tokens=12), truth)


def samples(page):
    text = (Path(__file__).parents[2] / page).read_text(encoding="utf-8")
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_readme_saves_minilm_and_a_second_process_loads_it(tmp_path):
    show = "print(model.encode(['The lamp is lit.']).tolist(), repr(model[0].model).count('Int8'))"
    saved, loaded = (
        subprocess.check_output([sys.executable, "-c", sample + show], cwd=tmp_path, text=True)
        for sample in samples("README.md")[1:3]
    )
    assert saved == loaded
    assert int(loaded.split()[-1]) >= 6


def test_the_manuals_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(samples("docs/torch-quantize.md")[0], scope := {})
    assert scope["model"].lm_head.weight_int8.dtype == torch.uint8
