"""Tilestep's profiles through the interface of PopVision's analysis library. docs/pva.md lists what differs."""

from pva import pva_core as pva_core
from pva.pva_core import *  # noqa: F403
from pva.pva_core import __all__ as __all__
