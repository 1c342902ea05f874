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
        for rule in (_host_time, _balance, _waiting, _exchange, _costliest_type, _costliest_operation):
            found += rule(summary)
    return sorted(found, key=lambda finding: get_args(Level).index(finding.level))


def misfit(summary: _core.Summary) -> str:
    """Why a program does not fit, or nothing if it does."""
    memory, machine = summary.memory, summary.machine
    if not memory.tiles_over_capacity:
        return ""
    tiles = machine.tiles_per_ipu * machine.ipus_per_replica
    capacity = _words.size(machine.bytes_per_tile)
    return f"{memory.tiles_over_capacity:,} of its {tiles:,} tiles would need more than {capacity}"


def _memory(summary: _core.Summary) -> Iterator[Finding]:
    memory, capacity, peak = summary.memory, summary.machine.bytes_per_tile, summary.memory.peak
    step = f" at {peak.step}" if peak.step else ""
    detail = (
        f"Tile {memory.fullest_tile} of IPU {memory.fullest_ipu} needs {_words.size(memory.max_tile_bytes)}{step}; "
        f"the mean tile needs {_words.size(memory.mean_tile_bytes)}."
    )
    if memory.max_tile_bytes - peak.gap_bytes <= capacity < memory.max_tile_bytes:
        detail += (
            f" What is live would fit: {_words.size(peak.gap_bytes)} are gaps between buffers, each of which keeps one "
            "address on all its tiles."
        )
    if reason := misfit(summary):
        yield Finding("error", f"The program does not fit: {reason}.", detail, {"view": "memory"})
    elif memory.max_tile_bytes > NEARLY_FULL * capacity:
        yield Finding("warning", "Tile memory is nearly full.", detail, {"view": "memory"})


def _host_time(summary: _core.Summary) -> Iterator[Finding]:
    ipu, host = _figures.most_exposed_ipu(summary), _figures.host_time(summary)
    if host.total == 0:
        return
    exposures = _figures.exposures(host)
    exposed_share = (host.total - host.hidden) / summary.cycles
    cause = max(exposures, key=exposures.__getitem__)
    time = f"IPU {ipu}'s host time" if len(summary.ipus) > 1 else "the host time"
    hidden = f"{_words.share(_figures.hidden_share(host)) if host.hidden else 'None'} of {time} is hidden"
    headline = f"{hidden[0].upper()}{hidden[1:]}; what is exposed takes {_words.share(exposed_share)} of the run."
    level: Level = "good" if 2 * host.hidden > host.total and exposed_share < NOTABLE_SHARE else "note"
    detail = (
        _advice(summary, ipu, cause) if exposed_share >= NEGLIGIBLE_SHARE else "Hiding more would gain next to nothing."
    )
    yield Finding(
        "warning" if exposed_share > 2 * NOTABLE_SHARE else level, headline, detail, {"exposure": cause, "ipu": ipu}
    )


def _advice(summary: _core.Summary, ipu: int, cause: str) -> str:
    """It names nothing that the run does already."""
    own, work = summary.ipus[ipu], summary.work_by_ipu[ipu]
    host, strategy = own.host_time, summary.options.get("strategy", "")
    overlaps = strategy.startswith("overlap") if strategy else host.hidden > 0
    cycles = dict(_figures.cycles_by_type(summary))
    remote, hosts = (sum(cycles.get(f"{side}{way}", 0) for way in ("Load", "Store")) for side in ("Remote", "Host"))
    fewer_bytes = "Keep more on the chip, or use it for more work each time" if remote > hosts else "Move fewer bytes"
    if host.total > 2 * max(summary.work_by_ipu) and 2 * host.total > summary.cycles:
        share = _words.share(host.total / summary.cycles)
        return f"The copies take {share} of the run, far more than any compute could hide. {fewer_bytes}."
    if cause == "on_compute_tiles":
        remedy = "Use IO tiles" if not summary.machine.io_tiles else "Send these through the IO tiles too"
        ending = "." if overlaps or remote > hosts else ", with an overlapping strategy."
        return f"The compute tiles make the copies themselves. {remedy}{ending}"
    if cause == "before_compute":
        return "The first inputs arrive before there is anything to compute. A longer loop dilutes that."
    if cause == "after_compute":
        return "The last results leave after all compute is done. A longer loop dilutes that."
    if 2 * (host.hidden - own.breakdown.ipu_link) > work:  # At the least: link exchanges hide host time too.
        return f"Most compute already runs beside a copy, and the copies outlast it. {fewer_bytes}."
    if not overlaps and remote <= hosts:
        return "Little compute is scheduled beside the IO tiles' copies. An overlapping strategy schedules more."
    if (
        strategy == "overlap-inner-loop"
        and min(_figures.count_of(summary, n) for n in ("batches", "inner_batches")) > 1
    ):
        return "The inner loop drains after each batch. The strategy overlap-loops carries on from one into the next."
    if cause == "at_other_ipus":
        return f"During the copies IPU {ipu} waits for other IPUs, and has nothing to compute."
    return f"The compute tiles wait for the IO tiles, with nothing to do until those have finished. {fewer_bytes}."


def _balance(summary: _core.Summary) -> Iterator[Finding]:
    work = summary.work_by_ipu
    if max(work) * len(work) > UNEVEN_IPUS * sum(work):
        busiest = work.index(max(work))
        headline = f"IPU {busiest} has {max(work) * len(work) / sum(work):.1f} times the work of the mean IPU."
        detail = f"It works for {max(work):,} cycles, and IPU {work.index(min(work))} for {min(work):,}."
        yield Finding("warning", headline, detail, {"ipu": busiest})


def _busiest(summary: _core.Summary) -> int:
    return summary.work_by_ipu.index(max(summary.work_by_ipu))


def _waiting(summary: _core.Summary) -> Iterator[Finding]:
    ipu = _busiest(summary)
    host = summary.ipus[ipu].host_time
    for_host = host.total - host.hidden - host.on_compute_tiles
    if ipu != _figures.most_exposed_ipu(summary):  # It also waits while the host holds up another IPU.
        for_host = max(for_host, sum(_figures.exposures(_figures.host_time(summary)).values()))
    share = (summary.ipus[ipu].breakdown.wait - for_host) / summary.cycles
    if share > LARGE_WAIT_SHARE:
        others = ", or wait for other IPUs" if summary.machine.ipus_per_replica > 1 else ""
        headline = f"Apart from host IO, the mean compute tile of IPU {ipu} is idle for {share:.0%} of the run."
        detail = f"Tiles idle at barriers, and in steps too small to occupy them all{others}."
        yield Finding("note", headline, detail, {"view": "tiles", "ipu": ipu})


def _exchange(summary: _core.Summary) -> Iterator[Finding]:
    parts = summary.ipus[_busiest(summary)].breakdown
    for kind, cycles, words in (("exchange", parts.exchange, "On-chip"), ("link_exchange", parts.ipu_link, "IPU-link")):
        if cycles > max(parts.compute, NOTABLE_SHARE * summary.cycles):
            headline = f"{words} exchange takes longer than compute: {cycles / summary.cycles:.0%} of the run."
            yield Finding(
                "note", headline, "The program does little arithmetic for each byte it moves.", {"kind": kind}
            )


def _costliest_type(summary: _core.Summary) -> Iterator[Finding]:
    """For the type of which no one op stands out."""
    types = _figures.cycles_by_type(summary)
    ops = [cost for cost in summary.operations if _figures.short_type(cost.operation) == types[0][0]]
    if len(ops) > 2 and ops[0].flops and ops[0].cycles <= NOTABLE_SHARE * summary.cycles:
        name, cycles = types[0]
        headline = f"The {len(ops):,} {name} ops take {cycles / sum(each for _, each in types):.0%} of all ops' cycles."
        computing = sum(cost.compute_cycles for cost in ops) / cycles
        detail = f"Compute sets take {computing:.0%} of that; the rest moves their data."
        yield Finding("note", headline, detail, {"view": "operations"})


def _costliest_operation(summary: _core.Summary) -> Iterator[Finding]:
    cost = next((cost for cost in summary.operations if cost.index >= 0 and cost.flops), None)
    if cost and cost.cycles > NOTABLE_SHARE * summary.cycles:
        headline = f"{_figures.title(cost.operation)} takes {cost.cycles / summary.cycles:.0%} of the run."
        detail = f"Compute sets take {cost.compute_cycles:,} of its {cost.cycles:,} cycles; the rest move its data."
        yield Finding("note", headline, detail, {"operation": cost.index})
