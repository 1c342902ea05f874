"""Sharding, pipelining and overlapped IO through PopART's options, on both backends."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import popart
import tilestep
from popart import RecomputationType, VirtualGraphMode
from popart_support import ipu_model, parallel, randn, read, ready, run

WEIGHTS = {f"w{layer}": randn(4, 4, seed=layer) for layer in range(3)}
BATCHES, ACCUMULATION, RATE = 2, 5, 0.1
DATA = randn(BATCHES, ACCUMULATION, 2, 4)
PIPELINED = {"virtualGraphMode": VirtualGraphMode.Manual, "enablePipelining": True}
EXPLICIT = {"useHostCopyOps": True, "enableExplicitMainLoops": True, "explicitRecomputation": True}


@pytest.fixture(params=["interp", "emu"], autouse=True)
def backend(request):
    with tilestep.configure(backend=request.param):
        yield request.param


def three_layers(*settings, tag="virtualGraph"):
    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT", [2, 4]), *settings, "x")
    for layer, (name, value) in enumerate(WEIGHTS.items()):
        with getattr(builder, tag)(layer):
            x = builder.aiOnnx.tanh([builder.aiOnnx.matmul([x, builder.addInitializedInputTensor(value, name)])])
    with getattr(builder, tag)(2):
        return builder, builder.aiGraphcore.identityloss([x], popart.ReductionType.Sum)


def train_in_numpy():
    """The loss of each micro-batch, and the final weights."""
    weights, losses = [value.astype(np.float64) for value in WEIGHTS.values()], []
    for batch in DATA:
        activations = [batch]
        for w in weights:
            activations.append(np.tanh(activations[-1] @ w))
        losses.append(activations[-1].sum((1, 2)))
        gradient = 1
        for layer in (2, 1, 0):
            gradient = gradient * (1 - activations[layer + 1] ** 2)
            step = np.einsum("abi,abo->io", activations[layer], gradient)
            gradient, weights[layer] = gradient @ weights[layer].T, weights[layer] - RATE * step
    return np.array(losses), weights


def check_training(builder, loss, anchor, device, fields):
    opts, optimizer = parallel(ACCUMULATION, **fields), popart.ConstSGD(RATE)
    prepared = ready(builder, {loss: anchor}, loss=loss, optimizer=optimizer, batches=BATCHES, device=device, opts=opts)
    losses, weights = train_in_numpy()
    np.testing.assert_allclose(run(prepared, {"x": DATA})[loss], losses, atol=1e-4)
    np.testing.assert_allclose([read(prepared, name) for name in WEIGHTS], weights, atol=1e-4)
    return prepared


@pytest.mark.parametrize(
    ("tag", "fields"),
    [
        ("virtualGraph", {"virtualGraphMode": VirtualGraphMode.Manual}),
        ("virtualGraph", PIPELINED),
        ("virtualGraph", {**PIPELINED, "autoRecomputation": RecomputationType.Pipeline}),
        ("virtualGraph", {**PIPELINED, **EXPLICIT, "autoRecomputation": RecomputationType.Standard}),
        ("schedulePriority", {"virtualGraphMode": VirtualGraphMode.Auto, "enablePipelining": True}),
        (
            "executionPhase",
            {
                "virtualGraphMode": VirtualGraphMode.ExecutionPhases,
                "executionPhaseSettings": popart.ExecutionPhaseSettings(phases=3),
            },
        ),
    ],
)
def test_placement_does_not_change_training(tag, fields):
    check_training(*three_layers(tag=tag), popart.AnchorReturnType("All"), ipu_model(3), fields)


def test_phases_take_turns_on_the_ipus():
    builder = popart.Builder()
    y = builder.addInputTensor("FLOAT", [2])
    for tags in ({}, {"executionPhase": 1}, {}, {"executionPhase": 2}, {"executionPhase": 3, "virtualGraph": 2}, {}):
        y = builder.aiOnnx.sin([y])
        for tag, value in tags.items():
            getattr(builder, tag)(y, value)
    opts = parallel(virtualGraphMode=VirtualGraphMode.ExecutionPhases)
    listing = ready(builder, [y], device=ipu_model(3), opts=opts)._serializeIr(popart.IrSerializationFormat.JSON)
    ipus = [op["attributes"]["__ipu_number"] for op in json.loads(listing)["maingraph"] if op["type"] == "Sin"]
    assert ipus == list("011022")


@pytest.mark.parametrize("strategy", list(popart.ExchangeStrategy)[:3])
def test_overlapped_io_does_not_change_training(strategy):
    transfer = (popart.TileSet.IO, strategy)
    builder, loss = three_layers(popart.InputSettings(*transfer))
    fields = {**PIPELINED, **EXPLICIT, "numIOTiles": 32}
    check_training(builder, loss, popart.AnchorReturnType("All", *transfer), ipu_model(3, tiles=36), fields)


def test_the_forward_only_program_leaves_the_weights_alone():
    builder, loss = three_layers()
    opts = parallel(6, **PIPELINED, createImplicitPipeliningFwdOnlyProgram=True)
    prepared = ready(builder, [loss], loss=loss, device=ipu_model(3), opts=opts)
    anchors = prepared.initAnchorArrays()
    prepared.run("implicitPipeliningFwdOnly", popart.PyStepIO({"x": DATA[0, [0, 1, 2, 3, 4, 0]]}, anchors))
    np.testing.assert_allclose(anchors[loss][:5], train_in_numpy()[0][0], atol=1e-4)
    np.testing.assert_array_equal(read(prepared, "w0"), WEIGHTS["w0"])


def test_the_example_learns():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "popart_classifier.py"))
    assert example["train"](steps=6) > 0.9
