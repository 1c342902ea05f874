"""Ops between replicas, and between the IPUs of one replica. A group is by default all the replicas."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias, get_args

from popart._enums import CollectiveOperator
from popart._errors import popart_exception
from popxl._arguments import check_choice, check_type
from popxl._graph import emit
from popxl._graph.copies import AllReduceOp
from popxl._graph.emit import Emit, Value, chain, graphcore, onnx
from popxl.context import _ipu_index, get_ir
from popxl.errors import UndefinedValue
from popxl.ops._building import add_op, compute, settings
from popxl.ops._checks import check_tensors, normalize_axis, numbered
from popxl.replica_grouping import ReplicaGrouping
from popxl.tensor import Tensor
from tilestep import _core

__all__ = [
    "CollectiveOps",
    "all_reduce",
    "all_reduce_identical_grad_inputs",
    "all_reduce_identical_inputs",
    "replica_sharded_slice",
    "replicated_all_gather",
    "replicated_all_reduce",
    "replicated_all_reduce_",
    "replicated_all_to_all",
    "replicated_reduce_scatter",
    "replicated_slice",
    "to_collective_op",
]

CollectiveOps: TypeAlias = Literal["add", "mean", "mul", "min", "max", "and", "or", "square_add"]

# PopART's name for each, and the ONNX operator that does the same along an axis.
_OPERATORS = {
    "add": ("Add", "ReduceSum"),
    "mean": ("Mean", "ReduceMean"),
    "mul": ("Mul", "ReduceProd"),
    "min": ("Min", "ReduceMin"),
    "max": ("Max", "ReduceMax"),
    "and": ("LogicalAnd", "ReduceMin"),
    "or": ("LogicalOr", "ReduceMax"),
    "square_add": ("SquareAdd", "ReduceSumSquare"),
}


def to_collective_op(op: CollectiveOps) -> CollectiveOperator:
    return CollectiveOperator[_OPERATORS[_checked(op)][0]]


def _checked(op: CollectiveOps) -> str:
    if op not in get_args(CollectiveOps):
        raise ValueError(f"Not a valid op: {op!r}. It must be one of {list(_OPERATORS)}.")
    return op


def _grouping(group: ReplicaGrouping | None) -> ReplicaGrouping:
    if group is None:
        return get_ir().replica_grouping()
    check_type("group", group, ReplicaGrouping)
    if not group.is_const:
        raise ValueError(f"A collective needs a grouping with a constant stride, but was given {group}")
    return group


def _within(group: ReplicaGrouping | None, domain: Callable[..., Emit], name: str, **attributes: Any) -> Emit:
    """An operator over each group. The replicas are counted whenever it is emitted, since their number can be set."""
    ir, grouping = get_ir(), _grouping(group)
    operator = domain(name, group_size=grouping.group_size, group_stride=grouping.stride, **attributes)

    def checked(builder: _core.Builder, operands: Sequence[Value]) -> list[Value]:
        if len(grouping.assignment) != ir.replication_factor:
            raise popart_exception(
                f"A collective has {grouping}, but the Ir has {ir.replication_factor} replicas. Set the replication "
                "factor before making groupings and collectives."
            )
        return operator(builder, operands)

    return checked


def _all_reduce(op_type: str, t: Tensor, op: CollectiveOps, group: ReplicaGrouping | None) -> Tensor:
    if group is None:  # All the replicas, however many there come to be.
        operator = graphcore("ReplicatedAllReduce", op=_checked(op))
    else:
        operator = _within(group, graphcore, "ReplicatedAllReduce", op=_checked(op))
    return compute(op_type, operator, {"t": t}, name="{}_all_reduce", differentiable=False, meta_shape=None)


def replicated_all_reduce(t: Tensor, op: CollectiveOps = "add", group: ReplicaGrouping | None = None) -> Tensor:
    return _all_reduce("ReplicatedAllReduce", t, op, group)


def replicated_all_reduce_(t: Tensor, op: CollectiveOps = "add", group: ReplicaGrouping | None = None) -> Tensor:
    return _all_reduce("ReplicatedAllReduceInplace", t, op, group)


def replicated_reduce_scatter(
    t: Tensor,
    op: CollectiveOps = "add",
    group: ReplicaGrouping | None = None,
    configure_output_for_replicated_tensor_sharding: bool = False,
) -> Tensor:
    """Flattens and reduces `t`, and gives part i to member i. If so configured, the result has a meta shape."""
    check_tensors(t=t)
    operator = _within(group, graphcore, "ReplicatedReduceScatter", op=_checked(op))
    meta_shape = t.shape if configure_output_for_replicated_tensor_sharding else ()
    name = "{}_reduce_scattered"
    return compute(
        "ReplicatedReduceScatter", operator, {"t": t}, name=name, differentiable=False, meta_shape=meta_shape
    )


def replica_sharded_slice(t: Tensor, group: ReplicaGrouping | None = None) -> Tensor:
    """This replica's shard of its own `t`."""
    check_tensors(t=t)
    operator = _within(group, emit.popxl, "OwnShard")
    return compute("ReplicatedReduceScatter", operator, {"t": t}, name="{}_sharded_slice", meta_shape=t.shape)


def replicated_slice(t: Tensor, axis: int = 0, group: ReplicaGrouping | None = None) -> Tensor:
    """For member i, the i-th equal part of an axis of its own `t`. A part of length 1 loses that axis."""
    check_tensors(t=t)
    members, axis = _grouping(group).group_size, normalize_axis(t, axis)
    if t.shape[axis] % members:
        raise ValueError(f"Axis {axis} of {t} cannot be sliced evenly over {members} replicas")
    operator = _within(group, emit.popxl, "OwnPart", axis=axis)
    if t.shape[axis] == members:
        operator = chain(operator, emit.reshape(t.shape[:axis] + t.shape[axis + 1 :]))
    return compute("ReplicatedReduceScatter", operator, {"t": t}, name="{}_replicated_slice")


def replicated_all_gather(
    t: Tensor,
    axis: int = 0,
    group: ReplicaGrouping | None = None,
    output_shape: Literal["auto", "concat", "new_axis", "meta_shape"] = "auto",
) -> Tensor:
    """Every member's `t`: joined along `axis`, stacked on a new first axis, or as the whole of which each is a shard.

    "auto" is "meta_shape" if `t` has one, and otherwise "concat".
    """
    check_tensors(t=t)
    check_choice("output_shape", output_shape, ("auto", "concat", "new_axis", "meta_shape"))
    if output_shape == "meta_shape" and not t.meta_shape:
        raise ValueError(f"The output_shape 'meta_shape' needs a shard, but {t} has no meta shape")
    if output_shape in ("auto", "meta_shape") and t.meta_shape:
        operator = _within(group, emit.popxl, "JoinShards", shape=t.meta_shape)
    elif output_shape == "new_axis" or t.rank == 0:
        operator = chain(emit.reshape((1, *t.shape)), _within(group, emit.popxl, "JoinParts", axis=0))
    else:
        operator = _within(group, emit.popxl, "JoinParts", axis=normalize_axis(t, axis))
    return compute("ReplicatedAllGather", operator, {"t": t}, name="{}_all_gathered")


def replicated_all_to_all(t: Tensor, axis: int = 0, group: ReplicaGrouping | None = None) -> Tensor:
    """For member i, the i-th equal part of an axis of every member's `t`, joined. This is Tilestep's own op."""
    check_tensors(t=t)
    return compute(
        "ReplicatedAllToAll", _within(group, emit.popxl, "SwapParts", axis=normalize_axis(t, axis)), {"t": t}
    )


def _reduction(op: CollectiveOps) -> Emit:
    """Combines any number of operands of one shape."""
    reduce = onnx(_OPERATORS[_checked(op)][1], axes=[0], keepdims=False)

    def stack(builder: _core.Builder, terms: Sequence[Value]) -> list[Value]:
        return [builder.reshape(term, [1, *builder.type_of(term)[1]]) for term in terms]

    return chain(stack, onnx("Concat", axis=0), reduce)


def _across_ipus(
    ts: Iterable[Tensor], ipus: Iterable[int] | None, op: CollectiveOps, same_inputs: bool, same_gradients: bool
) -> list[Tensor]:
    tensors = list(ts)
    check_tensors(**numbered("ts", tensors))
    try:
        places = [t.ipu for t in tensors] if ipus is None else list(map(_ipu_index, ipus))
    except UndefinedValue as error:
        raise ValueError(f"Could not automatically infer the IPU of each tensor: specify `ipus`. {error}") from error
    if not tensors or len(places) != len(tensors):
        raise ValueError(f"Number of specified tensors, {len(tensors)}, must be that of the IPUs, {places}, and not 0")
    reduce = AllReduceOp(settings(), places, _reduction(op), same_inputs, same_gradients)
    return list(add_op(reduce, tensors, [f"{t.name}_all_reduce" for t in tensors]))


def all_reduce(ts: Iterable[Tensor], ipus: Iterable[int] | None = None, op: CollectiveOps = "add") -> list[Tensor]:
    """Reduces tensors that are on different IPUs of one replica, and gives the result to each of those."""
    return _across_ipus(ts, ipus, op, same_inputs=False, same_gradients=False)


def all_reduce_identical_inputs(
    ts: Iterable[Tensor], ipus: Iterable[int] | None = None, op: CollectiveOps = "add"
) -> list[Tensor]:
    """Leaves the tensors as they are, and reduces their gradients."""
    return _across_ipus(ts, ipus, op, same_inputs=True, same_gradients=False)


def all_reduce_identical_grad_inputs(
    ts: Iterable[Tensor], ipus: Iterable[int] | None = None, op: CollectiveOps = "add"
) -> list[Tensor]:
    """Reduces the tensors, and leaves their gradients as they are."""
    return _across_ipus(ts, ipus, op, same_inputs=False, same_gradients=True)
