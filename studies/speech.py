"""The GELU paper's dense network that names the phone in each frame of TIMIT."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from studies import dense, sources, summary, timit
from studies.dense import DenseTrial, Examples
from studies.harness import Journal, Lab, Result
from studies.sources import Files

SOURCE = sources.TIMIT
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class SpeechTrial(DenseTrial):
    """The defaults are the paper's."""

    dropout: float = 0.5
    width: int = 2048
    batch: int = 64 * 300  # the authors take 64 sentences, and one has about 300 frames
    all_speakers: bool = True
    device: str = "cpu"


@functools.lru_cache(1)
def _examples(named_paths: tuple[tuple[str, Path], ...], all_speakers: bool) -> list[Examples]:
    """For training, validation and testing, standardised as the first are."""
    files = dict(named_paths)
    parts = [timit.windows(files, chosen) for chosen in timit.speakers(files, all_speakers)]
    mean, deviation = parts[0][0].mean(0), parts[0][0].std(0).clamp(min=1e-6)
    return [(x.sub_(mean).div_(deviation), y) for x, y in parts]


def label_frames(trial: SpeechTrial, files: Files, journal: Journal) -> Result:
    examples = _examples(tuple(files.items()), trial.all_speakers)
    parts = [(x.to(trial.device), y.to(trial.device)) for x, y in examples]
    widths = [parts[0][0].shape[1], *[trial.width] * 5, len(timit.PHONES)]
    model = dense.network(widths, trial).to(trial.device)
    return {
        **dense.fit_to_best_epoch(model, parts, trial.batch, trial, journal),
        "speakers": [len(chosen) for chosen in timit.speakers(files, trial.all_speakers)],
        "frames": [len(y) for _, y in parts],
    }


def conduct(lab: Lab) -> list[Result]:
    trials = [SpeechTrial(SEEDS[0], 30, name, device=lab.device) for name in dense.COMPARED]
    if not lab.full:
        trials = [replace(trial, width=256, batch=128, all_speakers=False) for trial in trials]
    if lab.quick:
        trials = [replace(trial, rounds=3, width=64, batch=16) for trial in trials]
    return dense.at_best_rates(lab, label_frames, trials, SEEDS[:2] if lab.quick else SEEDS)


def tables(results: list[Result]) -> str:
    title = (
        "TIMIT at width {width}, at the epoch with the least validation error. Speakers: "
        "{speakers[0]} for training ({frames[0]:,} frames), {speakers[1]} for validation and "
        "{speakers[2]} for testing ({frames[2]:,} frames)"
    )
    return summary.error_table(results, title.format_map(results[0]))


def draw(results: list[Result], path: Path) -> None:
    summary.draw_epochs(results, path, "valid_error", "TIMIT's frames", "Validation error, %")
