from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from tilestep import _settings
from tilestep._arguments import check_type
from tilestep._core import Error
from tilestep._files import check_destinations, scratch_folder
from tilestep._operators import Registrations
from tilestep._options import RunOptions, files_of, files_read
from tilestep._stopping import unwinding_if_stopped
from tilestep._words import count
from tilestep.studies import _fingerprints
from tilestep.studies._function_study import FunctionStudy
from tilestep.studies._journal import JOURNAL_NAME, Journal, open_journal
from tilestep.studies._results import SweepResults
from tilestep.studies._study import OK, Outcome, Study, cell
from tilestep.studies._study_file import read_study

_TABLE_NAME, _REPORT_NAME = "results.csv", "report.html"


def sweep(
    study: str | os.PathLike[str] | Callable[..., object],
    axes: Mapping[str, Iterable[Any]] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    restart: bool = False,
    progress: Callable[[float], object] | None = None,
) -> SweepResults:
    """Measures every combination of the axes' values. A point that fails or does not fit is a row with its reason.

    Args:
        study: A study file, or a function that takes a point's values as keywords. The function's row holds the figures
            of its last run on the emulator, and whatever dict it returns.
        axes: For a function, the values of each argument. `target` and target keys choose the machine that it runs on.
        out: A folder for results.csv and report.html. Each point is saved there at once, and a rerun resumes.
        scheduler: The address of a Dask scheduler. Without one, the points run in local processes.
        workers: How many local processes; one for each core by default.
        restart: Measure the saved points again too.
        progress: Called with the share of the points that is done.
    """
    check_type("out", out, "FilePath | None")
    check_type("scheduler", scheduler, "str | None")
    check_type("workers", workers, "int | None")
    if workers is not None and (workers < 1 or scheduler is not None):
        raise Error("workers is the number of local processes, so it must be at least 1 and cannot go with a scheduler")
    opened = _open(study, axes)
    if out is not None and not os.path.isfile(out):  # The journal explains that.
        results_files = [Path(out, name) for name in (JOURNAL_NAME, _TABLE_NAME, _REPORT_NAME)]
        check_destinations(results_files, read=[*files_of(study), *opened.files(), *files_read(RunOptions())])
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(scratch_folder()) if out is None else out)
        table = _Table(opened, stack.enter_context(open_journal(folder)), restart)
        next_write = 0.0

        def finished(number: int, outcome: Outcome) -> None:
            nonlocal next_write
            table.save(number, outcome)
            if (start := time.monotonic()) >= next_write:  # Rewriting a long table takes at most a tenth of the time.
                table.results().write_csv(folder / _TABLE_NAME)
                next_write = start + 10 * (time.monotonic() - start)
            if progress:
                progress(len(table.outcomes) / len(table.points))

        try:
            if pending := [number for number in range(len(table.points)) if number not in table.outcomes]:
                from tilestep.studies._cluster import measure_all

                stack.enter_context(unwinding_if_stopped())  # To stop the workers, and to report the finished points.
                measure_all(opened, pending, finished, scheduler, workers)
        finally:
            results = table.results()
            if out is not None and results.rows:
                results.write_csv(folder / _TABLE_NAME)
                results.write_html(folder / _REPORT_NAME)
    return results


def _open(study: object, axes: Mapping[str, Iterable[Any]] | None) -> Study:
    if isinstance(study, str | os.PathLike):
        if axes is not None:
            raise Error("a study file has its own axes; the argument `axes` is for a function")
        return read_study(Path(study))
    if not callable(study):
        raise Error(f"a study is a file or a function, not a {type(study).__name__}")
    if not isinstance(axes, Mapping):
        raise Error('a function needs axes: a dict of lists, such as {"batch_size": [8, 16]}')
    return FunctionStudy(study, axes)


class _Table:
    """A study's points, and the outcomes that are known so far, by the points' numbers."""

    def __init__(self, study: Study, journal: Journal, restart: bool) -> None:
        self._study, self._journal = study, journal
        self.points = study.points()
        self._labels = [{axis: cell(value) for axis, value in point.items()} for point in self.points]

        settings = _settings.ambient()
        target = settings.load_target().to_toml()
        machine = _fingerprints.of_value((_fingerprints.of_emulator(), settings, target, Registrations()))
        self._keys = [_fingerprints.of_value((machine, study.depends_on(point))) for point in self.points]
        saved = {} if restart else journal.outcomes
        self.outcomes = {n: saved[key] for n, key in enumerate(self._keys) if key in saved and saved[key].is_final}
        self._reused = len(self.outcomes)

        known = {repr(labels) for labels in journal.labels}
        stale = sum(key not in saved and repr(self._labels[n]) in known for n, key in enumerate(self._keys))
        if stale and not restart:
            message = "the study, its files or Tilestep changed, so the sweep measures %s again"
            logging.getLogger("tilestep").warning(message, count(stale, "saved point"))

    def save(self, number: int, outcome: Outcome) -> None:
        self._journal.save(self._keys[number], self._labels[number], outcome)
        self.outcomes[number] = outcome

    def results(self) -> SweepResults:
        ordered = sorted(self.outcomes.items())
        complete_first = sorted((outcome for _, outcome in ordered), key=lambda outcome: outcome.status != OK)
        blank = dict.fromkeys(name for outcome in complete_first for name in outcome.figures)
        blank = dict.fromkeys(self._study.usual_figures) | blank
        rows = [self._labels[n] | {"status": outcome.status} | blank | outcome.figures for n, outcome in ordered]
        axes = {axis: [cell(value) for value in values] for axis, values in self._study.axes.items()}
        return SweepResults(self._study.name, axes, self._study.constants(), rows, self._reused)
