"""Groups of replicas, and the variables that differ between groups."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ._arguments import call_overload, integers
from ._enums import CommGroupType, VariableRetrievalMode
from ._errors import popart_exception
from ._record import Record

__all__ = ["CommGroup", "VariableSettings"]


class ReplicaGrouping:
    """`numReplicas` replicas in groups of `groupSize`, whose members are `stride` apart."""

    def __init__(self, numReplicas: int, stride: int = 1, groupSize: int | None = None) -> None:
        size = numReplicas // max(stride, 1) if groupSize is None else groupSize
        self._replicas, self._stride, self._size = integers((numReplicas, 1 if size == 1 else stride, size))
        if min(self._replicas, self._stride, self._size) < 1 or self._replicas % (self._stride * self._size):
            raise popart_exception(
                f"The number of replicas ({numReplicas}) must be a multiple of the stride ({stride}) times the group "
                f"size ({size}), and all three must be positive."
            )

    def getNumReplicas(self) -> int:
        return self._replicas

    def getStride(self) -> int:
        return self._stride

    def getGroupSize(self) -> int:
        return self._size

    def getNumGroups(self) -> int:
        return self._replicas // self._size

    def getGroupAt(self, replica: int) -> int:
        return replica // (self._stride * self._size) * self._stride + replica % self._stride

    def getReplicasAt(self, group: int) -> list[int]:
        return [replica for replica in range(self._replicas) if self.getGroupAt(replica) == group]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReplicaGrouping) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"ReplicaGrouping(numReplicas={self._replicas}, stride={self._stride}, groupSize={self._size})"


@dataclass(init=False)
class CommGroup(Record):
    """The replicas that take part in a collective together."""

    type: CommGroupType = CommGroupType.All
    replicaGroupSize: int = 0

    def __init__(
        self,
        type: CommGroupType | ReplicaGrouping = CommGroupType.All,
        replicaGroupSize: int = 0,
        *,
        grouping: ReplicaGrouping | None = None,
    ) -> None:
        type = grouping or type
        if isinstance(type, ReplicaGrouping):
            type, replicaGroupSize = _as_comm_group(type)
        self.type = type
        self.replicaGroupSize = replicaGroupSize

    def toReplicaGrouping(self, numReplicas: int) -> ReplicaGrouping:
        if self.type is CommGroupType.All:
            return ReplicaGrouping(numReplicas)
        if self.type is CommGroupType.Ungrouped:
            return ReplicaGrouping(numReplicas, 1, 1)
        stride = 1 if self.type is CommGroupType.Consecutive else numReplicas // max(self.replicaGroupSize, 1)
        return ReplicaGrouping(numReplicas, stride, self.replicaGroupSize)


def _as_comm_group(grouping: ReplicaGrouping) -> tuple[CommGroupType, int]:
    size = grouping.getGroupSize()
    if grouping.getNumGroups() == 1:
        return CommGroupType.All, 0
    if size == 1:
        return CommGroupType.Ungrouped, 0
    if grouping.getStride() == 1:
        return CommGroupType.Consecutive, size
    if grouping.getStride() == grouping.getNumGroups():
        return CommGroupType.Orthogonal, size
    raise popart_exception(f"{grouping} cannot be converted to a CommGroup")


class VariableSettings:
    """Which replicas share a variable's value, and whose copies the host reads back."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._domain = CommGroup()
        self._stride: int | None = None  # Set if the groups were given by stride and size instead.
        self._mode = VariableRetrievalMode.OnePerGroup

        def by_domain(
            sharedVariableDomain_: CommGroup = self._domain, retrievalMode_: VariableRetrievalMode = self._mode
        ) -> None:
            self._domain = CommGroup(sharedVariableDomain_.type, sharedVariableDomain_.replicaGroupSize)
            self._mode = retrievalMode_

        def by_mode(retrievalMode_: VariableRetrievalMode) -> None:
            self._mode = retrievalMode_

        def by_stride(stride: int, groupSize: int, mode: VariableRetrievalMode = self._mode) -> None:
            by_domain(CommGroup(CommGroupType.Consecutive, groupSize), mode)
            self._stride = operator.index(stride)

        call_overload("VariableSettings", (by_domain, by_mode, by_stride), args, kwargs)

    def verify(self) -> None:
        sized = self._domain.type in (CommGroupType.Consecutive, CommGroupType.Orthogonal)
        if sized and self._domain.replicaGroupSize < 1:
            raise popart_exception(f"Bad ReplicaGroupSize ({self._domain.replicaGroupSize}) for {self._domain.type}")

    def isUsingCommGroup(self) -> bool:
        return self._stride is None

    def getSharedVariableDomain(self) -> CommGroup:
        return CommGroup(self._domain.type, self._domain.replicaGroupSize)

    def getCommGroupType(self) -> CommGroupType:
        return self._domain.type

    def getRetrievalMode(self) -> VariableRetrievalMode:
        return self._mode

    def getGroupSize(self) -> int:
        return self._domain.replicaGroupSize

    def getStride(self, replicaCount: int | None = None) -> int:
        if replicaCount is not None:
            return self.getReplicaGrouping(replicaCount).getStride()
        if self._domain.type is CommGroupType.Orthogonal:
            raise popart_exception("The stride of orthogonal groups depends on the number of replicas")
        return self._stride or 1

    def getReplicaGrouping(self, numReplicas: int, /) -> ReplicaGrouping:
        if self._stride is None:
            return self._domain.toReplicaGrouping(numReplicas)
        return ReplicaGrouping(numReplicas, self._stride, self.getGroupSize())

    def getGroupCount(self, replicaCount: int, /) -> int:
        return self.getReplicaGrouping(replicaCount).getNumGroups()

    def getRealGroupSize(self, replicaCount: int, /) -> int:
        return self.getReplicaGrouping(replicaCount).getGroupSize()

    def getGroupRepresentative(self, group: int) -> int:
        """The lowest replica of a group."""
        if self._domain.type is CommGroupType.All:
            return 0
        if self._domain.type is not CommGroupType.Consecutive:
            return group
        stride = self.getStride()
        return group // stride * stride * self.getGroupSize() + group % stride

    def groups(self, replicaCount: int, /) -> list[list[int]]:
        grouping = self.getReplicaGrouping(replicaCount)
        return [grouping.getReplicasAt(group) for group in range(grouping.getNumGroups())]

    def numReplicasReturningVariable(self, replicaCount: int, /) -> int:
        return replicaCount if self._mode is VariableRetrievalMode.AllReplicas else self.getGroupCount(replicaCount)

    def shapeOnHost(self, replica_shape: Iterable[int], replicaCount: int, /) -> list[int]:
        groups = self.getGroupCount(replicaCount)
        return ([groups] if groups > 1 else []) + integers(replica_shape)

    def shapeOnReplica(self, full_shape: Iterable[int], replicaCount: int, name: str, /) -> list[int]:
        groups, shape = self.getGroupCount(replicaCount), integers(full_shape)
        if groups == 1:
            return shape
        if shape[:1] != [groups]:
            raise popart_exception(
                f'Return mismatch with possibly appended outer dimension of Tensor: "{name}". It has the shape '
                f"{shape}, but its {groups} groups of replicas need a first dimension of {groups}."
            )
        return shape[1:]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VariableSettings) and vars(self) == vars(other)
