"""Some programs name these by this path."""

from ._errors import OutOfMemoryException
from ._session import InferenceSession, TrainingSession

__all__ = ["InferenceSession", "OutOfMemoryException", "TrainingSession"]
