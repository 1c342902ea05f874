"""A study of an ONNX model under the options of `tilestep run`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilestep import _core
from tilestep._arguments import check_type
from tilestep._models import load_model, warn_of_annotations
from tilestep._options import RunOptions, files_read
from tilestep._session import Session
from tilestep.studies._options_study import OptionsStudy
from tilestep.studies._study import MAIN_FIGURES, OK, Cell, Outcome, Point, columns_of_run


class ModelStudy(OptionsStudy):
    """`fixed` and `axes` hold `model`, options, target keys, `dim.NAME` and `input.NAME`."""

    usual_figures = MAIN_FIGURES

    def __init__(self, name: str, folder: Path, fixed: Mapping[str, Any], axes: Mapping[str, Any]) -> None:
        super().__init__(name, folder, fixed, axes)
        self._files_of_model: dict[str, list[str]] = {}
        for model in dict.fromkeys([self._run_of(point)[0] for point in self._samples()]):
            loaded = load_model(model)
            warn_of_annotations(loaded)
            self._files_of_model[model] = [model, *(str(file) for file in loaded.files[1:] if file.is_file())]
        self._note_files()

    def measure(self, point: Point) -> Outcome:
        model, options = self._run_of(point)
        self._check_files(point)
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
        return self._path(model), self._options_of(given)

    def _files_read(self, point: Point) -> list[str]:
        model, options = self._run_of(point)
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
