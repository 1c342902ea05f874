"""Random models under random mixes of the memory features reach the weights of plain training."""

import dataclasses
import random
from contextlib import ExitStack

import numpy as np
import onnx
import pytest

import popart
import tilestep
from popart import ReplicatedTensorSharding, TensorLocation, TensorStorage, TileSet

ROWS, WIDTH, WORDS, STEPS = 4, 12, 24, 2


@dataclasses.dataclass
class Plan:
    """What decides the weights. The features, which must not, are drawn from a seed of their own."""

    seed: int

    def __post_init__(self):
        draw = random.Random(self.seed)
        self.layers = [
            draw.choice(["tanh", "norm", "residual", "shared", "dropout"]) for _ in range(draw.randint(2, 4))
        ]
        self.is_tied = draw.random() < 0.5
        self.replicas, self.accumulation = draw.choice([1, 2, 3, 4]), draw.choice([1, 1, 6])
        self.rule = draw.choice(["sgd", "momentum", "separate", "adam", "lamb"])
        self.clips = draw.random() < 0.3
        self.mean = draw.choice([None, popart.MeanReductionStrategy.Running, popart.MeanReductionStrategy.Post])

    def optimizer(self):
        clipping = [popart.ClipNormSettings.clipAllWeights(0.5)] * self.clips
        common = {"defaultLearningRate": (0.02, False), "defaultWeightDecay": (0.01, True), "lossScaling": (4, False)}
        if self.rule in ("adam", "lamb"):
            mode = popart.AdamMode.Lamb if self.rule == "lamb" else popart.AdamMode.Adam
            return popart.Adam(common | {"defaultEps": (1e-2, True)}, mode=mode, clip_norm_settings=clipping)
        kinds = popart.SGDAccumulatorAndMomentum
        return popart.SGD(
            common | {"defaultMomentum": (0 if self.rule == "sgd" else 0.8, True)},
            clip_norm_settings=clipping,
            accumulatorAndMomentum=kinds.Separate if self.rule == "separate" else kinds.Combined,
        )


def location(draw, shards=True):
    tiles = [TileSet.Compute, TileSet.Compute, TileSet.IO]
    sharding = ReplicatedTensorSharding(int(shards and draw.random() < 0.5))
    return TensorLocation(draw.choice(list(TensorStorage.__members__.values())), *draw.choices(tiles, k=2), sharding)


def choose(draw, enum):
    return draw.choice(list(enum.__members__.values()))


def add_features(options, plan, draw, placement):
    for kind in ("activation", "weight", "optimizerState", "accumulator"):
        if draw.random() < 0.6:
            settings = popart.TensorLocationSettings(location(draw), draw.choice([2, 50]), draw.choice([2, 50]))
            setattr(options, f"{kind}TensorLocationSettings", settings)
    if draw.random() < 0.3:
        options.tensorLocationSettingsOverride = {"words": location(draw)}
    options.numIOTiles = draw.choice([0, 32])
    options.virtualGraphMode = popart.VirtualGraphMode.Manual
    options.enablePipelining = placement == "pipeline"
    options.autoRecomputation = draw.choice([popart.RecomputationType.NoRecompute, popart.RecomputationType.Standard])
    if placement == "phases":
        options.virtualGraphMode = popart.VirtualGraphMode.ExecutionPhases
        schedules = [choose(draw, popart.ExecutionPhaseIOSchedule) for _ in range(4)]
        options.executionPhaseSettings = popart.ExecutionPhaseSettings(
            draw.randint(2, 5), draw.randint(1, 2), *schedules, choose(draw, popart.ExecutionPhaseSchedule)
        )
    if draw.random() < 0.4:
        options.batchSerializationSettings = popart.BatchSerializationSettings(
            draw.choice([2, 4]),
            *(draw.random() < 0.5 for _ in range(3)),
            choose(draw, popart.BatchSerializationTransformContext),
            batchSchedule=choose(draw, popart.BatchSerializationBatchSchedule),
        )
    schedules = popart.AccumulateOuterFragmentSchedule
    options.accumulateOuterFragmentSettings.schedule = draw.choice(
        [schedules.Scheduler, schedules.OverlapCycleOptimized, schedules.OverlapMemoryOptimized]
    )
    options.replicatedCollectivesSettings = popart.ReplicatedCollectivesSettings(
        *(draw.random() < 0.6 for _ in range(4))
    )
    if plan.rule not in ("adam", "lamb"):
        options.mergeVarUpdate, options.mergeVarUpdateMemThreshold = choose(draw, popart.MergeVarUpdateType), 700
    options.decomposeGradSum, options.delayVarUpdates = draw.random() < 0.5, draw.random() < 0.5


def build(plan, draw, placement):
    """A table of words, some layers, and a classifier that may share the table."""
    builder, values = popart.Builder(), np.random.default_rng(plan.seed)
    onnx_ops, graphcore = builder.aiOnnx, builder.aiGraphcore

    def weight(name, *shape):
        return builder.addInitializedInputTensor(values.normal(0, 0.3, shape).astype(np.float32), name)

    def product(a, b):
        y = onnx_ops.matmul([a, b])
        if draw and draw.random() < 0.4:
            builder.setSerializeMatMul({y}, draw.choice(["input_channels", "reducing_dim", "output_channels"]), 2)
        return y

    def on(stage):
        stack = ExitStack()
        if placement in ("ipus", "pipeline"):
            stack.enter_context(builder.virtualGraph(stage % 2))
            stack.enter_context(builder.pipelineStage(stage))
        if draw and draw.random() < 0.2:
            stack.enter_context(builder.outputTensorLocation(location(draw, shards=False)))
        return stack

    tokens, labels = (builder.addInputTensor("INT32", [ROWS], name) for name in ("tokens", "labels"))
    words, shared = weight("words", WORDS, WIDTH), weight("shared", WIDTH, WIDTH)
    with on(0):
        x = onnx_ops.gather([words, tokens])
    with on(1):
        x = product(x, shared)
        for number, kind in enumerate(plan.layers):
            y = product(x, shared if kind == "shared" else weight(f"w{number}", WIDTH, WIDTH))
            if kind == "norm":
                y = graphcore.groupnormalization([y, weight(f"g{number}", WIDTH), weight(f"b{number}", WIDTH)], 1)[0]
            y = onnx_ops.dropout([y], 1, 0.25)[0] if kind == "dropout" else onnx_ops.tanh([y])
            x = onnx_ops.add([x, y]) if kind == "residual" else y
    with on(2):
        logits = product(x, onnx_ops.transpose([words]) if plan.is_tied else weight("classifier", WIDTH, WORDS))
        loss = graphcore.nllloss([onnx_ops.softmax([logits]), labels])
    return builder.getModelProto(), loss


def train(plan, features, backend, path, resumed=None, steps=range(STEPS)):
    """Returns the checkpoint's tensors. `features` is a seed, or None for plain training."""
    draw = None if features is None else random.Random(features)
    placements = ["ipus", "phases", "phases", *["pipeline"] * 2 * (plan.accumulation > 1)]
    placement = draw.choice(placements) if draw else None
    model, loss = build(plan, draw, placement)
    if resumed:
        model = onnx.load_from_string(model)
        del model.graph.initializer[:]
        model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in resumed.items())
        model = model.SerializeToString()

    options = popart.SessionOptions()
    options.enableReplicatedGraphs, options.replicatedGraphCount = True, plan.replicas
    options.enableGradientAccumulation, options.accumulationFactor = plan.accumulation > 1, plan.accumulation
    if plan.mean is not None:
        options.accumulationAndReplicationReductionType = popart.ReductionType.Mean
        options.meanAccumulationAndReplicationReductionStrategy = plan.mean
    if draw:
        add_features(options, plan, draw, placement)
    device = popart.DeviceManager().createIpuModelDevice(
        {"numIPUs": plan.replicas * (2 if draw else 1), "tilesPerIPU": 36}
    )
    with tilestep.configure(backend=backend):
        session = popart.TrainingSession(
            model, popart.DataFlow(1, [loss]), loss, plan.optimizer(), device, userOptions=options
        )
        session.prepareDevice()
    session.weightsFromHost()
    for step in steps:
        session.setRandomSeed(step)
        data = np.random.default_rng(step).integers(
            WORDS, size=(2, plan.accumulation * plan.replicas, ROWS), dtype=np.int32
        )
        session.run(popart.PyStepIO({"tokens": data[0], "labels": data[1]}, session.initAnchorArrays()))
    session.modelToHost(path)
    saved = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    accumulators = {name for name in saved if name.startswith("Accum___")}  # A serialised product's are not saved.
    assert not any(saved[name].any() for name in accumulators)
    return {name: value for name, value in saved.items() if name not in accumulators}


def assert_same_checkpoint(actual, expected):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=2e-4, atol=2e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_the_features_change_no_weight(seed, tmp_path):
    plan = Plan(seed)
    plain = train(plan, None, "interp", tmp_path / "plain.onnx")
    for backend in ("interp", "check" if seed % 4 == 0 else "emu"):
        assert_same_checkpoint(train(plan, seed, backend, tmp_path / f"{backend}.onnx"), plain)


@pytest.mark.parametrize("seed", range(100, 112))
def test_a_checkpoint_resumes_under_other_features(seed, tmp_path):
    plan = Plan(seed)
    first = train(plan, seed, "emu", tmp_path / "first.onnx", steps=[0])
    second = train(plan, seed + 1000, "emu", tmp_path / "second.onnx", resumed=first, steps=[1])
    assert_same_checkpoint(second, train(plan, None, "interp", tmp_path / "plain.onnx"))
