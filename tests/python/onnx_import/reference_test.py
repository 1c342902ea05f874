"""Recent operators and errata, beyond ONNX's node tests: against its reference implementation, or by hand."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from onnx_import.support import DEVICES, Known, assert_same, evaluate, f32, prepare, single
from tilestep import _core

RANDOM = np.random.default_rng(0)
HAVE_CODEBOOKS = ("gguf:iq1", "gguf:iq2", "gguf:iq3")
every_device = pytest.mark.parametrize("device", DEVICES)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def attention():
    q, k, v = normal(2, 4, 3, 2), normal(2, 2, 5, 2), normal(2, 2, 5, 3)
    sparse = RANDOM.random((2, 1, 3, 5)) < 0.3
    masks = [None, sparse, np.where(sparse, normal(3, 5), -np.inf), sparse[0, 0, :, :4]]
    caches = [[], [normal(2, 2, 2, 2), normal(2, 2, 2, 3)], [None, None, np.int64([2, 4])]]
    for mask, cache, causal, (left, right) in product(masks, caches, [0, 1], [(-1, -1), (0, -1), (1, 2**40)]):
        settings = {"is_causal": causal, "left_window_size": left, "right_window_size": right}
        yield single("Attention", 25, q, k, v, mask, *cache, outputs=4, qk_matmul_output_mode=3, **settings)


def packing():
    spellings = [{"bits": 1}, {"bits": 7}, {"radix": 3, "group_size": 39}, {"radix": 256, "group_size": 7}]
    for spelling, word in product(spellings, [TensorProto.UINT8, TensorProto.UINT32]):
        codes = RANDOM.integers(0, spelling.get("radix") or 2 ** spelling["bits"], (2, 41, 3), np.uint8)
        model, feeds = single("Pack", 29, codes, axis=1, output_type=word, **spelling)
        yield model, feeds
        yield single("Unpack", 29, ReferenceEvaluator(model).run(None, feeds)[0], Known(41), axis=1, **spelling)


def others():
    for tokens in [1, 9]:
        chosen = RANDOM.integers(0, 4, (tokens, 2))
        yield single("GroupedMatMul", 29, normal(tokens, 3), normal(4, 5, 3), chosen, normal(4, 5), transB=1)
    yield single("LogCumSumExp", 29, 100 * normal(2, 37, 3), axis=1)
    yield single("Gemm", 29, normal(2, 3, 4), normal(5, 3), normal(2, 1, 5), transA=1, transB=1, alpha=0.5)
    yield single(
        "CausalConvWithState", 29, normal(2, 3, 2), normal(3, 1, 3), None, normal(2, 3, 6), outputs=2, dilation=3
    )
    for mode in ["align_corners", "pytorch_half_pixel", "tf_crop_and_resize"]:
        operands = normal(5, 7), Known([0.1, 0.2, 0.9, 0.7], np.float32), Known([0.3, 1.5], np.float32)
        yield single("Resize", 19, *operands, mode="linear", coordinate_transformation_mode=mode)
    for mode in ["constant", "edge", "reflect", "wrap"]:
        yield single("Pad", 19, normal(4, 6), Known([-1, 2, 2, -3]), mode=mode)
    yield single("Shape", 19, normal(2, 3), end=-5)
    yield single("OneHot", 11, np.int64([-4, -1, 3]), Known(3), f32([np.inf, 1]))
    yield single("RMSNormalization", 23, normal(2, 3).astype(np.float16), normal(3))
    yield single("TensorScatter", 24, normal(4, 3, 2, 1), normal(4, 3, 1, 1), np.int64([0, 1, 2, 3]), mode="circular")
    yield single("Unique", 11, np.int64([[3, 1, 3], [0, 2, 0]]), outputs=4, axis=1, sorted=0)


CASES = [*attention(), *packing(), *others()]


@every_device
@pytest.mark.parametrize(("model", "feeds"), CASES, ids=[f"{case[0].graph.name}{i}" for i, case in enumerate(CASES)])
def test_it_agrees_with_the_reference(model, feeds, device):
    has_static_shapes = model.graph.name != "Unique"
    actual = prepare(model, device if has_static_shapes else "CPU").run(feeds)
    assert_same(actual, ReferenceEvaluator(model).run(None, feeds))


@every_device
@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_a_gguf_format_is_decoded_exactly_or_refused_by_name(name, device):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = RANDOM.integers(0, 256, (256, size), np.uint8)
    blocks[:, 0] = np.arange(256)  # Every code of a one-byte scale.
    model, feeds = single("DequantizePacked", 29, blocks.ravel(), format=name, shape=[128, 2 * elements])
    if name.startswith(HAVE_CODEBOOKS):
        with pytest.raises(_core.Error, match=f"'{name}' is not supported"):
            prepare(model, device).run(feeds)
        return
    with np.errstate(all="ignore"):
        assert_array_equal(prepare(model, device).run(feeds)[0], ReferenceEvaluator(model).run(None, feeds)[0])


@pytest.mark.parametrize(
    ("to", "name"), [(TensorProto.FLOAT6E2M3, "float6e2m3"), (TensorProto.FLOAT6E3M2, "float6e3m2")]
)
def test_float6_is_refused_by_name(to, name):
    with pytest.raises(_core.Error, match=f"{name} is not supported"):
        evaluate("Cast", 28, f32([1]), to=to)


def test_bitcast_counts_the_bits_of_a_packed_type():
    with pytest.raises(_core.Error, match="uint8 has 8 bits, but int4 has 4"):
        evaluate("BitCast", 26, np.uint8([1]), to=TensorProto.INT4)


@every_device
def test_the_mean_of_scattered_integers_rounds_down_and_does_not_wrap(device):
    most = np.iinfo(np.int64).max
    operands = np.int64([most, -1, 5]), np.int64([0, 0, 1]), np.int64([most, most - 1, -2])
    assert_array_equal(evaluate("ScatterElements", 29, *operands, reduction="mean", device=device), [most - 1, -2, 5])


@every_device
@pytest.mark.parametrize(("dilation", "last"), [(1, 6), (2, 3)])
def test_what_ceil_mode_adds_is_padding_only_to_a_dilated_window(dilation, last, device):
    x = np.full((1, 1, 3 + dilation), 6, np.float32)
    window = {"kernel_shape": [2], "strides": [3], "dilations": [dilation], "ceil_mode": 1, "count_include_pad": 1}
    assert_array_equal(evaluate("AveragePool", 19, x, device=device, **window), [[[6, last]]])


@every_device
def test_a_logarithm_of_a_sum_keeps_terms_that_vanish_beside_one(device):
    x, tiny = f32([[0, -40]]), np.exp(-40)
    assert_allclose(evaluate("LogSoftmax", 11, x, device=device), [[-tiny, -40]], rtol=1e-6)
    assert_allclose(evaluate("ReduceLogSumExp", 11, x, device=device), [[tiny]], rtol=1e-6)
    assert_allclose(evaluate("SoftmaxCrossEntropyLoss", 12, x, np.int64([0]), device=device), tiny, rtol=1e-6)
