"""Makes a Python process fit for Graphcore's own applications. `tilestep launch` runs this package."""

import atexit
import functools
import sys

from tilestep import _settings
from tilestep._accounts import Account, keep_accounts
from tilestep._launch import _compiled, _old_python


def _state(accounts: list[Account]) -> None:
    sys.stdout.flush()
    for number, account in enumerate(accounts, 1):
        print(f"tilestep: session {number} ({account.name}): {account.statement()}", file=sys.stderr)


@functools.cache
def prepare_process() -> None:
    """Importing `popart` calls this too, for a launched program's children and for programs that lack a launch."""
    if not _settings.is_launched():
        _compiled.point_to_launch()
        return
    _compiled.serve()
    _old_python.allow_instances_as_defaults()
    _old_python.restore_numpy_aliases()
    atexit.register(_state, keep_accounts())
