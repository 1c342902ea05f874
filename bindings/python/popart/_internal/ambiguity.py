"""Finds in-place writes whose order against another use of the same storage is left open."""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from popart._errors import popart_exception
from popart._internal.emit import Array, scratch_builder
from popart._internal.ir import Graph, Op, Roots, Tensor
from popart._internal.ir.op import ComputeOp


@dataclass(frozen=True)
class _Access:
    op: Op
    tensor: Tensor
    writes: bool


@dataclass
class _Accesses:
    """Some accesses to one piece of storage. A set of ops is an integer, with a bit for each place in the schedule."""

    ops: int = 0
    members: list[tuple[int, _Access]] = field(default_factory=list)

    def add(self, bit: int, access: _Access) -> None:
        self.ops |= bit
        self.members.append((bit, access))

    def outside(self, ops: int) -> list[_Access]:
        return [access for bit, access in self.members if not bit & ops] if self.ops & ~ops else []


def check_unambiguous(graph: Graph) -> None:
    """Making a view reads nothing, and uses of disjoint parts of a tensor do not conflict."""
    roots, elements = Roots(), functools.cache(_elements_of)
    uses: defaultdict[Tensor, _Accesses] = defaultdict(_Accesses)
    writes: defaultdict[Tensor, _Accesses] = defaultdict(_Accesses)

    for op, bit, settled in _with_settled_ops(graph):
        for index, tensor in op.inputs.items():
            if op.is_view or tensor.is_constant:
                continue
            access = _Access(op, tensor, op.modifiesIndex(index))
            for root in roots[tensor]:
                for other in (uses if access.writes else writes)[root].outside(settled):
                    if _overlap(elements, root, tensor, other.tensor):
                        raise _ambiguity(access, other) if access.writes else _ambiguity(other, access)
                uses[root].add(bit, access)
                if access.writes:
                    writes[root].add(bit, access)


def _with_settled_ops(graph: Graph) -> Iterator[tuple[Op, int, int]]:
    """Each op, its bit, and the set of itself and the ops that are sure to run before it."""
    settled: dict[Op, int] = {}
    for _, phase in itertools.groupby(graph.schedule(), lambda op: op.settings.execution_context):
        earlier_phases = (1 << len(settled)) - 1
        for op in phase:
            bit = 1 << len(settled)
            settled[op] = functools.reduce(operator.or_, map(settled.__getitem__, graph.predecessors(op)), bit)
            yield op, bit, settled[op] | earlier_phases


def _overlap(elements: Callable[[Tensor, Tensor], Array], root: Tensor, one: Tensor, other: Tensor) -> bool:
    if root in (one, other) or one is other:
        return True
    return bool((np.intersect1d(elements(one, root), elements(other, root)) >= 0).any())


def _elements_of(tensor: Tensor, root: Tensor) -> Array:
    """For each element of `tensor`, the element of `root` that it is, or -1."""
    tensor = tensor.before_writes()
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
