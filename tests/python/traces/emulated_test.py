"""What the emulator records must agree with itself, whichever way it is read."""

import itertools
import runpy

import pytest

import pva
from manual import ROOT
from tilestep import Profile, Session
from tilestep.profile._findings import findings

RUNNING = ["plain", "just_in_time", "overlapped", "pipelined"]


def intervals(report, program_type):
    ranges = [step.ipus[0].activeCycles for step in report.execution.steps if step.program.type == program_type]
    return [(cycles.cyclesFrom.max, cycles.cyclesTo.max) for cycles in ranges]


@pytest.mark.parametrize("case", RUNNING)
def test_overlap_equals_the_one_computed_through_pva(emulated, case):
    report = pva.openReport(emulated(case))
    computes, copies = (intervals(report, pva.Program.Type[name]) for name in ("OnTileExecute", "StreamCopyMid"))
    both = sum(max(min(a[1], b[1]) - max(a[0], b[0]), 0) for a in computes for b in copies)
    smaller = min(sum(end - start for start, end in spans) for spans in (computes, copies))
    assert Profile(emulated(case)).overlap == both / smaller
    if case != "just_in_time":
        assert (both > 0) == (case != "plain")


@pytest.mark.parametrize("case", RUNNING)
def test_parts_add_up_and_no_bound_is_beaten(emulated, case):
    figures = Profile(emulated(case)).figures()
    host, parts = figures["host_time"], figures["breakdown"].values()
    assert sum(parts) == figures["cycles"] >= max(figures["lower_bounds"].values())
    assert host["hidden"] + sum(host["exposed"].values()) == host["cycles"]
    assert min(*parts, *host["exposed"].values()) >= 0


@pytest.mark.parametrize("case", ["plain", "pipelined", "too_large"])
def test_liveness_peaks_at_each_tiles_memory(emulated, case):
    compilation = pva.openReport(emulated(case)).compilation
    for tile in compilation.tiles[::7]:
        live = [0] * len(compilation.livenessProgramSteps)
        for variable in compilation.loweredVariables.forTile(tile.tileId):
            for steps in variable.equivalenceClass.steps:
                for position in range(steps.start, steps.end):
                    live[position] += variable.bytes
        total = tile.memory.total
        assert max(live) <= total.excludingGaps <= total.includingGaps
        # Liveness has a called graph only at its first call, and a later call may find more tensors live.
        assert max(live) == total.excludingGaps or case == "pipelined"


def test_finds_the_ipu_that_has_two_of_three_equal_layers(emulated):
    profile = Profile(emulated("pipelined"))
    work = profile.figures()["work_by_ipu"]
    [finding] = [finding for finding in findings(profile._recording.summary()) if "times the work" in finding.headline]
    assert work[finding.place["ipu"]] > 1.5 * min(work)


@pytest.fixture(scope="module")
def link_bound():
    convnet = runpy.run_path(ROOT / "examples/exchange_study/make_model.py")["convnet"]()
    overlapped = {"io_tiles": 32, "strategy": "overlap-inner-loop", "batches": 8}
    session = Session(convnet, **overlapped, ipus=2, cuts=[2], pipeline=True, replicas=2, timing_only=True)
    session.run()
    return session


def test_a_link_exchange_is_not_charged_to_the_hand_over_beside_it(link_bound):
    assert link_bound.figures()["top_operations"][0]["type"] == "IpuCopy"


def test_copies_that_hide_behind_link_exchanges_are_not_said_to_run_beside_compute(link_bound):
    figures = link_bound.figures()
    assert figures["overlap"] < 0.5 < figures["host_time"]["hidden_share"]
    assert not any("Most compute" in finding.detail for finding in findings(link_bound._summary()))


def test_code_follows_a_tiles_tensors_and_has_its_categories(emulated):
    report = pva.openReport(emulated("plain")).compilation
    memory = report.tiles[0].memory
    assert memory.category.stack.total == 6 * 528
    assert memory.category.vertexCode.total == sum(vertex.codeBytes for vertex in memory.vertices) > 0
    parts = ("vertexCode", "vertexInstanceState", "controlCode", "internalExchangeCode", "hostExchangeCode")
    sizes = [getattr(memory.category, name).total for name in parts]
    assert min(sizes) > 0
    lowered = report.loweredVariables.forTile(0)
    end_of_tensors = max(part.offset + part.bytes for part in lowered if part.hasUnloweredVar)
    code = sorted((part.offset, part.bytes) for part in lowered if not part.hasUnloweredVar and part.name != "stacks")
    assert end_of_tensors <= code[0][0] == memory.total.includingGaps - sum(sizes)
    assert all(start + size == following for (start, size), (following, _) in itertools.pairwise(code))
