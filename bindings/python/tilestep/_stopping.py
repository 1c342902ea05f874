"""How the `tilestep` command ends on Ctrl-C or a like signal: at once, after undoing what is half done.

KeyboardInterrupt would not do. It waits for native code to return, and an import turns it into another error or an
abort. In a program that only imports Tilestep, nothing here has any effect.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_undoers: list[Callable[[], object]] = []
_may_unwind = _is_unwinding = False


def stop_on_signals() -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _handle)
    signal.signal(signal.SIGPIPE, _handle_closed_pipe)
    # A handler runs only between the main thread's bytecodes, but this pipe gets the signal's number at once.
    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told)
    threading.Thread(target=_watch, args=(heard,), name="tilestep signals", daemon=True).start()


@contextlib.contextmanager
def undone_if_stopped(undo: Callable[[], object]) -> Iterator[None]:
    """`undo` may be called twice and from any thread, and must wait for no lock."""
    _undoers.append(undo)
    try:
        yield
    finally:
        _undoers.remove(undo)


@contextlib.contextmanager
def unwinding_if_stopped() -> Iterator[None]:
    """For work that must be wound up in order: the first signal raises SystemExit, and only another ends it at once."""
    global _may_unwind
    _may_unwind = True
    try:
        yield
    finally:
        _may_unwind = False


def _handle(number: int, _frame: object) -> None:
    global _is_unwinding
    if _may_unwind and not _is_unwinding:
        _is_unwinding = True
        raise SystemExit(128 + number)
    _stop(number)


def _handle_closed_pipe(number: int, _frame: object) -> None:
    """As in `tilestep dump | head`. During a sweep it is a worker's socket, which Dask sees to."""
    if not (_may_unwind or _is_unwinding):
        _stop(number)


def _watch(pipe: int) -> None:
    while True:
        (number,) = os.read(pipe, 1)
        if number in _SIGNALS and not (_may_unwind or _is_unwinding):
            _stop(number)


def _stop(number: int) -> None:
    for undo in _undoers[::-1]:
        with contextlib.suppress(OSError):
            undo()
    os._exit(128 + number)
