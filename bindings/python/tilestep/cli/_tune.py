from __future__ import annotations

import dataclasses
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from tilestep import _check, _core
from tilestep._models import load_model, warn_of_annotations
from tilestep._names import check_name
from tilestep._options import CHOICES, RunOptions, check_run_destinations, settings_of
from tilestep._session import Session
from tilestep._words import count, size
from tilestep.cli._options import ModelArgument, parse_integers, takes_run_options
from tilestep.cli._terminal import JsonOption, print_json, progress_bar
from tilestep.studies import _tuning
from tilestep.studies._search import JUST_IN_TIME, Choice, io_tile_ladder
from tilestep.studies._study import OK
from tilestep.studies._table import number

_SHOWN_CHOICES = 5


@takes_run_options(without=("io_tiles", "strategy", "backend", "outputs", "clocked", "vcd", "vcd_tiles", "vcd_cycles"))
def tune(
    model: ModelArgument,
    options: RunOptions,
    io_tiles: Annotated[str | None, typer.Option(metavar="N,...", help="Try only these counts of IO tiles.")] = None,
    strategy: Annotated[str | None, typer.Option(metavar="NAME,...", help="Try only these strategies.")] = None,
    json: JsonOption = False,
) -> None:
    """Search IO tiles, strategy and cuts for the fewest cycles.

    The winner's values are then checked against the interpreter, unless --timing-only or --no-host-io is given.
    """
    strategies = [name.strip() for name in strategy.split(",")] if strategy else CHOICES["strategy"]
    for name in strategies:
        check_name("strategy", name, CHOICES["strategy"])
    ladder = [0] if options.no_host_io else io_tile_ladder(settings_of(options).load_target().tile_count)
    counts = parse_integers("--io-tiles", io_tiles) if io_tiles else ladder
    if min(counts) < 0:
        raise _core.Error(f"--io-tiles has {min(counts)}, but cannot be negative")

    loaded = load_model(model)
    check_run_destinations(options, loaded)
    warn_of_annotations(loaded)
    with progress_bar(f"tuning {model.name}"):
        tuning = _tuning.tune(loaded, options, counts, strategies)
    winner = _tuning.applied(options, tuning.best)
    if options.profile:
        Session(loaded, winner, timing_only=True)._run_quietly()
    if not json:
        _print_choices(tuning)

    check, checked = None, _tuning.shortened(winner).updated({"profile": None})
    obstacle = "--timing-only" if options.timing_only else "--no-host-io" if options.no_host_io else None
    if not obstacle:
        with progress_bar("checking the winner") as progress:
            check = _check.check(loaded, None, checked, progress=progress)
    if json:
        print_json(_as_json(tuning, check))
    elif check is None:
        print(f"The winner's values were not checked, because of {obstacle}.")
    else:
        print(f"The winner, over {count(checked.batches * checked.inner_batches, 'step')}: {check}")
    if check is not None and not check.agrees:
        raise typer.Exit(1)
    if not json:
        print(f"\nUse: {_flags(tuning.best)}")


def _flags(choice: Choice) -> str:
    cuts = f" --cuts {','.join(map(str, choice.cuts))}" if choice.cuts else ""
    return f"--io-tiles {choice.io_tiles} --strategy {choice.strategy}{cuts}"


def _print_choices(tuning: _tuning.Tuning) -> None:
    ran = {choice: outcome.figures for choice, outcome in tuning.outcomes.items() if outcome.status == OK}
    shown = sorted(ran, key=lambda choice: number(ran[choice]["cycles"]))[:_SHOWN_CHOICES]
    default = Choice(0, JUST_IN_TIME)
    if default in ran and default not in shown:
        shown.append(default)

    table = Table("options", box=box.SIMPLE_HEAD)
    for heading in ("cycles", "speed-up", "overlap", "fullest tile"):
        table.add_column(heading, justify="right", no_wrap=True)
    for choice in shown:
        cycles, overlap, memory = (number(ran[choice][name]) for name in ("cycles", "overlap", "max_tile_bytes"))
        speed_up = f"{number(ran[default]['cycles']) / cycles:.2f}x" if default in ran and cycles else ""
        name = "the defaults" if choice == default else _flags(choice)
        table.add_row(name, f"{cycles:,}", speed_up, f"{overlap:.2f}", size(memory))
    console = Console(highlight=False, markup=False)
    console.width = max(console.width, 120)
    console.print(f"Timed {count(len(tuning.outcomes), 'choice')}, of which {len(ran)} ran. The fastest:", table)


def _as_json(tuning: _tuning.Tuning, check: _core.CheckResult | None) -> dict[str, object]:
    rows = {
        choice: {**dataclasses.asdict(choice), "status": outcome.status, **outcome.figures}
        for choice, outcome in tuning.outcomes.items()
    }
    return {
        **rows[tuning.best],
        "options": _flags(tuning.best),
        "agrees": None if check is None else check.agrees,
        "evaluations": len(rows),
        "trials": list(rows.values()),
    }
