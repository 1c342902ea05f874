"""The arguments that `report` and `view` share."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from tilestep.profile import Profile

ProfileArgument = Annotated[Path, typer.Argument(help="A profile.pop, or the folder that holds one.")]
OtherArgument = Annotated[Path | None, typer.Argument(help="A second profile, to compare with the first.")]


def open_profile(path: Path) -> Profile:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        profile = Profile(path)
    for warning in caught:
        typer.echo(f"warning: {warning.message}", err=True)
    return profile
