"""What the kinds of study file share: options of `tilestep run`, and files that must not change under a sweep."""

from __future__ import annotations

import abc
import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilestep import _core
from tilestep._options import RunOptions
from tilestep.studies import _fingerprints
from tilestep.studies._study import Cell, Point, Study, cell

_WRITTEN = ("outputs", "vcd", "profile")


class OptionsStudy(Study):
    """Paths start at `folder`. A subclass ends its constructor with `_note_files`."""

    def __init__(self, name: str, folder: Path, fixed: Mapping[str, Any], axes: Mapping[str, Any]) -> None:
        super().__init__(name, axes)
        self._folder = folder
        self._fixed = {key: value for key, value in fixed.items() if key not in axes}
        self._digests: dict[str, str] = {}
        for key in sorted(fixed.keys() & axes.keys()):
            logging.getLogger("tilestep").warning("'%s' is both fixed and an axis; the axis holds", key)

    def constants(self) -> dict[str, Cell]:
        return {key: cell(value) for key, value in self._fixed.items()}

    def depends_on(self, point: Point) -> object:
        # Contents count and folders do not, so a study can be moved with its results.
        return self._fixed | point, [self._digests[file] for file in self._files_read(point)]

    def files(self) -> list[str]:
        return list(self._digests)

    @abc.abstractmethod
    def _run_of(self, point: Point) -> tuple[str, RunOptions]:
        """What is run, and how."""

    @abc.abstractmethod
    def _files_read(self, point: Point) -> list[str]: ...

    def _samples(self) -> list[Point]:
        """A point for each value of each axis. A misspelt name or a missing file is found in these, once."""
        first = {axis: values[0] for axis, values in self.axes.items()}
        return [first | {axis: value} for axis, values in self.axes.items() for value in values]

    def _note_files(self) -> None:
        samples = self._samples()
        for target in {self._run_of(point)[1].target for point in samples}:
            if target:
                _core.Target(os.fspath(target))
        self._digests = {file: _fingerprints.of_file(file) for point in samples for file in self._files_read(point)}

    def _check_files(self, point: Point) -> None:
        for file in self._files_read(point):
            if not os.path.exists(file) or _fingerprints.of_file(file) != self._digests[file]:
                raise _core.Error(f"the worker does not see {file} as it was when the sweep began")

    def _options_of(self, given: Mapping[str, Any]) -> RunOptions:
        for name in _WRITTEN:
            if name in given:
                raise _core.Error(f"every point would overwrite the same '{name}'; give it to `tilestep run` instead")

        entries = {key: value for key, value in given.items() if key.startswith(("dim.", "input."))}
        options = RunOptions().updated({key: value for key, value in given.items() if key not in entries})
        for key, value in entries.items():
            table, _, name = key.partition(".")
            options = options.updated({table: {**getattr(options, table), name: value}})
        return dataclasses.replace(
            options,
            inputs=options.inputs and self._path(options.inputs),
            input={name: self._path(path) for name, path in options.input.items()},
            target=self._path(options.target) if options.target and self._is_file(options.target) else options.target,
        )

    def _is_file(self, target: str | os.PathLike[str]) -> bool:
        path = self._path(target)
        return target not in _core.preset_names() and (path.endswith(".toml") or os.path.isfile(path))

    def _path(self, relative: str | os.PathLike[str]) -> str:
        return str(self._folder / os.path.expanduser(relative))
