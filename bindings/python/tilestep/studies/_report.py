"""report.html: findings and the table as plain HTML, and the data that viewer/study.js draws with Plotly."""

from __future__ import annotations

import math
from html import escape
from string import Template

from plotly.offline import get_plotlyjs

from tilestep._words import count, duration, size
from tilestep.profile import _viewer
from tilestep.studies._findings import findings, label, tally
from tilestep.studies._study import DETAILS, MAIN_FIGURES, OK, Cell, text
from tilestep.studies._table import Row, Table, kind, number

_MOST_TABLE_ROWS = 1000
_MOST_TABLE_FIGURES = 8


def render(results: Table) -> str:
    constants = ", ".join(f"{key} = {label(value)}" for key, value in results.constants.items())
    body = Template(_viewer.read("study.html")).substitute(
        name=escape(results.name),
        constants=escape(constants),
        headlines="".join(_headlines(results)),
        findings="".join(
            f'<li><span class="badge {severity}">{badge}</span><span>{escape(words)}</span></li>'
            for badge, severity, words in findings(results)
        ),
        table=_table(results),
        plotly=get_plotlyjs(),
    )
    return _viewer.page(results.name, "study.js", _chart_data(results), body=body, more_styles=["study.css"])


def _headlines(results: Table) -> list[str]:
    planned = math.prod(map(len, results.axes.values()))
    cards = [("Points", f"{len(results):,}" + (f" of {planned:,}" if len(results) < planned else ""), tally(results))]
    if best := results.best:
        times = [time for row in results if kind(row) == OK and math.isfinite(time := number(row[results._time]))]
        seconds, cycles = number(best.get("seconds")), _shown(best["cycles"])
        if results._time == "seconds":
            cards.append(("Least time", duration(seconds), f"{cycles} cycles"))
        else:
            cards.append(("Fewest cycles", cycles, duration(seconds) if seconds >= 0 else ""))
        if min(times) > 0:
            cards.append(("Slowest over fastest", f"{max(times) / min(times):.2f}&times;", "in time"))
    if front := results.pareto_front:
        cards.append(("Least tile memory", size(number(front[-1]["max_tile_bytes"])), "on the fullest tile"))
    return [
        f'<div class="card headline"><span>{title}</span><strong>{figure}</strong><span>{escape(note)}</span></div>'
        for title, figure, note in cards
    ]


def _figures(results: Table) -> list[str]:
    """The columns that hold numbers: the main ones, then a function's own, then the breakdown."""
    columns = [column for column in results.columns if column not in results.axes]
    numeric = [column for column in columns if any(math.isfinite(number(row[column])) for row in results)]
    return sorted(numeric, key=lambda column: (column != results._time, column not in MAIN_FIGURES, column in DETAILS))


def _shown(value: Cell) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return escape(text(value))
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def _table(results: Table) -> str:
    columns = [*results.axes, *[figure for figure in _figures(results) if figure not in DETAILS][:_MOST_TABLE_FIGURES]]
    is_text = {column: any(isinstance(row[column], str | bool) for row in results) for column in columns}
    style = {column: "value" if is_text[column] else "number" for column in columns}
    on_front = set(map(id, results.pareto_front))

    def line(row: Row) -> str:
        shown = {key: escape(label(row[key])) if key in results.axes else _shown(row[key]) for key in columns}
        cells = "".join(f'<td class="{style[column]}">{shown[column]}</td>' for column in columns)
        status = '<span class="badge good">Pareto front</span>' if id(row) in on_front else OK
        if kind(row) != OK:
            status = f"<details><summary>{kind(row)}</summary>{escape(str(row['status']).partition(': ')[2])}</details>"
        return f'<tr>{cells}<td class="status">{status}</td></tr>'

    def time(row: Row) -> float:
        return figure if math.isfinite(figure := number(row.get(results._time))) else math.inf

    # The points that did not run are the ones that need looking at, so it is the slowest that give way.
    ran = sorted((row for row in results if kind(row) == OK), key=time)
    others = [row for row in results if kind(row) != OK][: max(_MOST_TABLE_ROWS // 2, _MOST_TABLE_ROWS - len(ran))]
    rows = ran[: _MOST_TABLE_ROWS - len(others)] + others
    order = "Fastest first. " if results.best else ""
    left_out = f" and the other {count(len(results) - len(rows), 'point')}" if len(rows) < len(results) else ""
    head = "".join(f'<th class="{style[column]}">{escape(column)}</th>' for column in columns)
    return (
        f'<p class="hint">{order}results.csv has every column{left_out}.</p><div class="scrolls"><table>'
        f'<thead><tr>{head}<th class="status">status</th></tr></thead><tbody>{"".join(map(line, rows))}</tbody>'
        "</table></div>"
    )


def _chart_data(results: Table) -> dict[str, object]:
    figures = _figures(results)
    indices = {axis: {repr(value): i for i, value in enumerate(values)} for axis, values in results.axes.items()}
    on_front = set(map(id, results.pareto_front))
    return {
        "axes": [
            {"name": axis, "labels": [label(value) for value in values], "isInert": axis in results.inert_axes}
            for axis, values in results.axes.items()
        ],
        "figures": figures,
        "time": results._time,
        "points": [
            {
                "place": [indices[axis][repr(row[axis])] for axis in results.axes],
                "figures": [row[f] if kind(row) == OK and math.isfinite(number(row[f])) else None for f in figures],
                "hasRun": kind(row) == OK,
                "isOnFront": id(row) in on_front,
            }
            for row in results
        ],
    }
