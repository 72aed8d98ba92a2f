"""The command line. Nothing in this package is for import by other programs."""

import argparse
import re
import sys
from collections.abc import Sequence

import ogive
from ogive.cli import apply, audit, bench, convert, demo, evaluate, info, plot, table

# Each module has `add_arguments(parser)` and `run(arguments)`, and its docstring is its help.
_COMMANDS = {
    "apply": apply,
    "eval": evaluate,
    "table": table,
    "plot": plot,
    "audit": audit,
    "convert": convert,
    "info": info,
    "demo": demo,
    "bench": bench,
}


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ogive", description="GELU and its family.")
    parser.add_argument("--version", action="version", version=f"ogive {ogive.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        description = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # a later option could make an abbreviation ambiguous
        )
        # By itself, argparse takes -1e-8 and -inf for options.
        command._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
        module.add_arguments(command)
    if words and words[0] in _COMMANDS:
        # Only a parser without subcommands lets options stand between the other arguments.
        chosen = argparse.Namespace(command=words[0])
        return commands.choices[words[0]].parse_intermixed_args(words[1:], chosen)
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns the exit status."""
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        sys.stdout = None
        return 141
    except KeyboardInterrupt:
        return 130
    except (MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        print(f"ogive {arguments.command}: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    return 0
