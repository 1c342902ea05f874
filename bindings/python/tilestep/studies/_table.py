"""The rows of a sweep, and what they show."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterator
from functools import cached_property

from tilestep.studies._study import FAILED, OK, Cell

Row = dict[str, Cell]


@dataclasses.dataclass(frozen=True, repr=False)
class Table:
    """It is also a sequence of its rows."""

    name: str
    axes: dict[str, list[Cell]]
    #: What all points share.
    constants: dict[str, Cell]
    #: For each finished point, in the order of the axes: its axes, `status` and figures.
    rows: list[Row]
    #: How many of them an earlier sweep had saved.
    reused: int

    @cached_property
    def columns(self) -> list[str]:
        """The keys of every row. A figure that a point lacks is None."""
        return list(self.rows[0]) if self.rows else [*self.axes, "status"]

    @cached_property
    def _time(self) -> str:
        """The figure to rank by: the cycles, unless the points' clocks differ."""
        timed = [row for row in self._having("cycles", "seconds") if number(row["seconds"]) > 0]
        clocks = [number(row["cycles"]) / number(row["seconds"]) for row in timed]
        return "cycles" if all(math.isclose(clock, clocks[0]) for clock in clocks) else "seconds"

    @cached_property
    def best(self) -> Row | None:
        """The row that takes the least time."""
        return min(self._having("cycles", self._time), key=lambda row: number(row[self._time]), default=None)

    @cached_property
    def pareto_front(self) -> list[Row]:
        """The rows that no other beats in both time and `max_tile_bytes`, fastest first. Of equals, the first."""
        front: list[Row] = []
        costs = (self._time, "max_tile_bytes")
        for row in sorted(self._having(*costs), key=lambda row: [number(row[cost]) for cost in costs]):
            if not front or number(row["max_tile_bytes"]) < number(front[-1]["max_tile_bytes"]):
                front.append(row)
        return front

    @cached_property
    def inert_axes(self) -> list[str]:
        """The axes that changed no figure, nor whether a point ran."""
        return [axis for axis in self.axes if self._is_inert(axis)]

    def _is_inert(self, axis: str) -> bool:
        figures = [column for column in self.columns if column not in (*self.axes, "status")]
        lines = collections.defaultdict(list)
        for row in self.rows:
            # A point that does not fit still has the memory that it would need.
            outcome = None if kind(row) == FAILED else repr([kind(row), *(row[figure] for figure in figures)])
            lines[tuple(row[other] for other in self.axes if other != axis)].append((outcome, kind(row) == OK))
        was_compared = any(len(line) > 1 and line[0][1] for line in lines.values())
        return was_compared and all(len(set(line)) == 1 for line in lines.values())

    def _having(self, *figures: str) -> list[Row]:
        ran = (row for row in self.rows if row["status"] == OK)
        return [row for row in ran if all(math.isfinite(number(row.get(figure))) for figure in figures)]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.rows[index]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)


def number(value: Cell) -> float:
    """NaN for a cell that holds no number."""
    return value if isinstance(value, int | float) and not isinstance(value, bool) else math.nan


def kind(row: Row) -> str:
    """OK, DOES_NOT_FIT or FAILED."""
    return str(row["status"]).partition(":")[0]
