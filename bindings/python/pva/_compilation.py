"""All that is known of a program before it runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pva._memory import IPU, LoweredVariables, MemoryMap, Tile, Variable
from pva._programs import ComputeSet, Program, programs_by_step, root_program
from pva._target import Target
from tilestep.profile._recording import Recording


@dataclass(frozen=True)
class Graph:
    """Counts for one replica."""

    numComputeSets: int
    numVertices: int
    numVars: int


@dataclass(frozen=True)
class NotAlwaysLiveMemory:
    variables: list[Variable]

    @property
    def bytes(self) -> int:
        return sum(variable.size for variable in self.variables)


class Lifetimes:
    """Finds the variables that are live at a step, but not at all steps."""

    def __init__(self, memory: MemoryMap) -> None:
        self._variables = memory.variables
        buffers = memory.recording.buffers
        ranges = [(index, buffer.ipu, *steps) for index, buffer in enumerate(buffers) for steps in buffer.live]
        self._buffer, self._ipu, self._start, self._end = np.array(ranges, np.int64).reshape(-1, 4).T

    def at(self, position: int, ipu: int | None = None) -> NotAlwaysLiveMemory:
        live = (self._start <= position) & (position < self._end)
        if ipu is not None:
            live &= self._ipu == ipu
        return NotAlwaysLiveMemory([self._variables[index] for index in np.unique(self._buffer[live])])


class LivenessProgramStep:
    def __init__(self, program: Program, lifetimes: Lifetimes, position: int) -> None:
        self.program = program
        self._lifetimes = lifetimes
        self._position = position

    @property
    def notAlwaysLiveMemory(self) -> NotAlwaysLiveMemory:
        return self._lifetimes.at(self._position)

    def notAlwaysLiveMemoryForIpu(self, ipu: int) -> NotAlwaysLiveMemory:
        return self._lifetimes.at(self._position, ipu)


class CompilationReport:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._memory = MemoryMap(recording)
        self.target = Target(recording.machine)

    @cached_property
    def _by_step(self) -> list[Program]:
        return programs_by_step(self._recording)

    @cached_property
    def programs(self) -> list[Program]:
        return [root_program(self._recording, self._by_step), *self._by_step]

    @cached_property
    def computeSets(self) -> list[ComputeSet]:
        return [program.computeset for program in self._by_step if program.type is Program.Type.OnTileExecute]

    @cached_property
    def graph(self) -> Graph:
        vertices = sum(int(counts.sum()) for counts in self._memory.vertex_counts.values())
        return Graph(len(self.computeSets), vertices, len(self._recording.buffers))

    @cached_property
    def tiles(self) -> list[Tile]:
        return [Tile(self._memory, tile) for tile in range(self.target.numTiles)]

    @cached_property
    def ipus(self) -> list[IPU]:
        each = self.target.tilesPerIpu
        firsts = range(0, self.target.numTiles, each)
        return [IPU(self.tiles[first : first + each], self.target.architecture) for first in firsts]

    @cached_property
    def alwaysLiveVariables(self) -> list[Variable]:
        return self._memory.always_live(self._memory.variables)

    def alwaysLiveVariablesForTile(self, tile: int) -> list[Variable]:
        return self._memory.always_live(self._memory.variables_on(tile))

    @cached_property
    def livenessProgramSteps(self) -> list[LivenessProgramStep]:
        lifetimes = Lifetimes(self._memory)
        steps = self._recording.program.liveness
        return [LivenessProgramStep(self._by_step[step], lifetimes, position) for position, step in enumerate(steps)]

    @cached_property
    def loweredVariables(self) -> LoweredVariables:
        return LoweredVariables(self._memory)
