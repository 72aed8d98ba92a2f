"""Runs a study's trials in parallel, and keeps their progress on disk."""

import hashlib
import json
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from dataclasses import asdict, dataclass, field
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any, TypeVar

import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ogive._files import replacing
from studies.sources import Files

Result = dict[str, Any]

# Loaded once for all the workers. The optimisers import the first.
_SLOW_IMPORTS = ["torch._dynamo", "ogive.torch", "matplotlib.axes", "scipy.stats", "transformers"]


@dataclass(frozen=True)
class Trial:
    """A subclass adds the settings. With the data, they decide the result."""

    seed: int
    rounds: int  # epochs or the like; progress is saved after each


AnyTrial = TypeVar("AnyTrial", bound=Trial)


@dataclass
class Journal:
    """What one trial has done so far."""

    path: Path
    total: int
    advance: Callable[[int], None] = lambda rounds: None
    history: list[Any] = field(default_factory=list)  # a trial adds one entry a round
    seconds: float = 0.0

    def rounds(self, *parts: Any) -> Iterator[int]:
        """The rounds still to do. It restores the generator, the history and `parts`' states."""
        done = 0
        if self.path.exists():
            done, self.seconds, self.history, generator, states = torch.load(self.path)
            torch.set_rng_state(generator)
            for part, state in zip(parts, states, strict=True):
                part.load_state_dict(state)
            self.advance(done)
        for index in range(done, self.total):
            started = time.process_time()
            yield index
            self.seconds += time.process_time() - started
            states = [part.state_dict() for part in parts]
            saved = index + 1, self.seconds, self.history, torch.get_rng_state(), states
            with replacing(self.path) as draft, draft.open("wb") as file:
                torch.save(saved, file)
            self.advance(1)


Experiment = Callable[[AnyTrial, Files, Journal], Result]

_finished_rounds: "SimpleQueue[int]"


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _start_worker(finished_rounds: "SimpleQueue[int]") -> None:
    global _finished_rounds
    _finished_rounds = finished_rounds
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    torch.set_num_threads(1)  # so that no result depends on the number of cores
    torch.set_flush_denormal(True)  # Adam's averages for a dead unit decay through the subnormals


def _work(experiment: Experiment[AnyTrial], trial: AnyTrial, files: Files, path: Path) -> None:
    torch.manual_seed(trial.seed)
    journal = Journal(path.with_suffix(".pt"), trial.rounds, _finished_rounds.put)
    result = experiment(trial, files, journal)
    record = {**asdict(trial), **result, "history": journal.history, "seconds": journal.seconds}
    with replacing(path) as draft:
        draft.write_text(json.dumps(record))
    journal.path.unlink()


@dataclass
class Lab:
    files: Files
    folder: Path
    quick: bool
    jobs: int
    full: bool = False
    device: str = "cpu"
    seconds: dict[Path, float] = field(default_factory=dict)  # of processor time, for each trial

    def run(self, experiment: Experiment[AnyTrial], trials: Sequence[AnyTrial]) -> list[Result]:
        """Each trial's settings and result. Only those that are not yet on disk are run."""
        data = [hashlib.sha256(path.read_bytes()).hexdigest() for path in self.files.values()]
        keys = (hashlib.sha256(repr((trial, data)).encode()).hexdigest() for trial in trials)
        paths = [self.folder / f"{key[:16]}.json" for key in keys]
        missing = {p: trial for p, trial in zip(paths, trials, strict=True) if not p.exists()}
        if missing:
            self._run_missing(experiment, missing, sum(trial.rounds for trial in trials))
        results = [json.loads(path.read_text()) for path in paths]
        self.seconds.update(zip(paths, (result["seconds"] for result in results), strict=True))
        return results

    def _run_missing(
        self, experiment: Experiment[AnyTrial], trials: dict[Path, AnyTrial], total: int
    ) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_SLOW_IMPORTS)
        finished_rounds: SimpleQueue[int] = context.SimpleQueue()
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        done = total - sum(trial.rounds for trial in trials.values())
        with (
            Progress(*columns, console=Console(stderr=True), speed_estimate_period=600) as bar,
            ProcessPoolExecutor(self.jobs, context, _start_worker, (finished_rounds,)) as pool,
        ):
            task = bar.add_task(experiment.__name__, total=total, completed=done)
            try:
                running = {
                    pool.submit(_work, experiment, trial, self.files, path)
                    for path, trial in trials.items()
                }
                while running:
                    ended, running = wait(running, 0.2, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
                    while not finished_rounds.empty():
                        bar.advance(task, finished_rounds.get())
            except BaseException:
                for worker in multiprocessing.active_children():
                    worker.terminate()  # which, in the middle of a write, only ends that trial
                    worker.join(1)
                    worker.kill()
                raise
