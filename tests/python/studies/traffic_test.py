"""Expected cycles are worked out by hand from docs/machine.md."""

import json
import os
from pathlib import Path

import pytest

import tilestep
from tilestep import Error, traffic

BARRIER_AND_LATENCY = 64 + 170  # Within the first row of tiles.
IDEAL_LINKS = {"clock_hz": 1e9, "ipu_link.bytes_per_second": 1e9}


def words_in(pattern, size=400, tiles=16, **keys):
    """The cycles that an exchange spends on words, and its bound."""
    [point] = traffic(pattern, [size], tiles=tiles, set={k.replace("__", "."): v for k, v in keys.items()}).points
    return point.cycles - BARRIER_AND_LATENCY, point.bound_cycles


@pytest.mark.parametrize(
    ("pattern", "cycles"), [("all-to-all", 1500), ("transpose", 100), ("gather", 1500), ("multicast", 50)]
)
def test_a_pattern_takes_what_its_busiest_port_does(pattern, cycles):
    assert words_in(pattern) == (cycles, cycles)


def test_a_tile_inside_the_grid_hears_four_neighbours():
    assert words_in("halo")[1] == 400


def test_multicast_and_pairing_can_be_switched_off():
    assert words_in("multicast", exchange__pairing=False)[0] == 100
    assert words_in("multicast", exchange__multicast=False)[0] == 1600


def test_the_paired_rate_follows_the_width_of_the_bus():
    assert words_in("multicast", exchange__bytes_per_cycle=8)[0] == 25


def test_the_schedules_differ_in_kind():
    # Tile 2 hears 100 words and then 10, and tile 3 hears 10 and then 100, from four senders.
    uneven = [(0, 2, 400), (1, 2, 40), (5, 3, 400), (4, 3, 40)]
    assert words_in(uneven, 1, exchange__schedule="greedy")[0] == 110
    assert words_in(uneven, 1, exchange__schedule="lock-step")[0] == 200
    # In order, the second listener must wait for the sender that both start with.
    shared = [(0, 2), (1, 2), (0, 3), (1, 3)]
    assert words_in(shared, exchange__schedule="greedy")[0] == 200
    assert words_in(shared, exchange__schedule="in-order")[0] == 300
    with pytest.raises(Error, match="lock-step"):
        words_in(shared, exchange__schedule="lockstep")


def test_messages_cross_links_and_tick_alike():
    messages = [(0, [4, 5, 6], 1024), (1, 7, 512)]
    for clocked in (False, True):
        [point] = traffic(messages, tiles=4, ipus=2, set=IDEAL_LINKS, clocked=clocked).points
        assert point.cycles == 600 + 1536 + 413
        assert point.bytes_per_second == pytest.approx((3 * 1024 + 512) / point.seconds)


def test_a_collective_is_bounded_by_the_links_of_a_member():
    results = traffic("all-reduce", [2**10, 2**22], replicas=4, set=IDEAL_LINKS | {"ipu_link.topology": "switch"})
    small, large = results.points
    assert large.bound_cycles == 2 * 3 / 4 * 2**22
    assert 1 < large.cycles / large.bound_cycles < 1.02
    assert results.latency_seconds == small.seconds
    assert results.profile.cycles == large.cycles


@pytest.mark.parametrize("pattern", ["all-reduce", "all-gather"])
@pytest.mark.parametrize(("replicas", "topology"), [(6, "ladder"), (16, "torus"), (16, "switch")])
def test_auto_is_within_a_tenth_of_the_best_algorithm(pattern, replicas, topology):
    def cycles(algorithm):
        keys = {"collective.algorithm": algorithm, "ipu_link.topology": topology}
        return [p.cycles for p in traffic(pattern, [300, 2**15, 2**21], replicas=replicas, tiles=256, set=keys).points]

    each = map(cycles, ["ring", "opposed-rings", "meet-in-middle", "halving-doubling", "broadcast"])
    for chosen, *others in zip(cycles("auto"), *each, strict=True):
        assert chosen < 1.1 * min(others)


def test_the_command_prints_plots_and_profiles(command):
    outcome = command("traffic all-gather --replicas 4 --sizes 1K:16KiB,3M --plot plot.html --profile out")
    assert outcome.status == 0
    assert [line.split()[0] for line in outcome.out.splitlines()[2:6]] == ["1.0", "4.0", "16.0", "3.0"]
    assert "all-gather on mk2, 4 replicas" in Path("plot.html").read_text()
    points = json.loads(command("traffic all-gather --replicas 4 --sizes 3M --json").out)["points"]
    assert tilestep.Profile("out").cycles == points[0]["cycles"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_a_spreadsheet_saves_it(command, encoding):
    Path("mine.csv").write_text('Bytes, From, To\r\n400,0,"2 3"\r\n,,\r\n800.0,6,4\r\n', encoding, newline="")
    [point] = json.loads(command("traffic mine.csv --tiles 8 --json").out)["points"]
    assert point["cycles"] == BARRIER_AND_LATENCY + 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from;to\n0;1\n", "must start with the line from,to,bytes"),
        ("from,to,size\n0,1,4\n", "size"),
        ("from,to\n0,1\n0,8\n", "mine.csv:3: 'to', a tile of the --ipus IPUs, must be a whole number from 0 to 7"),
        ("from,to,bytes\n0,1,\n", "mine.csv:2: 'bytes' must be"),
        ("from,to\n0,1,2\n", "has 3 cells"),
        ("from,to\n", "has no messages"),
    ],
)
def test_a_faulty_file_names_its_line(command, text, message):
    Path("mine.csv").write_text(text)
    outcome = command("traffic mine.csv --tiles 8")
    assert (outcome.status, message in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("allreduce", "all-reduce"),
        ("missing.csv", "no file of messages"),
        ("halo --sizes 1M", "does not fit"),
        ("halo --sizes 0", "--sizes"),
        ("halo --replicas 2", "within one replica"),
        ("all-reduce --ipus 2", "--replicas"),
        ("all-to-all --ipus 4", "more than the 16,777,216 messages"),
    ],
)
def test_bad_arguments_are_refused(command, arguments, message):
    outcome = command(f"traffic {arguments}")
    assert (outcome.status, message in outcome.err) == (2, True)


def test_a_study_sweeps_it(tmp_path, measured):
    (tmp_path / "study.toml").write_text(
        'traffic = "multicast"\n[run]\ntiles = 16\n[axes]\nsize = [400, 800]\n"exchange.pairing" = [true, false]\n'
    )
    cycles = [row["cycles"] - BARRIER_AND_LATENCY for row in tilestep.sweep(tmp_path / "study.toml", out="out")]
    assert cycles == [50, 100, 100, 200]
    [row] = tilestep.sweep(lambda size: traffic("multicast", [size]), {"size": [400], "tile.count": [16]})
    assert row["cycles"] == BARRIER_AND_LATENCY + 50


def test_a_library_adds_an_algorithm_and_a_schedule():
    build = Path(os.environ.get("TILESTEP_BUILD", Path(__file__).parents[3] / "build"))
    tilestep.load_modules(build / "bindings/cpp/package/libexample_modules.so")
    quartered, halved = (
        traffic("all-reduce", [256], set={"collective.algorithm": name}).points[0]
        for name in ("quartering", "halving-doubling")
    )
    assert quartered.algorithm == "quartering"
    assert quartered.cycles < halved.cycles
    assert words_in([(0, 2), (1, 2), (0, 3), (1, 3)], exchange__schedule="longest-first")[0] == 300
