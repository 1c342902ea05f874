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

from tilestep._core import Error
from tilestep._options import CHOICES, RunOptions, files_written
from tilestep._settings import parse_pairs
from tilestep._stopping import undone_if_stopped

Command = Callable[..., None]

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="In binary or text form.")]


def _integer(flag: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise Error(f"{flag}: expected a whole number, not '{text}'") from None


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
    parse: Callable[[str, Any], object] = lambda _flag, value: value


def _number(help: str) -> _Option:
    return _Option(str, "N", help, _integer)


def _choice(name: str, help: str) -> _Option:
    return _Option(str, "|".join(CHOICES[name]), help)


_OPTIONS = {
    "inputs": _Option(list[Path], "FILE.npz", "Inputs by name. Those not given are seeded random.", _only_file),
    "input": _Option(list[str], "NAME=FILE.npy", "One input. May be repeated.", _named_files),
    "seed": _number("Seeds random inputs, random ops and stochastic rounding."),
    "dim": _Option(list[str], "NAME=N", "Bind a symbolic dimension. Given inputs bind theirs.", _sizes),
    "outputs": _Option(Path, "FILE.npz", "Write the outputs by name."),
    "batches": _number("Trips of the step loop."),
    "inner_batches": _number("Trips of a loop inside it."),
    "replicas": _number("Copies of the model, each with data of its own."),
    "backend": _choice("backend", "The emulator (the default), the interpreter, or both."),
    "timing_only": _Option(bool, None, "Count the same cycles without computing values."),
    "clocked": _Option(bool, None, "Tick every tile on a clock. It is slow, and gives the same cycles."),
    "vcd": _Option(Path, "FILE", "Write the waveforms of a clocked run."),
    "vcd_tiles": _Option(str, "FIRST:END", "The tiles in the waveforms.", _range),
    "vcd_cycles": _Option(str, "FIRST:END", "The cycles in the waveforms.", _range),
    "no_host_io": _Option(bool, None, "Inputs start on the tiles and outputs stay there."),
    "target": _Option(str, "PRESET|FILE.toml", "The machine; mk2 by default. See `tilestep targets`."),
    "set": _Option(list[str], "KEY=VALUE", "Change a key of the target. May be repeated.", parse_pairs),
    "tiles": _number("Tiles per IPU; short for --set tile.count=N."),
    "ipus": _number("IPUs per replica, with a balanced cut unless the model is annotated."),
    "cuts": _Option(str, "N,...", "The op at which each IPU after the first starts.", parse_integers),
    "pipeline": _Option(bool, None, "Let the IPUs work on different batches at once."),
    "io_tiles": _number("Tiles of each IPU that are set aside for host transfers."),
    "strategy": _choice("strategy", "When host transfers run; just in time by default."),
    "partials": _choice("partials", "The accumulator of float16 dot and conv; float by default."),
    "stochastic_rounding": _Option(bool, None, "Round to float16 at random."),
    "profile": _Option(Path, "DIR", "Write DIR/profile.pop."),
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
