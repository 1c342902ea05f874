from __future__ import annotations

import dataclasses
import re
from pathlib import Path
from typing import Annotated

import typer

from tilestep._core import Error
from tilestep._files import check_destinations
from tilestep._options import RunOptions, files_read, files_written
from tilestep._traffic import TrafficResults, _measure
from tilestep._words import duration, size
from tilestep.cli._options import takes_run_options
from tilestep.cli._terminal import JsonOption, print_json, progress_bar

_SCALES = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}
_PATTERN_HELP = (
    "all-reduce, reduce-scatter or all-gather; all-to-all, which is among replicas if there are several; "
    "transpose, halo, gather or multicast; or a CSV file of from,to,bytes."
)
_SIZES_HELP = "Bytes, such as 64,1K,4M, or FIRST:LAST for every power of 4 times FIRST."


def _bytes(text: str) -> int:
    match = re.fullmatch(r"\s*([1-9]\d{0,17})\s*(?:([KMG])(?:iB)?)?\s*", text, re.IGNORECASE)
    if not match:
        raise Error(f"--sizes: expected bytes such as 256, 4K or 16MiB, not '{text}'")
    return int(match[1]) * _SCALES[(match[2] or "").upper()]


def _sizes(text: str) -> list[int]:
    sizes = []
    for part in text.split(","):
        first, colon, last = part.partition(":")
        least, most = _bytes(first), _bytes(last if colon else first)
        if most < least:
            raise Error(f"--sizes: the range '{part}' ends before it starts")
        sizes += [least * 4**power for power in range(32) if least * 4**power < most] + [most]
    return sizes


@takes_run_options(without=tuple(f.name for f in dataclasses.fields(RunOptions) if f.name not in _measure.OPTIONS))
def traffic(
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help=_PATTERN_HELP)],
    options: RunOptions,
    sizes: Annotated[str | None, typer.Option(metavar="LIST", help=_SIZES_HELP)] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Plot time and bandwidth.")] = None,
    json: JsonOption = False,
) -> None:
    """Time a collective, a pattern on the chip or a file of messages, with no model."""
    check_destinations([plot, *files_written(options)], read=[_measure.file_of(pattern), *files_read(options)])
    with progress_bar(pattern) as progress:
        results = _measure.traffic(pattern, None if sizes is None else _sizes(sizes), options, progress=progress)
    if plot:
        results.write_html(plot)
    if json:
        print_json(results.figures())
        return
    _print_table(results)
    for written in filter(None, [plot, *files_written(options)]):
        print(f"Wrote {written}")


def _print_table(results: TrafficResults) -> None:
    print(f"{results.pattern} on {results.machine}")
    chooses = any(point.algorithm for point in results.points)
    print(f"{'size':>10}{'cycles':>14}{'time':>13}{'GB/s':>11}{'bound':>14}{'of bound':>10}{'  algorithm' * chooses}")
    for point in results.points:
        print(
            f"{size(point.size):>10}{point.cycles:>14,}{duration(point.seconds):>13}"
            f"{point.bytes_per_second / 1e9:>11,.2f}{point.bound_cycles:>14,.0f}"
            f"{point.bound_cycles / point.cycles:>10.0%}  {point.algorithm}".rstrip()
        )
    print(f"Latency {duration(results.latency_seconds)}, bandwidth {results.bytes_per_second / 1e9:,.2f} GB/s")
