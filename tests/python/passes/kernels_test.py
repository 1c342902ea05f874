"""What softmax, the norms, top-k, resizing and transposed convolutions run as on the emulator, and what they give."""

import numpy as np
import pytest

import pva
import tilestep
from onnx_import.support import Known, assert_same, evaluate, onnx_runtime, parse, single
from popart_support import cpu, ipu_model, randn, ready, run

ROWS = randn(64, 256, dtype=np.float16)
FEATURES = randn(256, dtype=np.float16)


def steps_of(model, folder, tiles=16):
    """The name of each step, and the bytes that the tiles hear in it."""
    tilestep.Session(model, tiles=tiles, timing_only=True, no_host_io=True, profile=str(folder)).run()
    steps = pva.openReport(str(folder / "profile.pop")).execution.runs[0].steps
    return [(step.program.name, step.ipus[0].dataIn) for step in steps]


def cycles_of(model, tiles=16):
    session = tilestep.Session(model, tiles=tiles, timing_only=True, no_host_io=True)
    session.run()
    return session.cycles


ALONG_ROWS = {
    "softmax": "y = Softmax(t)",
    "log softmax": "y = LogSoftmax(t)",
    "layer norm": "y = LayerNormalization(t, w, w)",
    "RMS norm": "y = RMSNormalization(t, w)",
    "group norm": """shape = Constant<value_ints = [64, 256, 1]>()  cube = Reshape(t, shape)
        y = GroupNormalization<num_groups = 4>(cube, w, w)""",
    "exported layer norm": """last = Constant<value_ints = [1]>()  two = Constant<value = float16 {16384}>()
        mean = ReduceMean(t, last)  centred = Sub(t, mean)  squares = Pow(centred, two)
        variance = ReduceMean(squares, last)  deviation = Sqrt(variance)  y = Div(centred, deviation)""",
    "exported RMS norm": """last = Constant<value_ints = [1]>()  wide = Cast<to = 1>(t)  squares = Mul(wide, wide)
        power = ReduceMean(squares, last)  root = Sqrt(power)  unit = Div(wide, root)  y = Cast<to = 10>(unit)""",
}


def after_a_rotation(nodes):
    """Every row of `t` lies on another tile than the row of `x` that it is."""
    shape = "64,256,1" if "cube" in nodes else "64,256"
    return parse(
        f"""g (float16[64,256] x, float16[256] w) => (float16[{shape}] y) {{
        stored = Neg(x)  top, bottom = Split<num_outputs = 2>(stored)  t = Concat<axis = 0>(bottom, top)  {nodes} }}""",
        opset=23,
    )


@pytest.mark.parametrize("nodes", ALONG_ROWS.values(), ids=ALONG_ROWS)
def test_rows_cross_the_chip_once_and_in_float16(nodes, tmp_path):
    heard = sum(size for _, size in steps_of(after_a_rotation(nodes), tmp_path))
    scale_and_bias = 2 * 16 * FEATURES.nbytes
    assert ROWS.nbytes <= heard <= ROWS.nbytes + scale_and_bias


@pytest.mark.parametrize("nodes", ALONG_ROWS.values(), ids=ALONG_ROWS)
@pytest.mark.parametrize("tiles", [3, 200])
def test_every_value_inside_a_reduction_is_seen_and_right(nodes, tiles):
    result = tilestep.check(after_a_rotation(nodes), {"x": ROWS, "w": FEATURES}, tiles=tiles)
    assert result
    assert set(result.unobserved) <= {"cube"}


def test_a_row_that_is_cut_sends_only_its_statistics(tmp_path):
    model, _ = single("Softmax", 13, np.zeros((1, 65536), np.float16))
    assert (
        sum(size for _, size in steps_of(model, tmp_path)) <= 4 * 16 * 8
    )  # Two statistics, there and back, for each tile.


def test_no_float32_copy_of_a_float16_operand_is_kept():
    """128 kB of operand and as much of result, where a float32 copy would take 256 kB more."""
    model, _ = single("LayerNormalization", 17, np.zeros((256, 256), np.float16), FEATURES)
    session = tilestep.Session(model, tiles=1, timing_only=True)
    session.run()
    assert session.figures()["max_tile_bytes"] < 3 * 2 * 256 * 256


@pytest.mark.parametrize(("dtype", "form", "rate"), [("f2", "tanh", 2), ("f4", "tanh", 5), ("f2", "none", 16)])
def test_gelu_has_the_rate_of_the_librarys_vertex(dtype, form, rate):
    short, long = (single("Gelu", 20, np.zeros(n, dtype), approximate=form)[0] for n in (2400, 4800))
    copy = np.dtype(dtype).itemsize / 8  # Into the variable that holds the output.
    assert cycles_of(long, tiles=1) - cycles_of(short, tiles=1) == 2400 * (rate + copy)


def test_arithmetic_after_a_cast_has_the_float32_rate():
    def exponential(to):
        nodes = f"wide = Cast<to = {to}>(x)  power = Exp(wide)  y = Cast<to = 10>(power)"
        return cycles_of(parse(f"g (float16[4800] x) => (float16[4800] y) {{ {nodes} }}"), tiles=1)

    assert exponential(1) > 2 * exponential(10)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("rows", "length", "k"), [(1, 5000, 1), (1, 4099, 40), (3, 2500, 700), (2, 3001, 3001)])
def test_top_k_over_many_tiles_is_stable(dtype, largest, rows, length, k):
    x = np.random.default_rng(k).integers(-50, 50, (rows, length)).astype(dtype)
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype == np.int32 else (-np.inf, np.nan)
    x[:, 5::400], x[:, 7::500] = ends
    ranks = np.nan_to_num(x.astype(np.float64), nan=1e10, neginf=-1e10)
    order = np.argsort(-ranks if largest else ranks, kind="stable")[:, :k]
    model, feeds = single("TopK", 11, x, Known([k]), outputs=2, largest=largest)
    found = tilestep.Session(model, tiles=48).run(feeds)
    np.testing.assert_array_equal(found["y1"], order)
    np.testing.assert_array_equal(found["y0"], np.take_along_axis(x, order, 1))


@pytest.mark.parametrize("k", [1, 16384])
def test_top_k_of_one_row_gains_from_more_tiles(k):
    model, _ = single("TopK", 11, np.zeros((1, 16384), np.float32), Known([k]), outputs=2)
    assert cycles_of(model, tiles=64) < cycles_of(model, tiles=1) / 8


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizing_uses_no_indices_on_the_device(mode, tmp_path):
    model, feeds = single("Resize", 19, randn(2, 3, 20, 23), None, None, Known([2, 3, 47, 31]), mode=mode)
    assert not [name for name, _ in steps_of(model, tmp_path) if name.endswith("/gather")]
    assert_same([tilestep.Session(model, tiles=16).run(feeds)["y0"]], onnx_runtime(model, feeds))


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
def test_a_scatter_by_constant_indices_uses_none_on_the_device(reduction, tmp_path):
    rows = np.random.default_rng(0).integers(100, size=(120, 1))
    model, feeds = single("ScatterND", 18, randn(100, 3), Known(rows), randn(120, 3), reduction=reduction)
    expected = feeds["x0"].copy()
    for (row,), update in zip(rows, feeds["x2"], strict=True):
        expected[row] = {"none": update, "add": expected[row] + update, "max": np.maximum(expected[row], update)}[
            reduction
        ]
    assert not [name for name, _ in steps_of(model, tmp_path) if "/scatter" in name]
    np.testing.assert_array_equal(tilestep.Session(model, tiles=5).run(feeds)["y0"], expected)


@pytest.mark.parametrize(
    ("window", "stride", "pad"), [(2, 2, 0), (4, 2, 1), (3, 2, 1), (8, 8, 0), (5, 3, 2), (2, 5, 0)]
)
def test_a_strided_transposed_convolution_multiplies_no_inserted_zeros(window, stride, pad):
    operands = randn(2, 4, 5, 6), randn(4, 3, window, window), randn(6)
    model, feeds = single("ConvTranspose", 11, *operands, strides=[stride] * 2, pads=[pad] * 4, group=2)
    session = tilestep.Session(model, tiles=1)
    assert_same([session.run(feeds)["y0"]], onnx_runtime(model, feeds))
    # One more position on each axis may be worked out, at the edge.
    multiply_adds = 2 * 4 * 6 * 7 * 3 * window * window
    biases = np.prod(session.run(feeds)["y0"].shape)
    assert sum(op["flops"] for op in session.figures()["top_operations"]) <= 2 * multiply_adds + biases


@pytest.mark.parametrize("device", [cpu, ipu_model])
@pytest.mark.parametrize(
    "attributes",
    ["strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]", "strides = [2, 1], dilations = [3, 2]"],
)
def test_the_gradients_of_a_transposed_convolution_are_its_adjoints(device, attributes):
    model = parse(f"""g (float[2,4,3,5] x, float[4,3,3,2] w, float[6] b) => (float loss) {{
        y = ConvTranspose<group = 2, {attributes}>(x, w, b)  squares = Mul(y, y)
        loss = ReduceSum<keepdims = 0>(squares) }}""")
    inputs = {"x": randn(2, 4, 3, 5), "w": randn(4, 3, 3, 2), "b": randn(6)}
    found = run(
        ready(model.SerializeToString(), [f"Gradient___{x}" for x in inputs], loss="loss", device=device()), inputs
    )
    for name, value in inputs.items():
        # The loss is quadratic in each input, so a central difference is exact.
        step = randn(*value.shape, seed=1)
        above, below = (onnx_runtime(model, inputs | {name: value + sign * step})[0] for sign in (1, -1))
        assert np.sum(found[f"Gradient___{name}"] * step) == pytest.approx((above - below) / 2, rel=1e-3)


@pytest.mark.parametrize("device", ["CPU", "IPU"])
def test_float16_attention_keeps_its_range(device):
    """Equal weights give the largest float16 back, and 4,096 weights of 2^-26 still count."""
    query, zeros = np.ones((1, 1, 1, 1), np.float16), np.zeros((1, 1, 4097, 1), np.float16)
    assert evaluate("Attention", 23, query, zeros, zeros + 65504, device=device).item() == 65504
    keys, values = zeros - 18, zeros + 1024
    keys[0, 0, 0], values[0, 0, 0] = 0, 0
    found = evaluate("Attention", 23, query, keys, values, device=device).item()
    assert found == pytest.approx(4096 * np.exp(-18) * 1024, rel=2e-3)


@pytest.mark.parametrize("shape", [(), (512,), (64, 1)])
def test_an_expanded_tensor_is_sent_once(shape):
    """A single sender would take 64 x 512 cycles for the whole result."""
    x = randn(*shape) if shape else np.float32(3)
    model, feeds = single("Expand", 13, x, Known([64, 512]))
    assert cycles_of(model, tiles=64) < 64 * 512 / 8
    np.testing.assert_array_equal(tilestep.Session(model, tiles=64).run(feeds)["y0"], np.broadcast_to(x, (64, 512)))


def gradient_by_x(nodes, device, **inputs):
    """Of the sum of `y` times the input `g`."""
    declared = ", ".join(f"float[{','.join(map(str, x.shape))}] {name}" for name, x in inputs.items())
    model = parse(f"g ({declared}) => (float loss) {{ {nodes} t = Mul(y, g) loss = ReduceSum<keepdims = 0>(t) }}")
    return run(ready(model.SerializeToString(), ["Gradient___x"], loss="loss", device=device()), inputs)["Gradient___x"]


@pytest.mark.parametrize("device", [cpu, ipu_model])
@pytest.mark.parametrize(("window", "stride"), [(3, 2), (2, 2), (3, 1), (2, 3), (5, 3)])
def test_a_windows_gradient_goes_to_its_largest_element(device, window, stride):
    x, side = randn(1, 2, 11, 11), (11 - window) // stride + 1
    g, expected = randn(1, 2, side, side), np.zeros_like(x)
    for _, c, i, j in np.ndindex(g.shape):
        seen = np.s_[0, c, i * stride : i * stride + window, j * stride : j * stride + window]
        expected[seen] += g[0, c, i, j] * (x[seen] == x[seen].max())
    nodes = f"y = MaxPool<kernel_shape = {[window] * 2}, strides = {[stride] * 2}>(x)"
    np.testing.assert_allclose(gradient_by_x(nodes, device, x=x, g=g), expected, atol=1e-6)


UNPOOLING = """p, i = MaxPool<kernel_shape = [2, 3], strides = [2, 3]>(x)  shape = Shape(x)
    y = MaxUnpool<kernel_shape = [2, 3], strides = [2, 3]>(p, i, shape)"""


@pytest.mark.parametrize("device", [cpu, ipu_model])
def test_unpooling_after_its_pool_needs_no_scatter(device, tmp_path):
    x, g = randn(2, 3, 7, 10), randn(2, 3, 7, 10, seed=1)
    windows, kept = x[..., :6, :9].reshape(2, 3, 3, 2, 3, 3), np.zeros(x.shape, bool)
    kept[..., :6, :9] = (windows == windows.max((3, 5), keepdims=True)).reshape(2, 3, 6, 9)
    model = parse(f"g (float[2,3,7,10] x) => (float[2,3,7,10] y) {{ {UNPOOLING} }}")
    assert not [name for name, _ in steps_of(model, tmp_path) if "/scatter" in name]
    np.testing.assert_array_equal(tilestep.Session(model, tiles=5).run({"x": x})["y"], x * kept)
    np.testing.assert_array_equal(gradient_by_x(UNPOOLING, device, x=x, g=g), g * kept)


@pytest.mark.parametrize("device", [cpu, ipu_model])
@pytest.mark.parametrize(
    "attributes",
    [
        'mode = "nearest"',
        'mode = "linear"',
        'mode = "cubic", antialias = 1',
        'mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"',
    ],
)
def test_the_gradient_of_a_resize_is_its_adjoint(device, attributes):
    nodes = f"""region = Constant<value_floats = [0.0, -0.2, 0.1, 1.0, 0.9, 1.3]>()
        sizes = Constant<value_ints = [2, 31, 4]>()  y = Resize<{attributes}>(x, region, , sizes)"""
    x, g = randn(2, 5, 13), randn(2, 31, 4)
    y = tilestep.Session(parse(f"g (float[2,5,13] x) => (float[2,31,4] y) {{ {nodes} }}"), backend="interp").run(
        {"x": x}
    )["y"]
    assert np.sum(gradient_by_x(nodes, device, x=x, g=g) * x) == pytest.approx(np.sum(y * g), rel=1e-4)


@pytest.mark.parametrize("device", [cpu, ipu_model])
def test_ties_in_a_window_share_its_gradient_equally(device):
    x, g = np.float32([[[[1, 1], [1, 0]]]]), np.float32([[[[6]]]])
    assert gradient_by_x("y = MaxPool<kernel_shape = [2, 2]>(x)", device, x=x, g=g).ravel().tolist() == [2, 2, 2, 0]
