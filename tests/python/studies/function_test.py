import collections
import csv
import decimal
import functools
import threading

import numpy as np
import pytest

import popart
import popart_support
import popxl
import tilestep
from manual import run_python

pytestmark = pytest.mark.usefixtures("measured")


def popart_training(rows):
    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT", [rows, 16]))
    w = builder.addInitializedInputTensor(np.ones((16, 16), np.float32))
    loss = builder.aiGraphcore.l1loss([builder.aiOnnx.matmul([x, w])], 1.0)
    counted = popart_support.options(instrumentWithHardwareCycleCounter=True)
    session = popart_support.ready(builder, [loss], loss=loss, device=popart_support.ipu_model(), opts=counted)
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({x: np.ones((rows, 16), np.float32)}, anchors))
    return {"loss": anchors[loss].reshape(()), "counted": session.getCycleCount()}


def test_popart_training_gets_the_figures_of_its_run_and_the_machine_of_its_point():
    too_large, *rows = tilestep.sweep(popart_training, {"rows": [8], "tile.memory_bytes": [5_000, 100_000, 200_000]})
    assert too_large["status"].startswith("does not fit: ")
    assert [(row["status"], row["loss"]) for row in rows] == [("ok", 16)] * 2
    assert all(row["cycles"] == row["counted"] > 0 for row in rows)


def test_popxl_needs_to_return_nothing():
    def squaring(trips):
        ir = popxl.Ir()
        with ir.main_graph, popxl.in_sequence():
            v = popxl.variable(np.ones((8, 8), np.float32))
            for _ in range(trips):
                v += v @ v
        with popxl.Session(ir, "ipu_model") as session:
            session.run()

    few, many = tilestep.sweep(squaring, {"trips": [1, 5]})
    assert (few["status"], many["status"]) == ("ok", "ok")
    assert 0 < few["cycles"] < many["cycles"]


def test_failures_are_rows_and_are_tried_again(measured):
    def inverse(x):
        return 1 / x

    for _ in range(2):
        assert tilestep.sweep(inverse, {"x": range(3)}, out="out").rows == [
            {"x": 0, "status": "failed: ZeroDivisionError: division by zero", "result": None},
            {"x": 1, "status": "ok", "result": 1},
            {"x": 2, "status": "ok", "result": 0.5},
        ]
    assert measured == [0, 1, 2, 0]


def test_a_figure_never_replaces_an_axis_or_the_status(layer):
    def timed(overlap):
        tilestep.Session(layer, tiles=2, dim={"rows": 2}).run()

    (row,) = tilestep.sweep(timed, {"overlap": ["off"]})
    assert (row["overlap"], row["result.overlap"]) == ("off", 0)
    (row,) = tilestep.sweep(lambda x: {"x": 2, "status": "fine", "a": {"b": np.int8(3)}}, {"x": [1]})
    assert row == {"x": 1, "status": "ok", "result.x": 2, "result.status": "fine", "a.b": 3}


def test_text_that_looks_like_a_formula_stays_text():
    names = ["=1+1", "+a", "-a", "@a", 'a,"b"\nc']
    tilestep.sweep(lambda name: {"=sum": name, "negative": -1.5}, {"name": names}, out="out")
    with open("out/results.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "status", "'=sum", "negative"]
    assert rows == [[name, "ok", name, "-1.5"] for name in ["'=1+1", "'+a", "'-a", "'@a", 'a,"b"\nc']]


def test_a_rerun_notices_other_code_constants_and_arguments():
    def result(source, **bound):
        scope = {"__name__": "script"}
        exec(source, scope)
        results = tilestep.sweep(functools.partial(scope["f"], **bound), {"x": [10]}, out="out")
        return results[0]["result"], results.reused

    source = "K = 1\ndef helper(x): return x + K\ndef f(x, y=0): return helper(x) + y"
    assert result(source) == (11, 0)
    assert result(f"# A comment\nunused = 5\n{source}") == (11, 1)
    assert result(source.replace("K = 1", "K = 2")) == (12, 0)
    assert result(source.replace("x + K", "x - K")) == (9, 0)
    assert result(source, y=3) == (14, 0)


def test_the_front_the_best_row_and_an_axis_without_effect():
    costs = {"a": (5, 10), "b": (4, 30), "c": (6, 10), "d": (5, 20), "e": (9, 5)}
    results = tilestep.sweep(
        lambda name, colour, only: dict(zip(("cycles", "max_tile_bytes"), costs[name], strict=True)),
        {"name": list(costs), "colour": ["red", "blue"], "only": [1]},
    )
    assert [row["name"] for row in results.pareto_front] == ["b", "a", "e"]
    assert results.best["name"] == "b"
    assert results.inert_axes == ["colour"]


def test_an_axis_that_decides_whether_a_point_runs_has_an_effect():
    assert tilestep.sweep(lambda x: 0 / x, {"x": [0, 1, 2]}).inert_axes == []


def test_mistakes_are_refused_before_anything_runs(measured):
    lock = threading.Lock()
    for function, axes, message in [
        (lambda rows: 0, {"row": [1]}, "did you mean 'rows'"),
        (lambda rows, columns: 0, {"rows": [1]}, "missing a required argument: 'columns'"),
        (lambda rows: 0, {"rows": "12"}, "must be a list of values"),
        (lambda rows: 0, None, "a function needs axes"),
        (lambda rows: lock.locked(), {"rows": [1]}, "cannot send <lambda> to the workers"),
    ]:
        with pytest.raises(tilestep.Error, match=message):
            tilestep.sweep(function, axes)
    assert measured == []


def test_the_manual_s_function_runs(capsys):
    run_python("docs/studies.md")
    assert capsys.readouterr().out.startswith("16 16 ")


class Config:
    def __init__(self, rate):
        self.rate, self.itself = rate, self


@pytest.mark.parametrize(
    "holding",
    [
        Config,
        lambda rate: type("Config", (), {"rate": rate}),
        lambda rate: type("Derived", (type("Base", (), {"rate": property(lambda _: rate)}),), {})(),
        lambda rate: type("Config", (), {"rate": staticmethod(lambda: rate)}),
        lambda rate: collections.deque([rate]),
        lambda rate: np.random.default_rng(rate),
        decimal.Decimal,
        complex,
        slice,
    ],
)
def test_a_rerun_notices_a_change_in_any_object_that_the_function_uses(holding):
    def reused(config):
        return tilestep.sweep(lambda x: bool(config), {"x": [1]}, out="out").reused

    assert [reused(holding(rate)) for rate in (1, 1, 2)] == [0, 1, 0]


def test_an_object_on_an_axis_is_shown_by_its_fields():
    for reused in (0, 2):
        results = tilestep.sweep(lambda config: config.rate, {"config": [Config(1), Config(2)]}, out="out")
        assert (results.axes["config"], results.reused) == (["Config(rate=1)", "Config(rate=2)"], reused)


def test_a_global_that_only_shares_an_attribute_s_name_is_no_change(monkeypatch):
    for reused in (0, 1):
        monkeypatch.setitem(globals(), "real", reused)
        assert tilestep.sweep(lambda x: x.real, {"x": [1]}, out="out").reused == reused
