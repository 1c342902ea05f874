"""The one published measurement of overlap, from PopART's own test on a C200 card, against the host's bandwidth.

Four streamed float32 matrices are each multiplied by a weight and summed, and trained on streamed labels. The sum and
the loss go back to the host. There are 2 replicas, and 8 micro-batches of accumulation.
"""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

import popart
import tilestep

from .tables import Tables, markdown

STREAMS, REPLICAS, ACCUMULATION = 4, 2, 8
CASES = {
    "no IO tiles": (popart.TileSet.Compute, popart.ExchangeStrategy.JustInTime),
    "IO tiles, just in time": (popart.TileSet.IO, popart.ExchangeStrategy.JustInTime),
    "IO tiles, overlapped": (popart.TileSet.IO, popart.ExchangeStrategy.OverlapInnerLoop),
}
# From graphcore/popart, tests/integration/transformation_tests/overlapio.py at commit 304e3f5b1.
PUBLISHED = (0.0, 0.14851, 0.48115)
# Up to the line rate of PCIe Gen4 x8.
GIGABYTES_PER_SECOND = (2, 4, 6, 8, 10, 12, 15.75)


def overlap(case: str, changes: Mapping[str, object], side: int = 64, io_tiles: int = 128) -> float:
    """Of IPU 0, on a c200 with these changes to its keys."""
    tile_set, strategy = CASES[case]
    builder, settings = popart.Builder(), popart.InputSettings(tile_set, strategy)
    arrays = {}

    def stream(item: np.ndarray) -> str:
        name = builder.addInputTensor(popart.TensorInfo(item), settings)
        arrays[name] = np.stack([item] * ACCUMULATION * REPLICAS)
        return name

    matrix = np.zeros((1, side, side), np.float32)
    labels = stream(np.zeros((1, side), np.int32))
    with builder.virtualGraph(0):
        onnx = builder.aiOnnx
        products = [onnx.matmul([builder.addInitializedInputTensor(matrix), stream(matrix)]) for _ in range(STREAMS)]
        total = onnx.sum(products)
        loss = builder.aiGraphcore.nllloss([onnx.softmax([total]), labels])

    options = popart.SessionOptions()
    options.enableExplicitIR(True)
    options.virtualGraphMode = popart.VirtualGraphMode.Manual
    options.numIOTiles = io_tiles if tile_set is popart.TileSet.IO else 0
    options.enableGradientAccumulation, options.accumulationFactor = True, ACCUMULATION
    options.enableReplicatedGraphs, options.replicatedGraphCount = True, REPLICAS
    flow = popart.DataFlow(1, dict.fromkeys([loss, total], popart.AnchorReturnType("All", tile_set, strategy)))

    with (
        tempfile.TemporaryDirectory() as folder,
        tilestep.configure(target="c200", set=changes, timing_only=True),
        popart.DeviceManager().acquireAvailableDevice(REPLICAS) as device,
    ):
        options.engineOptions.update({"autoReport.all": "true", "autoReport.directory": folder})
        session = popart.TrainingSession(
            builder.getModelProto(), flow, loss, popart.ConstSGD(1e-6), device, userOptions=options
        )
        session.prepareDevice()
        session.weightsFromHost()
        session.run(popart.PyStepIO(arrays, session.initAnchorArrays()))
        return tilestep.Profile(Path(folder, "training")).overlap


def tables() -> Tables:
    def line(title: str, figures: Iterable[float]) -> list[str]:
        return [title, *(f"{figure:.3f}" for figure in figures)]

    rows = [line("**published**", PUBLISHED), line("**`c200` as it is**", (overlap(case, {}) for case in CASES))]
    for rate in GIGABYTES_PER_SECOND:
        changes = {"host_link.bytes_per_second": rate * 1e9}
        rows.append(line(f"at {rate} GB/s", (overlap(case, changes) for case in CASES)))
    yield "overlap", markdown(["", *(f">{case}" for case in CASES)], rows)
