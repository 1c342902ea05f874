"""Trains a small convolutional classifier with PopART: pipelined over 2 IPUs, on each of 2 replicas.

The images are generated: noisy stripes, whose direction is the class. Run it with

    python examples/popart_classifier.py

and with TILESTEP_BACKEND=check to compare the emulator with the interpreter as it goes.
"""

import tempfile
from pathlib import Path

import numpy as np

import popart

SIDE, CLASSES, CHANNELS = 8, 4, 8
IPUS, REPLICAS, TILES = 2, 2, 16
MICRO_BATCH, ACCUMULATION, BATCHES_PER_STEP = 4, 4, 4


def stripes(rng, count):
    """Images whose stripes are level, rising, upright or falling, and their classes."""
    labels = rng.integers(CLASSES, size=count, dtype=np.int32)
    angle = labels[:, None, None] * np.pi / CLASSES
    rows, columns = np.mgrid[:SIDE, :SIDE]
    phase = 1.5 * (rows * np.cos(angle) + columns * np.sin(angle)) + rng.uniform(0, 2 * np.pi, angle.shape)
    images = np.sin(phase) + rng.normal(0, 0.5, phase.shape)
    return images[:, None].astype(np.float32), labels


def build_model(rng):
    """Returns the serialised model, and the ids of its class probabilities and of its loss."""
    builder = popart.Builder()
    onnx = builder.aiOnnx

    def weights(name, shape, fan_in):
        return builder.addInitializedInputTensor(rng.normal(0, np.sqrt(2 / fan_in), shape).astype(np.float32), name)

    def convolution(x, name):
        inputs = builder.getTensorShape(x)[1]
        with builder.nameScope(name):
            return onnx.relu([onnx.conv([x, weights("kernel", (CHANNELS, inputs, 3, 3), 9 * inputs)])])

    images = builder.addInputTensor("FLOAT", [MICRO_BATCH, 1, SIDE, SIDE], "images")
    labels = builder.addInputTensor("INT32", [MICRO_BATCH], "labels")
    with builder.virtualGraph(0), builder.pipelineStage(0):
        x = convolution(images, "first")
    with builder.virtualGraph(1), builder.pipelineStage(1):
        x = onnx.flatten([onnx.globalaveragepool([convolution(x, "second")])])
        probabilities = onnx.softmax([onnx.matmul([x, weights("classifier", (CHANNELS, CLASSES), CHANNELS)])])
        loss = builder.aiGraphcore.nllloss([probabilities, labels])
    return builder.getModelProto(), probabilities, loss


def pipeline_options():
    options = popart.SessionOptions()
    options.virtualGraphMode = popart.VirtualGraphMode.Manual
    options.enablePipelining = True
    options.enableReplicatedGraphs = True
    options.replicatedGraphCount = REPLICAS
    return options


def accuracy(model, probabilities, device, rng, batches=32):
    """The share of fresh images that the model classifies correctly."""
    flow = popart.DataFlow(batches, [probabilities])
    session = popart.InferenceSession(model, flow, device, userOptions=pipeline_options())
    session.prepareDevice()
    images, labels = stripes(rng, batches * REPLICAS * MICRO_BATCH)
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({"images": images}, anchors))
    return np.mean(anchors[probabilities].argmax(-1).ravel() == labels)


def train(steps=10):
    """Returns the accuracy after training."""
    rng = np.random.default_rng(0)
    model, probabilities, loss = build_model(rng)
    options = pipeline_options()
    options.enableGradientAccumulation = True
    options.accumulationFactor = ACCUMULATION
    options.accumulationAndReplicationReductionType = popart.ReductionType.Mean
    options.instrumentWithHardwareCycleCounter = True
    optimizer = popart.Adam({"defaultLearningRate": (0.02, True)})
    flow = popart.DataFlow(BATCHES_PER_STEP, [loss])

    with popart.DeviceManager().acquireAvailableDevice(IPUS * REPLICAS, TILES) as device:
        session = popart.TrainingSession(model, flow, loss, optimizer, device, userOptions=options)
        session.prepareDevice()
        session.weightsFromHost()
        anchors = session.initAnchorArrays()
        for step in range(steps):
            images, labels = stripes(rng, BATCHES_PER_STEP * ACCUMULATION * REPLICAS * MICRO_BATCH)
            session.run(popart.PyStepIO({"images": images, "labels": labels}, anchors))
            print(f"step {step}: loss {anchors[loss].mean():.3f}")
        print(f"each step takes {session.getCycleCount():,} cycles")

        with tempfile.TemporaryDirectory() as folder:
            checkpoint = str(Path(folder, "trained.onnx"))
            session.modelToHost(checkpoint)
            return accuracy(checkpoint, probabilities, device, rng)


if __name__ == "__main__":
    print(f"accuracy on fresh images: {train():.1%}")
