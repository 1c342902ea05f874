"""The summary that the commands print."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tilestep import _core, _words
from tilestep.profile import _figures
from tilestep.profile._comparison import Comparison, Difference
from tilestep.profile._findings import findings

BAR_WIDTH = 24
LEAST_COLUMNS_FOR_BARS = 72
SHOWN_OPERATIONS = 5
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


def print_comparison(comparison: Comparison, names: tuple[str, str], console: Console) -> None:
    table = _table(4)
    for heading, differences in (
        ("Totals", comparison.totals),
        ("Cycles by kind", comparison.kinds),
        ("Cycles by op", comparison.operations[: _figures.TOP_OPERATIONS]),
    ):
        _add_section(table, [heading, *names, "change"], map(_difference_row, differences))
    console.print(table)


def _text(words: str, style: str = "") -> Text:
    """Users' names are neither Rich's markup nor the terminal's escape codes."""
    return Text.assemble(("".join(letter if letter.isprintable() else "?" for letter in words), style))


def _headline(summary: _core.Summary) -> Table:
    memory, capacity = summary.memory, summary.machine.bytes_per_tile
    lines = {"Machine": _words.system(summary.machine)}
    if _figures.has_run(summary):
        lines["Cycles"] = f"{summary.cycles:,} ({_words.duration(summary.seconds)})"
        lines["Overlap"] = f"{summary.overlap:.3f}, with {_figures.hidden_share(summary):.0%} of host time hidden"
    lines["Memory"] = (
        f"{_words.size(memory.max_tile_bytes)} on the fullest tile ({memory.max_tile_bytes / capacity:.0%} of "
        f"{_words.size(capacity)}), {_words.size(memory.mean_tile_bytes)} on the mean tile"
    )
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

    host = [("Hidden", summary.host_time.hidden), *named(_figures.exposures(summary), _figures.EXPOSURES)]
    top = [(_figures.title(cost.operation), cost.cycles) for cost in summary.operations[:SHOWN_OPERATIONS]]
    table = _table(3)
    table.add_column(style="blue", no_wrap=True)
    for heading, cycles, whole in (
        ("Mean compute tile of IPU 0", named(_figures.breakdown(summary), _figures.KINDS), summary.cycles),
        ("Lower bounds", named(_figures.lower_bounds(summary), _figures.BOUNDS), summary.cycles),
        ("Host time", host, summary.host_time.total),
        ("Costliest ops", top, summary.cycles),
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
        table.add_row(_text(f"  {name}"), *cells)


def _difference_row(difference: Difference) -> list[str]:
    before, after, change = difference.before, difference.after, difference.change
    if difference.unit == "share":
        return [difference.name, f"{before:.3f}", f"{after:.3f}", f"{change:+.3f}"]
    unit = " B" if difference.unit == "bytes" else ""
    relative = f" ({change / before:+.1%})" if before > 0 and after < 10 * before else ""
    return [difference.name, f"{before:,}{unit}", f"{after:,}{unit}", f"{change:+,}{unit}{relative}"]
