"""Where PopART reads a model otherwise than ONNX does, and the operators that only it has."""

import itertools

import numpy as np
import onnx
import pytest

import popart
import tilestep
from popart_support import cpu, ipu_model, linear_model, options, parallel, read, ready, refused, run, session

f32, f16 = np.float32, np.float16


def built(make, *arrays, opset=11):
    builder = popart.Builder(opsets={"ai.onnx": opset, "ai.graphcore": 1})
    outputs = make(builder, [builder.addInitializedInputTensor(array) for array in arrays])
    return builder, [outputs] if isinstance(outputs, str) else outputs


@pytest.fixture(params=[cpu, ipu_model])
def infer(request):
    def results(make, *arrays, opset=11):
        builder, outputs = built(make, *arrays, opset=opset)
        anchors = run(ready(builder, outputs, device=request.param(), opts=options(constantWeights=False)), {})
        return [anchors[name] for name in outputs]

    return results


def resize(scale, **attributes):
    def make(builder, inputs):
        roi = [builder.aiOnnx.constant(f32([]))] * (builder.aiOnnx.version > 10)
        return builder.aiOnnx.resize([*inputs, *roi, builder.aiOnnx.constant(f32([scale]))], **attributes)

    return make


@pytest.mark.parametrize(
    ("opset", "make", "arrays", "in_popart", "in_onnx"),
    [
        (11, lambda b, x: b.aiOnnx.reducel1(x, axes=[]), [f32([-1, 2])], [1, 2], [3]),
        (10, resize(0.6), [f32([0, 1, 2, 3, 4])], [0, 1, 3], [0, 2, 4]),
        (10, resize(2, mode="linear"), [f32([4, 8])], [4, 5, 7, 8], [4, 6, 8, 8]),
        (
            11,
            lambda b, x: b.aiOnnx.convtranspose(x, output_shape=[2]),
            [f32([[[1, 3]]]), f32([[[1, 10]]])],
            [1, 13],
            [13, 30],
        ),
    ],
)
def test_an_onnx_session_keeps_onnxs_meaning(infer, opset, make, arrays, in_popart, in_onnx):
    assert infer(make, *arrays, opset=opset)[0].ravel().tolist() == in_popart
    builder, (output,) = built(make, *arrays, opset=opset)
    builder.addOutputTensor(output)
    assert tilestep.Session(builder.getModelProto(), backend="interp").run()[output].ravel().tolist() == in_onnx


@pytest.mark.parametrize(
    ("make", "arrays", "expected"),
    [
        (lambda b, x: b.aiOnnx.mul(x), [f16([3, 5]), f32([[2]])], f16([[6, 10]])),
        (lambda b, x: b.aiOnnx.clip(x), [f16([3, 9]), f32(4), f32(8)], f16([4, 8])),
        (lambda b, x: b.aiOnnx.scatterelements(x), [f32([0, 0, 0]), np.int32([2]), f32([7, 9])], f32([0, 0, 7])),
        (resize(0.6, nearest_mode="pytorch"), [f32([0, 1, 2, 3, 4])], f32([0, 1, 3])),
        (lambda b, x: b.aiGraphcore.bucketize(x), [f32([np.nan, 0, 3, 9]), f32([1, 5, 2])], np.int32([3, 0, 1, 3])),
        (lambda b, x: b.reshape_const(b.aiOnnx, x, [1.0, 2.0]), [f32([1, 2])], f32([[1, 2]])),
        (
            lambda b, x: b.customOp("AttentionMask", 1, "ai.graphcore", x, {"dataType": "FLOAT"}),
            [np.uint32([[1, 31]]), np.zeros((1, 3, 2, 2), f32)],
            f32([[[[0, -10000], [-10000, 0]]]]),
        ),
    ],
)
def test_what_only_popart_accepts(infer, make, arrays, expected):
    np.testing.assert_array_equal(infer(make, *arrays)[0], expected, strict=True)


def test_beam_search_finds_the_labels_that_all_paths_add_up_to(infer):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(3), 4)
    totals = {}
    for path in itertools.product(range(3), repeat=4):
        label = tuple(symbol for symbol, _ in itertools.groupby(path) if symbol)
        totals[label] = totals.get(label, 0) + probabilities[range(4), path].prod()
    best = sorted(totals, key=totals.get, reverse=True)[:3]
    arrays = np.log(f32(probabilities))[:, None], np.uint32([4])
    scores, lengths, labels = infer(lambda b, x: b.aiGraphcore.ctcbeamsearchdecoder(x, 0, 32, 3), *arrays)
    assert [tuple(label[:length]) for label, length in zip(labels[0], lengths[0], strict=True)] == best
    np.testing.assert_allclose(np.exp(scores[0]), [totals[label] for label in best], rtol=1e-5)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_packed_block_sees_each_sequence_padded(infer, batch):
    def running_totals(builder, inputs):
        body = builder.createSubgraphBuilder()
        body.addOutputTensor(body.aiOnnx.cumsum([body.addUntypedInputTensor(), body.aiOnnx.constant(np.int32(1))]))
        return builder.aiGraphcore.packedDataBlock([*inputs, *inputs[1:]], [3], 6, batch, body)

    (totals,) = infer(running_totals, f32([1, 2, 3, 4, 5, 6]), np.uint32([0, 1, 4]), np.uint32([1, 3, 2]))
    assert totals.tolist() == [1, 2, 5, 9, 5, 11]


@pytest.mark.parametrize("device", [cpu, ipu_model])
def test_a_variable_that_the_model_overwrites_keeps_its_value_between_runs(device):
    builder, loss = linear_model(f32([1]))
    count = builder.addInitializedInputTensor(np.int32([1]))
    doubled = builder.aiGraphcore.copyvarupdate([count, builder.aiOnnx.add([count, count])])
    prepared = ready(builder, [doubled], loss=loss, device=device())
    assert [run(prepared, {"x": f32([1])})[doubled] for _ in range(3)] == [2, 4, 8]


@pytest.mark.parametrize(
    ("formatting", "expected"),
    [
        ({"digits": 3}, "t: [[0.50 1.50 2.50]\n [3.50 4.50 5.50]]\n"),
        ({"digits": 0, "summariseThreshold": 4, "edgeItems": 1}, "t: [[0.5 ... 2.5]\n [3.5 ... 5.5]]\n"),
        (
            {"digits": 0, "separator": ",", "openBracket": "(", "closeBracket": ")"},
            "t: ((0.5,1.5,2.5),\n (3.5,4.5,5.5))\n",
        ),
    ],
)
def test_printing_obeys_its_format(infer, formatting, expected, capfd):
    infer(lambda b, x: b.aiGraphcore.printtensor(x, title="t", **formatting), f32([[0, 1, 2], [3, 4, 5]]) + 0.5)
    assert capfd.readouterr().err == expected


def test_a_collectives_own_group_comes_before_that_of_its_block():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [1], "x")
    with builder.commGroup(popart.CommGroupType.Consecutive, 2):
        across = popart.CommGroup(popart.CommGroupType.Orthogonal, 2)
        sums = [builder.aiGraphcore.replicatedallreduce([x], commGroup=group) for group in (None, across)]
    anchors = run(ready(builder, sums, opts=parallel(replicas=4), device=ipu_model(4)), {x: f32([1, 2, 4, 8])})
    assert [anchors[name].ravel().tolist() for name in sums] == [[3, 3, 12, 12], [5, 10, 5, 10]]


def test_the_scalars_of_sgd_follow_a_new_optimizer():
    def sgd(rate):
        return popart.SGD(
            {"defaultLearningRate": (rate, False), "defaultWeightDecay": (0.5, True), "lossScaling": (8, True)}
        )

    builder, loss = linear_model(f32([1]))
    names = ["scaledLearningRate0___default___FLOAT", "weightDecayScaleFactor0___default___FLOAT"]
    prepared = ready(builder, names, loss=loss, optimizer=sgd(1), device=ipu_model())
    prepared.updateOptimizerFromHost(sgd(0.5))
    assert [run(prepared, {"x": f32([1])})[name] for name in names] == [0.0625, 0.75]


@pytest.mark.parametrize("resets", [False, True])
def test_a_separate_velocity_resumes_from_its_name_in_0_1_0(resets):
    builder, loss = linear_model(f32([8]))
    saved = onnx.load_from_string(builder.getModelProto())
    saved.graph.initializer.append(onnx.numpy_helper.from_array(f32([4]), "Accl___w"))
    values = {"defaultLearningRate": (1, True), "defaultMomentum": (0.5, True)}
    separate = popart.SGD(values, accumulatorAndMomentum=popart.SGDAccumulatorAndMomentum.Separate)
    prepared = ready(builder if resets else saved.SerializeToString(), [loss], loss=loss, optimizer=separate)
    if resets:
        prepared.resetHostWeights(saved.SerializeToString())
        prepared.weightsFromHost()
    run(prepared, {"x": f32([1])})
    assert (read(prepared, "Accl1___w"), read(prepared, "w")) == (3, 5)


IMAGE, KERNEL = np.ones((1, 1, 2, 2), f32), np.ones((1, 1, 5, 5), f32)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda b, x: b.aiOnnx.conv(x, kernel_shape=[3, 3]), "kernel_shape, "),
        (lambda b, x: b.aiOnnx.conv(x), "Window parameter values"),
        (lambda b, x: b.aiGraphcore.multiconv([x], dilations=[[1]]), "Length of dilations vector"),
        (lambda b, x: b.aiOnnx.dropout(x[:1], 3), "Dropout has an invalid number of outputs"),
        (lambda b, x: b.aiOnnx.rnn([*x, x[0]], 1, activations=[]), "RNN op only supports 1 activation"),
        (lambda b, x: b.saveInitializersExternally(x, "no/such/folder.bin"), "Cannot save tensors externally"),
    ],
)
def test_the_builder_refuses_at_once(make, message):
    with refused(message):
        built(make, IMAGE, KERNEL)


def test_a_session_refuses_what_popart_does():
    builder, loss = linear_model(f32([1]))
    with refused("Unable to support a buffering depth >1"):
        session(builder, [loss], opts=options(bufferingDepthMap={loss: 2}))
    with refused("Alias zero copy is currently not supported"):
        session(builder, [loss], opts=options(aliasZeroCopy=True))
    with pytest.raises(popart.popart_exception, match="DisableAttnDropoutBwd"):
        session(builder, [loss], patterns=popart.Patterns(["DisableAttnDropoutBwdPattern"]))
    with pytest.raises(popart.poplar_exception, match=r"Unrecognised option 'fast'$"):
        ready(builder, [loss], opts=options(engineOptions={"fast": "true"}))
    with refused(f"PyStepIO has an input for Tensor {loss}"):
        run(ready(builder, [loss]), {"x": f32([1]), loss: f32(1)})
