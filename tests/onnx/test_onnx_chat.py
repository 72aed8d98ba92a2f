"""examples/onnx_chat.py, on the published model, which these tests download."""

import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers
from graphs import operators

EXAMPLE = Path(__file__).parents[2] / "examples/onnx_chat.py"
example = runpy.run_path(EXAMPLE)
QUESTIONS = ["What is the capital of France?", "And of Italy?"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    example["export"](folder := tmp_path_factory.mktemp("smol"))
    return folder


def test_every_layer_is_in_int8_and_attention_is_the_runtimes(folder):
    found = Counter(operators(folder / "model.onnx"))
    assert found["GroupQueryAttention"] == found["FeedForward:silu"] == 30
    assert not found["MatMul"]
    assert sum(path.stat().st_size for path in folder.glob("model.*")) < 150e6


def test_it_chats_without_pytorch(folder):
    program = (
        "import runpy, sys; sys.modules.update(torch=None, transformers=None);"
        f"runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
    )
    command = [sys.executable, "-c", program, "chat", folder, "--threads", "1"]
    printed = subprocess.check_output(command, input="\n".join(QUESTIONS), text=True)
    assert 0 <= printed.index("Paris") < printed.index("Rome")


@torch.no_grad()
def test_a_cached_conversation_gives_the_originals_predictions(folder):
    chat, tokens, logits = example["Chat"](folder, threads=2), [], {}
    read = chat.read

    def record(more):
        token = read(more)
        tokens.extend(more)
        logits[chat.length - 1] = torch.tensor(chat.logits[0, 0])
        return token

    chat.read, messages = record, []
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": "".join(chat.reply(question, 12))})
    tokenizer = transformers.AutoTokenizer.from_pretrained(example["MODEL"])
    ids = tokenizer.apply_chat_template(messages, return_dict=False)
    assert len(ids) == chat.length
    assert ids[-len(tokens) :] == tokens
    net = transformers.AutoModelForCausalLM.from_pretrained(example["MODEL"], dtype=torch.float32)
    due = net(torch.tensor([ids])).logits[0, list(logits)].log_softmax(-1)
    got = torch.stack(list(logits.values())).log_softmax(-1)
    assert (due.exp() * (due - got)).sum(-1).mean() < 0.01


def test_a_message_cannot_end_a_turn_or_overrun_the_cache(folder):
    chat = example["Chat"](folder, threads=1)
    assert chat.end not in chat.encode(example["END"])
    with pytest.raises(ValueError, match="over the limit of 8192 tokens"):
        next(chat.reply("word " * 8192))
