"""Finds in-place writes whose order against another use of the same storage is left open."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from popart._errors import popart_exception
from popart._internal.emit import Array, scratch_builder
from popart._internal.ir import Graph, Op, Tensor
from popart._internal.ir.op import ComputeOp


@dataclass(frozen=True)
class _Access:
    op: Op
    tensor: Tensor
    writes: bool


def check_unambiguous(graph: Graph) -> None:
    """Making a view reads nothing, and uses of disjoint parts of a tensor do not conflict."""
    schedule = graph.schedule()
    bits = {op: 1 << position for position, op in enumerate(schedule)}
    earlier: dict[Op, int] = {}
    accesses: defaultdict[Tensor, list[_Access]] = defaultdict(list)
    writes: defaultdict[Tensor, list[_Access]] = defaultdict(list)
    elements = functools.cache(_elements_of)

    for op in schedule:
        earlier[op] = functools.reduce(int.__or__, (earlier[other] for other in graph.predecessors(op)), bits[op])
        for index, tensor in () if op.is_view else op.inputs.items():
            access = _Access(op, tensor, op.modifiesIndex(index))
            for root in () if tensor.is_constant else tensor.roots():
                for other in (accesses if access.writes else writes)[root]:
                    in_order = earlier[op] & bits[other.op] or (
                        other.op.settings.execution_context is not op.settings.execution_context
                    )
                    if not in_order and _overlap(elements, root, tensor, other.tensor):
                        raise _ambiguity(*((access, other) if access.writes else (other, access)))
                accesses[root].append(access)
                if access.writes:
                    writes[root].append(access)


def _overlap(elements: Callable[[Tensor, Tensor], Array], root: Tensor, one: Tensor, other: Tensor) -> bool:
    if root in (one, other) or one is other:
        return True
    return bool((np.intersect1d(elements(one, root), elements(other, root)) >= 0).any())


def _elements_of(tensor: Tensor, root: Tensor) -> Array:
    """For each element of `tensor`, the element of `root` that it is, or -1."""
    while tensor.producer and not tensor.producer.is_view and (written := tensor.aliased()):
        tensor = written[0]
    if tensor is root:
        return np.arange(root.spec.size).reshape(root.spec.shape)
    view = tensor.producer
    if not (isinstance(view, ComputeOp) and view.is_view):
        return np.full(tensor.spec.shape, -1)
    builder = scratch_builder()
    bases = [builder.constant(_elements_of(base, root)) for base in view.getInputTensors()]
    builder.set_results(view.emit(builder, bases))
    return builder.evaluate([])[0]


def _ambiguity(write: _Access, other: _Access) -> popart_exception:
    return popart_exception(
        f"Inplacing ambiguity detected. {write.op} writes to '{write.tensor.id}' and {other.op} "
        f"{'writes to' if other.writes else 'reads'} '{other.tensor.id}', which shares its storage, but nothing says "
        "which comes first. Make both inside `with popxl.in_sequence():`, or use the tensor that the writer returns."
    )
