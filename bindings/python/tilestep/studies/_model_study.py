"""A study of an ONNX model under the options of `tilestep run`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilestep import _core
from tilestep._arguments import check_type
from tilestep._models import load_model, warn_of_annotations
from tilestep._options import RunOptions, files_read
from tilestep._session import Session
from tilestep.studies import _fingerprints
from tilestep.studies._study import MAIN_FIGURES, OK, Cell, Outcome, Point, Study, cell, columns_of_run

_WRITTEN = ("outputs", "vcd", "profile")


class ModelStudy(Study):
    """`fixed` and `axes` hold `model`, options, target keys, `dim.NAME` and `input.NAME`. Paths start at `folder`."""

    usual_figures = MAIN_FIGURES

    def __init__(self, name: str, folder: Path, fixed: Mapping[str, Any], axes: Mapping[str, Any]) -> None:
        super().__init__(name, axes)
        self._folder = folder
        self._fixed = {key: value for key, value in fixed.items() if key not in axes}
        for key in sorted(fixed.keys() & axes.keys()):
            logging.getLogger("tilestep").warning("'%s' is both fixed and an axis; the axis holds", key)

        # A misspelt name or a missing file is found here, once, and not by every point.
        first = {axis: values[0] for axis, values in self.axes.items()}
        runs = [self._run_of(first | {axis: value}) for axis, values in self.axes.items() for value in values]
        self._files_of_model: dict[str, list[str]] = {}
        for model in dict.fromkeys(model for model, _ in runs):
            loaded = load_model(model)
            warn_of_annotations(loaded)
            self._files_of_model[model] = [model, *(str(file) for file in loaded.files[1:] if file.is_file())]
        for target in {os.fspath(options.target) for _, options in runs if options.target}:
            _core.Target(target)
        self._digests = {file: _fingerprints.of_file(file) for run in runs for file in self._files_read(*run)}

    def constants(self) -> dict[str, Cell]:
        return {key: cell(value) for key, value in self._fixed.items()}

    def depends_on(self, point: Point) -> object:
        # Contents count and folders do not, so a study can be moved with its results.
        return self._fixed | point, [self._digests[file] for file in self._files_read(*self._run_of(point))]

    def files(self) -> list[str]:
        return list(self._digests)

    def measure(self, point: Point) -> Outcome:
        model, options = self._run_of(point)
        for file in self._files_read(model, options):
            if not os.path.exists(file) or _fingerprints.of_file(file) != self._digests[file]:
                raise _core.Error(f"the worker does not see {file} as it was when the sweep began")
        loaded = _loaded(model, *(self._digests[file] for file in self._files_of_model[model]))

        # Timing alone gives the same figures far sooner, for every model whose control flow does not need its data.
        if options.timing_only is None and options.backend is None and not options.clocked:
            with contextlib.suppress(_core.Error):
                return measure_run(Session(loaded, options, timing_only=True))
        return measure_run(Session(loaded, options))

    def _run_of(self, point: Point) -> tuple[str, RunOptions]:
        given = self._fixed | point
        model = given.pop("model")
        check_type("model", model, "FilePath")
        for name in _WRITTEN:
            if name in given:
                raise _core.Error(f"every point would overwrite the same '{name}'; give it to `tilestep run` instead")

        entries = {key: given.pop(key) for key in list(given) if key.startswith(("dim.", "input."))}
        options = RunOptions().updated(given)
        for key, value in entries.items():
            table, _, name = key.partition(".")
            options = options.updated({table: {**getattr(options, table), name: value}})
        return self._path(model), dataclasses.replace(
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

    def _files_read(self, model: str, options: RunOptions) -> list[str]:
        return [*self._files_of_model[model], *files_read(options)]


@functools.lru_cache(maxsize=1)
def _loaded(model: str, *_digests: str) -> _core.OnnxModel:
    return load_model(model)


def measure_run(session: Session) -> Outcome:
    """Runs a session. Of a program that does not fit, the memory that it would need is still known."""
    try:
        session._run_quietly()
    except _core.OutOfMemory as error:
        summary = session._native.summary()
        needed: dict[str, Cell] = {"max_tile_bytes": summary.memory.max_tile_bytes} if summary else {}
        return dataclasses.replace(Outcome.of_error(error), figures=needed)
    return Outcome(OK, columns_of_run(session.figures()))
