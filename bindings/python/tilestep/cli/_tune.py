from __future__ import annotations

import dataclasses
import shlex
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


@takes_run_options(
    without=(
        "io_tiles",
        "strategy",
        "tensor_parallel",
        "backend",
        "outputs",
        "clocked",
        "vcd",
        "vcd_tiles",
        "vcd_cycles",
    )
)
def tune(
    model: ModelArgument,
    options: RunOptions,
    io_tiles: Annotated[str | None, typer.Option(metavar="N,...", help="Try only these counts of IO tiles.")] = None,
    strategy: Annotated[str | None, typer.Option(metavar="NAME,...", help="Try only these strategies.")] = None,
    tensor_parallel: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Keep to N IPUs for each of --ipus.")
    ] = None,
    largest: Annotated[
        str | None, typer.Option(metavar="DIM", help="First find the largest size of a dimension that fits.")
    ] = None,
    fewest_ipus: Annotated[
        bool, typer.Option("--fewest-ipus", help="First find the fewest IPUs that hold the model.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Search IO tiles, strategy, cuts and tensor parallelism for the fewest cycles.

    The winner's values are then checked against the interpreter, unless --timing-only or --no-host-io is given.
    """
    strategies = [name.strip() for name in strategy.split(",")] if strategy else CHOICES["strategy"]
    for name in strategies:
        check_name("strategy", name, CHOICES["strategy"])
    ladder = [0] if options.no_host_io else io_tile_ladder(settings_of(options).load_target().tile_count)
    counts = parse_integers("--io-tiles", io_tiles) if io_tiles else ladder
    if min(counts) < 0:
        raise _core.Error(f"--io-tiles has {min(counts)}, but cannot be negative")
    if fewest_ipus and (largest or options.ipus > 1):
        raise _core.Error("--fewest-ipus chooses the IPUs for one size of the model, so leave out --largest and --ipus")

    loaded = load_model(model)
    check_run_destinations(options, loaded)
    warn_of_annotations(loaded)
    tuner = _tuning.Tuner(
        loaded, options.updated({"ipus": options.ipus * (tensor_parallel or 1)}), counts, strategies, tensor_parallel
    )
    with progress_bar(f"tuning {model.name}"):
        if largest:
            tuner, limit = tuner.with_largest(largest)
        if fewest_ipus:
            tuner = tuner.with_fewest_ipus()
        tuning = tuner.tune()
    winner = _tuning.applied(tuner.options, tuning.best)
    flags = _flags(tuning.best, tuner.options.ipus, names_ipus=fewest_ipus)
    found: dict[str, object] = {"ipus": winner.ipus}
    if largest:
        flags = f"--dim {shlex.quote(f'{largest}={winner.dim[largest]}')} {flags}"
        found["largest"] = {largest: winner.dim[largest]}
        if not json:
            print(f"The largest {largest} that fits is {winner.dim[largest]:,}. With one more: {limit}")
    if fewest_ipus:
        found["fewest_ipus"] = tuner.options.ipus
        if not json:
            print(f"It fits on {count(tuner.options.ipus, 'IPU')}, and on no fewer that were tried.")
    if options.profile:
        Session(loaded, winner, timing_only=True)._run_quietly()
    if not json:
        _print_choices(tuning, tuner.options.ipus)

    check, checked = None, _tuning.shortened(winner).updated({"profile": None})
    obstacle = "--timing-only" if options.timing_only else "--no-host-io" if options.no_host_io else None
    if not obstacle:
        with progress_bar("checking the winner") as progress:
            check = _check.check(loaded, None, checked, progress=progress)
    if json:
        print_json({**_as_json(tuning, check), **found, "options": flags})
    elif check is None:
        print(f"The winner's values were not checked, because of {obstacle}.")
    else:
        print(f"The winner, over {count(checked.batches * checked.inner_batches, 'step')}: {check}")
    if check is not None and not check.agrees:
        raise typer.Exit(1)
    if not json:
        print(f"\nUse: {flags}")


def _flags(choice: Choice, ipus: int, names_ipus: bool = False) -> str:
    width = choice.tensor_parallel
    stages = f"--ipus {ipus // width} " if width > 1 or names_ipus else ""
    split = f"--tensor-parallel {width} " if width > 1 else ""
    cuts = f" --cuts {','.join(map(str, choice.cuts))}" if choice.cuts else ""
    return f"{stages}{split}--io-tiles {choice.io_tiles} --strategy {choice.strategy}{cuts}"


def _print_choices(tuning: _tuning.Tuning, ipus: int) -> None:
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
        name = "the defaults" if choice == default else _flags(choice, ipus)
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
        "agrees": None if check is None else check.agrees,
        "evaluations": len(rows),
        "trials": list(rows.values()),
    }
