"""Off-chip memory, and the variables that live in it."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import replace

import popart._internal.ir as _ir
import popxl
from popart._internal.ir.op.exchange import RemoteBufferInfo
from popart._internal.weights import RemoteSlot, Weight
from popxl import dtypes
from popxl.context import _execution_context, get_ir
from popxl.replica_grouping import ReplicaGrouping
from popxl.tensor import (
    HostScalarTensor,
    RetrievalMode,
    Tensor,
    Variable,
    _add_variable,
    _shape,
    _shape_per_group,
    _spec,
    _variable_data,
    _weight,
)

__all__ = [
    "RemoteBuffer",
    "remote_buffer",
    "remote_replica_sharded_variable",
    "remote_variable",
    "replica_sharded_buffer",
    "replica_sharded_variable",
]


def _entry_count(entries: int) -> int:
    if operator.index(entries) < 1:
        raise ValueError(f"Entries must be a non-zero, positive integer, but is {entries}")
    return operator.index(entries)


def _shard_size(shape: tuple[int, ...], shards: int) -> int:
    return -(-math.prod(shape) // shards)


class RemoteBuffer:
    """Equal slots in the host's memory, which keep their contents from run to run. Each replica has its own."""

    def __init__(self, tensor_shape: Iterable[int], tensor_dtype: dtypes.dtype, entries: int = 1) -> None:
        self._ir = get_ir()._pb_ir
        self._ir.check_editable()
        buffers = self._ir.remote_buffers
        self._info = RemoteBufferInfo(len(buffers) + 1, _spec(tensor_shape, tensor_dtype), _entry_count(entries))
        self._shards: int | None = None
        buffers.append(self._info)

    @property
    def remote_buffer_id(self) -> int:
        return self._info.id

    @property
    def tensor_shape(self) -> tuple[int, ...]:
        return self._info.spec.shape

    @property
    def tensor_dtype(self) -> dtypes.dtype:
        return dtypes.dtype.as_dtype(self._info.spec.dtype)

    @property
    def entries(self) -> int:
        return self._info.entries

    @entries.setter
    def entries(self, entries: int) -> None:
        self.set_remote_buffer_info(self.tensor_dtype, self.tensor_shape, entries)

    @property
    def meta_shape(self) -> tuple[int, ...]:
        """If the slots hold shards, the shape of the whole tensors."""
        return self._info.spec.meta_shape

    @meta_shape.setter
    def meta_shape(self, shape: Iterable[int]) -> None:
        self._info.spec = replace(self._info.spec, meta_shape=_shape(shape))

    def set_remote_buffer_info(self, tensor_dtype: dtypes.dtype, tensor_shape: Iterable[int], entries: int) -> None:
        self._ir.check_editable()
        self._info.spec, self._info.entries = _spec(tensor_shape, tensor_dtype, self.meta_shape), _entry_count(entries)

    def validate_tensor_matches_buffer(self, t: Tensor, num_shards: int = 1) -> None:
        """Raises unless a slot can hold `t`, or one of `num_shards` shards of it."""
        self._validate(t.id, t._pb_tensor.spec, num_shards if num_shards > 1 else None)

    def _validate(self, name: str, spec: _ir.Spec, shards: int | None = None) -> None:
        slot = self._info.spec
        fits = slot.size == _shard_size(spec.shape, shards) if shards else slot.shape == spec.shape
        if not fits or slot.dtype != spec.dtype:
            raise ValueError(
                f"Tensor {name} does not match buffer {self.remote_buffer_id}. The tensor is {spec}"
                f"{f', in {shards} shards' if shards else ''}, and a slot holds {slot}."
            )

    def __repr__(self) -> str:
        return f"RemoteBuffer[{self.remote_buffer_id}: {self.entries} x {self.tensor_dtype} {self.tensor_shape}]"


def remote_buffer(tensor_shape: Iterable[int], tensor_dtype: dtypes.dtype, entries: int = 1) -> RemoteBuffer:
    return RemoteBuffer(tensor_shape, tensor_dtype, entries)


def replica_sharded_buffer(
    shape: Iterable[int],
    dtype: dtypes.dtype,
    replica_grouping: ReplicaGrouping | None = None,
    shard_over: int | None = None,
    entries: int = 1,
) -> RemoteBuffer:
    """A buffer for shards of variables whose shape on the host is `shape`. By default a whole group shares each."""
    grouping = replica_grouping or get_ir().replica_grouping()
    shards = grouping.group_size if shard_over is None else shard_over
    if shards < 1 or grouping.group_size % shards:
        raise ValueError(f"shard_over must be a factor of the group size {grouping.group_size}, but is {shards}")
    whole = _shape_per_group(_shape(shape), grouping)
    buffer = RemoteBuffer((_shard_size(whole, shards),), dtype, entries)
    buffer.meta_shape, buffer._shards = whole, shards
    return buffer


def remote_variable(
    data: HostScalarTensor,
    remote_buffer: RemoteBuffer,
    offset: int = 0,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    replica_grouping: ReplicaGrouping | None = None,
    retrieval_mode: RetrievalMode | None = "one_per_group",
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Variable:
    """A variable in a slot of a buffer. It is a handle for the session; programs compute on what they load."""
    weight = _weight(
        _variable_data(data, dtype, downcast, log2_scale, nan_on_overflow), replica_grouping, retrieval_mode
    )
    remote_buffer._validate(name or "t", _ir.Spec(weight.data.dtype, weight.shape))
    weight.remote = RemoteSlot(remote_buffer._info, operator.index(offset))
    return _add_variable(weight, name)


def remote_replica_sharded_variable(
    data: HostScalarTensor,
    remote_buffer: RemoteBuffer,
    offset: int = 0,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    replica_grouping: ReplicaGrouping | None = None,
    retrieval_mode: RetrievalMode | None = "one_per_group",
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Variable:
    """A remote variable of which each replica's slot holds a shard. The host sees the whole tensor."""
    weight = _weight(
        _variable_data(data, dtype, downcast, log2_scale, nan_on_overflow), replica_grouping, retrieval_mode
    )
    return _add_sharded_variable(weight, remote_buffer, offset, name)


def replica_sharded_variable(
    data: HostScalarTensor,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    replica_grouping: ReplicaGrouping | None = None,
    shard_over: int | None = None,
    retrieval_mode: RetrievalMode | None = "one_per_group",
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> tuple[Variable, Tensor]:
    """A sharded variable, and this replica's shard on the chip. Writing to the shard in place changes the variable."""
    weight = _weight(
        _variable_data(data, dtype, downcast, log2_scale, nan_on_overflow), replica_grouping, retrieval_mode
    )
    buffer = replica_sharded_buffer(weight.data.shape, dtypes.dtype.as_dtype(weight.data), replica_grouping, shard_over)
    variable = _add_sharded_variable(weight, buffer, 0, name)
    with _execution_context(_ir.ExecutionContext.WeightsFromHostFragment):
        shard = popxl.ops.remote_load(buffer, 0, f"{name or 't'}_rts")
    with _execution_context(_ir.ExecutionContext.WeightsToHostFragment):
        popxl.ops.remote_store(buffer, 0, shard)
    return variable, shard


def _add_sharded_variable(weight: Weight, buffer: RemoteBuffer, offset: int, name: str | None) -> Variable:
    replicas = get_ir().replication_factor
    if replicas < 2:
        raise ValueError("Replication has not been enabled on the current Ir, so a variable cannot be sharded")
    if buffer.meta_shape and buffer.meta_shape != weight.shape:
        raise ValueError(
            f"Cannot use RemoteBuffer[id={buffer.remote_buffer_id}] for a replica sharded variable of shape "
            f"{weight.shape}. It holds shards of shape {buffer.meta_shape}."
        )
    # Unless the buffer says how many share a tensor, it is the most that its slots suit.
    members = len(weight.groups(replicas)[0])
    counts = [count for count in range(members, 0, -1) if members % count == 0 and buffer._shards in (None, count)]
    shards = next((count for count in counts if _shard_size(weight.shape, count) == buffer._info.spec.size), members)
    buffer._validate(name or "t", _ir.Spec(weight.data.dtype, weight.shape), shards)
    weight.remote = RemoteSlot(buffer._info, operator.index(offset), shards)
    variable = _add_variable(weight, name)
    buffer.meta_shape = weight.shape
    return variable
