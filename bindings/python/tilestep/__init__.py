"""A reference interpreter and a cycle-accurate emulator for IPU-class machines."""

import importlib
from typing import TYPE_CHECKING

from tilestep._core import CheckResult, Disagreement, Error, OutOfMemory
from tilestep._options import RunOptions
from tilestep._settings import configure

if TYPE_CHECKING:
    from tilestep._session import Session, check
    from tilestep.profile import Profile
    from tilestep.studies import SweepResults, sweep

    __version__: str

__all__ = [
    "CheckResult",
    "Disagreement",
    "Error",
    "OutOfMemory",
    "Profile",
    "RunOptions",
    "Session",
    "SweepResults",
    "check",
    "configure",
    "sweep",
]

# These are imported when they are first used, so that a command starts without the libraries that it does not need.
_HOMES = {
    "Session": "_session",
    "check": "_session",
    "Profile": "profile",
    "SweepResults": "studies",
    "sweep": "studies",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "backend":
            return importlib.import_module("tilestep.backend")
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("tilestep")
        if name not in _HOMES:
            raise AttributeError(f"module 'tilestep' has no attribute '{name}'")
        return getattr(importlib.import_module(f"tilestep.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
