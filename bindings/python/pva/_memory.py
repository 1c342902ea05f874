"""Tiles, and the variables in their memory."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace

import numpy as np

from pva import _target
from pva._programs import VertexType
from tilestep._core import BufferKind, StepKind
from tilestep.profile._recording import Integers, Recording

_CODE = {
    "vertexCode": BufferKind.VERTEX_CODE,
    "vertexInstanceState": BufferKind.VERTEX_STATE,
    "controlCode": BufferKind.CONTROL_CODE,
    "internalExchangeCode": BufferKind.EXCHANGE_CODE,
    "globalExchangeCode": BufferKind.LINK_EXCHANGE_CODE,
    "hostExchangeCode": BufferKind.HOST_EXCHANGE_CODE,
}
_NOT_TENSORS = {BufferKind.RESERVED, BufferKind.STACK, *_CODE.values()}
_CATEGORIES = {
    "variable": [BufferKind.VARIABLE, BufferKind.ACTIVATION],
    "constant": [BufferKind.CONSTANT],
    "message": [BufferKind.MESSAGE],
    "reserved": [BufferKind.RESERVED],
    "stack": [BufferKind.STACK],
    **{name: [kind] for name, kind in _CODE.items()},
}
# What Poplar counts apart, and one of those stands for here.
_EMPTY_CATEGORIES = [
    "controlId",
    "copyDescriptor",
    "globalExchangePacketHeader",
    "hostExchangePacketHeader",
    "hostMessage",
    "instrumentationResults",
    "outputEdge",
    "rearrangement",
    "vectorListDescriptor",
    "vertexFieldData",
]


@dataclass(frozen=True)
class Variable:
    name: str
    size: int = field(compare=False)  # On the tiles that were asked about.
    _id: int


@dataclass(frozen=True)
class MemoryWithAndWithoutGaps:
    includingGaps: int
    excludingGaps: int


@dataclass(frozen=True)
class VertexMemory:
    type: VertexType
    codeBytes: int = 0


class MemoryMap:
    """One replica's memory. A tile's number in the system finds its counterpart in the replica."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        machine = recording.machine
        self.shape = (machine.ipus_per_replica, machine.tiles_per_ipu)
        self.including_gaps = np.array([memory.including_gaps for memory in recording.program.memory])
        self.excluding_gaps = np.array([memory.excluding_gaps for memory in recording.program.memory])

    def place(self, tile: int) -> tuple[int, int]:
        ipus, tiles = self.shape
        count = self.recording.machine.replicas * ipus * tiles
        if not 0 <= tile < count:
            raise IndexError(f"there is no tile {tile}: the target has {count}")
        return tile // tiles % ipus, tile % tiles

    @cached_property
    def variables(self) -> list[Variable]:
        """By buffer."""
        sizes = self.recording.buffer_bytes
        return [Variable(buffer.name, sizes[index], index) for index, buffer in enumerate(self.recording.buffers)]

    def variables_on(self, tile: int) -> list[Variable]:
        sizes = self.recording.bytes_on_tile(*self.place(tile))
        return [
            Variable(whole.name, size, whole._id) for whole, size in zip(self.variables, sizes, strict=True) if size
        ]

    def always_live(self, variables: list[Variable]) -> list[Variable]:
        return [variable for variable in variables if not self.recording.buffers[variable._id].live]

    @cached_property
    def bytes_by_kind(self) -> dict[BufferKind, Integers]:
        totals = {kind: np.zeros(self.shape, np.int64) for kind in BufferKind}
        for buffer in self.recording.buffers:
            totals[buffer.kind][buffer.ipu] += self.recording.by_tile(buffer.bytes_by_tile)
        return totals

    @cached_property
    def always_live_bytes(self) -> Integers:
        total = np.zeros(self.shape, np.int64)
        for buffer in self.recording.buffers:
            if not buffer.live:
                total[buffer.ipu] += self.recording.by_tile(buffer.bytes_by_tile)
        return total

    @cached_property
    def _code_addresses(self) -> dict[int, Integers]:
        """By buffer and tile. Code ends a tile's memory."""
        ends, addresses = self.including_gaps.copy(), {}
        for index, buffer in reversed(list(enumerate(self.recording.buffers))):
            if buffer.kind in _CODE.values():
                ends[buffer.ipu] -= self.recording.by_tile(buffer.bytes_by_tile)
                addresses[index] = ends[buffer.ipu].copy()
        return addresses

    def address_of(self, buffer: int, tile: int) -> int:
        if buffer in self._code_addresses:
            return int(self._code_addresses[buffer][self.place(tile)[1]])
        return self.recording.buffers[buffer].address

    @cached_property
    def vertex_code(self) -> dict[str, Integers]:
        sizes: dict[str, Integers] = defaultdict(lambda: np.zeros(self.shape, np.int64))
        for buffer in self.recording.buffers:
            if buffer.kind is BufferKind.VERTEX_CODE:
                sizes[buffer.name][buffer.ipu] += self.recording.by_tile(buffer.bytes_by_tile)
        return sizes

    @cached_property
    def vertex_counts(self) -> dict[str, Integers]:
        counts: dict[str, Integers] = defaultdict(lambda: np.zeros(self.shape, np.int64))
        for step in self.recording.steps:
            for part in step.parts:
                if step.kind is StepKind.COMPUTE and part.cycles_by_tile >= 0:
                    counts[step.vertex][part.ipu] += self.recording.by_tile(part.cycles_by_tile) > 0
        return counts


class TileMemory:
    def __init__(self, memory: MemoryMap, tile: int) -> None:
        self._memory = memory
        self._place = memory.place(tile)
        used = int(memory.including_gaps[self._place]), int(memory.excluding_gaps[self._place])
        capacity = memory.recording.machine.bytes_per_tile
        self.total = MemoryWithAndWithoutGaps(*used)
        self.overflowed = MemoryWithAndWithoutGaps(*(max(size - capacity, 0) for size in used))
        self.nonInterleaved = MemoryWithAndWithoutGaps(*(min(size, capacity) for size in used))
        self.interleaved = MemoryWithAndWithoutGaps(0, 0)

    @property
    def alwaysLiveBytes(self) -> int:
        return int(self._memory.always_live_bytes[self._place])

    @property
    def notAlwaysLiveBytes(self) -> int:
        return self.total.excludingGaps - self.alwaysLiveBytes

    @cached_property
    def category(self) -> SimpleNamespace:
        """The sizes of all the tile's buffers, whether or not they are live at once."""
        totals = dict.fromkeys(_EMPTY_CATEGORIES, 0)
        for name, kinds in _CATEGORIES.items():
            totals[name] = sum(int(self._memory.bytes_by_kind[kind][self._place]) for kind in kinds)
        return SimpleNamespace(**{name: SimpleNamespace(total=total) for name, total in totals.items()})

    @property
    def vertices(self) -> list[VertexMemory]:
        counts, code = self._memory.vertex_counts, self._memory.vertex_code
        names = [name for name in sorted(counts) if counts[name][self._place]]
        return [VertexMemory(VertexType(name), int(code[name][self._place])) for name in names]


class Tile:
    def __init__(self, memory: MemoryMap, tile: int) -> None:
        self._memory = memory
        self.tileId = tile

    @cached_property
    def memory(self) -> TileMemory:
        return TileMemory(self._memory, self.tileId)


@dataclass(frozen=True)
class IPU:
    Architecture = _target.Architecture

    tiles: list[Tile]
    architecture: _target.Architecture


@dataclass(frozen=True)
class StepRange:
    start: int
    end: int


@dataclass(frozen=True)
class EquivalenceClass:
    """Variables that are live at the same steps."""

    id: int
    steps: tuple[StepRange, ...]


@dataclass(frozen=True)
class LoweredVariable:
    """A variable's part on one tile."""

    id: int
    name: str
    bytes: int
    tileId: int
    offset: int
    equivalenceClass: EquivalenceClass
    unloweredVar: Variable
    hasUnloweredVar: bool


class LoweredVariables:
    def __init__(self, memory: MemoryMap) -> None:
        self._memory = memory
        self._tiles_per_replica = memory.shape[0] * memory.shape[1]
        always = [(0, len(memory.recording.program.liveness))]
        lifetimes = [tuple(buffer.live or always) for buffer in memory.recording.buffers]
        classes = {
            lifetime: EquivalenceClass(index, tuple(StepRange(*steps) for steps in lifetime))
            for index, lifetime in enumerate(dict.fromkeys(lifetimes))
        }
        self._classes = [classes[lifetime] for lifetime in lifetimes]

    def forTile(self, tile: int) -> list[LoweredVariable]:
        return [self._lower(variable._id, tile, variable.size) for variable in self._memory.variables_on(tile)]

    @cached_property
    def allBriefVars(self) -> list[LoweredVariable]:
        """Those of one replica."""
        recording = self._memory.recording
        return [
            self._lower(index, buffer.ipu * recording.machine.tiles_per_ipu + tile, size)
            for index, buffer in enumerate(recording.buffers)
            for tile, size in enumerate(recording.by_tile(buffer.bytes_by_tile).tolist())
            if size
        ]

    def _lower(self, index: int, tile: int, size: int) -> LoweredVariable:
        buffer = self._memory.recording.buffers[index]
        return LoweredVariable(
            id=index * self._tiles_per_replica + tile % self._tiles_per_replica,
            name=buffer.name,
            bytes=size,
            tileId=tile,
            offset=self._memory.address_of(index, tile),
            equivalenceClass=self._classes[index],
            unloweredVar=self._memory.variables[index],
            hasUnloweredVar=buffer.kind not in _NOT_TENSORS,
        )
