"""The summary that the commands print."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tilestep import _core, _words
from tilestep._what_would_help import Gain
from tilestep.profile import _figures
from tilestep.profile._comparison import Comparison, Difference
from tilestep.profile._findings import findings

BAR_WIDTH = 24
LEAST_COLUMNS_FOR_BARS = 72
SHOWN_OPERATIONS = 5
_FORMATS: dict[str, Callable[[float], str]] = {
    "cycles": "{:,}".format,
    "bytes": "{:,} B".format,
    "seconds": _words.duration,
    "rate": _words.rate,
}
LEVEL_STYLES = {"error": "bold red", "warning": "yellow", "good": "green", "note": "cyan"}


def print_summary(summary: _core.Summary, console: Console) -> None:
    console.print(_headline(summary))
    if _figures.has_run(summary):
        block = "#" if console.options.ascii_only else "█"
        console.print()
        console.print(_cycles_table(summary, block if console.width >= LEAST_COLUMNS_FOR_BARS else ""))
    if found := findings(summary):
        notes = Table.grid(padding=(0, 1))
        for finding in found:
            notes.add_row("*", _text(finding.headline, LEVEL_STYLES[finding.level]) + _text(f" {finding.detail}"))
        console.print()
        console.print(notes)


def print_gains(gains: Sequence[Gain], console: Console) -> None:
    table = _table(3)
    rows = ([gain["resource"], _words.duration(gain["seconds"]), f"{gain['saved']:.1%}"] for gain in gains)
    _add_section(table, ["What would help: twice the", "time", "saved"], rows)
    if gains:
        console.print()
        console.print(table)


def print_comparison(
    comparison: Comparison, settings: Mapping[str, list[str | None]], names: tuple[str, str], console: Console
) -> None:
    for notice in comparison.notices:
        console.print(_text(notice, LEVEL_STYLES["warning"]))
    changed = Table.grid(padding=(0, 2))
    for _ in range(3):
        changed.add_column(overflow="fold")
    values = ([name, *("not set" if value is None else value for value in pair)] for name, pair in settings.items())
    _add_section(changed, ["Settings that differ", *names], values)
    console.print(changed if settings else "No setting differs.")
    console.print()

    table = _table(4)
    for heading, differences in (
        ("Totals", comparison.totals),
        ("Cycles by op type", comparison.types[: _figures.TOP_OPERATIONS]),
        ("Cycles by kind, on IPU 0", comparison.kinds),
        ("Cycles by op", comparison.operations[: _figures.TOP_OPERATIONS]),
    ):
        columns = 4 if comparison.is_comparable else 3
        _add_section(
            table, [heading, *names, "change"][:columns], (_difference_row(each)[:columns] for each in differences)
        )
    console.print(table)


def _text(words: str, style: str = "") -> Text:
    """Users' names are neither Rich's markup nor the terminal's escape codes."""
    return Text.assemble(("".join(letter if letter.isprintable() else "?" for letter in words), style))


def _on_exposed_ipu(summary: _core.Summary) -> str:
    return f" on IPU {_figures.most_exposed_ipu(summary)}" if len(summary.ipus) > 1 else ""


def _headline(summary: _core.Summary) -> Table:
    memory, capacity = summary.memory, summary.machine.bytes_per_tile
    lines = {"Machine": _words.system(summary.machine)}
    if _figures.has_run(summary):
        lines["Cycles"] = f"{summary.cycles:,} ({_words.duration(summary.seconds)})"
        if rate := _figures.batches_per_second(summary):
            lines["Cycles"] += f", {_words.rate(rate)} batches a second"
        hidden = _words.share(_figures.hidden_share(_figures.host_time(summary)))
        overlap = summary.ipus[_figures.most_exposed_ipu(summary)].overlap
        lines["Overlap"] = f"{overlap:.3f}{_on_exposed_ipu(summary)}, with {hidden} of host time hidden"
    lines["Numbers"] = "precision {precision}, {partials} partials".format(**_figures.arithmetic(summary))
    lines["Memory"] = (
        f"{_words.size(memory.max_tile_bytes)} on the fullest tile ({memory.max_tile_bytes / capacity:.0%} of "
        f"{_words.size(capacity)}), {_words.size(memory.mean_tile_bytes)} on the mean tile"
    ) + (f", {_words.size(memory.off_chip_bytes)} off the chip" if memory.off_chip_bytes else "")
    grid = Table.grid(padding=(0, 2))
    for name, line in lines.items():
        grid.add_row(_text(name, "bold"), _text(line))
    return grid


def _cycles_table(summary: _core.Summary, block: str) -> Table:
    def rows(cycles: Iterable[tuple[str, int]], whole: int) -> list[list[str]]:
        return [
            [name, f"{part:,}", f"{part / whole:.1%}", block * round(BAR_WIDTH * min(part / whole, 1))]
            for name, part in cycles
            if part
        ]

    def named(cycles: dict[str, int], names: dict[str, str]) -> list[tuple[str, int]]:
        return [(names[key], part) for key, part in cycles.items()]

    host_time, types = _figures.host_time(summary), _figures.cycles_by_type(summary)
    host = [("Hidden", host_time.hidden), *named(_figures.exposures(host_time), _figures.EXPOSURES)]
    layers = [(f"{row['name']} ({row['repeats']:,} times)", row["cycles"]) for row in _figures.repeated_layers(summary)]
    top = [(_figures.title(cost.operation), cost.cycles) for cost in summary.operations[:SHOWN_OPERATIONS]]
    busiest, of_all_ops = summary.work_by_ipu.index(max(summary.work_by_ipu)), sum(cycles for _, cycles in types)
    table = _table(3)
    table.add_column(style="blue", no_wrap=True)
    for heading, cycles, whole in (
        ("Ops by type", types[:SHOWN_OPERATIONS], of_all_ops),
        ("Repeated layers", layers[:SHOWN_OPERATIONS], of_all_ops),
        ("Costliest ops", top, of_all_ops),
        (
            f"Mean compute tile of IPU {busiest}",
            named(_figures.breakdown(summary.ipus[busiest]), _figures.KINDS),
            summary.cycles,
        ),
        ("Lower bounds", named(_figures.lower_bounds(summary), _figures.BOUNDS), summary.cycles),
        (f"Host time{_on_exposed_ipu(summary)}", host, host_time.total),
    ):
        _add_section(table, [heading, "cycles", "share"], rows(cycles, whole))
    return table


def _table(columns: int) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(overflow="fold")
    for _ in range(columns - 1):
        table.add_column(justify="right", no_wrap=True)
    return table


def _add_section(table: Table, headings: list[str], rows: Iterable[list[str]]) -> None:
    for index, (name, *cells) in enumerate(rows):
        if index == 0:
            if table.row_count:
                table.add_row()
            table.add_row(_text(headings[0], "bold"), *(_text(heading, "dim") for heading in headings[1:]))
        table.add_row(_text(f"  {name}"), *map(_text, cells))


def _difference_row(difference: Difference) -> list[str]:
    before, after, change = difference.before, difference.after, difference.change
    if difference.unit == "share":
        return [difference.name, f"{before:.3f}", f"{after:.3f}", f"{change:+.3f}"]
    shown = _FORMATS[difference.unit]
    relative = f" ({change / before:+.1%})" if before > 0 and after < 10 * before else ""
    return [difference.name, shown(before), shown(after), f"{'-' if change < 0 else '+'}{shown(abs(change))}{relative}"]
