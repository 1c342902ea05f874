"""No operator overflows, underflows or stalls inside while its operands and its result are in range."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

from onnx_import.support import DEVICES, Known, evaluate, single
from tilestep import backend

HALVES = [np.float16, bfloat16]
FLOATS = [*HALVES, np.float32]
CASES = {}


class Draws:
    """Operands of one type. `top` is its largest value, and `tiny` its smallest."""

    def __init__(self, dtype):
        self.dtype, self.rng = dtype, np.random.default_rng(14)
        self.top, self.tiny = float(finfo(dtype).max), float(finfo(dtype).smallest_subnormal)

    def __call__(self, size, *shape):
        """From 0.6 to 0.9 of `size`, which may be an array that broadcasts to the shape."""
        return (np.asarray(size, np.float64) * self.rng.uniform(0.6, 0.9, shape or np.shape(size))).astype(self.dtype)


def case(name, types, operands, reference, opset=23, **attributes):
    """`name` starts with the operator's. `reference` gets the operands as float64."""
    for dtype in types:
        CASES[f"{name}-{np.dtype(dtype).name}"] = (name.split()[0], dtype, operands, reference, opset, attributes)


def signs(count):
    """All but cancels, though not before a running sum has grown large."""
    return np.repeat([1.0, -1.0], count // 2)


def cancelling(d, count):
    half = d(d.top, count // 2)
    return np.concatenate([half, -half[1:], d(d.top, 1) * d.dtype(0)])


def standard(x, axis, centred=True):
    x = x - x.mean(axis, keepdims=True) if centred else x
    return x / np.sqrt((x * x).mean(axis, keepdims=True) + 1e-5)


def windows(x, w):
    return np.einsum("ncyk,ock->noy", np.lib.stride_tricks.sliding_window_view(x, w.shape[2], 2), w)


def spread(x, w, stride):
    y = np.zeros((x.shape[0], w.shape[1], (x.shape[2] - 1) * stride + w.shape[2]))
    for position in range(x.shape[2]):
        y[:, :, position * stride : position * stride + w.shape[2]] += np.einsum("nc,cok->nok", x[:, :, position], w)
    return y


def added(data, indices, updates):
    np.add.at(data, indices.ravel(), updates)
    return data


def local_response(x):
    squares = np.pad(x * x, [(0, 0), (1, 1), (0, 0)])
    return x / (1 + 1e-4 / 3 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:])) ** 0.75


def swish(x):
    return x * np.exp(-np.logaddexp(0, -x))


for count in (2, 5):
    for end in ("top", "tiny"):
        case(
            f"Mean of {count} near {end}",
            FLOATS,
            lambda d, count=count, end=end: [d(getattr(d, end), 9) for _ in range(count)],
            lambda *xs: np.mean(xs, 0),
        )
case("Sum", HALVES, lambda d: [x := d(d.top, 9), d(d.top, 9), -x], lambda *xs: np.sum(xs, 0))
case("Sum of many", HALVES, lambda d: [d(4096, 3), *(d(1, 3) for _ in range(200))], lambda *xs: np.sum(xs, 0))
case("Pow", HALVES, lambda d: [d(d.top ** (1 / 3), 9), Known(3, np.int64)], lambda x, y: x**y)

ALL = {"keepdims": 0}
case("ReduceSum", HALVES, lambda d: [cancelling(d, 64)], np.sum, **ALL)
case("ReduceSum of many", HALVES, lambda d: [d(1, 9000)], np.sum, **ALL)
case("ReduceMean near top", HALVES, lambda d: [d(d.top, 300)], np.mean, **ALL)
case("ReduceMean near tiny", FLOATS, lambda d: [d(8 * d.tiny, 300)], np.mean, **ALL)
case("ReduceL2 near top", FLOATS, lambda d: [d(d.top / 8, 50)], np.linalg.norm, **ALL)
case("ReduceL2 near tiny", FLOATS, lambda d: [d(64 * d.tiny, 50)], np.linalg.norm, **ALL)
case("ReduceSumSquare", HALVES, lambda d: [d(d.tiny**0.5 / 2, 4000)], lambda x: x @ x, **ALL)
case("ReduceLogSum", FLOATS, lambda d: [d(d.top, 50)], lambda x: np.log(x.sum()), **ALL)
case("ReduceLogSumExp", FLOATS, lambda d: [d(d.top * signs(8))], np.logaddexp.reduce, **ALL)
case("ReduceProd", FLOATS, lambda d: [d(d.top ** (0.8 * signs(8)))], np.prod, **ALL)
case("ReduceProd of many", [np.float16], lambda d: [d(2e4 ** signs(24))], np.prod, **ALL)
case("CumSum", HALVES, lambda d: [d(1, 9000), Known(0)], lambda x, _: np.cumsum(x))
case("CumProd", FLOATS, lambda d: [d(d.top ** (-0.8 * signs(4))), Known(0)], lambda x, _: np.cumprod(x), opset=26)
case("Det", FLOATS, lambda d: [np.diag(d(d.top ** (0.8 * signs(4))))], np.linalg.det)
case("Softmax", FLOATS, lambda d: [d(d.top * signs(8))], lambda x: (x == x.max()) / (x == x.max()).sum())
case("Softmax of many", HALVES, lambda d: [d(0, 70000)], lambda x: x + 1 / x.size)
case("Softplus", FLOATS, lambda d: [d(d.top * signs(8))], lambda x: np.logaddexp(0, x))
case("Softsign", FLOATS, lambda d: [d(d.top * signs(8))], lambda x: x / (1 + abs(x)))
for name, attributes in [("Gelu", {}), ("Gelu by tanh", {"approximate": "tanh"}), ("Mish", {}), ("HardSwish", {})]:
    case(name, FLOATS, lambda d: [d(d.top * signs(8))], lambda x: np.maximum(x, 0), **attributes)
case("LeakyRelu", HALVES, lambda d: [d(-d.top, 9)], lambda x: x * 2**-30, alpha=2**-30)
case("HardSigmoid", HALVES, lambda d: [d(2**-20, 9)], lambda x: x * 2**19, alpha=2.0**19, beta=0.0)


def normed(d, size, *parameters):
    return [
        d(size * np.resize([1, -1, 1], (2, 4, 6))),
        *(np.full(shape, value, d.dtype) for shape, value in parameters),
    ]


case("LayerNormalization", HALVES, lambda d: normed(d, d.top, (6, 1)), lambda x, _: standard(x, 2))
case("LayerNormalization near tiny", HALVES, lambda d: normed(d, 64 * d.tiny, (6, 1)), lambda x, _: standard(x, 2))
case("LayerNormalization of equals", HALVES, lambda d: [np.full(8, d.top, d.dtype), d(1, 8)], lambda x, _: 0 * x)
case("RMSNormalization", HALVES, lambda d: normed(d, d.top, (6, 1)), lambda x, _: standard(x, 2, centred=False))
case("InstanceNormalization", HALVES, lambda d: normed(d, d.top, (4, 1), (4, 0)), lambda x, *_: standard(x, 2))
case(
    "GroupNormalization",
    HALVES,
    lambda d: normed(d, d.top, (4, 1), (4, 0)),
    lambda x, *_: standard(x, (1, 2)),
    num_groups=1,
)
case(
    "BatchNormalization with a tiny epsilon",
    HALVES,
    lambda d: normed(d, 2**-20, (4, 1), (4, 0), (4, 0), (4, 0)),
    lambda x, *_: x * 2**20,
    epsilon=2.0**-40,
)
case("MeanVarianceNormalization", FLOATS, lambda d: normed(d, d.top), lambda x: standard(x, 2), axes=[2])
for p in (1, 2):
    for end, factor in (("top", 1), ("tiny", 64)):
        case(
            f"LpNormalization {p} near {end}",
            FLOATS,
            lambda d, end=end, factor=factor: normed(d, factor * getattr(d, end)),
            lambda x, p=p: x / np.linalg.norm(x, p, 2, keepdims=True),
            p=p,
        )
case("LRN", HALVES, lambda d: normed(d, d.top), local_response, size=3)

F16 = [np.float16]
case("Gemm scaled down", F16, lambda d: [d(60, 5, 70), d(60, 70, 3)], lambda a, b: a @ b / 8, alpha=0.125)
case("Gemm scaled up", F16, lambda d: [d(1e-5, 5, 70), d(1e-5, 70, 3)], lambda a, b: a @ b * 2**20, alpha=2.0**20)
for shape in [(), (3,), (5, 1), (5, 3)]:
    case(
        f"Gemm plus {shape}",
        F16,
        lambda d, shape=shape: [d(12, 5, 1000), d(12, 1000, 3), d(-d.top, *shape)],
        lambda a, b, c: a @ b + c,
    )
case(
    "Gemm with beta",
    F16,
    lambda d: [d(60, 5, 70), d(60, 70, 3), d(d.top, 3)],
    lambda a, b, c: a @ b - 3 * c,
    beta=-3.0,
)
case("Gemm of nothing", HALVES, lambda d: [d(1, 5, 0), d(1, 0, 3), d(1, 3)], lambda a, b, c: a @ b + 2 * c, beta=2.0)
case(
    "Gemm rounded once",
    HALVES,
    lambda d: [d(1, 5, 99), d(1, 99, 3), np.full(3, -55, d.dtype)],
    lambda a, b, c: a @ b + c,
)
case(
    "Conv",
    F16,
    lambda d: [d(50, 2, 20, 9), d(50, 4, 20, 3), d(-d.top, 4)],
    lambda x, w, b: windows(x, w) + b[:, None],
)
case(
    "Conv in groups",
    F16,
    lambda d: [d(50, 2, 40, 9), d(50, 6, 20, 3), d(-d.top, 6)],
    lambda x, w, b: np.hstack([windows(x[:, :20], w[:3]), windows(x[:, 20:], w[3:])]) + b[:, None],
    group=2,
)
case(
    "ConvTranspose",
    F16,
    lambda d: [d(50, 2, 60, 5), d(50, 60, 4, 2), d(-d.top, 4)],
    lambda x, w, b: spread(x, w, 3) + b[:, None],
    strides=[3],
)
case(
    "DeformConv",
    F16,
    lambda d: [d(50, 1, 60, 2, 2), d(50, 4, 60, 1, 1), d(0, 1, 2, 2, 2), d(-d.top, 4)],
    lambda x, w, _, b: np.einsum("ncyx,oc->noyx", x, w[:, :, 0, 0]) + b[:, None, None],
)
case(
    "CausalConvWithState",
    F16,
    lambda d: [d(400, 1, 2, 5), d(-400, 2, 1, 1)],
    lambda x, w: swish(x * w[:, 0]),
    opset=27,
    activation="silu",
)
for equation, sizes in [
    ("ij,jk,kl->il", (300, 300, 1e-3)),
    ("ij,jk,kl->li", (1e-5, 1e-5, 3e4)),
    ("ij,kl->ik", (3e4, 1e-3)),
]:
    case(
        f"Einsum {equation}",
        F16,
        lambda d, sizes=sizes: [d(size, 6, 6) for size in sizes],
        lambda *xs, equation=equation: np.einsum(equation, *xs),
        equation=equation,
    )
case("DFT", HALVES, lambda d: [np.full((1, 4, 2), d.top, d.dtype)], lambda x: x * [[1], [0], [0], [0]], inverse=1)

for name, indices in [("ScatterElements", (-1,)), ("ScatterND", (-1, 1))]:
    case(
        name,
        HALVES,
        lambda d, indices=indices: [d(1, 3), (np.arange(12000) % 2).reshape(indices), d(1, 12000)],
        added,
        reduction="add",
    )
case("ScatterElements and back", F16, lambda d: [d(0, 1), np.zeros(8, int), cancelling(d, 8)], added, reduction="add")
case(
    "ScatterElements by products",
    F16,
    lambda d: [d(1, 1), np.zeros(4, int), d(1e4 ** signs(4))],
    lambda x, _, updates: x * updates.prod(),
    reduction="mul",
)
case("Range", F16, lambda d: [Known(value, d.dtype) for value in (0, 5000, 1)], np.arange, opset=27)


def attend(q, k, v):
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    powers = np.exp(scores - scores.max(3, keepdims=True))
    return powers / powers.sum(3, keepdims=True) @ v


def pairs_norm(p):
    def reference(x):
        pairs = x.reshape(1, 1, -1, 2)
        peak = pairs.max(3)
        return peak * ((pairs / peak[..., None]) ** p).sum(3) ** (1 / p)

    return reference


case("Attention large scores", F16, lambda d: [d(400, 1, 1, 2, 8), d(400, 1, 1, 3, 8), d(1, 1, 1, 3, 2)], attend)
case(
    "Attention small weights",
    F16,
    lambda d: [x.reshape(1, 1, -1, 1) for x in (np.float16([1]), np.float16([0, -19]), np.float16([0, 60000]))],
    attend,
)
case("AveragePool", HALVES, lambda d: [d(d.top, 1, 2, 6)], lambda x: x.mean(2, keepdims=True), kernel_shape=[6])
case("GlobalAveragePool", HALVES, lambda d: [d(d.top, 1, 2, 6)], lambda x: x.mean(2, keepdims=True))
for p in (2, 5, 40):
    case(
        f"LpPool {p}",
        HALVES,
        lambda d: [d([[np.repeat([d.top / 2, 1, d.tiny * 64], 2)]])],
        pairs_norm(p),
        p=p,
        kernel_shape=[2],
        strides=[2],
    )
    case(f"GlobalLpPool {p}", HALVES, lambda d: [d(d.top / 2, 1, 1, 2)], pairs_norm(p), p=p)
case(
    "NegativeLogLikelihoodLoss",
    HALVES,
    lambda d: [d(-d.top, 300, 1), np.zeros(300, int), d(d.top, 1)],
    lambda x, *_: -x.mean(),
)
case("SwiGLU", F16, lambda d: [d(-30, 8), d(d.top, 8)], lambda a, b: swish(a) * b, opset=28)
case(
    "GroupedMatMul",
    F16,
    lambda d: [d(400, 2, 1), d(400, 2, 1, 3), np.int64([[1], [0]]), np.full((2, 3), -d.top, d.dtype)],
    lambda x, w, chosen, bias: x[:, None] * w[chosen, 0] + bias[chosen],
    opset=29,
)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_a_float_result_is_rounded_once(name, device):
    op, dtype, draw, reference, opset, attributes = CASES[name]
    draws = Draws(dtype)
    operands = draw(draws)
    arrays = [np.asarray(x.array if isinstance(x, Known) else x) for x in operands]
    expected = reference(*(x if x.dtype.kind == "i" else x.astype(np.float64) for x in arrays))
    assert np.all(abs(expected) <= draws.top), "the case's own result is out of range"
    found = evaluate(op, opset, *operands, device=device, **attributes)
    assert found.dtype == dtype
    # Float32 arithmetic may move a result across one boundary of a narrower type, or a few of its own.
    tolerance = max(float(finfo(dtype).eps), 2e-6)
    cancels = 1e-5 * abs(expected).max() if op.endswith("Normalization") or op in ("Gemm", "DFT") else 0
    np.testing.assert_allclose(found.astype(np.float64), expected, rtol=tolerance, atol=max(draws.tiny, cancels))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32])
def test_the_sum_in_an_integer_mean_does_not_wrap(dtype, device):
    top = np.iinfo(dtype).max
    x = np.array([top, top - 2] * 150, dtype)
    assert evaluate("ReduceMean", 18, x, device=device, keepdims=0) == top - 1
    assert evaluate("Mean", 13, x[:1], x[1:2], device=device) == top - 1


@pytest.mark.parametrize("device", DEVICES)
def test_a_narrower_scale_does_not_narrow_what_is_quantised(device):
    assert evaluate("QuantizeLinear", 23, np.float32([1e5]), np.float16(1000), device=device) == 100


@pytest.mark.parametrize("device", DEVICES)
def test_resizing_keeps_every_digit_of_an_integer(device):
    x = np.int32([2**30 + 1, 2**30 + 5])
    assert evaluate("Resize", 19, x, None, None, Known([1]), mode="linear", device=device) == 2**30 + 3


def test_half_partials_are_obeyed_before_a_bias():
    """Float16 partials stall at 4096 under sums of 16 x 1/16. Float32 ones reach 4096 + 62, less the bias."""
    a = np.full((1, 16 * 63), 1 / 16, np.float16)
    a[0, :16] = 256
    model, feeds = single("Gemm", 13, a, np.ones((a.size, 1), np.float16), np.float16([-4096]))
    found = {kind: backend.prepare(model, "IPU", tiles=1, partials=kind).run(feeds)[0] for kind in ("float", "half")}
    assert found == {"float": 62, "half": 0}
