"""Writes the tables of docs/popart-options.md. Run this file after changing a row."""

import itertools
from pathlib import Path

from popart._option_table import DEVICE_OPTIONS, PATTERNS, SESSION_OPTIONS
from tilestep import _core
from tilestep._core import Treatment

PAGE = Path(__file__).parents[3] / "docs/popart-options.md"
MARK = "<!-- What follows is written by tests/python/popart/options_page.py. -->\n"

WORDS = {
    Treatment.Obeyed: "obeyed",
    Treatment.Refused: "**refused**",
    Treatment.NotModelled: "**not modelled**",
    Treatment.Meaningless: "no meaning",
}


def listed(names):
    return ", ".join(f"`{name}`" for name in names if name)


def verdict(rule):
    return WORDS[rule.treatment] + (f". {rule.note}" if rule.note else "")


def table(head, rows):
    lines = [f"| {' | '.join(cells)} |".replace("|  |", "| |") for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def options(rows):
    cells = [
        (listed(row.names.split()), verdict(row.popart), verdict(row.popxl) if row.popxl else "the same")
        for row in rows
    ]
    return table(("option", "PopART", "PopXL"), cells)


def annotations():
    alike = itertools.groupby(_core.known_annotations(), lambda each: (each.method, verdict(each)))
    cells = [(listed(each.name for each in group), listed([method]), words) for (method, words), group in alike]
    return table(("attribute", "`Builder` method", "PopART and ONNX sessions"), cells)


def generated():
    parts = [
        "## Session options",
        *(f"### {title}\n\n{options(rows)}" for title, rows in SESSION_OPTIONS.items()),
        "## Patterns",
        options(PATTERNS),
        "## Devices",
        "The keys of `createIpuModelDevice` and `createSimDevice`, those of `createOfflineIPUDevice`, and the\n"
        "arguments of `acquireAvailableDevice`. Any other is an error.",
        options(DEVICE_OPTIONS),
        "## Node annotations",
        "Any other attribute that starts with `__` is an error.",
        annotations(),
    ]
    return "\n" + "\n\n".join(parts) + "\n"


def current_page():
    return PAGE.read_text().partition(MARK)[0] + MARK + generated()


if __name__ == "__main__":
    PAGE.write_text(current_page())
