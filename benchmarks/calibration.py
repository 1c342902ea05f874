"""Reproduces the rows of published.toml on the emulator."""

import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import tilestep
from tilestep._settings import resolve_target

from .layers import LAYERS
from .networks import NETWORKS
from .places import PROGRAMS
from .plot import Point, scatter
from .tables import Tables, markdown

KINDS = {
    "network": "Whole networks",
    "attention": "Attention",
    "silicon": "Silicon",
    "estimate": "The vendor's estimates",
}
_SECONDS_IN = {"ns": 1e-9, "us": 1e-6}
_WORK_PER_SECOND_IN = {"TFLOP/s": 1e12, "Gbit/s": 1e9, "GB/s": 1e9, "samples/s": 1}
_MODELS = LAYERS | NETWORKS


@dataclass(frozen=True)
class Row:
    """published.toml explains the fields."""

    family: str
    kind: str
    on: str
    run: str
    value: float
    unit: str
    source: str
    what: str = ""
    work: int = 0
    overhead: int = 0
    sets: str = ""
    options: Mapping[str, Any] = field(default_factory=lambda: {"no_host_io": True})

    def published_cycles(self) -> float:
        if self.unit == "cycles":
            return self.value - self.overhead
        if self.unit in _SECONDS_IN:
            seconds = self.value * _SECONDS_IN[self.unit]
        else:
            seconds = self.work / (self.value * _WORK_PER_SECOND_IN[self.unit])
        return seconds * resolve_target(self.on, None).clock_hz - self.overhead

    def predicted_cycles(self) -> int:
        experiment, *parameters = self.run.split()
        if experiment not in _MODELS:
            return int(subprocess.check_output([PROGRAMS / "microbenchmark", self.on, experiment, *parameters]))
        given = {key: int(value) if value.isdigit() else value for key, value in (p.split("=") for p in parameters)}
        tiles = given.pop("tiles", None)
        model = _MODELS[experiment](**given)
        session = tilestep.Session(model, target=self.on, tiles=tiles, timing_only=True, **self.options)
        session.run()
        return int(session.cycles // session.options.batches)


@dataclass(frozen=True)
class Result:
    row: Row
    published: float
    predicted: int

    @property
    def error(self) -> float:
        return self.predicted / self.published - 1


def read_published() -> tuple[list[Row], dict[str, str]]:
    """The rows, and their sources by name."""
    document = tomllib.loads(Path(__file__).with_name("published.toml").read_text())
    rows = []
    for family in document["families"]:
        name, members = family.pop("name"), family.pop("rows")
        for member in members:
            if "options" in member:
                member["options"] |= family["options"]
            rows.append(Row(name, **(family | member)))
    return rows, document["sources"]


def _percentile(results: Sequence[Result], percent: int) -> str:
    return f"{np.percentile([abs(result.error) for result in results], percent):.1%}" if results else ""


def summary(results: Sequence[Result]) -> str:
    families: dict[str, list[Result]] = {}
    for result in results:
        families.setdefault(result.row.family, []).append(result)
    layers = [result for result in results if result.row.kind == "estimate" and result.row.run.split()[0] in LAYERS]
    if layers:
        families["**All but the all-reduce**"] = layers

    def line(name: str, members: list[Result]) -> list[object]:
        independent = [result for result in members if not result.row.sets]
        errors = [_percentile(members, 50), _percentile(members, 90)]
        return [name, len(members), *errors, len(independent), _percentile(independent, 50)]

    header = [
        "family",
        ">rows",
        ">median error",
        ">90th percentile",
        ">rows that set no constant",
        ">their median error",
    ]
    return markdown(header, (line(name, members) for name, members in families.items()))


def listing(results: Sequence[Result]) -> str:
    def line(result: Result) -> list[object]:
        row = result.row
        what = row.what or row.run.split(maxsplit=1)[1]
        cycles = [f"{result.published:,.0f}", f"{result.predicted:,}", f"{round(result.error, 3) or 0:+.1%}"]
        return [row.family, what, row.on, *cycles, row.source, row.sets]

    header = ["family", "row", "preset", ">published", ">predicted", ">error", "source", "sets"]
    return markdown(header, map(line, results))


def report(rows: Sequence[Row], sources: dict[str, str]) -> Tables:
    results = [Result(row, row.published_cycles(), row.predicted_cycles()) for row in rows]
    for kind in KINDS:
        members = [result for result in results if result.row.kind == kind]
        yield f"{kind} rows", listing(members)
        if kind != "attention":
            yield f"{kind} families", summary(members)
    yield "sources", markdown(["name", "source"], sources.items())
    points = [Point(KINDS[each.row.kind], each.published, each.predicted, bool(each.row.sets)) for each in results]
    yield "calibration.svg", scatter(points)


def collective_differences() -> str:
    """The published figures that compare two runs. A gradient of ResNet-50 has 51 MB."""

    def seconds(size: int, algorithm: str = "auto", **machine: Any) -> float:
        keys = {"collective.algorithm": algorithm}
        return tilestep.traffic("all-reduce", [size], set=keys, **machine).latency_seconds

    met, opposed = (
        seconds(40_000_000, name, target="mk1", replicas=64) for name in ("meet-in-middle", "opposed-rings")
    )
    two, four = (seconds(51_000_000, target="bow", replicas=replicas) for replicas in (128, 256))
    lines = [
        [
            "40 MB on 64 IPUs: what meeting in the middle saves over opposed rings",
            "almost 30%",
            f"{1 - met / opposed:.0%}",
        ],
        ["51 MB on Bow: what four racks take beyond two", "1.96 ms", f"{(four - two) * 1e3:.2f} ms"],
    ]
    return markdown(["all-reduce", ">published", ">predicted"], lines)


def tables() -> Tables:
    yield from report(*read_published())
    yield "collective differences", collective_differences()
