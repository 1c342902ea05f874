"""Programs and variables, grouped by the op that the user wrote."""

from __future__ import annotations

import json
from dataclasses import dataclass

from pva._memory import Variable
from pva._programs import Program
from pva._report import Report
from tilestep import _core
from tilestep.profile import _figures


@dataclass(frozen=True)
class Location:
    fileName: str
    lineNumber: int


@dataclass(frozen=True)
class DebugContext:
    id: int
    json: str
    location: Location


class Operation:
    def __init__(self, identifier: int, operation: _core.Operation) -> None:
        self.name = _figures.label(operation)
        details = {"category": "op", "api": _figures.short_type(operation), **_figures.describe(operation)}
        self.debugContext = DebugContext(identifier, json.dumps(details), Location(operation.file, operation.line))
        self.replacedDebugContext: list[DebugContext] = []  # Passes keep an op's origin, so none is replaced.
        self.vars: list[Variable] = []
        self._programs: list[Program] = []
        self._positions: list[int] = []

    def programs(self) -> list[Program]:
        return list(self._programs)

    @property
    def firstStepIndex(self) -> int:
        """In `livenessProgramSteps`; -1 for an op that needs no step."""
        return min(self._positions, default=-1)

    @property
    def lastStepIndex(self) -> int:
        return max(self._positions, default=-1)


class OperationAnalysis:
    def __init__(self, report: Report) -> None:
        compilation, recording = report.compilation, report._recording
        self.operations = [Operation(index, operation) for index, operation in enumerate(recording.operations)]
        for program, step in zip(compilation._by_step, recording.steps, strict=True):
            if step.operation >= 0:
                self.operations[step.operation]._programs.append(program)
        for position, index in enumerate(recording.program.liveness):
            if (owner := recording.steps[index].operation) >= 0:
                self.operations[owner]._positions.append(position)
        for variable, buffer in zip(compilation._memory.variables, recording.buffers, strict=True):
            if buffer.operation >= 0:
                self.operations[buffer.operation].vars.append(variable)
