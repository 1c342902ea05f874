"""Markdown tables, and their places in the docs."""

from collections.abc import Iterable, Iterator, Sequence

Tables = Iterator[tuple[str, str]]
"""Names and texts. A name that ends in .svg is a plot's file."""


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A heading that starts with '>' is that of a column of numbers, which is aligned to the right."""
    titles = [title.removeprefix(">") for title in header]
    rule = ["--:" if title.startswith(">") else "---" for title in header]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in (titles, rule, *rows))


def replace_table(page: str, name: str, table: str) -> str:
    """A page keeps the table between <!-- NAME --> and the next <!-- end -->."""
    start, end = f"<!-- {name} -->", "<!-- end -->"
    before, _, rest = page.partition(start)
    _, closed, after = rest.partition(end)
    if not closed:
        raise ValueError(f"the page has no place for the table '{name}': add {start} and {end}")
    return f"{before}{start}\n\n{table}\n\n{end}{after}"
