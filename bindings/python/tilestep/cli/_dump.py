from __future__ import annotations

from typing import Annotated

import typer

from tilestep import _core
from tilestep._arrays import inputs_in_files
from tilestep._models import load_model
from tilestep._names import check_name
from tilestep._options import RunOptions, native_options
from tilestep.cli._options import ModelArgument, takes_run_options

_STAGES = _core.stage_names()
_HELP = f"One of {', '.join(_STAGES)}. The last gives the device program."


@takes_run_options(without=("outputs", "timing_only", "clocked", "vcd", "vcd_tiles", "vcd_cycles", "profile"))
def dump(
    model: ModelArgument,
    options: RunOptions,
    after: Annotated[str, typer.Option(metavar="PASS", help=_HELP)] = "simplify",
) -> None:
    """Print the IR after any pass, or the device program."""
    check_name("pass", after, _STAGES)
    loaded = load_model(model)
    print(_core.dump(loaded, inputs_in_files(options, loaded), native_options(options), after).rstrip())
