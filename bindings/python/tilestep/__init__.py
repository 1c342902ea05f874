"""A reference interpreter and a cycle-accurate emulator for IPU-class machines."""

from tilestep._core import Disagreement, Error, OutOfMemory
from tilestep._settings import configure

__all__ = ["Disagreement", "Error", "OutOfMemory", "configure"]
