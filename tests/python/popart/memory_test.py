"""The session options that trade memory for time."""

import pytest

import popart
import pva
from popart_support import ipu_model, options, randn, ready, refused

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
