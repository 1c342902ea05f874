"""Which of the machine's resources limits a model, found by timing it with each one doubled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypedDict

from tilestep import _core
from tilestep._settings import target_values

RESOURCES = {
    "matrix rate": (
        "amp.float8_macs_per_cycle",
        "amp.float16_macs_per_cycle",
        "amp.mixed_macs_per_cycle",
        "amp.float32_macs_per_cycle",
        "amp.weight_bytes_per_cycle",
    ),
    "exchange": ("exchange.bytes_per_cycle", "exchange.paired_bytes_per_cycle"),
    "IPU links": ("ipu_link.bytes_per_second", "gateway_link.bytes_per_second"),
    "host link": ("host_link.bytes_per_second",),
    "streaming memory": ("remote_memory.bytes_per_second",),
    "tile memory": ("tile.memory_bytes",),
}


class Gain(TypedDict):
    resource: str
    #: The target keys that double it, as `--set` takes them.
    set: dict[str, object]
    seconds: float
    #: The share of the time that it saves.
    saved: float


def gains(target: _core.Target, seconds_with: Callable[[Mapping[str, object]], float]) -> list[Gain]:
    """The largest first."""
    values, as_it_is = target_values(target.to_toml()), seconds_with({})
    found = []
    for resource, keys in RESOURCES.items():
        doubled: dict[str, object] = {key: 2 * values[key] for key in keys if values[key] not in (0, "auto")}
        seconds = seconds_with(doubled)
        found.append(
            Gain(resource=resource, set=doubled, seconds=seconds, saved=1 - seconds / as_it_is if as_it_is else 0)
        )
    return sorted(found, key=lambda gain: gain["seconds"])
