"""Fills the marked parts of the README and docs/results.md, and draws their pictures."""

import re

from tools.results import pictures
from tools.results.saved import ROOT, Run, runs
from tools.results.tables import PARTS

PAGES = (ROOT / "README.md", ROOT / "docs/results.md")
_IMAGES = ROOT / "docs/images"
# These show the processor that is most like users' own, and the others show every one.
_README_PARTS, _README_MACHINE = ("headline", "serving"), "Zen 2"


def _for_readme(name: str) -> Run:
    (run,) = (run for run in runs(name) if run.machine == _README_MACHINE)
    return run


def _source(run: Run) -> str:
    return f"<sub>{run.processor}; {', '.join(run.peers)}; `{run.command}`</sub>"


def _part(match: re.Match[str]) -> str:
    name, show = PARTS[match[1]]
    if match[1] in _README_PARTS:
        text = show(_for_readme(name))
    else:
        text = "\n\n".join(f"{show(run)}\n\n{_source(run)}" for run in runs(name))
    return f"<!-- saved: {match[1]} -->\n{text}\n\n<!-- end -->"


def filled(page: str) -> str:
    return re.sub(r"<!-- saved: (\S+) -->.*?<!-- end -->", _part, page, flags=re.DOTALL)


def main() -> None:
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
    pictures.gelu(_for_readme("real"), _IMAGES / "gelu.png")
    for run in runs("int8-speed"):
        pictures.int8(run, _IMAGES / f"int8-{run.folder}.png")


if __name__ == "__main__":
    main()
