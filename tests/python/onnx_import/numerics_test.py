"""Answers worked out by hand, for the places where other tools are known to go wrong or cannot run."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto

from onnx_import.support import DEVICES, Known, evaluate, f32, parse, prepare, run, single
from tilestep import _core

pytestmark = pytest.mark.parametrize("device", DEVICES)
INT64 = np.iinfo(np.int64)


@pytest.mark.parametrize(("opset", "share"), [(6, 0.25), (11, 0.25), (13, 0.5)])
def test_softmax_spans_the_trailing_axes_before_opset_13(device, opset, share):
    zeros = np.zeros((1, 2, 2), np.float32)
    assert_array_equal(evaluate("Softmax", opset, zeros, device=device), np.full(zeros.shape, share))
    assert_allclose(evaluate("LogSoftmax", opset, zeros, device=device), np.full(zeros.shape, np.log(share)), 1e-6)
    assert evaluate("Hardmax", opset, zeros, device=device).sum() == 4 * share


@pytest.mark.parametrize("opset", [6, 7, 9, 14, 15])
def test_batch_normalization_with_one_output_uses_the_given_statistics(device, opset):
    operands = f32([[1], [3]]), f32([1]), f32([0]), f32([0]), f32([1])
    assert_array_equal(evaluate("BatchNormalization", opset, *operands, epsilon=0.0, device=device), [[1], [3]])


def test_batch_normalization_with_five_outputs_trains(device):
    model, feeds = single(
        "BatchNormalization",
        9,
        f32([[1], [5]]),
        f32([3]),
        f32([1]),
        f32([1]),
        f32([2]),
        outputs=5,
        epsilon=0.0,
        momentum=0.75,
    )
    results = prepare(model, device).run(feeds)
    assert [y.tolist() for y in results] == [[[-2], [4]], [1.5], [2.5], [3], [4]]


def test_group_normalization_scales_groups_before_opset_21(device):
    y = evaluate(
        "GroupNormalization",
        18,
        f32([[1, 3, 0, 4]]),
        f32([2, 3]),
        f32([0, 10]),
        num_groups=2,
        epsilon=0.0,
        device=device,
    )
    assert_array_equal(y, [[-2, 2, 7, 13]])


def test_a_cast_through_float16_rounds(device):
    model = parse("g (float[3] x) => (float[3] y) { h = Cast<to=10>(x) y = Cast<to=1>(h) }")
    assert_array_equal(run(model, f32([1e-12, 70000, 2049]), device=device)[0], [0, np.inf, 2048])


@pytest.mark.parametrize(
    ("name", "dtype", "big"), [("float16", np.float16, 2048), ("bfloat16", ml_dtypes.bfloat16, 256)]
)
def test_every_node_rounds_its_result_and_does_so_once(device, name, dtype, big):
    model = parse(f"g ({name} a, {name} b) => ({name} y, {name} z) {{ s = Add(a, b) y = Sub(s, a) z = Sum(a, b, b) }}")
    assert [float(y) for y in run(model, np.array(big, dtype), np.array(1, dtype), device=device)] == [0, big + 2]


def test_float16_intermediates_do_not_overflow(device):
    x = np.float16([[-40000, 40000]])
    assert_array_equal(evaluate("LayerNormalization", 17, x, np.float16([1, 1]), device=device), [[-1, 1]])
    assert_array_equal(evaluate("ReduceMean", 13, np.abs(x), device=device), [[40000]])
    assert_array_equal(evaluate("ReduceL2", 13, np.float16([300, 400]), device=device), [500])
    assert_array_equal(evaluate("AveragePool", 11, np.abs(x)[None], kernel_shape=[2], device=device), [[[40000]]])


def test_normalization_does_not_cancel_far_from_zero(device):
    assert_array_equal(
        evaluate("LayerNormalization", 17, f32([1e6 - 1, 1e6 + 1]), f32([1, 1]), epsilon=0.0, device=device), [-1, 1]
    )


@pytest.mark.parametrize(("mode", "sums"), [("SAME_UPPER", [3, 5, 7, 4]), ("SAME_LOWER", [1, 3, 5, 7])])
def test_auto_pad_puts_the_odd_element_on_its_side(device, mode, sums):
    x = f32([[[1, 2, 3, 4]]])
    assert_array_equal(evaluate("Conv", 11, x, f32([[[1, 1]]]), auto_pad=mode, device=device), [[sums]])
    means = evaluate("AveragePool", 11, x, kernel_shape=[2], count_include_pad=1, auto_pad=mode, device=device)
    assert_array_equal(2 * means, [[sums]])


def test_auto_pad_allows_for_dilation(device):
    y = evaluate(
        "Conv", 11, f32([[[1, 2, 3, 4]]]), f32([[[1, 10]]]), auto_pad="SAME_UPPER", dilations=[3], device=device
    )
    assert_array_equal(y, [[[30, 41, 2, 3]]])


def test_integer_division_truncates_and_never_traps(device):
    a, b = np.array([-7, 7, INT64.min, 5]), np.array([2, -2, -1, 0])
    assert_array_equal(evaluate("Div", 14, a, b, device=device), [-3, -3, INT64.min, 0])
    assert_array_equal(evaluate("Mod", 13, a, b, device=device), [1, -1, 0, 0])
    assert_array_equal(evaluate("Mod", 13, a, b, fmod=1, device=device), [-1, 1, 0, 0])


def test_int64_keeps_every_bit(device):
    x = np.array([INT64.max - 1, INT64.max, INT64.max - 2])
    assert evaluate("ArgMax", 13, x, keepdims=0, device=device) == 1
    assert evaluate("ReduceMin", 13, x, keepdims=0, device=device) == INT64.max - 2
    assert_array_equal(
        evaluate("Range", 11, Known(INT64.min), Known(INT64.max), Known(INT64.max), device=device),
        [INT64.min, -1, INT64.max - 1],
    )


def test_nan_is_the_extreme(device):
    x = f32([1, np.nan, 3, np.nan])
    assert evaluate("ArgMax", 13, x, keepdims=0, device=device) == 1
    assert evaluate("ArgMin", 13, x, keepdims=0, select_last_index=1, device=device) == 3
    assert_array_equal(evaluate("Relu", 14, x, device=device), x)
    assert_array_equal(evaluate("MaxPool", 12, x[None, None], kernel_shape=[2], device=device), [[[np.nan] * 3]])


def test_log_sum_exp_takes_infinities(device):
    x = f32([[-np.inf, -np.inf], [np.inf, 0], [-np.inf, 2]])
    assert_array_equal(evaluate("ReduceLogSumExp", 13, x, axes=[1], keepdims=0, device=device), [-np.inf, np.inf, 2])


def test_opset_6_broadcasts_from_an_axis(device):
    a, b = np.zeros((2, 2), np.float32), f32([1, 2])
    assert_array_equal(evaluate("Add", 6, a, b, broadcast=1, axis=0, device=device), [[1, 1], [2, 2]])
    assert_array_equal(evaluate("Add", 6, a, b, broadcast=1, device=device), [[1, 2], [1, 2]])
    with pytest.raises(_core.Error, match="without `broadcast`"):
        evaluate("Add", 6, a, b, device=device)


@pytest.mark.parametrize(("opset", "infinity"), [(19, np.nan), (24, 240)])
def test_casts_to_float8_saturate_as_their_opset_says(device, opset, infinity):
    y = evaluate("Cast", opset, f32([1e6, np.inf]), to=TensorProto.FLOAT8E4M3FNUZ, device=device)
    assert_array_equal(y.astype(np.float32), [240, infinity])


def test_reflection_can_be_wider_than_the_tensor(device):
    assert_array_equal(
        evaluate("Pad", 18, f32([1, 2, 3]), Known([5, 0]), mode="reflect", device=device), [2, 1, 2, 3, 2, 1, 2, 3]
    )


@pytest.mark.parametrize("index", [3, -4])
@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
def test_an_index_out_of_range_is_an_error(device, op, index):
    indices = np.array([index] if op == "Gather" else [[0, index]])
    updates = {"ScatterElements": [f32([[1, 1]])], "ScatterND": [f32([1])]}.get(op, [])
    with pytest.raises(_core.Error, match=f"(?s){op}.*index|index.*{op}"):
        evaluate(op, 18, np.zeros((3, 3), np.float32), indices, *updates, device=device)


@pytest.mark.parametrize("length", [521, 1200])
def test_long_fourier_transforms_match_numpy(device, length):
    x = np.random.default_rng(0).normal(size=(2, length, 2)).astype(np.float32)
    y = evaluate("DFT", 17, x, device=device)
    assert_allclose(y @ [1, 1j], np.fft.fft(x @ [1, 1j]), atol=1e-4)


def test_random_draws_have_their_distributions(device):
    count = 20000
    uniform = evaluate("RandomUniform", 18, shape=[count], low=2.0, high=4.0, device=device)
    normal = evaluate("RandomNormal", 18, shape=[count], mean=5.0, scale=2.0, device=device)
    coins = evaluate("Bernoulli", 18, np.full(count, 0.2, np.float32), device=device)
    classes = evaluate("Multinomial", 18, f32([[0, -np.inf, np.log(3)]]), sample_size=count, device=device)
    assert 2 <= uniform.min() < uniform.max() <= 4
    assert_allclose([uniform.mean(), uniform.std(), normal.mean(), normal.std()], [3, 3**-0.5, 5, 2], atol=0.05)
    assert_allclose([coins.mean(), *np.bincount(classes[0]) / count], [0.2, 0.25, 0, 0.75], atol=0.015)


def test_dropout_scales_what_it_keeps(device):
    model, feeds = single("Dropout", 13, np.ones(20000, np.float32), f32(0.75), np.array(True), outputs=2)
    y, mask = prepare(model, device).run(feeds)
    assert_array_equal(y, 4 * mask)
    assert mask.mean() == pytest.approx(0.25, abs=0.015)


def test_random_nodes_are_independent_unless_they_share_a_seed(device):
    model = parse("""g () => (float[8] a, float[8] b, float[8] c, float[8] d) {
        a = RandomUniform<shape=[8]>() b = RandomUniform<shape=[8]>()
        c = RandomUniform<shape=[8], seed=1.0>() d = RandomUniform<shape=[8], seed=1.0>() }""")
    a, b, c, d = run(model, device=device)
    assert len({*a, *b, *c}) == 24
    assert_array_equal(c, d)
