"""The backend "check", on PopART and PopXL programs."""

import numpy as np
import pytest

import popart
import popxl
import popxl_support
import tilestep
from popart_support import ipu_model, parallel, randn, ready, run
from popxl import ops


@pytest.fixture(autouse=True)
def checking():
    with tilestep.configure(backend="check"):
        yield


def small_convolutional_net(stages):
    builder = popart.Builder()

    def weight(*shape, scale=1.0, shift=0.0):
        return builder.addInitializedInputTensor((randn(*shape) * scale + shift).astype(np.float16))

    x, labels = builder.addInputTensor("FLOAT16", [4, 3, 8, 8], "x"), builder.addInputTensor("INT32", [4], "labels")
    with builder.virtualGraph(0), builder.pipelineStage(0):
        y = builder.aiOnnx.conv([x, weight(8, 3, 3, 3, scale=0.2), weight(8)], pads=[1] * 4, strides=[2, 2])
        statistics = [weight(8), weight(8), weight(8, scale=0), weight(8, scale=0, shift=1)]
        y = builder.aiOnnx.relu([builder.aiOnnx.batchnormalization([y, *statistics], 5)[0]])
        y = builder.aiOnnx.maxpool([y], 1, [2, 2], strides=[2, 2])[0]
    with builder.virtualGraph(stages - 1), builder.pipelineStage(stages - 1):
        y = builder.aiOnnx.dropout([builder.aiOnnx.flatten([y])], 1, 0.25)[0]
        y = builder.aiOnnx.softmax([builder.aiOnnx.gemm([y, weight(32, 10, scale=0.2), weight(10)])])
        return builder, builder.aiGraphcore.nllloss([y, labels])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"partialsTypeMatMuls": "half", "convolutionOptions": {"partialsType": "half"}},
        {"enableStochasticRounding": True, "autoRecomputation": popart.RecomputationType.RecomputeAll},
        {"accumulation": 4, "replicas": 2, "enablePipelining": True, "enableStochasticRounding": True},
    ],
)
@pytest.mark.parametrize("optimizer", [popart.Adam, popart.SGD])
def test_healthy_float16_training_raises_no_alarm(optimizer, settings):
    stages = 2 if "enablePipelining" in settings else 1
    leading = [settings[name] for name in ("accumulation", "replicas") if name in settings]
    builder, loss = small_convolutional_net(stages)
    options = parallel(virtualGraphMode=popart.VirtualGraphMode.Manual, **settings)
    device = ipu_model(stages * settings.get("replicas", 1), tiles=16)
    session = ready(
        builder,
        [loss],
        loss=loss,
        optimizer=optimizer({"defaultLearningRate": (0.01, True)}),
        device=device,
        opts=options,
    )
    inputs = {"x": randn(*leading, 4, 3, 8, 8, dtype=np.float16), "labels": np.ones((*leading, 4), np.int32)}
    losses = [run(session, inputs)[loss].mean() for _ in range(6)]
    assert losses[-1] < losses[0]


# With half partials the sums of the first half of these terms overflow. The interpreter's cancel.
OVERFLOWING = np.float16([[200] * 256 + [-200] * 256])


def test_a_popart_program_names_the_op_of_its_backward_pass_that_is_wrong():
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT16", [512, 1], "x")
    y = builder.aiOnnx.matmul([x, builder.addInitializedInputTensor(np.float16([[0]]))], "dense")
    loss = builder.aiGraphcore.identityloss([builder.aiGraphcore.scale([y], 100.0)], popart.ReductionType.Sum)
    session = ready(builder, [loss], loss=loss, device=ipu_model(tiles=1), opts=parallel(partialsTypeMatMuls="half"))
    with pytest.raises(tilestep.Disagreement, match="dot in the gradient of MatMul 'dense'"):
        run(session, {x: OVERFLOWING.T})


def test_a_popxl_program_names_the_op_that_is_wrong():
    def product(x, w):
        return ops.relu(ops.matmul(x, w, partials_type=popxl.float16))

    with pytest.raises(tilestep.Disagreement, match=r"MatMul.*check_programs_test\.py"):
        popxl_support.run(product, OVERFLOWING, np.full((512, 1), 100, np.float16))
