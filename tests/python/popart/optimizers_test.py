"""Every optimizer against its equations, in float64, over several steps."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import popart
import tilestep
from popart import AdamMode, AdaptiveMode, SGDAccumulatorAndMomentum, WeightDecayMode
from popart_support import ipu_model, linear_model, parallel, randn, read, ready, refused, run

START = randn(6)
STEPS = 5
SUM, MEAN = popart.ReductionType.Sum, popart.ReductionType.Mean
RUNNING = {"meanAccumulationAndReplicationReductionStrategy": popart.MeanReductionStrategy.Running}


def values(constant=True, **given):
    """`values(learningRate=0.1)` is `{"defaultLearningRate": (0.1, True)}`."""
    bare = ("nesterov", "lossScaling")
    return {
        name if name in bare else f"default{name[0].upper()}{name[1:]}": (value, constant)
        for name, value in given.items()
    }


def unclipped(x):
    return x


def sgd(w, gradients, learningRate=0.1, weightDecay=0, momentum=0, dampening=0, nesterov=0, clip=unclipped, **_):
    v = 0
    for g in gradients:
        g = g + weightDecay * w
        v = momentum * v + (1 - dampening) * g
        w = w - learningRate * clip(g + momentum * v if nesterov else v)
        yield w


def adam(
    w,
    gradients,
    mode,
    decay,
    learningRate=0.1,
    weightDecay=0,
    beta1=0.9,
    beta2=0.999,
    eps=1e-6,
    maxWeightNorm=10,
    clip=unclipped,
    **_,
):
    m = v = 0
    for t, g in enumerate(gradients, 1):
        if decay is WeightDecayMode.L2Regularization:
            g = g + weightDecay * w
        g = clip(g)
        m = beta1 * m + (1 - beta1) * g
        v = np.maximum(beta2 * v, abs(g)) if mode is AdamMode.AdaMax else beta2 * v + (1 - beta2) * g * g
        first, second = (1, 1) if mode.name.endswith("NoBias") else (1 - beta1**t, 1 - beta2**t)
        u = m / first / ((v if mode is AdamMode.AdaMax else np.sqrt(v / second)) + eps)
        if decay is WeightDecayMode.Decay:
            u = u + weightDecay * w
        trusts = mode.name.startswith("Lamb") and maxWeightNorm
        w = w - learningRate * (min(np.linalg.norm(w), maxWeightNorm) / np.linalg.norm(u) if trusts else 1) * u
        yield w


def adaptive(w, gradients, mode, decay, tf, learningRate=0.01, weightDecay=0, alpha=0.99, momentum=0, eps=1e-6, **_):
    s, c, d, p = int(tf), 0, 0, 0
    shrink = weightDecay if decay is WeightDecayMode.Decay else 0
    for g in gradients:
        g = g + (weightDecay - shrink) * w
        s = s + g * g if mode is AdaptiveMode.AdaGrad else alpha * s + (1 - alpha) * g * g
        if mode is AdaptiveMode.CenteredRMSProp:
            c = alpha * c + (1 - alpha) * g
        if mode is AdaptiveMode.AdaDelta:
            u = g * np.sqrt(d + eps) / np.sqrt(s + eps)
            d = alpha * d + (1 - alpha) * u * u
        else:
            u = g / np.sqrt(s - c * c + eps) if tf else g / (np.sqrt(s - c * c) + eps)
        if tf and momentum:
            p = momentum * p + learningRate * u
            w = (1 - shrink) * w - p
        else:
            p = momentum * p + u
            w = (1 - learningRate * shrink) * w - learningRate * p
        yield w


def pipelined_model(initial):
    """`linear_model`, with its loss on a second IPU."""
    builder = popart.Builder()
    x, w = builder.addInputTensor("FLOAT", initial.shape, "x"), builder.addInitializedInputTensor(initial, "w")
    with builder.virtualGraph(0):
        product = builder.aiOnnx.mul([x, w])
    with builder.virtualGraph(1):
        return builder, builder.aiGraphcore.identityloss([product], SUM)


def check(optimizer, equations, accumulation=1, replicas=1, reduction=SUM, pipelined=False, **fields):
    """`equations` maps the first weights and the gradients of the steps to the weights after each."""
    builder, loss = (pipelined_model if pipelined else linear_model)(START)
    opts = parallel(accumulation, replicas, accumulationAndReplicationReductionType=reduction, **fields)
    if pipelined:
        opts.enablePipelining, opts.virtualGraphMode = True, popart.VirtualGraphMode.Manual
        opts.accumulateOuterFragmentSettings.schedule = popart.AccumulateOuterFragmentSchedule.Scheduler
    ipus = replicas * (2 if pipelined else 1)
    prepared = ready(
        builder, [loss], loss=loss, optimizer=optimizer, opts=opts, device=ipu_model(ipus) if ipus > 1 else None
    )
    data = randn(STEPS, accumulation * replicas, 6)
    gradients = (np.sum if reduction is SUM else np.mean)(data.astype(np.float64), axis=1)
    for batch, expected in zip(data, equations(START.astype(np.float64), gradients), strict=True):
        run(prepared, {"x": batch})
        np.testing.assert_allclose(read(prepared, "w"), expected, rtol=1e-4, atol=1e-5)


SPREAD = {
    "plain": {},
    "sum": {"accumulation": 3},
    "replicated-sum": {"accumulation": 2, "replicas": 2},
    "mean": {"accumulation": 2, "replicas": 2, "reduction": MEAN},
    "running-mean": {"accumulation": 3, "reduction": MEAN, **RUNNING},
    "running-mean-of-replicas": {"replicas": 4, "reduction": MEAN, **RUNNING},
    "pipelined-mean": {"accumulation": 4, "reduction": MEAN, "pipelined": True},
    "pipelined-running-mean": {"accumulation": 5, "replicas": 2, "reduction": MEAN, "pipelined": True, **RUNNING},
}
SPREADS = pytest.mark.parametrize("spread", SPREAD.values(), ids=SPREAD)


@SPREADS
@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("layout", SGDAccumulatorAndMomentum)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"learningRate": 0.3, "weightDecay": 0.2, "dampening": 0.25, "lossScaling": 8},
        {"weightDecay": 0.2, "momentum": 0.7, "dampening": 0.25, "velocityScaling": 4, "lossScaling": 8},
        {"weightDecay": 0.2, "momentum": 0.7, "nesterov": 1, "velocityScaling": 4, "lossScaling": 8},
        {"momentum": 0.7, "nesterov": -0.25},
        {"weightDecay": 0.2, "nesterov": 1},
    ],
)
def test_sgd(given, layout, constant, spread):
    optimizer = popart.SGD(values(constant, **given), accumulatorAndMomentum=layout)
    check(optimizer, lambda w, gradients: sgd(w, gradients, **given), **spread)


@SPREADS
@pytest.mark.parametrize("decay", WeightDecayMode)
@pytest.mark.parametrize("mode", AdamMode)
@pytest.mark.parametrize(
    "given", [{}, {"weightDecay": 0.2, "beta1": 0.5, "beta2": 0.8, "eps": 0.1, "maxWeightNorm": 1, "lossScaling": 8}]
)
def test_adam(given, mode, decay, spread):
    optimizer = popart.Adam(values(False, **given), mode, decay)
    check(optimizer, lambda w, gradients: adam(w, gradients, mode, decay, **given), **spread)


@SPREADS
@pytest.mark.parametrize("decay", WeightDecayMode)
@pytest.mark.parametrize(
    ("mode", "tf"),
    [*((mode, False) for mode in AdaptiveMode), (AdaptiveMode.RMSProp, True), (AdaptiveMode.CenteredRMSProp, True)],
)
@pytest.mark.parametrize(
    "given",
    [{"weightDecay": 0.2}, {"learningRate": 0.2, "weightDecay": 0.1, "alpha": 0.6, "momentum": 0.5, "lossScaling": 8}],
)
def test_adaptive(given, mode, tf, decay, spread):
    optimizer = popart.Adaptive(values(**given), mode, decay, rmsprop_tf_variant=tf)
    check(optimizer, lambda w, gradients: adaptive(w, gradients, mode, decay, tf, **given), **spread)


def test_const_sgd():
    check(popart.ConstSGD(0.3, 0.1, 16), lambda w, gradients: sgd(w, gradients, 0.3, 0.1))


def test_a_specific_value_overrides_only_its_own_default():
    optimizer = popart.SGD(values(learningRate=0.5, momentum=0.5))
    optimizer.insertSpecific("w", {"learningRate": (0.05, False)})
    assert optimizer.learningRates().getDefault().val() == 0.5
    check(optimizer, lambda w, gradients: sgd(w, gradients, 0.05, momentum=0.5))


def clip_to(limit):
    return lambda x: x * limit / max(np.linalg.norm(x), limit)


CLIP = [popart.ClipNormSettings.clipAllWeights(0.5)]


@SPREADS
@pytest.mark.parametrize("decay", WeightDecayMode)
@pytest.mark.parametrize("mode", AdamMode)
def test_adam_clips_the_unscaled_gradient_with_its_l2_decay(mode, decay, spread):
    given = {"eps": 0.5, "lossScaling": 8, "weightDecay": 0.7}
    optimizer = popart.Adam(values(**given), mode, decay, clip_norm_settings=CLIP)
    check(optimizer, lambda w, gradients: adam(w, gradients, mode, decay, clip=clip_to(0.5), **given), **spread)


@SPREADS
@pytest.mark.parametrize("constant", [True, False])
def test_sgd_clips_the_scaled_gradient_before_a_post_mean_divides_it(constant, spread):
    is_post_mean = spread.get("reduction") is MEAN and not RUNNING.keys() & spread.keys()
    divisor = 8 * (spread["accumulation"] * spread.get("replicas", 1) if is_post_mean else 1)
    optimizer = popart.SGD(values(constant, lossScaling=8, weightDecay=0.1), CLIP)
    check(optimizer, lambda w, gradients: sgd(w, map(clip_to(0.5 / divisor), gradients), weightDecay=0.1), **spread)


@SPREADS
@pytest.mark.parametrize("nesterov", [0, 1])
@pytest.mark.parametrize("layout", SGDAccumulatorAndMomentum)
def test_momentum_clips_the_scaled_velocity_that_it_applies(layout, nesterov, spread):
    given = {"momentum": 0.7, "weightDecay": 0.2, "velocityScaling": 2, "lossScaling": 8, "nesterov": nesterov}
    optimizer = popart.SGD(values(**given), CLIP, layout)
    check(optimizer, lambda w, gradients: sgd(w, gradients, clip=clip_to(0.5 / 2), **given), **spread)


def half_model():
    """`linear_model` of one float16 weight, which starts at 0."""
    builder = popart.Builder()
    x, w = builder.addInputTensor("FLOAT16", [1], "x"), builder.addInitializedInputTensor(np.zeros(1, np.float16), "w")
    return builder, builder.aiGraphcore.identityloss([builder.aiOnnx.mul([x, w])], SUM)


def half_weight(prepared):
    weight = np.empty(1, np.float16)
    prepared.weightsToHost()
    prepared.readWeights(popart.PyWeightsIO({"w": weight}))
    return weight.item()


@pytest.mark.parametrize("backend", ["interp", "emu"])
@pytest.mark.parametrize(("accumulation", "replicas"), [(64, 1), (1, 4), (8, 4)])
@pytest.mark.parametrize(("gradient", "rate"), [(2**-24, 2**14), (60000, 2**-14)])
def test_a_running_mean_keeps_float16_gradients_at_both_ends_of_the_range(
    gradient, rate, accumulation, replicas, backend
):
    builder, loss = half_model()
    opts = parallel(accumulation, replicas, accumulationAndReplicationReductionType=MEAN, **RUNNING)
    with tilestep.configure(backend=backend):
        prepared = ready(
            builder, [loss], loss=loss, optimizer=popart.ConstSGD(rate), opts=opts, device=ipu_model(replicas)
        )
    run(prepared, {"x": np.full((accumulation * replicas, 1), gradient, np.float16)})
    assert half_weight(prepared) == -gradient * rate


def test_a_post_mean_is_not_rounded_before_the_update():
    builder, loss = half_model()
    opts = parallel(4, accumulationAndReplicationReductionType=MEAN)
    prepared = ready(builder, [loss], loss=loss, optimizer=popart.ConstSGD(2**16), opts=opts)
    run(prepared, {"x": np.float16([[2**-24], [0], [0], [0]])})
    assert half_weight(prepared) == -(2**-10)


def saved_types(prepared, folder):
    prepared.modelToHost(folder / "saved.onnx")
    return {tensor.name: tensor.data_type for tensor in onnx.load(folder / "saved.onnx").graph.initializer}


def test_a_replicated_velocity_is_its_own_accumulator(tmp_path):
    builder, loss = linear_model(START)
    optimizer = popart.SGD(values(momentum=0.5))
    prepared = ready(builder, [loss], loss=loss, optimizer=optimizer, opts=parallel(2, 2), device=ipu_model(2))
    assert saved_types(prepared, tmp_path).keys() == {"w", "Accl___w"}


def test_adaptive_momentum_has_the_weights_type(tmp_path):
    builder, loss = half_model()
    prepared = ready(builder, [loss], loss=loss, optimizer=popart.Adaptive(values(momentum=0.5)))
    types = saved_types(prepared, tmp_path)
    assert (types["Accl1___w"], types["Accl3___w"]) == (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)


SAMPLES = Path(__file__).parent / "samples"


def test_a_checkpoint_of_0_1_0_with_an_accumulator_beside_its_velocity_resumes():
    """It was saved after one step from START, with the same options and gradients."""
    model = onnx.load(SAMPLES / "momentum_0_1_0.onnx")
    loss, optimizer = model.graph.node[-1].output[0], popart.SGD(values(momentum=0.5))
    prepared = ready(
        model.SerializeToString(), [loss], loss=loss, optimizer=optimizer, opts=parallel(2, 2), device=ipu_model(2)
    )
    run(prepared, {"x": np.ones((4, 6), np.float32)})
    np.testing.assert_allclose(read(prepared, "w"), START - 0.1 * (4 + 6), atol=1e-6)


def test_a_checkpoint_of_0_1_0_with_float32_momentum_for_a_float16_weight_resumes():
    """It was saved after one step of `half_model`, with the same options and gradient."""
    model = onnx.load(SAMPLES / "adaptive_0_1_0.onnx")
    loss, given = model.graph.node[-1].output[0], {"momentum": 0.5}
    prepared = ready(model.SerializeToString(), [loss], loss=loss, optimizer=popart.Adaptive(values(**given)))
    run(prepared, {"x": np.float16([2])})
    *_, expected = adaptive(0, [2, 2], AdaptiveMode.RMSProp, WeightDecayMode.Decay, False, **given)
    assert half_weight(prepared) == pytest.approx(expected, 2**-10)


def test_updating_the_optimizer_keeps_its_state():
    def optimizer(rate):
        return popart.SGD({"defaultLearningRate": (rate, False), "defaultMomentum": (0.5, True)})

    builder, loss = linear_model(np.zeros(1, np.float32))
    prepared = ready(builder, [loss], loss=loss, optimizer=optimizer(1))
    run(prepared, {"x": np.ones(1, np.float32)})
    prepared.updateOptimizerFromHost(optimizer(10))
    run(prepared, {"x": np.ones(1, np.float32)})
    assert read(prepared, "w") == [-1 - 10 * 1.5]

    for other in (
        popart.Adam({}),
        popart.SGD({"defaultLearningRate": (1, True), "defaultMomentum": (0.5, True)}),
        popart.SGD({"defaultLearningRate": (1, False), "defaultMomentum": (0.6, True)}),
    ):
        with refused("New optimizer is not a valid replacement."):
            prepared.updateOptimizerFromHost(other)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (values(learningRate=-1), "Negative learning rate"),
        (values(learningRate=0), "Constant, zero learning rate"),
        (values(weightDecay=-1), "Negative weight decay"),
        (values(momentum=-1), "Negative momentum"),
        (values(dampening=-1), "Negative dampening"),
        (values(velocityScaling=0), "Non-positive velocity scaling"),
        (values(nesterov=1, momentum=0.5, dampening=0.1), "When enable nesterov momentum"),
        (values(learningRate=np.nan), "The learningRate of SGD is not a number"),
        (values(lossScaling=0), "Loss scaling cannot be 0"),
        (values(beta1=0.5), 'Invalid key for SGD, "defaultBeta1"'),
        ({"defaultLearningRate": 0.1}, "Invalid type for defaultLearningRate"),
    ],
)
def test_bad_hyperparameters(given, message):
    with refused(message):
        popart.SGD(given)


def test_bad_optimizer_settings():
    with refused("Unsupported accl1_type INT32"):
        popart.Adam({}, accl1_type=popart.DataType.INT32)
    with refused("The maxNorm of ClipNormSettings is -1"):
        popart.ClipNormSettings.clipAllWeights(-1)
    with pytest.raises(TypeError):
        popart.ConstSGD(None)
