"""What the reports conclude from their figures, in the terminal and as JSON."""

import collections
import contextlib
import re

import numpy as np
import pytest

import tilestep
from deployment.random_model import RandomModel
from deployment.support import model, noise
from tilestep import Profile, Session
from traces.conftest import perceptron

SMALL = {"tiles": 16, "timing_only": True}
# Each differs from the default. Some need another beside them.
OPTIONS = [
    {"seed": 5},
    {"batches": 3},
    {"inner_batches": 2},
    {"replicas": 2},
    {"precision": "float16"},
    {"keep_float32": ["Tanh"], "precision": "float8"},
    {"no_host_io": True},
    {"rearrange_inputs_on_host": True},
    {"target": "bow"},
    {"ipus": 2},
    {"ipus": 2, "cuts": [1]},
    {"ipus": 2, "pipeline": True},
    {"tensor_parallel": 2},
    {"stream_weights": True},
    {"io_tiles": 2},
    {"io_tiles": 2, "strategy": "overlap-loops"},
    {"partials": "half"},
    {"memory_proportion": 0.5},
    {"no_outlining": True},
    {"stochastic_rounding": True},
]


def profiled(proto, folder, **options):
    with contextlib.suppress(tilestep.OutOfMemory):
        Session(proto, profile=folder, **SMALL | options).run()
    return folder / "profile.pop"


def words(outcome):
    return " ".join(outcome.out.split())


def test_host_time_is_that_of_the_ipu_which_exposes_most(command, tmp_path):
    spreading = model(
        "(float[4,8] x) => (float[4096,4,8] y) { a = MatMul(x, w) b = MatMul(a, w2) y = Expand(b, shape) }",
        w=noise(8, 8),
        w2=noise(8, 8),
        shape=[4096, 4, 8],
    )
    overlapped = {"io_tiles": 8, "strategy": "overlap-inner-loop", "batches": 8}
    path = profiled(spreading, tmp_path, ipus=2, cuts=[1], pipeline=True, tiles=256, **overlapped)
    figures = Profile(path).figures()
    first, last = (ipu["host_time"] for ipu in figures["ipus"])
    assert figures["host_time"] == last | {"ipu": 1}
    assert sum(last["exposed"].values()) > figures["cycles"] / 2 > first["cycles"]
    text = words(command("report", path))
    assert "IPU 1's host time" in text
    assert "strategy" not in text
    assert "Use IO tiles" not in text


@pytest.mark.parametrize("seed", range(20))
def test_every_option_that_differs_is_listed(command, tmp_path, seed):
    proto, extra = RandomModel(seed).proto(), OPTIONS[seed]
    plain, changed = profiled(proto, tmp_path / "a"), profiled(proto, tmp_path / "b", **extra)
    listed = set(command("report", plain, changed, "--json").json()["settings_that_differ"])
    assert listed >= set(extra) if "target" in extra else listed == set(extra)
    assert all(name in command("report", plain, changed).out for name in extra)


def test_a_faster_clock_is_faster_though_it_takes_more_cycles(command, tmp_path):
    slow, fast = (profiled(perceptron(), tmp_path / str(hz), set={"clock_hz": hz}) for hz in (1e9, 2e9))
    comparison = command("report", slow, fast, "--json").json()
    totals = {row["name"]: row["after"] / row["before"] for row in comparison["differences"]["totals"] if row["before"]}
    assert totals["Time"] < 1 < totals["Cycles"]
    assert comparison["settings_that_differ"] == {"clock_hz": ["1000000000", "2000000000"]}
    assert "The clocks differ" in words(command("report", slow, fast))


def test_a_run_that_did_not_fit_saves_nothing(command, emulated):
    outcome = command("report", emulated("plain"), emulated("too_large"))
    assert "does not fit" in words(outcome)
    assert "%" not in outcome.out


def test_profiles_in_folders_of_one_name_are_told_apart(command, tmp_path):
    paths = [profiled(perceptron(), tmp_path / side / "profile") for side in ("monday", "tuesday")]
    assert re.search("monday.*tuesday", words(command("report", *paths)))


@pytest.mark.parametrize("seed", range(12))
def test_the_totals_by_type_are_the_ops_own(tmp_path, seed):
    generated = RandomModel(seed)
    path = profiled(generated.proto(), tmp_path, **OPTIONS[-seed], train=generated.result if seed % 2 else None)
    summary, by_hand = Profile(path)._recording.summary(), collections.Counter()
    for cost in summary.operations:
        by_hand[cost.operation.type.split("::")[-1] or "(no op)"] += cost.cycles
    assert {row["type"]: row["cycles"] for row in Profile(path).figures()["operation_types"]} == by_hand


def test_waiting_for_a_link_belongs_to_the_collective(tmp_path):
    path = profiled(perceptron(), tmp_path, train="h3", replicas=4, no_host_io=True)
    figures = Profile(path).figures()
    assert sum(row["cycles"] for row in figures["operation_types"]) == pytest.approx(figures["cycles"], rel=0.01)
    phases = {cost.operation.phase for cost in Profile(path)._recording.summary().operations}
    assert {"forward", "backward", "update"} <= phases
    assert "recompute" not in phases


def test_merged_stores_share_their_cycles_by_size(tmp_path):
    graph = "(float[64,64] x) => (float[64,64] large, float[64,1] small) { large = Relu(x) small = ReduceMax(x, one) }"
    two = model(graph, one=[1])
    stores = {
        op["name"]: op for op in Profile(profiled(two, tmp_path)).figures()["top_operations"] if "Store" in op["type"]
    }
    assert (stores["large"]["bytes"], stores["small"]["bytes"]) == (64 * 64 * 4, 64 * 4)
    assert stores["large"]["cycles"] > 10 * stores["small"]["cycles"] > 0


def test_repeated_layers_are_added_up(emulated):
    figures = Profile(emulated("plain")).figures()
    products = [op["cycles"] for op in figures["top_operations"] if op["name"].endswith("matmul")]
    assert figures["repeated_layers"] == [{"name": "layer*", "repeats": 3, "cycles": sum(products)}]
    assert figures["batches_per_second"] == pytest.approx(2 * 5 / figures["seconds"])


@pytest.mark.parametrize(
    ("slowed", "resource"),
    [
        ({"host_link.bytes_per_second": 1e7}, "host link"),
        (
            {"host_link.bytes_per_second": 1e12, "exchange.bytes_per_cycle": 64, "amp.float32_macs_per_cycle": 8},
            "matrix rate",
        ),
        ({"ipu_link.bytes_per_second": 1e7}, "IPU links"),
    ],
)
def test_what_would_help_most_is_what_is_slowest(slowed, resource, tmp_path):
    first, *others = Session(perceptron(), ipus=2, set=slowed, **SMALL).what_would_help()
    assert first["resource"] == resource
    assert 0.2 < first["saved"] <= 0.5
    doubled = Session(perceptron(), ipus=2, set=slowed | first["set"], profile=tmp_path, **SMALL)
    doubled.run()
    assert doubled.profile().seconds == first["seconds"]
    assert np.all(np.diff([gain["seconds"] for gain in (first, *others)]) >= 0)


def test_the_command_says_what_would_help(command, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(perceptron().SerializeToString())
    asked = ("run", path, "--tiles 16 --set host_link.bytes_per_second=1e7 --what-would-help")
    assert command(*asked, "--json").json()["what_would_help"][0]["resource"] == "host link"
    assert re.search(r"What would help.* saved host link", words(command(*asked)))
