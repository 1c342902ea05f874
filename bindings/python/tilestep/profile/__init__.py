"""Reading profiles: figures, summaries and reports."""

from tilestep.profile._profile import Profile

__all__ = ["Profile"]
