"""Variables that live in remote buffers, whole or as a shard for each replica."""

from collections.abc import Iterable

import popxl._graph as _ir
from popxl import dtypes, ops
from popxl._arguments import as_int, check_type
from popxl._graph.weights import RemoteSlot, Weight, shard_size
from popxl._host_data import RetrievalMode, make_weight, shape_per_group
from popxl._specs import checked_shape
from popxl.context import _execution_context, get_ir
from popxl.remote_buffer import RemoteBuffer
from popxl.replica_grouping import ReplicaGrouping
from popxl.tensor import HostScalarTensor, Tensor, Variable, _add_variable


def replica_sharded_buffer(
    shape: Iterable[int],
    dtype: dtypes.dtype,
    replica_grouping: ReplicaGrouping | None = None,
    shard_over: int | None = None,
    entries: int = 1,
) -> RemoteBuffer:
    """A buffer for shards of variables whose shape on the host is `shape`. By default a whole group shares each."""
    grouping = replica_grouping or get_ir().replica_grouping()
    shards = grouping.group_size if shard_over is None else as_int("shard_over", shard_over)
    if shards < 1 or grouping.group_size % shards:
        raise ValueError(f"shard_over must be a factor of the group size {grouping.group_size}, but is {shards}")
    whole = shape_per_group(checked_shape(shape), grouping)
    buffer = RemoteBuffer((shard_size(whole, shards),), dtype, entries)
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
    check_type("remote_buffer", remote_buffer, RemoteBuffer)
    weight = make_weight(data, dtype, downcast, replica_grouping, retrieval_mode, log2_scale, nan_on_overflow)
    weight.remote = RemoteSlot(remote_buffer._info, as_int("offset", offset))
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
    check_type("remote_buffer", remote_buffer, RemoteBuffer)
    weight = make_weight(data, dtype, downcast, replica_grouping, retrieval_mode, log2_scale, nan_on_overflow)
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
    weight = make_weight(data, dtype, downcast, replica_grouping, retrieval_mode, log2_scale, nan_on_overflow)
    buffer = replica_sharded_buffer(weight.data.shape, dtypes.dtype.as_dtype(weight.data), replica_grouping, shard_over)
    variable = _add_sharded_variable(weight, buffer, 0, name)
    with _execution_context(_ir.ExecutionContext.WeightsFromHostFragment):
        shard = ops.remote_load(buffer, 0, f"{name or 't'}_rts")
    with _execution_context(_ir.ExecutionContext.WeightsToHostFragment):
        ops.remote_store(buffer, 0, shard)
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
    # Unless the buffer says how many share a tensor, it is the most that its slots suit. A slot may be larger.
    members = len(weight.groups(replicas)[0])
    suited = (
        count
        for count in range(members, 1, -1)
        if members % count == 0 and shard_size(weight.shape, count) == buffer._info.spec.size
    )
    shards = buffer._shards or next(suited, members)
    weight.remote = RemoteSlot(buffer._info, as_int("offset", offset), shards)
    variable = _add_variable(weight, name)
    buffer.meta_shape = weight.shape
    return variable
