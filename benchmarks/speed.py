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
        engine: call(engines.__name__, "time_runs", engine=engine, threads_each=1, threads=1, **given)
        for engine in engines.ENGINES
    }
    expected = np.array(found[engines.UNIT][0]["output"])

    def line(engine: str) -> list[object]:
        run, process = found[engine]
        difference = np.abs(run["output"] - expected).max() / np.abs(expected).max()
        return [work.name, engine, f"{run['first']:.2f} s", f"{process.peak_mib:,.0f} MiB", f"{difference:.0e}"]

    return [line(engine) for engine in engines.ENGINES], found[engines.UNIT][0]["warm"]


def whole_processes(work: Workload, unit: float) -> Iterator[list[object]]:
    sizes = [f"--dim={name}={size}" for name, size in work.dimensions.items()]
    for mode in ("run", "check", *(f"run --timing-only --batches {batches}" for batches in (1, 100, 1_000_000))):
        inputs = sizes if "--timing-only" in mode else ["--inputs", work.inputs]
        given = [work.model, *inputs, "--tiles", work.tiles, "--json"]
        run = median_run([sys.executable, "-m", "tilestep", *mode.split(), *given])
        yield [work.name, f"`{mode}`", f"{run.seconds:.2f} s", f"{run.seconds / unit:.0f}", f"{run.peak_mib:,.0f} MiB"]


def phases(work: Workload, mode: str) -> dict[str, float]:
    dimensions = [f"{name}={size}" for name, size in work.dimensions.items()]
    lines = measure([PROGRAMS / "phases", work.model, mode, work.tiles, *dimensions]).output.splitlines()
    return {phase: float(seconds) for phase, seconds in (line.split("=") for line in lines)}


def report(workloads: Sequence[Workload], repeats: int = 9) -> Tables:
    compared = [compare(work, repeats) for work in workloads]
    header = ["model", "engine", ">to the first result", ">peak memory", ">difference"]
    yield "engines", markdown(header, (line for lines, _ in compared for line in lines))

    units = zip(workloads, (unit for _, unit in compared), strict=True)
    lines = [line for work, unit in units for line in whole_processes(work, unit)]
    yield "processes", markdown(["model", "command", ">whole process", ">ratio", ">peak memory"], lines)

    split = {(work.name, mode): phases(work, mode) for work in workloads for mode in ("values", "timing-only")}
    header = ["model", "mode", *(f">{phase}" for phase in next(iter(split.values())))]
    lines = [[*run, *(f"{seconds:.2f} s" for seconds in each.values())] for run, each in split.items()]
    yield "phases", markdown(header, lines)


def tables() -> Tables:
    with tempfile.TemporaryDirectory() as folder:
        yield from report([resnet50(Path(folder)), minilm(Path(folder))])
