"""A run's summary as plain data: the JSON of `run` and `report`, and the words for its keys."""

import math
from typing import Any

from tilestep import _core

TOP_OPERATIONS = 10

KINDS = {"compute": "Compute", "exchange": "Exchange", "ipu_link": "IPU link", "host_io": "Host IO", "wait": "Wait"}
BOUNDS = {"compute": "Matrix arithmetic", "exchange": "Exchange", "ipu_link": "IPU link", "host_link": "Host link"}
EXPOSURES = {
    "on_compute_tiles": "Copied by the compute tiles",
    "at_hand_over": "Awaited at a hand-over",
    "before_compute": "Before the first compute",
    "after_compute": "After the last compute",
    "at_other_ipus": "While waiting for other IPUs",
}


def has_run(summary: _core.Summary) -> bool:
    return summary.cycles > 0


def breakdown(summary: _core.Summary) -> dict[str, int]:
    return {kind: getattr(summary.breakdown, kind) for kind in KINDS}


def lower_bounds(summary: _core.Summary) -> dict[str, int]:
    return {bound: math.floor(getattr(summary.bounds, bound)) for bound in BOUNDS}


def exposures(summary: _core.Summary) -> dict[str, int]:
    """The cycles of host time that were not hidden, by cause."""
    return {cause: getattr(summary.host_time, cause) for cause in EXPOSURES}


def hidden_share(summary: _core.Summary) -> float:
    return summary.host_time.hidden / summary.host_time.total if summary.host_time.total else 0.0


def label(operation: _core.Operation) -> str:
    """What to call an op: its name or else its type, under its scope."""
    name = operation.name or operation.type or "(no op)"
    return name if not operation.scope or name.startswith(f"{operation.scope}/") else f"{operation.scope}/{name}"


def title(operation: _core.Operation) -> str:
    """The label, with the op's type unless it says that already, and any phase but the forward one."""
    name, kind = label(operation), short_type(operation)
    notes = [kind] if kind.lower() not in name.lower() else []
    notes += [operation.phase] if operation.phase not in ("", "forward") else []
    return f"{name} ({', '.join(notes)})" if notes else name


def short_type(operation: _core.Operation) -> str:
    return operation.type.rpartition("::")[2]


def describe(operation: _core.Operation) -> dict[str, Any]:
    return {
        "name": label(operation),
        "type": operation.type,
        "scope": operation.scope,
        "phase": operation.phase,
        "stage": operation.stage if operation.stage >= 0 else None,
        "source": f"{operation.file}:{operation.line}" if operation.file else None,
    }


def costs(cost: _core.OperationCost) -> dict[str, int]:
    return {
        "cycles": cost.cycles,
        "compute_cycles": cost.compute_cycles,
        "flops": int(cost.flops),
        "bytes": int(cost.bytes),
    }


def figures(summary: _core.Summary) -> dict[str, Any]:
    machine, memory = summary.machine, summary.memory
    return {
        "cycles": summary.cycles,
        "seconds": summary.seconds,
        "overlap": summary.overlap,
        "max_tile_bytes": memory.max_tile_bytes,
        "breakdown": breakdown(summary),
        "host_time": {
            "cycles": summary.host_time.total,
            "hidden": summary.host_time.hidden,
            "hidden_share": hidden_share(summary),
            "exposed": exposures(summary),
        },
        "lower_bounds": lower_bounds(summary),
        "work_by_ipu": summary.work_by_ipu,
        "memory": {
            "fits": memory.tiles_over_capacity == 0,
            "mean_tile_bytes": memory.mean_tile_bytes,
            "fullest_ipu": memory.fullest_ipu,
            "fullest_tile": memory.fullest_tile,
            "tiles_over_capacity": memory.tiles_over_capacity,
        },
        "machine": {
            "target": machine.name,
            "clock_hz": machine.clock_hz,
            "tiles": machine.tiles_per_ipu,
            "io_tiles": machine.io_tiles,
            "tile_bytes": machine.bytes_per_tile,
            "ipus": machine.ipus_per_replica,
            "replicas": machine.replicas,
        },
        "top_operations": [describe(cost.operation) | costs(cost) for cost in summary.operations[:TOP_OPERATIONS]],
    }
