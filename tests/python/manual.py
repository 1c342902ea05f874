"""The examples in the pages of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)


def run_python(page, **names):
    """Gives the names that the page's Python defines."""
    for code in blocks(page, "python"):
        exec(code, names)
    return names
