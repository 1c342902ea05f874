"""The sums of the terms of a gradient."""

from collections.abc import Sequence

from popxl._graph import Graph, Op, Settings, Tensor
from popxl._graph.compute import COMPUTE_OPS, Computation, ComputeOp
from popxl._graph.emit import onnx


def sum_op(settings: Settings) -> ComputeOp:
    return COMPUTE_OPS["Sum"](settings, Computation(emit=onnx("Sum"), meta_shape=None))


def decompose_sums(graph: Graph) -> None:
    """Turns each Sum into a chain of Adds, each of which runs as soon as its term exists."""

    def made_at(tensor: Tensor) -> int:
        return tensor.producer.position if tensor.producer else -1

    def add_early(old: ComputeOp, operands: Sequence[Tensor], names: Sequence[str]) -> Op:
        add = COMPUTE_OPS["Add" if len(operands) > 1 else "Identity"](old.settings, old.computation)
        graph.add_op(add, operands, names).position = max(map(made_at, operands))
        return add

    for op in graph.getOps():
        if not isinstance(op, COMPUTE_OPS["Sum"]):
            continue
        total, *terms = sorted(op.getInputTensors(), key=made_at)
        result = op.outputs[0]
        graph.eraseOp(op.id)
        for term in terms[:-1]:
            total = add_early(op, [total, term], [f"{result.name}_partial"]).outputs[0]
        add_early(op, [total, *terms[-1:]], []).connect_output(0, result)
