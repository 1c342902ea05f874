"""Runs, and the steps that they executed."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pva._programs import Program
from tilestep.profile._recording import Integers, Recording


class Interval(NamedTuple):
    """One tile group's time in a step, on the clock of the whole report."""

    ipu: int
    on_io_tiles: bool
    start: int
    end: int


@dataclass(frozen=True)
class CyclesInfo:
    min: int
    max: int
    average: float

    @staticmethod
    def _of(cycles: Integers) -> CyclesInfo:
        return CyclesInfo(int(cycles.min()), int(cycles.max()), float(cycles.mean()))


@dataclass(frozen=True)
class CycleRange:
    cyclesFrom: CyclesInfo
    cyclesTo: CyclesInfo


class ExecutionIpu:
    """One IPU's part in an executed step."""

    def __init__(self, step: ExecutionStep, ipu: int) -> None:
        self._recording = recording = step.program._recording
        self._intervals = [interval for interval in step._intervals if interval.ipu == ipu]
        parts = [part for part in step.program._step.parts if part.ipu == ipu % recording.machine.ipus_per_replica]
        self._tables = {part.on_io_tiles: part.cycles_by_tile for part in parts}
        self._start = min(interval.start for interval in self._intervals or step._intervals)
        self.cycles = max((interval.end for interval in self._intervals), default=self._start) - self._start
        self.dataIn = sum(part.bytes_in for part in parts) if self._intervals else 0
        self.dataOut = sum(part.bytes_out for part in parts) if self._intervals else 0

    def _by_tile(self) -> tuple[Integers, Integers]:
        """When each tile started, and for how long it was busy."""
        starts = np.full(self._recording.machine.tiles_per_ipu, self._start, np.int64)
        busy = np.zeros_like(starts)
        for interval in self._intervals:
            tiles, length = self._recording.tiles_of(interval.on_io_tiles), interval.end - interval.start
            table = self._tables.get(interval.on_io_tiles, -1)
            starts[tiles] = interval.start
            busy[tiles] = length if table < 0 else self._recording.by_tile(table)[tiles]
        return starts, busy

    def _range(self, only_active: bool) -> CycleRange:
        starts, busy = self._by_tile()
        tiles = busy > 0 if only_active and busy.any() else np.full(len(busy), True)
        ends = CyclesInfo._of((starts + busy)[tiles])
        # A step is over when its barrier lets go, which may be after its last tile is done.
        return CycleRange(CyclesInfo._of(starts[tiles]), CyclesInfo(ends.min, self._start + self.cycles, ends.average))

    @cached_property
    def activeCycles(self) -> CycleRange:
        return self._range(only_active=True)

    @cached_property
    def allCycles(self) -> CycleRange:
        return self._range(only_active=False)

    @property
    def tileBalance(self) -> float:
        _, busy = self._by_tile()
        return _balance(busy)

    @property
    def activeTileBalance(self) -> float:
        _, busy = self._by_tile()
        return _balance(busy[busy > 0])


def _balance(cycles: Integers) -> float:
    return float(cycles.mean() / cycles.max()) if cycles.any() else 0.0


@dataclass(frozen=True)
class ExecutedComputeSet:
    name: str
    cyclesByTile: list[int]


class ExecutionStep:
    """One execution of a program, on all the IPUs and replicas that take part in it."""

    def __init__(self, program: Program, intervals: list[Interval]) -> None:
        self.program = program
        self._intervals = intervals

    @cached_property
    def ipus(self) -> list[ExecutionIpu]:
        machine = self.program._recording.machine
        return [ExecutionIpu(self, ipu) for ipu in range(machine.replicas * machine.ipus_per_replica)]

    @property
    def cyclesByTile(self) -> list[int]:
        return [cycles for ipu in self.ipus for cycles in ipu._by_tile()[1].tolist()]

    @property
    def computeSets(self) -> list[ExecutedComputeSet]:
        is_compute = self.program.type is Program.Type.OnTileExecute
        return [ExecutedComputeSet(self.program.name, self.cyclesByTile)] if is_compute else []


@dataclass(frozen=True)
class Period:
    start: float
    end: float


class Run:
    def __init__(self, recording: Recording, by_step: list[Program], index: int, start: int) -> None:
        self._recording = recording
        self._by_step = by_step
        self._index = index
        self.name = recording.runs[index].name
        self.cycles = Period(start, start + recording.runs[index].cycles)
        per_microsecond = recording.machine.clock_hz / 1e6
        self.microseconds = Period(self.cycles.start / per_microsecond, self.cycles.end / per_microsecond)

    @cached_property
    def steps(self) -> list[ExecutionStep]:
        """In the order in which they start. The nth time that each tile group runs a step is one execution of it."""
        offset = int(self.cycles.start)
        times_run: Counter[tuple[int, int]] = Counter()
        executions: dict[tuple[int, int], list[Interval]] = defaultdict(list)
        for step, group, start, end in self._recording.events(self._index).tolist():
            interval = Interval(group // 2, group % 2 == 1, offset + start, offset + end)
            executions[step, times_run[step, group]].append(interval)
            times_run[step, group] += 1
        steps = [ExecutionStep(self._by_step[step], intervals) for (step, _), intervals in executions.items()]
        return sorted(steps, key=lambda step: min(interval.start for interval in step._intervals))


@dataclass(frozen=True)
class TotalCycles:
    total: int


class ExecutionReport:
    """The runs lie end to end on one clock."""

    def __init__(self, recording: Recording, by_step: list[Program]) -> None:
        self.runs: list[Run] = []
        cycles = 0
        for index, run in enumerate(recording.runs):
            self.runs.append(Run(recording, by_step, index, cycles))
            cycles += run.cycles
        self.totalCycles = TotalCycles(cycles)
        self.blocks: list[object] = []  # Neither PopART nor PopXL marks any.

    @cached_property
    def steps(self) -> list[ExecutionStep]:
        return [step for run in self.runs for step in run.steps]
