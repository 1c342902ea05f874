from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from popart import _replicas
from popart._enums import VariableRetrievalMode
from popxl._arguments import as_int, as_ints, check_choice

if TYPE_CHECKING:
    from popxl.ir import Ir

__all__ = ["ReplicaGrouping"]

_RETRIEVAL_MODES = {
    "one_per_group": VariableRetrievalMode.OnePerGroup,
    "all_replicas": VariableRetrievalMode.AllReplicas,
}


def _strided(replicas: int, stride: int, group_size: int) -> tuple[int, ...]:
    return tuple(replica // (stride * group_size) * stride + replica % stride for replica in range(replicas))


class ReplicaGrouping:
    """A division of the replicas into groups of one size. `Ir.replica_grouping` makes them."""

    _ir: Ir
    _assignment: tuple[int, ...]

    def __init__(self) -> None:
        raise RuntimeError("Cannot create popxl.ReplicaGrouping instances. Use ir.replica_grouping.")

    @classmethod
    def _from_assignment(cls, ir: Ir, assignment: Iterable[int]) -> ReplicaGrouping:
        self = object.__new__(cls)
        self._ir, self._assignment = ir, tuple(as_ints("assignment", assignment))
        sizes = Counter(self._assignment)
        if len(self._assignment) != ir.replication_factor:
            raise ValueError(
                f"The assignment {self.assignment} must have a group for each of {ir.replication_factor} replicas"
            )
        if list(sizes) != list(range(len(sizes))):
            raise ValueError(f"The assignment {self.assignment} must number its groups from 0, as they first appear")
        if len(set(sizes.values())) > 1:
            raise ValueError(f"The assignment {self.assignment} must have groups of one size")
        return self

    @classmethod
    def _from_params(cls, ir: Ir, stride: int = 1, group_size: int | None = None) -> ReplicaGrouping:
        replicas = ir.replication_factor
        if as_int("stride", stride) < 1 or (group_size != 1 and replicas % stride):
            raise ValueError(f"Stride must be a positive factor of the {replicas} replicas, but is {stride}")
        stride = 1 if group_size == 1 else stride
        group_size = replicas // stride if group_size is None else as_int("group_size", group_size)
        if group_size < 1 or replicas // stride % group_size:
            raise ValueError(
                f"Group size must be a positive factor of {replicas // stride} ({replicas} replicas with a stride of "
                f"{stride}), but is {group_size}"
            )
        return cls._from_assignment(ir, _strided(replicas, stride, group_size))

    @property
    def assignment(self) -> list[int]:
        """The group of each replica."""
        return list(self._assignment)

    @property
    def num_groups(self) -> int:
        return max(self._assignment) + 1

    @property
    def group_size(self) -> int:
        return len(self._assignment) // self.num_groups

    @property
    def stride(self) -> int | None:
        """The distance between a group's members; None if there is no single one."""
        stride = self._assignment.index(0, 1) if self.group_size > 1 else 1
        return stride if self._assignment == _strided(len(self._assignment), stride, self.group_size) else None

    @property
    def is_const(self) -> bool:
        """Whether it has a stride, as collectives need."""
        return self.stride is not None

    @property
    def const_rg(self) -> ReplicaGrouping:
        """The coarsest grouping with a stride whose every group lies within one of these."""
        if self.is_const:
            return self
        groups = [[r for r, own in enumerate(self._assignment) if own == group] for group in range(self.num_groups)]
        stride = min(after - before for group in groups for before, after in itertools.pairwise(group))
        cuts = (i for group in groups for i in range(1, len(group)) if group[i] - group[i - 1] > stride)
        return self._from_params(self._ir, stride, math.gcd(self.group_size, *cuts))

    @property
    def to_device_map(self) -> list[int] | None:
        """For each group of `const_rg`, the group that it lies in. None if they are the same."""
        if self.is_const:
            return None
        finer = self.const_rg
        return [self._assignment[finer._assignment.index(group)] for group in range(finer.num_groups)]

    @property
    def to_host_map(self) -> list[int] | None:
        """For each group, the first group of `const_rg` within it. None if they are the same."""
        owners = self.to_device_map
        return None if owners is None else [owners.index(group) for group in range(self.num_groups)]

    @property
    def _pb_replica_grouping(self) -> _replicas.ReplicaGrouping:
        if (stride := self.stride) is None:
            raise NotImplementedError(f"{self} has no constant stride, so PopART has no such grouping. Use `const_rg`.")
        return _replicas.ReplicaGrouping(len(self._assignment), stride, self.group_size)

    def _to_variable_settings(self, retrieval_mode: str | None = None) -> _replicas.VariableSettings:
        check_choice("retrieval_mode", retrieval_mode or "one_per_group", _RETRIEVAL_MODES)
        mode = _RETRIEVAL_MODES[retrieval_mode or "one_per_group"]
        return _replicas.VariableSettings(self._pb_replica_grouping.getStride(), self.group_size, mode)

    def transpose(self) -> ReplicaGrouping:
        """The grouping whose group i has member i of each of these groups."""
        ranks = (self._assignment[:replica].count(group) for replica, group in enumerate(self._assignment))
        return self._from_assignment(self._ir, ranks)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ReplicaGrouping):
            raise TypeError(f"Value must be of type popxl.ReplicaGrouping. Type: {type(other)}")
        return self._assignment == other._assignment

    def __hash__(self) -> int:
        return hash(self._assignment)

    def __repr__(self) -> str:
        layout = f"stride={self.stride}" if self.is_const else f"assignment={self.assignment}"
        return (
            f"ReplicaGrouping(num_replicas={len(self._assignment)}, {layout}, group_size={self.group_size}, "
            f"num_groups={self.num_groups})"
        )
