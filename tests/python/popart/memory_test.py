"""The session options that trade memory for time."""

import resource

import numpy as np
import pytest

import popart
import pva
import tilestep
from popart_support import hardware, ipu_model, options, randn, read, ready, refused, run

LITTLE = {"availableMemoryProportion": "0.02"}


def compiled(tmp_path, builder, output, **fields):
    opts = options(engineOptions={"autoReport.all": "true", "autoReport.directory": str(tmp_path)}, **fields)
    ready(builder, [output], device=ipu_model(), opts=opts)
    return pva.openReport(next(tmp_path.rglob("profile.pop"))).compilation


@pytest.mark.parametrize(
    ("fields", "own", "in_turns"),
    [
        ({}, None, set()),
        ({"matmulOptions": LITTLE}, None, {"product"}),
        ({"convolutionOptions": LITTLE}, None, {"filter"}),
        ({"matmulOptions": LITTLE, "convolutionOptions": LITTLE}, 1.0, set()),
    ],
)
def test_each_kind_of_product_has_its_own_memory_proportion(tmp_path, fields, own, in_turns):
    """Each operand has 16 KiB of a tile, and 0.02 of a tile is 12.5 KiB."""
    builder = popart.Builder()
    x, image = builder.addInputTensor("FLOAT", [128, 128]), builder.addInputTensor("FLOAT", [1, 128, 128])
    product = builder.aiOnnx.matmul([x, x], "product")
    filtered = builder.aiOnnx.conv(
        [image, builder.addInitializedInputTensor(randn(128, 128, 1))], debugContext="filter"
    )
    if own:
        for output in (product, filtered):
            builder.setAvailableMemoryProportion(output, own)
    report = compiled(tmp_path, builder, builder.aiOnnx.add([product, filtered]), **fields)
    steps = [step.name.split("/")[0] for step in report.computeSets if "multiply-accumulate" in step.name]
    assert set(steps) == {"product", "filter"}
    assert {name for name in steps if steps.count(name) > 1} == in_turns


@pytest.mark.parametrize("text", ["0", "1.5", "nan", "half"])
def test_a_memory_proportion_is_a_share(text):
    builder = popart.Builder()
    y = builder.aiOnnx.neg([builder.addInputTensor("FLOAT", [2])])
    with refused(f"availableMemoryProportion in matmulOptions must be a number in (0,1], but is '{text}'"):
        ready(builder, [y], opts=options(matmulOptions={"availableMemoryProportion": text}))


def test_without_outlining_every_layer_has_its_own_vertex_state(tmp_path):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [64, 64])
    for _ in range(20):
        x = builder.aiOnnx.matmul([x, x])
    shared, apart = (
        compiled(tmp_path / str(on), builder, x, enableOutlining=on).tiles[0].memory.category for on in (True, False)
    )
    assert apart.vertexInstanceState.total > 5 * shared.vertexInstanceState.total
    assert apart.vertexCode.total == shared.vertexCode.total


def test_steps_that_are_not_worth_the_threshold_keep_their_own_code(tmp_path):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [64, 64])
    for _ in range(20):
        x = builder.aiOnnx.matmul([x, x])
    shared, choosy, apart = (
        compiled(tmp_path / str(i), builder, x, **fields).tiles[0].memory.category.vertexInstanceState.total
        for i, fields in enumerate([{}, {"outlineThreshold": 1e9}, {"enableOutlining": False}])
    )
    assert shared < choosy == apart


@pytest.mark.parametrize(
    ("mode", "factor", "message"),
    [("output_channels", 4, "must be divisible by factor"), ("reducing_dim", 2, "must be divisible by factor")],
)
def test_a_product_is_cut_only_into_equal_parts(mode, factor, message):
    builder = popart.Builder()
    y = builder.aiOnnx.matmul([builder.addInputTensor("FLOAT", shape) for shape in ([2, 3], [3, 6])])
    builder.setSerializeMatMul({y}, mode, factor)
    with pytest.raises(popart.popart_exception, match=f"^For matrix multiplication:.*{message}"):
        ready(builder, [y])


def deep_perceptron(layers, width, rows, weight):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [rows, width], "x")
    for layer in range(layers):
        with builder.executionPhase(layer):
            x = builder.aiOnnx.tanh([builder.aiOnnx.matmul([x, weight(builder, layer)])])
            loss = builder.aiGraphcore.l1loss([x], 1.0) if layer == layers - 1 else None
    return builder, loss


def in_phases(layers, **fields):
    opts = options(virtualGraphMode=popart.VirtualGraphMode.ExecutionPhases, numIOTiles=32, **fields)
    opts.executionPhaseSettings = popart.ExecutionPhaseSettings(layers, 1)
    through_io_tiles = popart.TensorLocation(
        popart.TensorStorage.OffChip, popart.TileSet.IO, popart.TileSet.Compute, popart.ReplicatedTensorSharding.Off
    )
    opts.weightTensorLocationSettings.location = opts.activationTensorLocationSettings.location = through_io_tiles
    return opts


def test_four_times_the_chips_memory_trains_in_phases_while_io_tiles_load(tmp_path):
    """A chip of 64 tiles of 64 KiB, and 65 weights of 256 KiB."""
    layers, width, rows = 65, 256, 64
    initial = [randn(width, width, seed=layer) / 16 for layer in range(layers)]
    builder, loss = deep_perceptron(layers, width, rows, lambda b, i: b.addInitializedInputTensor(initial[i], f"w{i}"))
    plain = ready(builder, [loss], loss=loss)
    report = {"autoReport.all": "true", "autoReport.directory": str(tmp_path)}
    (tmp_path / "small.toml").write_text('format = 2\nbase = "mk2"\ntile.memory_bytes = 65536')
    with tilestep.configure(target=tmp_path / "small.toml"):
        phased = ready(
            builder, [loss], loss=loss, device=ipu_model(1, 64), opts=in_phases(layers, engineOptions=report)
        )
    for prepared in (plain, phased):
        run(prepared, {"x": randn(rows, width)})
    np.testing.assert_allclose(read(phased, "w0"), read(plain, "w0"), atol=1e-6)
    assert np.abs(read(plain, "w0") - initial[0]).max() > 1e-5
    assert tilestep.Profile(next(tmp_path.rglob("profile.pop"))).overlap > 0.1


def test_a_timing_only_session_holds_no_weight():
    """8 GiB of them, in streaming memory."""
    info = popart.TensorInfo("FLOAT", [4096, 4096])
    builder, loss = deep_perceptron(128, 4096, 1, lambda builder, _: builder.addFilledInputTensor(info, 0.5))
    opts = in_phases(128, instrumentWithHardwareCycleCounter=True, constantWeights=False)
    opts.numIOTiles = 0
    with tilestep.configure(timing_only=True), popart.DeviceManager().acquireAvailableDevice(1) as device:
        prepared = ready(builder, [loss], device=device, opts=opts)
        run(prepared, {"x": randn(1, 4096)})
        assert prepared.getCycleCount() / 1.33e9 > 2**33 / 7.33e9
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 4 * 2**20  # KiB


def test_a_refusal_advises_moving_the_optimizers_state_and_that_helps():
    """Each tile has 256 KiB of weights, and twice that of state."""
    builder, loss = deep_perceptron(16, 128, 1, lambda b, i: b.addInitializedInputTensor(randn(128, 128)))
    arguments = {"loss": loss, "optimizer": popart.Adam({}), "device": hardware(tiles=4)}
    with pytest.raises(popart.OutOfMemoryException, match="Keep the optimizer's state off the chip"):
        ready(builder, [loss], **arguments)
    opts = options()
    opts.optimizerStateTensorLocationSettings.location.storage = popart.TensorStorage.OffChip
    ready(builder, [loss], opts=opts, **arguments)
