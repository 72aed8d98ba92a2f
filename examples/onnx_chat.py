"""Chats with SmolLM2 in ONNX Runtime, with int8 weights. docs/onnx.md explains it.

python examples/onnx_chat.py export smol   # once; needs onnxruntime-genai, torch and transformers
python examples/onnx_chat.py chat smol     # needs only onnxruntime and tokenizers
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
from onnxruntime import OrtValue

import ogive.onnx

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
START, END = "<|im_start|>", "<|im_end|>"  # of a turn


def export(folder: Path) -> None:
    import huggingface_hub

    checkpoint = huggingface_hub.snapshot_download(
        MODEL, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*"
    )
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        paths = ["--input", checkpoint, "--output", scratch, "--cache_dir", f"{scratch}/cache"]
        target = ["--precision", "fp32", "--execution_provider", "cpu"]
        # A pruned head gives the logits of the last token alone.
        options = ["--extra_options", "prune_lm_head=true", "hf_token=false"]
        environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        subprocess.run([*builder, *paths, *target, *options], env=environment, check=True)
        print(ogive.onnx.convert(f"{scratch}/model.onnx", folder / "model.onnx", int8=True))
        for name in ("tokenizer.json", "genai_config.json"):
            shutil.copy(f"{scratch}/{name}", folder)


class Chat:
    """One conversation, with a cache of the keys and values of its tokens."""

    def __init__(self, folder: Path, threads: int = 0) -> None:
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.encode_special_tokens = True  # so a user who types END does not end a turn
        self.start, self.end = map(self.tokenizer.token_to_id, (START, END))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = ogive.onnx.session(folder / "model.onnx", options)
        self.binding = self.session.io_binding()
        config = json.loads((folder / "genai_config.json").read_text())["model"]
        self.capacity, self.length, decoder = config["context_length"], 0, config["decoder"]
        self.logits = np.zeros((1, 1, config["vocab_size"]), np.float32)
        self.binding.bind_ortvalue_output("logits", OrtValue.ortvalue_from_numpy(self.logits))
        # With one buffer as both its past and its present, attention appends and copies nothing.
        shape = (1, decoder["num_key_value_heads"], self.capacity, decoder["head_size"])
        for layer in range(decoder["num_hidden_layers"]):
            for part in ("key", "value"):
                buffer = OrtValue.ortvalue_from_shape_and_type(shape, np.float32)
                self.binding.bind_ortvalue_input(f"past_key_values.{layer}.{part}", buffer)
                self.binding.bind_ortvalue_output(f"present.{layer}.{part}", buffer)
        self.read(self.turn(f"system\n{SYSTEM}"))

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text).ids

    def turn(self, text: str) -> list[int]:
        return [self.start, *self.encode(text), self.end, *self.encode("\n")]

    def read(self, tokens: list[int]) -> int:
        """Adds tokens to the cache, and gives the likeliest next one."""
        length = self.length + len(tokens)
        if length > self.capacity:
            raise ValueError(f"the conversation is over the limit of {self.capacity} tokens")
        self.binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        self.binding.bind_cpu_input("attention_mask", np.ones((1, length), np.int64))
        self.session.run_with_iobinding(self.binding)
        self.length = length
        return int(self.logits.argmax())

    def reply(self, text: str, longest: int = 512) -> Iterator[str]:
        token = self.read([*self.turn(f"user\n{text}"), self.start, *self.encode("assistant\n")])
        stream = tokenizers.decoders.DecodeStream()  # a character may take several tokens
        for _ in range(longest):
            if token == self.end:
                break
            yield stream.step(self.tokenizer, token) or ""
            token = self.read([token])
        self.read([self.end, *self.encode("\n")])


def main() -> None:
    parser = argparse.ArgumentParser(description="Chats with SmolLM2, a line at a time.")
    parser.add_argument("command", choices=["export", "chat"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=0, help="by default, one for each core")
    arguments = parser.parse_args()
    if arguments.command == "export":
        return export(arguments.folder)
    if not (arguments.folder / "model.onnx").is_file():
        parser.error(f"{arguments.folder} has no model.onnx: run export first")
    chat = Chat(arguments.folder, arguments.threads)
    print("Type a message. Ctrl-D ends the chat.", file=sys.stderr)
    for line in sys.stdin:
        for piece in chat.reply(line.strip()):
            print(piece, end="", flush=True)
        print()


if __name__ == "__main__":
    main()
