"""Times communication with no model: a collective, a pattern on the chip, or a list of messages."""

from tilestep._traffic._measure import traffic
from tilestep._traffic._results import TrafficPoint, TrafficResults

__all__ = ["TrafficPoint", "TrafficResults", "traffic"]
