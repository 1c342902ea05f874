"""A sweep's results in plain words, for the terminal and the report."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import NamedTuple

from tilestep._words import count, duration, size
from tilestep.studies._study import DOES_NOT_FIT, FAILED, OK, Cell, text
from tilestep.studies._table import Row, Table, kind, number

_MOST_REASONS = 3


class Finding(NamedTuple):
    label: str
    severity: str
    text: str


def tally(results: Table) -> str:
    kinds = collections.Counter(map(kind, results))
    words = {OK: "ran", DOES_NOT_FIT: "did not fit", FAILED: "failed"}
    return ", ".join(f"{kinds[each]:,} {word}" for each, word in words.items() if kinds[each])


def label(value: Cell) -> str:
    """A value on an axis. Rates and clocks read best in units of 1e9."""
    if isinstance(value, float):
        return f"{value / 1e9:.12g}e9" if 1e8 <= abs(value) < 1e13 else f"{value:.12g}"
    return "none" if value is None else text(value)


def _place(results: Table, row: Row) -> str:
    """A point's values on the axes that matter."""
    varied = [axis for axis, values in results.axes.items() if len(values) > 1 and axis not in results.inert_axes]
    return ", ".join(f"{axis} = {label(row[axis])}" for axis in varied or results.axes)


def _time(results: Table, row: Row) -> str:
    return duration(number(row["seconds"])) if results._time == "seconds" else f"{number(row['cycles']):,.0f} cycles"


def findings(results: Table) -> Iterator[Finding]:
    if best := results.best:
        yield Finding("Fastest", "good", f"{_time(results, best)}, with {_place(results, best)}.")
    if len(results.pareto_front) > 1:
        smallest = results.pareto_front[-1]
        needs = f"{size(number(smallest['max_tile_bytes']))} on the fullest tile and {_time(results, smallest)}"
        yield Finding("Smallest", "good", f"{needs}, with {_place(results, smallest)}.")
    for axis in results.inert_axes:
        yield Finding("No effect", "warning", f"The axis {axis} changed nothing: all its values give the same figures.")
    if misfits := [row for row in results if kind(row) == DOES_NOT_FIT]:
        first = _place(results, misfits[0])
        yield Finding("Too large", "warning", f"{count(len(misfits), 'point')} did not fit, the first with {first}.")
    reasons = collections.Counter(str(row["status"]) for row in results if kind(row) == FAILED)
    for reason, times in reasons.most_common(_MOST_REASONS):
        yield Finding("Failed", "error", f"{count(times, 'point')} {reason}")
    if others := sum(times for _, times in reasons.most_common()[_MOST_REASONS:]):
        yield Finding("Failed", "error", f"{count(others, 'more point')} failed for other reasons.")
