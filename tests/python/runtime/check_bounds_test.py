"""Each element's bound: wide enough for every honest computation, and no wider than its own terms call for."""

import numpy as np
import onnx
import onnxruntime
import pytest

import tilestep

ROWS, WIDTH = 6, 48


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def standardized(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)


def spread_of(x):
    """How many times its deviation a row's largest element is."""
    return np.abs(x).max(-1, keepdims=True) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


# The node, its value from x and a second operand c, and the size of each element's own terms.
OPS = {
    "MatMul(x, c)": (lambda x, c: x @ c, lambda x, c: np.abs(x) @ np.abs(c)),
    "Add(x, c)": (np.add, lambda x, c: np.abs(x + c)),
    "Mul(x, c)": (np.multiply, lambda x, c: np.abs(x * c)),
    "Relu(x)": (lambda x, _: np.maximum(x, 0), lambda x, _: np.maximum(x, 0)),
    "Tanh(x)": (lambda x, _: np.tanh(x), lambda x, _: np.ones_like(x)),
    "Softmax(x)": (lambda x, _: softmax(x), lambda x, _: softmax(x) * (1 + x.max(-1, keepdims=True) - x)),
    "LayerNormalization(x, c)": (
        lambda x, c: standardized(x) * c,
        lambda x, c: np.abs(c) * (1 + np.abs(standardized(x))) * (1 + spread_of(x)) ** 2,
    ),
}


class RandomGraph:
    """A chain of ops, over rows of very different scale, with outliers and masks."""

    def __init__(self, seed, dtype):
        self.random, self.dtype = np.random.default_rng(seed), dtype
        self.x = self.noise(ROWS, WIDTH) * 10 ** self.random.uniform(-3, 1, (ROWS, 1))
        self.x[self.random.integers(ROWS), self.random.integers(WIDTH)] = 100
        self.x = self.x.astype(dtype)
        self.ops = []
        for _ in range(3):
            self.add("MatMul(x, c)", self.noise(WIDTH, WIDTH) / np.sqrt(WIDTH))
            kind = self.random.choice(["mask", "Mul(x, c)", "Relu(x)", "Tanh(x)", "LayerNormalization(x, c)"])
            if kind == "mask":
                self.add("Add(x, c)", np.where(self.noise(ROWS, WIDTH) > 0, -6e4 if dtype == np.float16 else -1e9, 0))
                self.add("Softmax(x)", np.zeros(1))
            else:
                self.add(kind, self.noise(WIDTH))

    def noise(self, *shape):
        return self.random.standard_normal(shape)

    def add(self, node, constant):
        self.ops.append((node, constant.astype(self.dtype)))

    def model(self, parse):
        nodes = [
            f"v{i + 1} = " + node.replace("(x", f"(v{i}").replace("c)", f"c{i})")
            for i, (node, _) in enumerate(self.ops)
        ]
        typed = f"{'float16' if self.dtype == np.float16 else 'float'}[{ROWS},{WIDTH}]"
        proto = parse(f"g ({typed} v0) => ({typed} v{len(nodes)}) {{ {' '.join(nodes)} }}")
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(c, f"c{i}") for i, (_, c) in enumerate(self.ops))
        return proto

    def dump(self, victim=None, index=None, error=0):
        """NumPy's values, worked out in float32. The ops after a planted error go on from it."""
        values = {"v0": self.x}
        for i, (node, constant) in enumerate(self.ops):
            value = OPS[node][0](values[f"v{i}"].astype(np.float32), constant.astype(np.float32)).astype(self.dtype)
            if i == victim:
                value[index] += error
            values[f"v{i + 1}"] = value
        return values

    def terms(self, victim, index):
        node, constant = self.ops[victim]
        return OPS[node][1](self.dump()[f"v{victim}"].astype(float), constant.astype(float))[index]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("seed", range(12))
def test_an_error_of_a_few_bounds_in_one_element_is_caught_at_its_op(model, seed, dtype):
    graph = RandomGraph(seed, dtype)
    proto, info = graph.model(model), np.finfo(dtype)
    for victim in range(len(graph.ops)):
        name, index = f"v{victim + 1}", (graph.random.integers(ROWS), graph.random.integers(WIDTH))
        # A NaN makes the check state that element's bound.
        bound = tilestep.check(proto, against=graph.dump(victim, index, np.nan)).first_difference.tolerance.absolute
        assert bound <= 32 * float(info.eps) * graph.terms(victim, index) + 64 * max(
            float(info.smallest_subnormal), 1e-37
        )

        error = max(3 * bound, np.spacing(abs(graph.dump()[name][index])))
        result = tilestep.check(proto, against=graph.dump(victim, index, error))
        wrong = [
            (value.site.value, value.own.mismatches, tuple(value.own.index))
            for value in result.values
            if value.own.mismatches
        ]
        assert wrong == [(name, 1, index)], str(result)
        assert result.first_difference.site.value == name


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (np.float32, {}),
        (np.float16, {}),
        (np.float16, {"partials": "half"}),
        (np.float16, {"stochastic_rounding": True}),
        (np.float16, {"partials": "half", "stochastic_rounding": True}),
    ],
)
@pytest.mark.parametrize("seed", range(12))
def test_the_same_graphs_without_an_error_raise_no_alarm(model, seed, dtype, options):
    graph = RandomGraph(seed, dtype)
    proto, dump = graph.model(model), graph.dump()
    last = f"v{len(graph.ops)}"
    for against in (None, dump, {last: dump[last]}):
        result = tilestep.check(proto, {"v0": graph.x}, against=against, tiles=1 + 3 * seed, **options)
        assert result, str(result)


def gelu(x):
    return x * 0.5 * (1 + np.tanh(np.sqrt(2 / np.pi).astype(x.dtype) * (x + 0.044715 * x * x * x)))


def layer_norm(x):
    x = x.astype(np.float32)
    mean = x.mean(-1, keepdims=True)
    return (x - mean) / np.sqrt((x * x).mean(-1, keepdims=True) - mean * mean + 1e-5)


FORMULAS = {
    "Elu(x)": lambda x: np.where(x < 0, np.exp(x) - 1, x),
    "Celu<alpha = 2.0>(x)": lambda x: np.maximum(x, 0) + np.minimum(0, 2 * (np.exp(x / 2) - 1)),
    "Softplus(x)": lambda x: np.log(np.exp(x) + 1),
    "Mish(x)": lambda x: x * np.tanh(np.log(np.exp(x) + 1)),
    'Gelu<approximate = "tanh">(x)': gelu,
    "Softmax(x)": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "LogSoftmax(x)": lambda x: np.log(softmax(x)),
    "LayerNormalization(x, ones)": layer_norm,
    "Sum(x, big, minus_big)": lambda x: x + (x.dtype.type(1000) - 1000),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("node", FORMULAS)
def test_an_op_may_be_worked_out_by_its_formula(model, node, dtype):
    noise = np.random.default_rng(0).standard_normal((4, 256))
    x = (noise * [[1e-3], [0.1], [1], [0.05]] + [[0], [0], [0], [3]]).astype(dtype)
    t = np.dtype(dtype).name.removesuffix("32")
    proto = model(f"g ({t}[4,256] x) => ({t}[4,256] y) {{ y = {node} }}", opset=20)
    constants = {"ones": np.ones(256, dtype), "big": dtype(1000), "minus_big": dtype(-1000)}
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items())
    result = tilestep.check(proto, against={"x": x, "y": FORMULAS[node](x).astype(dtype)})
    assert result, str(result)


@pytest.mark.parametrize("terms", [100, 5000, 200_000])
def test_a_long_sum_of_equal_terms_raises_no_alarm(model, terms):
    proto = model("g (float[2,n] x, float[n,2] w) => (float[1,1] s, float[2,2] p) {s = ReduceSum(x) p = MatMul(x, w)}")
    inputs = {"x": np.full((2, terms), 0.1, np.float32), "w": np.full((terms, 2), 0.7, np.float32)}
    result = tilestep.check(proto, inputs, tiles=8)
    assert result, str(result)


def test_a_near_tie_may_go_either_way_but_no_other_choice(model):
    proto = model("g (float[2,3] x) => (int64[2,1] y) { e = Exp(x) y = ArgMax<axis = 1>(e) }")
    x = {"x": np.float32([[1, np.nextafter(np.float32(1), 0), 0], [0, 2, 1]])}
    assert tilestep.check(proto, x, against={"y": [[0], [1]]})
    assert tilestep.check(proto, x, against={"y": [[1], [1]]})
    assert not tilestep.check(proto, x, against={"y": [[0], [2]]})


def test_a_quantised_value_may_be_off_by_one_only_at_a_tie(model):
    proto = model(
        "g (float[2] x) => (uint8[2] y) <float scale = {0.1}, uint8 zero = {3}> { y = QuantizeLinear(x, scale, zero) }"
    )
    x = {"x": [0.25, 0.52]}
    assert [bool(tilestep.check(proto, x, against={"y": y})) for y in ([5, 8], [6, 8], [5, 7])] == [True, True, False]


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ('Resize<mode = "cubic">(a, , , sizes)', [(1, 2, 300, 200)]),
        ("GridSample(a, b)", [(1, 2, 30, 40), (1, 9, 9, 2)]),
        ("LogSoftmax(a)", [(8, 300)]),
        ("ReduceLogSumExp(a)", [(200, 300)]),
        ("LSTM<hidden_size = 4>(a, b, c)", [(100, 2, 3), (1, 16, 3), (1, 16, 4)]),
    ],
)
def test_onnx_runtime_passes_and_a_thousandth_more_does_not(model, node, shapes):
    random = np.random.default_rng(0)
    inputs = {name: np.float32(random.standard_normal(shape) / 2) for name, shape in zip("abc", shapes, strict=False)}
    declared = ", ".join(f"float{list(array.shape)} {name}" for name, array in inputs.items())
    proto = model(f"g ({declared}) => (float[] y) <int64[4] sizes = {{1, 2, 21, 333}}> {{ y = {node} }}")
    (y,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, inputs)
    assert tilestep.check(proto, inputs, against={"y": y})
    y.flat[np.abs(y).argmax()] *= 1.001
    assert not tilestep.check(proto, inputs, against={"y": y})


def test_many_unobserved_layers_do_not_come_to_excuse_anything(model):
    layers = " ".join(
        f"s{i} = MatMul(v{i}, w) p{i} = Softmax(s{i}) m{i} = MatMul(p{i}, w) v{i + 1} = Add(v{i}, m{i})"
        for i in range(30)
    )
    proto = model(f"g (float[8,32] v0, float[32,32] w) => (float[8,32] v30) {{ {layers} }}")
    inputs = tilestep.Session(proto).with_random_inputs()
    inputs["w"] /= 4
    (y,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, inputs)
    assert tilestep.check(proto, inputs, against={"v30": y})
    y[3, 4] += 0.002 * np.abs(y).max()
    assert not tilestep.check(proto, inputs, against={"v30": y})


def test_a_dump_is_held_to_the_arithmetic_on_constants_too(model):
    proto = model("g (float[1] x) => (float[1] y) <float[1] w = {3}> { c = Mul(w, w) y = Add(x, c) }")
    result = tilestep.check(proto, against={"x": [1.0], "w": [3.0], "c": [8.0], "y": [9.0]})
    assert (result.first_difference.site.value, result.ignored) == ("c", ["w"])


@pytest.mark.parametrize(
    "against", [{"x": np.ones((1, 2))}, {"w": np.ones(2)}, {"x": np.ones((0, 2)), "y": np.ones((0, 2))}]
)
def test_nothing_passes_because_nothing_was_compared(model, against):
    proto = model("g (float[n,2] x) => (float[n,2] y) <float[2] w = {1, 1}> { y = Add(x, w) }")
    with pytest.raises(tilestep.Error, match=r"none of|nothing could"):
        tilestep.check(proto, against=against, dim={} if "x" in against else {"n": 1})
