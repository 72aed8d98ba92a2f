"""quantize on pretrained models, which these tests download from the Hugging Face Hub."""

import re

import pytest
import torch
import transformers

import ogive.torch as ot
from ogive.cli import main


def errors(capsys, row):
    """The figures for Ogive and for Q8_0."""
    assert main(["bench", "int8-models", "--only", row]) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if row in line)
    return [float(re.match(r" *([^ ]+)", cell)[1]) for cell in line.split("|")[2:4]]


def test_sentence_transformers_keep_their_embeddings(capsys):
    assert 0.9995 <= errors(capsys, "error of MiniLM")[0] < 1


def test_a_chat_model_is_as_accurate_as_with_q8_0(capsys):
    ours, theirs = errors(capsys, "error of SmolLM2-135M, float head")
    assert 0 < ours <= theirs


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
