"""Loss scales that adapt, or that float16 cannot hold; and floating-point checks."""

import numpy as np
import onnx
import pytest

import popart
import tilestep
from popart_support import ipu_model, options, parallel, ready, refused, run, session

BACKENDS = ["interp", "emu"]


def half_model():
    """The loss is sum(x * tanh(w)) at w = 0, so the gradient of "w" is "x" times the scale."""
    builder = popart.Builder()
    x, w = builder.addInputTensor("FLOAT16", [2], "x"), builder.addInitializedInputTensor(np.float16([0, 0]), "w")
    product = builder.aiOnnx.mul([x, builder.aiOnnx.tanh([w])])
    return builder, builder.aiGraphcore.identityloss([product], popart.ReductionType.Sum)


def sgd(scale, rate=0.0):
    return popart.SGD({"lossScaling": (scale, False), "defaultLearningRate": (rate, False)})


def saved(prepared, path):
    prepared.modelToHost(path)
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}


def adapting(model, loss, accumulation=1, replicas=1, rate=0.0, **settings):
    opts = parallel(accumulation, replicas)
    opts.automaticLossScalingSettings = popart.AutomaticLossScalingSettings(enabled=True, **settings)
    return ready(model, [loss], loss=loss, optimizer=sgd(1024, rate), opts=opts, device=ipu_model(replicas))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [2, 4, 8, 4, 8, 4]),  # The edge is 8,188, which 8 x 1,024 passes.
        ({"binEdgeLocation": 0.05}, [2, 4, 2, 4, 2, 4]),
        ({"updatePeriod": 2}, [2, 2, 4, 4, 8, 8]),
        ({"thresholdUpperCountProportion": 0.75}, [2, 4, 8, 16, 32, 16]),  # Until the quarter passes it too.
    ],
)
def test_the_factor_doubles_until_too_many_gradients_are_near_the_end(backend, settings, expected, tmp_path):
    with tilestep.configure(backend=backend):
        prepared, factors = adapting(*half_model(), **settings), []
    for _ in expected:
        run(prepared, {"x": np.float16([1, 0.25])})
        factors.append(saved(prepared, tmp_path / "saved.onnx")["lossScaleUpdateFactor"])
    assert factors == expected


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_large_gradient_of_any_micro_batch_and_replica_halves_the_factor(backend, tmp_path):
    with tilestep.configure(backend=backend):
        prepared = adapting(*half_model(), accumulation=2, replicas=2)
    x = np.ones((2, 2, 2), np.float16)
    x[0, 1, 1] = 8
    run(prepared, {"x": x})
    assert saved(prepared, tmp_path / "saved.onnx")["lossScaleUpdateFactor"] == 0.5


def test_the_update_divides_by_the_factor_and_a_checkpoint_keeps_it(tmp_path):
    builder, loss = half_model()
    first, path = adapting(builder, loss), tmp_path / "saved.onnx"
    run(first, {"x": np.float16([1, 1])})
    saved(first, path)
    second = adapting(str(path), loss, rate=0.25)
    run(second, {"x": np.float16([1, 2])})
    weights = saved(second, path)
    assert (weights["w"].tolist(), weights["lossScaleUpdateFactor"]) == ([-0.25, -0.5], 4)


@pytest.mark.parametrize(
    ("settings", "optimizer", "message"),
    [
        ({}, popart.ConstSGD(0.1), "[AutomaticLossScale transform] The optimizer must have non-const loss scaling"),
        ({"toTrackTensors": ["w"]}, sgd(1), "[AutomaticLossScale transform] toTrackTensors has been set, but"),
        ({"binEdgeLocation": 2}, sgd(1), "[AutomaticLossScale transform] Out of range value for 'binEdgeLocation'"),
        (
            {"gradientTensorTrackingMethod": popart.GradientTensorTrackingMethod.ConvAndMatmulGradients},
            sgd(1),
            "[AutomaticLossScale transform] No tracked gradient tensors of type fp16 were found",
        ),
    ],
)
def test_loss_scaling_is_refused_as_popart_refuses_it(settings, optimizer, message):
    builder, loss = half_model()
    opts = options(automaticLossScalingSettings=popart.AutomaticLossScalingSettings(enabled=True, **settings))
    with refused(message):
        session(builder, [loss], loss=loss, optimizer=optimizer, opts=opts)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_float32_scale_may_pass_the_range_of_a_float16_loss(backend, tmp_path):
    builder = popart.Builder()
    loss = builder.aiGraphcore.l1loss([builder.addInitializedInputTensor(np.float16([1]), "w")], 2**-10)
    opts = options(ensureFp32LossScaleTensor=True)
    with tilestep.configure(backend=backend):
        prepared = ready(builder, [loss], loss=loss, optimizer=sgd(2**20, 256), opts=opts, device=ipu_model())
    run(prepared, {})
    assert saved(prepared, tmp_path / "saved.onnx")["w"] == 0.75


def overflowing():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT16", [2], "x")
    y = builder.aiOnnx.neg([builder.aiOnnx.exp([builder.aiOnnx.relu([x])], "grows")])
    builder.addOutputTensor(y)
    return builder.getModelProto(), y


def test_floating_point_checks_name_the_first_op_to_leave_the_range():
    model, y = overflowing()
    with popart.DeviceManager().acquireAvailableDevice(1, 4) as device:
        prepared = ready(model, [y], device=device, opts=options(enableFloatingPointChecks=True))
        assert run(prepared, {"x": np.float16([0, np.inf])})[y].tolist() == [-1, -np.inf]  # No op made that one.
        with pytest.raises(popart.popart_exception, match=r"grows.* infinity"):
            run(prepared, {"x": np.float16([0, 12])})


def test_a_quotient_that_an_update_does_not_use_is_no_fault():
    """Lamb's trust ratio is 1 where the weight and its update are both 0."""
    builder, loss = half_model()
    lamb, opts = popart.Adam({}, mode=popart.AdamMode.Lamb), options(enableFloatingPointChecks=True)
    with popart.DeviceManager().acquireAvailableDevice(1, 4) as device:
        prepared = ready(builder, [loss], loss=loss, optimizer=lamb, device=device, opts=opts)
        assert run(prepared, {"x": np.float16([0, 0])})[loss] == 0


def test_a_gradient_that_overflows_is_a_fault():
    builder, loss = half_model()
    with popart.DeviceManager().acquireAvailableDevice(1, 4) as device:
        opts = options(enableFloatingPointChecks=True)
        prepared = ready(builder, [loss], loss=loss, optimizer=sgd(1024), device=device, opts=opts)
        with pytest.raises(popart.popart_exception, match=r"Mul.*backward phase.* infinity"):
            run(prepared, {"x": np.float16([0, 100])})


def test_the_ipu_model_only_warns_of_floating_point_checks(caplog):
    model, y = overflowing()
    prepared = ready(model, [y], device=ipu_model(), opts=options(enableFloatingPointChecks=True))
    assert run(prepared, {"x": np.float16([0, 12])})[y].tolist() == [-1, -np.inf]
    assert caplog.messages == ["Floating point checks cannot be enabled for non IPU devices"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_onnx_session_has_floating_point_checks_too(backend):
    checked = tilestep.Session(overflowing()[0], backend=backend, tiles=4, floating_point_checks=True)
    with pytest.raises(tilestep.Error, match=r"grows.* infinity"):
        checked.run({"x": np.float16([12, 0])})
