"""The worked study of examples/collective_study."""

import itertools
import runpy
import tomllib
from typing import Any

import tilestep
from tilestep._words import size

from .places import ROOT
from .tables import Tables, markdown

EXAMPLE = ROOT / "examples/collective_study"


def all_reduce_times(study: dict[str, Any]) -> str:
    """In microseconds. The last algorithm is auto."""
    sizes, topologies, algorithms = study["axes"].values()

    def line(length: int, topology: str) -> list[object]:
        keys = ({"ipu_link.topology": topology, "collective.algorithm": name} for name in algorithms)
        points = [tilestep.traffic(study["traffic"], [length], set=each, **study["run"]).points[0] for each in keys]
        return [size(length), topology, *(f"{point.seconds * 1e6:,.0f}" for point in points), points[-1].algorithm]

    header = ["size", "topology", *(f">{name}" for name in algorithms), "its choice"]
    return markdown(header, itertools.starmap(line, itertools.product(sizes, topologies)))


def training_steps() -> str:
    example = runpy.run_path(str(EXAMPLE / "training_step.py"))
    results = tilestep.sweep(example["train"], {"collective.algorithm": example["ALGORITHMS"]})
    lines = ([row["collective.algorithm"], f"{row['cycles']:,}", f"{row['ipu_link_cycles']:,}"] for row in results)
    return markdown(["algorithm", ">cycles of a step", ">of those, on links"], lines)


def tables() -> Tables:
    yield "all-reduce", all_reduce_times(tomllib.loads((EXAMPLE / "study.toml").read_text()))
    yield "training step", training_steps()
