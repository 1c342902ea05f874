"""How a gradient graph is connected to its forward graph."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass


class ExpectedConnectionType(enum.Enum):
    Fwd = 0
    """The value of a forward tensor."""
    FwdGrad = 1
    """The gradient of a forward tensor."""


@dataclass(frozen=True)
class ExpectedConnection:
    fwdId: str
    type: ExpectedConnectionType


@dataclass(frozen=True)
class BwdGraphInfo:
    bwdGraphId: str
    expectedInputs: Sequence[ExpectedConnection]
    expectedOutputs: Sequence[ExpectedConnection]
