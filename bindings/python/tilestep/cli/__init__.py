"""The `tilestep` command."""

import atexit
import gc
import io
import os
import sys

from tilestep._stopping import stop_on_signals

__all__ = ["main"]


def main() -> None:
    """Runs the command in `sys.argv`, and exits."""
    stop_on_signals()
    # Importing makes many objects that last, and searching them for cycles would take a tenth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from tilestep.cli._application import execute  # Slow enough for a Ctrl-C to land in it.

    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # The caller closed it.
            setattr(sys, stream, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names may be in any script, whatever the locale. A write must fail while the command can still report it.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    execute(sys.argv[1:])
