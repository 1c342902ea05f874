from __future__ import annotations

import os
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from pva._compilation import CompilationReport
from pva._execution import ExecutionReport
from tilestep.profile import Profile


@dataclass(frozen=True)
class PoplarVersion:
    """The release whose interfaces Tilestep follows."""

    major: int = 3
    minor: int = 4
    point: int = 0
    packageHash: str = "tilestep"

    @property
    def string(self) -> str:
        return f"{self.major}.{self.minor}.{self.point} ({self.packageHash})"


@dataclass(frozen=True)
class ReportVersion:
    major: int
    minor: int = 0
    point: int = 0
    isUnstableFormat: bool = False


class InstrumentationSettings:
    """The emulator sees every tile, at no cost in cycles."""

    class ComputeInstrumentationLevel(Enum):
        Off = 0
        Vertex = 1
        Tile = 2
        Ipu = 3
        Device = 4
        Unknown = 5

    class ExternalExchangeInstrumentationLevel(Enum):
        Off = 0
        Tile = 1
        Unknown = 2

    compute = ComputeInstrumentationLevel.Tile
    externalExchange = ExternalExchangeInstrumentationLevel.Tile


class Report:
    def __init__(self, profile: Profile) -> None:
        self._recording = profile._recording
        self.poplarVersion = PoplarVersion()
        self.version = ReportVersion(self._recording.data.format_version)
        self.instrumentationSettings = InstrumentationSettings()
        self.compilation = CompilationReport(self._recording)

    @cached_property
    def execution(self) -> ExecutionReport:
        return ExecutionReport(self._recording, self.compilation._by_step)


def openReport(profile_path: str | os.PathLike[str], debug_path: str | os.PathLike[str] = "") -> Report:
    """`debug_path` is not read: the profile holds its own debug data."""
    return Report(Profile(profile_path))
