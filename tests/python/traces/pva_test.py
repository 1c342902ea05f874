import json
import os

import pytest

import pva
from pva._settings import ProfileSettings, profile_settings
from tilestep import Error
from traces import handmade


@pytest.fixture
def report(toy):
    return pva.openReport(str(toy))


def sizes(variables):
    return {variable.name: variable.size for variable in variables}


def test_target_and_tiles_cover_every_replica(tmp_path):
    compilation = pva.openReport(handmade.write(tmp_path, handmade.toy_program(replicas=2))).compilation
    target = compilation.target
    assert (target.numIPUs, target.numTiles, target.memoryPerReplica, target.totalMemory) == (2, 12, 6000, 12000)
    assert target.architecture == pva.IPU.Architecture.Ipu2
    assert [tile.memory.total.includingGaps for tile in compilation.tiles] == [300, 900, 800, 0, 0, 0] * 2
    assert compilation.ipus[1].tiles[2].memory.total.excludingGaps == 300


def test_tile_memory(report, misfit):
    memory = report.compilation.tiles[1].memory
    assert (memory.alwaysLiveBytes, memory.notAlwaysLiveBytes) == (500, 400)
    assert (memory.category.variable.total, memory.category.vertexCode.total) == (900, 0)
    assert [vertex.type.name for vertex in memory.vertices] == ["Amp"]
    overflowed = pva.openReport(str(misfit)).compilation.tiles[2].memory.overflowed
    assert (overflowed.includingGaps, overflowed.excludingGaps) == (100, 0)


def test_liveness(report):
    compilation = report.compilation
    assert sizes(compilation.alwaysLiveVariables) == {"dense.weight": 800}
    assert sizes(compilation.alwaysLiveVariablesForTile(0)) == {"dense.weight": 300}
    steps = compilation.livenessProgramSteps
    assert [step.notAlwaysLiveMemory.bytes for step in steps] == [0, 0, 0, 700, 700]
    assert sizes(steps[4].notAlwaysLiveMemoryForIpu(0).variables) == {"x": 700}


def test_lowered_variables(report):
    lowered = report.compilation.loweredVariables
    [x] = lowered.forTile(2)
    assert (x.bytes, x.unloweredVar.name) == (300, "x")
    assert [(steps.start, steps.end) for steps in x.equivalenceClass.steps] == [(3, 5)]
    assert x in lowered.allBriefVars
    assert len({part.id for part in lowered.allBriefVars}) == 4
    with pytest.raises(IndexError, match="no tile 6"):
        lowered.forTile(6)


def test_program_tree_and_compute_sets(report):
    root = report.compilation.programs[0]
    assert root.type == pva.Program.Type.OnEveryTileSwitch
    [main] = root.children
    kinds = ["StreamCopyBegin", "StreamCopyMid", "StreamCopyEnd", "DoExchange", "OnTileExecute"]
    assert [program.type.name for program in main.children] == kinds
    assert set(main.children) == {step.program for step in report.execution.steps}
    [compute_set] = report.compilation.computeSets
    assert compute_set.estimatedCyclesByTile == [100, 100, 40, 0, 0, 0]
    assert compute_set.vertices[0].countByTile == [1, 1, 1, 0, 0, 0]


def test_a_visitor_sees_only_what_it_overrides(report):
    class Names(pva.ProgramVisitor):
        def __init__(self):
            self.seen = []
            super().__init__()

        def visitOnTileExecute(self, program):
            self.seen.append(program.computeset.name)

    names = Names()
    for program in report.compilation.programs:
        program.accept(names)
    assert names.seen == ["encoder/dense"]


def test_steps_join_tile_groups_and_runs_share_a_clock(report):
    first, second = report.execution.runs
    assert (len(first.steps), len(second.steps), report.execution.totalCycles.total) == (5, 13, 580)
    assert second.microseconds.start == pytest.approx(0.175)
    assert first.steps[3].cyclesByTile == [0, 20, 20, 0, 10, 10]
    [ipu] = next(step for step in second.steps if step.computeSets).ipus
    assert (ipu.activeCycles.cyclesFrom.max, ipu.activeCycles.cyclesTo.min) == (175 + 75, 175 + 115)
    assert (ipu.cycles, ipu.tileBalance, ipu.activeTileBalance) == (100, 0.4, 0.8)


def test_an_ipu_that_sits_a_step_out_has_an_empty_interval(tmp_path):
    path = handmade.write(tmp_path, handmade.toy_program(replicas=2), handmade.ONE_COPY)
    busy, idle = pva.openReport(path).execution.steps[1].ipus
    assert (busy.cycles, busy.dataIn, idle.cycles, idle.dataIn) == (40, 64, 0, 0)
    assert idle.activeCycles.cyclesFrom.max == idle.activeCycles.cyclesTo.max


def test_operations_own_their_programs_and_variables(report):
    dense, load = pva.OperationAnalysis(report).operations
    assert (dense.name, dense.debugContext.location.lineNumber) == ("encoder/dense", 12)
    assert json.loads(dense.debugContext.json)["api"] == "MatMul"
    assert sizes(dense.vars) == {"dense.weight": 800}
    assert (len(load.programs()), load.firstStepIndex, load.lastStepIndex) == (4, 0, 3)


def test_engine_options_choose_the_folder_and_the_runs(monkeypatch):
    monkeypatch.delenv("POPLAR_ENGINE_OPTIONS", raising=False)
    assert profile_settings({"debug.instrument": "true"}, "training").folder == ""
    options = {"autoReport.all": "true", "autoReport.executionProfileProgramRunCount": "7"}
    assert profile_settings(options, "training") == ProfileSettings(os.path.abspath("training"), 7)
    monkeypatch.setenv(
        "POPLAR_ENGINE_OPTIONS", '{"autoReport.directory": "/out", "autoReport.outputExecutionProfile": "false"}'
    )
    assert profile_settings(options, "fromIr") == ProfileSettings("/out/fromIr", 0)


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ('{"autoReport.directry": "x"}', "autoReport.directory"),
        ('{"autoReport.all": "yes"}', "'true' or 'false'"),
        ('{"autoReport.executionProfileProgramRunCount": "-1"}', "number of runs"),
        ("autoReport.all=true", "not valid JSON"),
        ("[]", "JSON object"),
    ],
)
def test_bad_engine_options_are_refused(monkeypatch, variable, words):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", variable)
    with pytest.raises(Error, match=words):
        profile_settings({}, "inference")
