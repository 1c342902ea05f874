"""Which vertices a product gets, what joins them, and what float8 saves."""

import numpy as np
import onnx.parser
import pytest

import pva
import tilestep

FLOAT8 = "<to = 18, saturate = 0>"  # float8_e4m3fnuz


def model(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {text}')


def cycles_by_step(text, folder, **options):
    tilestep.Session(model(text), no_host_io=True, timing_only=True, profile=folder, **options).run()
    steps = pva.openReport(str(folder / "profile.pop")).execution.runs[0].steps
    return [(step.program.name.split("/")[-1], step.ipus[0].cycles) for step in steps]


@pytest.mark.parametrize(
    ("operands", "op", "vertex"),
    [
        ("float16[1,64,28,28] x, float16[64,1,3,3] w", "Conv <group = 64>", "depthwise(float16)"),
        ("float16[48,4096] x, float16[4096,1] w", "MatMul", "matrix-vector(float16)"),
        ("float16[256,256] x, float16[256,256] w", "MatMul", "multiply-accumulate(float16)"),
    ],
)
def test_a_product_gets_the_vertex_that_suits_it(operands, op, vertex, tmp_path):
    text = f"g({operands}) => (float16[] y) {{ y = {op} (x, w) }}"
    assert vertex in dict(cycles_by_step(text, tmp_path, tiles=4))


LAYER = """g(float16[96,64] x, float16[64,64] w, float16[64] b) => (float16[96,64] y) {
    sums = MatMul(x, w) biased = Add(sums, b) y = Relu(biased) }"""


def test_a_bias_and_an_activation_join_the_product(tmp_path):
    # A worker has 256 vectors, at an issue for each op, and sets up 2 inputs.
    assert dict(cycles_by_step(LAYER, tmp_path, tiles=1))["elementwise(add,max), joined"] == 6 * (2 * 256 + 2 * 2)


def test_a_bias_arrives_with_the_products_operands(tmp_path):
    names = [name for name, _ in cycles_by_step(LAYER, tmp_path, tiles=16)]
    assert names[:3] == ["exchange", "multiply-accumulate(float16)", "elementwise(add,max), joined"]


def test_only_the_fetch_of_a_products_operands_pays_for_regrouping(tmp_path):
    text = "g(float[8,4096] x, float[4096,8] w) => (float[8,8] y) { t = Softmax(x) y = MatMul(t, w) }"
    free, dear = (cycles_by_step(text, tmp_path, tiles=64, set={"amp.regrouping_cycles": n}) for n in (0, 100))
    assert [(name, more - less) for (name, less), (_, more) in zip(free, dear, strict=True) if more != less] == [
        ("exchange", 100)
    ]


def test_joined_steps_take_the_same_cycles_in_every_mode_and_keep_their_values():
    random = np.random.default_rng(0)
    x, w, b = (random.integers(-4, 5, shape).astype(np.float16) for shape in [(96, 64), (64, 64), 64])
    cycles = set()
    for mode in [{"timing_only": True}, {"clocked": True}, {}]:
        session = tilestep.Session(model(LAYER), tiles=96, **mode)
        outputs = session.run({"x": x, "w": w, "b": b})
        cycles.add(session.cycles)
    assert len(cycles) == 1
    np.testing.assert_array_equal(outputs["y"], np.maximum(x @ w + b, 0))


@pytest.mark.parametrize("target", ["c600", "mk2"])
@pytest.mark.parametrize(("wide", "number"), [("float16", 10), ("float", 1)])
def test_float8_factors_of_two_kinds_stay_narrow_through_padding(target, wide, number, tmp_path):
    text = f"""g(float16[1,40,5,5] x, float16[8,40,3,3] w) => ({wide}[1,8,5,5] y) {{
        x8 = Cast {FLOAT8} (x) w8 = Cast <to = 20> (w) a = Cast <to = {number}> (x8) b = Cast <to = {number}> (w8)
        y = Conv <pads = [1, 1, 1, 1]> (a, b) }}"""
    random = np.random.default_rng(0)
    x, w = (random.integers(-3, 4, shape).astype(np.float16) for shape in [(1, 40, 5, 5), (8, 40, 3, 3)])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    expected = np.einsum("chwij,ocij->ohw", windows.astype(int), w.astype(int))
    for backend in ("interp", "emu"):
        outputs = tilestep.Session(model(text), target=target, tiles=4, backend=backend).run({"x": x, "w": w})
        np.testing.assert_array_equal(outputs["y"][0], expected)
    assert "multiply-accumulate(float8_e4m3fnuz)" in dict(cycles_by_step(text, tmp_path, target=target, tiles=4))
    assert tilestep.check(model(text), target=target, tiles=4, partials="half").agrees


def test_float8_saves_cycles_on_the_c600_alone_and_memory_everywhere():
    def figures(dtype, target):
        text = f"""g({dtype}[512,4096] x, {dtype}[4096,512] w) => (float16[512,512] y) {{
            a = Cast <to = 10> (x) b = Cast <to = 10> (w) y = MatMul(a, b) }}"""
        session = tilestep.Session(
            model(text), target=target, tiles=64, partials="half", no_host_io=True, timing_only=True
        )
        session.run()
        return np.array([session.cycles, session.figures()["max_tile_bytes"]])

    (c600_cycles, c600_bytes), (mk2_cycles, mk2_bytes) = (
        figures("float8e4m3fnuz", target) / figures("float16", target) for target in ("c600", "mk2")
    )
    assert 0.45 < c600_cycles < 0.6
    assert 0.85 < mk2_cycles < 1.15
    assert max(c600_bytes, mk2_bytes) < 0.8


def test_a_constant_exponent_avoids_the_power_function(tmp_path):
    def cycles(exponent):
        text = f"g(float[1200] x) => (float[1200] y) {{ e = Constant <value_float = {exponent}> () y = Pow(x, e) }}"
        return dict(cycles_by_step(text, tmp_path, tiles=1))["elementwise(pow)"]

    assert cycles(0.3) - cycles(0.5) == 1200 * (312 - 5)
