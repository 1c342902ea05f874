"""Attributes, opsets and edge cases that ONNX's node tests leave out, against ONNX Runtime."""

from itertools import product

import numpy as np
import pytest

from onnx_import.support import DEVICES, Known, assert_same, f32, onnx_runtime, prepare, single

RANDOM = np.random.default_rng(0)
SPECIAL = f32([-np.inf, -1e30, -90, -1, -0.0, 0, 1e-30, 0.5, 1, 90, 1e30, np.inf])
INT64 = np.iinfo(np.int64)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def positive(*shape):
    return RANDOM.uniform(0.5, 2, shape).astype(np.float32)


def between(low, high, *shape, dtype=np.int64):
    return RANDOM.integers(low, high, shape).astype(dtype)


def elementwise():
    for op in [
        "Relu",
        "Sigmoid",
        "Tanh",
        "Softplus",
        "Elu",
        "Selu",
        "LeakyRelu",
        "HardSigmoid",
        "Sign",
        "Round",
        "Erf",
    ]:
        yield single(op, 18, SPECIAL)
        yield single(op, 18, normal(0, 3))
        yield single(op, 18, normal())
    yield single("Mish", 18, SPECIAL[1:-1])
    yield single("Celu", 18, normal(9), alpha=2.0)
    yield single("Shrink", 18, between(-5, 5, 9, dtype=np.int32), lambd=1.5, bias=1.0)
    yield single("Clip", 7, SPECIAL[1:-1], min=-0.5)
    yield single("Clip", 13, between(-9, 9, 8), None, np.int64(3))
    yield single("Clip", 13, normal(8), f32(1), f32(-1))
    yield single("PRelu", 16, normal(2, 3, 4), normal(3, 1))
    for exponent in [2, 3, 0.5, -1, 0]:
        yield single("Pow", 15, positive(7), Known(exponent, np.float32))
    yield single("Pow", 15, normal(3), Known([[2]], np.float32))
    yield single("Pow", 15, between(-4, 5, 9), between(0, 5, 9, dtype=np.int32))
    for fmod in [0, 1]:
        yield single("Mod", 13, between(-20, 20, 30), between(1, 6, 30) * RANDOM.choice([-1, 1], 30), fmod=fmod)
    yield single("Mul", 14, between(2**20, 2**30, 5, dtype=np.int32), between(2**20, 2**30, 5, dtype=np.int32))
    yield single("Max", 13, f32([1, np.nan, 3]), f32([[2], [np.nan]]), f32(0))
    yield single("Mean", 13, normal(3, 1), normal(4), normal(2, 1, 1))
    yield single("Where", 16, normal(3, 1) > 0, between(0, 9, 4), np.int64(INT64.max))
    yield single("Cast", 13, f32([-1.9, -0.0, 0.9, 2.5, np.nan]), to=9)
    yield single("Cast", 13, between(-300, 300, 9), to=3)
    for op, opset, axis in product(["Softmax", "LogSoftmax", "Hardmax"], [11, 13], [0, 1, -1]):
        yield single(op, opset, 30 * normal(2, 3, 4), axis=axis)


def movement():
    x = normal(4, 5, 6)
    for start, end, step in product([0, -2, 3, 99, -99], [INT64.max, INT64.min, 2, -1], [1, 2, -1, -3]):
        if step > 0 or end != INT64.max:  # ONNX Runtime reads that end as "to the start".
            yield single("Slice", 13, x, Known([start]), Known([end]), Known([-2]), Known([step]))
    yield single("Slice", 9, x, starts=[1, -4], ends=[1000, -1])
    for mode, pads in product(["constant", "edge", "reflect", "wrap"], [[0, 2, 1, 1, 0, 3], [0, -1, 2, 0, 2, 0]]):
        yield single("Pad", 19, x, Known(pads), mode=mode)
    yield single("Pad", 18, x, Known([1, -2]), f32(7), Known([-1]))
    yield single("Pad", 10, x, pads=[0, 1, 0, 0, 0, 2], value=1.5)
    yield single("Reshape", 13, normal(2, 0, 3), Known([0, 0, 3, 1]))
    yield single("Reshape", 13, normal(1, 1), Known([], np.int64))
    yield single("Flatten", 13, x, axis=3)
    yield single("Squeeze", 11, normal(1, 3, 1))
    yield single("Unsqueeze", 11, x, axes=[-1, 0])
    yield single("Expand", 13, normal(3, 1), Known([2, 1, 0]))
    yield single("Tile", 13, x, Known([2, 1, 3]))
    yield single("Tile", 13, x, Known([1, 0, 1]))
    yield single("Concat", 13, normal(2, 0), normal(2, 3), axis=-1)
    yield single("Split", 11, x, outputs=3, axis=1, split=[2, 0, 3])
    yield single("Split", 18, x, outputs=2, axis=1, num_outputs=2)
    yield single("Trilu", 14, x, np.int64(-99), upper=1)
    yield single("Range", 11, Known(0, np.float32), Known(1, np.float32), Known(0.125, np.float32))
    yield single("Range", 11, Known(7), Known(-6), Known(-4))
    yield single("Range", 11, Known(7), Known(7), Known(1))


def indexing():
    x = normal(4, 5, 6)
    for indices in [-1, [[0, 1], [2, 3]], [4, 2, 0], [1, 1, 1], [], between(-5, 5, 40)]:
        yield single("Gather", 13, x, Known(indices, np.int64), axis=1)
        yield single("Gather", 13, x, np.array(indices, np.int32), axis=-2)
    yield single("GatherElements", 13, x, between(-5, 5, 3, 9, 2), axis=1)
    yield single("GatherND", 13, x, between(-5, 5, 4, 3, 2), batch_dims=1)
    for reduction in ["add", "mul", "max", "min"]:
        yield single("ScatterElements", 18, x, between(-5, 5, 3, 9, 2), normal(3, 9, 2), axis=1, reduction=reduction)
        yield single("ScatterND", 18, x, between(-4, 4, 9, 2), normal(9, 6), reduction=reduction)
    yield single("OneHot", 11, np.array([[-9, -1], [2, 3]]), Known(3), f32([2, 5]), axis=0)
    yield single("ReverseSequence", 10, x, np.array([4, 1, 2, 3, 0]))


def reductions():
    for op in ["Sum", "Prod", "Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]:
        yield single(f"Reduce{op}", 11, positive(3, 4, 5), axes=[-1, 0], keepdims=0)
        yield single(f"Reduce{op}", 18, positive(3, 4).astype(np.float64 if op in ("Sum", "Max") else np.float32))
    for op in ["Sum", "Max", "Mean", "L2"]:
        yield single(f"Reduce{op}", 18, between(-9, 9, 3, 4, dtype=np.int32), Known([1]))
    yield single("ReduceLogSumExp", 18, f32([[1000, 1001], [-1000, -1001]]), Known([1]))
    for op, last in product(["ArgMax", "ArgMin"], [0, 1]):
        yield single(op, 13, between(0, 3, 4, 9, dtype=np.int32), axis=-1, select_last_index=last)
    for largest in [0, 1]:
        yield single("TopK", 11, between(0, 4, 9, 3), Known([5]), outputs=2, axis=0, largest=largest)
    yield single("TopK", 9, normal(3, 9), outputs=2, k=2)
    yield single("CumSum", 14, between(-9, 9, 3, 5), Known(-2), exclusive=1, reverse=1)


def linear_algebra():
    for a, b in [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 1, 3, 4), (5, 4, 2)), ((3, 0), (0, 2)), ((2, 3, 4), (4,))]:
        yield single("MatMul", 13, normal(*a), normal(*b))
    yield single("Gemm", 13, normal(4, 3), normal(5, 4), normal(3, 1), transA=1, transB=1, alpha=0.5, beta=-2.0)
    yield single("Det", 11, normal(2, 3, 6, 6))
    yield single("Det", 11, f32([[[0, 1], [1, 0]], [[0, 1], [0, 2]]]))
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("ij,jk,kl", (2, 3), (3, 4), (4, 5)),
        ("...ij,...jk->...ki", (2, 1, 3, 4), (1, 5, 4, 2)),
        ("iji->j", (3, 2, 3)),
        ("ba", (2, 3)),
        ("i,j->ji", (2,), (3,)),
        ("abc,cd->", (2, 3, 4), (4, 2)),
    ]:
        yield single("Einsum", 12, *(normal(*shape) for shape in shapes), equation=equation)


def windows():
    x = normal(2, 4, 7, 8)
    paddings = [{"auto_pad": mode} for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"]] + [{"pads": [1, 0, 2, 1]}]
    for padding, strides in product(paddings, [[1, 1], [3, 2]]):
        yield single("Conv", 11, x, normal(6, 2, 3, 2), normal(6), group=2, strides=strides, **padding)
        yield single("ConvTranspose", 11, x, normal(4, 3, 3, 4), normal(6), group=2, strides=strides, **padding)
        yield single("MaxPool", 12, x, outputs=2, kernel_shape=[3, 2], strides=strides, **padding)
        yield single("LpPool", 18, x, kernel_shape=[3, 2], strides=strides, p=3, **padding)
        for count in [0, 1]:
            yield single("AveragePool", 19, x, kernel_shape=[3, 2], strides=strides, count_include_pad=count, **padding)
    for size, count in product([5, 6, 7], [0, 1]):
        window = {"kernel_shape": [3], "strides": [3], "pads": [1, 1], "ceil_mode": 1}
        yield single("AveragePool", 19, normal(1, 2, size), count_include_pad=count, **window)
        yield single("MaxPool", 12, normal(1, 2, size), outputs=2, dilations=[1 + count], **window)
    yield single("MaxPool", 12, x, outputs=2, kernel_shape=[2, 2], storage_order=1)
    yield single("MaxPool", 12, between(-128, 0, 1, 2, 5, dtype=np.int8), kernel_shape=[2], pads=[1, 1])
    yield single("Conv", 11, normal(1, 2, 5, 6, 4), normal(3, 2, 2, 3, 1), dilations=[2, 1, 1], pads=[1] * 6)
    yield single("ConvTranspose", 11, x, normal(4, 1, 2, 3), strides=[2, 3], dilations=[2, 1], output_padding=[1, 2])
    yield single("ConvTranspose", 11, x, normal(4, 1, 3, 3), strides=[2, 2], output_shape=[12, 14])
    yield single("ConvTranspose", 11, x, normal(4, 1, 2, 2), pads=[3, 2, 2, 3])
    yield single("GlobalLpPool", 11, x, p=3)
    yield single(
        "Col2Im",
        18,
        normal(2, 12, 8),
        Known([5, 6]),
        Known([2, 3]),
        strides=[3, 2],
        pads=[1, 2, 0, 2],
        dilations=[2, 1],
    )


def normalization():
    x = 3 + normal(3, 6, 5)
    channels = [normal(6), normal(6), normal(6), positive(6)]
    yield single("BatchNormalization", 9, x, *channels)
    yield single("BatchNormalization", 15, x, *channels, outputs=3, training_mode=1, momentum=0.7)
    yield single("BatchNormalization", 7, x, normal(6, 5), normal(6, 5), normal(6, 5), positive(6, 5), spatial=0)
    yield single("InstanceNormalization", 17, x, *channels[:2])
    yield single("GroupNormalization", 21, x, *channels[:2], num_groups=3)
    yield single("LayerNormalization", 17, x, normal(5), outputs=3)
    yield single("LRN", 13, normal(2, 7, 3, 3), size=3, alpha=0.5, beta=0.6, bias=2.0)
    yield single("LpNormalization", 17, x - 3, p=1, axis=1)
    for reduction in ["none", "sum", "mean"]:
        yield single(
            "SoftmaxCrossEntropyLoss", 13, 40 * x, between(0, 6, 3, 5), positive(6), ignore_index=2, reduction=reduction
        )


def recurrent():
    lengths = np.array([4, 1, 3], np.int32)
    for (op, gates), direction in product(
        [("RNN", 1), ("GRU", 3), ("LSTM", 4)], ["forward", "reverse", "bidirectional"]
    ):
        n = 2 if direction == "bidirectional" else 1
        operands = [normal(4, 3, 2), normal(n, gates * 5, 2), normal(n, gates * 5, 5), normal(n, gates * 10)]
        operands += [lengths, normal(n, 3, 5)] + ([normal(n, 3, 5), normal(n, 15)] if op == "LSTM" else [])
        common = {"outputs": 3 if op == "LSTM" else 2, "hidden_size": 5, "direction": direction}
        variant = {
            "RNN": {"activations": ["LeakyRelu"] * n, "activation_alpha": [0.3] * n, "activation_beta": [0.0] * n},
            "GRU": {"linear_before_reset": 1, "clip": 0.7},
            "LSTM": {
                "input_forget": 1,
                "activations": ["HardSigmoid", "Softsign", "Tanh"] * n,
                "activation_alpha": [0.3] * n,
                "activation_beta": [0.4] * n,
            },
        }[op]
        yield single(op, 14, *operands, **common)
        yield single(op, 14, *operands, **common, **variant)


def resampling():
    x = normal(1, 2, 5, 7)
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    for mode, transform, sizes in product(["nearest", "linear", "cubic"], transforms, [[1, 2, 11, 3], [1, 2, 1, 14]]):
        yield single("Resize", 19, x, None, None, Known(sizes), mode=mode, coordinate_transformation_mode=transform)
    for mode, scales in product(["nearest", "linear"], [[1, 1, 2, 3], [1, 1, 0.6, 1.7]]):
        yield single("Resize", 10, x, Known(scales, np.float32), mode=mode)
        yield single("Resize", 13, x, None, Known(scales, np.float32), mode=mode, nearest_mode="floor")
    yield single(
        "Resize",
        18,
        normal(1, 1, 20, 20),
        None,
        None,
        Known([1, 1, 7, 6]),
        mode="linear",
        antialias=1,
        exclude_outside=1,
    )
    yield single("Upsample", 7, x, scales=[1.0, 1.0, 2.0, 1.5], mode="linear")
    for mode, padding, aligned in product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]):
        yield single(
            "GridSample",
            20,
            normal(2, 3, 4, 5),
            1.5 * normal(2, 3, 6, 2),
            mode=mode,
            padding_mode=padding,
            align_corners=aligned,
        )
    rois = f32([[0, 0, 6, 4], [1.5, -2, 3, 9], [2, 2, 2.2, 2.1]])
    for opset, mode, ratio in product([10, 16], ["avg", "max"], [0, 2]):
        yield single(
            "RoiAlign",
            opset,
            normal(2, 2, 5, 7),
            rois,
            np.array([1, 0, 1]),
            mode=mode,
            sampling_ratio=ratio,
            output_height=2,
            output_width=3,
        )
    yield single(
        "MaxRoiPool",
        17,
        normal(2, 2, 9, 8),
        f32([[1, 0, 2, 13, 9], [0, 5, 3, 30, 4]]),
        pooled_shape=[3, 2],
        spatial_scale=0.5,
    )


def signal():
    for length, inverse in product([7, 16], [0, 1]):
        yield single("DFT", 17, normal(2, length, 2), inverse=inverse)
    yield single("DFT", 20, normal(2, 6, 3, 1), Known(9), Known(1), onesided=1)
    yield single("STFT", 17, normal(2, 40, 1), Known(3), positive(8))


def quantization():
    a, b = between(0, 255, 2, 3, 4, dtype=np.uint8), between(0, 255, 4, 5, dtype=np.uint8)
    yield single("MatMulInteger", 10, a, b, np.uint8(7), between(0, 255, 5, dtype=np.uint8))
    yield single("QuantizeLinear", 13, 300 * normal(2, 3, 4), positive(4), between(-9, 9, 4, dtype=np.int8), axis=-1)
    yield single("QuantizeLinear", 10, f32([0.5, 1.5, 2.5, -0.5, 1e20]), f32(1), np.uint8(1))
    yield single(
        "DequantizeLinear", 21, a, positive(2, 3, 2), between(0, 9, 2, 3, 2, dtype=np.uint8), axis=2, block_size=3
    )
    image, filters = between(0, 255, 1, 2, 5, 5, dtype=np.uint8), between(0, 255, 3, 2, 2, 2, dtype=np.uint8)
    yield single("ConvInteger", 10, image, filters, np.uint8(100), np.uint8(3), pads=[1, 0, 0, 1])
    scales = [f32(0.5), np.uint8(120), filters, f32([0.25, 0.5, 1]), np.uint8(128), f32(64), np.uint8(100)]
    yield single("QLinearConv", 10, image, *scales, between(-900, 900, 3, dtype=np.int32), pads=[1] * 4)


FAMILIES = [
    elementwise,
    movement,
    indexing,
    reductions,
    linear_algebra,
    windows,
    normalization,
    recurrent,
    resampling,
    signal,
    quantization,
]
CASES = [
    pytest.param(*case, id=f"{family.__name__}{index}-{case[0].graph.name}")
    for family in FAMILIES
    for index, case in enumerate(family())
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("model", "feeds"), CASES)
def test_agrees_with_onnx_runtime(model, feeds, device):
    assert_same(prepare(model, device).run(feeds), onnx_runtime(model, feeds))
