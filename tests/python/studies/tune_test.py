from pathlib import Path

import pytest

import tilestep
from tilestep.studies._search import Choice, Search, Trial, io_tile_ladder

STRATEGIES = ["just-in-time", "overlap-inner-loop", "overlap-loops"]


def test_the_ladder_goes_up_to_half_of_the_tiles():
    assert io_tile_ladder(50) == [0, 1, 2, 3, 4, 6, 8, 12, 16, 24]
    assert io_tile_ladder(1) == [0]


def test_the_search_leaves_a_poor_cut_and_a_start_that_does_not_fit():
    work = [9, 1, 1, 1, 1, 1, 1, 1, 2, 9]

    def measure(choice):
        cuts = choice.cuts or (3, 6)
        if choice.io_tiles < 96:
            return Trial((1, 1000 - choice.io_tiles), cuts, len(work))
        stages = [choice.io_tiles * sum(work[a:b]) for a, b in zip((0, *cuts), (*cuts, None), strict=True)]
        return Trial((0, max(stages) - (choice.strategy == "overlap-loops")), cuts, len(work), stages)

    assert Search(measure, io_tile_ladder(256), STRATEGIES).run() == Choice(96, "overlap-loops", (1, 9))


@pytest.mark.parametrize(
    ("rows", "widths", "options", "cuts"),
    [
        (64, [64, 512, 512, 16], {"tiles": 256, "batches": 4, "inner_batches": 4}, [[]]),
        (128, [128, 128, 128], {"tiles": 128, "batches": 16}, [[]]),
        (64, [64, 256, 128, 16], {"tiles": 16, "batches": 32, "ipus": 2}, [[cut] for cut in range(1, 6)]),
    ],
)
def test_tune_is_near_the_best_of_an_exhaustive_sweep(perceptron, command, measured, rows, widths, options, cuts):
    model = perceptron(rows, widths)
    fixed = "".join(f"{name} = {value}\n" for name, value in options.items())
    io_tiles = sorted({*io_tile_ladder(options["tiles"]), *range(0, options["tiles"] // 2, 16)})
    axes = f"io_tiles = {io_tiles}\nstrategy = {STRATEGIES}\ncuts = {cuts}"
    pipeline = "ipus" in options
    Path("all.toml").write_text(
        f'model = "{model.name}"\n[run]\n{fixed}pipeline = {str(pipeline).lower()}\n[axes]\n{axes}'
    )
    exhaustive = tilestep.sweep("all.toml")

    flags = (
        " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items()) + " --pipeline" * pipeline
    )
    tuned = command("tune", model, flags, "--json --timing-only").json()
    assert tuned["cycles"] <= 1.02 * exhaustive.best["cycles"]
    assert tuned["evaluations"] < len(exhaustive) / 4
    assert command("run", model, flags, tuned["options"], "--json --timing-only").json()["cycles"] == tuned["cycles"]


def test_the_winner_is_checked_and_its_options_come_last(layer, command):
    arguments = "tune layer.onnx --dim rows=64 --tiles 8 --batches 100 --io-tiles 2 --strategy overlap-loops"
    outcome = command(arguments, "--profile best")
    assert outcome.status == 0
    assert "values agree" in outcome.out
    assert outcome.out.endswith("Use: --io-tiles 2 --strategy overlap-loops\n")
    tuned = command(arguments, "--json").json()
    assert (tuned["agrees"], tuned["evaluations"], tuned["cycles"]) == (True, 1, tilestep.Profile("best").cycles)


def test_a_winner_with_wrong_values_is_not_recommended(layer, command, monkeypatch):
    check = tilestep.check
    wrong = {"y": [[100.0, 100.0]]}
    monkeypatch.setattr("tilestep._check.check", lambda *arguments, **_: check(*arguments, against=wrong))
    outcome = command("tune layer.onnx --dim rows=1 --tiles 4")
    assert outcome.status == 1
    assert "Use:" not in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "rows"),
        ("--dim rows=512 --set tile.memory_bytes=4400", "choices that were tried fits"),
        ("--dim rows=4 --strategy overlap-loop", "did you mean 'overlap-loops'"),
        ("--dim rows=4 --strategy overlap-loops --io-tiles 0", "needs --io-tiles"),
        ("--dim rows=4 --io-tiles 2,many", "expected a whole number"),
    ],
)
def test_what_cannot_be_tuned_is_refused(layer, command, arguments, message):
    outcome = command("tune layer.onnx --tiles 4", arguments)
    assert outcome.status == 2
    assert message in outcome.err


def test_without_host_io_the_winner_is_given_unchecked(command, layer):
    answer = command("tune", layer, "--tiles 4 --dim rows=2 --no-host-io --json").json()
    assert (answer["io_tiles"], answer["agrees"]) == (0, None)


def test_tune_splits_the_layers_where_a_cut_would_leave_one_ipu_idle(perceptron, command):
    flags = perceptron(8, [256, 1024, 256]), "--tiles 8 --ipus 2 --json"
    tuned = command("tune", *flags, "--io-tiles 0").json()
    assert (tuned["ipus"], tuned["tensor_parallel"], tuned["agrees"]) == (1, 2, True)
    assert command("run", *flags, tuned["options"]).json()["cycles"] == tuned["cycles"]
    assert command("tune", *flags, "--io-tiles 0 --tensor-parallel 1").json()["cycles"] > tuned["cycles"]


@pytest.mark.parametrize("start", ["", "--dim rows=100000"])
def test_the_largest_size_fits_and_the_next_does_not(layer, command, start):
    machine = "layer.onnx --tiles 2 --set tile.memory_bytes=20000 --timing-only --json"
    tuned = command("tune", machine, start, "--io-tiles 0 --largest rows").json()
    assert command("run", machine, tuned["options"]).status == 0
    assert command("run", machine, f"--dim rows={tuned['largest']['rows'] + 1}").status == 2


def test_the_fewest_ipus(perceptron, command):
    """Each IPU has room for two of the five weights of 256 KiB."""
    flags = perceptron(1, [256] * 6), "--tiles 4 --set tile.memory_bytes=170000 --timing-only"
    outcome = command("tune", *flags, "--io-tiles 0 --fewest-ipus")
    assert "It fits on 3 IPUs" in outcome.out
    assert outcome.out.splitlines()[-1].startswith("Use: --ipus 3 ")
