"""The commands `report` and `view`."""

import json
import os
import tempfile
import warnings
import webbrowser
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from tilestep import _core
from tilestep.profile._comparison import compare
from tilestep.profile._profile import Profile
from tilestep.profile._summary import figures, print_comparison, print_summary

ProfileArgument = Annotated[Path, typer.Argument(help="A profile.pop, or the folder that holds one.")]
OtherArgument = Annotated[Path | None, typer.Argument(help="A second profile, to compare with the first.")]


def report(
    profile: ProfileArgument,
    other: OtherArgument = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as one offline page.")] = None,
    perfetto: Annotated[Path | None, typer.Option(metavar="FILE", help="Write PROFILE as a Perfetto trace.")] = None,
    run: Annotated[int | None, typer.Option(help="The run to summarise, from 0. By default the last.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")] = False,
) -> None:
    """Summarise a profile, or compare two."""
    first, second = _open(profile), _open(other) if other else None
    summary = first._recording.summary(run)
    other_summary = second._recording.summary(run) if second else None
    for output in filter(None, (html, perfetto)):
        _refuse_to_replace_profile(output, profile, other)
    if html:
        first.write_html(html, second)
        typer.echo(f"Wrote {html}", err=True)
    if perfetto:
        first.write_perfetto(perfetto)
        typer.echo(f"Wrote {perfetto}", err=True)

    if as_json:
        result = figures(summary)
        if other_summary:
            result |= {"other": figures(other_summary), "differences": asdict(compare(summary, other_summary))}
        typer.echo(json.dumps(result))
    elif second and other_summary:
        names = first._recording.name, second._recording.name
        print_comparison(compare(summary, other_summary), names if names[0] != names[1] else ("A", "B"), Console())
    else:
        print_summary(summary, Console())


def view(profile: ProfileArgument, other: OtherArgument = None) -> None:
    """Open the report of a profile in a browser, or a comparison of two."""
    first, second = _open(profile), _open(other) if other else None
    # The page outlives this process, since the browser reads it when it likes.
    descriptor, name = tempfile.mkstemp(prefix="tilestep-", suffix=".html")
    os.close(descriptor)
    first.write_html(name, second)
    typer.echo(f"Opened {name}" if webbrowser.open(Path(name).as_uri()) else f"No browser was found. Open {name}")


def _open(path: Path) -> Profile:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        profile = Profile(path)
    for warning in caught:
        typer.echo(f"warning: {warning.message}", err=True)
    return profile


def _refuse_to_replace_profile(output: Path, *profiles: Path | None) -> None:
    for path in filter(None, profiles):
        if output.exists() and output.samefile(path / "profile.pop" if path.is_dir() else path):
            raise _core.Error(f"{output} is the profile itself; write the report to another file")
