"""Every op that needs no replicas, against NumPy."""

import math

import numpy as np
import pytest

import popart
import popxl
from popxl import ops
from popxl_support import assert_matches, floats, run

pytestmark = pytest.mark.usefixtures("backend")

X, Y, ROW = floats(3, 4), floats(3, 4, seed=1), floats(4)
POSITIVE = np.abs(X) + 0.5
CUBE = floats(2, 3, 4)
IMAGE = floats(2, 4, 5, 5)
INTS = np.array([[7, -7, 0], [-3, 5, 2]], np.int32)
SPECIAL = np.array([1, np.inf, -np.inf, np.nan], np.float32)
erf = np.vectorize(math.erf)


def i32(*values):
    return np.array(values, np.int32)


def gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def group_norm(x, weight, bias, groups):
    rows = x.reshape(len(x), groups, -1)
    normal = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    return (normal.reshape(x.shape).swapaxes(1, -1) * weight + bias).swapaxes(1, -1)


def windows(x, size, stride=1, padding=0, fill=0.0):
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def conv(x, weight, **options):
    return np.einsum("nchwij,ocij->nohw", windows(x, weight.shape[-1], **options), weight)


def conv_transpose(x, weight):
    return conv(x, weight.swapaxes(0, 1)[:, :, ::-1, ::-1], padding=weight.shape[-1] - 1)


def replaced(x, where, values):
    x = x.copy()
    x[where] = values
    return x


UNARY = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": np.cos,
    "detach": np.copy,
    "detach_": np.copy,
    "exp": np.exp,
    "exp_": np.exp,
    "flatten": np.ravel,
    "flatten_": np.ravel,
    "floor": np.floor,
    "gelu": gelu,
    "gelu_": gelu,
    "geluerf": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "geluerf_": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "identity": np.copy,
    "lamb_square": lambda x: (x * x).sum(),
    "negate": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "relu_": lambda x: np.maximum(x, 0),
    "rename": np.copy,
    "sign": np.sign,
    "sin": np.sin,
    "swish": lambda x: x / (1 + np.exp(-x)),
    "swish_": lambda x: x / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "transpose": np.transpose,
    "transpose_": np.transpose,
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
@pytest.mark.parametrize("name", UNARY)
def test_unary(name, dtype, tolerance):
    x = (3 * X).astype(dtype)
    actual = run(getattr(ops, name), x)
    assert actual.dtype == (np.float32 if name == "lamb_square" else dtype)
    assert_matches(actual, UNARY[name](x.astype(np.float64)), tolerance)


REDUCTIONS = {
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "prod": np.prod,
    "median": lambda x, **how: np.quantile(x, 0.5, method="lower", **how),
    "l1": lambda x, **how: np.abs(x).sum(**how),
    "l2": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "sumsquare": lambda x, **how: (x * x).sum(**how),
    "logsum": lambda x, **how: np.log(x.sum(**how)),
    "logsumexp": lambda x, **how: np.log(np.exp(x).sum(**how)),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reduction(name):
    x = CUBE + 1
    ways = [{}, {"axis": -1}, {"axis": (0, 2), "keepdims": True}, {"axis": ()}]
    actual = run(lambda t: [getattr(ops, name)(t, **how) for how in ways], x)
    assert_matches(actual, [REDUCTIONS[name](x, **how) for how in ways])


PROBS, LABELS = softmax(X, 1), i32(2, 0, 3)
LOSSES = -np.log(PROBS[range(3), LABELS])
KERNEL = floats(6, 4, 3, 3)

# The function of tensors, its inputs, and the result.
CASES = {
    "add": (ops.add, [X, ROW], X + ROW),
    "add_": (ops.add_, [X, ROW], X + ROW),
    "sub": (ops.sub, [ROW, X], ROW - X),
    "mul": (ops.mul, [X, Y], X * Y),
    "div": (ops.div, [X, POSITIVE], X / POSITIVE),
    "div of integers": (lambda t: t / 2, [INTS], [[3, -3, 0], [-1, 2, 1]]),
    "fmod": (lambda t: ops.fmod(t, popxl.constant(3)), [INTS], np.fmod(INTS, 3)),
    "pow": (lambda t, e: [ops.pow(t, e), t**2, ops.pow(t, 0.5)], [POSITIVE, Y], [POSITIVE**e for e in (Y, 2, 0.5)]),
    "reflected": (lambda t: [1 + t, ROW - t, 2 * t, 1 / t], [X], [1 + X, ROW - X, 2 * X, 1 / X]),
    "functions of reals on integers": (lambda t: [ops.sqrt(t), ops.floor(t)], [i32(9, 15)], [[3, 3], [9, 15]]),
    "numbers take the tensor's dtype": (lambda t: t * 0.5, [INTS], 0 * INTS),
    "maximum": (ops.maximum, [X, Y, ROW], np.maximum(np.maximum(X, Y), ROW)),
    "equal": (ops.equal, [INTS, i32(7, 5, 0)], np.equal(INTS, [7, 5, 0])),
    "greater": (ops.greater, [X, Y], X > Y),
    "logic": (
        lambda a, b: [a & b, a | b, ~a],
        [i32(0, 0, 2, 2), i32(0, 1, 0, 1)],
        [[0, 0, 0, 1], [0, 1, 1, 1], [1, 1, 0, 0]],
    ),
    "where": (ops.where, [i32(0, 3, 0, 1), X, Y], np.where([0, 1, 0, 1], X, Y)),
    "sqrt and logs": (
        lambda t: [ops.sqrt(t), ops.log(t), ops.log2(t)],
        [POSITIVE],
        [f(POSITIVE) for f in (np.sqrt, np.log, np.log2)],
    ),
    "special values": (
        lambda t: [ops.isnan(t), ops.isinf(t), ops.isfinite(t)],
        [SPECIAL],
        [f(SPECIAL) for f in (np.isnan, np.isinf, np.isfinite)],
    ),
    "no bool is special": (lambda t: [ops.isinf(t), ops.isfinite(t)], [[False, True]], [[0, 0], [1, 1]]),
    "clip": (lambda t: [ops.clip(t, -0.2, 0.3), ops.clamp(t, min=0)], [X], [X.clip(-0.2, 0.3), X.clip(0)]),
    "clip of integers": (lambda t: ops.clip(t, max=2), [INTS], INTS.clip(None, 2)),
    "cast": (lambda t: ops.cast(t, popxl.int32), [5 * X], np.trunc(5 * X)),
    "scaled_add": (lambda x, y, a: ops.scaled_add(x, y, a, -2), [X, Y, np.float32(3)], 3 * X - 2 * Y),
    "scaled_add_": (lambda x, y: ops.scaled_add_(x, y, b=0.1), [X, Y], X + 0.1 * Y),
    "increment_mod": (
        lambda t: [ops.increment_mod(t, 2, 5), ops.increment_mod_(t, 1, 4)],
        [i32(1, 3)],
        [[3, 0], [2, 0]],
    ),
    "init": (lambda: ops.init((2, 3), popxl.int32), [], np.zeros((2, 3))),
    "reshape": (lambda t: [t.reshape((-1, 2)), t.reshape_((12,))], [X], [X.reshape(6, 2), X.ravel()]),
    "squeeze": (lambda t: [ops.squeeze(t), ops.squeeze(t, [-1])], [X[None, :, :1]], [X[:, 0], X[None, :, 0]]),
    "transpose": (lambda t: [t.transpose((1, 0, 2)), t.T, t.T_], [CUBE], [CUBE.swapaxes(0, 1), CUBE.T, CUBE.T]),
    "slice": (
        lambda t: [ops.slice(t, [1, 1], [3, -1]), ops.slice_(t, 2, None, -1, 1)],
        [X],
        [X[1:, 1:-1], X[:, 2::-1]],
    ),
    "subscripts": (lambda t: [t[-1], t[1, ::-2], t[:, 5:], t[0, 1]], [X], [X[-1], X[1, ::-2], X[:, 5:], X[0, 1]]),
    "subscripts by tensors": (lambda t, m: [t[[2, 0]], t[m]], [X, X > 0], [X[[2, 0]], X * (X > 0)]),
    "diag": (lambda t: [t.diag(), t.T.diag()], [X], [np.diag(X), np.diag(X)]),
    "subsample": (lambda t: ops.subsample(t, [2, 3]), [X], X[::2, ::3]),
    "concat": (lambda *ts: [ops.concat(ts), ops.concat_(ts, -1)], [X, Y], [np.vstack([X, Y]), np.hstack([X, Y])]),
    "split": (lambda t: ops.split(t, 2, 1) + ops.split(t, [1, 2]), [X], [X[:, :2], X[:, 2:], X[:1], X[1:]]),
    "gather": (
        lambda t, i: [ops.gather(t, i, 1), ops.tied_gather(t, i)],
        [X, i32([2, -1])],
        [X[:, [[2, 3]]], X[[[2, 2]], :]],
    ),
    "gather out of range": (lambda t, i: ops.gather(t, i, zero_OOR=True), [ROW, i32(-1, 1, 4)], [0, ROW[1], 0]),
    "groupedgather": (lambda t, i: ops.groupedgather(t, i, 1, 2), [CUBE, i32([2], [0])], CUBE[[[0], [1]], [[2], [0]]]),
    "scatter": (
        lambda t, i, v: ops.scatter(t, i, v, 1),
        [X, LABELS[:, None], Y[:, :1]],
        replaced(X, (range(3), LABELS), Y[:, 0]),
    ),
    "scatter_reduce": (
        lambda t, i: ops.scatter_reduce(t, i, "sum", axis_size=3),
        [X, i32(2, 0, 2)],
        [X[1], 0 * ROW, X[0] + X[2]],
    ),
    "scatter_reduce with and without broadcasting": (
        lambda t, i: [
            ops.scatter_reduce(t, i, "sum", axis_size=1, enable_index_broadcast=way) for way in (True, False)
        ],
        [INTS, i32([0], [0])],
        [[[4, -2, 2]], [[4]]],
    ),
    "scatter_reduce into": (
        lambda t, i, y: ops.scatter_reduce(t, i, popart.ScatterReduction.Max, y),
        [X, i32(1, 0, 2), Y],
        np.maximum(X[[1, 0, 2]], Y),
    ),
    "dynamic_slice": (lambda t, i: ops.dynamic_slice(t, i, [0, 1], [2, 2], True), [X, i32(1, 2)], X[1:, 2:]),
    "dynamic_update": (
        lambda t, i, u: [f(t, i, u, [1], [2], False) for f in (ops.dynamic_update, ops.dynamic_update_)],
        [X, i32(1), Y[:, :2]],
        [replaced(X, np.s_[:, 1:3], Y[:, :2])] * 2,
    ),
    "onehot": (
        lambda t, v: ops.onehot(t, popxl.constant(4), v, -1),
        [LABELS, np.float32([-1, 2])],
        3 * np.eye(4)[LABELS] - 1,
    ),
    "argmax and argmin": (lambda t: [ops.argmax(t), ops.argmin(t, 1, True)], [X], [X.argmax(0), X.argmin(1)[:, None]]),
    "topk": (lambda t: ops.topk(t, 2, 1, False, True), [X], [np.sort(X)[:, :2], np.argsort(X)[:, :2]]),
    "cumsum": (lambda t: [ops.cumsum(t), ops.cumsum(t, -1)], [X], [X.cumsum(0), X.cumsum(1)]),
    "histogram": (
        lambda t: [ops.histogram(t, [0, 2], way) for way in (False, True)],
        [np.float32([-3, -1, 0, 1, 2])],
        [[2, 2, 1], [0, 3, 2]],
    ),
    "matmul": (lambda a, b, v: [a @ b, ops.matmul(a, v, 0.3)], [CUBE, X.T.copy(), ROW], [CUBE @ X.T, CUBE @ ROW]),
    "matmul to a wider type": (lambda t: ops.matmul(t, t, output_type=popxl.float32), [np.float16([300, 1])], 90001),
    "softmax": (lambda t: [ops.softmax(t, -1), ops.softmax(t, 1)], [CUBE], [softmax(CUBE, 2), softmax(CUBE, (1, 2))]),
    "group_norm": (lambda *ts: ops.group_norm(*ts, 2), [IMAGE, ROW, X[0]], group_norm(IMAGE, ROW, X[0], 2)),
    "layer_norm": (ops.layer_norm, [Y, ROW, X[0]], group_norm(Y, ROW, X[0], 1)),
    "batch_norm_inference": (
        ops.batch_norm_inference,
        [X, ROW, Y[0], Y[1], POSITIVE[0]],
        (X - Y[1]) / np.sqrt(POSITIVE[0] + 1e-5) * ROW + Y[0],
    ),
    "nll_loss": (
        lambda p, y: [ops.nll_loss(p, y), ops.nll_loss(p, y, reduction="none"), ops.nll_loss(p, y, 0)],
        [PROBS, LABELS],
        [LOSSES.mean(), LOSSES, LOSSES[[0, 2]].mean()],
    ),
    "nll_loss of logarithms": (
        lambda p, y: ops.nll_loss(p, y, None, "sum", True),
        [np.log(PROBS), LABELS],
        LOSSES.sum(),
    ),
    "nll_loss_with_softmax_grad": (
        lambda p, y: ops.nll_loss_with_softmax_grad(p, y, 6),
        [PROBS, LABELS],
        [LOSSES.mean(), 2 * (PROBS - np.eye(4)[LABELS])],
    ),
    "conv": (
        lambda t, w: [ops.conv(t, w, (2, 2), (1, 1, 1, 1)), ops.conv(t, w, pad_type="same_upper")],
        [IMAGE, KERNEL],
        [conv(IMAGE, KERNEL, stride=2, padding=1), conv(IMAGE, KERNEL, padding=1)],
    ),
    "conv of one axis": (ops.conv, [np.float32([[[1, 2, 3]]]), np.float32([[[1, 10]]])], [[[21, 32]]]),
    "conv_transpose": (ops.conv_transpose, [IMAGE, KERNEL[:4]], conv_transpose(IMAGE, KERNEL[:4])),
    "average_pool": (
        lambda t: ops.average_pool(t, (3, 3), (2, 2), (1, 1, 1, 1)),
        [IMAGE],
        np.nanmean(windows(IMAGE, 3, 2, 1, np.nan), (4, 5)),
    ),
    "max_pool": (lambda t: ops.max_pool(t, (2, 2)), [IMAGE], windows(IMAGE, 2).max((4, 5))),
    "interpolate": (lambda t: ops.interpolate(t, (1, 1, 2, 3)), [IMAGE], IMAGE.repeat(2, 2).repeat(3, 3)),
    "interpolate linearly": (lambda t: ops.interpolate(t, (2,), "linear"), [np.float32([0, 4])], [0, 1, 3, 4]),
    # On a ramp, a bin's average is the ramp at the bin's centre.
    "roi_align": (
        lambda *ts: ops.roi_align(*ts, (1, 2), 1, 2),
        [np.float32([[[range(5)] * 3]]), np.float32([[0, 0, 4, 2]]), i32(0)],
        [[[[1, 3]]]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_op(name):
    build, inputs, expected = CASES[name]
    assert_matches(run(build, *inputs), expected)


def test_scaled_add_is_as_precise_as_its_operands():
    integer, real = run(lambda i, x: [ops.scaled_add(i, i, 1, 2), ops.scaled_add(x, x, 0.1, 0)], i32(2**24 + 1), 1.0)
    assert (integer.item(), real.item()) == (3 * 2**24 + 3, 0.1)


def test_a_dtype_may_be_numpys_or_a_name():
    def build(x, seed):
        encoded = ops.pow2scale_cast_to_fp8(x, popxl.constant(0), "float8_143")
        return (
            ops.matmul(x, x, output_type=np.float16),
            ops.random_normal(seed, (2,), dtype="half"),
            ops.pow2scale_cast_from_fp8(encoded, popxl.constant(0), np.float16),
        )

    assert [result.dtype for result in run(build, ROW, np.uint32([1, 2]))] == [np.float16] * 3


def test_indices_are_int32_and_counts_uint32():
    results = run(lambda t: [ops.argmax(t), ops.topk(t, 1, 0, True, True)[1], ops.histogram(t, [0], False)], X)
    assert [result.dtype for result in results] == [np.int32, np.int32, np.uint32]


def test_print_tensor_prints_each_time_that_it_runs_though_nothing_uses_it(capfd):
    def build(x):
        def show(t):
            ops.print_tensor(t, "shown")
            ops.print_tensor(t, "hidden", print_self=False)

        ops.repeat(popxl.gir().create_graph(show, x), 2, x)
        return x

    run(build, i32(41, 42))
    printed = capfd.readouterr().err
    assert (printed.count("shown"), printed.count("42"), printed.count("hidden")) == (2, 2, 0)


class TestRandom:
    SEED = np.uint32([1, 2])

    def test_distributions(self):
        uniform, normal = run(
            lambda seed: [ops.random_uniform(seed, (4000,), 2, 4), ops.random_normal(seed, (4000,), 1, 3)], self.SEED
        )
        assert 2 <= uniform.min() < uniform.max() < 4
        assert [uniform.mean(), normal.mean(), normal.std()] == pytest.approx([3, 1, 3], abs=0.15)

    def test_numbers_follow_from_the_seed_alone(self):
        def build(seed):
            return [ops.random_normal(s, (8,)) for s in (seed, seed, *ops.split_random_seed(seed, 3))]

        first, again, *others = run(build, np.stack([self.SEED] * 2), replicas=2)
        np.testing.assert_array_equal(first, again)
        np.testing.assert_array_equal(first[0], first[1])
        assert len({draws.tobytes() for draws in (first, *others)}) == 4

    def test_split_seeds_keep_the_first_word(self):
        assert [seed[0] for seed in run(ops.split_random_seed, self.SEED)] == [1, 1]

    def test_dropout(self):
        plain, shaped = run(
            lambda t, seed: [ops.dropout(t, seed, 0.75), ops.shaped_dropout(t, seed, (1, 50), 0.5)],
            np.ones((40, 50), np.float32),
            self.SEED,
        )
        assert (set(plain.flat), set(shaped.flat)) == ({0, 4}, {0, 2})
        assert (plain == 0).mean() == pytest.approx(0.75, abs=0.04)
        assert (shaped == shaped[0]).all()


class TestFloat8:
    @pytest.mark.parametrize(
        ("dtype", "codes"), [(popxl.float8_143, [0x48, 0xCC, 0x80]), (popxl.float8_152, [0x44, 0xC6, 0x69])]
    )
    def test_casts(self, dtype, codes):
        def build(t, scale):
            encoded = ops.pow2scale_cast_to_fp8(t, scale, dtype)
            return encoded, ops.pow2scale_cast_from_fp8(encoded, scale, popxl.float16)

        encoded, decoded = run(build, np.float32([1, -1.5, 640]), np.int32(1))
        assert encoded.dtype == dtype.as_numpy()
        assert encoded.view(np.uint8).tolist() == codes
        assert decoded[:2].tolist() == [4, -6]

    def test_products(self):
        image, kernel = np.round(4 * IMAGE), np.round(4 * KERNEL[:4])

        def build(t, w, scale):
            products = (ops.conv_pow2scaled, ops.conv_transpose_pow2scaled)
            return [ops.matmul_pow2scaled(t, t, scale), *(product(t, w, scale) for product in products)]

        encode = popxl.fp8_utils.host_pow2scale_cast_to_fp8
        actual = run(build, encode(image, popxl.float8_143), encode(kernel, popxl.float8_152), np.int32(-2))
        assert {array.dtype for array in actual} == {np.dtype(np.float16)}
        assert_matches(actual, [image @ image / 4, conv(image, kernel) / 4, conv_transpose(image, kernel) / 4])

    @pytest.mark.parametrize("scale", [-33, 32])
    def test_a_scale_out_of_range_stops_the_run(self, scale):
        with pytest.raises(popart.poplar_application_runtime_error, match=r"log2_scale in \[-32, 32\)"):
            run(lambda t, s: ops.pow2scale_cast_to_fp8(t, s, popxl.float8_143), X, np.int32(scale))

    def test_a_scale_out_of_range_can_wrap_instead(self):
        def build(t, scale):
            result = ops.pow2scale_cast_from_fp8(t, scale, popxl.float32)
            t.ir._pb_ir.getSessionOptions().throwIfLog2ScaleTensorNotInRange = False
            return result

        assert run(build, popxl.utils.to_numpy(3, popxl.float8_143), np.int32(65)) == 6


class TestVarUpdates:
    M, V, WEIGHT = X, POSITIVE, Y

    @pytest.mark.parametrize(
        ("name", "factor", "expected"),
        [
            ("accumulate_", [], X + Y),
            ("accumulate_", [0.5], X + Y / 2),
            ("accumulate_square_", [2], X + 2 * Y * Y),
            ("accumulate_mean_", [3], (3 * X + Y) / 4),
            ("accumulate_moving_average_", [0.75], 0.75 * X + 0.25 * Y),
            ("accumulate_moving_average_square_", [0.75], 0.75 * X + 0.25 * Y * Y),
            ("copy_var_update_", [], Y),
        ],
    )
    @pytest.mark.parametrize("as_operand", [float, lambda f: popxl.constant(f, popxl.float16)])
    def test_accumulators(self, name, factor, expected, as_operand):
        def build(t, x):
            getattr(ops.var_updates, name)(t, x, *map(as_operand, factor))
            return t

        assert_matches(run(build, X, Y), expected)

    def test_dtypes_may_differ_and_integers_are_exact(self):
        actual = run(
            lambda a, b, c: [ops.var_updates.accumulate_(t, c) for t in (a, b)], np.float16(1), i32(2**24), i32(1)
        )
        assert [(array.dtype, array.item()) for array in actual] == [(np.float16, 2), (np.int32, 2**24 + 1)]

    def test_scale_and_zero(self):
        updates = ops.var_updates
        actual = run(lambda a, b: [updates.accumulator_scale_(a, 3), updates.accumulator_zero_(b)], X, SPECIAL)
        assert_matches(actual, [3 * X, np.zeros(4)])

    def test_sparse_accumulate_adds_up_repeated_indices(self):
        actual = run(lambda *ts: ops.var_updates.sparse_accumulate_(*ts, f=2, W=ts[0]), X, Y, i32(2, 0, 2))
        assert_matches(actual, X + 2 * np.stack([Y[1], 0 * ROW, Y[0] + Y[2]]))

    @pytest.mark.parametrize("name", ["adam_updater", "lamb_updater"])
    def test_adam_updater(self, name):
        def build(m, v, weight, step):
            updater = getattr(ops.var_updates, name)
            return updater(m, v), updater(m, v, weight, step, 0.1, 0.5, 0.75, 0.01), step

        corrected = self.M / (1 - 0.5**3) / (np.sqrt(self.V / (1 - 0.75**3)) + 0.01) + 0.1 * self.WEIGHT
        assert_matches(run(build, self.M, self.V, self.WEIGHT, np.float32(2)), [self.M / np.sqrt(self.V), corrected, 3])

    def test_adamax_updater(self):
        actual = run(
            lambda m, v, s: [ops.var_updates.adamax_updater(m, v, time_step=s), s], self.M, self.V, np.uint32(1)
        )
        assert_matches(actual, [self.M / (1 - 0.9**2) / self.V, 2])

    @pytest.mark.parametrize(
        ("r1", "r2", "limit", "ratio"), [(9, 4, 10, 1.5), (9, 4, 1, 0.5), (0, 4, 9, 1), (9, 0, 9, 1), (9, 4, 0, 1)]
    )
    def test_adam_var_update(self, r1, r2, limit, ratio):
        def build(weight, x, *norms):
            ops.var_updates.adam_var_update(weight, x, *norms[:2], 0.1, norms[2])
            return weight

        assert_matches(run(build, Y, X, *np.float32([r1, r2, limit])), Y - 0.1 * ratio * X)
