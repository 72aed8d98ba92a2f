"""patch on pretrained models, which these tests download from the Hugging Face Hub."""

import copy

import pytest
import torch
import transformers

import ogive.torch as ot
from ogive.cli import main

TEXT = (
    "The lighthouse keeper climbed the stairs every evening, lit the lamp and wrote down the wind."
)
GPT2 = "openai-community/gpt2"


def _text(checkpoint, text=TEXT):
    return dict(transformers.AutoTokenizer.from_pretrained(checkpoint)(text, return_tensors="pt"))


def _picture(_):
    ramp = torch.linspace(-1, 1, 224)
    planes = [torch.sin(9 * k * ramp[:, None] * ramp) for k in (1, 2, 3)]
    return {"pixel_values": torch.stack(planes)[None]}


def _sound(checkpoint):
    seconds = torch.arange(48_000) / 16_000
    wave = 0.3 * torch.sin(2 * torch.pi * (200 + 150 * seconds) * seconds)
    extract = transformers.AutoFeatureExtractor.from_pretrained(checkpoint)
    return dict(extract(wave.numpy(), sampling_rate=16_000, return_tensors="pt"))


# The class that loads each, its input, its number of blocks, and their activation.
MODELS = {
    GPT2: ("AutoModelForCausalLM", _text, 12, "gelu_tanh"),
    "google-bert/bert-base-uncased": ("AutoModelForMaskedLM", _text, 12, "gelu"),
    "google/flan-t5-small": (
        "AutoModelForSeq2SeqLM",
        lambda checkpoint: _text(checkpoint, f"Translate to German: {TEXT}"),
        16,
        "gelu_tanh",
    ),
    "google/vit-base-patch16-224": ("AutoModelForImageClassification", _picture, 12, "gelu"),
    "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", _sound, 8, "gelu"),
}


def load(checkpoint):
    return getattr(transformers, MODELS[checkpoint][0]).from_pretrained(checkpoint)


def _logits(model, inputs):
    cast = {k: v.to(model.dtype) if v.is_floating_point() else v for k, v in inputs.items()}
    if model.config.is_encoder_decoder:
        cast["decoder_input_ids"] = torch.tensor([[model.config.decoder_start_token_id, 37, 440]])
    return model(**cast).logits.double()


def _greedy(model, inputs):
    if not model.can_generate():
        return _logits(model, inputs).argmax(-1).tolist()
    return model.generate(**inputs, max_new_tokens=24, do_sample=False, num_beams=1).tolist()


@pytest.mark.parametrize("checkpoint", MODELS)
@torch.no_grad()
def test_outputs_and_greedy_text_are_unchanged(checkpoint):
    _, make_inputs, blocks, activation = MODELS[checkpoint]
    model, inputs = load(checkpoint), make_inputs(checkpoint)
    truth = _logits(copy.deepcopy(model).double(), inputs)
    before, text = _logits(model, inputs), _greedy(model, inputs)
    for ffn in (False, True):
        report = ot.patch(model, ffn=ffn, linear=ffn)
        assert len(report.linear) >= 4 * blocks * ffn
        assert len(report.swapped) >= blocks
        assert [f"-> {activation} ->" in f for f in report.fused.values()] == [True] * blocks * ffn
        # Rounding is what separates the unpatched float32 model from the float64 one.
        assert (_logits(model, inputs) - truth).norm() <= 3 * (before - truth).norm()
        assert _greedy(model, inputs) == text
    ot.unpatch(model)
    assert torch.equal(_logits(model, inputs), before)


def test_fine_tuning_follows_the_unpatched_loss_curve():
    ids, curves = _text(GPT2)["input_ids"], []
    for patched in (False, True):
        model = load(GPT2).train()
        if patched:
            ot.patch(model, ffn=True)
        torch.manual_seed(0)
        optimizer, losses = torch.optim.SGD(model.parameters(), 1e-3), []
        for _ in range(5):
            loss = model(ids, labels=ids).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        curves.append(losses)
    assert curves[0][-1] < curves[0][0]
    assert curves[1] == pytest.approx(curves[0], rel=1e-4)


def _rows(capsys, start):
    lines = capsys.readouterr().out.splitlines()
    return [line.split("|")[2:-1] for line in lines if line.startswith(f"| {start}")]


def test_the_benchmark_finds_the_models_own_perplexity(capsys, tmp_path):
    text, file = f"{TEXT}\nA café stood below it.\n", tmp_path / "saved on Windows.txt"
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert main(["bench", "models", "--only", "perplexity", "--text", str(file)]) == 0
    ids = _text(GPT2, text)["input_ids"]
    expected = load(GPT2)(ids, labels=ids).loss.exp().item()
    found = [float(cell) for (cell,) in _rows(capsys, "perplexity")]
    assert found == pytest.approx([expected] * 4, rel=5e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "too short"), ("text".encode("utf-16"), "not UTF-8"), (None, "No such file")],
)
def test_the_benchmark_refuses_a_bad_text_before_it_times_anything(
    capsys, tmp_path, content, message
):
    if content is not None:
        (tmp_path / "text").write_bytes(content)
    assert main(["bench", "models", "--text", str(tmp_path / "text")]) == 1
    out, error = capsys.readouterr()
    assert message in error
    assert "|" not in out


@pytest.mark.parametrize(
    "row", ["gelu_new, 128 x 3072, 1t", "eager BERT-base, 16 tokens, 1t", "training BERT"]
)
def test_the_benchmark_times_a_row(capsys, row):
    assert main(["bench", "models", "--only", row, "--seconds", "0"]) == 0
    (cells,) = _rows(capsys, row)
    assert [float(cell) > 0 for cell in cells] == [True] * (3 if "gelu_new" in row else 4)
