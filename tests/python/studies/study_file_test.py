import codecs
import csv
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilestep
from manual import ROOT, blocks
from tilestep.studies._journal import open_journal
from tilestep.studies._study import Outcome
from tilestep.studies._study_file import read_study

SAMPLES = Path(__file__).parent / "samples"
STUDY = (SAMPLES / "version_1.toml").read_text()


@pytest.fixture
def study(layer, measured):
    def write(text=STUDY):
        Path("study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return "study.toml"

    return write


def with_axes(axes, run="tiles = 4\ndim.rows = 8"):
    return f'model = "layer.onnx"\n[run]\n{run}\n[axes]\n{axes}\n'


def test_rows_are_those_of_single_runs_and_say_why_a_point_has_none(study, command):
    outcome = command("sweep", study(STUDY.replace("16_400", "4_400")), "--out out")
    assert outcome.status == 0
    assert "8 points: 3 ran, 3 did not fit, 2 failed" in outcome.out
    with open("out/results.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:5] == ["strategy", "io_tiles", "tile.memory_bytes", "status", "cycles"]
    for row in rows:
        options = f"--strategy {row['strategy']} --io-tiles {row['io_tiles']}"
        single = command(
            "run layer.onnx --json --tiles 8 --batches 4 --dim rows=512",
            f"{options} --set tile.memory_bytes={row['tile.memory_bytes']}",
        )
        if row["status"] == "ok":
            expected = single.json()
            assert (int(row["cycles"]), float(row["overlap"])) == (expected["cycles"], expected["overlap"])
        else:
            assert row["cycles"] == ""
            assert row["status"].partition(": ")[2] == " ".join(single.err.split()[1:])
        if row["status"].startswith("does not fit"):
            assert int(row["max_tile_bytes"]) > 4_400


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + STUDY.encode(),
        STUDY.encode("utf-16"),
        STUDY.replace("\n", "\r\n"),
        STUDY.rstrip(),
        STUDY.replace("format = 1", ""),
        STUDY.replace('"tile.memory_bytes"', "tile.memory_bytes"),
        STUDY.replace('"tile.memory_bytes"', 'set."tile.memory_bytes"'),
        STUDY.replace("dim.rows = 512", "dim = { rows = 512 }"),
    ],
    ids=["bom", "utf-16", "crlf", "no-final-newline", "no-format", "unquoted", "set", "inline-table"],
)
def test_other_spellings_mean_the_same(study, saved):
    assert tilestep.sweep(study(saved)).rows == tilestep.sweep(study()).rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY.replace("[axes]", "[axis]"), "unknown key 'axis'; did you mean 'axes'?"),
        (STUDY.replace("io_tiles", "io-tiles"), "did you mean 'io_tiles'?"),
        (STUDY.replace("memory_bytes", "memory_byte"), "did you mean 'tile.memory_bytes'?"),
        (STUDY.replace("inner-loop", "inner"), "did you mean 'overlap-inner-loop'?"),
        (STUDY.replace("format = 1", "format = 2"), "its format is 2, but this version of Tilestep reads format 1"),
        (STUDY.replace("layer.onnx", "nowhere.onnx"), "nowhere.onnx"),
        (STUDY.replace('model = "layer.onnx"', ""), "it names no model"),
        (STUDY.replace("batches = 4", "batches = [4]"), "batches must be a whole number"),
        (STUDY.replace("batches = 4", 'profile = "p"'), "every point would overwrite the same 'profile'"),
        (STUDY.replace("batches = 4", "batches = "), "not valid TOML"),
        (with_axes("strategy = [“overlap-loops”]"), r"strategy = [\u201coverlap-loops\u201d]"),
        (f"tiles = 4\n{STUDY}", "tiles belongs below [run]"),
        (with_axes(""), "there is nothing to sweep"),
        (with_axes("io_tiles = 2"), "must be a list of values, such as [2]"),
        (with_axes("io_tiles = []"), "must have from 1 to"),
        (with_axes("io_tiles = [1, 1]"), "has the value 1 twice"),
        (with_axes('target = ["mk2", "mk3"]'), "mk3"),
        (with_axes(f"seed = {list(range(101))}\nbatches = {list(range(100))}"), "make 10,100 points"),
        ("# " + "x" * 2**20, "at most 1 MiB"),
        ("a = " + "[" * 10**5, "nested"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_study_is_refused_before_anything_runs(study, command, text, message):
    outcome = command("sweep", study(text), "--out out")
    assert (outcome.status, outcome.err.startswith("tilestep: study.toml: ")) == (2, True)
    assert message in outcome.err
    assert not Path("out").exists()


def test_target_keys_may_vary_together(study):
    axis = "set = [{ tile.count = 2, clock_hz = 1e9 }, { tile.count = 4, clock_hz = 2e9 }]"
    results = tilestep.sweep(study(with_axes(axis, run="dim.rows = 8")))
    assert [row["cycles"] / row["seconds"] for row in results] == pytest.approx([1e9, 2e9])


def test_a_sweep_in_which_every_point_fails_exits_with_2(study, command):
    outcome = command("sweep", study(with_axes("batches = [1, 2]", run="tiles = 4")), "--out out")
    assert outcome.status == 2
    assert "rows" in outcome.err
    assert len(Path("out/results.csv").read_text().splitlines()) == 3


def test_paths_start_at_the_study_and_it_can_move_with_its_results(study, measured, command):
    Path("a").mkdir()
    np.save("a/x.npy", np.ones((8, 2)))
    Path("a/slow.toml").write_text(command("targets mk2").out.replace("1.33e9", "1e9"))
    shutil.move(study(with_axes('target = ["mk2", "slow.toml"]', run='tiles = 4\ninput.x = "x.npy"')), "a")
    shutil.move("layer.onnx", "a")
    results = tilestep.sweep("a/study.toml", out="a/out")
    assert [row["cycles"] / row["seconds"] for row in results] == pytest.approx([1.33e9, 1e9])
    shutil.move("a", "b")
    assert tilestep.sweep("b/study.toml", out="b/out").rows == results.rows
    assert measured == [0, 1]


def test_a_model_that_branches_on_its_data_runs_with_values(study, model):
    branching = """g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] p) { p = Relu(x) },
                   else_branch = b () => (float[2] q) { q = Exp(x) }>
    }"""
    onnx.save(model(branching), "layer.onnx")
    (row,) = tilestep.sweep(study(with_axes("tiles = [2]", run="")))
    session = tilestep.Session("layer.onnx", tiles=2)
    session.run()
    assert row["cycles"] == session.cycles


def test_a_rerun_measures_only_what_is_new_or_changed(study, measured, model, caplog):
    def rerun(text, **more):
        measured.clear()
        caplog.clear()
        tilestep.sweep(study(text), out="out", **more)
        return measured, "changed" in caplog.text

    assert rerun(with_axes("batches = [1, 3]")) == ([0, 1], False)
    assert rerun(with_axes("batches = [1, 3]  # A comment")) == ([], False)
    assert rerun(with_axes("batches = [1, 2, 3]")) == ([1], False)
    assert rerun(with_axes("batches = [1, 3]", run="tiles = 2\ndim.rows = 8")) == ([0, 1], True)
    assert rerun(with_axes("batches = [1, 3]")) == ([], False)
    assert rerun(with_axes("batches = [1, 3]"), restart=True) == ([0, 1], False)
    with tilestep.configure(target="bow"):
        assert rerun(with_axes("batches = [1, 3]")) == ([0, 1], True)
    onnx.save(model("g (float[rows,2] x) => (float[rows,2] y) { y = Exp(x) }"), "layer.onnx")
    assert rerun(with_axes("batches = [1, 3]")) == ([0, 1], True)


def test_external_weights_are_part_of_the_model(study, measured, perceptron):
    onnx.save(onnx.load(perceptron(4, [32, 32])), "layer.onnx", save_as_external_data=True, location="weights")
    file = study(with_axes("tiles = [2]", run=""))
    tilestep.sweep(file, out="out")
    Path("weights").write_bytes(bytes(32 * 32 * 4))
    tilestep.sweep(file, out="out")
    assert measured == [0, 0]


def test_a_line_that_a_crash_cut_short_costs_only_its_own_point(study, measured):
    file, journal = study(with_axes("batches = [1, 2, 3]")), Path("out/points.jsonl")
    rows = tilestep.sweep(file, out="out").rows
    journal.write_bytes(journal.read_bytes()[:-20])
    assert tilestep.sweep(file, out="out").rows == rows
    assert tilestep.sweep(file, out="out").reused == 3
    assert measured == [0, 1, 2, 2]


def test_saved_points_of_format_1_open(tmp_path):
    shutil.copy(SAMPLES / "version_1.jsonl", "points.jsonl")
    with open_journal(tmp_path) as journal:
        assert journal.outcomes == {
            "6826a213": Outcome("ok", {"cycles": 6538, "overlap": 0.5}),
            "670b4b85": Outcome("failed: ValueError", {}, is_final=False),
        }


@pytest.mark.parametrize(("contents", "message"), [("mine", "does not hold"), ('{"tilestep_sweep": 2}', "format 2")])
def test_another_file_in_the_place_of_the_saved_points_is_left_alone(study, contents, message):
    Path("points.jsonl").write_text(contents)
    with pytest.raises(tilestep.Error, match=message):
        tilestep.sweep(study(), out=".")
    assert Path("points.jsonl").read_text() == contents


def test_two_sweeps_cannot_share_a_folder(study):
    with open_journal(Path("out")), pytest.raises(tilestep.Error, match="another sweep is writing"):
        tilestep.sweep(study(), out="out")


def test_the_example_shows_what_the_manual_says(measured):
    shutil.copytree(ROOT / "examples/exchange_study", "example")
    runpy.run_path("example/make_model.py", run_name="__main__")
    (shown,) = blocks("docs/studies.md", "toml")
    Path("example/shown.toml").write_text(shown)
    assert read_study(Path("example/shown.toml")).points() == read_study(Path("example/study.toml")).points()

    Path("example/part.toml").write_text(re.sub("io_tiles = .*", "io_tiles = [64]", shown))
    slow, fast = np.reshape([row["cycles"] for row in tilestep.sweep("example/part.toml")], (3, 2)).T
    assert slow[0] > slow[1] > slow[2]
    assert fast[0] > slow[2]
    assert fast[2] == pytest.approx(slow[2], rel=0.02)
