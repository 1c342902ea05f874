"""Seeing the runs of a program that keeps its sessions to itself, as a swept function does."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from tilestep._core import Summary

_latest: contextvars.ContextVar[list[Summary] | None] = contextvars.ContextVar("tilestep.watching", default=None)


@contextlib.contextmanager
def latest_run() -> Iterator[list[Summary]]:
    """Gives a list that holds the summary of this thread's latest emulated run, once there is one."""
    latest: list[Summary] = []
    token = _latest.set(latest)
    try:
        yield latest
    finally:
        _latest.reset(token)


def is_watched() -> bool:
    return _latest.get() is not None


def note_run(summarise: Callable[[], Summary | None]) -> None:
    """Sessions call this after running their main program."""
    if (latest := _latest.get()) is not None and (summary := summarise()) is not None:
        latest[:] = [summary]
