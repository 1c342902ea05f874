"""What the commands print."""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from tilestep._stopping import undone_if_stopped

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_ERASE_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], object] | None]:
    """Gives a function that takes the share that is done, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with (
        undone_if_stopped(lambda: os.write(sys.stderr.fileno(), _ERASE_LINE_AND_SHOW_CURSOR)),
        Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar,
    ):
        task = bar.add_task(label, total=None)
        yield lambda done: bar.update(task, completed=done, total=1 if done else None)


def _portable(value: object) -> object:
    """JSON has no NaN or infinity, so those become text."""
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def print_json(figures: dict[str, object]) -> None:
    print(json.dumps(_portable(figures), indent=2))


def print_random_inputs(names: list[str], seed: int) -> None:
    if names:
        print(f"Random inputs (seed {seed}): {', '.join(names)}")
