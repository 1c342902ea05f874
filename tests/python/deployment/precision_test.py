import ml_dtypes
import numpy as np
import pytest

import tilestep
from deployment.support import f16, f32, feed_forward, figures, model, noise, program, run

SQUARES = """(float[1,2] x) => (float[1,2] y)
    { ["/norm/square"] s = Mul(x, x) ["/norm/root"] r = Sqrt(s) [last] y = Add(r, one) }"""


@pytest.mark.parametrize(("precision", "dtype"), [("float16", f16), ("bfloat16", ml_dtypes.bfloat16)])
def test_inputs_weights_and_each_result_are_rounded_and_the_host_keeps_float32(backend, precision, dtype):
    x, w = noise(3, 5), noise(3, 5, seed=1)
    proto = model("(float[3,5] x) => (float[3,5] y) { p = Mul(x, w) y = Add(p, x) }", w=w)
    y = run(proto, {"x": x}, backend=backend, precision=precision)["y"]
    assert y.dtype == f32
    np.testing.assert_array_equal(y, (x.astype(dtype) * w.astype(dtype) + x.astype(dtype)).astype(f32))


def test_it_costs_what_the_model_would_in_float16():
    text = "({0}[64,64] x) => ({0}[64,64] y) {{ h = MatMul(x, w) y = Softmax(h) }}"
    narrowed = figures(model(text.format("float"), w=noise(64, 64)), precision="float16")
    native = figures(model(text.format("float16"), w=noise(64, 64).astype(f16)))
    assert (narrowed["cycles"], narrowed["max_tile_bytes"]) == (native["cycles"], native["max_tile_bytes"])


@pytest.mark.parametrize("kept", ["*norm*", ["Mul", "Sqrt"], ["square", "/norm/root"], ["s", "r"]])
def test_values_between_kept_ops_stay_wide(backend, kept):
    proto, inputs = model(SQUARES, one=f32(1)), {"x": f32([[300, 3]])}
    assert run(proto, inputs, backend=backend, precision="float16")["y"].tolist() == [[np.inf, 4]]
    assert run(proto, inputs, backend=backend, precision="float16", keep_float32=kept)["y"].tolist() == [[301, 4]]


def test_check_names_the_op_to_keep_and_counts_the_rounding_of_weights():
    result = tilestep.check(model(SQUARES, one=f32(1)), {"x": f32([[300, 3]])}, tiles=4, precision="float16")
    assert result.agrees
    assert [(loss.site.value, loss.ruins) for loss in result.range_losses] == [("s", ["y"])]

    scaled = model("(float[1] x) => (float[1] y) { y = Mul(x, w) }", w=f32([1 + 2**-12]))
    error = tilestep.check(scaled, {"x": f32([1])}, tiles=4, precision="float16").output_errors["y"]
    assert error.absolute == 2**-12


def test_a_mask_of_the_least_float32_still_masks(backend):
    text = "(float[2] hidden) => (float[2] y) { bias = Mul(hidden, least) y = Softmax(bias) }"
    proto = model(text, least=np.finfo(f32).min)
    assert run(proto, {"hidden": f32([0, 1])}, backend=backend, precision="float16")["y"].tolist() == [1, 0]


@pytest.mark.parametrize(("factor", "x", "y"), [(2.0**17, 2.0**-10, 128), (2.0**-30, 2.0**15, 2.0**-15)])
def test_an_op_with_a_factor_out_of_range_computes_in_float32(backend, factor, x, y):
    proto = model("(float[1] x) => (float[1] y) { y = Mul(x, k) }", k=f32(factor))
    assert run(proto, {"x": f32([x])}, backend=backend, precision="float16")["y"] == y


def test_loops_pads_resizes_and_casts_of_bits_follow(backend):
    text = """(float[1,1,2] x) => (float[1,1,5] y, int32[1,1,2] bits) {
        doubled = Loop(three, "", x) <body = b(int64 i, bool c, float[1,1,2] v) => (bool d, float[1,1,2] w)
            { d = Identity(c) w = Add(v, v) }>
        wider = Resize(doubled, "", scales)
        y = Pad(wider, pads, seven)
        bits = Cast<to = 6>(doubled) }"""
    proto = model(text, three=3, scales=f32([1, 1, 2]), pads=[0, 0, 1, 0, 0, 0], seven=f32(7))
    outputs = run(proto, {"x": f32([[[1, 2]]])}, backend=backend, precision="float16")
    assert (outputs["y"].ravel().tolist(), outputs["bits"].ravel().tolist()) == ([7, 8, 8, 16, 16], [8, 16])
    assert "float32" not in program(proto, precision="float16")


def test_float8_rounds_the_factors_and_scales_the_weights(backend):
    x, w = noise(4, 32), noise(32, 8) / 1000
    proto = model("(float[4,32] x) => (float[4,8] y) { y = Gemm(x, w, b) }", w=w, b=f32([0.25] * 8))
    scale = 2.0 ** (3 - np.floor(np.log2(abs(w).max())))

    def rounded(array):
        return array.astype(f16).astype(ml_dtypes.float8_e4m3fnuz).astype(np.float64)

    expected = rounded(x) @ rounded(w.astype(f16) * f16(scale)) / scale + 0.25
    np.testing.assert_allclose(run(proto, {"x": x}, backend=backend, precision="float8")["y"], expected, rtol=2**-11)


def test_float8_is_faster_and_smaller_where_the_chip_has_it():
    half, quarter = (
        figures(feed_forward(256, 256), target="c600", tiles=16, precision=p) for p in ("float16", "float8")
    )
    assert quarter["cycles"] < half["cycles"]
    assert quarter["memory"]["mean_tile_bytes"] < half["memory"]["mean_tile_bytes"]
    assert tilestep.check(feed_forward(), tiles=4, target="c600", precision="float8").agrees


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_float32": "Mul"}, "needs a narrower --precision"),
        ({"precision": "float16", "keep_float32": "norm"}, r"give '\*norm\*'"),
        ({"precision": "float16", "keep_float32": 3}, "must be text or a list"),
        ({"precision": "half"}, "float16"),
        ({"precision": "float16"}, "'x' holds 100000, which is beyond float16"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tilestep.Error, match=message):
        run(model(SQUARES, one=f32(1)), {"x": f32([[1e5, 3]])}, **options)
