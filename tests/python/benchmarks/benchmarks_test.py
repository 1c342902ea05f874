"""The benchmarks still run, and measure what they say. Sizes are tiny, and no time is judged."""

import runpy
import sys
from xml.etree import ElementTree

import numpy as np
import onnx.reference
import pytest

from benchmarks import (
    calibration,
    collectives,
    engines,
    fitting,
    gemm,
    interfaces,
    layers,
    memory,
    models,
    networks,
    operator_cases,
    operators,
    overlap,
    processes,
    scale,
    shapes,
    speed,
    suite,
    tables,
    training,
)
from benchmarks.places import DOCS
from tilestep import _core, _watching


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def assert_docs_have_a_place_for(found, page):
    for name, table in found.items():
        assert table in tables.replace_table((DOCS / page).read_text(), name, table)


def test_a_table_replaces_only_its_own_part_of_a_page():
    table = tables.markdown(["name", ">size"], [["a", 1]])
    page = tables.replace_table("<!-- x -->old<!-- end --> <!-- y -->kept<!-- end -->", "x", table)
    assert page == "<!-- x -->\n\n| name | size |\n| --- | --: |\n| a | 1 |\n\n<!-- end --> <!-- y -->kept<!-- end -->"
    with pytest.raises(ValueError, match="no place for the table 'z'"):
        tables.replace_table(page, "z", table)


@pytest.mark.parametrize(
    ("published", "cycles"),
    [
        ({"value": 300, "unit": "cycles", "overhead": 45}, 255),
        ({"value": 2, "unit": "us"}, 3200),
        ({"value": 8, "unit": "Gbit/s", "work": 8000}, 1600),
    ],
)
def test_published_figures_become_cycles_at_the_presets_clock(published, cycles):
    row = calibration.Row("", "silicon", on="mk1", run="", source="", **published)
    assert row.published_cycles() == pytest.approx(cycles)


def test_the_study_of_collectives_runs():
    axes = {"size": [64], "ipu_link.topology": ["switch"], "collective.algorithm": ["ring", "auto"]}
    table = collectives.all_reduce_times({"traffic": "all-reduce", "run": {"replicas": 4, "tiles": 4}, "axes": axes})
    assert cells(table)[0][-1] == "broadcast"
    train = runpy.run_path(str(collectives.EXAMPLE / "training_step.py"))["train"]
    with _watching.latest_run() as latest:
        train(replicas=2, layers=1, width=8, rows=2)
    assert latest[0].cycles > 0


def test_every_experiment_of_the_calibration_runs():
    rows, sources = calibration.read_published()
    assert {row.source for row in rows} == set(sources)
    rows = [row for row in rows if row.kind != "network" or row.run == "resnet50 batch=4"]
    smallest = {row.run.split()[0]: row for row in sorted(rows, key=lambda row: -row.published_cycles())}
    found = dict(calibration.report(list(smallest.values()), sources))
    assert sum(len(cells(found[f"{kind} rows"])) for kind in calibration.KINDS) == len(smallest)
    assert len(ElementTree.fromstring(found.pop("calibration.svg")).findall(".//{*}circle")) > len(smallest)
    assert_docs_have_a_place_for(found, "calibration.md")


@pytest.mark.parametrize(
    "model",
    [layers.fully_connected(2, 3, 4, groups=2, bits=32), layers.convolution(6, 3, 2, 2, 3, batch=2, bits=32)],
    ids=["fully connected", "convolution"],
)
def test_a_layers_gradients_are_adjoint_to_its_forward_pass(model):
    random = np.random.default_rng(0)
    shapes = {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in model.graph.input}
    given = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    y, x_grad, w_grad = onnx.reference.ReferenceEvaluator(model).run(None, given)
    expected = pytest.approx(np.sum(y * given["y_grad"]), rel=1e-3)
    assert np.sum(x_grad * given["x"]) == expected
    assert np.sum(w_grad * given["w"]) == expected


@pytest.mark.parametrize(
    ("build", "sizes", "millions"),
    [
        (networks.resnet50, {}, 25.5),
        (networks.resnet50, {"bits": 8}, 25.5),
        (networks.bert, {"layers": 12, "hidden": 768}, 108.6),
        (networks.vit, {}, 86.6),
    ],
)
def test_a_network_has_its_known_number_of_parameters(build, sizes, millions):
    model = build(batch=2, **sizes)
    assert sum(np.prod(each.dims) for each in model.graph.initializer) / 1e6 == pytest.approx(millions, abs=0.05)
    (output,) = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.output
    assert output.type.tensor_type.shape.dim[0].dim_value == 2


def test_a_layer_adds_code_of_its_own_but_no_kind_of_vertex():
    one, two = (memory.mean_bytes(layers, hidden=64, tokens=8, tiles=16) for layers in (1, 2))
    assert two[0] == pytest.approx(one[0], rel=0.1)
    assert all(two[1:] > one[1:])
    assert_docs_have_a_place_for({"memory": memory.table(two, one, two)}, "calibration.md")


def test_only_io_tiles_overlap():
    without, _, overlapped = (overlap.overlap(case, {}, side=8, io_tiles=32) for case in overlap.CASES)
    assert without == 0 < overlapped


def test_a_process_has_its_own_peak_memory_and_its_failure_is_reported():
    large, small = (processes.measure([sys.executable, "-c", f"print(len(b'x' * {size}))"]) for size in (2**27, 1))
    assert (small.output, large.output) == ("1\n", f"{2**27}\n")
    assert small.peak_mib < 64 < 128 < large.peak_mib
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        processes.measure([sys.executable, "-c", "1 / 0"])


def test_the_engines_run_the_same_model(tmp_path):
    found = dict(speed.report([models.perceptron(tmp_path, layers=2, width=8, tiles=4)], repeats=1))
    assert [line[1] for line in cells(found["engines"])] == list(engines.ENGINES)
    assert all(float(line[-1]) < 1e-5 for line in cells(found["engines"]))
    assert_docs_have_a_place_for(found, "speed.md")


def test_every_interface_is_timed(tmp_path):
    table = interfaces.table({"tiny": models.perceptron(tmp_path, layers=1, width=8, tiles=4)}, repeats=1)
    times = [float(line[1].replace(",", "")) for line in cells(table)]
    assert times == sorted(times, reverse=True)
    assert len(times) == 10
    assert_docs_have_a_place_for({"interfaces": table}, "speed.md")


def test_the_suite_ends_with_its_mean(tmp_path):
    table = suite.inference([models.perceptron(tmp_path, layers=1, width=8, tiles=4)], repeats=1)
    only, mean = cells(table)
    assert mean == ["geometric mean", *only[1:]]
    assert suite.time_step("Adam", tiles=4, rows=2, width=4, layers=1) > 0
    assert_docs_have_a_place_for({"suite": table, "training steps": table}, "speed.md")


@pytest.mark.parametrize("name", shapes.SHAPES)
def test_the_interpreter_gives_onnx_runtimes_values_on_any_number_of_threads(name, tmp_path, monkeypatch):
    work = shapes.shape(name, tmp_path)

    def output(engine, threads):
        monkeypatch.setenv("TILESTEP_THREADS", str(threads))
        return engines.time_runs(engine, str(work.model), work.inputs, 1, work.tiles, repeats=1)["output"]

    expected, found = output(engines.UNIT, 1), output(engines.INTERPRETER, 1)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
    assert output(engines.INTERPRETER, 3) == found


def test_the_gemm_runs_on_tilestep(tmp_path):
    run = gemm.on_tilestep(8, tmp_path)
    assert [line[2] for line in cells(gemm.table(run, run._replace(seconds=5 * run.seconds)))] == ["1", "5"]


def test_a_tiny_bert_takes_its_step():
    sizes = {"hidden": 16, "heads": 2, "sequence": 8, "masked": 2, "vocabulary": 40, "micro_batch": 1, "tiles": 4}
    line = training.row("bert_pretraining", "table_bert_base_128_pod16", replicas=2, accumulation=10, **sizes)
    assert line[1] == "16,391"
    assert line[2] != "0"


def test_a_tiny_resnet_takes_its_step():
    sizes = {"side": 16, "blocks": [2], "stage_ends": [0], "micro_batch": 2, "tiles": 16}
    assert training.row("resnet50_training", "mlperf20_resnet50_pod16", replicas=2, **sizes)[2] != "0"


def test_the_features_are_set_against_the_plain_model():
    sizes = fitting.Sizes(blocks=2, width=64, classes=256, rows=8, accumulation=2, replicas=2, tiles=4)
    plain, both = cells(fitting.table(sizes, ["none", "both"]))
    assert (plain[2:], both[2][0], both[3][0]) == (["+0%", "+0%"], "-", "+")


def test_growth_is_tenfold(tmp_path):
    (line,) = cells(
        scale.growth_table({"batches": {"layers": 1, "batches": 2, "tiles": 4}}, tmp_path, width=8, repeats=1)
    )
    assert line[:2] == ["batches 2 to 20", "layers 1, tiles 4"]


def test_every_operator_is_timed_or_has_a_reason_not_to_be():
    excused = " ".join(operator_cases.NOT_TIMED.values()).split()
    supported = {name for name in _core.supported_operators() if "::" not in name}
    assert {case.op for case in operator_cases.CASES} == supported - set(excused)


def test_an_operator_is_set_against_its_own_bounds():
    """A row to a tile: 64 x 64 multiply-adds at 32 a cycle, and 4 bytes a cycle for its share of the tensors."""
    x, w = operator_cases.half(1472, 64), operator_cases.half(64, 64)
    product = operator_cases.case("MatMul", x, w, multiply_adds=1472 * 64 * 64)
    forward, gradient = operators.timings_of(product)
    assert (forward.compute_bound, gradient.compute_bound) == (128, 256)
    assert forward.exchange_bound == pytest.approx((128 + 128 + 8192 / 1472) / 4)
    assert forward.ratio == (forward.cycles - 300 * forward.steps) / 128
    assert_docs_have_a_place_for(dict(operators.report([product])), "operator-costs.md")
