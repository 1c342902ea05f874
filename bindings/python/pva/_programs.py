"""The static program: its tree of steps, and its compute sets."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from tilestep import _core
from tilestep._core import StepKind
from tilestep.profile._recording import Recording


class ProgramVisitor:
    """Override `visit<Type>(program)` for the types of interest."""

    def visitOnTileExecute(self, program: Program) -> None: ...
    def visitDoExchange(self, program: Program) -> None: ...
    def visitGlobalExchange(self, program: Program) -> None: ...
    def visitStreamCopyBegin(self, program: Program) -> None: ...
    def visitStreamCopyMid(self, program: Program) -> None: ...
    def visitStreamCopyEnd(self, program: Program) -> None: ...
    def visitOnEveryTileSwitch(self, program: Program) -> None: ...
    def visitSequence(self, program: Program) -> None: ...
    def visitRepeat(self, program: Program) -> None: ...
    def visitIfElse(self, program: Program) -> None: ...
    def visitCall(self, program: Program) -> None: ...


class Program:
    """A node of the static program. A report makes one object for each, so they compare by identity."""

    class Type(Enum):
        OnTileExecute = 0
        DoExchange = 1
        GlobalExchange = 2
        StreamCopyBegin = 3
        StreamCopyMid = 4
        StreamCopyEnd = 5
        OnEveryTileSwitch = 6
        Sequence = 7
        Repeat = 8
        IfElse = 9
        Call = 10
        # Tilestep has no steps of the other types, but scripts name them.
        Sync = 11
        Sans = 12
        SyncAns = 13
        RepeatWhile = 14
        Switch = 15
        WriteUndef = 16
        Block = 17
        Unknown = 18

    def __init__(self, recording: Recording, identifier: int, program_type: Type, step: _core.ProfiledStep) -> None:
        self._recording = recording
        self._id = identifier
        self._step = step
        self.type = program_type
        self.name = step.name
        self.children: list[Program] = []

    def accept(self, visitor: ProgramVisitor) -> None:
        getattr(visitor, f"visit{self.type.name}")(self)

    @cached_property
    def computeset(self) -> ComputeSet:
        if self.type is not Program.Type.OnTileExecute:
            raise AttributeError(f"a {self.type.name} program has no computeset")
        return ComputeSet(self)

    @property
    def estimatedCyclesByTile(self) -> list[int]:
        """Exact, for a compute set or an on-chip exchange. Other steps have no cycles until they run."""
        machine = self._recording.machine
        cycles = np.zeros((machine.replicas, machine.ipus_per_replica, machine.tiles_per_ipu), np.int64)
        for part in self._step.parts:
            if part.cycles_by_tile >= 0:
                cycles[:, part.ipu] += self._recording.by_tile(part.cycles_by_tile)
        by_tile: list[int] = cycles.ravel().tolist()
        return by_tile

    @property
    def controlCodeByTile(self) -> list[int]:
        """Zeros: code is counted by tile, and equal steps share it."""
        machine = self._recording.machine
        return [0] * (machine.replicas * machine.ipus_per_replica * machine.tiles_per_ipu)

    codeBytesByTile = controlCodeByTile

    def __repr__(self) -> str:
        return f"<{self.type.name} {self.name!r}>"


@dataclass(frozen=True)
class VertexType:
    name: str
    size: int = 0


@dataclass(frozen=True)
class VertexInstances:
    type: VertexType
    countByTile: list[int]


class ComputeSet:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._id = program._id
        self.name = program.name

    @property
    def estimatedCyclesByTile(self) -> list[int]:
        return self._program.estimatedCyclesByTile

    @property
    def vertices(self) -> list[VertexInstances]:
        """A compute set runs one vertex on each of its tiles."""
        counts = [int(cycles > 0) for cycles in self.estimatedCyclesByTile]
        return [VertexInstances(VertexType(self._program._step.vertex), counts)]


_TYPES = {
    StepKind.COMPUTE: Program.Type.OnTileExecute,
    StepKind.EXCHANGE: Program.Type.DoExchange,
    StepKind.LINK_EXCHANGE: Program.Type.GlobalExchange,
    StepKind.STREAM_BEGIN: Program.Type.StreamCopyBegin,
    StepKind.STREAM_MID: Program.Type.StreamCopyMid,
    StepKind.STREAM_END: Program.Type.StreamCopyEnd,
    StepKind.SEQUENCE: Program.Type.Sequence,
    StepKind.REPEAT: Program.Type.Repeat,
    StepKind.BRANCH: Program.Type.IfElse,
    StepKind.CALL: Program.Type.Call,
}


def programs_by_step(recording: Recording) -> list[Program]:
    programs = [Program(recording, index + 1, _TYPES[step.kind], step) for index, step in enumerate(recording.steps)]
    for program in programs:
        program.children = [programs[child] for child in program._step.children]
    return programs


def root_program(recording: Recording, by_step: list[Program]) -> Program:
    root = Program(recording, 0, Program.Type.OnEveryTileSwitch, _core.ProfiledStep())
    root.children = [by_step[step] for step in recording.program.entries.values()]
    return root
