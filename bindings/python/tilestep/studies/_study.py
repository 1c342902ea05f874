"""What is swept: a grid of points, and the way to measure one."""

from __future__ import annotations

import abc
import dataclasses
import enum
import itertools
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tilestep import _core
from tilestep._host_memory import out_of_host_memory
from tilestep.profile._figures import KINDS

MOST_POINTS = 10_000

Point = dict[str, Any]
Cell = bool | int | float | str | None

OK, DOES_NOT_FIT, FAILED = "ok", "does not fit", "failed"
MAIN_FIGURES = ("cycles", "seconds", "overlap", "max_tile_bytes")
DETAILS = ("host_time_hidden", *(f"{kind}_cycles" for kind in KINDS))


@dataclasses.dataclass(frozen=True)
class Outcome:
    status: str
    figures: dict[str, Cell] = dataclasses.field(default_factory=dict)
    #: Whether measuring again would give the same. A rerun tries the other points again.
    is_final: bool = True

    @classmethod
    def of_error(cls, error: BaseException) -> Outcome:
        if isinstance(error, MemoryError):
            return cls(f"{FAILED}: {out_of_host_memory(error)}", is_final=False)
        message = " ".join(str(error).split())
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, _core.OutOfMemory):
            cause = cause.__context__  # PopART raises an exception of its own in its place.
        if cause is not None:
            return cls(f"{DOES_NOT_FIT}: {message}")
        if isinstance(error, _core.Error):
            return cls(f"{FAILED}: {message}", is_final=False)
        return cls(f"{FAILED}: {type(error).__name__}{': ' if message else ''}{message}", is_final=False)


class Study(abc.ABC):
    """It is pickled, and measures its points on the workers."""

    #: The columns that its table has even if no point ran.
    usual_figures: tuple[str, ...] = ()

    def __init__(self, name: str, axes: Mapping[str, Iterable[Any]]) -> None:
        self.name = name
        self.axes = {axis: _values_of(axis, values) for axis, values in axes.items()}
        if not self.axes:
            raise _core.Error("there is nothing to sweep; give at least one axis, such as io_tiles = [0, 32, 64]")
        if (count := math.prod(map(len, self.axes.values()))) > MOST_POINTS:
            raise _core.Error(f"the axes make {count:,} points, but a study has at most {MOST_POINTS:,}")

    def points(self) -> list[Point]:
        """Every combination of values. The last axis changes fastest."""
        return [dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values())]

    @abc.abstractmethod
    def depends_on(self, point: Point) -> object:
        """All that decides a point's outcome. A saved outcome is used again while this stays the same."""

    @abc.abstractmethod
    def files(self) -> list[str]:
        """Those that it is known to read."""

    @abc.abstractmethod
    def measure(self, point: Point) -> Outcome: ...

    @abc.abstractmethod
    def constants(self) -> dict[str, Cell]:
        """What all points share, for the report."""


def _values_of(axis: object, values: object) -> list[Any]:
    if not isinstance(axis, str) or axis == "status":
        raise _core.Error(f"an axis cannot be called {axis!r}")
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise _core.Error(f"the axis '{axis}' must be a list of values, such as [{values!r}]")
    listed = list(itertools.islice(values, MOST_POINTS + 1))
    if not 0 < len(listed) <= MOST_POINTS:
        raise _core.Error(f"the axis '{axis}' must have from 1 to {MOST_POINTS:,} values")
    seen: set[Cell] = set()
    for value in listed:
        if (label := cell(value)) in seen:
            advice = "" if isinstance(value, Cell) else "; sweep over names, and look the values up in the function"
            raise _core.Error(f"the axis '{axis}' has the value {label!r} twice{advice}")
        seen.add(label)
    return listed


def cell(value: object) -> Cell:
    """Any value as one cell of a table."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, Mapping):
        return ",".join(f"{key}={text(cell(item))}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(text(cell(item)) for item in value)}]"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    shown = str(getattr(value, "__name__", value))
    if shown != object.__repr__(value):
        return shown
    # Its address would tell the reader nothing, and change with every sweep.
    fields = {name: item for name, item in getattr(value, "__dict__", {}).items() if isinstance(item, Cell)}
    return f"{type(value).__name__}({cell(fields)})"


def text(value: Cell) -> str:
    """A cell as a study file would spell it."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def columns_of_run(figures: Mapping[str, Any]) -> dict[str, Cell]:
    """The figures of `tilestep run --json` that a row holds."""
    details = (figures["host_time"]["hidden_share"], *(figures["breakdown"][kind] for kind in KINDS))
    return {name: figures[name] for name in MAIN_FIGURES} | dict(zip(DETAILS, details, strict=True))
