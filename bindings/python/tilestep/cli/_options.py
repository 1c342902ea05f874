"""RunOptions as command-line options."""

from __future__ import annotations

import dataclasses
import functools
import glob
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tilestep import _core
from tilestep._core import Error
from tilestep._options import TABLE, RunOptions, files_written
from tilestep._settings import parse_pairs
from tilestep._stopping import undone_if_stopped

Command = Callable[..., None]

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="In binary or text form.")]


def _as_it_is(_flag: str, value: object) -> object:
    return value


def _integer(flag: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise Error(f"{flag}: expected a whole number, not '{text}'") from None


def _real(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise Error(f"{flag}: expected a number, not '{text}'") from None


def parse_integers(flag: str, text: str) -> tuple[int, ...]:
    return tuple(_integer(flag, part) for part in text.split(","))


def _range(flag: str, text: str) -> tuple[int, int]:
    first, colon, end = text.partition(":")
    if not colon:
        raise Error(f"{flag}: expected FIRST:END, not '{text}'")
    return _integer(flag, first), _integer(flag, end)


def _only_file(flag: str, files: list[Path]) -> Path:
    """If the last one won, the inputs of the others would turn random."""
    if len(files) > 1:
        raise Error(f"{flag} takes one file; add single arrays with --input NAME=FILE")
    return files[0]


def _named_files(flag: str, pairs: list[str]) -> dict[str, str]:
    """Shells differ on whether they expand a ~ after a =."""
    return {name: os.path.expanduser(file) for name, file in parse_pairs(flag, pairs).items()}


def _sizes(flag: str, pairs: list[str]) -> dict[str, int]:
    return {name: _integer(f"{flag} {name}", size) for name, size in parse_pairs(flag, pairs).items()}


@dataclasses.dataclass(frozen=True)
class _Option:
    type: Any
    metavar: str | None
    help: str
    parse: Callable[[str, Any], object]


# By the type of a field of RunOptions: what the command line takes for it, and how that is parsed.
_SYNTAX: dict[str, tuple[Any, Callable[[str, Any], object]]] = {
    "int": (str, _integer),
    "float | None": (str, _real),
    "Sequence[int]": (str, parse_integers),
    "Sequence[int] | None": (str, _range),
    "Mapping[str, int]": (list[str], _sizes),
    "Mapping[str, object]": (list[str], parse_pairs),
    "Mapping[str, str]": (list[str], parse_pairs),
    "str | Sequence[str]": (list[str], lambda _flag, texts: tuple(texts)),
    "str | None": (str, _as_it_is),
    "bool": (bool, _as_it_is),
    "str": (str, _as_it_is),
    "FilePath | None": (Path, _as_it_is),
}


def _from_table(option: _core.Option) -> _Option:
    kind, parse = _SYNTAX[option.type]
    return _Option(kind, option.metavar or "|".join(option.choices) or None, option.help, parse)


_OPTIONS = {
    "inputs": _Option(list[Path], "FILE.npz", "Inputs by name. Those not given are seeded random.", _only_file),
    "input": _Option(list[str], "NAME=FILE.npy", "One input. May be repeated.", _named_files),
    "outputs": _Option(Path, "FILE.npz", "Write the outputs by name.", _as_it_is),
    "tiles": _Option(str, "N", "Tiles per IPU; short for --set tile.count=N.", _integer),
    **{name: _from_table(option) for name, option in TABLE.items()},
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(name: str) -> inspect.Parameter:
    option = _OPTIONS[name]
    declaration = typer.Option(_flag(name), metavar=option.metavar, help=option.help, show_default=False)
    annotation = Annotated[option.type | None, declaration]  # type: ignore[name-defined]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _partial_files(options: RunOptions) -> set[str]:
    """The emulator writes a profile and waveforms under such names, until they are whole."""
    patterns = (glob.escape(os.path.realpath(final)) + ".*.partial*" for final in files_written(options))
    return {path for pattern in patterns for path in glob.glob(pattern)}


def _remove_partial_files(options: RunOptions, of_other_runs: set[str]) -> None:
    for path in _partial_files(options) - of_other_runs:
        os.unlink(path)


def takes_run_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives a command the options of `run`, which reach it as its parameter `options: RunOptions`."""
    names = [name for name in _OPTIONS if name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {name: value for name in names if (value := arguments.pop(name)) not in (None, [])}
            options = RunOptions().updated({name: _OPTIONS[name].parse(_flag(name), given[name]) for name in given})
            with undone_if_stopped(functools.partial(_remove_partial_files, options, _partial_files(options))):
                command(options=options, **arguments)

        own = inspect.signature(command, eval_str=True).parameters
        parameters = [own[name] for name in own if name != "options"] + [_parameter(name) for name in names]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate
