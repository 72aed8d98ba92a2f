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


def _parse(words: Sequence[str]) -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    """The command's own parser, and what it read."""
    parser = argparse.ArgumentParser(prog="ogive", description="GELU and its family.")
    parser.add_argument("--version", action="version", version=f"ogive {ogive.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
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
    if not (words and words[0] in _COMMANDS):
        parser.parse_args(words)  # it prints the help, the version or an error, and exits
        parser.error("the command must come first")
    # Only a parser without subcommands lets options stand between the other arguments.
    command = commands.choices[words[0]]
    return command, command.parse_intermixed_args(words[1:])


def _with_flags(message: str, command: argparse.ArgumentParser) -> str:
    """The library writes its keywords as `max_ulp`, where this user typed --max-ulp."""
    for action in command._actions:
        for flag in action.option_strings:
            message = message.replace(f"`{action.dest}`", flag)
    return message


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns the exit status."""
    words = sys.argv[1:] if argv is None else argv
    command, arguments = _parse(words)
    try:
        _COMMANDS[words[0]].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        sys.stdout = None
        return 141
    except KeyboardInterrupt:
        return 130
    except (MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        message = _with_flags(str(error), command) or "out of memory"
        print(f"{command.prog}: {message}", file=sys.stderr)
        return 1
    return 0
