"""PopART's compiled module, under whose name some programs look for its classes and enumerations."""

from popart import *  # noqa: F403
