"""Weights that the model stores as one element."""

import tracemalloc

import numpy as np
import pytest

import popart
import tilestep
from popart_support import cpu, ipu_model, read, ready, refused, run


def scaling(shape):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", shape[-1:], "x")
    w = builder.addFilledInputTensor(popart.TensorInfo("FLOAT", shape), 2, "w")
    y = builder.aiOnnx.mul([x, w])
    assert builder.getTensorShape(y) == shape
    return builder, y, builder.aiGraphcore.identityloss([y], popart.ReductionType.Sum)


X = np.array([1, 2, 3], np.float32)


@pytest.mark.parametrize("device", [cpu, ipu_model])
def test_a_fill_trains_saves_and_resets_like_any_weight(device, tmp_path):
    builder, y, loss = scaling([2, 3])
    session = ready(builder, [y], loss=loss, optimizer=popart.ConstSGD(0.5), device=device())
    assert run(session, {"x": X})[y].tolist() == [[2, 4, 6]] * 2
    assert read(session, "w", (2, 3)).tolist() == [[1.5, 1, 0.5]] * 2

    session.modelToHost(tmp_path / "trained.onnx")
    assert run(ready(str(tmp_path / "trained.onnx"), [y]), {"x": X})[y].tolist() == [[1.5, 2, 1.5]] * 2

    session.resetHostWeights(builder.getModelProto())
    session.weightsFromHost()
    assert read(session, "w", (2, 3)).tolist() == [[2, 2, 2]] * 2


def test_a_fill_can_be_a_constant_and_survives_reloading():
    builder, y, _ = scaling([2, 3])
    reloaded = popart.Builder(builder.getModelProto())
    assert reloaded.getTensorShape("w") == [2, 3]
    assert run(ready(reloaded, [y]), {"x": X})[y].tolist() == [[2, 4, 6]] * 2


def test_a_timing_only_session_never_makes_the_array():
    tracemalloc.start()
    builder, _, loss = scaling([2048, 2048])
    with tilestep.configure(timing_only=True):
        session = ready(builder, [loss], loss=loss, device=ipu_model(tiles=256))
    run(session, {"x": np.zeros(2048, np.float32)})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2048 * 2048 * 4 / 2


def test_a_fill_needs_a_shape():
    with refused("A filled tensor's sizes must be positive"):
        popart.Builder().addFilledInputTensor(popart.TensorInfo("FLOAT", [-1, 3]), 0)
