"""What a summary means, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, get_args

from tilestep import _core, _words
from tilestep.profile import _figures

Level = Literal["error", "warning", "good", "note"]  # In the order in which they are listed.

NEARLY_FULL = 0.9
NEGLIGIBLE_SHARE = 0.01  # These three are of the run's cycles.
NOTABLE_SHARE = 0.1
LARGE_WAIT_SHARE = 0.3
UNEVEN_IPUS = 1.25  # The busiest over the mean.

_EXPOSURE_ADVICE = {
    "on_compute_tiles": "The compute tiles make the copies themselves. Use IO tiles and an overlapping strategy.",
    "at_hand_over": "The compute tiles wait for the IO tiles, with little scheduled beside the copies. An overlapping "
    "strategy schedules more.",
    "before_compute": "The first inputs arrive before there is anything to compute. A longer loop dilutes that.",
    "after_compute": "The last results leave after all compute is done. A longer loop dilutes that.",
    "at_other_ipus": "During the copies IPU 0 waits for other IPUs, and has nothing to compute.",
}


@dataclass(frozen=True)
class Finding:
    level: Level
    headline: str
    detail: str
    # Where the report shows it: a "view", or the step that best shows an "exposure", "kind", "operation" or "ipu".
    place: dict[str, str | int] = field(default_factory=dict)


def findings(summary: _core.Summary) -> list[Finding]:
    found = list(_memory(summary))
    if _figures.has_run(summary):
        for rule in (_host_time, _balance, _waiting, _exchange, _costliest_operation):
            found += rule(summary)
    return sorted(found, key=lambda finding: get_args(Level).index(finding.level))


def _memory(summary: _core.Summary) -> Iterator[Finding]:
    memory, capacity = summary.memory, summary.machine.bytes_per_tile
    detail = (
        f"Tile {memory.fullest_tile} of IPU {memory.fullest_ipu} needs {_words.size(memory.max_tile_bytes)} of "
        f"{_words.size(capacity)}; the mean tile needs {_words.size(memory.mean_tile_bytes)}."
    )
    if memory.tiles_over_capacity:
        headline = f"The program does not fit on {_words.count(memory.tiles_over_capacity, 'tile')}."
        yield Finding("error", headline, detail, {"view": "memory"})
    elif memory.max_tile_bytes > NEARLY_FULL * capacity:
        yield Finding("warning", "Tile memory is nearly full.", detail, {"view": "memory"})


def _host_time(summary: _core.Summary) -> Iterator[Finding]:
    host = summary.host_time
    if host.total == 0:
        return
    exposures = _figures.exposures(summary)
    exposed_share = (host.total - host.hidden) / summary.cycles
    cause = max(exposures, key=exposures.__getitem__)
    hidden = f"{_figures.hidden_share(summary):.0%} of host time is hidden" if host.hidden else "No host time is hidden"
    headline = f"{hidden}; what is exposed takes {exposed_share:.0%} of the run."
    detail = _EXPOSURE_ADVICE[cause]
    hidden_by_work = host.hidden - summary.breakdown.ipu_link  # At the least: link exchanges hide host time too.
    if exposed_share < NEGLIGIBLE_SHARE:
        detail = "Hiding more would gain next to nothing."
    elif cause == "at_hand_over" and 2 * hidden_by_work > summary.work_by_ipu[0]:
        detail = "Most compute already runs beside a copy, and the copies outlast it. Move fewer bytes."
    level: Level = "good" if 2 * host.hidden > host.total else "note"
    place: dict[str, str | int] = {"exposure": cause}
    yield Finding("warning" if exposed_share > 2 * NOTABLE_SHARE else level, headline, detail, place)


def _balance(summary: _core.Summary) -> Iterator[Finding]:
    work = summary.work_by_ipu
    if max(work) * len(work) > UNEVEN_IPUS * sum(work):
        busiest = work.index(max(work))
        headline = f"IPU {busiest} has {max(work) * len(work) / sum(work):.1f} times the work of the mean IPU."
        detail = f"It works for {max(work):,} cycles, and IPU {work.index(min(work))} for {min(work):,}."
        yield Finding("warning", headline, detail, {"ipu": busiest})


def _waiting(summary: _core.Summary) -> Iterator[Finding]:
    host = summary.host_time
    for_host = host.total - host.hidden - host.on_compute_tiles
    share = (summary.breakdown.wait - for_host) / summary.cycles
    if share > LARGE_WAIT_SHARE:
        others = ", or wait for other IPUs" if summary.machine.ipus_per_replica > 1 else ""
        headline = f"Apart from host IO, the mean compute tile of IPU 0 is idle for {share:.0%} of the run."
        detail = f"Tiles idle at barriers, and in steps too small to occupy them all{others}."
        yield Finding("note", headline, detail, {"view": "tiles"})


def _exchange(summary: _core.Summary) -> Iterator[Finding]:
    parts = summary.breakdown
    for kind, cycles, words in (("exchange", parts.exchange, "On-chip"), ("link_exchange", parts.ipu_link, "IPU-link")):
        if cycles > max(parts.compute, NOTABLE_SHARE * summary.cycles):
            headline = f"{words} exchange takes longer than compute: {cycles / summary.cycles:.0%} of the run."
            yield Finding(
                "note", headline, "The program does little arithmetic for each byte it moves.", {"kind": kind}
            )


def _costliest_operation(summary: _core.Summary) -> Iterator[Finding]:
    cost = next((cost for cost in summary.operations if cost.index >= 0 and cost.flops), None)
    if cost and cost.cycles > NOTABLE_SHARE * summary.cycles:
        headline = f"{_figures.title(cost.operation)} takes {cost.cycles / summary.cycles:.0%} of the run."
        detail = f"Compute sets take {cost.compute_cycles:,} of its {cost.cycles:,} cycles; the rest move its data."
        yield Finding("note", headline, detail, {"operation": cost.index})
