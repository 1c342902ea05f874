"""A study of `tilestep traffic`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilestep._arguments import check_type
from tilestep._core import Error
from tilestep._options import RunOptions, files_read
from tilestep._traffic._measure import checked, file_of, traffic
from tilestep.studies._options_study import OptionsStudy
from tilestep.studies._study import OK, Outcome, Point


class TrafficStudy(OptionsStudy):
    """`fixed` and `axes` hold `traffic`, `size`, options and target keys."""

    usual_figures = ("cycles", "seconds", "bytes_per_second", "bound_cycles")

    def __init__(self, name: str, folder: Path, fixed: Mapping[str, Any], axes: Mapping[str, Any]) -> None:
        super().__init__(name, folder, fixed, axes)
        if "size" not in {*fixed, *axes}:
            raise Error("it gives no size; add size = [1024, 65536] below [axes]")
        self._note_files()

    def measure(self, point: Point) -> Outcome:
        pattern, options = self._run_of(point)
        self._check_files(point)
        figures = dataclasses.asdict(traffic(pattern, [(self._fixed | point)["size"]], options).points[0])
        return Outcome(OK, {name: value for name, value in figures.items() if name != "size" and value != ""})

    def _run_of(self, point: Point) -> tuple[str, RunOptions]:
        given = self._fixed | point
        pattern = given.pop("traffic")
        check_type("traffic", pattern, "FilePath")
        check_type("size", given.pop("size"), "int")
        options = self._options_of(given)
        checked(options)
        return self._path(pattern) if Path(pattern).suffix else pattern, options

    def _files_read(self, point: Point) -> list[str]:
        pattern, options = self._run_of(point)
        return [pattern] * bool(file_of(pattern)) + files_read(options)
