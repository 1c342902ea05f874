"""A sweep's table, and the files that it is written to."""

from __future__ import annotations

import csv
import dataclasses
import os

from tilestep._files import replacing
from tilestep.studies._study import Cell, text
from tilestep.studies._table import Table

# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclasses.dataclass(frozen=True, repr=False)
class SweepResults(Table):
    """What `tilestep.sweep` returns. It is also a sequence of its rows."""

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
        with replacing(path) as temporary, temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
            lines = [self.columns, *(row.values() for row in self.rows)]
            csv.writer(file).writerows([_csv_text(value) for value in line] for line in lines)

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one page that works offline."""
        from tilestep.studies._report import render  # Plotly is slow to import.

        with replacing(path) as temporary:
            temporary.write_text(render(self), encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        return f"<SweepResults {self.name!r}: {len(self._having()):,} of {len(self):,} points ran>"


def _csv_text(value: Cell) -> str:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else text(value)
