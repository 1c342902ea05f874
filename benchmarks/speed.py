"""Tilestep beside ONNX Runtime and onnx.reference, on whole models."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from . import engines
from .models import Workload, minilm, resnet50
from .places import PROGRAMS
from .processes import call, measure, median_run
from .tables import Tables, markdown


def compare(work: Workload, repeats: int) -> tuple[list[list[object]], float]:
    """A line for each engine, and the seconds of one inference by ONNX Runtime on one thread."""
    given = {"model": work.model, "inputs": work.inputs, "tiles": work.tiles, "repeats": repeats}
    found = {
        (engine, n): call(engines.__name__, "time_runs", threads=n, engine=engine, threads_each=n, **given)
        for engine in engines.ENGINES
        for n in (1, 2)
    }
    units = {n: found[engines.UNIT, n][0]["warm"] for n in (1, 2)}
    expected = np.array(found[engines.UNIT, 1][0]["output"])

    def line(engine: str) -> list[object]:
        (one, process), (two, _) = found[engine, 1], found[engine, 2]
        difference = np.abs(one["output"] - expected).max() / np.abs(expected).max()
        warm = [f"{one['warm']:.3f} s", f"{one['warm'] / units[1]:.1f}"]
        second = [f"{two['warm'] / units[2]:.1f}", f"{one['warm'] / two['warm']:.2f}"]
        rest = [f"{one['first']:.2f} s", f"{process.peak_mib:,.0f} MiB", f"{difference:.0e}"]
        return [work.name, engine, *warm, *second, *rest]

    return [line(engine) for engine in engines.ENGINES], units[1]


def whole_processes(work: Workload, unit: float) -> Iterator[list[object]]:
    command = [sys.executable, "-m", "tilestep", "run", work.model, "--inputs", work.inputs, "--tiles", work.tiles]
    for mode, flags in {"values": [], "timing only": ["--timing-only"]}.items():
        run = median_run([*command, *flags, "--json"])
        yield [work.name, mode, f"{run.seconds:.2f} s", f"{run.seconds / unit:.0f}", f"{run.peak_mib:,.0f} MiB"]


def phases(work: Workload, mode: str) -> dict[str, float]:
    dimensions = [f"{name}={size}" for name, size in work.dimensions.items()]
    lines = measure([PROGRAMS / "phases", work.model, mode, work.tiles, *dimensions]).output.splitlines()
    return {phase: float(seconds) for phase, seconds in (line.split("=") for line in lines)}


def report(workloads: Sequence[Workload], repeats: int = 9) -> Tables:
    compared = [compare(work, repeats) for work in workloads]
    header = ["model", "engine", ">warm run", ">ratio", ">ratio on 2 threads", ">gain from the second"]
    header += [">to the first result", ">peak memory", ">difference"]
    yield "engines", markdown(header, (line for lines, _ in compared for line in lines))

    units = zip(workloads, (unit for _, unit in compared), strict=True)
    lines = [line for work, unit in units for line in whole_processes(work, unit)]
    yield "processes", markdown(["model", "mode", ">whole process", ">ratio", ">peak memory"], lines)

    split = {(work.name, mode): phases(work, mode) for work in workloads for mode in ("values", "timing-only")}
    header = ["model", "mode", *(f">{phase}" for phase in next(iter(split.values())))]
    lines = [[*run, *(f"{seconds:.2f} s" for seconds in each.values())] for run, each in split.items()]
    yield "phases", markdown(header, lines)


def tables() -> Tables:
    with tempfile.TemporaryDirectory() as folder:
        yield from report([resnet50(Path(folder)), minilm(Path(folder))])
