"""ONNX Runtime's own operators, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tilestep

random = np.random.default_rng(0)
f32, i32, u8 = np.float32, np.int32, np.uint8


def real(*shape):
    return random.standard_normal(shape, f32)


def codes(*shape, dtype=u8, bits=8):
    return random.integers(0, 1 << bits, shape).astype(dtype)


def quantised(*shape):
    return codes(*shape), f32(0.021), u8(120)


def weights(*shape):
    """Of seven bits, since ONNX Runtime's sums of pairs saturate on some processors."""
    return random.integers(-64, 64, shape).astype(np.int8)


def case(name, *operands, outputs=1, **attributes):
    return pytest.param(name, operands, outputs, attributes, id=name)


def grouped(time, past, tokens, *more, packed=False, **attributes):
    batch = len(tokens)
    new = (
        (real(batch, time, 128), None, None)
        if packed
        else (real(batch, time, 64), real(batch, time, 32), real(batch, time, 32))
    )
    caches = (
        [real(batch, 2, past, 16) * (np.arange(past)[:, None] < max(tokens) - time) for _ in "kv"]
        if past
        else [None, None]
    )
    lengths = i32(tokens) - 1, i32(max(tokens))
    return case(
        "GroupQueryAttention", *new, *caches, *lengths, *more, outputs=3, num_heads=4, kv_num_heads=2, **attributes
    )


RESULT = f32(0.033), u8(100)
PADDING = i32([[1, 1, 0], [1, 1, 1]])
TURNS = real(12, 8), real(12, 8)
PROJECTION = real(2, 3, 8), real(8, 24), real(24)
HEADS = real(2, 3, 8), real(2, 3, 8), real(2, 3, 8)
TOKENS = i32([[1, 4, 0], [2, 2, 3]]), i32([[0, 1, 1], [0, 0, 1]])

CASES = [
    case("Gelu", real(3, 4)),
    case("BiasGelu", real(3, 4), real(4)),
    case("FastGelu", real(3, 4)),
    case("FastGelu", real(3, 4), real(4)),
    case("QuickGelu", real(3, 4), alpha=1.5),
    case("FusedConv", real(1, 2, 4, 4), real(3, 2, 3, 3), real(3), real(1, 3, 4, 4), pads=[1] * 4, activation="Relu"),
    case("FusedConv", real(1, 2, 4, 4), real(3, 2, 1, 1), activation="Clip", activation_params=[0.0, 0.5]),
    case("FusedConv", real(1, 2, 4, 4), real(3, 2, 1, 1), activation="HardSigmoid", activation_params=[0.3, 0.4]),
    case("FusedGemm", real(3, 4), real(5, 4), real(5), transB=1, activation="LeakyRelu", activation_alpha=0.2),
    case("FusedMatMul", real(2, 4, 3), real(2, 5, 4), transA=1, transB=1, alpha=0.5),
    case("FusedMatMul", real(3, 2, 6, 4), real(4, 2, 6, 5), transBatchA=1, transBatchB=1),
    case("SimplifiedLayerNormalization", real(2, 3, 4), real(4), outputs=2, epsilon=0.1),
    case("SkipLayerNormalization", real(2, 3, 4), real(2, 3, 4), real(4), real(4), real(4), outputs=[0, 3]),
    case("SkipLayerNormalization", real(2, 3, 4), real(3, 4), real(4), epsilon=0.1),
    case("SkipSimplifiedLayerNormalization", real(2, 3, 4), real(2, 3, 4), real(4), real(4), outputs=[0, 3]),
    case("EmbedLayerNormalization", *TOKENS, real(5, 4), real(6, 4), real(2, 4), real(4), real(4), PADDING, outputs=3),
    case(
        "EmbedLayerNormalization",
        TOKENS[0],
        None,
        real(5, 4),
        real(6, 4),
        None,
        real(4),
        real(4),
        None,
        i32([[2, 3, 5]]),
        outputs=2,
    ),
    case(
        "QEmbedLayerNormalization",
        *TOKENS,
        codes(5, 4),
        codes(6, 4),
        codes(2, 4),
        codes(4),
        codes(4),
        PADDING,
        *f32([0.01, 0.02, 0.03, 0.04, 0.05]),
        *u8([1, 20, 130, 4, 50]),
        outputs=2,
    ),
    case("Attention", *PROJECTION, num_heads=2),
    case("Attention", *PROJECTION, PADDING, None, real(1, 2, 3, 3), num_heads=2, scale=0.2, mask_filter_value=-3.0),
    case("Attention", *PROJECTION, i32([2, 3]), num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    case("Attention", *PROJECTION, i32([3, 2, 1, 0]), num_heads=2),
    case("Attention", *PROJECTION, None, real(2, 2, 2, 5, 4), outputs=2, num_heads=2, unidirectional=1),
    case("QAttention", codes(2, 3, 8), weights(8, 24), real(24), f32(0.01), f32(0.02), PADDING, u8(128), num_heads=2),
    case("MultiHeadAttention", *HEADS, real(24), PADDING, real(2, 1, 3, 3), num_heads=2),
    case("MultiHeadAttention", real(2, 1, 8), real(2, 2, 5, 4), real(2, 2, 5, 4), num_heads=2),
    case(
        "MultiHeadAttention",
        *HEADS,
        None,
        None,
        None,
        real(2, 2, 4, 4),
        real(2, 2, 4, 4),
        outputs=3,
        num_heads=2,
        unidirectional=1,
    ),
    case("RotaryEmbedding", real(2, 3, 32), np.array([4]), *TURNS),
    case("RotaryEmbedding", real(2, 2, 3, 16), np.int64(TOKENS[0]), *TURNS, interleaved=1),
    case("RotaryEmbedding", real(2, 3, 64), np.int64(TOKENS[0]), *TURNS, num_heads=2, rotary_embedding_dim=16),
    grouped(5, 0, [5, 5], *TURNS, do_rotary=1),
    grouped(1, 4, [5, 5], *TURNS, packed=True, do_rotary=1, rotary_interleaved=1),
    grouped(3, 4, [7], local_window_size=2, softcap=2.0, scale=0.5),
    grouped(1, 9, [6], *TURNS, np.array([[9]]), do_rotary=1),
    grouped(2, 3, [5], None, None, None, real(1, 4, 2, 5), real(4)),
    grouped(4, 0, [4], smooth_softmax=1),
    case("MatMulNBits", real(2, 3, 40), codes(6, 3, 8), real(6, 3) / 8, K=40, N=6, bits=4, block_size=16),
    case(
        "MatMulNBits",
        real(3, 48),
        codes(6, 3, 8),
        real(18) / 8,
        codes(6, 2),
        None,
        real(6),
        K=48,
        N=6,
        bits=4,
        block_size=16,
    ),
    case("MatMulNBits", real(3, 32), codes(6, 2, 8), real(6, 2) / 8, real(6, 2), K=32, N=6, bits=4, block_size=16),
    case("MatMulNBits", real(3, 32), codes(6, 2, 16), real(6, 2) / 128, K=32, N=6, bits=8, block_size=16),
    case("MatMulNBits", real(3, 32), codes(6, 2, 4), real(6, 2), K=32, N=6, bits=2, block_size=16),
    case("GatherBlockQuantized", codes(5, 24), np.array([[4, -2]]), real(5, 3), codes(5, 2), block_size=16),
    case(
        "GatherBlockQuantized",
        codes(5, 40, dtype=ml_dtypes.int4, bits=4),
        np.array([1, 7, 3]),
        real(5, 3),
        block_size=16,
    ),
    case(
        "GatherBlockQuantized",
        codes(40, 3, dtype=ml_dtypes.uint4, bits=4),
        np.array([1, 39]),
        real(3, 3),
        block_size=16,
        quantize_axis=0,
    ),
    case("QuantizeLinear", real(3, 4), *RESULT),
    case("DequantizeLinear", *quantised(3, 4)),
    case("QLinearAdd", *quantised(3, 4), *quantised(4), *RESULT),
    case("QLinearMul", *quantised(3, 4), *quantised(4), *RESULT),
    case("QLinearSigmoid", *quantised(3, 4), f32(1 / 256), u8(0)),
    case("QLinearLeakyRelu", *quantised(3, 4), *RESULT, alpha=0.2),
    case("QLinearSoftmax", *quantised(2, 3, 4), f32(1 / 256), u8(0), axis=1, opset=13),
    case("QLinearConcat", *RESULT, *quantised(3, 4), *quantised(3, 2), axis=1),
    case("QLinearWhere", real(3, 4) > 0, *quantised(3, 4), *quantised(4), *RESULT),
    case("QLinearAveragePool", *quantised(1, 4, 4, 3), *RESULT, kernel_shape=[2, 2], channels_last=1),
    case("QLinearGlobalAveragePool", *quantised(1, 3, 4, 4), *RESULT),
    case("QLinearConv", *quantised(1, 4, 4, 2), weights(3, 2, 3, 3), f32(0.01), np.int8(0), *RESULT, channels_last=1),
    case("NhwcMaxPool", codes(1, 4, 4, 2), kernel_shape=[2, 2]),
    case("QGemm", *quantised(3, 4), weights(5, 4), real(5) ** 2 / 99, np.zeros(5, np.int8), i32(range(5)), transB=1),
    case("QGemm", *quantised(3, 4), weights(4, 5), f32(0.01), np.int8(0), None, *RESULT, alpha=0.5),
    case("MatMulIntegerToFloat", codes(2, 3, 4), weights(4, 5), f32(0.01), real(5) / 9, u8(7), None, real(5)),
    case("DynamicQuantizeMatMul", real(2, 3, 4), weights(4, 5), f32(0.01), np.int8(3), real(5)),
]


def model_of(name, operands, outputs, attributes):
    """The first operand is the input, and the others are initializers."""
    names = ["" if operand is None else f"in{i}" for i, operand in enumerate(operands)]
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"out{i}" if i in wanted else "" for i in range(max(wanted) + 1)]
    domain = "" if name == "SimplifiedLayerNormalization" else "com.microsoft"
    tensors = [
        numpy_helper.from_array(np.asarray(array), key) for key, array in zip(names, operands, strict=True) if key
    ]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        name,
        [helper.make_tensor_value_info("in0", tensors[0].data_type, tensors[0].dims)][: name != "GatherBlockQuantized"],
        [helper.make_empty_tensor_value_info(result) for result in results if result],
        tensors[name != "GatherBlockQuantized" :],
    )
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    )


@pytest.mark.parametrize(("name", "operands", "outputs", "attributes"), CASES)
def test_both_backends_agree_with_onnx_runtime(name, operands, outputs, attributes):
    model = model_of(name, operands, outputs, attributes)
    inputs = {value.name: np.asarray(operands[0]) for value in model.graph.input}
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    found = tilestep.Session(model, backend="check", tiles=5).run(inputs)
    for ours, theirs in zip(found.values(), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        # A quantised result may lie either side of a tie.
        np.testing.assert_allclose(f32(ours), f32(theirs), rtol=1e-5, atol=1 if ours.dtype == u8 else 2e-5)

    if expected[0].dtype == f32:
        narrow = tilestep.Session(model, backend="interp", precision="float16").run(inputs)["out0"]
        np.testing.assert_allclose(narrow, expected[0], atol=0.02 * abs(expected[0]).max())


def test_every_operator_has_a_case():
    supported = {name.partition("::")[2] for name in tilestep._core.supported_operators() if "com.microsoft" in name}
    # ONNX Runtime has no kernel for that one.
    assert supported - {each.id for each in CASES} == {"QLinearReduceMean"}


def test_packed_heads_give_what_separate_ones_do():
    """ONNX Runtime has these forms only on a GPU."""

    def attended(*operands):
        model = model_of("MultiHeadAttention", operands, 1, {"num_heads": 2})
        return tilestep.Session(model, tiles=2).run({"in0": operands[0]})["out0"]

    packed = np.stack([each.reshape(2, 3, 2, 4) for each in HEADS], axis=3)
    np.testing.assert_array_equal(attended(packed), attended(*HEADS))
    np.testing.assert_array_equal(attended(HEADS[0], packed[:, :, :, 1:]), attended(*HEADS))


def test_a_quantised_mean():
    model = model_of(
        "QLinearReduceMean", (u8([[12, 16]]), f32(0.5), u8(10), f32(0.25), u8(1)), 1, {"axes": [1], "keepdims": 0}
    )
    assert tilestep.Session(model, tiles=2).run({"in0": u8([[12, 16]])})["out0"].tolist() == [9]


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "message"),
    [
        ("MatMulNBits", (real(1, 16), codes(2, 1, 8), real(2), None, i32([0] * 16)), {}, "g_idx is not supported"),
        (
            "MatMulNBits",
            (real(1, 16), codes(2, 2, 8), real(2)),
            {"K": 16, "N": 2, "block_size": 16},
            r"B must have shape \[2,1,8\]",
        ),
        ("Attention", PROJECTION, {"num_heads": 2, "do_rotary": 1}, "do_rotary is not supported"),
        ("FusedConv", (real(1, 1, 1), real(1, 1, 1)), {"activation": "Mish"}, "must be one of"),
    ],
)
def test_refusals(name, operands, attributes, message):
    with pytest.raises(tilestep.Error, match=message):
        tilestep.Session(model_of(name, operands, 1, attributes), tiles=2).run()
