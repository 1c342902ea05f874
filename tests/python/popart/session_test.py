"""Anchors, host arrays and reports."""

import json

import numpy as np
import pytest

import popart
import tilestep
from popart import AnchorReturnType
from popart_support import (
    hardware,
    ipu_model,
    linear_model,
    options,
    parallel,
    randn,
    read,
    ready,
    refused,
    run,
    session,
)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def negation(dtype="FLOAT", *settings):
    builder = popart.Builder()
    return builder, builder.aiOnnx.neg([builder.addInputTensor(popart.TensorInfo(dtype, [1, 2]), *settings, "x")])


@pytest.mark.parametrize(
    ("anchor", "expected"),
    [
        (AnchorReturnType("all"), lambda data: data),
        (AnchorReturnType("EveryN", 2), lambda data: data.reshape(12, 2, 5)[1::2].reshape(2, 3, 2, 5)),
        (AnchorReturnType("FINAL"), lambda data: data[-1, -1]),
        (AnchorReturnType("Sum"), lambda data: data.sum((0, 1))),
    ],
)
def test_anchor_types(anchor, expected):
    builder, loss = linear_model(randn(5))
    prepared = ready(builder, {"Gradient___w": anchor}, loss=loss, batches=4, opts=parallel(3, 2), device=ipu_model(2))
    for data in (counting(4, 3, 2, 5), -counting(4, 3, 2, 5)):
        np.testing.assert_array_equal(run(prepared, {"x": data})["Gradient___w"], expected(data), strict=True)


def test_anchor_arrays_are_sorted_and_drop_only_leading_ones():
    builder, loss = linear_model(randn(1))
    unprepared = session(builder, ["x", loss, "Gradient___w"], loss=loss, opts=parallel(4))
    shapes = [(name, array.shape) for name, array in unprepared.initAnchorArrays().items()]
    assert shapes == [("Gradient___w", (4, 1)), (loss, (4,)), ("x", (4, 1))]
    assert session(builder, [loss]).initAnchorArrays()[loss].shape == ()


def test_an_anchored_weight_is_read_after_its_update():
    builder, loss = linear_model(np.zeros(1, np.float32))
    anchors = run(ready(builder, ["w"], loss=loss, batches=3), {"x": np.array([2, 4, 6], np.float32)})
    assert anchors["w"].tolist() == [[-1], [-3], [-6]]


def test_64_bit_integers_are_narrowed():
    builder, y = negation("INT64")
    prepared = ready(builder, [y])
    for dtype in (np.int64, np.int32):
        np.testing.assert_array_equal(
            run(prepared, {"x": np.array([1, 2], dtype)})[y], np.int32([[-1, -2]]), strict=True
        )


def test_bad_host_arrays():
    builder, y = negation()
    prepared, good = ready(builder, [y], batches=2), counting(2, 2)
    with refused("PyStepIO is unable to use the numpy input array"):
        popart.PyStepIO({"x": good.T}, {})
    for inputs, outputs, message in [
        ({"x": good[0]}, {y: good}, "Unexpected number of input elements for Tensor x"),
        ({"x": good}, {y: good[0]}, f"Unexpected number of output elements for Tensor {y}"),
        ({"x": good.astype(np.float64)}, {y: good}, "Type discrepancy for tensor x"),
        ({"x": good.astype(">f4")}, {y: good}, "Type discrepancy for tensor x"),
        ({"x": good}, {y: np.broadcast_to(good, (2, 2))}, "PyStepIO is unable to use the numpy output array"),
        ({}, {y: good}, "No tensor x provided in PyStepIO's inputs"),
        ({"x": good}, {}, f"No tensor {y} provided in PyStepIO's outputs"),
        ({"x": good, "z": good}, {y: good}, "Testing that the buffer provided by user for input Tensor z"),
    ]:
        with refused(message):
            prepared.run(popart.PyStepIO(inputs, outputs))


@pytest.mark.parametrize("output", [[0.0, 0.0], np.float32(0)])
def test_an_output_that_cannot_be_filled_in_place_is_refused(output):
    builder, y = negation()
    with pytest.raises(TypeError, match="must be a NumPy array"):
        popart.PyStepIO({}, {y: output})
    with pytest.raises(TypeError, match="must be a NumPy array"):
        ready(builder, [y]).run(popart.PyStepIOCallback(lambda *_: counting(2), id, lambda _: output, id))


def test_a_callback_that_gives_a_whole_step_warns_once(caplog):
    builder, y = negation()
    result = np.zeros(2, np.float32)
    ready(builder, [y], batches=3).run(popart.PyStepIOCallback(lambda *_: counting(3, 2), id, lambda _: result, id))
    assert result.tolist() == [0, -1]
    assert ["only the first 2 are used" in message for message in caplog.messages] == [True]


def test_cursors_wrap_and_last_from_run_to_run():
    builder, y = negation()
    prepared, results = ready(builder, [y], batches=2), np.zeros((4, 2), np.float32)
    stepio = popart.PyStepIO({"x": counting(3, 2)}, {y: results})
    stepio.enableRuntimeAsserts(False)
    prepared.run(stepio)
    prepared.run(stepio)
    assert results[:, 1].tolist() == [-1, -3, -5, -1]


def test_a_broadcast_input_has_no_replica_dimension():
    builder, y = negation("FLOAT", popart.InputSettings(popart.ReplicatedStreamMode.Broadcast))
    prepared = ready(builder, [y], batches=3, opts=parallel(replicas=2), device=ipu_model(2))
    assert run(prepared, {"x": counting(3, 2)})[y][:, :, 0, 1].tolist() == [[-1, -1], [-3, -3], [-5, -5]]


@pytest.mark.parametrize("backend", ["interp", "emu"])
def test_callbacks_see_micro_batches_with_the_replica_varying_fastest(backend):
    builder, y = negation()
    with tilestep.configure(backend=backend):
        prepared = ready(builder, [y], batches=3, opts=parallel(replicas=2), device=ipu_model(2))
    given, taken, received = np.zeros(2, np.float32), np.zeros(2, np.float32), []
    stepio = popart.PyStepIOCallback(
        lambda name, prefetch: given,
        lambda name: np.add(given, 1, out=given),
        lambda name: taken,
        lambda name: received.append(taken[0]),
    )
    prepared.run(stepio)
    assert received == [0, -1, -2, -3, -4, -5]


def test_dropout_follows_the_seed():
    builder = popart.Builder()
    (y,) = builder.aiOnnx.dropout([builder.addInputTensor("FLOAT", [64], "x")], 1)
    prepared = ready(builder, [y], loss=builder.aiGraphcore.l1loss([y], 1), batches=2)
    ones = {"x": np.ones((2, 64), np.float32)}
    prepared.setRandomSeed(2**40 + 7)
    first, seed, second = run(prepared, ones)[y], prepared.getRandomSeed(), run(prepared, ones)[y]
    assert len({tuple(mask) for mask in (*first, *second)}) == 4
    prepared.setRandomSeed(seed)
    np.testing.assert_array_equal(run(prepared, ones)[y], second)
    prepared.setRandomSeed(2**40 + 7)
    np.testing.assert_array_equal(run(prepared, ones)[y], first)


def test_stochastic_rounding_follows_the_seed():
    builder = popart.Builder()
    y = builder.aiOnnx.add([builder.addInputTensor("FLOAT16", [256], name) for name in "ab"])
    prepared = ready(builder, [y], device=ipu_model(), opts=options(enableStochasticRounding=True))
    halfway = {"a": np.full(256, 1024, np.float16), "b": np.full(256, 0.5, np.float16)}
    prepared.setRandomSeed(1)
    first, seed, second = run(prepared, halfway)[y], prepared.getRandomSeed(), run(prepared, halfway)[y]
    assert set(first) == {1024, 1025}
    assert (first != second).any()
    for start, expected in ((seed, second), (1, first)):
        prepared.setRandomSeed(start)
        np.testing.assert_array_equal(run(prepared, halfway)[y], expected)


def test_a_gradient_has_info_without_being_anchored():
    builder, loss = linear_model(randn(3))
    assert session(builder, [], loss=loss).getInfo("Gradient___w") == popart.TensorInfo("FLOAT", [3])


def test_a_bool_anchor_cannot_be_summed():
    builder = popart.Builder()
    y = builder.aiOnnx.logical_not([builder.addInputTensor("BOOL", [2])], "y")
    with pytest.raises(popart.popart_exception, match=f"cannot sum the anchor '{y}'"):
        session(builder, {y: popart.AnchorReturnType("Sum")}, batches=2)


def test_symbolic_dimensions_come_from_input_shape_info():
    builder = popart.Builder()
    y = builder.aiOnnx.neg([builder.addInputTensor("FLOAT", [-1, 2], "x")])
    with refused("Input tensor 'x' must be specified in InputShapeInfo"):
        session(builder, [y])
    shapes = popart.InputShapeInfo()
    shapes.add("x", popart.TensorInfo("FLOAT", [3, 2]))
    assert session(builder, [y], inputShapeInfo=shapes).getInfo(y) == popart.TensorInfo("FLOAT", [3, 2])


def test_input_shape_info_overrides_what_the_model_declares():
    builder, y = negation()
    shapes = popart.InputShapeInfo()
    shapes.add("x", popart.TensorInfo("FLOAT16", [3]))
    result = run(ready(builder, [y], inputShapeInfo=shapes), {"x": np.float16([1, 2, 3])})[y]
    np.testing.assert_array_equal(result, np.float16([-1, -2, -3]), strict=True)


def test_synthetic_data_needs_no_arrays_and_writes_no_anchors():
    builder, loss = linear_model(np.zeros(50, np.float32))
    opts = options(syntheticDataMode=popart.SyntheticDataMode.RandomNormal)
    prepared, untouched = ready(builder, [loss], loss=loss, opts=opts), np.array(5, np.float32)
    prepared.run(popart.PyStepIO({}, {loss: untouched}))
    assert untouched == 5
    assert 0.3 < read(prepared, "w").std() < 0.7


def test_reports_are_the_emulators_on_either_backend():
    builder, loss = linear_model(randn(8))
    cycles = []
    for backend in ("emu", "interp"):
        unprepared = session(builder, [loss], device=ipu_model(), opts=options(instrumentWithHardwareCycleCounter=True))
        with refused("Session must have been prepared before a report can be fetched"):
            unprepared.getReport()
        with tilestep.configure(backend=backend):
            unprepared.prepareDevice()
        with refused("Must call run before getCycleCount."):
            unprepared.getCycleCount()
        run(unprepared, {"x": randn(8)})
        cycles.append(unprepared.getCycleCount())
        assert len(unprepared.getReport().execution.runs) == 1
        assert "cycles" in unprepared.getSummaryReport().lower()
    assert cycles[0] == cycles[1] > 0


def test_a_program_that_does_not_fit_leaves_a_profile(tmp_path):
    builder, loss = linear_model(randn(2**18))
    opts = options(engineOptions={"autoReport.all": "true", "autoReport.directory": str(tmp_path)})
    with pytest.raises(popart.OutOfMemoryException) as caught, tilestep.configure(backend="emu"):
        ready(builder, [loss], loss=loss, device=hardware(tiles=1), opts=opts)
    assert tilestep.Profile(caught.value.getProfilePath()).max_tile_bytes > 2**20


def test_the_listing_shows_the_ops_of_a_micro_batch():
    builder, y = negation()
    listing = json.loads(session(builder, [y], batches=3)._serializeIr(popart.IrSerializationFormat.JSON))
    (op,) = listing["maingraph"]
    assert (op["type"], op["outputs"]) == ("Neg", [{"name": y, "index": "0", "shape": "[1 2]", "data_type": "FLOAT"}])


def test_the_listing_keeps_the_models_own_subgraphs():
    builder = popart.Builder()
    x, condition = builder.addInputTensor("FLOAT", [2]), builder.addInputTensor("BOOL", [])
    branch = builder.createSubgraphBuilder()
    branch.addOutputTensor(branch.aiOnnx.exp([x]))
    with builder.nameScope("scope"):
        anchors = builder.aiOnnx.logical_if([condition], 1, branch, branch)
    listing = json.loads(session(builder, anchors, batches=2)._serializeIr(popart.IrSerializationFormat.JSON))
    assert [op["type"] for op in listing.pop("maingraph")] == ["If"]
    assert [[op["type"] for op in ops] for ops in listing.values()] == [["Exp"], ["Exp"]]


def test_an_exported_program_brings_its_weights(tmp_path):
    builder, loss = linear_model(np.float32([8]))
    session(builder, [loss], loss=loss).compileAndExport(tmp_path)
    loaded = session(linear_model(np.float32([0]))[0], [loss], loss=loss)
    loaded.loadExecutable(tmp_path)
    loaded.prepareDevice()
    loaded.weightsFromHost()
    assert run(loaded, {"x": np.float32([2])})[loss] == 16
    with pytest.raises(popart.popart_exception, match="exported from another model"):
        session(builder, ["x"], loss=loss).loadExecutable(tmp_path)
