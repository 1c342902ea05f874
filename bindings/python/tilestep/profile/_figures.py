"""A run's summary as plain data: the JSON of `run` and `report`, and the words for its keys."""

import math
import re
from collections import Counter, defaultdict
from typing import Any

from tilestep import _core

TOP_OPERATIONS = 10
NO_OP = "(no op)"
_NUMBER = re.compile(r"\d+")

KINDS = {"compute": "Compute", "exchange": "Exchange", "ipu_link": "IPU link", "host_io": "Host IO", "wait": "Wait"}
BOUNDS = {"compute": "Matrix arithmetic", "exchange": "Exchange", "ipu_link": "IPU link", "host_link": "Host IO"}
EXPOSURES = {
    "on_compute_tiles": "Copied by the compute tiles",
    "at_hand_over": "Awaited at a hand-over",
    "before_compute": "Before the first compute",
    "after_compute": "After the last compute",
    "at_other_ipus": "While waiting for other IPUs",
}


def has_run(summary: _core.Summary) -> bool:
    return summary.cycles > 0


def ipus(summary: _core.Summary) -> list[_core.IpuSummary]:
    """Those of a replica; one that did nothing if there is no run."""
    return summary.ipus or [_core.IpuSummary()]


def most_exposed_ipu(summary: _core.Summary) -> int:
    """The IPU with the most host time that is not hidden, which is the one that reports tell of."""
    exposed = [ipu.host_time.total - ipu.host_time.hidden for ipu in ipus(summary)]
    return exposed.index(max(exposed))


def host_time(summary: _core.Summary) -> _core.HostTime:
    return ipus(summary)[most_exposed_ipu(summary)].host_time


def breakdown(ipu: _core.IpuSummary) -> dict[str, int]:
    return {kind: getattr(ipu.breakdown, kind) for kind in KINDS}


def count_of(summary: _core.Summary, option: str) -> int:
    text = summary.options.get(option, "")
    return max(int(text), 1) if text.isdecimal() else 1


def batches_per_second(summary: _core.Summary) -> float | None:
    """Every inner batch of every replica counts. None if the profile does not say how many batches a run has."""
    if not has_run(summary) or "batches" not in summary.options:
        return None
    replicas = summary.machine.replicas / count_of(summary, "tensor_parallel")
    return count_of(summary, "batches") * count_of(summary, "inner_batches") * replicas / summary.seconds


def arithmetic(summary: _core.Summary) -> dict[str, str]:
    """A precision of float32 narrows nothing, so the model then has its own types."""
    precision = summary.options.get("precision", "float32")
    return {
        "precision": "as declared" if precision == "float32" else precision,
        "partials": summary.options.get("partials", "float"),
    }


def lower_bounds(summary: _core.Summary) -> dict[str, int]:
    return {bound: math.floor(getattr(summary.bounds, bound)) for bound in BOUNDS}


def exposures(host: _core.HostTime) -> dict[str, int]:
    """The cycles of host time that were not hidden, by cause."""
    return {cause: getattr(host, cause) for cause in EXPOSURES}


def hidden_share(host: _core.HostTime) -> float:
    return host.hidden / host.total if host.total else 0.0


def label(operation: _core.Operation) -> str:
    """What to call an op: its name or else its type, under its scope."""
    name = operation.name or operation.type or NO_OP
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


def cycles_by_type(summary: _core.Summary) -> list[tuple[str, int]]:
    """Costliest first."""
    cycles: Counter[str] = Counter()
    for cost in summary.operations:
        cycles[short_type(cost.operation) or NO_OP] += cost.cycles
    return cycles.most_common()


def layer_of(operation: _core.Operation) -> tuple[str, str]:
    """What repeats, with * for its numbers, and which repeat this is. That is the op's scope if it has a number."""
    instance = operation.scope if _NUMBER.search(operation.scope) else title(operation)
    return _NUMBER.sub("*", instance), instance


def repeated_layers(summary: _core.Summary) -> list[dict[str, Any]]:
    """Costliest first."""
    cycles: Counter[str] = Counter()
    instances = defaultdict(set)
    for cost in summary.operations:
        name, instance = layer_of(cost.operation)
        cycles[name] += cost.cycles
        instances[name].add(instance)
    ranked = ((name, total) for name, total in cycles.most_common() if len(instances[name]) > 1)
    return [{"name": name, "repeats": len(instances[name]), "cycles": total} for name, total in ranked]


def _host_figures(host: _core.HostTime) -> dict[str, Any]:
    return {"cycles": host.total, "hidden": host.hidden, "hidden_share": hidden_share(host), "exposed": exposures(host)}


def figures(summary: _core.Summary) -> dict[str, Any]:
    machine, memory, first = summary.machine, summary.memory, ipus(summary)[0]
    parts = ("position", "step", "tensor_bytes", "code_bytes", "later_call_bytes", "gap_bytes")
    return {
        "cycles": summary.cycles,
        "seconds": summary.seconds,
        "batches_per_second": batches_per_second(summary),
        **arithmetic(summary),
        "operation_types": [{"type": name, "cycles": cycles} for name, cycles in cycles_by_type(summary)],
        "repeated_layers": repeated_layers(summary),
        "overlap": first.overlap,
        "max_tile_bytes": memory.max_tile_bytes,
        "breakdown": breakdown(first),
        "host_time": {"ipu": most_exposed_ipu(summary), **_host_figures(host_time(summary))},
        "ipus": [
            {"overlap": ipu.overlap, "breakdown": breakdown(ipu), "host_time": _host_figures(ipu.host_time)}
            for ipu in summary.ipus
        ],
        "lower_bounds": lower_bounds(summary),
        "work_by_ipu": summary.work_by_ipu,
        "memory": {
            "fits": memory.tiles_over_capacity == 0,
            "mean_tile_bytes": memory.mean_tile_bytes,
            "fullest_ipu": memory.fullest_ipu,
            "fullest_tile": memory.fullest_tile,
            "tiles_over_capacity": memory.tiles_over_capacity,
            "off_chip_bytes": memory.off_chip_bytes,
            "peak": {
                **{part: getattr(memory.peak, part) for part in parts},
                "largest": [{"name": tensor.name, "bytes": tensor.bytes} for tensor in memory.peak.largest],
            },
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
