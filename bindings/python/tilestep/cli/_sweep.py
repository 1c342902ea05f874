from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tilestep import _core
from tilestep._words import count
from tilestep.cli._terminal import progress_bar
from tilestep.studies import _sweep
from tilestep.studies._findings import findings, tally
from tilestep.studies._study import FAILED
from tilestep.studies._table import kind


def sweep(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="A model, fixed options and axes.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For results.csv and report.html. A rerun resumes.")],
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Local processes; one a core by default.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Measure the saved points again too.")] = False,
) -> None:
    """Measure every point of a study, and write a table and a report."""
    with progress_bar(study.name) as progress:
        results = _sweep.sweep(study, out=out, scheduler=scheduler, workers=workers, restart=restart, progress=progress)
    reused = f" ({results.reused:,} saved by an earlier sweep)" if results.reused else ""
    print(f"{count(len(results), 'point')}{reused}: {tally(results)}")
    for finding in findings(results):
        print(f"  {finding.label:<10}{finding.text}")
    print(f"Wrote {out / 'results.csv'} and {out / 'report.html'}")
    if all(kind(row) == FAILED for row in results):
        raise _core.Error(f"every point {results[0]['status']}")
