"""Models of every kind beside ONNX Runtime, worst first, and training steps beside PyTorch."""

import statistics
import tempfile
import timeit
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from . import engines, shapes
from .models import Workload, minilm, resnet50
from .processes import call, measure, python_with
from .tables import Tables, markdown

_BACKENDS = (engines.INTERPRETER, engines.EMULATOR)
_OPTIMIZERS = ("SGD", "Adam")
_IN_PYTORCH = """
import statistics, sys, timeit, torch
optimizer, (rows, width, layers) = getattr(torch.optim, sys.argv[1]), map(int, sys.argv[2:])
model = torch.nn.Sequential(*(part for _ in range(layers) for part in (torch.nn.Linear(width, width), torch.nn.ReLU())))
x, update = torch.randn(rows, width), optimizer(model.parameters(), 1e-3)
def step():
    update.zero_grad()
    model(x).abs().mean().backward()
    update.step()
print(statistics.median(timeit.repeat(step, number=1, repeat=9)))
"""


def _ratios(work: Workload, repeats: int) -> list[float]:
    def seconds(engine: str, threads: int = 1, precision: str = "float32") -> float:
        given = {"model": work.model, "inputs": work.inputs, "tiles": work.tiles, "repeats": repeats}
        found, _ = call(
            engines.__name__,
            "time_runs",
            threads=threads,
            engine=engine,
            threads_each=threads,
            precision=precision,
            **given,
        )
        return float(found["warm"])

    unit, plain = seconds(engines.UNIT), {engine: seconds(engine) for engine in _BACKENDS}
    return [
        1000 * unit,
        *(plain[engine] / unit for engine in _BACKENDS),
        *(plain[engine] / seconds(engine, threads=2) for engine in _BACKENDS),
        *(seconds(engine, precision="float16") / plain[engine] for engine in _BACKENDS),
    ]


def inference(workloads: Sequence[Workload], repeats: int = 9) -> str:
    rows = dict(sorted(((work.name, _ratios(work, repeats)) for work in workloads), key=lambda row: -row[1][2]))
    rows["geometric mean"] = [statistics.geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    header = ["model", ">ONNX Runtime, ms", ">interpreter", ">emulator"]
    header += [
        f">{change}: {backend}"
        for change in ("gain from 2 threads", "float16")
        for backend in ("interpreter", "emulator")
    ]
    return markdown(
        header,
        (
            [name, *(f"{figure:.1f}" for figure in row[:3]), *(f"{figure:.2f}" for figure in row[3:])]
            for name, row in rows.items()
        ),
    )


def time_step(optimizer: str, tiles: int, rows: int, width: int, layers: int) -> float:
    """Through PopART: on the interpreter if there are no tiles."""
    import popart

    builder, random = popart.Builder(), np.random.default_rng(0)
    hidden = x = builder.addInputTensor("FLOAT", [rows, width])
    for _ in range(layers):
        arrays = (
            random.standard_normal((width, width), np.float32) / np.float32(width**0.5),
            np.zeros(width, np.float32),
        )
        hidden = builder.aiOnnx.relu([builder.aiOnnx.gemm([hidden, *map(builder.addInitializedInputTensor, arrays)])])
    loss, devices = builder.aiGraphcore.l1loss([hidden], 1.0), popart.DeviceManager()
    device = devices.createIpuModelDevice({"tilesPerIPU": tiles}) if tiles else devices.createCpuDevice()
    update = getattr(popart, optimizer)({"defaultLearningRate": (1e-3, True)})
    session = popart.TrainingSession(builder.getModelProto(), popart.DataFlow(1, [loss]), loss, update, device)
    session.prepareDevice()
    session.weightsFromHost()
    step = popart.PyStepIO({x: random.standard_normal((rows, width), np.float32)}, session.initAnchorArrays())
    return statistics.median(timeit.repeat(lambda: session.run(step), number=1, repeat=9))


def training(rows: int = 256, width: int = 1024, layers: int = 4) -> str:
    lines = []
    for optimizer in _OPTIMIZERS:
        unit = float(
            measure([python_with("pytorch", ["torch"]), "-c", _IN_PYTORCH, optimizer, rows, width, layers]).output
        )
        sizes = {"optimizer": optimizer, "rows": rows, "width": width, "layers": layers}
        steps = [call(__name__, "time_step", threads=1, tiles=tiles, **sizes)[0] for tiles in (0, 1472)]
        lines.append([optimizer, f"{1000 * unit:.0f}", *(f"{seconds / unit:.1f}" for seconds in steps)])
    return markdown(["optimizer", ">PyTorch, ms", ">interpreter", ">emulator"], lines)


def tables() -> Tables:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield (
            "suite",
            inference([resnet50(folder), minilm(folder), *(shapes.shape(kind, folder) for kind in shapes.SHAPES)]),
        )
    yield "training steps", training()
