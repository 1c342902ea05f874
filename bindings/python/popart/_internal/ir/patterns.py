from popart._enums import PatternsLevel
from popart._patterns import Patterns

__all__ = ["Patterns", "PatternsLevel"]
