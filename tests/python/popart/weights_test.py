"""Weights on their way between the model, the host and the device."""

import numpy as np
import onnx
import pytest

import popart
from popart_support import ipu_model, linear_model, options, parallel, randn, read, ready, refused, run, session


def test_the_three_copies_of_a_weight():
    builder, loss = linear_model(np.float32([8]))
    prepared, seen, step = ready(builder, [loss], loss=loss), np.zeros(1, np.float32), {"x": np.float32([2])}
    run(prepared, step)
    prepared.readWeights(popart.PyWeightsIO({"w": seen, "unknown": np.zeros(3)}))
    assert (seen, read(prepared, "w")) == ([8], [7])
    prepared.weightsFromHost()
    assert read(prepared, "w") == [8]
    prepared.writeWeights(popart.PyWeightsIO({"w": np.float32([3])}))
    assert read(prepared, "w") == [8]
    prepared.weightsFromHost()
    assert read(prepared, "w") == [3]
    with refused("Cannot read tensor 'w': it has 4 bytes"):
        read(prepared, "w", [2])

    prepared.resetHostWeights(linear_model(np.float32([20]))[0].getModelProto())
    with refused("Must call weightsFromHost before run"):
        run(prepared, step)
    prepared.weightsFromHost()
    assert run(prepared, step)[loss] == 40


def test_what_is_saved_is_what_is_uploaded_next(tmp_path):
    builder, loss = linear_model(np.float32([8]))
    momentum = popart.SGD({"defaultLearningRate": (1.0, True), "defaultMomentum": (0.5, True)})
    prepared, step = ready(builder, [loss], loss=loss, optimizer=momentum), {"x": np.float32([2])}
    run(prepared, step)
    prepared.modelToHost(tmp_path / "saved.onnx")
    run(prepared, step)
    prepared.weightsFromHost()
    assert (read(prepared, "w"), read(prepared, "Accl___w", [1])) == ([6], [1])


def test_inference_weights_can_be_written_only_if_they_are_not_constant():
    builder, loss = linear_model(np.float32([8]))
    weights = popart.PyWeightsIO({"w": np.float32([3])})
    with refused("Cannot call writeWeights when constantWeights is set"):
        ready(builder, [loss]).writeWeights(weights)
    with refused("Cannot call resetHostWeights when constantWeights is set"):
        ready(builder, [loss]).resetHostWeights(builder.getModelProto())
    prepared = ready(builder, [loss], opts=options(constantWeights=False))
    prepared.writeWeights(weights)
    prepared.weightsFromHost()
    assert run(prepared, {"x": np.float32([2])})[loss] == 6


@pytest.mark.parametrize(
    ("optimizer", "state"),
    [
        (popart.Adam({}), {"Accl1___w", "Accl2___w", "Step___w"}),
        (popart.SGD({"defaultMomentum": (0.9, True), "defaultWeightDecay": (0.1, True)}), {"Accl___w"}),
    ],
)
def test_a_checkpoint_resumes_training_exactly(optimizer, state, tmp_path):
    builder, loss = linear_model(randn(3))
    first = ready(builder, [loss], loss=loss, optimizer=optimizer, batches=2)
    run(first, {"x": randn(2, 3)})
    first.modelToHost(tmp_path / "saved.onnx")
    assert {tensor.name for tensor in onnx.load(tmp_path / "saved.onnx").graph.initializer} == {"w", *state}

    second = ready(str(tmp_path / "saved.onnx"), [loss], loss=loss, optimizer=optimizer, batches=2)
    for each in (first, second):
        run(each, {"x": randn(2, 3, seed=1)})
    np.testing.assert_array_equal(read(first, "w"), read(second, "w"))


def test_external_weights_are_saved_to_their_own_file(tmp_path):
    builder, loss = linear_model(np.float32([8, 6]))
    builder.saveInitializersExternally(["w"], str(tmp_path / "initial"))
    prepared = ready(builder, [loss], loss=loss)
    run(prepared, {"x": np.float32([2, 2])})
    prepared.updateExternallySavedTensorLocations(str(tmp_path / "initial"), str(tmp_path / "trained"))
    prepared.modelToHost(tmp_path / "saved.onnx")
    assert [np.fromfile(tmp_path / name, np.float32).tolist() for name in ("initial", "trained")] == [[8, 6], [7, 5]]
    assert run(ready(tmp_path / "saved.onnx", [loss]), {"x": np.float32([1, 1])})[loss] == 12


def test_data_beside_a_model_is_found_again_wherever_the_model_is_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("here", "there"):
        (tmp_path / folder).mkdir()
    builder, loss = linear_model(np.float32([8, 6]))
    model = onnx.load_from_string(builder.getModelProto())
    onnx.save(model, "here/initial.onnx", save_as_external_data=True, location="data", size_threshold=0)
    prepared = ready(popart.Builder("here/initial.onnx"), [loss], loss=loss)
    run(prepared, {"x": np.float32([2, 2])})
    prepared.modelToHost("here/trained.onnx")
    prepared.modelToHost("there/trained.onnx")
    assert onnx.numpy_helper.to_array(onnx.load("here/trained.onnx").graph.initializer[0]).tolist() == [7, 5]
    assert run(ready("there/trained.onnx", [loss]), {"x": np.float32([1, 1])})[loss] == 12


@pytest.mark.parametrize(
    ("mode", "expected"),
    [(popart.VariableRetrievalMode.OnePerGroup, [8, 17]), (popart.VariableRetrievalMode.AllReplicas, [8, 17, 8, 17])],
)
def test_groups_of_replicas_train_their_own_weights(mode, expected):
    settings = popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Orthogonal, 2), mode)
    builder, loss = linear_model(np.float32([[10], [20]]), settings)
    prepared = ready(builder, [loss], loss=loss, opts=parallel(replicas=4), device=ipu_model(4))
    assert run(prepared, {"x": np.float32([1, 2, 3, 4])})[loss].tolist() == [10, 40, 30, 80]
    assert read(prepared, "w", [len(expected)]).tolist() == expected


@pytest.mark.parametrize("first", [8, 0])
def test_each_group_decays_its_own_weights_from_the_first_step(first):
    settings = popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Ungrouped, 0))
    builder, loss = linear_model(np.float32([[first], [16]]), settings)
    optimizer = popart.SGD(dict.fromkeys(["defaultLearningRate", "defaultWeightDecay", "defaultMomentum"], (0.5, True)))
    prepared = ready(builder, [loss], loss=loss, optimizer=optimizer, opts=parallel(replicas=2), device=ipu_model(2))
    run(prepared, {"x": np.float32([0, 0])})
    assert read(prepared, "w", [2]).tolist() == [0.75 * first, 12]


@pytest.mark.parametrize("optimizer", [popart.Adam({}), popart.SGD({"defaultMomentum": (0.5, True)})])
def test_a_checkpoint_resumes_the_state_of_each_group(optimizer, tmp_path):
    builder, loss = linear_model(randn(2, 3), popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Ungrouped)))
    arguments = {"loss": loss, "optimizer": optimizer, "opts": parallel(replicas=2), "device": ipu_model(2)}
    first = ready(builder, [loss], **arguments)
    run(first, {"x": randn(2, 3, seed=1)})
    first.modelToHost(tmp_path / "saved.onnx")
    second = ready(tmp_path / "saved.onnx", [loss], **arguments)
    for each in (first, second):
        run(each, {"x": randn(2, 3, seed=2)})
    np.testing.assert_array_equal(read(first, "w", [2, 3]), read(second, "w", [2, 3]))


def test_integer_arrays_carry_a_weights_bits_and_other_floats_are_refused():
    builder, loss = linear_model(np.float32([1, -2]))
    prepared, bits = ready(builder, [loss], loss=loss), np.zeros(2, np.uint32)
    prepared.readWeights(popart.PyWeightsIO({"w": bits}))
    assert bits.tolist() == [0x3F800000, 0xC0000000]
    with refused("Cannot write tensor 'w': it has 8 bytes (float32[2]), but the array has 8 (float64[1])"):
        prepared.writeWeights(popart.PyWeightsIO({"w": np.float64([1])}))
    bits.flags.writeable = False
    with refused("Cannot read tensor 'w' into an array that is read-only"):
        prepared.readWeights(popart.PyWeightsIO({"w": bits}))


def test_writing_an_unknown_weight_warns(caplog):
    builder, loss = linear_model(randn(2))
    ready(builder, [loss], loss=loss).writeWeights(popart.PyWeightsIO({"W": randn(2)}))
    assert caplog.messages == ["writeWeights skips 'W', which is no weight; did you mean 'w'?"]


def test_initializers_that_decide_a_shape_stay_constant_in_training():
    builder = popart.Builder()
    ops, initialized = builder.aiOnnx, builder.addInitializedInputTensor
    w, start, end = initialized(np.float32([1, 2, 3]), "w"), initialized(np.int32([1])), initialized(np.int32([3]))
    shape = ops.concat([initialized(np.int64([1])), ops.shape([ops.slice([w, start, end])])], 0)
    y = ops.resize([ops.reshape([ops.slice([w, start, end]), shape]), initialized(np.float32([1, 2]))])
    prepared = ready(builder, [y], loss=builder.aiGraphcore.identityloss([y], popart.ReductionType.Sum))
    assert run(prepared, {})[y].tolist() == [[2, 2, 3, 3]]
    assert read(prepared, "w").tolist() == [1, 1, 2]

    prepared.resetHostWeights(builder.getModelProto())
    with refused(f"Cannot change tensor '{start}': it is a constant"):
        prepared.writeWeights(popart.PyWeightsIO({start: np.int32([0])}))


def test_a_weight_that_only_lends_its_type_to_a_shape_is_not_frozen():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        main () => (float loss) <float[1] w = {8}, int64[1] factor = {2}> {
            scales = CastLike(factor, w)
            twice = Resize(w, , scales)
            loss = ReduceSum<keepdims = 0>(twice)
        }""")
    with refused("input 2 decides a shape"):
        session(model.SerializeToString(), ["loss"], loss="loss")


@pytest.mark.parametrize(
    ("nodes", "gradient"),
    [
        ("y = Resize(w, roi, scales)", 2),
        (
            """y = If(always) <then_branch = a () => (t) { t = Resize(w, , scales) },
                               else_branch = b () => (e) { e = Identity(w) }>""",
            2,
        ),
        ("steps = Range(zero, three, one) y = Mul(w, steps)", 3),
        ("like = Shape(w) twice = Add(like, count) y = Expand(w, twice)", 2),
        ("pieces = SplitToSequence(w) y = SequenceAt(pieces, first)", 1),
    ],
)
def test_the_importer_finds_what_decides_a_shape(nodes, gradient):
    """Weight decay would change any other initializer that was a variable."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        main (int64[1] count, int64 first) => (float loss)
            <float[1] w = {{8}}, float[2] roi = {{0, 1}}, float[1] scales = {{2}}, bool always = {{1}},
             float zero = {{0}}, float one = {{1}}, float three = {{3}}, int64[1] count = {{1}}, int64 first = {{0}}> {{
            {nodes}
            loss = ReduceSum<keepdims = 0>(y)
        }}""")
    optimizer = popart.ConstSGD(1, weight_decay=0.25)
    prepared = ready(model.SerializeToString(), ["loss"], loss="loss", optimizer=optimizer)
    run(prepared, {})
    assert read(prepared, "w").tolist() == [6 - gradient]
    assert [read(prepared, name).tolist() for name in ("roi", "scales", "three")] == [[0, 1], [2], 3]


def test_an_offline_session_saves_its_initial_weights(tmp_path):
    builder, loss = linear_model(np.float32([8]))
    device = popart.DeviceManager().createOfflineIPUDevice({"tilesPerIPU": 4})
    offline = session(builder, [loss], loss=loss, device=device)
    offline.prepareDevice()
    offline.modelToHost(tmp_path / "saved.onnx")
    assert run(ready(tmp_path / "saved.onnx", [loss]), {"x": np.float32([2])})[loss] == 16
