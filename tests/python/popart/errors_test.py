"""What a session refuses, and in which order."""

import itertools

import numpy as np
import pytest

import popart
from popart import VirtualGraphMode
from popart_support import cpu, ipu_model, linear_model, options, parallel, randn, ready, refused, run, session

MANUAL = {"virtualGraphMode": VirtualGraphMode.Manual}
PIPELINED = {**MANUAL, "enablePipelining": True}
EXPLICIT = {"useHostCopyOps": True, "enableExplicitMainLoops": True}
ACCUMULATING = {"enableGradientAccumulation": True, "accumulationFactor": 3}


class Program:
    """Two ops and a loss, pipelined over two IPUs. It is valid until faults are set on it."""

    def __init__(self):
        self.name, self.shape, self.ipus, self.stages = "x", [2], [0, 1, 1], [0, 1, 1]
        self.strategy, self.anchors, self.loss = popart.ExchangeStrategy.JustInTime, ["L1:0"], "L1:0"
        self.op, self.batches, self.device_ipus = "Sin", 3, 2
        self.options = dict(PIPELINED)

    def session(self):
        builder = popart.Builder()
        settings = popart.InputSettings(popart.TileSet.IO, self.strategy)
        x = builder.addInputTensor("FLOAT", self.shape, settings, self.name)
        product = builder.aiOnnx.mul([x, builder.addInitializedInputTensor(randn(2))])
        (y,) = builder.customOp(self.op, 1, "ai.onnx", [product], {})
        for tensor, ipu, stage in zip(
            (product, y, builder.aiGraphcore.l1loss([y], 1)), self.ipus, self.stages, strict=True
        ):
            if ipu is not None:
                builder.virtualGraph(tensor, ipu)
            if stage is not None:
                builder.pipelineStage(tensor, stage)
        device, opts = ipu_model(self.device_ipus), options(**self.options)
        return session(builder, self.anchors, loss=self.loss, batches=self.batches, device=device, opts=opts)

    def with_faults(self, *faults):
        for name, value in itertools.chain.from_iterable(fault.items() for fault in faults):
            if hasattr(self, name):
                setattr(self, name, value)
            else:
                self.options[name] = value
        return self


IN_ORDER = [
    ({"name": "Gradient___x"}, "Provided tensor Gradient___x has an invalid name"),
    ({"shape": [-1]}, "Input tensor '"),
    ({"ipus": [0, None, 1]}, "Either all Ops must have their virtual graph ids set, or none must."),
    ({"device_ipus": 1}, "Pipelining requires more than 1 IPU"),
    ({"stages": [0, None, 1]}, "Only some ops have had their pipeline stage set."),
    ({"createImplicitPipeliningFwdOnlyProgram": True}, "Implicit pipelining forward-only program is not supported "),
    ({"executionPhaseSettings": popart.ExecutionPhaseSettings(phases=2)}, "> 1 execution phases requires"),
    ({"aliasZeroCopy": True}, "Alias zero copy is not supported with implicit pipelining."),
    ({"enableExplicitMainLoops": True}, "enableExplicitMainLoops requires useHostCopyOps."),
    ({"strategy": popart.ExchangeStrategy.OverlapStep}, "ExchangeStrategy::OverlapStep is not yet supported."),
    ({"loss": "missing"}, "Could not find loss tensor '"),
    ({"batches": 2}, "For pipelining, depth (batchesPerStep) must equal at least the number of pipeline stages (3)"),
    ({"anchors": ["missing"]}, "Anchor tensor `missing' not in Ir Tensors."),
]


@pytest.mark.parametrize("first", range(len(IN_ORDER)))
def test_the_first_fault_wins(first):
    with refused(IN_ORDER[first][1]):
        Program().with_faults(*(fault for fault, _ in IN_ORDER[first:])).session()


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"loss": None, "anchors": []}, "User must specify an anchor tensor when doing inference."),
        ({"loss": None, **ACCUMULATING}, "Gradient Accumulation only available when training."),
        ({"ipus": [None] * 3}, "SessionOptions flag virtualGraphMode is"),
        ({"enableReplicatedGraphs": True, "replicatedGraphCount": 3}, "For replicated graphs, the number of IPUs must"),
        ({"stages": [0, 0, 1]}, "Ops "),
        ({"stages": [1, 0, 0]}, "Tensor Mul:0 is consumed in an earlier pipeline stage than it is produced"),
        ({"stages": [0, 2, 2]}, "The set of pipeline stages for all Ops contains"),
        ({"strategy": popart.ExchangeStrategy.OverlapLoops}, "ExchangeStrategy::OverlapInnerLoop, ExchangeStrategy::"),
        ({"loss": "Mul:0"}, "Loss tensor, 'Mul:0', must be a scalar tensor"),
        ({"accumulationFactor": 2}, "enableGradientAccumulation is false, but accumulationFactor > 1"),
        ({**ACCUMULATING, "accumulationFactor": 2}, "For pipelining, depth (gradient accumulation factor) must"),
        ({**EXPLICIT, "virtualGraphMode": VirtualGraphMode.Off}, "Pipelining requires the 'virtualGraphMode' session"),
        ({**EXPLICIT, "anchors": {"L1:0": popart.AnchorReturnType("EveryN", 3)}}, "[MainLoops] AnchorReturnType::"),
        (
            {"enablePipelining": False, "autoRecomputation": popart.RecomputationType.Pipeline},
            "Invalid RecomputationType::Pipeline",
        ),
        ({"convolutionOptions": {"partialType": "half"}}, "Unrecognised option 'partialType' in convolutionOptions"),
        ({"bufferingDepthMap": {"x": -1}}, "The buffering depth of 'x' is -1"),
        (
            {"experimentalSettings": popart.ExperimentalSettings(customTransformApplierSettings={"Fwd0": ["Mine"]})},
            "customTransformApplierSettings is not supported by Tilestep",
        ),
        (
            {"enableDistributedReplicatedGraphs": True, "globalReplicationFactor": 2},
            "Replication over several processes is not supported by Tilestep",
        ),
    ],
)
def test_construction(faults, message):
    with refused(message):
        Program().with_faults(faults).session()


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"anchors": {"L1:0": popart.AnchorReturnType("EveryN", 3)}}, "AnchorReturnType::EVERYN is not valid for pipe"),
        ({"ipus": [0, 2, 2]}, "Sin has been assigned to an invalid virtual graph"),
        (
            {"enablePipelining": False, "virtualGraphMode": VirtualGraphMode.Off},
            "If virtual graphs are disabled, the replicated graph count",
        ),
        ({"numIOTiles": 33}, "33 is an invalid number of IO tiles"),
        ({"numIOTiles": 32}, "Tiles per IPU"),
    ],
)
def test_prepare_device(faults, message):
    constructed = Program().with_faults(faults).session()
    with refused(message):
        constructed.prepareDevice()


def test_an_unknown_operator_is_named():
    with pytest.raises(popart.popart_exception, match="Sine"):
        Program().with_faults({"op": "Sine"}).session()


def test_a_session_needs_a_device_and_arguments_of_the_right_types():
    model, flow = linear_model(randn(2))[0].getModelProto(), popart.DataFlow(1, ["x"])
    with refused("Must pass a valid deviceInfo"):
        popart.InferenceSession(model, flow, None)
    with pytest.raises(TypeError, match="dataFlow"):
        popart.InferenceSession(model, {"x": "All"}, cpu())


def test_run():
    builder, loss = linear_model(randn(2))
    offline = session(
        builder, [loss], loss=loss, device=popart.DeviceManager().createOfflineIPUDevice({"tilesPerIPU": 4})
    )
    offline.prepareDevice()
    with refused("Offline IPU device is not configured for execution"):
        run(offline, {})
    with refused("Must call weightsFromHost before run"):
        run(session(builder, [loss], loss=loss), {})
    with refused("Devicex::prepare() must be called before"):
        run(session(builder, [loss]), {})


def test_integer_weights_cannot_be_trained():
    builder, loss = linear_model(randn(2))
    count = builder.aiOnnx.cast([builder.addInitializedInputTensor(np.int32(3))], "FLOAT")
    with refused("Currently only floating point variable tensors are updatable"):
        session(builder, [], loss=builder.aiOnnx.mul([loss, count]))


def test_the_options_are_copied():
    builder, loss = linear_model(randn(2))
    opts = parallel(2)
    prepared = ready(builder, [loss], loss=loss, opts=opts)
    opts.accumulationFactor = 5
    assert prepared.initAnchorArrays()[loss].shape == (2,)


def test_a_dict_that_was_edited_in_place_is_checked():
    builder, loss = linear_model(randn(2))
    opts = options(convolutionOptions={"partialsType.interTile": "half"})
    session(builder, [loss], opts=opts)
    opts.bufferingDepthMap["x"] = "deep"
    with pytest.raises(TypeError, match=r"bufferingDepthMap\['x'\] must be of type int"):
        session(builder, [loss], opts=opts)


def test_settings_without_effect_warn(caplog):
    builder, loss = linear_model(randn(2))
    callee = builder.createSubgraphBuilder()
    callee.addOutputTensor(
        callee.aiOnnx.mul([callee.addUntypedInputTensor(), callee.addInitializedInputTensor(np.float32(2), "gain")])
    )
    optimizer = popart.SGD({})
    optimizer.insertSpecific("W", {"learningRate": (1, True)})
    (loss,) = builder.aiGraphcore.call([loss], 1, callee)
    session(builder, [], loss=loss, optimizer=optimizer, opts=options(bufferingDepthMap={"x": 2, "X": 2}))
    assert [message.partition(",")[0] for message in caplog.messages] == [
        "insertSpecific has no effect on 'W'",
        "bufferingDepthMap has no effect on 'X'",
        "'gain' is not trained",
    ]
