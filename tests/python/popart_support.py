"""Shorthands for the tests of the package popart."""

import re

import numpy as np
import pytest

import popart


def cpu():
    return popart.DeviceManager().createCpuDevice()


def ipu_model(ipus=1, tiles=4):
    return popart.DeviceManager().createIpuModelDevice({"numIPUs": ipus, "tilesPerIPU": tiles})


def hardware(tiles):
    """Unlike the IPU model, it refuses what does not fit."""
    return popart.DeviceManager().acquireAvailableDevice(1, tiles)


def options(**fields):
    result = popart.SessionOptions()
    for name, value in fields.items():
        setattr(result, name, value)
    return result


def parallel(accumulation=1, replicas=1, **fields):
    return options(
        enableGradientAccumulation=accumulation > 1,
        accumulationFactor=accumulation,
        enableReplicatedGraphs=replicas > 1,
        replicatedGraphCount=replicas,
        **fields,
    )


def refused(prefix):
    """Expects a popart_exception whose message starts so."""
    return pytest.raises(popart.popart_exception, match="^" + re.escape(prefix))


def randn(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def session(builder, anchors, *, loss=None, optimizer=None, batches=1, device=None, opts=None, **more):
    """A session that is not yet prepared. It trains if it has a loss."""
    model = builder.getModelProto() if isinstance(builder, popart.Builder) else builder
    flow, device = popart.DataFlow(batches, anchors), device or cpu()
    if loss is None:
        return popart.InferenceSession(model, flow, device, userOptions=opts, **more)
    return popart.TrainingSession(
        model, flow, loss, optimizer or popart.ConstSGD(0.5), device, userOptions=opts, **more
    )


def ready(*args, **kwargs):
    result = session(*args, **kwargs)
    result.prepareDevice()
    result.weightsFromHost()
    return result


def run(prepared, inputs):
    anchors = prepared.initAnchorArrays()
    prepared.run(popart.PyStepIO(inputs, anchors))
    return anchors


def read(prepared, name, shape=None):
    """A float32 weight as the device has it."""
    array = np.empty(prepared.getInfo(name).shape() if shape is None else shape, np.float32)
    prepared.weightsToHost()
    prepared.readWeights(popart.PyWeightsIO({name: array}))
    return array


def linear_model(initial, *settings):
    """The loss is sum(x * w), so the gradient of "w" is whatever "x" is fed. Returns the builder and the loss."""
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", initial.shape[-1:], "x")
    w = builder.addInitializedInputTensor(initial, *settings, "w")
    return builder, builder.aiGraphcore.identityloss([builder.aiOnnx.mul([x, w])], popart.ReductionType.Sum)
