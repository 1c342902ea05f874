"""The rows of a sweep, and what they show."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterator
from functools import cached_property

from tilestep.studies._study import OK, Cell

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
    def best(self) -> Row | None:
        """The row with the fewest cycles."""
        return min(self._having("cycles"), key=lambda row: number(row["cycles"]), default=None)

    @cached_property
    def pareto_front(self) -> list[Row]:
        """The rows that no other beats in both `cycles` and `max_tile_bytes`, fastest first. Of equals, the first."""
        front: list[Row] = []
        costs = ("cycles", "max_tile_bytes")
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
            outcome = repr([row[figure] for figure in figures]) if row["status"] == OK else None
            lines[tuple(row[other] for other in self.axes if other != axis)].append(outcome)
        was_compared = any(len(line) > 1 and line[0] is not None for line in lines.values())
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
