"""Run a study, and print its table. Run it again after an interrupt, and it carries on."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path

import ogive
from ogive._files import replacing

# Each module has `SOURCE`, `conduct(lab)`, `tables(results)` and `draw(results, path)`.
STUDIES = ("classifier", "autoencoder", "tagger", "speech", "images", "gating", "forms")
_SCALABLE = ("speech", "images")  # these take --full and --gpu


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m studies", description=__doc__, allow_abbrev=False)
    parser.add_argument("study", choices=STUDIES)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--data", type=Path, metavar="DIR", help="holds the data (download it)")
    data.add_argument("--quick", action="store_true", help="a small run on made-up data")
    scalable = " and ".join(_SCALABLE)
    parser.add_argument("--full", action="store_true", help=f"the paper's sizes, for {scalable}")
    parser.add_argument("--gpu", action="store_true", help=f"train with CUDA, for {scalable}")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("build/studies"),
        metavar="DIR",
        help="for downloads, progress, the table and the plot (%(default)s)",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="trials to run at once, each on one thread and with up to 2 GB "
        "(one a core, at most 8; with --full or --gpu, one, which needs more)",
    )
    arguments = parser.parse_args(words)
    large = arguments.full or arguments.gpu
    if arguments.jobs is None:
        arguments.jobs = 1 if large else min(ogive.get_num_threads(), 8)
    if arguments.jobs < 1:
        parser.error(f"--jobs must be 1 or more, not {arguments.jobs}")
    if large and arguments.study not in _SCALABLE:
        parser.error(f"--full and --gpu are for {scalable} only")
    if arguments.full and arguments.quick:
        parser.error("argument --full: not allowed with argument --quick")
    return arguments


def _run(arguments: argparse.Namespace) -> None:
    import torch

    from studies import made_up
    from studies.harness import Lab

    if arguments.gpu and not torch.cuda.is_available():
        raise OSError("--gpu needs a CUDA device, and PyTorch finds none")
    study = importlib.import_module(f"studies.{arguments.study}")
    name = arguments.study + ("-quick" if arguments.quick else "-full" if arguments.full else "")
    folder = arguments.out / name
    files = study.SOURCE.find(arguments.data) if arguments.data else None
    folder.mkdir(parents=True, exist_ok=True)
    if arguments.quick:
        made_up.write(folder)
        files = study.SOURCE.find(folder)
    files = files or study.SOURCE.download(arguments.out / "data")
    device = "cuda" if arguments.gpu else "cpu"
    lab = Lab(files, folder, arguments.quick, arguments.jobs, arguments.full, device)
    results = study.conduct(lab)
    minutes = sum(lab.seconds.values()) / 60
    text = f"{study.tables(results)}{len(lab.seconds)} trials took {minutes:.1f} core-minutes.\n"
    table, picture = arguments.out / f"{name}.md", arguments.out / f"{name}.png"
    with replacing(table) as draft:
        draft.write_text(text, encoding="utf-8")
    study.draw(results, picture)
    print(f"{text}Wrote {table} and {picture}.")


def main(words: Sequence[str] | None = None) -> int:
    arguments = _parse(words)
    # The workers inherit these. Their loading messages would break up the progress bar.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        _run(arguments)
    except KeyboardInterrupt:
        print("Interrupted. The same command carries on from here.", file=sys.stderr)
        return 130
    except ModuleNotFoundError as error:
        print(f"studies: {error}. Run: pip install --group studies", file=sys.stderr)
        return 1
    except (BrokenExecutor, MemoryError, OSError, ValueError) as error:
        print(f"studies: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
