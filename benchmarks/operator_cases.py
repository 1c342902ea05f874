"""Each ONNX operator at the size of a layer of BERT-Base or ResNet-50, in float16 where it takes floats."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: str = "float16"
    has_gradient: bool = True


Operand = Input | NDArray[Any] | None
"""An array is a constant, and None is an omitted operand."""


@dataclass(frozen=True)
class Case:
    op: str
    operands: tuple[Operand, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    variant: str = ""
    outputs: int = 1
    opset: int | None = None
    """For an operator that the newest opset lacks."""
    multiply_adds: int = 0
    """Those that the matrix unit can do."""
    rate: float = 0
    """The cycles that the vendor's library takes for each element of the largest tensor, where that is over 1."""
    source: "Case | None" = None
    """An op that comes first and is timed too. Its results are the first operands."""
    reads_all: bool = True
    """Otherwise only as much of the first operand is read as the result holds."""

    @property
    def name(self) -> str:
        return f"{self.op}, {self.variant}" if self.variant else self.op


def case(
    op: str, *operands: Operand | list[int] | int, attributes: Mapping[str, Any] | None = None, **more: Any
) -> Case:
    """Lists and numbers become int64 constants."""
    given = tuple(np.array(x, np.int64) if isinstance(x, list | int) else x for x in operands)
    return Case(op, given, attributes or {}, **more)


def half(*shape: int) -> Input:
    return Input(shape)


def indices(*shape: int) -> Input:
    return Input(shape, "int32")


def reals(*values: float) -> NDArray[np.float32]:
    return np.array(values, np.float32)


def scalar(value: float, dtype: str = "float16") -> NDArray[Any]:
    return np.array(value, dtype)


TOKENS, FEATURES, SCORES, LOGITS = half(16, 128, 768), half(768), half(8, 12, 128, 128), half(64, 32000)
IMAGES, SMALL_IMAGES, CHANNELS, HEADS = half(8, 64, 56, 56), half(8, 64, 28, 28), half(64), half(8, 12, 128, 64)
BOOLS, INTEGERS, BYTES = (Input(TOKENS.shape, dtype) for dtype in ("bool", "int32", "uint8"))
FLOAT16, FLOAT32 = 10, 1  # ONNX's numbers for them.
FFT_RATE = 5 * math.log2(512) / 2 / 2
"""A fast transform takes 5 n log n operations, two a cycle, for 2 n real numbers."""

# From emu/vertices/function_costs.cc.
SLOW_FUNCTIONS = {"Sin": 25, "Cos": 25, "Tan": 5700, "Asin": 106, "Acos": 106, "Atan": 145, "Erf": 13, "Sqrt": 5.75}
SLOW_FUNCTIONS |= {"Log1p": 5.5, "Reciprocal": 3.75, "Asinh": 7.5, "Acosh": 7.5, "Atanh": 7, "Gelu": 16}

NOT_TIMED = {
    "they are worked out while compiling": "BlackmanWindow Constant ConstantOfShape EyeLike HammingWindow HannWindow "
    "MelWeightMatrix Range Shape Size",
    "they cost what their contents do": "ConcatFromSequence If Loop Optional OptionalGetElement OptionalHasElement "
    "Scan SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap "
    "SplitToSequence",
    "the emulator refuses shapes that depend on data": "Compress NonMaxSuppression NonZero Unique",
}


def elementwise() -> Iterator[Case]:
    for op in [
        "Abs",
        "Ceil",
        "Celu",
        "Cosh",
        "Elu",
        "Exp",
        "Expm1",
        "Floor",
        "HardSigmoid",
        "HardSwish",
        "Identity",
        "IsInf",
        "IsNaN",
        "LeakyRelu",
        "Log",
        "Mish",
        "Neg",
        "Relu",
        "Round",
        "Selu",
        "Shrink",
        "Sigmoid",
        "Sign",
        "Sinh",
        "Softplus",
        "Softsign",
        "Swish",
        "Tanh",
        "ThresholdedRelu",
    ]:
        yield case(op, TOKENS)
    for op, rate in SLOW_FUNCTIONS.items():
        yield case(op, TOKENS, rate=rate)
    for op in [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Max",
        "Min",
        "Mean",
        "Sum",
        "Equal",
        "Greater",
        "GreaterOrEqual",
        "Less",
        "LessOrEqual",
        "SwiGLU",
    ]:
        yield case(op, TOKENS, TOKENS)
    for op in ("And", "Or", "Xor"):
        yield case(op, BOOLS, BOOLS)
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield case(op, INTEGERS, INTEGERS)
    yield case("Gelu", TOKENS, attributes={"approximate": "tanh"}, variant="tanh")
    yield case("GeGLU", TOKENS, TOKENS, rate=16)
    yield case("Add", TOKENS, FEATURES, variant="bias")
    yield case("Pow", TOKENS, TOKENS, rate=325)
    yield case("Pow", TOKENS, scalar(2), variant="square")
    yield case("Mod", TOKENS, TOKENS, attributes={"fmod": 1}, rate=75)
    yield case("Not", BOOLS, rate=21)
    yield case("BitwiseNot", INTEGERS)
    yield case("BitShift", BYTES, BYTES, attributes={"direction": "LEFT"})
    yield case("Clip", TOKENS, scalar(0), scalar(6))
    yield case("Where", BOOLS, TOKENS, TOKENS)
    yield case("PRelu", IMAGES, half(64, 1, 1))
    yield case("Cast", TOKENS, attributes={"to": FLOAT32})
    yield case("CastLike", TOKENS, scalar(0, "float32"))
    yield case("BitCast", TOKENS, attributes={"to": 5})


def random() -> Iterator[Case]:
    yield case("Dropout", TOKENS, scalar(0.1, "float32"), scalar(True, "bool"))
    yield case("Bernoulli", TOKENS)
    yield case("Multinomial", LOGITS)
    for op in ("RandomNormal", "RandomUniform"):
        yield case(op, attributes={"shape": TOKENS.shape, "dtype": FLOAT16})
        yield case(op + "Like", TOKENS)


def along_axes() -> Iterator[Case]:
    for kind in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]:
        yield case("Reduce" + kind, TOKENS, [-1])
    yield case("ReduceSum", TOKENS, [0, 1], variant="columns")
    yield case("ReduceSum", TOKENS, variant="all")
    for op in ("ArgMax", "ArgMin", "Hardmax", "LogSoftmax"):
        yield case(op, LOGITS, attributes={"axis": -1})
    yield case("Softmax", SCORES)
    yield case("Softmax", LOGITS, variant="vocabulary")
    yield case("Softmax", IMAGES, attributes={"axis": 1}, variant="channels")
    for op in ("CumSum", "CumProd"):
        yield case(op, TOKENS, -1)
    yield case("CumSum", LOGITS, -1, variant="vocabulary")
    yield case("LogCumSumExp", TOKENS, attributes={"axis": -1})
    for k in (1, 50, 32000):
        yield case("TopK", LOGITS, [k], outputs=2, variant=f"k = {k}", rate=11 * math.log2(2 * k))
    yield case("LayerNormalization", TOKENS, FEATURES, FEATURES)
    yield case("RMSNormalization", TOKENS, FEATURES)
    yield case("SimplifiedLayerNormalization", TOKENS, FEATURES)
    yield case("InstanceNormalization", IMAGES, CHANNELS, CHANNELS)
    yield case("GroupNormalization", IMAGES, CHANNELS, CHANNELS, attributes={"num_groups": 32})
    ones = np.ones(64, np.float16)
    yield case("BatchNormalization", IMAGES, CHANNELS, CHANNELS, ones, ones)
    training = {"training_mode": 1}
    yield case("BatchNormalization", IMAGES, CHANNELS, CHANNELS, ones, ones, attributes=training, variant="training")
    yield case("MeanVarianceNormalization", IMAGES)
    yield case("LpNormalization", TOKENS)
    yield case("LRN", IMAGES, attributes={"size": 5}, rate=325)
    yield case("SoftmaxCrossEntropyLoss", LOGITS, indices(64))
    yield case("NegativeLogLikelihoodLoss", LOGITS, indices(64))


def products() -> Iterator[Case]:
    dense, square = math.prod(TOKENS.shape) * 768, half(768, 768)
    yield case("MatMul", TOKENS, square, multiply_adds=dense)
    yield case("MatMul", half(1, 4096), half(4096, 4096), variant="one row")
    yield case("Gemm", half(2048, 768), square, FEATURES, multiply_adds=dense)
    scores = math.prod(SCORES.shape) * 64
    yield case("Einsum", HEADS, HEADS, attributes={"equation": "bhqd,bhkd->bhqk"}, multiply_adds=scores)
    yield case("Attention", HEADS, HEADS, HEADS, multiply_adds=2 * scores)
    yield case(
        "Attention", HEADS, HEADS, HEADS, attributes={"is_causal": 1}, variant="causal", multiply_adds=2 * scores
    )
    linear = {"q_num_heads": 12, "kv_num_heads": 12, "update_rule": "linear"}
    yield case("LinearAttention", TOKENS, TOKENS, TOKENS, attributes=linear, multiply_adds=2 * dense // 12)
    yield case("RotaryEmbedding", HEADS, half(8, 128, 32), half(8, 128, 32))
    yield case("GroupedMatMul", half(512, 768), half(8, 768, 768), indices(512, 2), multiply_adds=dense // 2)
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights, steps = half(1, gates * 512, 512), half(32, 64, 512)
        work = 2 * math.prod(steps.shape) * gates * 512
        yield case(op, steps, weights, weights, attributes={"hidden_size": 512}, multiply_adds=work)
    yield case("Det", half(512, 8, 8))
    yield case("DFT", half(256, 512, 1), rate=FFT_RATE)
    yield case("STFT", half(8, 16000, 1), 160, half(400), rate=FFT_RATE)

    same, filters, work = {"pads": [1] * 4}, half(64, 64, 3, 3), math.prod(IMAGES.shape) * 64 * 9
    yield case("Conv", IMAGES, filters, CHANNELS, attributes=same, multiply_adds=work)
    yield case(
        "Conv", IMAGES, filters, attributes=same | {"strides": [2, 2]}, variant="strided", multiply_adds=work // 4
    )
    yield case("Conv", IMAGES, half(64, 1, 3, 3), attributes=same | {"group": 64}, variant="depthwise")
    for side, pad in ((2, 0), (3, 1), (4, 1)):
        yield case(
            "ConvTranspose",
            SMALL_IMAGES,
            half(64, 64, side, side),
            CHANNELS,
            attributes={"strides": [2, 2], "pads": [pad] * 4},
            variant=f"{side} x {side}",
            multiply_adds=math.prod(SMALL_IMAGES.shape) * 64 * side * side,
        )
    yield case("CausalConvWithState", half(16, 768, 128), half(768, 1, 4), outputs=2)
    yield case("DeformConv", SMALL_IMAGES, filters, half(8, 18, 28, 28), attributes=same, multiply_adds=work // 4)

    pixels, taps, matrix = (Input(x.shape, "uint8") for x in (IMAGES, filters, square))
    step = (scalar(0.1, "float32"), scalar(128, "uint8"))
    # The matrix unit takes no integers, so each term is a cycle.
    yield case("MatMulInteger", BYTES, matrix, rate=768)
    yield case("QLinearMatMul", BYTES, *step, matrix, *step, *step, rate=768)
    yield case("ConvInteger", pixels, taps, attributes=same, rate=64 * 9)
    yield case("QLinearConv", pixels, *step, taps, *step, *step, attributes=same, rate=64 * 9)


def quantization() -> Iterator[Case]:
    yield case("QuantizeLinear", TOKENS, scalar(0.1), scalar(128, "uint8"))
    yield case("DequantizeLinear", BYTES, scalar(0.1), scalar(128, "uint8"))
    yield case("DynamicQuantizeLinear", Input(TOKENS.shape, "float32"), outputs=3)
    yield case("Pack", BYTES, attributes={"bits": 4})
    yield case("Unpack", BYTES, 1536, attributes={"bits": 4})
    blocks = Input((2048 * 768 // 32 * 18,), "uint8")
    yield case("DequantizePacked", blocks, attributes={"format": "gguf:q4_0", "shape": [2048, 768]})


def images() -> Iterator[Case]:
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield case(op, IMAGES, attributes=window)
        yield case("Global" + op, IMAGES)
    pool = case("MaxPool", IMAGES, attributes=halving, outputs=2, variant="with indices")
    yield pool
    yield case("MaxUnpool", attributes=halving, source=pool, variant="with its MaxPool")
    yield case("MaxUnpool", SMALL_IMAGES, Input(SMALL_IMAGES.shape, "int64"), attributes=halving, variant="any indices")
    for mode in ("nearest", "linear", "cubic"):
        yield case("Resize", SMALL_IMAGES, None, reals(1, 1, 2, 2), attributes={"mode": mode}, variant=mode)
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    yield case("Resize", SMALL_IMAGES, None, None, [8, 64, 65, 65], attributes=corners, variant="28 to 65")
    yield case("Upsample", SMALL_IMAGES, reals(1, 1, 2, 2), opset=9)
    yield case("GridSample", IMAGES, half(8, 56, 56, 2))
    yield case("AffineGrid", half(8, 2, 3), [8, 3, 224, 224])
    bins = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield case("RoiAlign", IMAGES, Input((256, 4), has_gradient=False), indices(256), attributes=bins)
    yield case("MaxRoiPool", SMALL_IMAGES, Input((64, 5), has_gradient=False), attributes={"pooled_shape": [7, 7]})
    yield case("Col2Im", half(8, 64 * 9, 28 * 28), [28, 28], [3, 3], attributes={"pads": [1] * 4})
    yield case("CenterCropPad", IMAGES, [8, 64, 48, 64])
    for op in ("DepthToSpace", "SpaceToDepth"):
        yield case(op, IMAGES, attributes={"blocksize": 2})


def movements() -> Iterator[Case]:
    yield case("Reshape", TOKENS, [16, 128, 12, 64])
    yield case("Flatten", IMAGES)
    yield case("Squeeze", half(2048, 1, 768), [1])
    yield case("Unsqueeze", TOKENS, [1])
    yield case("Transpose", IMAGES, attributes={"perm": [0, 2, 3, 1]})
    yield case("Concat", IMAGES, IMAGES, attributes={"axis": 1})
    yield case("Split", TOKENS, attributes={"axis": -1, "num_outputs": 3}, outputs=3)
    yield case("Slice", IMAGES, [0, 0], [56, 56], [2, 3], [2, 2])
    yield case("Expand", half(16, 128, 1), list(TOKENS.shape))
    yield case("Expand", FEATURES, list(TOKENS.shape), variant="rows")
    yield case("Tile", SMALL_IMAGES, [1, 1, 2, 2])
    for mode in ("constant", "reflect"):
        yield case("Pad", IMAGES, [0, 0, 3, 3] * 2, attributes={"mode": mode}, variant=mode)
    yield case("Trilu", SCORES)
    yield case("Gather", half(30522, 768), indices(16, 128), reads_all=False)
    yield case("GatherND", TOKENS, indices(16, 20, 1), attributes={"batch_dims": 1}, reads_all=False)
    yield case("GatherElements", TOKENS, indices(16, 128, 64), attributes={"axis": -1})
    for op, opset in (("ScatterElements", None), ("Scatter", 9)):
        yield case(op, TOKENS, indices(16, 128, 64), half(16, 128, 64), attributes={"axis": -1}, opset=opset)
    yield case("ScatterND", TOKENS, indices(320, 2), half(320, 768))
    yield case("TensorScatter", HEADS, half(8, 12, 1, 64), indices(8))
    yield case("OneHot", indices(2048), 1000, np.array([0, 1], np.float16))
    yield case("ReverseSequence", half(128, 16, 768), indices(16))
    grams = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0], "mode": "TF"}
    pool = list(range(1000))
    yield case("TfIdfVectorizer", indices(64, 128), attributes=grams | {"ngram_indexes": pool, "pool_int64s": pool})


CASES = [
    each for family in (elementwise, random, along_axes, products, quantization, images, movements) for each in family()
]
