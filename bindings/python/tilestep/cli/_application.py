"""Finds the command that is asked for, and turns its errors into a message and an exit status."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import sys
import traceback
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

import tilestep
from tilestep._host_memory import out_of_host_memory

# Each is a function in the module of its name. Only the one that is asked for is imported.
_COMMANDS = ("demo", "run", "launch", "check", "report", "view", "sweep", "tune", "traffic", "dump", "targets")


def _print_version(asked: bool) -> None:
    if asked:
        print("tilestep", tilestep.__version__)
        raise typer.Exit


def _tilestep(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    operators: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Register the operators of a Python file or a shared library. Repeatable."),
    ] = None,
    modules: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Register the modules and strategies of a shared library. Repeatable."),
    ] = None,
) -> None:
    """A reference interpreter and a cycle-accurate emulator for IPU-class machines.

    Exit status: 0 success, 1 a check found a difference, 2 bad input or a program that does not fit.
    """
    for file in operators or []:
        tilestep.load_operators(file)
    for file in modules or []:
        tilestep.load_modules(file)


def _application(arguments: Sequence[str]) -> typer.Typer:
    application = typer.Typer(
        callback=_tilestep,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name in [arguments[0]] if arguments and arguments[0] in _COMMANDS else _COMMANDS:
        # What follows a launched program's name is that program's.
        settings = {"allow_interspersed_args": name != "launch"}
        application.command(name, context_settings=settings)(
            getattr(importlib.import_module(f"tilestep.cli._{name}"), name)
        )
    return application


def _fail(message: object, status: int) -> NoReturn:
    with contextlib.suppress(OSError):  # The status must get out even if the message cannot.
        print(f"tilestep: {message}", file=sys.stderr)
    sys.exit(status)


def execute(arguments: Sequence[str]) -> None:
    """Runs a command, and raises SystemExit."""
    own = itertools.takewhile(lambda argument: argument != "launch", arguments)
    for previous, argument in zip(["tilestep", *arguments], own, strict=False):
        if not argument:
            _fail(f"the argument after {previous} is empty; is a shell variable not set?", 2)
        if argument.encode(errors="replace").decode() != argument:
            _fail(f"the argument {argument!a} is not {sys.getfilesystemencoding()} text; check the locale", 2)
    try:
        _application(arguments)(list(arguments), prog_name="tilestep")
    except tilestep.Disagreement as error:
        _fail(error, 1)
    except tilestep.Error as error:
        _fail(error, 2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error, 2)
    except MemoryError as error:
        _fail(f"{out_of_host_memory(error)}; --timing-only needs far less", 2)
    except Exception:  # Python's own status, 1, would say that a check found a difference.
        traceback.print_exc()
        _fail("this is a fault in Tilestep, not in its input", 70)
