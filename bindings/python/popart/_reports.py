"""Where a session's cycle counts and reports come from."""

import contextvars
import io
from collections import deque
from collections.abc import Callable
from pathlib import Path

import tilestep
from pva._settings import profile_settings
from tilestep._executable import Executable

from ._options import SessionOptions


def profile_path(options: SessionOptions, engine: str) -> str:
    """Empty unless `autoReport` asks for a file."""
    folder = profile_settings(options.engineOptions, engine).folder
    return str(Path(folder, "profile.pop")) if folder else ""


class Replay:
    """Timing for a session on the interpreter, which has no clock: the emulator repeats its runs without their data.

    Nothing is compiled or run until someone asks.
    """

    def __init__(self, compile_program: Callable[[], Executable]) -> None:
        self._compile = compile_program
        self._context = contextvars.copy_context()  # It holds the machine that `tilestep.configure` chose.
        self._executable: Executable | None = None
        self._pending: deque[tuple[str, str]] = deque()

    def note_run(self, entry: str, name: str) -> None:
        self._pending.append((entry, name))

    def _compile_for_timing(self) -> Executable:
        with tilestep.configure(backend="emu", timing_only=True):
            return self._compile()

    def caught_up(self) -> Executable:
        # Not a cached_property, which before Python 3.12 holds a lock that a forked child would inherit.
        executable = self._executable = self._executable or self._context.run(self._compile_for_timing)
        while self._pending:
            entry, name = self._pending.popleft()
            executable.run(entry, name=name)
        return executable


def summary(executable: Executable) -> str:
    from rich.console import Console  # Slow to import, and seldom needed.

    from tilestep.profile._summary import print_summary

    text, figures = io.StringIO(), executable._native.summary()
    assert figures is not None, "only the interpreter has no summary"
    print_summary(figures, Console(file=text, width=120))
    return text.getvalue()
