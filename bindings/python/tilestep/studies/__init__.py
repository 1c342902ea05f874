"""Sweeps over a design space, and the search for the fastest options."""

from tilestep.studies._results import SweepResults
from tilestep.studies._sweep import sweep

__all__ = ["SweepResults", "sweep"]
