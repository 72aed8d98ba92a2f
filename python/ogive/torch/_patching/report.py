"""What `patch` did."""

import math
import re
from dataclasses import dataclass, field


def joined(path: str, name: str) -> str:
    """A child's name in the model."""
    return f"{path}.{name}" if path else name


@dataclass
class Report:
    """Each field maps names in the model, as `named_modules` gives them, to a line of text."""

    #: Activations that are now Ogive's: what each was and is.
    swapped: dict[str, str] = field(default_factory=dict)
    #: Activations that are as they were, and why.
    left: dict[str, str] = field(default_factory=dict)
    #: Modules whose feed-forward block has all its linear layers patched, and those layers.
    fused: dict[str, str] = field(default_factory=dict)
    #: Modules whose feed-forward block has not, and why.
    unfused: dict[str, str] = field(default_factory=dict)
    #: Linear layers that run Ogive's kernel in inference, and their type.
    linear: dict[str, str] = field(default_factory=dict)
    #: Those that were asked for but run PyTorch's, and why.
    linear_left: dict[str, str] = field(default_factory=dict)

    def _sections(self) -> dict[str, dict[str, str]]:
        return {
            "Activations swapped": self.swapped,
            "Activations left": self.left,
            "Feed-forward blocks patched": self.fused,
            "Feed-forward blocks left": self.unfused,
            "Linear layers on Ogive's kernel": self.linear,
            "Linear layers left": self.linear_left,
        }

    def __repr__(self) -> str:
        lines = []
        for title, entries in self._sections().items():
            if entries or entries is self.swapped:
                lines += [f"{title}: {len(entries)}", *_grouped(entries)]
        return "\n".join(lines)


def _grouped(entries: dict[str, str]) -> list[str]:
    """One line for entries that differ only in the numbers of their layers."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, text in entries.items():
        groups.setdefault((re.sub(r"(?<![^.])\d+(?![^.])", "#", name), text), []).append(name)
    return [
        f"  {pattern or '(the model)'}: {text}"
        for (_, text), names in groups.items()
        for pattern in _patterns([name.split(".") for name in names])
    ]


def _patterns(paths: list[list[str]]) -> list[str]:
    """Brace patterns, as a shell has them, that expand to just these paths."""
    columns = [list(dict.fromkeys(column)) for column in zip(*paths, strict=True)]
    if math.prod(map(len, columns)) == len(paths):
        return [".".join(map(_braces, columns))]
    depth = next(depth for depth, column in enumerate(columns) if len(column) > 1)
    subsets = ([path for path in paths if path[depth] == step] for step in columns[depth])
    return [pattern for subset in subsets for pattern in _patterns(subset)]


def _braces(steps: list[str]) -> str:
    if len(steps) == 1:
        return steps[0]
    if len(steps) > 2 and steps == [str(int(steps[0]) + i) for i in range(len(steps))]:
        return f"{{{steps[0]}..{steps[-1]}}}"
    return f"{{{','.join(steps)}}}"
