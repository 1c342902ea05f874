"""Names and source locations, which follow an op into error messages and profiles."""

import itertools
import os
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

__all__ = ["DebugContext", "DebugInfo", "SourceLocation", "closePoplarDebugInfo", "initializePoplarDebugInfo"]

_PACKAGE = os.path.dirname(__file__) + os.sep


@dataclass(frozen=True)
class SourceLocation:
    functionName: str
    fileName: str
    lineNumber: int


def _caller() -> SourceLocation:
    """Where the user's code called into this package."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return SourceLocation(frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno)


class DebugContext:
    """A name and a place in the source: `DebugContext([debugInfo,] name[, loc])`. A plain str will do instead."""

    def __init__(self, *args: Any, debugInfo: "DebugInfo | None" = None, name: str = "", loc: Any = None) -> None:
        for argument in args:
            if isinstance(argument, DebugInfo):
                debugInfo = argument
            elif isinstance(argument, SourceLocation):
                loc = argument
            elif isinstance(argument, str):
                name = argument
            else:
                raise TypeError(f"a debug context must be a str or a DebugContext, not {type(argument).__name__}")
        self._name: str = "/".join(filter(None, (debugInfo._context._name if debugInfo else "", name)))
        self._location: SourceLocation = loc or _caller()


def as_context(given: str | DebugContext | None) -> DebugContext:
    return given if isinstance(given, DebugContext) else DebugContext("" if given is None else given)


class DebugInfo:
    """A layer of the user's own, whose name is put in front of those of the contexts that are made from it."""

    _ids = itertools.count(1)

    def __init__(self, debugContext: str | DebugContext, layer: str) -> None:
        self._context = as_context(debugContext)
        self._id = next(self._ids)
        self._values: dict[str, object] = {"layer": layer}

    def getId(self) -> int:
        return self._id

    def setValue(self, name: str, value: object) -> bool:
        """Returns False, and keeps the old value, if `name` has one."""
        return self._values.setdefault(name, value) is value


def initializePoplarDebugInfo(filename: str, format: str = "json") -> None:
    """Writes no file: Tilestep keeps names and source lines in the profile itself."""


def closePoplarDebugInfo() -> None:
    """See `initializePoplarDebugInfo`."""
