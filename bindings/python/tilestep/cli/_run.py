from __future__ import annotations

from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from tilestep._options import RunOptions, files_written
from tilestep._session import Session
from tilestep.cli._options import ModelArgument, takes_run_options
from tilestep.cli._terminal import JsonOption, print_json, print_random_inputs, progress_bar


@takes_run_options()
def run(
    model: ModelArgument,
    options: RunOptions,
    what_would_help: Annotated[
        bool, typer.Option("--what-would-help", help="Also time it with each resource doubled.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Run a model: its values, its cycles and a summary."""
    session = Session(model, options)
    with progress_bar(model.name) as progress:
        outputs = session.run(progress=progress)
        gains = session.what_would_help() if what_would_help else []
    backend = session._resolved.backend
    random = [] if session._resolved.timing_only else [n for n in session.input_names if n not in session._in_files]

    if json:
        types = {name: {"dtype": array.dtype.name, "shape": list(array.shape)} for name, array in outputs.items()}
        figures = {} if backend == "interp" else session.figures()
        figures |= {"what_would_help": gains} if gains else {}
        print_json({**figures, "backend": backend, "random_inputs": random, "outputs": types})
        return

    print_random_inputs(random, options.seed)
    for name, array in outputs.items():
        print(f"Output {name}: {_describe(array)}")
    if backend == "check":
        print("The interpreter agrees.")
    if backend != "interp" or gains:
        from rich.console import Console

        from tilestep.profile._summary import print_gains, print_summary

        if backend != "interp":
            print_summary(session._summary(), Console())
        print_gains(gains, Console())
    for written in files_written(options):
        print(f"Wrote {written}")


def _describe(array: NDArray[Any]) -> str:
    text = f"{array.dtype.name}[{','.join(map(str, array.shape))}]"
    if array.size <= 8:
        return f"{text} = {', '.join(str(element) for element in array.flat)}" if array.size else text
    values = array.astype(np.float64)
    finite = values[np.isfinite(values)]
    if finite.size:
        text += f", from {finite.min():.6g} to {finite.max():.6g}"
    return text if finite.size == values.size else f"{text}, {values.size - finite.size} NaN or infinite"
