"""Run GELU on real GPT-2 pre-activations, beside ReLU and the textbook formula."""

import argparse

from ogive._bench import runner
from ogive.cli.bench import print_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> None:
    from ogive._bench import demo  # which loads the textbook loop

    print(runner.prepare_machine())
    title, results = demo.measure()
    print_results(title, "", results)
