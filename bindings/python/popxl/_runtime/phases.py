"""Which ops a profile calls backward work, and which an update. A PopXL program does not say."""

from collections.abc import Sequence

from popxl._graph.compute import ComputeOp
from popxl._graph.op import Op
from popxl._graph.tensor import Tensor, TensorType

_OPTIMIZER_STEPS = ("Accumulate", "Accumulator", "SparseAccumulate", "Adam", "CopyVarUpdate")


def _updates(op: Op) -> bool:
    if not isinstance(op, ComputeOp):
        return False
    written = (tensor.before_writes() for index, tensor in op.inputs.items() if op.modifiesIndex(index))
    return op.opType().startswith(_OPTIMIZER_STEPS) or any(tensor.kind is TensorType.Variable for tensor in written)


def phases_of(schedule: Sequence[Op]) -> dict[Op, str]:
    """Of the ops of a graph that are not forward. Work on a gradient is part of the update if only that reads it."""
    phases: dict[Op, str] = {}
    gradients: set[Tensor] = set()
    for op in schedule:
        calls_gradient = any(
            result.producer is not None and result.producer.settings.is_gradient
            for graph in op.getCalledGraphs()
            for result in graph.outputs
        )
        if op.settings.is_gradient or (
            not _updates(op) and (calls_gradient or gradients.intersection(op.inputs.values()))
        ):
            phases[op] = "backward"
            gradients.update(op.outputs.values())
        elif _updates(op):
            phases[op] = "update"
    for op in reversed(schedule):
        if phases.get(op) == "backward" and not op.settings.is_gradient and not op.getCalledGraphs():
            readers = [reader for tensor in op.outputs.values() for reader in tensor.consumers.getOps()]
            if readers and all(phases.get(reader) == "update" for reader in readers):
                phases[op] = "update"
    return phases
