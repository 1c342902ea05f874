"""Training over long sequences."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import popart
from popart import ReductionType
from popart_support import cpu, ipu_model, randn, ready, run

every_device = pytest.mark.parametrize("device", [cpu, ipu_model])


def value_and_gradients(build, inputs, device):
    """What `build` makes of the inputs, and the gradient of its sum by each of the float ones."""
    builder = popart.Builder()
    ids = [builder.addInputTensor(popart.TensorInfo(each)) for each in inputs]
    result = build(builder, ids)
    loss = builder.aiGraphcore.identityloss([result], ReductionType.Sum)
    names = [result, *("Gradient___" + name for name, x in zip(ids, inputs, strict=True) if x.dtype.kind == "f")]
    anchors = run(ready(builder, names, loss=loss, device=device()), dict(zip(ids, inputs, strict=True)))
    return [anchors[name] for name in names]


@every_device
def test_the_two_lstms_agree_in_every_bit(device):
    def as_graphcore(gates):
        """From ONNX's order of gates (input, output, forget, cell) to forget, input, cell, output."""
        return gates.reshape(4, 3, *gates.shape[2:])[[2, 0, 3, 1]]

    def joined(w, r):
        return np.ascontiguousarray(as_graphcore(np.concatenate([w, r], 2)).swapaxes(1, 2))

    x, w, r, b = randn(70, 2, 5), randn(1, 12, 5), randn(1, 12, 3), randn(1, 24)
    y, dx, dw, dr, db = value_and_gradients(lambda builder, ids: builder.aiOnnx.lstm(ids, 3)[0], [x, w, r, b], device)
    operands = [x, joined(w, r), as_graphcore(b[:, :12] + b[:, 12:])]
    found = value_and_gradients(lambda builder, ids: builder.aiGraphcore.lstm(ids)[0], operands, device)
    for actual, expected in zip(found, [y[:, 0], dx, joined(dw, dr), as_graphcore(db[:, :12])], strict=True):
        assert_array_equal(actual, expected)


@every_device
def test_ctc_of_a_long_sequence_counts_its_paths(device):
    """With two equally likely symbols, one target is any run within T steps: T (T + 1) / 2 of the 2^T paths."""
    steps, used = 150, 131
    inputs = [np.full((steps, 1, 2), -math.log(2), np.float32), np.int32([[1]]), np.int32([used]), np.int32([1])]
    loss, gradient = value_and_gradients(lambda builder, ids: builder.aiGraphcore.ctcloss(ids), inputs, device)
    paths = used * (used + 1) / 2
    assert_allclose(loss, used * math.log(2) - math.log(paths), rtol=1e-5)
    time = np.arange(used)
    assert_allclose(gradient[:used, 0, 1], -(time + 1) * (used - time) / paths, rtol=1e-3)
    assert not gradient[used:].any()


@every_device
def test_the_float16_gradient_of_what_every_trip_reads_does_not_stall(device):
    """Float16 cannot add 1 to 2048."""

    def build(builder, ids):
        body = builder.createSubgraphBuilder()
        body.addInputTensor("INT64", [])
        going, state = body.addInputTensor("BOOL", []), body.addInputTensor("FLOAT16", [1])
        body.addInputTensorFromParentGraph(ids[1])
        body.addOutputTensor(going)
        body.addOutputTensor(body.aiOnnx.add([state, ids[1]]))
        limits = [builder.aiOnnx.constant(np.array(value)) for value in (3000, True)]
        return builder.aiOnnx.loop([*limits, ids[0]], 1, body)[0]

    assert value_and_gradients(build, [np.float16([0]), np.float16([0])], device)[1:] == [1, 3000]
