from __future__ import annotations

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tilestep import _core
from tilestep._arguments import check_type
from tilestep._files import FilePath
from tilestep._names import check_name
from tilestep._options import RunOptions, check_run_destinations, native_options, options_of, settings_of
from tilestep._traffic._messages import MOST_BYTES, PATTERNS, Messages, listed, read_messages
from tilestep._traffic._results import TrafficPoint, TrafficResults
from tilestep._words import size as in_words
from tilestep._words import system
from tilestep.profile import Profile

COLLECTIVES = ("all-reduce", "reduce-scatter", "all-gather", "all-to-all")
#: The options of `run` that have a meaning with no model.
OPTIONS = ("target", "set", "tiles", "ipus", "replicas", "clocked", "vcd", "vcd_tiles", "vcd_cycles", "profile")
USUAL_REPLICAS = 16
_COLLECTIVE_SIZES = tuple(4**power for power in range(5, 14))
_MESSAGE_SIZES = tuple(4**power for power in range(1, 7))
_LINK_STEP = " link exchange"


def traffic(
    pattern: FilePath | Iterable[Sequence[Any]],
    sizes: Sequence[int] | None = None,
    options: RunOptions | None = None,
    *,
    progress: Callable[[float], object] | None = None,
    **keywords: Any,
) -> TrafficResults:
    """Times communication with no model, at each size.

    Args:
        pattern: A collective, a pattern on the chip, a CSV file, or messages as (from, to) or (from, to, bytes).
        sizes: In bytes: of a collective's tensor, or of each message. They multiply a message's own bytes.
        options: The machine and the mode, as for `Session`; or give them as keywords.
        progress: Called with the share of the sizes that is done.
    """
    check_type("sizes", sizes, "Sequence[int] | None")
    chosen = checked(options_of(options, keywords))
    check_run_destinations(chosen, file_of(pattern))
    experiment = _experiment(pattern, chosen)
    ordered = sorted({int(size) for size in (experiment.usual_sizes if sizes is None else sizes)})
    if not ordered or ordered[0] < 1 or ordered[-1] > MOST_BYTES // experiment.most_weight:
        raise _core.Error(f"sizes must be one or more from 1 to {MOST_BYTES // experiment.most_weight:,} bytes")

    points = []
    for size in ordered:
        files = {} if size == ordered[-1] else {"profile": None, "vcd": None, "vcd_tiles": None, "vcd_cycles": None}
        try:
            data, point = experiment.measure(size, native_options(experiment.options.updated(files)))
        except _core.OutOfMemory:
            raise _core.OutOfMemory(f"a size of {in_words(size)} does not fit the tiles; give smaller sizes") from None
        points.append(point)
        if progress:
            progress(len(points) / len(ordered))
    profile, machine = Profile(data), data.program.machine
    return TrafficResults(experiment.name, system(machine), machine.clock_hz, points, profile)


def file_of(pattern: object) -> Path | None:
    """The file that a pattern names, if it is not one of the built-in ones."""
    if not isinstance(pattern, str | os.PathLike) or pattern in (*COLLECTIVES, *PATTERNS):
        return None
    check_type("pattern", pattern, "FilePath")
    if not Path(pattern).suffix and not os.path.exists(pattern):
        check_name("pattern", os.fspath(pattern), list(dict.fromkeys([*COLLECTIVES, *PATTERNS])))
    if not os.path.isfile(pattern):
        raise _core.Error(f"there is no file of messages at {os.fspath(pattern)}")
    return Path(pattern)


def checked(options: RunOptions) -> RunOptions:
    """The options of a timing-only run. Refuses those that need a model."""
    plain = RunOptions()
    for field in dataclasses.fields(options):
        if field.name not in OPTIONS and getattr(options, field.name) != getattr(plain, field.name):
            raise _core.Error(f"{field.name} has no meaning for traffic, whose options are {', '.join(OPTIONS)}")
    return dataclasses.replace(options, backend="emu", timing_only=True)


def _experiment(pattern: Any, options: RunOptions) -> _Collective | _Exchange:
    name = pattern if isinstance(pattern, str) else None
    if name in COLLECTIVES and (name not in PATTERNS or options.replicas > 1):
        if options.ipus != 1:
            raise _core.Error(f"{name} is among replicas; give --replicas instead of --ipus")
        replicas = USUAL_REPLICAS if options.replicas == 1 else options.replicas
        return _Collective(pattern, options.updated({"replicas": replicas}))

    if options.replicas != 1 or not 1 <= options.ipus <= _core.most_ipus_per_replica:
        raise _core.Error(f"messages go within one replica, of 1 to {_core.most_ipus_per_replica} IPUs; give --ipus")
    tiles = options.ipus * settings_of(options).load_target().tile_count
    if name in PATTERNS:
        return _Exchange(pattern, options, PATTERNS[pattern](tiles))
    if file := file_of(pattern):
        return _Exchange(file.name, options, read_messages(file, tiles))
    if not isinstance(pattern, Iterable):
        raise _core.Error(f"pattern must be a name, a file or a list of messages, not {pattern!r}")
    return _Exchange("messages", options, listed(((f"message {i}", row) for i, row in enumerate(pattern)), tiles))


def _point(data: _core.ProfileData, size: int, moved: int, bound: float, algorithm: str = "") -> TrafficPoint:
    cycles = data.runs[0].cycles
    seconds = cycles / data.program.machine.clock_hz
    return TrafficPoint(size, cycles, seconds, moved / seconds, bound, algorithm)


@dataclasses.dataclass
class _Collective:
    name: str
    options: RunOptions
    usual_sizes = _COLLECTIVE_SIZES
    most_weight = 1

    def measure(self, size: int, native: _core.SessionOptions) -> tuple[_core.ProfileData, TrafficPoint]:
        data = _core.time_collective(self.name.replace("-", "_"), size, native)
        names = [step.name.rpartition("/")[2] for step in data.program.steps]
        algorithms = dict.fromkeys(name.removesuffix(_LINK_STEP) for name in names if name.endswith(_LINK_STEP))
        return data, _point(data, size, size, self._bound(data.program, size), ", ".join(algorithms))

    def _bound(self, program: _core.StaticProgram, size: int) -> float:
        """The least that each replica must send, over all the links of the one that has fewest."""
        replicas, network = program.machine.replicas, program.network
        leaving: dict[int, float] = collections.defaultdict(float)
        for link in network.links:
            leaving[link.sender] += link.bytes_per_second
        sent = size * (replicas - 1) / replicas * (2 if self.name == "all-reduce" else 1)
        gateways = [node for node in leaving if network.nodes[node].name.startswith("gateway")]
        through_gateway = leaving[gateways[-1]] if replicas > network.ipus_per_rack else 0
        return sent / (min(leaving[ipu] for ipu in range(replicas)) + through_gateway) * program.machine.clock_hz


@dataclasses.dataclass
class _Exchange:
    name: str
    options: RunOptions
    messages: Messages

    def __post_init__(self) -> None:
        if not self.messages.senders.size:
            raise _core.Error(f"{self.name} has no messages to time")
        self.usual_sizes = (1,) if self.messages.has_bytes else _MESSAGE_SIZES
        self.most_weight = int(self.messages.weights.max())

    def measure(self, size: int, native: _core.SessionOptions) -> tuple[_core.ProfileData, TrafficPoint]:
        each, lengths = self.messages, self.messages.weights * size
        data = _core.time_messages(self.name, each.senders, lengths, each.listener_counts, each.listeners, native)
        bound = max(step.lower_bound for step in data.program.steps)
        return data, _point(data, size, int(lengths @ each.listener_counts), bound)
