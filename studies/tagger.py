"""The GELU paper's part-of-speech tagger for tweets."""

import functools
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from torch import Tensor

from studies import dense, readers, sources, summary
from studies.dense import DenseTrial
from studies.harness import Journal, Lab, Result
from studies.sources import Files

SOURCE = sources.TWEETS
SEEDS = (0, 1, 2, 3, 4)
_WIDTH = 50
_EDGE = "[SEP]"  # the word before a tweet, and after it


@dataclass(frozen=True)
class TaggerTrial(DenseTrial):
    checkpoint: str | None = None  # of the word vectors; they are random without one


@functools.cache
def _word_vectors(words: tuple[str, ...], checkpoint: str | None) -> Tensor:
    """The leading principal components of the mean embedding of each word's pieces."""
    if checkpoint is None:
        return torch.randn(len(words), _WIDTH, generator=torch.Generator().manual_seed(0))
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    with torch.random.fork_rng(devices=[]):
        model = transformers.AutoModel.from_pretrained(checkpoint)
    table = model.get_input_embeddings().weight.detach()
    pieces = tokenizer(list(words), add_special_tokens=False).input_ids
    vectors = torch.stack([table[ids or [tokenizer.unk_token_id]].mean(0) for ids in pieces])
    directions = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False).U
    return torch.as_tensor(directions[:, :_WIDTH] * len(words) ** 0.5)


def _examples(files: Files, checkpoint: str | None) -> tuple[list[dense.Examples], int]:
    """For each part, the vectors around each word, and its tag. Then how many tags."""
    parts = [readers.tweets(files[f"tweets-{name}.txt"]) for name in ("train", "dev", "devtest")]
    tokens = [token for part in parts for tweet in part for token in tweet]
    words = {word: at for at, word in enumerate(sorted({_EDGE, *(word for word, _ in tokens)}))}
    tags = sorted({tag for _, tag in tokens})
    vectors = _word_vectors(tuple(words), checkpoint)
    examples = []
    for part in parts:
        padded = ([_EDGE, *(word for word, _ in tweet), _EDGE] for tweet in part)
        windows = [torch.tensor([words[word] for word in row]).unfold(0, 3, 1) for row in padded]
        labels = torch.tensor([tags.index(tag) for tweet in part for _, tag in tweet])
        examples.append((vectors[torch.cat(windows)].flatten(1), labels))
    return examples, len(tags)


def tag(trial: TaggerTrial, files: Files, journal: Journal) -> Result:
    parts, tags = _examples(files, trial.checkpoint)
    model = dense.network([3 * _WIDTH, 256, 256, tags], trial)
    return dense.fit_to_best_epoch(model, parts, 16, trial, journal)


def conduct(lab: Lab) -> list[Result]:
    epochs, seeds = (2, SEEDS[:2]) if lab.quick else (30, SEEDS)
    checkpoint = None if lab.quick else "google-bert/bert-base-uncased"
    trials = [
        TaggerTrial(seeds[0], epochs, name, 0.2, checkpoint=checkpoint) for name in dense.COMPARED
    ]
    return dense.at_best_rates(lab, tag, trials, seeds)


def tables(results: list[Result]) -> str:
    title = "Tagging tweets, at the epoch with the least validation error"
    return summary.error_table(results, title)


def draw(results: list[Result], path: Path) -> None:
    summary.draw_epochs(results, path, "valid_error", "Tagging tweets", "Validation error, %")
