from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from pva._settings import profiling_environment
from tilestep._core import Error
from tilestep._names import check_name
from tilestep._settings import BACKENDS, Settings, launch_environment, parse_pairs


def launch(
    context: typer.Context,
    command: Annotated[
        list[str], typer.Argument(metavar="PROGRAM.py [ARGS]...", help="The program and its arguments.")
    ],
    is_module: Annotated[bool, typer.Option("-m", help="The program is a module, as with python -m.")] = False,
    target: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="A preset or a target file.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the target. Repeatable.")
    ] = None,
    backend: Annotated[str | None, typer.Option(metavar="|".join(BACKENDS), help="Overrides the device.")] = None,
    timing_only: Annotated[bool, typer.Option("--timing-only", help="Count cycles, and compute no values.")] = False,
    profile: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a profile of each session in DIR.")] = None,
) -> None:
    """Run an unedited PopART or PopXL program, with equivalents of Graphcore's compiled custom ops.

    It ends with the program's status, after saying what each session took on the emulated machine.
    """
    program, *arguments = command
    if backend is not None:
        check_name("--backend", backend, BACKENDS)
    if timing_only and backend not in (None, "emu"):
        raise Error(f"--timing-only computes no values, so it needs the backend 'emu', not '{backend}'")
    if not is_module and not os.path.isfile(program):
        raise Error(f"{program}: no such file; for a module, use -m")
    environment = launch_environment(
        Settings(backend, target, parse_pairs("--set", changes or []), timing_only or None)
    )
    if profile is not None:
        environment |= profiling_environment(profile)
    files = {kind: list(context.find_root().params[kind] or []) for kind in ("operators", "modules")}
    order = json.dumps({"program": program, "is_module": is_module, **files})
    # A new process, so that the program has Python's own signals and none of the command's modules.
    os.execve(sys.executable, [sys.executable, "-m", "tilestep._launch", order, *arguments], environment)
