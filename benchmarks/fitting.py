"""What each of PopART's memory features saves, and costs, on one model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import popart
import tilestep
from popart import ReplicatedTensorSharding, TensorLocation, TensorStorage, TileSet

from .tables import Tables, markdown


@dataclass(frozen=True)
class Sizes:
    blocks: int = 6
    width: int = 768
    classes: int = 16384
    rows: int = 1024
    accumulation: int = 8
    replicas: int = 4
    tiles: int = 1472


@dataclass
class Setup:
    sizes: Sizes
    builder: popart.Builder
    logits: str
    options: popart.SessionOptions

    def locate(self, kind: str, *location: TensorStorage | TileSet | ReplicatedTensorSharding) -> None:
        getattr(self.options, f"{kind}TensorLocationSettings").location = TensorLocation(*location)


def recompute(setup: Setup) -> None:
    setup.options.autoRecomputation = popart.RecomputationType.Standard


def slice_the_batch(setup: Setup) -> None:
    setup.options.batchSerializationSettings.factor = 4
    setup.options.decomposeGradSum = True


def serialise_the_classifier(setup: Setup) -> None:
    setup.builder.setSerializeMatMul({setup.logits}, "output_channels", 4)


def use_phases(setup: Setup, tiles: TileSet = TileSet.Compute) -> None:
    setup.options.virtualGraphMode = popart.VirtualGraphMode.ExecutionPhases
    setup.options.executionPhaseSettings = popart.ExecutionPhaseSettings(setup.sizes.blocks + 1, 1)
    setup.options.numIOTiles = 192 if tiles is TileSet.IO else 0
    setup.locate("weight", TensorStorage.OffChip, tiles, TileSet.Compute, ReplicatedTensorSharding.Off)
    setup.locate("optimizerState", TensorStorage.OffChip, ReplicatedTensorSharding.On)


FEATURES: dict[str, Callable[[Setup], None]] = {
    "none": lambda _: None,
    "optimizer state sharded": lambda s: s.locate("optimizerState", TensorStorage.OnChip, ReplicatedTensorSharding.On),
    "optimizer state off chip": lambda s: s.locate("optimizerState", TensorStorage.OffChip),
    "both": lambda s: s.locate("optimizerState", TensorStorage.OffChip, ReplicatedTensorSharding.On),
    "recomputation": recompute,
    "the batch in 4 slices": slice_the_batch,
    "the classifier in 4 parts": serialise_the_classifier,
    "weights sharded": lambda s: s.locate("weight", TensorStorage.OnChip, ReplicatedTensorSharding.On),
    "accumulators off chip": lambda s: s.locate("accumulator", TensorStorage.OffChip),
    "activations off chip": lambda s: s.locate("activation", TensorStorage.OffChip),
    "phases, with weights off chip and state as in *both*": use_phases,
    "the same, loaded by 192 IO tiles": lambda s: use_phases(s, TileSet.IO),
}


def measure(sizes: Sizes, feature: Callable[[Setup], None]) -> tuple[int, int]:
    """The bytes on the fullest tile, and the cycles of one update."""
    builder = popart.Builder()
    onnx, graphcore = builder.aiOnnx, builder.aiGraphcore

    def dense(x: str, outputs: int) -> str:
        info = popart.TensorInfo("FLOAT16", [builder.getTensorShape(x)[1], outputs])
        return str(onnx.matmul([x, builder.addFilledInputTensor(info, 0.02)]))

    x = builder.addInputTensor("FLOAT16", [sizes.rows, sizes.width], "x")
    for _ in range(sizes.blocks):
        x = onnx.add([x, dense(graphcore.gelu([dense(x, 4 * sizes.width)]), sizes.width)])
    logits = dense(x, sizes.classes)
    loss = graphcore.nllloss([onnx.softmax([logits]), builder.addInputTensor("INT32", [sizes.rows], "labels")])

    options = popart.SessionOptions()
    options.enableGradientAccumulation, options.accumulationFactor = True, sizes.accumulation
    options.enableReplicatedGraphs, options.replicatedGraphCount = True, sizes.replicas
    options.instrumentWithHardwareCycleCounter = True
    options.matmulOptions["availableMemoryProportion"] = "0.1"  # Or products would take whatever is saved.
    feature(Setup(sizes, builder, logits, options))
    adam = popart.Adam({}, accum_type=popart.DataType.FLOAT16)
    rows = (sizes.accumulation, sizes.replicas, sizes.rows)
    with (
        tilestep.configure(target="bow", timing_only=True),
        popart.DeviceManager().acquireAvailableDevice(sizes.replicas, sizes.tiles) as device,
    ):
        flow = popart.DataFlow(1, [loss])
        session = popart.TrainingSession(builder.getModelProto(), flow, loss, adam, device, userOptions=options)
        session.prepareDevice()
        session.weightsFromHost()
        inputs: dict[str, np.ndarray] = {"labels": np.zeros(rows, np.int32)}
        inputs["x"] = np.zeros((*rows, sizes.width), np.float16)
        session.run(popart.PyStepIO(inputs, session.initAnchorArrays()))
    fullest = max(tile.memory.total.includingGaps for tile in session.getReport().compilation.tiles)
    return fullest, session.getCycleCount()


def table(sizes: Sizes, names: list[str]) -> str:
    """Each against the first."""
    measured = [measure(sizes, FEATURES[name]) for name in names]
    plain_bytes, plain_cycles = measured[0]
    lines = [
        [name, f"{fullest / 1024:.0f} KiB", f"{fullest / plain_bytes - 1:+.0%}", f"{cycles / plain_cycles - 1:+.0%}"]
        for name, (fullest, cycles) in zip(names, measured, strict=True)
    ]
    return markdown(["feature", ">fullest tile", ">memory", ">time"], lines)


def tables() -> Tables:
    yield "features", table(Sizes(), list(FEATURES))
