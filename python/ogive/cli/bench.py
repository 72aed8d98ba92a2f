"""Time Ogive in turn with its peers, after checking everyone's results."""

import argparse
import math
from collections.abc import Mapping
from pathlib import Path

from ogive._bench import runner, saved
from ogive._files import read_text, require_writable
from ogive._tables import print_table


def time(text: str) -> float:  # argparse names it in its message
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="by default, those marked *")
    parser.add_argument("--only", metavar="TEXT", help="run the rows whose names hold this text")
    parser.add_argument("--seconds", type=time, default=0.3, help="to spend on each row (0.3)")
    parser.add_argument(
        "--text", type=Path, metavar="FILE", help="the text for models, int8-models and padding"
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the results as JSON")
    parser.epilog = "suites:\n" + "\n".join(
        f"  {name:12}{'*' if name in runner.DEFAULT_SUITES else ' '} {summary}"
        for name, (_, summary) in runner.SUITES.items()
    )


def print_results(title: str, heading: str, results: Mapping[str, runner.Cells]) -> None:
    columns = list({column: None for cells in results.values() for column in cells})
    rows = ([name, *map(cells.get, columns)] for name, cells in results.items())
    print_table(title, [heading, *columns], rows)


def run(arguments: argparse.Namespace) -> None:
    suites = arguments.suites or runner.DEFAULT_SUITES
    if arguments.text is not None and not set(runner.TEXT_SUITES) & set(suites):
        raise ValueError("--text applies only to the models, int8-models and padding suites")
    text = None if arguments.text is None else read_text(arguments.text)
    if arguments.save:
        require_writable(arguments.save)
    print(runner.prepare_machine(), end="\n\n")
    only, seconds, tables = arguments.only or "", arguments.seconds, []
    for table, results in runner.run(suites, only, seconds, text):
        print_results(table.title, table.heading, results)
        tables.append((table._replace(rows={}), results))  # the rows hold their data
    if arguments.save:
        source = arguments.text and arguments.text.name
        options = {"suites": suites, "only": only, "seconds": seconds, "text": source}
        saved.save(arguments.save, options, tables)
