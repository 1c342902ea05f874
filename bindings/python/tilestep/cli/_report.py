from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from tilestep._files import check_destinations
from tilestep.cli._profiles import OtherArgument, ProfileArgument, open_profile
from tilestep.cli._terminal import JsonOption, print_json
from tilestep.profile._comparison import compare, settings_that_differ
from tilestep.profile._figures import figures
from tilestep.profile._recording import distinct_names
from tilestep.profile._summary import print_comparison, print_summary


def report(
    profile: ProfileArgument,
    other: OtherArgument = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as one offline page.")] = None,
    perfetto: Annotated[Path | None, typer.Option(metavar="FILE", help="Write PROFILE as a Perfetto trace.")] = None,
    run: Annotated[int | None, typer.Option(metavar="N", help="The run to summarise, from 0; else the last.")] = None,
    json: JsonOption = False,
) -> None:
    """Summarise a profile, or compare two."""
    first, second = open_profile(profile), open_profile(other) if other else None
    summary = first._recording.summary(run)
    other_summary = second._recording.summary(run) if second else None
    check_destinations((html, perfetto), read=(first._file, second._file if second else None))
    if html:
        first.write_html(html, second)
        typer.echo(f"Wrote {html}", err=True)
    if perfetto:
        first.write_perfetto(perfetto)
        typer.echo(f"Wrote {perfetto}", err=True)

    if not second or not other_summary:
        print_json(figures(summary)) if json else print_summary(summary, Console())
        return
    name, other_name = distinct_names([first._recording, second._recording])
    comparison, settings = (
        compare(summary, other_summary, (name, other_name)),
        settings_that_differ(summary, other_summary),
    )
    if json:
        both = {"other": figures(other_summary), "differences": asdict(comparison), "settings_that_differ": settings}
        print_json(figures(summary) | both)
    else:
        print_comparison(comparison, settings, (name, other_name), Console())
