"""The host's copy of a variable, and which replicas hold what."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from popart._errors import popart_exception
from popxl._graph.emit import Array

if TYPE_CHECKING:
    from popxl._graph.exchange import RemoteBufferInfo


def shard_size(shape: Sequence[int], shards: int) -> int:
    return -(-math.prod(shape) // shards)


@dataclass(frozen=True)
class RemoteSlot:
    buffer: RemoteBufferInfo
    entry: int
    shards: int = 1
    """Each run of this many members of a group shares the tensor: flat, padded with zeros and cut evenly."""


@dataclass(eq=False)
class Weight:
    data: Array
    """With a leading axis for the groups, if there are several. A memory map is kept up to date in place."""
    shape: tuple[int, ...]
    """On one replica, before any sharding."""
    assignment: Sequence[int] | None = None
    """The group of each replica; None for one group of them all."""
    retrieves_all_replicas: bool = False
    remote: RemoteSlot | None = None
    is_stale: bool = False
    """The device may have changed it since the host last saw it."""
    _per_replica: Array | None = None

    @property
    def is_read_only(self) -> bool:
        return isinstance(self.data, np.memmap) and not self.data.flags.writeable

    def groups(self, replicas: int) -> list[list[int]]:
        assignment = self.assignment or [0] * replicas
        if len(assignment) != replicas:
            raise popart_exception(
                f"A variable's replica grouping is for {len(assignment)} replicas, but the Ir has {replicas}. Set the "
                "replication factor before making groupings."
            )
        return [[r for r in range(replicas) if assignment[r] == group] for group in range(max(assignment) + 1)]

    def retrieve(self, replicas: int) -> Array:
        if not self.retrieves_all_replicas or (replicas > 1 and len(self.groups(replicas)) == replicas):
            return self.data
        return np.stack([self.held_by(replica) for replica in range(replicas)])

    def replace(self, data: Array, in_file: bool = True) -> None:
        """Arrays that were retrieved earlier keep their contents, unless they are the memory map."""
        self._per_replica, self.is_stale = None, False
        if in_file and isinstance(self.data, np.memmap) and not self.is_read_only:
            self.data[...] = data
            self.data.flush()
        else:
            self.data = data

    def gather(self, replicas: int, read: Callable[[int], Array]) -> None:
        """Updates the host's copy, given a way to read the whole tensor that a replica holds or shares."""
        leaders = [group[0] for group in self.groups(replicas)]
        wholes: dict[int, Array] = {}
        for members in self.shard_groups(replicas):
            if self.retrieves_all_replicas or members[0] in leaders:
                wholes |= dict.fromkeys(members, read(members[0]))
        self.replace(np.stack([wholes[leader] for leader in leaders]).reshape(self.data.shape))
        if self.retrieves_all_replicas:
            self._per_replica = np.stack([wholes[replica] for replica in range(replicas)])

    def held_by(self, replica: int) -> Array:
        if self._per_replica is not None:
            return self._per_replica[replica, ...]
        return self.data[self.assignment[replica], ...] if self.assignment and max(self.assignment) else self.data

    def shard_groups(self, replicas: int) -> list[list[int]]:
        """The replicas that hold one copy between them."""
        shards = self.remote.shards if self.remote else 1
        return [group[i : i + shards] for group in self.groups(replicas) for i in range(0, len(group), shards)]
