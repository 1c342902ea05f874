"""The HTML report: what the viewer is told of a profile. viewer/data.js has the types."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from tilestep import _core, _words
from tilestep._settings import target_values
from tilestep.profile import _figures, _viewer
from tilestep.profile._comparison import compare, settings_that_differ
from tilestep.profile._findings import findings
from tilestep.profile._recording import Integers, Recording, distinct_names

# These keep a page small enough to mail. They limit what is drawn; totals come from the whole profile.
MAX_RUNS = 16
MAX_EVENTS = 600_000
MIN_EVENTS_PER_RUN = 5_000
MAX_TABLE_SPANS = 2_000_000


def render(recordings: list[Recording]) -> str:
    """The page of one profile, or of two to compare."""
    summaries = [recording.summary() for recording in recordings]
    names = distinct_names(recordings)
    comparison = None
    if len(summaries) == 2:
        comparison = asdict(compare(summaries[0], summaries[1], (f"A ({names[0]})", f"B ({names[1]})")))
        comparison["settings"] = settings_that_differ(*summaries)
    data = {
        "profiles": [
            _profile(each, share=1 / len(recordings)) | {"name": name}
            for each, name in zip(recordings, names, strict=True)
        ],
        "comparison": comparison,
        "words": {"kinds": _figures.KINDS, "bounds": _figures.BOUNDS, "exposures": _figures.EXPOSURES},
    }
    return _viewer.page(names[0], "profile.js", data)


def _profile(recording: Recording, share: float) -> dict[str, Any]:
    """`share` is this profile's part of the page's limits."""
    omissions = [recording.data.warning] if recording.data.warning else []
    program = recording.program
    return {
        "system": _words.system(recording.machine),
        "target": recording.machine.description,
        "options": program.options,
        "operations": [_operation(operation) for operation in recording.operations],
        "gains": recording.gains,
        "peaks": _peaks(recording),
        "network": _network(program.network),
        "off_chip": [{"name": buffer.name, "ipu": buffer.ipu, "bytes": buffer.bytes} for buffer in program.off_chip],
        "steps": [_step(step) for step in recording.steps],
        "tables": _tables(recording, int(share * MAX_TABLE_SPANS), omissions),
        "liveness": program.liveness,
        "buffers": [_buffer(*pair) for pair in zip(recording.buffers, recording.buffer_bytes, strict=True)],
        "memory": [
            {"including_gaps": ipu.including_gaps.tolist(), "excluding_gaps": ipu.excluding_gaps.tolist()}
            for ipu in program.memory
        ],
        "runs": _runs(recording, int(share * MAX_EVENTS), omissions),
        "omissions": omissions,
    }


def _operation(operation: _core.Operation) -> dict[str, Any]:
    names = {
        "title": _figures.title(operation),
        "type": _figures.short_type(operation),
        "layer": _figures.layer_of(operation)[0],
    }
    return _figures.describe(operation) | names


def _peaks(recording: Recording) -> dict[str, float]:
    """The matrix units' is for the fastest type that the program multiplies. Paired tiles may hear twice as much."""
    products = (step for step in recording.steps if step.kind is _core.StepKind.COMPUTE and step.lower_bound > 0)
    machine, keys = recording.machine, target_values(recording.machine.description)
    port, paired = keys.get("exchange.bytes_per_cycle", 0), keys.get("exchange.paired_bytes_per_cycle")
    return {
        "matrix": max((step.flops / step.lower_bound for step in products), default=0),
        "exchange": (paired if isinstance(paired, int) else 2 * port) * (machine.tiles_per_ipu - machine.io_tiles),
    }


def _network(network: _core.Network) -> dict[str, Any]:
    return {
        "topology": network.topology,
        "ipus_per_rack": network.ipus_per_rack,
        "nodes": [{"name": node.name, "rack": node.rack} for node in network.nodes],
        "links": [[link.sender, link.receiver] for link in network.links],
    }


def _step(step: _core.ProfiledStep) -> dict[str, Any]:
    return {
        "kind": step.kind.name.lower(),
        "name": step.name,
        "operation": step.operation,
        "vertex": step.vertex,
        "flops": step.flops,
        "bound": math.floor(step.lower_bound),
        "parts": [
            [2 * part.ipu + part.on_io_tiles, part.cycles_by_tile, part.bytes_in, part.bytes_out] for part in step.parts
        ],
    }


def _buffer(buffer: _core.TileBuffer, size: int) -> dict[str, Any]:
    return {
        "name": buffer.name,
        "kind": buffer.kind.name.lower(),
        "operation": buffer.operation,
        "ipu": buffer.ipu,
        "table": buffer.bytes_by_tile,
        "bytes": size,
        "live": buffer.live,
    }


def _tables(recording: Recording, limit: int, omissions: list[str]) -> list[list[int]]:
    grain = 1
    if sum(np.count_nonzero(np.diff(table.values)) for table in recording.tables) > limit:
        grain = math.ceil(sum(len(table.values) for table in recording.tables) / limit)
        omissions.append(f"A step's or a tensor's figure by tile is the largest of each {grain} neighbouring tiles.")
    return [_spans(table.first_tile, table.values, grain) for table in recording.tables]


def _spans(first_tile: int, values: Integers, grain: int) -> list[int]:
    """The first tile, then a count of tiles and their figure for each span of equal figures."""
    if len(values) == 0:
        return [first_tile]
    coarse = np.maximum.reduceat(values, np.arange(0, len(values), grain))
    firsts = np.flatnonzero(np.diff(coarse, prepend=-1))
    counts = np.diff(firsts * grain, append=len(values))
    return [first_tile, *np.column_stack([counts, coarse[firsts]]).ravel().tolist()]


def _runs(recording: Recording, events_left: int, omissions: list[str]) -> list[dict[str, Any]]:
    """A profile without a run gets an empty one, which carries the memory figures."""
    count = len(recording.runs)
    if count == 0:
        return [_run("No run", recording.summary(), np.zeros((0, 4), np.int64), _core.ProfiledRun())]
    if count > MAX_RUNS:
        omissions.append(f"Only the last {MAX_RUNS} of {count:,} runs are here.")
    runs = []
    for index in reversed(range(count)[-MAX_RUNS:]):
        run = recording.runs[index]
        events = recording.events(index, max(events_left, MIN_EVENTS_PER_RUN))
        events_left -= len(events)
        name = f"Run {index}: {run.name}" if run.name else f"Run {index}"
        runs.append(_run(name, recording.summary(index), events, run))
    return runs[::-1]


def _run(name: str, summary: _core.Summary, events: Integers, run: _core.ProfiledRun) -> dict[str, Any]:
    step, group, start, end = events.T
    return {
        "name": name,
        "figures": _figures.figures(summary),
        "findings": [asdict(finding) for finding in findings(summary)],
        "costs": [{"operation": cost.index, **_figures.costs(cost)} for cost in summary.operations],
        "links": [[load.bytes, load.busy_cycles] for load in run.links],
        "event_count": run.event_count,
        "events": {
            "step": step.tolist(),
            "group": group.tolist(),
            "end_delta": np.diff(end, prepend=0).tolist(),
            "duration": (end - start).tolist(),
        },
    }
