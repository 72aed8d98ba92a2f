"""The pretrained models that are benchmarked, and the work that each is given."""

import copy
import itertools
import pydoc_data.topics
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import matplotlib.cbook
import matplotlib.image
import sentence_transformers
import torch
import transformers
from torch import Tensor, nn

VERSIONS = f"PyTorch {torch.__version__} and transformers {transformers.__version__}"
MANUAL = " ".join(pydoc_data.topics.topics["types"].split())  # a text that comes with Python

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# Runs a model, and gives logits or embeddings along the last axis.
Run = Callable[[Any], Tensor]


class Model(NamedTuple):
    checkpoint: str
    loader: str | None = "AutoModel"  # of transformers, or None for a SentenceTransformer
    dtype: torch.dtype = torch.float32

    def load(self) -> Any:
        if self.loader is None:
            return sentence_transformers.SentenceTransformer(self.checkpoint, device="cpu")
        return getattr(transformers, self.loader).from_pretrained(self.checkpoint, dtype=self.dtype)

    def tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.checkpoint)

    def tokens(self, text: str, length: int, batch: int = 1) -> Tensor:
        count = batch * length
        ids = self.tokenizer().encode(text[: 20 * count], add_special_tokens=False, verbose=False)
        if len(ids) < count:
            raise ValueError(f"the text gives {len(ids)} tokens, and {count} are needed")
        return torch.tensor(ids[:count]).view(batch, length)


class Job(NamedTuple):
    model: Model
    prepare: Callable[[Model, str], Run]  # from a text


def twin(model: nn.Module) -> nn.Module:
    """A copy that shares the parameters, which no conversion here writes to."""
    return copy.deepcopy(model, {id(p): p for p in model.parameters()})


def _hidden(length: int, model: Model, text: str) -> Run:
    ids = model.tokens(text, length)
    return lambda net: net.base_model(ids, use_cache=False)[0]


def _logits(length: int, model: Model, text: str, batch: int = 1, **options: Any) -> Run:
    ids = model.tokens(text, length, batch)
    return lambda net: net(ids, **options).logits


def _translation(length: int, model: Model, text: str) -> Run:
    source, target = model.tokens(text, length, 2)[:, None]
    return lambda net: net(source, decoder_input_ids=target, use_cache=False)[0]


def _copying(model: Model, text: str) -> Run:
    """The decoder is given the same text as the encoder, one token late."""
    ids = model.tokens(text, 128, batch=16)
    return lambda net: net(ids, labels=ids, use_cache=False).logits


def _decoding(length: int, model: Model, text: str) -> Run:
    """Greedy, from one token. Only the first step's logits can be compared between models."""
    ids = model.tokens(text, 1)
    options = {"min_new_tokens": length, "max_new_tokens": length, "do_sample": False}
    results = {"return_dict_in_generate": True, "output_logits": True}
    return lambda net: net.generate(ids, **options, **results).logits[0]


def _masked_tokens(model: Model, text: str) -> Run:
    tokenizer, ids = model.tokenizer(), model.tokens(text, 128, batch=16)
    masked = torch.rand(ids.shape, generator=torch.Generator().manual_seed(0)) < 0.25
    ids[masked] = tokenizer.mask_token_id
    ids[:, 0], ids[:, -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
    return lambda net: net(ids).logits[masked]


def sentences(text: str, count: int) -> list[str]:
    lines = (" ".join(line.split()) for line in re.split(r"(?<=[.!?])\s", text))
    found = list(itertools.islice((s for s in lines if 40 <= len(s) <= 200), count))
    if len(found) < count:
        raise ValueError(f"the text has {len(found)} sentences, and {count} are needed")
    return found


def _embeddings(count: int, _: Model, text: str) -> Run:
    batch = sentences(text, count)
    return lambda net: net.encode(batch, convert_to_tensor=True)


def _pixels(crops: int) -> Tensor:
    """Squares from the photograph that comes with matplotlib."""
    path = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    photo = torch.tensor(matplotlib.image.imread(path)).permute(2, 0, 1)[None] / 127.5 - 1
    squares = (photo[..., 24 * i : 512, 24 * i : 512] for i in range(crops))
    return torch.cat([nn.functional.interpolate(square, 224, mode="area") for square in squares])


def _picture(crops: int, _: Model, __: str) -> Run:
    pixels = _pixels(crops)
    return lambda net: net(pixels.to(net.dtype)).logits


def _patches(crops: int, _: Model, __: str) -> Run:
    pixels = _pixels(crops)
    return lambda net: net.base_model(pixels.to(net.dtype))[0]


def _sound(length: int, model: Model, text: str, batch: int = 1) -> Run:
    """A rising tone, with the text given to the decoder."""
    seconds = torch.arange(480_000) / 16_000
    wave = 0.3 * torch.sin(2 * torch.pi * (200 + 50 * seconds) * seconds)
    extract = transformers.AutoFeatureExtractor.from_pretrained(model.checkpoint)
    features = extract(wave.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    ids = model.tokens(text, length, batch)

    def run(net: Any) -> Any:
        heard = net.get_encoder()(features.to(net.dtype))[0].expand(batch, -1, -1)
        return net(encoder_outputs=(heard,), decoder_input_ids=ids, use_cache=False).logits

    return run


BERT = Model("google-bert/bert-base-uncased", "AutoModelForMaskedLM")
BERT_BFLOAT16 = BERT._replace(dtype=torch.bfloat16)
ROBERTA = Model("FacebookAI/roberta-base", "AutoModelForMaskedLM")
GPT2 = Model("openai-community/gpt2", "AutoModelForCausalLM")
SMOL = Model("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM")
MINILM = Model("sentence-transformers/all-MiniLM-L6-v2", None)
T5 = Model("google/flan-t5-small")
VIT = Model("google/vit-base-patch16-224", "AutoModelForImageClassification")
WHISPER = Model("openai/whisper-tiny", "AutoModelForSpeechSeq2Seq")

_BOTH = {
    "BERT-base, 128 tokens": Job(BERT, partial(_hidden, 128)),
    "GPT-2, 128 tokens": Job(GPT2, partial(_hidden, 128)),
    "MiniLM-L6, 512 tokens": Job(MINILM._replace(loader="AutoModel"), partial(_hidden, 512)),
    "ViT-base, one image": Job(VIT, partial(_picture, 1)),
    "Whisper-tiny, 30 s of audio": Job(WHISPER, partial(_sound, 16)),
}
TIMED_AFTER_PATCH = _BOTH | {
    "BERT-base, 16 tokens": Job(BERT, partial(_hidden, 16)),
    "BERT-base bfloat16, 128 tokens": Job(BERT_BFLOAT16, partial(_hidden, 128)),
    "GPT-2 with logits, 128 tokens": Job(GPT2, partial(_logits, 128, use_cache=False)),
    "GPT-2 with logits, 1 token": Job(GPT2, partial(_logits, 1, use_cache=False)),
    "flan-t5-small, 128 tokens": Job(T5, partial(_translation, 128)),
    "flan-t5-small, 1 token": Job(T5, partial(_translation, 1)),
}
TIMED_IN_INT8 = _BOTH | {
    "MiniLM-L6, 32 sentences": Job(MINILM, partial(_embeddings, 32)),
    "SmolLM2-135M, prompt of 128 tokens": Job(SMOL, partial(_logits, 128, logits_to_keep=1)),
    "SmolLM2-135M, decoding 32 tokens": Job(SMOL, partial(_decoding, 32)),
}
# Each reads 2,000 tokens or more. Those of the first table give logits, and the others embeddings.
PREDICTING_IN_INT8 = {
    "BERT-base": Job(BERT, _masked_tokens),
    "RoBERTa-base": Job(ROBERTA, _masked_tokens),
    "GPT-2": Job(GPT2, partial(_logits, 128, batch=16)),
    "SmolLM2-135M": Job(SMOL, partial(_logits, 128, batch=16)),
    "flan-t5-small": Job(T5._replace(loader="AutoModelForSeq2SeqLM"), _copying),
    "Whisper-tiny": Job(WHISPER, partial(_sound, 128, batch=16)),
    "ViT-base": Job(VIT, partial(_picture, 11)),
}
EMBEDDING_IN_INT8 = {
    "MiniLM-L6": Job(MINILM, partial(_embeddings, 96)),
    "ViT-base's patches": Job(VIT, partial(_patches, 11)),
}
