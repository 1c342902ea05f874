"""Every optimizer against its equations, in float64, over several steps."""

import numpy as np
import pytest

import popart
from popart import AdamMode, AdaptiveMode, SGDAccumulatorAndMomentum, WeightDecayMode
from popart_support import ipu_model, linear_model, parallel, randn, read, ready, refused, run

START = randn(6)
STEPS = 5


def values(constant=True, **given):
    """`values(learningRate=0.1)` is `{"defaultLearningRate": (0.1, True)}`."""
    bare = ("nesterov", "lossScaling")
    return {
        name if name in bare else f"default{name[0].upper()}{name[1:]}": (value, constant)
        for name, value in given.items()
    }


def sgd(w, gradients, learningRate=0.1, weightDecay=0, momentum=0, dampening=0, nesterov=0, **_):
    v = 0
    for g in gradients:
        g = g + weightDecay * w
        v = momentum * v + (1 - dampening) * g
        w = w - learningRate * (g + momentum * v if nesterov else v)
        yield w


def adam(
    w, gradients, mode, decay, learningRate=0.1, weightDecay=0, beta1=0.9, beta2=0.999, eps=1e-6, maxWeightNorm=10, **_
):
    m = v = 0
    for t, g in enumerate(gradients, 1):
        if decay is WeightDecayMode.L2Regularization:
            g = g + weightDecay * w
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


def check(optimizer, equations, accumulation=1, replicas=1, reduction=popart.ReductionType.Sum, **fields):
    """`equations` maps the first weights and the gradients of the steps to the weights after each."""
    builder, loss = linear_model(START)
    opts = parallel(accumulation, replicas, accumulationAndReplicationReductionType=reduction, **fields)
    device = ipu_model(replicas) if replicas > 1 else None
    prepared = ready(builder, [loss], loss=loss, optimizer=optimizer, opts=opts, device=device)
    data = randn(STEPS, accumulation * replicas, 6)
    gradients = (np.sum if reduction is popart.ReductionType.Sum else np.mean)(data.astype(np.float64), axis=1)
    for batch, expected in zip(data, equations(START.astype(np.float64), gradients), strict=True):
        run(prepared, {"x": batch})
        np.testing.assert_allclose(read(prepared, "w"), expected, rtol=1e-4, atol=1e-5)


SPREADS = pytest.mark.parametrize(
    "spread",
    [
        {},
        {"accumulation": 3},
        {"accumulation": 2, "replicas": 2, "reduction": popart.ReductionType.Mean},
        {
            "accumulation": 3,
            "reduction": popart.ReductionType.Mean,
            "meanAccumulationAndReplicationReductionStrategy": popart.MeanReductionStrategy.Running,
        },
    ],
    ids=["plain", "sum", "mean", "running-mean"],
)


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


def clipped(gradients, limit):
    return [g * limit / max(np.linalg.norm(g), limit) for g in gradients]


def test_adam_clips_the_unscaled_gradient():
    optimizer = popart.Adam(
        values(eps=0.5, lossScaling=8), clip_norm_settings=[popart.ClipNormSettings.clipAllWeights(2)]
    )
    check(optimizer, lambda w, g: adam(w, clipped(g, 2), AdamMode.Adam, WeightDecayMode.Decay, eps=0.5), accumulation=2)


def test_sgd_clips_the_scaled_gradient():
    optimizer = popart.ConstSGD(0.1, loss_scaling=8, clip_norm_settings=[popart.ClipNormSettings(["w"], 2)])
    check(optimizer, lambda w, gradients: sgd(w, clipped(gradients, 2 / 8)))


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
        (values(nesterov=1), "When enable nesterov momentum"),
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
