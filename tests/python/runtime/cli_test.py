import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tilestep import _core
from tilestep.cli._application import execute

SMALL = "--tiles 4 --dim rows=8"


def test_run_writes_outputs_and_prints_only_json(command, layer):
    np.save("x.npy", np.float32([[1, 2]]))
    figures = command("run", layer, "--tiles 4 --input x=x.npy --outputs y.npz --profile p --json").json()
    assert np.load("y.npz")["y"].tolist() == [[5, 0]]
    assert figures["outputs"] == {"y": {"dtype": "float32", "shape": [1, 2]}}
    assert figures["seconds"] == pytest.approx(figures["cycles"] / 1.33e9)
    assert list(figures["breakdown"]) == ["compute", "exchange", "ipu_link", "host_io", "wait"]
    assert sum(figures["breakdown"].values()) == figures["cycles"]
    assert (figures["overlap"], figures["random_inputs"]) == (0, [])
    assert command("report p --json").json()["max_tile_bytes"] == figures["max_tile_bytes"]


@pytest.mark.parametrize("backend", ["emu", "interp"])
def test_the_summary_says_which_inputs_were_random(command, layer, backend):
    printed = command("run", layer, SMALL, "--seed 7 --backend", backend).out
    assert "Random inputs (seed 7): x" in printed
    assert "float32[8,2]" in printed
    assert ("cycles" in printed) == (backend == "emu")


def test_every_mode_gives_the_same_cycles(command, layer):
    modes = ["", "--timing-only", "--clocked", "--vcd new/waves.vcd --vcd-tiles 0:2 --vcd-cycles 0:500"]
    assert len({command("run", layer, SMALL, "--json", mode).json()["cycles"] for mode in modes}) == 1
    assert "$enddefinitions" in Path("new/waves.vcd").read_text()


def test_a_printed_target_reads_back_as_the_preset(command, layer):
    assert all(name in command("targets").out for name in ("mk1", "mk2", "c200", "bow", "c600"))
    Path("mine.toml").write_text(command("targets bow").out)
    preset, copy = (command("run", layer, SMALL, "--json --target", name).json() for name in ("bow", "mine.toml"))
    assert (preset["cycles"], preset["seconds"]) == (copy["cycles"], copy["seconds"])


def test_dump_shows_composites_until_they_are_decomposed(command, layer):
    dumps = {stage: command("dump", layer, SMALL, "--after", stage).out for stage in _core.stage_names()}
    assert all(dumps.values())
    assert "dot" not in dumps["import"]
    assert "dot" in dumps["decompose"]
    assert "exchange" in dumps["lower"].lower()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", ["rows", "--dim"]),
        ("--dim rws=8", ["rws", "rows"]),
        ("--dim rows=many", ["--dim rows", "many"]),
        ("--dim rows=1099511627776", ["1099511627776"]),
        ("--dim rows=4000000 --tiles 4", ["tile"]),
        ("--dim rows=1000000 --backend interp --batches 1000000000", ["'x'", "this computer has"]),
        ("--input x=absent.npy", ["absent.npy"]),
        (f"{SMALL} --set clok_hz=1e9", ["clok_hz", "clock_hz"]),
        (f"{SMALL} --tles 4", ["--tles", "--tiles"]),
        (f"{SMALL} --ipus 1000000000", ["1000000000"]),
        (f"{SMALL} --batches 0", ["--batches"]),
        (f"{SMALL} --batches {10**30}", ["too large"]),
        (f"{SMALL} --io-tiles 4", ["--io-tiles", "3"]),
        (f"{SMALL} --strategy overlap-loops", ["--io-tiles"]),
        (f"{SMALL} --ipus 2 --cuts 1,2", ["--cuts"]),
        (f"{SMALL} --timing-only --outputs y.npz", ["--outputs"]),
        (f"{SMALL} --backend interp --profile p", ["--profile"]),
        (f"{SMALL} --vcd w.vcd --vcd-tiles 3", ["FIRST:END"]),
        (f"{SMALL} --outputs layer.onnx", ["is being read"]),
        (f"{SMALL} --outputs layer.onnx/y.npz", ["layer.onnx"]),
        (f"{SMALL} --outputs /dev/full", ["/dev/full", "No space"]),
        (f"{SMALL} --outputs y.npy", ["y.npy", "FILE.npz"]),
        (f"{SMALL} --profile run1/profile.pop", ["give 'run1'"]),
        (f"{SMALL} --vcd p/profile.pop --profile p", ["two results"]),
        (f"{SMALL} --inputs a.npz --inputs b.npz", ["takes one file"]),
        (f"{SMALL} --batches 1e3", ["--batches", "1e3"]),
        (f"{SMALL} --ipus 3 --cuts 1:2", ["--cuts", "1:2"]),
        (f"{SMALL} --set tile.count=8", ["tiles", "tile.count"]),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(command, layer, arguments, words):
    outcome = command("run", layer, "--json", arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert all(word in outcome.err for word in words), outcome.err


def test_an_empty_argument_does_not_stand_for_the_default(capfd, layer):
    with pytest.raises(SystemExit, match="2"):
        execute(["run", str(layer), *SMALL.split(), "--target", ""])
    assert "after --target is empty" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("redirection", "status"), [(">&-", 0), ("2>&-", 0), ("> /dev/full", 2), ("> /dev/full 2>&1", 2)]
)
def test_the_exit_status_holds_when_a_stream_is_closed_or_full(layer, redirection, status):
    line = f'"$0" -m tilestep run layer.onnx {SMALL} --json {redirection}'
    ended = subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, text=True)
    assert ended.returncode == status
    assert "Traceback" not in ended.stdout + ended.stderr


def test_a_narrow_terminal_loses_the_bars_and_not_the_names(command, layer, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert "Host IO" in command("run", layer, SMALL).out


def test_unknown_operators_are_all_listed(command, model):
    onnx.save(model("g (float[1] x) => (float[1] y) { t = Frobnicate(x) y = Defenestrate(t) }"), "odd.onnx")
    outcome = command("run odd.onnx")
    assert outcome.status == 2
    assert "Frobnicate" in outcome.err
    assert "Defenestrate" in outcome.err


def test_a_model_that_does_not_fit_still_gets_its_profile(command, layer):
    assert command("run", layer, "--dim rows=4000000 --tiles 4 --profile p").status == 2
    assert command("report p --json").json()["max_tile_bytes"] > 638976


def test_a_json_run_imports_no_heavy_package(layer):
    arguments = ["-X", "importtime", "-m", "tilestep", "run", layer, "--json", *SMALL.split()]
    imports = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stderr
    assert not {line.split("|")[-1].strip() for line in imports.splitlines()} & {"onnx", "dask", "plotly"}


def test_the_demo_checks_compares_and_reports(command):
    outcome = command("demo")
    assert outcome.status == 0, outcome.err
    assert "values agree" in outcome.out
    rows = [
        line.split() for line in outcome.out.partition("What would help")[0].splitlines() if line.rstrip().endswith("%")
    ]
    cycles = [int(row[-4].replace(",", "")) for row in rows]
    assert cycles[3] < cycles[2] < min(cycles[:2])
    assert Path("tilestep-demo.html").stat().st_size > 0


def test_a_memory_proportion_is_a_share_of_a_tile(command, layer):
    assert command("run", layer, SMALL, "--memory-proportion 0.25").status == 0
    for bad, reason in (("0", "above 0 and at most 1"), ("nan", "above 0 and at most 1"), ("most", "a number")):
        assert reason in command("run", layer, SMALL, "--memory-proportion", bad).err
