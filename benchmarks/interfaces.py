"""One tiny model and one large one through each interface that users call, worst first."""

import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import popart
import popxl
import pva
import tilestep

from . import engines
from .models import Workload, perceptron
from .places import PROGRAMS
from .processes import call, measure, median_run
from .tables import Tables, markdown

Work = Callable[[], object]


def _session(model: str, inputs: dict[str, Any], **options: Any) -> Work:
    session = tilestep.Session(model, **options)
    return lambda: session.run(inputs)


def _popart(model: str, inputs: dict[str, Any]) -> Work:
    flow = popart.DataFlow(1, [output.name for output in onnx.load(model).graph.output])
    session = popart.InferenceSession(model, flow, popart.DeviceManager().acquireAvailableDevice(1))
    session.prepareDevice()
    step = popart.PyStepIO(inputs, session.initAnchorArrays())
    return lambda: session.run(step)


def _popxl(model: str, inputs: dict[str, Any]) -> Work:
    ir, (rows,) = popxl.Ir(), inputs.values()
    with ir.main_graph:
        source, sink = popxl.h2d_stream(rows.shape, popxl.float32), popxl.d2h_stream(rows.shape, popxl.float32)
        x = popxl.ops.host_load(source)
        for weight in onnx.load(model).graph.initializer:
            x = popxl.ops.relu(x @ popxl.variable(onnx.numpy_helper.to_array(weight)))
        popxl.ops.host_store(sink, x)
    session = popxl.Session(ir, "ipu_hw").__enter__()
    return lambda: session.run({source: rows})


def _profile_of(model: str, inputs: dict[str, Any]) -> Path:
    folder = Path(model).with_suffix("")
    tilestep.Session(model, profile=folder).run(inputs)
    return next(folder.iterdir())


def _pva(model: str, inputs: dict[str, Any]) -> Work:
    profile = _profile_of(model, inputs)

    def read() -> object:
        report = pva.openReport(str(profile))
        busiest = [max(step.cyclesByTile) for step in report.execution.steps]
        return busiest, [tile.memory.total.includingGaps for tile in report.compilation.tiles]

    return read


def _page(model: str, inputs: dict[str, Any]) -> Work:
    profile = _profile_of(model, inputs)
    return lambda: tilestep.Profile(profile).write_html(profile.with_suffix(".html"))


_CALLS: dict[str, Callable[[str, dict[str, Any]], Work]] = {
    "`Session.run`, interpreter": lambda model, inputs: _session(model, inputs, backend="interp"),
    "`Session.run`": _session,
    "PopART's `run`": _popart,
    "PopXL's `run`": _popxl,
    "`tilestep.check`, with compiling": lambda model, inputs: lambda: tilestep.check(model, inputs),
    "`pva`: each step's and tile's figures": _pva,
    "`Profile.write_html`": _page,
}


def time_call(interface: str, model: str, inputs: str, tiles: int, repeats: int) -> float:
    with tilestep.configure(set={"tile.count": tiles}):
        work = _CALLS[interface](model, dict(np.load(inputs)))
        return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def _seconds(work: Workload, repeats: int) -> dict[str, float]:
    given: dict[str, Any] = {"model": work.model, "inputs": work.inputs, "tiles": work.tiles, "repeats": repeats}
    command = [sys.executable, "-m", "tilestep", "run", work.model, "--inputs", work.inputs, "--tiles", work.tiles]
    return {
        engines.UNIT: call(engines.__name__, "time_runs", engine=engines.UNIT, threads_each=1, **given)[0]["warm"],
        "`tilestep run`, from start to exit": median_run(command, min(repeats, 3)).seconds,
        "C++ `Session::run`": float(measure([PROGRAMS / "warm_run", work.model, work.tiles]).output),
        **{interface: call(__name__, "time_call", interface=interface, **given)[0] for interface in _CALLS},
    }


def table(workloads: Mapping[str, Workload], repeats: int = 9) -> str:
    columns = [_seconds(work, repeats) for work in workloads.values()]
    header = ["interface", *(f">{size}{unit}" for size in workloads for unit in (", ms", ", ratio"))]
    lines = [
        [
            name,
            *(
                cell
                for each in columns
                for cell in (f"{1000 * each[name]:,.2f}", f"{each[name] / each[engines.UNIT]:,.1f}")
            ),
        ]
        for name in sorted(columns[-1], key=lambda name: -columns[-1][name])
    ]
    return markdown(header, lines)


def tables() -> Tables:
    with tempfile.TemporaryDirectory() as folder:
        yield "interfaces", table({"tiny": perceptron(Path(folder), 2, 32), "large": perceptron(Path(folder), 4, 1024)})
