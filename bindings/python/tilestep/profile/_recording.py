"""A profile's contents as Python lists and NumPy arrays, for the report and for pva."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tilestep import _core
from tilestep._files import PROFILE_NAME
from tilestep._what_would_help import Gain

Integers = NDArray[np.int64]


class Recording:
    """Each list is fetched from the reader once, and only if it is used."""

    def __init__(self, data: _core.ProfileData, name: str, path: Path | None = None) -> None:
        self.path = path
        #: What would help, if a session has found that out.
        self.gains: list[Gain] = []
        self.data = data
        self.program = data.program
        self.machine = self.program.machine
        self.runs = data.runs
        self.name = name or self.program.options.get("model", "profile")
        self._summaries: dict[int, _core.Summary] = {}

    @cached_property
    def steps(self) -> list[_core.ProfiledStep]:
        return self.program.steps

    @cached_property
    def operations(self) -> list[_core.Operation]:
        return self.program.operations

    @cached_property
    def buffers(self) -> list[_core.TileBuffer]:
        return self.program.buffers

    @cached_property
    def tables(self) -> list[_core.TileTable]:
        return self.program.tables

    @cached_property
    def buffer_bytes(self) -> list[int]:
        """The size of each buffer, over all its tiles."""
        return [int(self.tables[buffer.bytes_by_tile].values.sum()) for buffer in self.buffers]

    def by_tile(self, table: int) -> Integers:
        """A table's figure for every tile of an IPU."""
        first, values = self.tables[table].first_tile, self.tables[table].values
        figures = np.zeros(self.machine.tiles_per_ipu, np.int64)
        figures[first : first + len(values)] = values
        return figures

    def bytes_on_tile(self, ipu: int, tile: int) -> list[int]:
        """The size of each buffer on one tile."""
        return [int(self.by_tile(buffer.bytes_by_tile)[tile]) if buffer.ipu == ipu else 0 for buffer in self.buffers]

    def tiles_of(self, on_io_tiles: bool) -> slice:
        """The tiles of a group, within their IPU."""
        first_io_tile = self.machine.tiles_per_ipu - self.machine.io_tiles
        return slice(first_io_tile, self.machine.tiles_per_ipu) if on_io_tiles else slice(0, first_io_tile)

    def events(self, run: int, limit: int | None = None) -> Integers:
        """Rows of step, tile group, start and end, in order of their ends. Group 2i + 1 is the IO tiles of IPU i."""
        return self.data.events(run, self.runs[run].event_count if limit is None else limit)

    def summary(self, run: int | None = None) -> _core.Summary:
        """By default that of the last run; if there is none, only the machine and its memory."""
        count = len(self.runs)
        if run is None and count == 0:
            return self.data.summary_without_run()
        run = -1 if run is None else run
        if not -count <= run < count:
            runs = f"runs 0 to {count - 1}" if count > 1 else "only run 0"
            held = f"{runs}, not run {run}" if count else "no run, only a memory profile"
            raise _core.Error(f"the profile {self.name} holds {held}")
        run %= count
        if run not in self._summaries:
            self._summaries[run] = self.data.summary(run)
        return self._summaries[run]


def distinct_names(recordings: Sequence[Recording]) -> list[str]:
    """Two that have one name go by as much of their paths as tells them apart, or else get a letter."""
    names = [recording.name for recording in recordings]
    if len(set(names)) == len(names):
        return names
    paths = [recording.path.resolve() for recording in recordings if recording.path]
    if len(set(paths)) < len(names):
        return [f"{name} ({letter})" for name, letter in zip(names, "AB", strict=True)]
    below = [path.relative_to(os.path.commonpath(paths)) for path in paths]
    return [str(path.parent if path.name == PROFILE_NAME and path.parent.name else path) for path in below]
