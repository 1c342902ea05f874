"""Float16 near the ends of its range: anchors, Graphcore's operators, and the gradients of products."""

import numpy as np
import pytest

import popart
import tilestep
from popart_support import ipu_model, ready, run


@pytest.fixture(params=["interp", "emu"], autouse=True)
def backend(request):
    with tilestep.configure(backend=request.param):
        yield


def halves(shape, value):
    return np.full(shape, value, np.float16)


def test_the_sum_of_an_anchor_does_not_stall():
    builder = popart.Builder()
    y = builder.aiOnnx.abs([builder.addInputTensor("FLOAT16", [1], "x")])
    prepared = ready(builder, {y: popart.AnchorReturnType("Sum")}, batches=2100, device=ipu_model())
    assert run(prepared, {"x": halves((2100, 1), 1)})[y] == 2100


def test_multiconv_adds_its_bias_before_it_rounds_and_to_its_padding():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT16", [1, 1, 1], "x")
    weights, bias = map(builder.addInitializedInputTensor, (halves((1, 1, 1), 256), halves(1, -32768)))
    (y,) = builder.aiGraphcore.multiconv([[x, weights, bias]], outPads=[[1, 0]])
    found = run(ready(builder, [y], device=ipu_model()), {"x": halves((1, 1, 1), 320)})[y]
    assert found.ravel().tolist() == [-32768, 49152]


def gradients(emit, scale, **operands):
    """Of `scale` times the sum of what `emit` makes of some weights."""
    builder = popart.Builder()
    y = emit(builder.aiOnnx, [builder.addInitializedInputTensor(value, name) for name, value in operands.items()])
    loss = builder.aiGraphcore.identityloss([y], popart.ReductionType.Sum)
    anchors = [f"Gradient___{name}" for name in operands]
    optimizer = popart.ConstSGD(1e-9, loss_scaling=scale)
    found = run(ready(builder, anchors, loss=loss, optimizer=optimizer, device=ipu_model()), {})
    return [np.unique(found[name]).item() for name in anchors]


def test_gemm_scales_its_gradients_before_it_rounds_them():
    operands = {"a": halves((2, 3), 4096), "b": halves((3, 4), 1024), "c": halves(4, 0)}
    found = gradients(lambda onnx, abc: onnx.gemm(abc, alpha=2**-30, beta=0.25), 2**-4, **operands)
    assert found == [4 * 2**-24, 2 * 2**-22, 2 * 2**-6]
    found = gradients(lambda onnx, abc: onnx.gemm(abc, alpha=2**-14, beta=0.25), 2**15, **operands)
    assert found == [4 * 2**11, 2 * 2**13, 2**14]


def test_a_convolution_gives_its_bias_a_gradient():
    operands = {"x": halves((2, 3, 5), 1), "w": halves((4, 3, 1), 0.5), "b": halves(4, 0)}
    assert gradients(lambda onnx, xwb: onnx.conv(xwb), 1, **operands) == [4 * 0.5, 2 * 5, 2 * 5]


def test_the_slope_of_prelu_sums_terms_that_are_too_small_alone():
    operands = {"x": halves(1024, -(2**-14)), "slope": halves(1, 1)}
    assert gradients(lambda onnx, both: onnx.prelu(both), 2**-14, **operands) == [2**-14, -(2**-18)]


@pytest.mark.parametrize(
    ("name", "x", "slope"), [("atan", 1024, 2**-20), ("asinh", 1024, 2**-10), ("acosh", 1024, 2**-10)]
)
def test_a_slope_with_a_square_that_is_out_of_range(name, x, slope):
    assert gradients(lambda onnx, operands: getattr(onnx, name)(operands), 1024, x=halves(1, x)) == [1024 * slope]
