"""Code and vertex state on a tile, against the vendor compiler's own figures for BERT-Large inference."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import pva
import tilestep

from .networks import bert
from .tables import Tables, markdown

CATEGORIES = {
    "vertex code": "vertexCode",
    "vertex state": "vertexInstanceState",
    "exchange code": "internalExchangeCode",
    "control code": "controlCode",
}
# Mean bytes on a tile, from graphcore/popliner, tests/test_popart_bert_inf.py at commit 12424d684a.
PUBLISHED = {"BERT-Large": (6717, 17297, 18889, 22325), "one of its layers": (5351, 713, 696, 920)}


def mean_bytes(layers: int, hidden: int = 1024, tokens: int = 128, tiles: int | None = None) -> np.ndarray:
    """By category, for one sequence, with layers that share no code."""
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"partials": "half", "no_outlining": True, "timing_only": True, "profile": folder}
        tilestep.Session(bert(1, layers, hidden, tokens), target="mk2", tiles=tiles, **options).run()
        report = pva.openReport(str(Path(folder, "profile.pop")))
        by_tile = [tile.memory.category for tile in report.compilation.tiles]
        return np.array([np.mean([getattr(each, name).total for each in by_tile]) for name in CATEGORIES.values()])


def table(whole: np.ndarray, one: np.ndarray, two: np.ndarray) -> str:
    """A layer takes what a second one adds, and the vertex code that a first one needs."""
    layer = np.array([one[0], *(two - one)[1:]])
    rows = []
    for (name, published), counted in zip(PUBLISHED.items(), (whole, layer), strict=True):
        for source, figures in (("published", np.array(published)), ("here", counted)):
            error = f"{counted.sum() / sum(published) - 1:+.1%}" if figures is counted else ""
            rows.append([f"{name}, {source}", *(f"{figure:,.0f}" for figure in (*figures, figures.sum())), error])
    return markdown(["", *(f">{category}" for category in CATEGORIES), ">sum", ">error"], rows)


def tables() -> Tables:
    yield "memory", table(mean_bytes(24), mean_bytes(1), mean_bytes(2))
