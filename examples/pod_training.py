"""What bert_pretraining.py and resnet50_training.py share: timing one training step on a pod, with no values."""

import numpy as np

import popart
import tilestep


class Model:
    """A builder whose weights are float16 fills, so that the host never holds them."""

    def __init__(self):
        self.builder = popart.Builder()
        self.onnx, self.graphcore = self.builder.aiOnnx, self.builder.aiGraphcore
        self.inputs = {}

    def input(self, name, dtype, *shape, settings=None):
        info = popart.TensorInfo(np.dtype(dtype), shape)
        tensor = self.builder.addInputTensor(info, settings or popart.InputSettings(), name)
        self.inputs[tensor] = np.zeros(shape, dtype)
        return tensor

    def weight(self, name, *shape, value=0.02):
        return self.builder.addFilledInputTensor(popart.TensorInfo("FLOAT16", shape), value, name)

    def reshape(self, x, *shape):
        return self.builder.reshape_const(self.onnx, [x], shape)

    def classification_loss(self, logits, labels):
        return self.graphcore.nllloss([self.onnx.softmax([logits]), labels])


def data_parallel_options(replicas, accumulation):
    options = popart.SessionOptions()
    options.enableGradientAccumulation, options.accumulationFactor = True, accumulation
    options.enableReplicatedGraphs, options.replicatedGraphCount = replicas > 1, replicas
    options.accumulationAndReplicationReductionType = popart.ReductionType.Mean
    options.meanAccumulationAndReplicationReductionStrategy = popart.MeanReductionStrategy.Post
    options.partialsTypeMatMuls = options.convolutionOptions["partialsType"] = "half"
    options.enableStochasticRounding = True
    options.instrumentWithHardwareCycleCounter = True
    options.engineOptions["autoReport.executionProfileProgramRunCount"] = "0"  # The summary needs no timeline.
    return options


def time_step(model, optimizer, options, target, ipus, tiles):
    """Returns the session, after one step."""
    micro_batches = options.accumulationFactor * options.replicatedGraphCount
    inputs = {name: np.zeros((micro_batches, *item.shape), item.dtype) for name, item in model.inputs.items()}
    flow = popart.DataFlow(1, {model.loss: popart.AnchorReturnType("Sum")})
    with (
        tilestep.configure(target=target, timing_only=True),
        popart.DeviceManager().acquireAvailableDevice(ipus, tiles) as device,
    ):
        session = popart.TrainingSession(
            model.builder.getModelProto(), flow, model.loss, optimizer, device, userOptions=options
        )
        session.prepareDevice()
        session.weightsFromHost()
        session.run(popart.PyStepIO(inputs, session.initAnchorArrays()))
    return session


def seconds_of(session):
    return session.getCycleCount() / session.getReport().compilation.target.clockFrequency
