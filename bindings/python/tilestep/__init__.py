"""A reference interpreter and a cycle-accurate emulator for IPU-class machines."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tilestep import backend as backend
    from tilestep._check import check
    from tilestep._core import CheckResult, Disagreement, Error, OutOfMemory
    from tilestep._operators import load_modules, load_operators, operator
    from tilestep._options import RunOptions
    from tilestep._session import Session
    from tilestep._settings import configure
    from tilestep._traffic import TrafficResults, traffic
    from tilestep._values import Value, op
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
    "TrafficResults",
    "Value",
    "check",
    "configure",
    "load_modules",
    "load_operators",
    "op",
    "operator",
    "sweep",
    "traffic",
]

# Each is imported when it is first used. So a command is ready for Ctrl-C before it loads any library, and loads only
# those that it needs.
_HOMES = {
    "CheckResult": "_core",
    "Disagreement": "_core",
    "Error": "_core",
    "OutOfMemory": "_core",
    "Profile": "profile",
    "RunOptions": "_options",
    "Session": "_session",
    "SweepResults": "studies",
    "TrafficResults": "_traffic",
    "Value": "_values",
    "check": "_check",
    "configure": "_settings",
    "load_modules": "_operators",
    "load_operators": "_operators",
    "op": "_values",
    "operator": "_operators",
    "sweep": "studies",
    "traffic": "_traffic",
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
        return [*__all__, "backend"]
