"""Each operator of aiGraphcore against NumPy, and its gradient against finite differences of that in float64."""

import itertools
import math
import re

import numpy as np
import pytest

import popart
from popart import ReductionType, ScatterReduction
from popart_support import ipu_model, options, parallel, randn, ready, refused, run


def ints(values, dtype=np.int32):
    return np.array(values, dtype)


def floats(values):
    return np.array(values, np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def evaluate(method, inputs, *args, opts=None, **kwargs):
    builder = popart.Builder()
    ids = [builder.addInputTensor(popart.TensorInfo(each)) for each in inputs]
    outputs = getattr(builder.aiGraphcore, method)(ids, *args, **kwargs)
    names = [outputs] if isinstance(outputs, str) else outputs
    anchors = run(ready(builder, names, opts=opts), dict(zip(ids, inputs, strict=True)))
    return anchors[outputs] if isinstance(outputs, str) else [anchors[name] for name in names]


def numeric_gradient(function, inputs, index):
    inputs = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in inputs]
    gradient, step = np.zeros(inputs[index].shape), 1e-6
    for position in np.ndindex(gradient.shape):
        values = []
        for offset in (step, -2 * step, step):
            inputs[index][position] += offset
            values.append(function(*inputs))
        gradient[position] = (values[0] - values[1]) / (2 * step)
    return gradient


def group_norm(x, gamma, beta, groups=2):
    grouped = x.reshape(x.shape[0], groups, -1)
    whitened = (grouped - grouped.mean(-1, keepdims=True)) / np.sqrt(grouped.var(-1, keepdims=True) + 1e-5)
    return whitened.reshape(x.shape) * gamma[:, None] + beta[:, None]


def with_window(combine):
    def reference(x, index, window=0):
        result = x.copy()
        place = np.s_[index[0] : index[0] + 2, index[1] : index[1] + 3]
        result[place] = combine(x[place], window)
        return result

    return reference


def scattered(ufunc, untouched):
    def reference(source, index, initial=None):
        result = np.full((source.shape[0], 4), float(untouched)) if initial is None else initial.copy()
        for row, slot in np.ndindex(result.shape):
            values = list(source[row][np.broadcast_to(index, source.shape)[row] == slot])
            if values:
                result[row, slot] = ufunc.reduce(values + ([] if initial is None else [initial[row, slot]]))
        return result

    return reference


def ctc(log_probabilities, targets, input_lengths, target_lengths):
    """Sums over every path, by the definition."""
    losses = []
    for n, steps in enumerate(input_lengths):
        total = 0
        for path in itertools.product(range(log_probabilities.shape[2]), repeat=steps):
            if [symbol for symbol, _ in itertools.groupby(path) if symbol] == list(targets[n, : target_lengths[n]]):
                total += np.exp(log_probabilities[range(steps), n, path].sum())
        losses.append(-np.log(total) / target_lengths[n])
    return np.mean(losses)


def lstm(x, weights, biases, state):
    (hidden, cell), outputs = state, []
    for step in x:
        forget, keep, candidate, output = np.concatenate([step, hidden], 1) @ weights + biases[:, None]
        cell = sigmoid(forget) * cell + sigmoid(keep) * np.tanh(candidate)
        hidden = sigmoid(output) * np.tanh(cell)
        outputs.append(hidden)
    return np.stack(outputs)


def sequence_slice(source, destination, *_):
    return np.concatenate([source[3:4], destination[1:2], source[0:2], destination[4:]])


X, Y = randn(3, 5), randn(3, 5, seed=1)
P, LABELS = softmax(X), ints([4, 0, 2])
PICKED = np.s_[range(3), LABELS]
OFFSETS, WINDOW = ints([1, 2], np.uint32), {"axes": [0, 1], "sizes": [2, 3]}
SLOTS = ints([[0, 0, 3, 1, 3], [1, 1, 1, 1, 1], [3, 2, 1, 0, 0]])
CTC_INPUTS = [np.log(softmax(randn(4, 2, 3))), ints([[1, 1], [2, 0]]), ints([4, 3]), ints([2, 1])]

DIFFERENTIABLE = [
    ("scale", [X], {"scale": -1.5}, lambda x: -1.5 * x),
    ("scaledadd", [X, Y], {"scale0": 2, "scale1": -3}, lambda a, b: 2 * a - 3 * b),
    ("scaledadd", [X, Y, floats(0.5), floats(4)], {}, lambda a, b, s, t: s * a + t * b),
    ("gelu", [X], {}, lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))),
    ("geluerf", [X], {}, lambda x: 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))),
    ("swish", [X], {}, lambda x: x * sigmoid(x)),
    ("expm1", [X], {}, np.expm1),
    ("log1p", [P], {}, np.log1p),
    ("atan2", [X, Y], {}, np.arctan2),
    ("fmod", [X, Y], {}, np.fmod),
    ("remainder", [X, Y], {}, np.remainder),
    ("nop", [X], {}, lambda x: x),
    ("tensorremap", [X], {}, lambda x: x),
    ("identityloss", [X], {}, np.mean),
    ("identityloss", [X], {"reduction": ReductionType.Sum}, np.sum),
    ("l1loss", [X], {"lambda": 0.25}, lambda x: 0.25 * np.abs(x).mean()),
    ("l1loss", [X], {"lambda": 2, "reduction": ReductionType.NoReduction}, lambda x: 2 * np.abs(x)),
    ("nllloss", [P, LABELS], {}, lambda p, _: -np.log(p[PICKED]).mean()),
    ("nllloss", [P, LABELS], {"ignoreIndex": 0}, lambda p, _: -np.log(p[PICKED][[0, 2]]).mean()),
    (
        "nllloss",
        [X, LABELS.astype(np.uint32)],
        {"reduction": ReductionType.NoReduction, "inputIsLogProbability": True},
        lambda x, _: -x[PICKED],
    ),
    ("ctcloss", CTC_INPUTS, {}, ctc),
    ("groupnormalization", [randn(2, 4, 3), randn(4), randn(4, seed=1)], {"num_groups": 2}, group_norm),
    ("dynamicslice", [X, OFFSETS], WINDOW, lambda x, _: x[1:3, 2:5]),
    ("dynamicupdate", [X, OFFSETS, randn(2, 3)], WINDOW, with_window(lambda old, new: new)),
    ("dynamicadd", [X, OFFSETS, randn(2, 3)], WINDOW, with_window(np.add)),
    ("dynamiczero", [X, OFFSETS], WINDOW, with_window(np.multiply)),
    ("subsample", [X], {"strides": [2, 3]}, lambda x: x[::2, ::3]),
    ("reverse", [X], {"dimensions": [1]}, lambda x: x[:, ::-1]),
    ("slice", [X], {"ends": [4], "starts": [1], "axes": [1]}, lambda x: x[:, 1:4]),
    ("sort", [X], {"axis": 0, "descending": 1}, lambda x: -np.sort(-x, 0)),
    ("reducemedian", [randn(2, 3, 2)], {"axes": [0, 2], "keepdims": 0}, lambda x: np.sort(np.hstack(x))[:, 1]),
    ("scatterreduce", [X, SLOTS], {"axis_size": 4}, scattered(np.add, 0)),
    ("scatterreduce", [X, SLOTS[0], randn(3, 4)], {"axis_size": 4, "axis": 1}, scattered(np.add, 0)),
    ("scatterreduce", [X, SLOTS], {"axis_size": 4, "reduction": ScatterReduction.Max}, scattered(np.maximum, 0)),
    ("scatterreduce", [X, SLOTS], {"axis_size": 4, "reduction": ScatterReduction.Min}, scattered(np.minimum, 0)),
    ("scatterreduce", [X, SLOTS], {"axis_size": 4, "reduction": ScatterReduction.Mul}, scattered(np.multiply, 1)),
    ("groupedscatterreduce", [X, SLOTS], {"axis_size": 4, "axis": 1, "group_size": 3}, scattered(np.add, 0)),
    (
        "groupedgather",
        [randn(3, 2, 4), SLOTS],
        {"axis": 2, "group_size": 3},
        lambda x, index: np.stack([x[group][:, index[group]] for group in range(3)]),
    ),
    ("sequenceslice", [randn(4, 2), randn(5, 2), ints([2, 1]), ints([0, 3]), ints([2, 0])], {}, sequence_slice),
    ("lstm", [randn(3, 2, 2), randn(4, 5, 3), randn(4, 3), randn(2, 2, 3)], {}, lstm),
    (
        "splineweighting",
        [randn(3, 2), randn(4, 2, 3), Y, SLOTS],
        {},
        lambda x, weights, basis, index: np.einsum("ei,es,esio->eo", x, basis, weights[index]),
    ),
]


@pytest.mark.parametrize(
    ("method", "inputs", "kwargs", "reference"), DIFFERENTIABLE, ids=[c[0] for c in DIFFERENTIABLE]
)
def test_values_and_gradients(method, inputs, kwargs, reference):
    builder = popart.Builder()
    ids = [builder.addInputTensor(popart.TensorInfo(each)) for each in inputs]
    result = getattr(builder.aiGraphcore, method)(ids, **kwargs)
    result = result if isinstance(result, str) else result[0]
    expected = np.asarray(reference(*inputs))
    weights = randn(*expected.shape, seed=7)
    weighted = builder.aiOnnx.mul([result, builder.aiOnnx.constant(weights)])
    loss = builder.aiGraphcore.identityloss([weighted], ReductionType.Sum)
    gradients = {i: "Gradient___" + name for i, name in enumerate(ids) if inputs[i].dtype.kind == "f"}

    anchors = run(ready(builder, [result, *gradients.values()], loss=loss), dict(zip(ids, inputs, strict=True)))

    assert builder.getTensorShape(result) == list(expected.shape)
    np.testing.assert_allclose(anchors[result], expected, rtol=1e-5, atol=1e-6)
    for index, name in gradients.items():
        numeric = numeric_gradient(lambda *values: np.sum(reference(*values) * weights), inputs, index)
        np.testing.assert_allclose(anchors[name], numeric, rtol=1e-4, atol=1e-5)


HALVES = floats([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5])
A, B = ints([12, -7, 5]), ints([10, 3, -3])


@pytest.mark.parametrize(
    ("method", "inputs", "args", "expected"),
    [
        ("round", [HALVES], [], [-3, -1, 0, 1, 2, 3]),
        ("nearbyint", [HALVES], [], [-2, 0, 0, 0, 2, 2]),
        ("fmod", [A, B], [], [2, -1, 2]),
        ("remainder", [A, B], [], [2, 2, -1]),
        ("incrementmod", [ints([0, 3, 4])], [2, 5], [2, 0, 1]),
        ("scale", [A], [0.5], [6, -3, 2]),
        ("bitwisenot", [A], [], ~A),
        ("bitwiseand", [A, B], [], A & B),
        ("bitwiseor", [A, B], [], A | B),
        ("bitwisexor", [A, B], [], A ^ B),
        ("bitwisexnor", [A, B], [], ~(A ^ B)),
        ("bucketize", [floats([0, 1, 2, 9]), floats([1, 3])], [0], [0, 0, 1, 2]),
        ("bucketize", [floats([0, 1, 2, 9]), floats([1, 3])], [1], [0, 1, 1, 2]),
        ("dynamicslice", [A, ints([2])], [[0], [2]], [5, 12]),
        ("depthtospace", [ints([1, 2, 3, 4]).reshape(1, 4, 1, 1)], [2, "DCR"], [[[[1, 2], [3, 4]]]]),
        (
            "normalize_image",
            [ints([[2, 4, 6]], np.uint8), floats([1, 0, 1]), floats([5, 6, 7])],
            [0.5],
            [[0, 12, 14, 0]],
        ),
        ("nllloss", [floats([[0, 1]]), ints([0])], [], -np.log(np.float32(1e-7))),
        ("nllloss", [np.array([[0, 1]], np.float16), ints([0])], [], np.float16(-math.log(6.104e-5))),
        ("nllloss", [floats([[0.5, 0.5]]), ints([-100])], [ReductionType.Mean, -100], 0),
    ],
)
def test_values(method, inputs, args, expected):
    np.testing.assert_allclose(evaluate(method, inputs, *args), expected, rtol=1e-6)


def test_second_results():
    assert evaluate("sort", [floats([3, 1, 2])])[1].tolist() == [1, 2, 0]
    assert evaluate("reducemedian", [floats([[4, 1], [2, 3]])])[1].tolist() == [[2]]
    x, ones = floats([[1, 3, 0, 8]]), floats([1, 1, 1, 1])
    _, mean, inverse_deviation = evaluate("groupnormalization", [x, ones, ones], 2, 0.0)
    assert (mean.tolist(), inverse_deviation.tolist()) == ([2, 4], [1, 0.25])
    strided = evaluate(
        "groupnormalization", [x, ones, ones], 2, 0.0, opts=options(groupNormStridedChannelGrouping=True)
    )
    assert (strided[0].tolist(), strided[1].tolist()) == ([[2, 0, 0, 2]], [0.5, 5.5])


def test_spline_basis():
    # The knots are 0.25 * (5 - 1) = 1 on the open axis, and 0.875 * 4 = 3.5 on the closed one, which wraps.
    basis, indices = evaluate("splinebasis", [floats([[0.25, 0.875]]), ints([5, 4]), ints([1, 0], np.uint8)], 1)
    assert (basis.tolist(), indices.tolist()) == ([[0.5, 0, 0.5, 0]], [[16, 17, 1, 2]])
    for degree in (2, 3):
        basis, _ = evaluate("splinebasis", [P, ints([6] * 5), ints([1] * 5, np.uint8)], degree)
        np.testing.assert_allclose(basis.sum(1), 1, rtol=1e-5)


def test_multiconv_gives_each_convolution_its_own_settings():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [1, 1, 4])
    w, bias = (builder.addInitializedInputTensor(floats(each)) for each in ([[[1, 10]]], [100]))
    outputs = builder.aiGraphcore.multiconv([[x, w], [x, w, bias]], pads=[[1, 0], []], strides=[[1], [2]])
    anchors = run(ready(builder, outputs), {x: floats([1, 2, 3, 4])})
    assert [anchors[name].ravel().tolist() for name in outputs] == [[10, 21, 32, 43], [121, 143]]


def test_init_and_reshape():
    builder = popart.Builder()
    zeros = builder.aiGraphcore.init([2, 3], popart.DataType.FLOAT16, popart.InitType.Zero, "zeros")
    x = builder.addInputTensor("FLOAT16", [2, 3])
    y = builder.aiGraphcore.reshape(builder.aiOnnx.add([zeros, x]), [0, -1, 1])
    result = run(ready(builder, [y]), {x: np.ones((2, 3), np.float16)})[y]
    assert (result.shape, result.sum()) == ((2, 3, 1), 6)


def test_detach_stops_the_gradient():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", X.shape)
    product = builder.aiOnnx.mul([x, builder.aiGraphcore.detach([x])])
    loss = builder.aiGraphcore.identityloss([product], ReductionType.Sum)
    np.testing.assert_array_equal(run(ready(builder, ["Gradient___input"], loss=loss), {x: X})["Gradient___input"], X)


@pytest.mark.parametrize("fused", [True, False])
def test_the_softmax_pattern_ignores_the_softmax_axis(fused):
    builder = popart.Builder()
    x, labels = builder.addInputTensor("FLOAT", [1, 3, 5]), builder.addInputTensor("INT32", [1, 3])
    loss = builder.aiGraphcore.nllloss([builder.aiOnnx.softmax([x], axis=1), labels], ReductionType.Sum)
    patterns = popart.Patterns().enablePattern("SoftmaxGradDirect", fused)
    anchors = run(ready(builder, ["Gradient___input"], loss=loss, patterns=patterns), {x: X, labels: LABELS})
    probabilities = softmax(X.ravel()).reshape(X.shape)  # All three labels share one softmax.
    expected = (1 if fused else 3) * probabilities - np.eye(5)[LABELS]
    np.testing.assert_allclose(anchors["Gradient___input"][0], expected, atol=1e-6)


def test_labels_must_match_the_probabilities():
    with refused("The label tensor ("):
        evaluate("nllloss", [P, ints([1, 2])])


def test_printtensor_prints_the_value_and_the_gradient(capfd):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [1])
    loss = builder.aiGraphcore.l1loss([builder.aiGraphcore.printtensor([x], title="seen")], 7)
    run(ready(builder, ["Gradient___input"], loss=loss), {x: floats([42])})
    value, gradient = capfd.readouterr().err.splitlines()
    assert re.match(r"seen\b.*\b42\b", value)
    assert re.match(r"Gradient___seen\b.*\b7\b", gradient)


def test_shaped_dropout_shares_its_mask_and_is_off_in_inference():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [400, 3])
    y = builder.aiGraphcore.shapeddropout([x], [400, 1], 0.75)
    loss, ones = builder.aiGraphcore.identityloss([y], ReductionType.Sum), np.ones((400, 3), np.float32)
    anchors = run(ready(builder, [y, "Gradient___input"], loss=loss), {x: ones})
    assert {tuple(row) for row in anchors[y]} == {(0, 0, 0), (4, 4, 4)}
    assert 0.7 < anchors[y].mean() < 1.3
    np.testing.assert_array_equal(anchors["Gradient___input"], anchors[y])
    np.testing.assert_array_equal(run(ready(builder, [y]), {x: ones})[y], ones)


@pytest.mark.parametrize(
    ("method", "kwargs", "expected"),
    [
        ("replicatedallreduce", {}, [[15, 15]] * 4),
        ("replicatedallreduce", {"collectiveOperator": popart.CollectiveOperator.Mean}, [[3.75, 3.75]] * 4),
        (
            "replicatedallreduce",
            {"commGroup": popart.CommGroup(popart.CommGroupType.Orthogonal, 2)},
            [[5, 5], [10, 10]] * 2,
        ),
        ("replicatedreducescatter", {"commGroup": [1, 2]}, [[3], [3], [12], [12]]),
        ("replicatedreducescatter", {}, [[15], [15], [0], [0]]),
    ],
)
def test_collectives(method, kwargs, expected):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [2])
    y = getattr(builder.aiGraphcore, method)([x], **kwargs)
    prepared = ready(builder, [y], device=ipu_model(4), opts=parallel(replicas=4))
    assert run(prepared, {x: floats([1, 1, 2, 2, 4, 4, 8, 8])})[y].tolist() == expected


@pytest.mark.parametrize(("opset", "variance"), [("aiOnnx", 1), ("aiGraphcore", 2)])
def test_training_tracks_batch_statistics(opset, variance):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [2, 1])
    parameters = [builder.addInitializedInputTensor(floats([value])) for value in (1, 0, 10, 20)]
    y, *_ = getattr(builder, opset).batchnormalization([x, *parameters], 5, momentum=0.5)
    anchors = run(ready(builder, parameters[2:], loss=builder.aiGraphcore.l1loss([y], 1)), {x: floats([1, 3])})
    assert [anchors[name].item() for name in parameters[2:]] == [5 + 2 / 2, 10 + variance / 2]


def test_printtensor_runs_even_if_nothing_uses_its_result(capfd):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [1], "x")
    builder.aiGraphcore.printtensor([x])
    run(ready(builder, [builder.aiOnnx.neg([x])]), {x: floats([42])})
    assert re.match(r"x\b.*\b42\b", capfd.readouterr().err)
