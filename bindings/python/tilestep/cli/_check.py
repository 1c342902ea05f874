from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tilestep import _core
from tilestep._check import Check, tolerance_of
from tilestep._options import RunOptions
from tilestep.cli._options import ModelArgument, takes_run_options
from tilestep.cli._terminal import JsonOption, print_json, print_random_inputs, progress_bar


@takes_run_options(without=("outputs", "timing_only", "no_host_io"))
def check(
    model: ModelArgument,
    options: RunOptions,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Check these values, by name, in place of the emulator's.")
    ] = None,
    float64: Annotated[
        bool, typer.Option("--float64", help="Also measure the outputs, and what each op loses, against float64.")
    ] = False,
    rtol: Annotated[float | None, typer.Option(help="A relative tolerance, in place of the defaults.")] = None,
    atol: Annotated[float | None, typer.Option(help="An absolute tolerance, in place of the defaults.")] = None,
    require_finite: Annotated[
        bool, typer.Option("--require-finite", help="Fail if an output has a NaN or an infinity, even a right one.")
    ] = False,
    reproducer: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the faulty op there, as a small model with its inputs.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Find the first op on which emulator and interpreter differ."""
    prepared = Check(model, options, None, against, reproducer)
    with progress_bar(model.name) as progress:
        result = prepared.run(float64, tolerance_of(rtol, atol), progress)
    if json:
        print_json({**_fields(result), "random_inputs": prepared.random_inputs, "reproduced": _plain(prepared.culprit)})
    else:
        print_random_inputs(prepared.random_inputs, options.seed)
        print(result)
        if prepared.culprit:
            print(f"Wrote {prepared.culprit} to {reproducer}")
        elif reproducer:
            print(f"No op of the model is at fault, so nothing was written to {reproducer}")
    if not result.agrees or (require_finite and result.non_finite_outputs):
        raise typer.Exit(1)


def _fields(record: object) -> dict[str, object]:
    return {name: _plain(getattr(record, name)) for name in dir(record) if not name.startswith("_")}


def _plain(value: object) -> object:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    is_record = isinstance(value, _core.ValueCheck | _core.RangeLoss | _core.Site | _core.Difference | _core.Tolerance)
    return _fields(value) if is_record else value
